"""A listener with an encrypted key, which checks its clients against a revocation list that OpenSSL has made."""

import functools
import http.server
import ssl
import subprocess
import threading

import pika
import pytest
from listeners import HOST

AUTHORITY = """
[ca]
default_ca = ours
[ours]
database = index.txt
crlnumber = number.txt
default_md = sha256
default_crl_days = 2
certificate = ca.pem
private_key = ca.key
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Certificates for `server`, `ann` and `bob`. They name a list on loopback, in which Bob's is revoked."""
    folder = tmp_path_factory.mktemp("revocation")

    def openssl(*words):
        subprocess.run(["openssl", *" ".join(words).split()], cwd=folder, check=True, capture_output=True)

    def make(name, *options):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        openssl(request, f"-subj /CN={name} -keyout {name}.key -out {name}.pem", *options)

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer((HOST, 0), handler) as site:
        make("ca", "-addext keyUsage=critical,keyCertSign,cRLSign")
        for name in ("server", "ann", "bob"):
            make(
                name,
                f"-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{HOST}",
                f"-addext crlDistributionPoints=URI:http://{HOST}:{site.server_port}/ca.crl",
            )
        openssl("pkey -in server.key -aes256 -passout pass:open-sesame -out encrypted.key")
        for name, text in {"ca.conf": AUTHORITY, "index.txt": "", "number.txt": "01\n"}.items():
            (folder / name).write_text(text)
        openssl("ca -config ca.conf -revoke bob.pem")
        openssl("ca -config ca.conf -gencrl -out list.pem")
        openssl("crl -in list.pem -outform DER -out ca.crl")
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield folder
        site.shutdown()


def test_only_a_client_that_is_not_revoked_is_admitted(request, broker_with, folder):
    broker = broker_with(
        f"listeners.ssl.1 = {HOST}:{request.config.option.port + 25}",
        f"ssl_options.cacertfile = {folder / 'ca.pem'}",
        f"ssl_options.certfile = {folder / 'server.pem'}",
        f"ssl_options.keyfile = {folder / 'encrypted.key'}",
        "ssl_options.password = open-sesame",
        "ssl_options.verify = verify_peer",
        "ssl_options.crl_check = peer",
        "ssl_options.crl_sources.1 = http",
    )

    def log_in(name):
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        options = pika.SSLOptions(context, HOST)
        pika.BlockingConnection(
            pika.ConnectionParameters(HOST, broker.ports["amqp/ssl"], ssl_options=options)
        ).close()

    log_in("ann")
    with pytest.raises((pika.exceptions.AMQPConnectionError, ssl.SSLError)):
        log_in("bob")

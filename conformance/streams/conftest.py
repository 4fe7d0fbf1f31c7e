"""Fixtures for the streams tests, which have a broker of their own that speaks the stream protocol."""

import subprocess

import pytest

pytest.register_assert_rewrite("native", "reading")

from native import Connection, Loop, stream_port  # noqa: E402
from reading import STREAM  # noqa: E402


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The broker's self-signed certificate. Its key is beside it."""
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-subj",
        "/CN=server",
    ]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*command, "-keyout", file.with_suffix(".key"), "-out", file], check=True, capture_output=True
    )
    return file


@pytest.fixture(scope="session")
def broker(request, running, certificate):
    port = request.config.option.port + 3
    with running(
        port,
        f"stream.listeners.tcp.1 = 127.0.0.1:{stream_port(port)}",
        f"stream.listeners.ssl.1 = 127.0.0.1:{stream_port(port, tls=True)}",
        "stream.advertised_host = 127.0.0.1",
        "stream.advertised_tls_host = 127.0.0.1",
        f"ssl_options.certfile = {certificate}",
        f"ssl_options.keyfile = {certificate.with_suffix('.key')}",
        "collect_statistics_interval = 500",
    ) as instance:
        yield instance


@pytest.fixture(scope="session")
def loop(broker):
    """Depends on the broker so that it ends first."""
    with Loop() as loop:
        yield loop


@pytest.fixture
def dial(broker, loop):
    """Opens connections of the stream protocol. Takes the options of `Connection.open`."""
    opened = []

    def open_connection(**options):
        opened.append(Connection(loop, broker.host, stream_port(broker.port, tls="tls" in options)))
        opened[-1].open(**options)
        return opened[-1]

    yield open_connection
    for connection in opened:
        connection.close()


@pytest.fixture
def native(dial):
    return dial()


@pytest.fixture
def declare(connect, name):
    """Declares streams with fresh names and the given arguments, and deletes them afterwards."""
    channel, declared = connect().channel(), []

    def declare_stream(arguments=None):
        stream = name("s")
        channel.queue_declare(stream, durable=True, arguments=STREAM | (arguments or {}))
        declared.append(stream)
        return stream

    yield declare_stream
    for stream in declared:
        channel.queue_delete(stream)


@pytest.fixture
def stream(declare):
    return declare()

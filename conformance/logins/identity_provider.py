"""An OpenID Connect provider for tests, on loopback. It needs only `openssl`, which makes its keys and signatures.

As a script, it makes its certificates in the given folder, prints its URL, and serves until its input ends.
"""

import base64
import hashlib
import html
import json
import secrets
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

EVERYTHING = "rabbitmq.configure:*/* rabbitmq.write:*/*/* rabbitmq.read:*/*/*"
# The options that make each kind of key, and the size of a number on its curve.
KINDS = {
    "RSA": (["RSA"], 0),
    "P-256": (["EC", "-pkeyopt", "ec_paramgen_curve:P-256"], 32),
    "P-384": (["EC", "-pkeyopt", "ec_paramgen_curve:P-384"], 48),
    "Ed25519": (["ED25519"], 32),
}


def openssl(*args, given=b""):
    return subprocess.run(["openssl", *args], input=given, check=True, capture_output=True).stdout


def encoded(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Key:
    def __init__(self, folder, id, kind="RSA"):
        self.id, self.kind, self.file = id, kind, folder / f"{id}.key"
        options, self.size = KINDS[kind]
        openssl("genpkey", "-algorithm", *options, "-out", self.file)
        self.public_file = folder / f"{id}.pem"
        openssl("pkey", "-in", self.file, "-pubout", "-out", self.public_file)
        der = base64.b64decode("".join(self.public_file.read_text().splitlines()[1:-1]))
        # Each public key ends with its numbers: for RSA the modulus, and 5 bytes for the exponent 65537.
        if kind == "RSA":
            numbers = {"kty": "RSA", "n": encoded(der[-261:-5]), "e": "AQAB"}
        elif kind == "Ed25519":
            numbers = {"kty": "OKP", "crv": kind, "x": encoded(der[-32:])}
        else:
            x, y = der[-2 * self.size : -self.size], der[-self.size :]
            numbers = {"kty": "EC", "crv": kind, "x": encoded(x), "y": encoded(y)}
        self.jwk = {"kid": id, "use": "sig", **numbers}

    def sign(self, algorithm, data):
        if self.kind == "Ed25519":
            (message := self.file.with_suffix(".message")).write_bytes(data)
            return openssl("pkeyutl", "-sign", "-rawin", "-inkey", self.file, "-in", message)
        pss = ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"]
        options = pss if algorithm.startswith("PS") else []
        signature = openssl("dgst", f"-sha{algorithm[2:]}", "-sign", self.file, *options, given=data)
        if self.kind == "RSA":
            return signature
        # openssl gives the two numbers in DER, and a token has them side by side.
        end = 4 + signature[3]
        return b"".join(
            int.from_bytes(it).to_bytes(self.size) for it in (signature[4:end], signature[end + 2 :])
        )


class IdentityProvider(ThreadingHTTPServer):
    """`certificates` is a folder of `listeners.make_certificates`."""

    def __init__(self, certificates, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://localhost:{self.server_port}/realm"
        self.keys = [Key(folder, "first")]
        # What the tokens that it gives out are like. `POST /realm/settings` changes these.
        self.settings = {"lifetime": 600, "scope": EVERYTHING, "secret": None, "nonce": None, "renews": True}
        # Answers by the last word of a path, in the place of the right ones. A function may take its time.
        self.faults = {}
        self.calls, self.grants, self.logouts = Counter(), {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *request):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*request)

    def token(self, key=None, header=None, lifetime=600, **claims):
        """A claim or a field of the header that is `None` is left out."""
        key = key or self.keys[0]
        header = {"typ": "JWT", "alg": "RS256", "kid": key.id} | (header or {})
        usual = {"iss": self.url, "aud": ["rabbitmq"], "sub": "ana", "scope": EVERYTHING}
        claims = usual | {"exp": int(time.time() + lifetime)} | claims
        parts = ({name: value for name, value in it.items() if value is not None} for it in (header, claims))
        signed = ".".join(map(encoded, parts))
        return f"{signed}.{encoded(key.sign(header['alg'], signed.encode()))}"

    def redeem(self, form):
        """The answer of the token endpoint, or `None`. A code and a refresh token are good once."""
        settings, kind = self.settings, form["grant_type"]
        if kind == "client_credentials":
            grant = {"user": "service"}
        else:
            grant = self.grants.pop(form.get("code") or form.get("refresh_token"), None)
            if not grant or (form["client_id"], form.get("client_secret")) != (
                grant["client_id"],
                settings["secret"],
            ):
                return None
        if kind == "authorization_code":
            proof = encoded(hashlib.sha256(form["code_verifier"].encode()).digest()), form["redirect_uri"]
            if proof != (grant["code_challenge"], grant["redirect_uri"]):
                return None
        if kind == "refresh_token" and not settings["renews"]:
            return None
        self.calls[kind] += 1
        lifetime, user = settings["lifetime"], settings.get("user") or grant["user"]
        access = self.token(sub=user, scope=settings["scope"], lifetime=lifetime)
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": lifetime}
        if kind != "client_credentials":
            self.grants[refresh := secrets.token_hex()] = grant
            nonce = settings["nonce"] or grant["nonce"]
            id_token = self.token(sub=user, aud=grant["client_id"], scope=None, nonce=nonce)
            answer |= {"refresh_token": refresh, "id_token": id_token}
        return answer


def page(action, fields):
    inputs = "".join(f'<input name="{name}" value="{html.escape(value)}">' for name, value in fields.items())
    return f'<form method="post" action="{html.escape(action)}">{inputs}<button>Continue</button></form>'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        name, query, form = url.path.rpartition("/")[2], dict(parse_qsl(url.query)), dict(parse_qsl(body))
        provider.calls[name] += 1
        match name, self.command:
            case _ if name in provider.faults:
                self.answer(*provider.faults[name]())
            case "openid-configuration", "GET":
                paths = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
                paths["end_session_endpoint"] = "logout"
                urls = {field: f"{provider.url}/{path}" for field, path in paths.items()}
                self.answer(200, {"issuer": provider.url, **urls})
            case "keys", "GET":
                self.answer(200, {"keys": [key.jwk for key in provider.keys]})
            case "authorize", "GET":
                self.answer(200, page(self.path, {"user": "ana"}))
            case "authorize", "POST":
                provider.grants[code := secrets.token_hex()] = query | form
                outcome = {"code": code} if form.get("user") else {"error": "access_denied"}
                back = urlencode(outcome | {"state": query["state"], "iss": provider.url})
                self.answer(302, "", Location=f"{query['redirect_uri']}?{back}")
            case "token", "POST":
                answer = provider.redeem(form)
                self.answer(*((200, answer) if answer else (400, {"error": "invalid_grant"})))
            case "logout", "GET":
                provider.logouts.append(query)
                self.answer(302, "", Location=query["post_logout_redirect_uri"])
            case "portal", "GET":
                token = provider.token(scope=provider.settings["scope"])
                self.answer(200, page(f"{query['console']}/login", {"access_token": token}))
            case "settings", "POST":
                provider.settings |= json.loads(body)
                self.answer(200, {"calls": provider.calls, "logouts": provider.logouts})
            case _:
                self.answer(404, "")

    do_POST = do_GET

    def answer(self, status, content, **headers):
        is_json = isinstance(content, dict)
        body = (json.dumps(content) if is_json else content).encode()
        self.send_response(status)
        headers |= {
            "Content-Type": "application/json" if is_json else "text/html",
            "Content-Length": len(body),
        }
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    from listeners import make_certificates

    make_certificates(folder := Path(sys.argv[1]))
    with IdentityProvider(folder, folder) as running:
        print(running.url, flush=True)
        sys.stdin.read()

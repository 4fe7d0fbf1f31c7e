"""A web server that answers the broker's HTTP backend, as each test tells it to."""

import ssl
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from listeners import HOST
from operating import User

PATHS = ("user", "vhost", "resource", "topic")


@dataclass
class Account:
    """`rule` gets each path and form that has no wrong password. It gives yes or no, or a status and a body."""

    user: User
    tags: str
    rule: Callable[[str, dict[str, str]], bool | tuple[int, str]]
    calls: list[tuple[str, dict[str, str]]] = field(default_factory=list)

    def forms(self, path):
        return [form for called, form in self.calls if called == path]

    def answer(self, path, form):
        self.calls.append((path, form))
        # A login by certificate has no password.
        is_right = form.get("password", self.user.password) == self.user.password
        verdict = is_right and self.rule(path, form)
        if isinstance(verdict, tuple):
            return verdict
        return 200, (f"allow {self.tags}".strip() if path == "user" else "allow") if verdict else "deny"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.respond(urlsplit(self.path).query)

    def do_POST(self):
        self.respond(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def respond(self, encoded):
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        form = dict(parse_qsl(encoded, keep_blank_values=True))
        account = self.server.accounts.get(form["username"])
        status, body = account.answer(urlsplit(self.path).path[1:], form) if account else (200, "deny")
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class AuthServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, certificates=None):
        """With `certificates`, it speaks TLS and demands a client's certificate."""
        super().__init__((HOST, port), Handler)
        self.accounts, self.requests = {}, []
        self.url = f"{'https' if certificates else 'http'}://{HOST}:{port}"
        if certificates:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.pem")
            tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
            tls.verify_mode = ssl.CERT_REQUIRED
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def settings(self):
        return tuple(f"auth_http.{path}_path = {self.url}/{path}" for path in PATHS)

    def add(self, rule=lambda _path, _form: True, tags="", name=None, password=None):
        user = User(name or f"u.{uuid.uuid4().hex[:12]}", password or f"secret.{uuid.uuid4().hex}")
        self.accounts[user.name] = Account(user, tags, rule)
        return self.accounts[user.name]

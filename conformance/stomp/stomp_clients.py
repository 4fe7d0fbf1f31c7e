"""stomp.py with calls that block, and a socket for what no client can send."""

import contextlib
import itertools
import socket
from queue import SimpleQueue

import stomp
from operating import GUEST, PATIENCE

CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}
CLOSED = stomp.utils.Frame("CLOSED", {}, b"")


def dashed(options):
    """Headers from keywords, in which an underscore stands for a dash."""
    return {name.replace("_", "-"): str(value) for name, value in options.items()}


class Client(stomp.ConnectionListener):
    """A call with a frame's name waits for the frame's receipt. `frame` does not."""

    def __init__(
        self,
        broker,
        version="1.2",
        user=GUEST,
        vhost="/",
        listener="stomp",
        tls=None,
        is_refused=False,
        **options,
    ):
        self.version, self.numbers = version, itertools.count(1)
        # The answers are all frames but messages.
        self.messages, self.answers, self.heartbeats = SimpleQueue(), SimpleQueue(), SimpleQueue()
        address = [(broker.host, broker.ports[listener])]
        if listener.startswith("web-"):
            self.connection = stomp.WSConnection(address, vhost=vhost, ws_path="/ws", **options)
        else:
            options |= {} if version == "1.0" else {"vhost": vhost}
            self.connection = CONNECTIONS[version](address, auto_decode=False, **options)
        if tls:
            self.connection.set_ssl(address, **tls)
        self.connection.set_listener("test", self)
        self.connection.connect(*(user or ()))
        if not is_refused:
            self.connected = self.answer("CONNECTED").headers

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.answers.put(frame)

    on_connected = on_error = on_receipt

    def on_heartbeat(self):
        self.heartbeats.put(None)

    def on_disconnected(self):
        self.answers.put(CLOSED)

    def frame(self, command, body=b"", headers=None, **options):
        length = {"content-length": len(body)} if body else {}
        self.connection.send_frame(command, (headers or {}) | dashed(options) | length, body)

    def call(self, command, body=b"", headers=None, **options):
        receipt = f"r{next(self.numbers)}"
        self.frame(command, body, headers, receipt=receipt, **options)
        assert self.receipt() == receipt

    def send(self, destination, *bodies, **options):
        for body in bodies:
            self.call("SEND", encoded(body), destination=destination, **options)

    def post(self, destination, *bodies, **options):
        """Sends without waiting."""
        for body in bodies:
            self.frame("SEND", encoded(body), destination=destination, **options)

    def subscribe(self, destination, id="1", **options):
        self.call("SUBSCRIBE", destination=destination, id=id, **options)

    def unsubscribe(self, id="1", **options):
        self.call("UNSUBSCRIBE", id=id, **options)

    def naming(self, message):
        """The headers by which this version acks the message."""
        if self.version == "1.2":
            return {"id": message.headers["ack"]}
        return {name: message.headers[name] for name in ("message-id", "subscription")}

    def ack(self, message, **options):
        self.call("ACK", headers=self.naming(message), **options)

    def nack(self, message, **options):
        self.call("NACK", headers=self.naming(message), **options)

    def disconnect(self):
        self.call("DISCONNECT")

    def drop(self):
        """Closes the socket, with no DISCONNECT."""
        with contextlib.suppress(AttributeError, OSError):
            self.connection.transport.disconnect_socket()

    def answer(self, command):
        frame = self.answers.get(timeout=PATIENCE)
        assert frame.cmd == command, (frame.headers, frame.body)
        return frame

    def receipt(self):
        return self.answer("RECEIPT").headers["receipt-id"]

    def error(self):
        """The next ERROR's `message` header and body."""
        frame = self.answer("ERROR")
        return frame.headers["message"], text(frame)

    def assert_closed(self):
        while self.answers.get(timeout=PATIENCE) is not CLOSED:
            pass

    def message(self):
        return self.messages.get(timeout=PATIENCE)

    def take(self, count):
        return [self.message() for _ in range(count)]

    def texts(self, count):
        return [text(message) for message in self.take(count)]

    def all_in(self, destination, **options):
        """What a new subscription gets before a message that is sent now. This spares a wait for nothing."""
        self.subscribe(destination, "all", **options)
        self.send(destination, "the end")
        bodies = list(iter(lambda: text(self.message()), "the end"))
        self.unsubscribe("all")
        return bodies


def encoded(body):
    return body.encode() if isinstance(body, str) else body


def text(frame):
    return frame.body if isinstance(frame.body, str) else frame.body.decode()


class RawClient:
    def __init__(self, broker, version="1.2", connect=True):
        self.socket = socket.create_connection((broker.host, broker.ports["stomp"]), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        if connect:
            self.write(f"CONNECT\naccept-version:{version}\n\n\0")
            assert self.read()[0] == "CONNECTED"

    def write(self, data):
        self.socket.sendall(encoded(data))

    def read(self):
        """The next frame's command, its header lines as they are on the wire, and its body."""
        while (command := self.input.readline()) == b"\n":
            pass
        assert command, "the broker has closed the connection"
        lines = [line[:-1].decode() for line in iter(self.input.readline, b"\n")]
        length = next((line.partition(":")[2] for line in lines if line.startswith("content-length:")), 0)
        body = self.input.read(int(length))
        assert self.input.read(1) == b"\0"
        return command[:-1].decode(), lines, body

    def rest(self):
        """All that comes before the broker closes the connection."""
        try:
            return self.input.read()
        except ConnectionResetError:
            return b""

    def drop(self):
        self.input.close()
        self.socket.close()

"""One virtual host of one broker, as an end of a link, and a relay whose connections a case can cut."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlencode

import pika
from operating import GUEST, Api, amqp_url


class Site:
    def __init__(self, broker, vhost, certificates):
        self.broker, self.vhost, self.certificates = broker, vhost, certificates
        self.api = Api(broker)
        self._connections, self._ch = [], None

    def uri(self, user=GUEST, port=None):
        """`port` is that of a relay."""
        return amqp_url(self.broker, self.vhost, user).replace(
            f":{self.broker.port}/", f":{port or self.broker.port}/"
        )

    def tls_uri(self, user=GUEST, **query):
        """It trusts the suite's authority, unless the keywords say otherwise."""
        options = {"cacertfile": self.certificates / "ca.pem", "verify": "verify_peer"}
        options |= {"server_name_indication": "localhost"} | query
        address = self.uri(user, self.broker.ports["amqp/ssl"]).replace("amqp:", "amqps:", 1)
        return f"{address}?{urlencode(options, safe='/')}"

    def channel(self):
        """A channel without confirms, on a connection of its own."""
        self._connections.append(pika.BlockingConnection(pika.URLParameters(self.uri() + "?heartbeat=0")))
        return self._connections[-1].channel()

    @property
    def ch(self):
        """A channel with confirms. It is opened anew after an error or `close`."""
        if not (self._ch and self._ch.is_open):
            self._ch = self.channel()
            self._ch.confirm_delivery()
        return self._ch

    def close(self):
        """Closes the channels' connections. A case that restarts the broker calls it first."""
        while self._connections:
            with suppress(pika.exceptions.AMQPError):
                self._connections.pop().close()
        self._ch = None


class Relay:
    """Passes the TCP connections to `port` on to a broker, each piece after `delay` seconds."""

    def __init__(self, broker, delay=0):
        self._delay, self._abandoned = delay, set()
        self._target, self._is_cut = (broker.host, broker.port), False
        self._sockets, self._lock = [], threading.Lock()
        self._listener = socket.create_server((broker.host, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, silently=False):
        """Breaks its connections, and each new one until `restore`. `silently`, the broker's side stays open."""
        with self._lock:
            self._is_cut = True
            self._abandoned.update(self._sockets[1::2] if silently else ())
            while self._sockets:
                self._hang_up(self._sockets.pop())

    def restore(self):
        self._is_cut = False

    def close(self):
        self.cut()
        while self._abandoned:
            hang_up(self._abandoned.pop())
        hang_up(self._listener)

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            with self._lock:
                try:
                    if self._is_cut:
                        raise ConnectionRefusedError
                    server = socket.create_connection(self._target)
                except OSError:
                    hang_up(client)
                    continue
                self._sockets += [client, server]
            for ends in ((client, server), (server, client)):
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, destination):
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                time.sleep(self._delay)
                destination.sendall(data)
        self._hang_up(source)
        self._hang_up(destination)

    def _hang_up(self, connection):
        if connection not in self._abandoned:
            hang_up(connection)


def hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()

"""Qpid Proton's protocol engine on a socket of ours, with calls that block until the broker has answered."""

import itertools
import select
import socket
import ssl
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import proton
import pytest
import websocket
from operating import GUEST, PATIENCE
from proton import Delivery, Described, Endpoint, Message, symbol

ACCEPTED, REJECTED, RELEASED = Delivery.ACCEPTED, Delivery.REJECTED, Delivery.RELEASED
TRANSACTIONAL_STATE = 0x34


class Ended(Exception):
    """The broker has ended the link, its session or its connection."""

    def __init__(self, scope, condition):
        self.scope, self.condition = scope, condition and str(condition.name)
        self.description = condition and condition.description or ""
        super().__init__(f"{scope}: {self.condition}: {self.description}")


@contextmanager
def ended(condition, mentioning="", scope=None):
    """Without a `scope`, it may be any: RabbitMQ ends a session for some faults of a link."""
    with pytest.raises(Ended) as caught:
        yield
    assert caught.value.condition == condition, caught.value
    assert mentioning in caught.value.description
    assert scope in (None, caught.value.scope)


def symbols(pairs):
    return {symbol(key): value for key, value in pairs.items()}


def message(body=b"", annotations=None, **fields):
    """A body of bytes is one data section, and any other is a value."""
    return Message(
        body, inferred=isinstance(body, bytes), annotations=annotations and symbols(annotations), **fields
    )


def encode(*values):
    data = proton.Data()
    for value in values:
        data.put_object(value)
    return bytes(data.encode())


def section(code, value):
    return encode(Described(proton.ulong(code), value))


class Socket:
    def __init__(self, host, port, tls):
        self.socket = socket.create_connection((host, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)

    def is_readable(self, seconds):
        is_buffered = isinstance(self.socket, ssl.SSLSocket) and self.socket.pending()
        return is_buffered or select.select([self.socket], [], [], seconds)[0]

    def send(self, data):
        self.socket.sendall(data)

    def receive(self):
        return self.socket.recv(1 << 16)


class WebSocket(Socket):
    def __init__(self, host, port, tls):
        super().__init__(host, port, tls)
        self.web = websocket.create_connection(
            f"ws://{host}:{port}/ws", socket=self.socket, subprotocols=["amqp"]
        )

    def send(self, data):
        self.web.send_binary(data)

    def receive(self):
        try:
            return self.web.recv() or b""
        except websocket.WebSocketConnectionClosedException:
            return b""


class Connection:
    """It opens one session at once, which `sender` and `receiver` use unless they are given another."""

    def __init__(
        self,
        broker,
        user=GUEST,
        vhost=None,
        mechanism="PLAIN",
        listener=None,
        tls=None,
        properties=None,
        **transport,
    ):
        kind = WebSocket if listener and listener.startswith("web-") else Socket
        self.wire = kind(broker.host, broker.ports[listener] if listener else broker.port, tls)
        self.endpoint, self.transport = proton.Connection(), proton.Transport()
        self.numbers, self.receivers, self.is_eof = itertools.count(1), [], False
        for name, value in transport.items():
            setattr(self.transport, name, value)
        self.transport.sasl().allow_insecure_mechs = True
        self.transport.sasl().allowed_mechs(mechanism)
        if mechanism == "PLAIN":
            self.endpoint.user, self.endpoint.password = user
        self.endpoint.container, self.endpoint.hostname = (
            "conformance",
            f"vhost:{vhost}" if vhost else broker.host,
        )
        self.endpoint.properties = symbols(properties or {})
        self.transport.bind(self.endpoint)
        self.endpoint.open()
        self.session = self.begin()

    def flush(self):
        while (count := self.transport.pending()) > 0:
            with suppress(OSError):
                self.wire.send(self.transport.peek(count))
            self.transport.pop(count)

    def _read(self):
        try:
            data = self.wire.receive()
        except OSError:
            data = b""
        self.is_eof = not data
        while data and (room := self.transport.capacity()) > 0:
            self.transport.push(data[:room])
            data = data[room:]

    def wait(self, until, session=None, link=None):
        """Returns the first true value of `until`. Raises `Ended` if one of the endpoints ends before that."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self.transport.tick(time.monotonic())
            for receiver in self.receivers:
                receiver.collect()
            self.flush()
            if found := until():
                return found
            for scope, endpoint in [("link", link), ("session", session), ("connection", self.endpoint)]:
                if endpoint and endpoint.state & Endpoint.REMOTE_CLOSED:
                    raise Ended(scope, endpoint.remote_condition)
            if self.is_eof or self.transport.condition:
                raise Ended("socket", self.transport.condition)
            assert time.monotonic() < deadline, "nothing happened"
            if self.wire.is_readable(0.05):
                self._read()

    def wait_for_end(self):
        self.wait(lambda: False)

    def begin(self, incoming_capacity=0):
        session = self.endpoint.session()
        if incoming_capacity:
            session.incoming_capacity = incoming_capacity
        session.open()
        self.wait(lambda: session.state & Endpoint.REMOTE_ACTIVE, session)
        return session

    def end(self, endpoint):
        endpoint.close()
        self.wait(lambda: endpoint.state & Endpoint.REMOTE_CLOSED)

    def close(self):
        self.end(self.endpoint)

    def drop(self):
        self.wire.socket.close()

    def sender(self, address=None, **options):
        return Sender(self, address, **options)

    def receiver(self, address=None, **options):
        return Receiver(self, address, **options)

    def put(self, address, *bodies, **fields):
        """Publishes on a link of its own. Each message must be accepted."""
        sender = self.sender(address)
        sent = [
            sender.post(message(body.encode() if isinstance(body, str) else body, **fields))
            for body in bodies
        ]
        assert [sender.outcome(one) for one in sent] == [ACCEPTED] * len(sent)
        sender.close()


class Link:
    def __init__(
        self,
        connection,
        is_sender,
        address,
        session=None,
        name=None,
        settled=False,
        dynamic=False,
        capabilities=(),
        properties=None,
    ):
        self.connection, self.session = connection, session or connection.session
        name = name or f"link-{next(connection.numbers)}"
        self.link = self.session.sender(name) if is_sender else self.session.receiver(name)
        self.node = self.link.target if is_sender else self.link.source
        self.remote_node = self.link.remote_target if is_sender else self.link.remote_source
        self.node.address, self.node.dynamic = address, dynamic
        if dynamic:
            self.node.expiry_policy = proton.Terminus.EXPIRE_WITH_LINK
        if capabilities:
            self.node.capabilities.put_object(
                proton.Array(proton.UNDESCRIBED, proton.Data.SYMBOL, *map(symbol, capabilities))
            )
        self.link.snd_settle_mode = proton.Link.SND_SETTLED if settled else proton.Link.SND_UNSETTLED
        self.link.properties = properties and symbols(properties)

    def attach(self):
        self.link.open()
        self.wait(lambda: self.link.state & Endpoint.REMOTE_ACTIVE and self.remote_node.type)
        self.address = self.remote_node.address

    def wait(self, until):
        return self.connection.wait(until, self.session, self.link)

    def wait_for_end(self):
        self.wait(lambda: False)

    def close(self):
        self.connection.end(self.link)


class Sender(Link):
    def __init__(self, connection, address, is_coordinator=False, source=None, **options):
        super().__init__(connection, True, address, **options)
        self.link.source.address = source
        if is_coordinator:
            self.node.type = proton.Terminus.COORDINATOR
        self.attach()

    def post(self, content, transaction=None):
        """Sends a message, or bytes that are taken as one, and does not wait for its outcome."""
        if self.link.credit <= 0:
            self.wait(lambda: self.link.credit > 0)
        delivery = self.link.delivery(str(next(self.connection.numbers)))
        self.link.stream(content if isinstance(content, bytes) else content.encode())
        self.link.advance()
        if transaction:
            delivery.local.data = [transaction]
            delivery.update(TRANSACTIONAL_STATE)
        if self.link.snd_settle_mode == proton.Link.SND_SETTLED:
            delivery.settle()
        return delivery

    def outcome(self, delivery):
        self.wait(lambda: delivery.settled)
        return delivery.remote_state

    def call(self, content, transaction=None):
        """Gives the state that the broker settles the delivery with."""
        delivery = self.post(content, transaction)
        self.outcome(delivery)
        return delivery.remote

    def send(self, content):
        return self.outcome(self.post(content))


class Received(NamedTuple):
    receiver: "Receiver"
    delivery: Delivery
    encoded: bytes
    message: Message

    @property
    def text(self):
        return bytes(self.message.body).decode()

    def annotation(self, name):
        return (self.message.annotations or {}).get(name)

    def settle(self, state):
        self.delivery.update(state)
        self.delivery.settle()
        self.receiver.connection.flush()

    def accept(self, transaction=None):
        if transaction:
            self.delivery.local.data = [transaction, Described(proton.ulong(ACCEPTED), [])]
        self.settle(TRANSACTIONAL_STATE if transaction else ACCEPTED)

    def modify(self, failed=False, undeliverable=False, annotations=None):
        state = self.delivery.local
        state.failed, state.undeliverable, state.annotations = (
            failed,
            undeliverable,
            annotations and symbols(annotations),
        )
        self.settle(Delivery.MODIFIED)


class Receiver(Link):
    """`filters` maps a descriptor to its value."""

    def __init__(self, connection, address, credit=100, filters=None, target=None, **options):
        super().__init__(connection, False, address, **options)
        self.link.target.address, self.arrived, self.partial = target, [], b""
        if filters:
            keys = {"amqp:sql-filter": "sql-filter"}
            self.node.filter.put_object(
                symbols(
                    {keys.get(name, name): Described(symbol(name), value) for name, value in filters.items()}
                )
            )
        self.attach()
        connection.receivers.append(self)
        if credit:
            self.grant(credit)

    def filters_in_force(self):
        echoed = self.remote_node.filter
        echoed.rewind()
        return {str(one.descriptor) for one in (echoed.next() and echoed.get_object() or {}).values()}

    def grant(self, credit):
        self.link.flow(credit)
        self.connection.flush()

    def collect(self):
        while (delivery := self.link.current) and (delivery.pending or not delivery.partial):
            self.partial += self.link.recv(delivery.pending) or b""
            if not delivery.partial:
                decoded = Message()
                decoded.decode(self.partial)
                self.arrived.append(Received(self, delivery, self.partial, decoded))
                self.partial = b""
                self.link.advance()

    def take(self, count):
        self.wait(lambda: len(self.arrived) >= count)
        taken, self.arrived = self.arrived[:count], self.arrived[count:]
        return taken

    def next(self):
        return self.take(1)[0]

    def texts(self, count):
        return [one.text for one in self.take(count)]

    def until(self, last):
        """The bodies before this one."""
        return list(iter(lambda: self.next().text, last))

    def drain(self, credit=0):
        """Gives what has come once the broker has used up the credit. This spares a wait for nothing."""
        self.link.drain(credit)
        self.wait(lambda: not self.link.draining())
        self.link.drain_mode = False
        return self.texts(len(self.arrived))


class Management:
    """The pair of links by which RabbitMQ's clients declare things."""

    def __init__(self, connection):
        options = {
            "session": connection.begin(),
            "name": "pair",
            "settled": True,
            "properties": {"paired": True},
        }
        self.requests = connection.sender("/management", source="/management", **options)
        self.replies = connection.receiver("/management", target="/management", **options)

    def call(self, method, path, body=None):
        """Gives the status and the body."""
        number = f"request-{next(self.requests.connection.numbers)}"
        properties = section(0x73, [number, None, path, method, "$me"])
        self.requests.post(properties + section(0x77, body))
        reply = self.replies.next().message
        assert reply.correlation_id == number
        return int(reply.subject), reply.body


class Coordinator:
    def __init__(self, connection):
        self.sender = connection.sender(is_coordinator=True, capabilities=["amqp:local-transactions"])

    def declare(self):
        return bytes(self.sender.call(message(Described(symbol("amqp:declare:list"), [None]))).data[0])

    def discharge(self, transaction, fails=False):
        return self.sender.send(message(Described(symbol("amqp:discharge:list"), [transaction, fails])))

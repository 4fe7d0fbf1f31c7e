"""The PROXY protocol: a balancer names each client in a header, before TLS."""

import itertools
import socket
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from types import SimpleNamespace

import listeners
import pika
import pytest
from entrances import ENTRANCES, Refused, declare_target, enter, first_body
from operating import GUEST, PATIENCE, Api, User, amqp_url, eventually

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
LOCAL = SIGNATURE + b"\x20\0\0\0"
AMQP = b"AMQP\0\0\x09\x01"
# The addresses in the headers are only text to the broker. They are from the ranges for documentation.
CLIENT, FRONT = "192.0.2.7", "192.0.2.1"
client_ports = itertools.count(2000)


def version_1(source, port, destination=FRONT):
    return f"PROXY TCP{ip_address(source).version} {source} {destination} {port} 5672\r\n".encode()


def version_2(source, port, destination=FRONT, extensions=b""):
    rest = ip_address(source).packed + ip_address(destination).packed + struct.pack("!HH", port, 5672)
    family = 0x11 if ip_address(source).version == 4 else 0x21
    return SIGNATURE + struct.pack("!BBH", 0x21, family, len(rest + extensions)) + rest + extensions


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def balancer(broker, header):
    """Stands in for the broker on ports of its own, and begins each connection to it with the header."""

    def serve(listener, port):
        with suppress(OSError):
            while True:
                client = sockets.enter_context(listener.accept()[0])
                server = sockets.enter_context(socket.create_connection((broker.host, port)))
                server.sendall(header)
                for ends in (client, server), (server, client):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    def in_front_of(port):
        listener = sockets.enter_context(socket.create_server((broker.host, 0)))
        sockets.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=serve, args=(listener, port), daemon=True).start()
        return listener.getsockname()[1]

    with ExitStack() as sockets:
        ports = {name: in_front_of(port) for name, port in broker.ports.items()}
        yield SimpleNamespace(host=broker.host, port=in_front_of(broker.port), ports=ports)


@pytest.fixture(scope="module")
def broker(request, running, certificates):
    option = request.config.option
    lines = [*listeners.every_listener(option.port + 25, certificates), "collect_statistics_interval = 500"]
    lines += [f"{key}proxy_protocol = true" for key in ("", "mqtt.", "stomp.", "web_mqtt.", "web_stomp.")]
    if option.broker != "rabbitmq":
        lines += ["stream.proxy_protocol = true", "proxy_protocol.trusted_proxies.1 = 127.0.0.0/30"]
    with running(option.port + 8, *lines) as instance:
        yield instance


@pytest.fixture
def user(make_user):
    return make_user("/")


def listed(api, port):
    return [one for one in api.read("connections") if f":{port} -> " in one["name"]]


def dial(broker, source="127.0.0.1"):
    return socket.create_connection((broker.host, broker.port), PATIENCE, (source, 0))


def is_closed_unanswered(connection):
    with connection, suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def log_in(broker, header, user):
    with balancer(broker, header) as front, enter("amqp", front, user, None):
        pass


@pytest.mark.parametrize("entrance", ENTRANCES)
def test_each_protocol_lists_the_address_in_the_header(broker, api, connect, certificates, user, entrance):
    if (broker.name, entrance) == ("rabbitmq", "stream"):
        pytest.skip("RabbitMQ has no such key for streams")
    port, target = next(client_ports), declare_target(api)
    with balancer(broker, version_2(CLIENT, port)) as front:
        with enter(entrance, front, user, certificates) as publish:
            publish(target, b"paid")
            [shown] = eventually(lambda: listed(api, port), [{"user": user.name}])
        assert shown["name"].startswith(f"{CLIENT}:{port} -> {FRONT}:5672")
        # RabbitMQ names an MQTT connection after the header, and gives the balancer as its peer.
        assert shown["peer_host"] == CLIENT or (broker.name == "rabbitmq" and "mqtt" in entrance)
        assert first_body(connect(amqp_url(front, user=user)).channel(), target) == b"paid"


@pytest.mark.parametrize("version", [version_1, version_2])
@pytest.mark.parametrize(("client", "reached"), [(CLIENT, FRONT), ("2001:db8::7", "2001:db8::1")])
def test_both_versions_name_both_ends(broker, api, user, version, client, reached):
    port = next(client_ports)
    with balancer(broker, version(client, port, reached)) as front, enter("amqp", front, user, None):
        [shown] = eventually(lambda: listed(api, port), [{"port": 5672}])
    assert (shown["peer_host"].lower(), shown["host"].lower()) == (client, reached)


def test_extensions_are_skipped(broker, user):
    log_in(broker, version_2(CLIENT, 1, extensions=b"\xea\0\x03\x01ab" + b"\x04\x01\0" + bytes(256)), user)


def test_local_is_the_balancer_itself(broker):
    log_in(broker, LOCAL, GUEST)


@pytest.mark.parametrize("header", [version_1(CLIENT, 1), version_2(CLIENT, 1)], ids=["1", "2"])
def test_the_protocol_may_follow_in_the_same_packet(broker, header):
    with dial(broker) as connection:
        connection.sendall(header + AMQP)
        assert connection.recv(1) == b"\x01"


@pytest.mark.parametrize(
    "opening", [AMQP, b"PROXY TCP4 a b c d\r\n" + AMQP, SIGNATURE + b"\x31\x11\0\0", b""]
)
def test_a_connection_without_a_valid_header_is_closed(broker, opening):
    connection = dial(broker)
    connection.sendall(opening)
    assert is_closed_unanswered(connection)


@pytest.mark.usefixtures("leveret_only")
class TestWhereLeveretDoesMore:
    @pytest.mark.parametrize("entrance", ENTRANCES)
    def test_a_remote_guest_is_refused(self, broker, certificates, entrance):
        with balancer(broker, version_1(CLIENT, 1)) as front, pytest.raises(Refused):
            enter(entrance, front, GUEST, certificates).__enter__()

    def test_a_local_guest_gets_in(self, broker):
        log_in(broker, version_1("127.0.0.1", 1), GUEST)

    def test_an_unknown_client_is_not_local(self, broker, user):
        log_in(broker, b"PROXY UNKNOWN\r\n", user)
        with pytest.raises(Refused):
            log_in(broker, b"PROXY UNKNOWN\r\n", GUEST)

    def test_only_a_trusted_proxy_may_connect(self, broker):
        connection = dial(broker, "127.0.0.9")
        with suppress(OSError):
            connection.sendall(version_1("127.0.0.1", 1) + AMQP)
        assert is_closed_unanswered(connection)

    def test_a_header_may_come_in_pieces_while_others_log_in(self, broker, user):
        header = version_2(CLIENT, 1)
        with dial(broker) as connection:
            connection.sendall(header[:14])
            log_in(broker, header, user)
            connection.sendall(header[14:] + AMQP)
            assert connection.recv(1) == b"\x01"

    def test_a_health_check_is_not_logged(self, request, broker, user):
        if request.config.option.through == "follower":
            pytest.skip("the leader has that log")
        with dial(broker) as check:
            check.sendall(version_1("192.0.2.99", 1))
            check.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        log_in(broker, version_1("192.0.2.98", 1), user)
        eventually(lambda: "192.0.2.98" in broker.log(), True)
        assert "192.0.2.99" not in broker.log()

    def test_a_header_has_a_limit(self, broker):
        connection = dial(broker)
        connection.sendall(version_2(CLIENT, 1, extensions=bytes(5000)) + AMQP)
        assert is_closed_unanswered(connection)

    def test_failed_logins_count_against_the_client_and_not_the_balancer(self, broker, make_user):
        def is_locked_out(front):
            # A user who has logged in from an address has an allowance of its own there, so each try has a new one.
            user = make_user("/")
            for _ in range(35):
                with pytest.raises(Refused):
                    enter("amqp", front, User(user.name, "a guess"), None).__enter__()
            with suppress(Refused), enter("amqp", front, user, None):
                return False
            return True

        with balancer(broker, version_1("192.0.2.66", 1)) as front:
            eventually(lambda: is_locked_out(front), True)
        log_in(broker, version_1("192.0.2.67", 1), make_user("/"))

    def test_the_audit_trail_has_the_client(self, broker, user, name):
        queue = name()
        with balancer(broker, version_1(CLIENT, 77)) as front:
            with pika.BlockingConnection(pika.URLParameters(amqp_url(front, user=user))) as connection:
                connection.channel().queue_declare(queue, durable=True)
        entries = Api(broker).read("audit", name=queue)["entries"]
        assert [entry["address"] for entry in entries] == [f"{CLIENT}:77"]

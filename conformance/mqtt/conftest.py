"""Fixtures for the MQTT tests."""

import uuid

import pytest

pytest.register_assert_rewrite("mqtt_client", "mqtt_packets")

from mqtt_client import V5, V31, V311, Client  # noqa: E402
from mqtt_packets import RawClient  # noqa: E402


@pytest.fixture(scope="session")
def broker(protocols_broker):
    return protocols_broker


@pytest.fixture(params=[V31, V311, V5], ids=["3.1", "3.1.1", "5"])
def version(request):
    return request.param


@pytest.fixture
def unique():
    """Makes client ids and levels of topics that no other test uses."""
    return lambda: uuid.uuid4().hex[:16]


@pytest.fixture
def topic(unique):
    return f"t/{unique()}"


@pytest.fixture
def dial(broker, unique):
    """Connects Paho's clients, and closes them afterwards. Takes the options of `Client`."""
    opened = []

    def open_client(client_id=None, to=broker, listener="mqtt", **options):
        client_id = unique() if client_id is None else client_id
        opened.append(Client(to.host, to.ports[listener], client_id, **options))
        return opened[-1]

    yield open_client
    for client in opened:
        client.disconnect()


@pytest.fixture
def raw(broker):
    """Opens sockets, for packets that Paho cannot send, or not in that order."""
    opened = []

    def open_socket(to=broker):
        opened.append(RawClient(to.host, to.ports["mqtt"]))
        return opened[-1]

    yield open_socket
    for client in opened:
        client.close()


@pytest.fixture
def bound(channel):
    """Makes a queue of AMQP 0-9-1 that is bound to MQTT's exchange, and deletes it afterwards."""
    declared = []

    def declare(key, arguments=None):
        declared.append(f"q.{uuid.uuid4().hex}")
        channel.queue_declare(declared[-1], durable=True, arguments=arguments)
        channel.queue_bind(declared[-1], "amq.topic", key.replace("/", "."))
        return declared[-1]

    yield declare
    for queue in declared:
        channel.queue_delete(queue)

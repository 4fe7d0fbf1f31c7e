"""Fixtures for the STOMP tests."""

import pytest

pytest.register_assert_rewrite("stomp_clients")

from operating import Api, eventually  # noqa: E402
from stomp_clients import Client, RawClient  # noqa: E402


@pytest.fixture(scope="session")
def broker(protocols_broker):
    return protocols_broker


@pytest.fixture(scope="session")
def api(broker):
    api = Api(broker)
    eventually(lambda: api.get("nodes").status_code, 200)  # RabbitMQ answers 500 just after it starts.
    return api


@pytest.fixture
def leveret_only(broker):
    if broker.name == "rabbitmq":
        pytest.skip("RabbitMQ does not do this")


def opener(kind, broker):
    opened = []

    def open_client(broker=broker, **options):
        opened.append(kind(broker, **options))
        return opened[-1]

    yield open_client
    for client in opened:
        client.drop()


@pytest.fixture
def dial(broker):
    """Opens connections of stomp.py. Takes the options of `Client`."""
    yield from opener(Client, broker)


@pytest.fixture
def dial_raw(broker):
    yield from opener(RawClient, broker)


@pytest.fixture
def client(dial):
    return dial()


@pytest.fixture
def raw(dial_raw):
    return dial_raw()


@pytest.fixture
def ch(channel):
    """A channel of AMQP 0-9-1. Confirms are on, so each publish has landed when it returns."""
    channel.confirm_delivery()
    return channel


@pytest.fixture
def queue_name(name):
    return name("q")


@pytest.fixture
def queue(queue_name):
    """A destination that nobody has used yet."""
    return f"/queue/{queue_name}"


@pytest.fixture
def topic(name):
    return f"/topic/{name()}"

"""Fixtures for the tests across protocols. `client` speaks AMQP 1.0, and `ch` AMQP 0-9-1."""

import uuid
from contextlib import suppress

import pytest

pytest.register_assert_rewrite("amqp10_client", "mqtt_client", "stomp_clients", "native", "speakers")

import mqtt_client  # noqa: E402
import speakers  # noqa: E402
import stomp_clients  # noqa: E402
from amqp10_fixtures import broker, client, declare, dial, queue  # noqa: E402, F401
from operating import GUEST, amqp_url  # noqa: E402


@pytest.fixture
def key():
    """A routing key of amq.topic that is also a topic of MQTT."""
    return uuid.uuid4().hex


@pytest.fixture
def bound(ch, declare, key):  # noqa: F811
    """Declares a queue that gets what is published under `key`."""

    def declare_bound(**arguments):
        declared = declare(**arguments)
        ch.queue_bind(declared, "amq.topic", key)
        return declared

    return declare_bound


@pytest.fixture
def open_client(broker, connect, dial):  # noqa: F811
    """Connects the usual client of a protocol, and drops it afterwards."""
    opened = []

    def open_one(protocol, user=GUEST):
        if protocol == "amqp091":
            channel = connect(amqp_url(broker, user=user)).channel()
            channel.confirm_delivery()
            return channel
        if protocol == "amqp10":
            return dial(user=user)
        if protocol == "mqtt":
            opened.append(mqtt_client.Client(broker.host, broker.ports["mqtt"], uuid.uuid4().hex, user=user))
        else:
            opened.append(stomp_clients.Client(broker, user=user))
        return opened[-1]

    yield open_one
    for one in opened:
        with suppress(AttributeError):  # Paho has no socket once the broker has closed it.
            one.drop()


@pytest.fixture
def mqtt(open_client):
    return open_client("mqtt")


@pytest.fixture
def stomp(open_client):
    return open_client("stomp")


@pytest.fixture
def speak(open_client):
    """Makes a client that has the same calls for every protocol."""
    return lambda protocol, **options: speakers.BY_PROTOCOL[protocol](open_client(protocol, **options))

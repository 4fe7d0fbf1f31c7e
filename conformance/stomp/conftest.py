"""Fixtures for the STOMP tests."""

import pytest

pytest.register_assert_rewrite("stomp_clients")

from stomp_clients import Client, RawClient  # noqa: E402


@pytest.fixture(scope="session")
def broker(protocols_broker):
    return protocols_broker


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
def queue_name(name):
    return name("q")


@pytest.fixture
def queue(queue_name):
    """A destination that nobody has used yet."""
    return f"/queue/{queue_name}"


@pytest.fixture
def topic(name):
    return f"/topic/{name()}"

"""Fixtures that the suites of AMQP 1.0 and of conversions share."""

import pytest
from amqp10_client import Connection


@pytest.fixture(scope="session")
def broker(protocols_broker):
    return protocols_broker


@pytest.fixture
def dial(broker):
    """Opens connections of AMQP 1.0, and drops them afterwards. Takes the options of `Connection`."""
    opened = []

    def open_connection(to=broker, **options):
        opened.append(Connection(to, **options))
        return opened[-1]

    yield open_connection
    for connection in opened:
        connection.drop()


@pytest.fixture
def client(dial):
    return dial()


@pytest.fixture
def declare(connect, name):
    """Declares durable queues with fresh names, and deletes them afterwards. `x_a_b` is the argument `x-a-b`."""
    declared = []

    def declare_queue(queue=None, **arguments):
        declared.append(queue or name("q"))
        arguments = {key.replace("_", "-"): value for key, value in arguments.items()}
        channel.queue_declare(declared[-1], durable=True, arguments=arguments)
        return declared[-1]

    channel = connect().channel()
    yield declare_queue
    if declared:
        channel = connect().channel()  # The first may not have outlasted a restart.
    for queue in declared:
        channel.queue_delete(queue)


@pytest.fixture
def queue(declare):
    return declare()

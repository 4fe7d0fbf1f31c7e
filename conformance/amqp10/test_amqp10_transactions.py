"""Local transactions, which RabbitMQ does not have."""

import pytest
from amqp10_client import ACCEPTED, REJECTED, Coordinator, Ended, message
from operating import depth, drain, eventually

pytestmark = pytest.mark.usefixtures("leveret_only")


@pytest.fixture
def coordinator(client):
    return Coordinator(client)


def fails_to_commit(coordinator, transaction):
    """A coordinator tells of it by the outcome, or by detaching if the client has not asked for that outcome."""
    try:
        return coordinator.discharge(transaction) == REJECTED
    except Ended as end:
        return end.scope == "link" and end.condition.startswith("amqp:transaction:")


def test_publishes_wait_for_their_own_commit(client, coordinator, ch, queue, address):
    sender, kept, undone = client.sender(address), coordinator.declare(), coordinator.declare()
    for body, transaction in [(b"a", kept), (b"b", undone), (b"c", None), (b"d", kept)]:
        sender.call(message(body), transaction)
    assert drain(ch, queue) == ["c"]
    assert coordinator.discharge(undone, fails=True) == ACCEPTED
    assert coordinator.discharge(kept) == ACCEPTED
    assert drain(ch, queue) == ["a", "d"]


@pytest.mark.parametrize("commits", [True, False])
def test_an_accept_and_a_publish_happen_together(client, coordinator, ch, declare, queue, address, commits):
    results = declare()
    client.put(address, "job")
    transaction = coordinator.declare()
    client.receiver(address, credit=1, session=client.begin()).next().accept(transaction)
    client.sender(f"/queues/{results}").call(message(b"result"), transaction)
    assert coordinator.discharge(transaction, fails=not commits) == ACCEPTED
    client.close()
    assert (drain(ch, queue), drain(ch, results)) == (([], ["result"]) if commits else (["job"], []))


def test_a_lost_connection_rolls_back(client, coordinator, ch, queue, address):
    client.put(address, "job")
    transaction = coordinator.declare()
    client.receiver(address, credit=1).next().accept(transaction)
    client.sender(address).call(message(b"result"), transaction)
    client.drop()
    eventually(lambda: depth(ch, queue), 1)
    assert drain(ch, queue) == ["job"]


def test_a_commit_that_one_queue_refuses_changes_nothing(client, coordinator, ch, declare, queue, address):
    full = declare(x_max_length=0, x_overflow="reject-publish")
    transaction = coordinator.declare()
    for target in [address, f"/queues/{full}"]:
        client.sender(target).call(message(b"a"), transaction)
    assert fails_to_commit(coordinator, transaction)
    assert depth(ch, queue) == 0


def test_a_transaction_is_discharged_once(coordinator):
    transaction = coordinator.declare()
    assert coordinator.discharge(transaction) == ACCEPTED
    assert fails_to_commit(coordinator, transaction)

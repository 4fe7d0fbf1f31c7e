"""Credit, drain, session windows and the outcomes."""

import os

import proton
import pytest
from amqp10_client import REJECTED, RELEASED, ended
from operating import depth, eventually


@pytest.fixture
def quorum(declare):
    """The addresses of a queue that counts deliveries, and of its dead letters."""
    dead = declare()
    queue = declare(x_queue_type="quorum", x_dead_letter_exchange="", x_dead_letter_routing_key=dead)
    return f"/queues/{queue}", f"/queues/{dead}"


def test_only_credit_brings_messages(client, ch, queue, address):
    client.put(address, *"abcde")
    receiver = client.receiver(address, credit=2)
    for one in receiver.take(2):
        one.accept()
    client.put(address, "f")
    assert (receiver.arrived, depth(ch, queue)) == ([], 4)
    receiver.grant(3)
    assert receiver.texts(3) == list("cde")
    assert depth(ch, queue) == 1


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_drain_uses_up_the_credit(client, declare, queue_type):
    address = f"/queues/{declare(x_queue_type=queue_type)}"
    receiver = client.receiver(address, credit=0)
    assert receiver.drain(5) == []
    client.put(address, *"abc")
    assert receiver.drain(1) == ["a"]
    assert receiver.drain(10) == ["b", "c"]
    client.put(address, "d")
    assert (receiver.link.credit, receiver.arrived) == (0, [])
    receiver.grant(1)
    assert receiver.texts(1) == ["d"]


def test_a_link_without_credit_does_not_hold_up_another(client, declare):
    stalled, flowing = (f"/queues/{declare()}" for _ in range(2))
    client.put(stalled, "a", "b")
    client.put(flowing, "c", "d")
    assert client.receiver(stalled, credit=1).texts(1) == ["a"]
    assert client.receiver(flowing).texts(2) == ["c", "d"]


def test_small_frames_and_a_small_window(dial, address):
    client, bodies = dial(max_frame_size=512), [os.urandom(size).hex() for size in (10, 30_000, 250, 5000)]
    client.put(address, *bodies)
    assert client.receiver(address, session=client.begin(incoming_capacity=2048)).texts(4) == bodies


def test_a_settled_delivery_leaves_its_queue(client, ch, queue, address):
    client.put(address, "a")
    receiver = client.receiver(address, settled=True)
    assert receiver.next().delivery.settled
    client.close()
    assert depth(ch, queue) == 0


def test_outcomes_in_any_order(client, dial, ch, queue, address):
    client.put(address, *"abcde")
    a, _, c, d, e = client.receiver(address, credit=5).take(5)
    for one, state in [
        (d, proton.Delivery.ACCEPTED),
        (a, REJECTED),
        (e, RELEASED),
        (c, proton.Delivery.ACCEPTED),
    ]:
        one.settle(state)
    client.close()
    assert sorted(dial().receiver(address).texts(2)) == ["b", "e"]
    assert depth(ch, queue) == 0


def test_released_is_no_failure(client, quorum):
    client.put(quorum[0], "a")
    receiver = client.receiver(quorum[0])
    receiver.next().settle(RELEASED)
    again = receiver.next().message
    assert (again.first_acquirer, again.delivery_count) == (False, 0)


def test_rejected_is_dead_lettered(client, quorum):
    client.put(quorum[0], "a", subject="kept")
    client.receiver(quorum[0]).next().settle(REJECTED)
    letter, queue = client.receiver(quorum[1]).next(), quorum[0].removeprefix("/queues/")
    (death,) = letter.annotation("x-opt-deaths")
    assert (death["queue"], death["reason"], death["count"], death["exchange"]) == (queue, "rejected", 1, "")
    assert list(death["routing-keys"]) == [queue]
    assert (letter.annotation("x-first-death-queue"), letter.message.subject) == (queue, "kept")
    assert not letter.message.first_acquirer


def test_modified_counts_failures_and_merges_annotations(client, quorum):
    client.put(quorum[0], "a", annotations={"x-opt-why": "new", "x-opt-kept": 1})
    receiver = client.receiver(quorum[0])
    receiver.next().modify(failed=True, annotations={"x-opt-why": "busy", "x-opt-tries": 1})
    second = receiver.next()
    assert (second.message.delivery_count, second.annotation("x-opt-why")) == (1, "busy")
    second.modify(annotations={"x-opt-tries": 2})
    third = receiver.next()
    assert third.message.delivery_count == 1
    third.modify(undeliverable=True, annotations={"x-opt-why": "bad"})
    letter = client.receiver(quorum[1]).next()
    assert [letter.annotation(f"x-opt-{name}") for name in ("why", "tries", "kept")] == ["bad", 2, 1]


@pytest.mark.usefixtures("leveret_only")
def test_any_queue_takes_annotations(client, ch, queue, address):
    client.put(address, "a")
    client.receiver(address, credit=1).next().modify(annotations={"x-opt-why": "busy"})
    eventually(lambda: depth(ch, queue), 1)
    assert ch.basic_get(queue)[1].headers["x-opt-why"] == "busy"


@pytest.mark.parametrize("ending", ["link", "session", "connection", "socket"])
def test_what_is_unsettled_comes_back(client, dial, address, ending):
    client.put(address, "a")
    receiver = client.receiver(address, credit=1)
    receiver.next()
    endings = {
        "link": receiver.close,
        "session": lambda: client.end(client.session),
        "connection": client.close,
    }
    endings.get(ending, client.drop)()
    again = dial().receiver(address).next()
    assert (again.text, again.message.first_acquirer) == ("a", False)


def test_deleting_its_queue_ends_a_link(client, ch, queue, address):
    receiver = client.receiver(address)
    ch.queue_delete(queue)
    with ended("amqp:resource-deleted", scope="link"):
        receiver.wait_for_end()


def test_the_consumer_with_the_higher_priority_is_served(client, address):
    low, high = (
        client.receiver(address, credit=2, properties={"rabbitmq:priority": proton.int32(it)})
        for it in (1, 5)
    )
    client.put(address, *"abc")
    assert (high.texts(2), low.texts(1)) == (["a", "b"], ["c"])


def test_a_single_active_consumer_hands_over(client, declare):
    address = f"/queues/{declare(x_single_active_consumer=True)}"
    first, second = client.receiver(address), client.receiver(address)
    client.put(address, "a", "b")
    first.take(2)[0].accept()
    first.close()
    assert second.texts(1) == ["b"]

"""Ack modes, prefetch, and how subscriptions end."""

import pytest
from operating import depth, eventually
from stomp_clients import text


def test_auto_needs_no_ack(dial, queue):
    first = dial()
    first.send(queue, "one")
    first.subscribe(queue)
    assert "ack" not in first.message().headers
    first.disconnect()
    assert dial().all_in(queue) == []


@pytest.mark.parametrize(("mode", "left"), [("client", ["c"]), ("client-individual", ["a", "c"])])
def test_what_an_ack_covers(dial, queue, mode, left):
    first = dial()
    first.send(queue, *"abc")
    first.subscribe(queue, ack=mode)
    first.ack(first.take(3)[1])
    first.disconnect()
    assert dial().all_in(queue) == left


@pytest.mark.usefixtures("leveret_only")
def test_a_cumulative_ack_is_for_its_subscription_only(dial, queue):
    first = dial()
    for id in "xy":
        first.subscribe(queue + id, id, ack="client")
    for id, body in ["xa", "yb", "xc", "yd"]:
        first.send(queue + id, body)
    first.ack(first.take(4)[3])
    first.disconnect()
    assert [dial().all_in(queue + id) for id in "xy"] == [["a", "c"], []]


def test_nack_requeues_unless_it_says_otherwise(client, queue, queue_name):
    client.subscribe(f"{queue}.dead", "dead")
    dead_letters = {"x_dead_letter_exchange": "", "x_dead_letter_routing_key": f"{queue_name}.dead"}
    client.subscribe(queue, ack="client-individual", **dead_letters)
    client.send(queue, "one")
    client.nack(client.message())
    again = client.message()
    assert again.headers["redelivered"] == "true"
    client.nack(again, requeue="false")
    headers = client.message().headers
    assert (headers["subscription"], headers["x-first-death-reason"]) == ("dead", "rejected")


def test_a_cumulative_nack(client, queue):
    client.send(queue, *"abc")
    client.subscribe(queue, ack="client")
    client.nack(client.take(3)[1])
    assert client.texts(2) == ["a", "b"]


def test_prefetch_limits_the_unacked_messages(ch, client, queue, queue_name):
    client.send(queue, *"abcde")
    client.subscribe(queue, ack="client-individual", prefetch_count=2)
    first, _ = client.take(2)
    assert depth(ch, queue_name) == 3
    client.ack(first)
    assert client.texts(1) == ["c"]
    assert depth(ch, queue_name) == 2


def test_the_consumer_with_the_higher_priority_is_served(client, queue):
    client.subscribe(queue, "low")
    client.subscribe(queue, "high", x_priority=5)
    client.send(queue, *"abc")
    assert {message.headers["subscription"] for message in client.take(3)} == {"high"}


def test_many_messages_keep_their_order(client, queue):
    bodies = [str(number) for number in range(1000)]
    client.subscribe(queue, ack="client-individual", prefetch_count=100)
    client.post(queue, *bodies)
    for body in bodies:
        message = client.message()
        assert text(message) == body
        client.frame("ACK", headers=client.naming(message))
    client.unsubscribe()
    assert client.all_in(queue) == []


def test_unsubscribe_stops_deliveries_and_frees_the_id(ch, client, queue, queue_name):
    client.subscribe(queue)
    client.unsubscribe()
    client.send(queue, "waits")
    assert depth(ch, queue_name) == 1
    client.subscribe(queue)
    assert client.texts(1) == ["waits"]


@pytest.mark.usefixtures("leveret_only")
def test_unsubscribe_gives_back_what_is_unacked_or_on_its_way(ch, client, raw, queue, queue_name):
    client.send(queue, *"abc")
    client.subscribe(queue, ack="client")
    client.take(3)
    client.unsubscribe()
    assert depth(ch, queue_name) == 3

    raw.write(f"SUBSCRIBE\nid:1\ndestination:{queue}\nack:client\n\n\0UNSUBSCRIBE\nid:1\nreceipt:r\n\n\0")
    while raw.read()[0] != "RECEIPT":
        pass
    eventually(lambda: depth(ch, queue_name), 3)


@pytest.mark.usefixtures("leveret_only")
def test_an_ack_from_an_earlier_connection_takes_no_other_message(dial, queue):
    first = dial()
    first.send(queue, "a")
    first.subscribe(queue, ack="client")
    stale = first.message()
    first.disconnect()
    second = dial()
    second.subscribe(queue, ack="client")
    second.message()
    second.frame("ACK", headers=second.naming(stale))
    assert second.error()[0] == "Subscription not found"
    second.disconnect()
    assert dial().all_in(queue) == ["a"]


def test_deleting_the_queue_cancels_its_subscription_and_no_more(ch, client, queue, queue_name, topic):
    client.subscribe(queue, "7")
    ch.queue_delete(queue_name)
    error = client.answer("ERROR")
    assert (error.headers["message"], error.headers["subscription"]) == ("Server cancelled subscription", "7")
    assert text(error) == (
        "The server has canceled a subscription.\nNo more messages will be delivered for \"id='7'\".\n"
    )
    client.subscribe(topic, "7")

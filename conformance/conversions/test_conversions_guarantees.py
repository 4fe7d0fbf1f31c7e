"""Leveret's own guarantees, from each protocol. MQTT has no message id, so a header stands for it."""

import json
import time

import proton
import pytest
from amqp10_client import ACCEPTED, RELEASED, message
from operating import depth, drain, eventually

pytestmark = pytest.mark.usefixtures("leveret_only")


@pytest.fixture(params=["amqp10", "mqtt", "stomp"])
def publisher(request, speak):
    return speak(request.param)


@pytest.fixture(params=["amqp10", "stomp"])
def consumer(request, speak):
    """MQTT consumes only from its session's queues, and cannot fail a message."""
    return speak(request.param)


@pytest.fixture
def receipts(ch, declare):
    """The name of a queue for receipts, and a call that gives the next."""
    queue = declare()
    deliveries = ch.consume(queue, auto_ack=True)
    return queue, lambda: json.loads(next(deliveries)[2])


def test_retries_end_in_the_dead_queue(publisher, consumer, client, bound, key):
    queue = bound(x_delayed_retry_intervals="10ms,20ms")
    assert publisher.publish(key, b"a")
    consumer.consume(queue)
    for failures in range(3):
        got = consumer.next()
        assert int(got.headers.get("x-delivery-count", 0)) == failures
        got.fail()
    letter = client.receiver(f"/queues/{queue}.dead").next()
    assert (letter.text, letter.annotation("x-first-death-reason")) == ("a", "delivery_limit")


def test_a_duplicate_is_confirmed_and_dropped(publisher, ch, bound, key):
    queue = bound(x_deduplication_header="order")
    for order in "aba":
        assert publisher.publish(key, order.encode(), {"order": order})
    assert drain(ch, queue) == ["a", "b"]


def test_every_kind_of_id_of_amqp_10_is_a_key_of_its_own(client, ch, declare):
    queue = declare(x_deduplication_window="1h")
    ids = ["ab", b"ab", "6162", proton.ulong(7), b"\xff" * 16, "a" * 300, b"a" * 300, "a" * 301]
    for number, id in [*enumerate(ids)] * 2:
        client.put(f"/queues/{queue}", str(number), id=id)
    assert drain(ch, queue) == [str(number) for number in range(len(ids))]


def test_a_group_waits_for_its_first_message(publisher, consumer, bound, key):
    queue = bound(x_group_by="header:account")
    for body in [b"ann-1", b"ann-2", b"bob-1"]:
        assert publisher.publish(key, body, {"account": body[:3].decode()})
    consumer.consume(queue)
    first = consumer.next()
    assert (first.body, consumer.next().body) == (b"ann-1", b"bob-1")
    first.ack()
    assert consumer.next().body == b"ann-2"


def test_a_receipt_and_the_ledger_tell_the_outcome(api, publisher, consumer, bound, key, receipts):
    queue = bound(x_ledger_ttl="1h", x_ledger_header="order")
    assert publisher.publish(key, b"a", {"order": key, "x-receipt-to": receipts[0]})
    consumer.consume(queue)
    got = consumer.next()
    assert "x-receipt-to" not in got.headers
    got.ack()
    receipt = receipts[1]()
    assert (receipt["message_id"], receipt["queue"], receipt["outcome"]) == (key, queue, "acked")
    events = [one["event"] for one in api.read("trace", "/", key)["events"]]
    assert events == ["published", "delivered", "acked"]


def test_a_subscriber_of_mqtt_causes_a_receipt(publisher, speak, key, receipts):
    subscriber = speak("mqtt")
    subscriber.subscribe(key)
    assert publisher.publish(key, b"a", {"x-receipt-to": receipts[0]})
    assert "x-receipt-to" not in subscriber.next().headers
    assert receipts[1]()["outcome"] == "acked"


def test_an_application_property_asks_for_a_receipt_too(client, queue, receipts):
    client.put(f"/queues/{queue}", "a", id=b"\xff", properties={"x-receipt-to": receipts[0], "kept": 1})
    got = client.receiver(f"/queues/{queue}").next()
    assert got.message.properties == {"kept": 1}
    got.accept()
    assert receipts[1]()["message_id"] == "urn:leveret:binary:ff"


def test_a_consumers_copy_is_known_by_its_stamp(publisher, consumer, bound, key):
    queue = bound(x_deduplication_header="order", x_deduplication_window="1h")
    assert publisher.publish(key, b"a", {"order": "1"})
    consumer.consume(queue)
    got = consumer.next()
    assert publisher.publish(key, b"a", {"order": "1"})
    assert publisher.publish(
        key, b"copy", {"order": "1", "x-leveret-delivery": got.headers["x-leveret-delivery"]}
    )
    got.ack()
    assert consumer.next().body == b"copy"


def test_a_delayed_message(publisher, client, ch, queue, key, name):
    later = name()
    ch.exchange_declare(later, "x-delayed-message", arguments={"x-delayed-type": "fanout"}, auto_delete=True)
    ch.exchange_bind(later, "amq.topic", key)
    ch.queue_bind(queue, later)
    assert publisher.publish(key, b"never", {"x-delay": "1h"})
    assert publisher.publish(key, b"soon", {"x-delay": "20ms"})
    got = client.receiver(f"/queues/{queue}").next()
    assert (got.text, got.annotation("x-delay")) == ("soon", -20)


def test_a_receiver_of_amqp_10_renews_its_lease(client, declare):
    address = f"/queues/{declare(x_consumer_timeout=1500, x_consumer_timeout_action='requeue')}"
    renewals = client.sender("/exchanges/amq.leveret.lease/%2A")
    assert renewals.send(message()) == RELEASED
    client.put(address, "a")
    receiver = client.receiver(address, credit=2)
    receiver.next()
    for _ in range(10):
        time.sleep(0.3)
        assert renewals.send(message()) == ACCEPTED
    assert not receiver.arrived
    assert not receiver.next().message.first_acquirer


def test_a_replay_gives_amqp_10_its_message_back(api, client, ch, declare):
    queue = declare(x_delayed_retry_intervals="1h")
    client.put(f"/queues/{queue}", "a", subject="kept", durable=True)
    receiver = client.receiver(f"/queues/{queue}")
    first = receiver.next()
    first.modify(undeliverable=True)
    eventually(lambda: depth(ch, f"{queue}.dead"), 1)
    assert api.post("queues", "/", f"{queue}.dead", "replay", json={"all": True}).status_code in (200, 202)
    again = receiver.next()
    assert (again.message.subject, again.annotation("x-opt-deaths")) == ("kept", None)

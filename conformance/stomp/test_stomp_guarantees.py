"""Leveret's own guarantees, with every value as text."""

import json

import pytest
from operating import eventually
from stomp_clients import text

pytestmark = pytest.mark.usefixtures("leveret_only")
INDIVIDUAL = {"ack": "client-individual"}


def copy_of(message):
    """Its headers, but for those that belong to the MESSAGE frame."""
    own = ("message-id", "destination", "subscription", "ack", "redelivered", "content-length")
    return {name: value for name, value in message.headers.items() if name not in own}


def test_retries_end_in_the_dead_queue(client, queue, queue_name):
    client.subscribe(
        queue, x_delayed_retry_min=10, x_delayed_retry_max="1s", x_delivery_limit=2, **INDIVIDUAL
    )
    client.subscribe(f"{queue}.dead", "dead")
    client.send(queue, "fails")
    counts = []
    for _ in range(3):
        client.nack(message := client.message())
        counts.append(message.headers.get("x-delivery-count"))
    assert counts == [None, "1", "2"]
    (death,) = json.loads(client.message().headers["x-death"])
    assert (death["queue"], death["reason"], death["count"]) == (queue_name, "delivery_limit", 1)


def test_a_duplicate_gets_a_receipt_and_is_dropped(client, queue):
    for id in "aba":
        client.send(queue, id, amqp_message_id=id, x_deduplication_window="1h")
    assert client.all_in(queue) == ["a", "b"]


def test_deduplication_by_a_header(client, queue):
    for order in "aba":
        client.send(queue, order, order=order, x_deduplication_header="order", x_deduplication_window=60_000)
    assert client.all_in(queue) == ["a", "b"]


def test_deduplication_in_the_form_of_the_plugin(dial, queue):
    for key in "aba":
        dial().send(queue, key, x_deduplication_header=key, x_message_deduplication="true")
    assert dial().all_in(queue) == ["a", "b"]


def test_a_group_waits_for_its_first_message(client, queue):
    client.subscribe(queue, x_group_by="header:account", **INDIVIDUAL)
    for body in ("ann 1", "ann 2", "bob 1"):
        client.send(queue, body, account=body.split()[0])
    ann, bob = client.take(2)
    assert (text(ann), text(bob)) == ("ann 1", "bob 1")
    client.ack(ann)
    assert client.texts(1) == ["ann 2"]


def test_a_receipt_tells_the_outcome(client, queue, queue_name):
    client.subscribe(f"{queue}.outcomes", "outcomes")
    client.subscribe(queue, **INDIVIDUAL)
    client.send(queue, "work", amqp_message_id="i-1", x_receipt_to=f"{queue_name}.outcomes")
    message = client.message()
    assert "x-receipt-to" not in message.headers
    client.ack(message)
    receipt = client.message()
    assert (receipt.headers["correlation-id"], json.loads(receipt.body)["outcome"]) == ("i-1", "acked")


def test_a_missing_receipt_queue_refuses_the_message(client, queue):
    client.post(queue, "work", x_receipt_to="missing")
    assert client.error() == ("Message refused", "The queue that 'x-receipt-to' names does not exist")


def test_an_exchange_can_refuse_what_is_unroutable(ch, client, name):
    ch.exchange_declare(exchange := name("x"), "direct", arguments={"x-on-unroutable": "nack"})
    client.post(f"/exchange/{exchange}/nowhere", "lost")
    assert client.error() == ("Message refused", "The message has reached no queue")


def test_a_consumers_copy_is_known_by_its_stamp(client, dial, queue, queue_name):
    client.subscribe(queue, x_deduplication_window="1h", **INDIVIDUAL)
    client.send(queue, "work", amqp_message_id="w-1")
    original = client.message()
    dial().send(f"/amq/queue/{queue_name}", "work", headers=copy_of(original), attempt=2)
    client.ack(original)
    assert client.message().headers["attempt"] == "2"


def test_a_copy_that_a_full_queue_refuses_is_kept(api, dial, vhost):
    worker = dial(vhost=vhost)
    worker.send("/queue/errors", "there", x_max_length=1, x_overflow="reject-publish")
    worker.subscribe("/queue/work", x_deduplication_window="1h", **INDIVIDUAL)
    worker.send("/queue/work", "work", amqp_message_id="w-1", persistent="true")
    original = worker.message()
    worker.post("/queue/errors", "work", headers=copy_of(original))
    assert worker.error()[0] == "Message refused"
    eventually(lambda: api.read("queues", vhost, "amq.leveret.undelivered"), {"messages": 1})


def test_a_lease_runs_out(client, queue):
    client.subscribe(queue, x_consumer_timeout="50ms", x_consumer_timeout_action="requeue", **INDIVIDUAL)
    client.send(queue, "slow")
    assert [message.headers["redelivered"] for message in client.take(2)] == ["false", "true"]


def test_a_renewal_is_a_send_to_the_lease_exchange(dial, vhost):
    client = dial(vhost=vhost)
    client.subscribe("/queue/jobs", x_consumer_timeout="1h", **INDIVIDUAL)
    client.send("/queue/jobs", "slow")
    number = client.message().headers["message-id"].rpartition("@@")[2]
    client.send(f"/exchange/amq.leveret.lease/{number}", "")
    client.send("/exchange/amq.leveret.lease/*", "")
    client.post("/exchange/amq.leveret.lease/*", "a renewal has no body")
    assert client.error()[0] == "precondition_failed"


def test_a_delayed_message(ch, client, name):
    ch.exchange_declare(later := name("x"), "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    client.subscribe(f"/exchange/{later}")
    client.send(f"/exchange/{later}", "much later", x_delay="1h")
    client.send(f"/exchange/{later}", "soon", x_delay=20)
    message = client.message()
    assert (text(message), message.headers["x-delay"]) == ("soon", "-20")

"""One function for each guarantee. Each checks what it shows, and returns a line that says what happened."""

import time

from client import Client, expect


def unroutable(client: Client) -> str:
    expect("a routed message was confirmed", client.publish(client.declare("orders"), "o-1"), True)
    expect("an unroutable message was confirmed", client.publish("nowhere", "o-2"), False)
    return "a message that no queue took was nacked"


def retries(client: Client) -> str:
    queue = client.declare("mail", {"x-delayed-retry-intervals": "100ms,300ms"})
    # The broker would declare this one itself, but only when it is needed.
    dead = client.consume(client.declare("mail.dead"))
    client.send(queue, "m-1")

    started = time.monotonic()
    inbox = client.consume(queue)
    for _ in range(3):
        inbox.channel.basic_nack(inbox.next().tag, requeue=True)
    expect("the dead letter", dead.take().properties.message_id, "m-1")
    expect("both retry delays were kept", time.monotonic() - started >= 0.39, True)
    return "a message failed three times, with two retry delays, and was kept in .dead"


def duplicates(client: Client) -> str:
    queue = client.declare("payments", {"x-deduplication-window": "1h"})
    inbox = client.consume(queue)
    client.send(queue, "p-1")
    client.send(queue, "p-1")
    expect("the first delivery", inbox.take().properties.message_id, "p-1")
    client.send(queue, "p-1")
    client.send(queue, "p-2")
    expect("the second delivery", inbox.take().properties.message_id, "p-2")
    return "a message that was sent three times was delivered once"


def receipts(client: Client) -> str:
    queue, outcomes = client.declare("invoices"), client.declare("outcomes")
    client.send(queue, "i-1", {"x-receipt-to": outcomes})
    client.consume(queue).take()

    receipt = client.consume(outcomes).receipt()
    expect("the receipt", (receipt["message_id"], receipt["outcome"]), ("i-1", "acked"))
    return "the producer learned that its message was acked"


def order(client: Client) -> str:
    queue = client.declare("accounts", {"x-group-by": "header:account"})
    client.send(queue, "ann-1", {"account": "ann"})
    client.send(queue, "ann-2", {"account": "ann"})
    client.send(queue, "bob-1", {"account": "bob"})

    slow = client.consume(queue)
    held = slow.next()
    expect("the first delivery", held.properties.message_id, "ann-1")
    fast = client.consume(queue)
    expect("the delivery while ann-1 is held", fast.take().properties.message_id, "bob-1")
    slow.channel.basic_ack(held.tag)
    slow.channel.close()
    expect("the delivery after its ack", fast.take().properties.message_id, "ann-2")
    return "ann-2 waited for ann-1, and bob-1 did not"


def lease(client: Client) -> str:
    queue = client.declare("reports", {"x-consumer-timeout": "2s"})
    outcomes = client.declare("reports.outcomes")
    client.send(queue, "r-1", {"x-receipt-to": outcomes})

    inbox = client.consume(queue)
    job = inbox.next()
    for _ in range(14):
        time.sleep(0.25)  # One step of the work.
        inbox.channel.basic_publish("amq.leveret.lease", str(job.tag), b"")
    inbox.channel.basic_ack(job.tag)

    receipt = client.consume(outcomes).receipt()
    expect("the job's end", (receipt["outcome"], receipt["attempts"]), ("acked", 1))
    return "a job of 3.5 s outlasted a timeout of 2 s"


def delay(client: Client) -> str:
    queue, later = client.declare("reminders"), "example.python.later"
    routing = {"x-delayed-type": "direct"}
    client.channel.exchange_declare(later, "x-delayed-message", durable=True, arguments=routing)
    client.channel.queue_bind(queue, later, queue)

    started = time.monotonic()
    client.send(queue, "d-1", {"x-delay": 500}, to=later)
    expect("the delivery", client.consume(queue).take().properties.message_id, "d-1")
    expect("the delay was kept", time.monotonic() - started >= 0.49, True)
    client.channel.exchange_delete(later)
    return "a message arrived after its delay of 500 ms"

"""What a crash keeps. One case has it all, since RabbitMQ is slow to start."""

import pytest

DURABLE = {"durable": "true", "auto_delete": "false"}


@pytest.mark.slow
def test_a_crash_keeps_what_has_had_its_receipt(broker, dial, queue, topic):
    away = dial()
    away.subscribe(topic, "reader", **DURABLE)
    away.disconnect()
    client = dial()
    client.send(topic, "news", persistent="true")
    client.send(queue, "held", b"\0\xff", persistent="true", note="a:b")
    client.subscribe(queue, ack="client", prefetch_count=1)
    client.message()
    for transaction in ("committed", "open"):
        client.call("BEGIN", transaction=transaction)
    client.post(queue, "open", persistent="true", transaction="open")
    client.post(queue, "committed", persistent="true", transaction="committed", receipt="committed")
    client.frame("COMMIT", transaction="committed")
    assert client.receipt() == "committed"
    acker = dial()
    acker.send(f"{queue}.acked", "done", persistent="true")
    acker.subscribe(f"{queue}.acked", ack="client")
    acker.ack(acker.message())

    broker.kill()
    broker.start()

    client = dial()
    client.subscribe(queue)
    client.send(queue, "new")
    held, *others = client.take(4)
    assert (held.body, held.headers["redelivered"], held.headers["note"]) == (b"held", "true", "a:b")
    assert [message.body for message in others] == [b"\0\xff", b"committed", b"new"]
    client.subscribe(topic, "reader", **DURABLE)
    assert client.texts(1) == ["news"]
    # RabbitMQ gives an ACK's receipt before the ack is on disk.
    if broker.name != "rabbitmq":
        assert client.all_in(f"{queue}.acked") == []

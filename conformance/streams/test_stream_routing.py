"""How messages of AMQP 0-9-1 get into a stream: exchanges, transactions and dead letters."""

import pika
from operating import drain, fill, hold
from reading import Reader, numbers, offsets, texts


def test_exchange_reaches_streams_and_queues_and_the_route_is_kept(ch, name, declare):
    streams, key = [declare(), declare()], name()
    queue = ch.queue_declare(name(), exclusive=True).method.queue
    for destination in (*streams, queue):
        ch.queue_bind(destination, "amq.topic", f"{key}.*")
    ch.queue_bind(streams[0], "amq.topic", f"{key}.#")
    ch.basic_publish("amq.topic", f"{key}.eu", "a", mandatory=True)
    assert drain(ch, queue) == ["a"]
    for stream in streams:
        fill(ch, stream, "end")
        routes = [(one.method.exchange, one.method.routing_key) for one in Reader(ch, stream).until("end")]
        assert routes == [("amq.topic", f"{key}.eu"), ("", stream)]


def test_publishes_without_confirms_keep_their_order_and_routes(channel, name, stream):
    key = name()
    channel.queue_bind(stream, "amq.topic", f"{key}.*")
    for number in numbers(1000):
        channel.basic_publish("amq.topic", f"{key}.{number}", number)
    deliveries = Reader(channel, stream).until("999")
    assert offsets(deliveries) == list(range(1000))
    assert [one.method.routing_key for one in deliveries] == [f"{key}.{number}" for number in numbers(1000)]


def test_large_and_empty_bodies(ch, stream):
    bodies = ["", "large" * 600_000, "end"]
    fill(ch, stream, *bodies)
    assert texts(Reader(ch, stream).until("end")) == bodies


def test_expiration_and_priority_mean_nothing(ch, stream):
    fill(ch, stream, "a", expiration="0", priority=0)
    fill(ch, stream, "b", priority=9)
    assert texts(Reader(ch, stream).until("b")) == ["a", "b"]


def test_transaction_takes_its_offsets_at_the_commit(ch, name, stream):
    queue = ch.queue_declare(name(), exclusive=True).method.queue
    transaction = ch.connection.channel()
    transaction.tx_select()
    fill(transaction, stream, "rolled back")
    transaction.tx_rollback()
    fill(transaction, stream, "b", "c")
    fill(transaction, queue, "q")
    fill(ch, stream, "a")
    transaction.tx_commit()
    assert [(one.offset, one.text) for one in Reader(ch, stream).until("c")] == list(enumerate("abc"))
    assert drain(ch, queue) == ["q"]


def dead_letters_to(stream):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": stream}


def test_rejected_message_is_dead_lettered_into_a_stream(ch, name, stream):
    queue = ch.queue_declare(name(), exclusive=True, arguments=dead_letters_to(stream)).method.queue
    ch.basic_publish("", queue, "a", pika.BasicProperties(message_id="m", headers={"own": 1}))
    ch.basic_reject(hold(ch, queue, 1)[0].delivery_tag, requeue=False)
    (dead,) = Reader(ch, stream).until("a")
    assert (dead.method.routing_key, dead.properties.message_id) == (stream, "m")
    headers = dead.properties.headers
    assert (headers["own"], headers["x-first-death-reason"], headers["x-first-death-queue"]) == (
        1,
        "rejected",
        queue,
    )
    assert [(death["queue"], death["reason"], death["count"]) for death in headers["x-death"]] == [
        (queue, "rejected", 1)
    ]


def test_expired_and_displaced_messages_are_dead_lettered_into_a_stream(ch, name, stream):
    arguments = dead_letters_to(stream) | {"x-max-length": 1}
    queue = ch.queue_declare(name(), exclusive=True, arguments=arguments).method.queue
    fill(ch, queue, "a")
    fill(ch, queue, "b", expiration="50")
    reasons = [one.properties.headers["x-first-death-reason"] for one in Reader(ch, stream).until("b")]
    assert reasons == ["maxlen", "expired"]

"""Declaring and deleting streams over AMQP 0-9-1, and what a stream cannot do."""

import pytest
from operating import channel_error, connection_error, depth, eventually, fill, pump
from reading import STREAM, Reader, offsets, texts

EVERY_ARGUMENT = {
    "x-max-age": "7D",
    "x-max-length-bytes": 20_000_000_000,
    "x-stream-max-segment-size-bytes": 100_000_000,
    "x-stream-filter-size-bytes": 32,
    "x-initial-cluster-size": 1,
    "x-queue-leader-locator": "client-local",
}


def test_declaring_again_keeps_the_messages(ch, declare):
    stream = declare(EVERY_ARGUMENT)
    fill(ch, stream, "a")
    assert ch.queue_declare(stream, durable=True, arguments=STREAM | EVERY_ARGUMENT).method.queue == stream
    assert texts(Reader(ch, stream).first(1)) == ["a"]


def test_message_count_does_not_fall_with_reading(ch, stream):
    fill(ch, stream, *"abc")
    Reader(ch, stream).until("c")
    eventually(lambda: depth(ch, stream), 3)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"durable": False}, "non-durable"),
        ({"exclusive": True}, "exclusive"),
        ({"auto_delete": True}, "auto-delete"),
    ],
)
def test_stream_must_be_durable_and_shared(ch, name, flags, named):
    with channel_error(406, named):
        ch.queue_declare(name(), arguments=STREAM, **{"durable": True} | flags)


def test_stream_must_have_a_name(ch):
    with channel_error(406, "server-named"):
        ch.queue_declare("", durable=True, arguments=STREAM)


@pytest.mark.parametrize("age", ["1Y", "2M", "7D", "12h", "30m", "45s"])
def test_every_unit_of_age_is_accepted(ch, declare, age):
    assert depth(ch, declare({"x-max-age": age})) == 0


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *[("x-max-age", age) for age in ("10", "1d", "0s", "1.5h", "1h30m", 5)],
        ("x-max-length-bytes", -1),
        ("x-max-length-bytes", "5"),
        ("x-stream-max-segment-size-bytes", -1),
        ("x-stream-max-segment-size-bytes", 3_000_000_001),
        ("x-stream-filter-size-bytes", 15),
        ("x-stream-filter-size-bytes", 256),
        ("x-initial-cluster-size", 0),
        ("x-message-ttl", 1000),
        ("x-expires", 60_000),
        ("x-max-length", 5),
        ("x-max-priority", 5),
        ("x-overflow", "reject-publish"),
        ("x-dead-letter-exchange", "dead"),
        ("x-delivery-limit", 3),
        ("x-single-active-consumer", True),
    ],
)
def test_bad_value_or_argument_of_a_queue_is_refused(ch, name, argument, value):
    with channel_error(406, argument):
        ch.queue_declare(name(), durable=True, arguments=STREAM | {argument: value})


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x-queue-type", "classic"),
        ("x-max-age", "1h"),
        ("x-max-length-bytes", 5000),
        ("x-stream-max-segment-size-bytes", 5000),
    ],
)
def test_declaring_again_with_other_arguments_is_refused(ch, stream, argument, value):
    with channel_error(406, f"inequivalent arg '{argument}'"):
        ch.queue_declare(stream, durable=True, arguments=STREAM | {argument: value})


def test_queue_cannot_be_declared_again_as_a_stream(ch, name):
    queue = ch.queue_declare(name(), durable=True).method.queue
    with channel_error(406, "inequivalent arg 'x-queue-type'"):
        ch.queue_declare(queue, durable=True, arguments=STREAM)


def test_get_is_refused(ch, stream):
    with connection_error(540, "basic.get"):
        ch.basic_get(stream)


def test_purge_is_refused_and_removes_nothing(ch, connect, stream):
    fill(ch, stream, "a")
    with connection_error(540, "queue.purge"):
        ch.queue_purge(stream)
    assert texts(Reader(connect().channel(), stream).first(1)) == ["a"]


def test_deleting_cancels_the_consumers(ch, connect, stream):
    reader, cancelled = Reader(ch, stream), []
    reader.channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
    connect().channel().queue_delete(stream)
    pump(ch.connection, lambda: cancelled)
    assert cancelled == [reader.tag]


def test_stream_with_a_deleted_one_s_name_starts_empty(ch, connect, stream):
    fill(ch, stream, "old", "old")
    ch.queue_delete(stream)
    ch = connect().channel()
    ch.queue_declare(stream, durable=True, arguments=STREAM)
    fill(ch, stream, "new")
    assert offsets(Reader(ch, stream).until("new")) == [0]

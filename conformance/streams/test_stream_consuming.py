"""Consuming from a stream over AMQP 0-9-1: where to start, credit and filters."""

import time
from datetime import UTC, datetime

import pytest
from operating import channel_error, connection_error, fill
from reading import Reader, numbers, offsets, texts


@pytest.mark.parametrize(
    ("start", "offset"),
    [
        ("first", 0),
        ("last", 2),
        ("next", 3),
        (None, 3),
        (0, 0),
        (1, 1),
        (3, 3),
        ("1h", 0),
        ("7D", 0),
        (datetime(2001, 1, 1, tzinfo=UTC), 0),
        (datetime(2101, 1, 1, tzinfo=UTC), 3),
    ],
    ids=str,
)
def test_start(ch, stream, start, offset):
    fill(ch, stream, *"abc")
    reader = Reader(ch, stream, start)
    reader.so_far()
    fill(ch, stream, "d")
    assert [(one.offset, one.text) for one in reader.until("d")] == list(enumerate("abcd"))[offset:]


@pytest.mark.parametrize("start", ["first", "last", "next", 0, "1h"])
def test_any_start_in_an_empty_stream_gets_the_first_message(ch, stream, start):
    reader = Reader(ch, stream, start)
    reader.so_far()
    fill(ch, stream, "a")
    assert offsets(reader.until("a")) == [0]


def test_offset_within_a_chunk_is_exact(ch, native, stream):
    native.put(stream, *numbers(10))
    assert texts(Reader(ch, stream, 7).until("9")) == ["7", "8", "9"]


def test_timestamp_and_age_go_by_arrival(ch, stream):
    fill(ch, stream, "old", timestamp=4_000_000_000)
    between = int(time.time()) + 1
    time.sleep(between + 2 - time.time())
    fill(ch, stream, "new", timestamp=1)
    by_time, by_age = Reader(ch, stream, datetime.fromtimestamp(between, UTC)), Reader(ch, stream, "2s")
    by_age.so_far()
    fill(ch, stream, "end")
    assert texts(by_time.until("end")) == ["new", "end"]
    # On a busy machine, "new" may be two seconds old too.
    assert texts(by_age.until("end")) in (["new", "end"], ["end"])


@pytest.mark.parametrize("start", ["5", "1x", "0s"])
def test_bad_start_is_refused(ch, stream, start):
    with channel_error(406, "x-stream-offset"):
        Reader(ch, stream, start)


def test_each_consumer_gets_everything(ch, stream):
    readers = [Reader(ch, stream, prefetch=prefetch) for prefetch in (1, 7, 1000)]
    fill(ch, stream, *numbers(50))
    for reader in [*readers, Reader(ch, stream)]:
        deliveries = reader.until("49")
        assert texts(deliveries) == numbers(50)
        assert [delivery.method.delivery_tag for delivery in deliveries] == list(range(1, 51))
        assert not any(delivery.method.redelivered for delivery in deliveries)


def test_cancelled_consumer_gets_no_more(ch, stream):
    reader = Reader(ch, stream)
    fill(ch, stream, "a")
    reader.until("a")
    reader.channel.basic_cancel(reader.tag)
    fill(ch, stream, "b")
    assert texts(Reader(ch, stream).until("b")) == ["a", "b"]
    assert texts(reader.so_far()) == ["a"]


def test_consumer_needs_a_prefetch(ch, stream):
    with channel_error(406, "prefetch count is not set"):
        ch.basic_consume(stream, print)


def test_consumer_must_acknowledge(ch, stream):
    ch.basic_qos(prefetch_count=1)
    with connection_error(540, "automatic acknowledgement"):
        ch.basic_consume(stream, print, auto_ack=True)


def test_prefetch_is_credit_that_acks_renew(ch, stream):
    fill(ch, stream, *numbers(12))
    reader = Reader(ch, stream, prefetch=4, acks=False)
    reader.first(4)
    assert len(reader.so_far()) == 4
    reader.channel.basic_ack(2)
    reader.first(5)
    assert len(reader.so_far()) == 5
    reader.channel.basic_ack(5, multiple=True)
    reader.first(9)
    assert offsets(reader.so_far()) == list(range(9))


@pytest.mark.parametrize("requeue", [True, False])
def test_nack_is_credit_too_and_brings_nothing_back(ch, stream, requeue):
    fill(ch, stream, *"ab")
    reader = Reader(ch, stream, prefetch=1, acks=False)
    reader.channel.basic_nack(reader.first(1)[0].method.delivery_tag, requeue=requeue)
    assert texts(reader.first(2)) == ["a", "b"]
    assert texts(Reader(ch, stream).until("b")) == ["a", "b"]


def test_second_ack_of_a_delivery_is_refused(ch, stream):
    fill(ch, stream, "a")
    reader = Reader(ch, stream)
    reader.first(1)
    with channel_error(406, "unknown delivery tag 1"):
        reader.channel.basic_ack(1)
        reader.so_far()


def test_one_ack_covers_a_stream_and_a_queue(ch, name, stream):
    queue = ch.queue_declare(name(), exclusive=True).method.queue
    fill(ch, stream, *"ab")
    fill(ch, queue, *"12")
    reader = Reader(ch, stream, prefetch=1, acks=False)
    reader.channel.basic_consume(queue, reader.receive)
    assert sorted(texts(reader.first(2))) == ["1", "a"]
    reader.channel.basic_ack(2, multiple=True)
    assert sorted(texts(reader.first(4))) == ["1", "2", "a", "b"]


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ({"x-stream-filter": "eu"}, ["eu", "eu"]),
        ({"x-stream-filter": ["us", "eu"]}, ["eu", "us", "eu"]),
        ({"x-stream-filter": "eu", "x-stream-match-unfiltered": True}, ["eu", "none", "eu"]),
        ({"x-stream-filter": "eu", "x-stream-match-unfiltered": False}, ["eu", "eu"]),
        ({}, ["asia", "eu", "none", "us", "eu"]),
    ],
)
def test_filter(ch, stream, arguments, wanted):
    """A filter may let others through, but RabbitMQ's does not with these values, each in a chunk of its own."""
    written = ["asia", "eu", "none", "us", "eu"]
    for value in written:
        fill(ch, stream, value, headers={} if value == "none" else {"x-stream-filter-value": value})
    deliveries = Reader(ch, stream, arguments=arguments, prefetch=1).first(len(wanted))
    assert texts(deliveries) == [written[offset] for offset in offsets(deliveries)] == wanted
    assert deliveries[-1].properties.headers == {"x-stream-filter-value": "eu", "x-stream-offset": 4}

"""Streams through STOMP."""

import time

import pytest
from stomp_clients import text

READING = {"ack": "client", "prefetch_count": 100}


@pytest.fixture
def stream(client, queue, queue_name):
    """It has the messages a, b and c, each in a chunk of its own."""
    client.send(queue, *"abc", x_queue_type="stream", x_max_age="1D")
    return f"/amq/queue/{queue_name}"


@pytest.mark.parametrize(
    ("start", "expected"),
    [("first", "abcd"), ("last", "cd"), ("next", "d"), ("offset=1", "bcd"), ("an hour ago", "abcd")],
)
def test_where_a_subscription_starts(client, stream, start, expected):
    start = start.replace("an hour ago", f"timestamp={int(time.time()) - 3600}")
    client.subscribe(stream, x_stream_offset=start, **READING)
    client.send(stream, "d")
    found = [(int(one.headers["x-stream-offset"]), text(one)) for one in client.take(len(expected))]
    assert found == [("abcd".index(body), body) for body in expected]


def test_acks_give_credit(client, stream):
    client.subscribe(stream, x_stream_offset="first", ack="client-individual", prefetch_count=1)
    for body in "abc":
        message = client.message()
        assert text(message) == body
        client.ack(message)


@pytest.mark.parametrize(("unfiltered", "expected"), [("false", "eu uk"), ("true", "a b c eu uk")])
def test_filters(client, stream, unfiltered, expected):
    for region in ("eu", "us", "uk"):
        client.send(stream, region, x_stream_filter_value=region)
    filters = {"x_stream_filter": "eu,uk", "x_stream_match_unfiltered": unfiltered}
    client.subscribe(stream, x_stream_offset="first", **filters, **READING)
    assert client.texts(len(expected.split())) == expected.split()


def test_a_stream_needs_a_prefetch_count(client, stream):
    client.frame("SUBSCRIBE", destination=stream, id=1, ack="client")
    message, body = client.error()
    assert (message, "consumer prefetch count is not set" in body) == ("precondition_failed", True)


@pytest.mark.usefixtures("leveret_only")
def test_a_named_consumer_resumes_after_its_last_ack(client, stream):
    named = {"x_stream_consumer_name": "reader", "x_stream_offset": "first"}
    client.subscribe(stream, **named, **READING)
    client.ack(client.take(3)[0])
    client.unsubscribe()
    client.subscribe(stream, **named, **READING)
    assert client.texts(2) == ["b", "c"]

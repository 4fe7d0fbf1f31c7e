"""What a reader gets of a message that was written in AMQP 0-9-1, or as AMQP 1.0 through the stream protocol."""

from datetime import UTC, datetime
from uuid import UUID

import pika
import pytest
from native import encoded
from operating import assert_like, fill
from reading import Reader, texts
from rstream import AMQPMessage, CompressionType, Header, Properties, schema

ID = UUID("6f1c2a34-5b7d-4e89-a0b1-c2d3e4f50617")
WHEN = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
SIMPLE = {"text": "é", "small": -3, "large": 2**40, "flag": True, "bytes": b"\xff\x00", "nothing": None}
PROPERTIES = {
    "content_type": "application/json",
    "content_encoding": "gzip",
    "delivery_mode": 2,
    "priority": 7,
    "correlation_id": "request-17",
    "reply_to": "replies",
    "expiration": "3600000",
    "message_id": "transfer-42",
    "timestamp": int(WHEN.timestamp()),
    "type": "file.generate",
    "user_id": "guest",
    "app_id": "billing",
}
MESSAGE = AMQPMessage(
    header=Header(durable=True, priority=4, ttl=60_000),
    message_annotations={"x-own": "annotation"},
    properties=Properties(
        message_id="transfer-42",
        user_id=b"guest",
        subject="subject",
        reply_to="replies",
        correlation_id="request-17",
        content_type="text/plain",
        content_encoding="utf-8",
        creation_time=1_700_000_000_999,
        group_id="billing",
    ),
    application_properties=SIMPLE,
    body=b"\x00body\xff",
)


def read_natively(native, stream):
    native.listen(stream)
    return native.chunk()[0][1]


def test_091_to_091_keeps_the_properties(ch, stream):
    headers = SIMPLE | {"when": WHEN, "x-table": {"list": [1, "a"]}}
    fill(ch, stream, b"\x00body\xff", headers=headers, **PROPERTIES)
    (delivery,) = Reader(ch, stream).first(1)
    assert delivery.body == b"\x00body\xff"
    assert delivery.properties == pika.BasicProperties(headers=headers | {"x-stream-offset": 0}, **PROPERTIES)


def test_offset_header_of_a_message_published_again_is_replaced(ch, stream):
    fill(ch, stream, "a", headers={"x-stream-offset": 99})
    assert Reader(ch, stream).first(1)[0].offset == 0


def test_native_to_native_keeps_every_byte(native, stream):
    entries = [encoded(MESSAGE), b"not AMQP 1.0"]
    native.put(stream, *entries)
    native.listen(stream)
    received = []
    while len(received) < 2:
        received += native.next(schema.Deliver).get_messages()
    assert received == entries


def test_091_to_native(ch, native, name, stream):
    key = name()
    ch.queue_bind(stream, "amq.direct", key)
    headers = SIMPLE | {"when": WHEN, "x-own": "annotation", "x-list": [1, "a"]}
    ch.basic_publish("amq.direct", key, b"\x00body\xff", pika.BasicProperties(headers=headers, **PROPERTIES))
    message = read_natively(native, stream)
    # rstream decodes texts and symbols to bytes.
    assert message.body == b"\x00body\xff"
    assert message.header[:3] == (True, 7, 3_600_000)
    assert message.properties == Properties(
        message_id=b"transfer-42",
        user_id=b"guest",
        reply_to=b"/queues/replies",
        correlation_id=b"request-17",
        content_type=b"application/json",
        content_encoding=b"gzip",
        creation_time=1_700_000_000_000,
        group_id=b"billing",
    )
    simple = {key.encode(): value for key, value in SIMPLE.items()}
    assert message.application_properties == simple | {b"text": "é".encode(), b"when": 1_700_000_000_000}
    annotations = {
        b"x-exchange": b"amq.direct",
        b"x-routing-key": key.encode(),
        b"x-basic-type": b"file.generate",
    }
    assert_like(message.message_annotations, annotations | {b"x-own": b"annotation", b"x-list": [1, b"a"]})


def test_native_to_091(ch, native, stream):
    native.put(stream, MESSAGE)
    (delivery,) = Reader(ch, stream).first(1)
    assert (delivery.method.exchange, delivery.method.routing_key, delivery.body) == (
        "",
        stream,
        MESSAGE.body,
    )
    assert_like(
        vars(delivery.properties),
        {
            "delivery_mode": 2,
            "priority": 4,
            "expiration": "60000",
            "message_id": "transfer-42",
            "user_id": "guest",
            "reply_to": "replies",
            "correlation_id": "request-17",
            "content_type": "text/plain",
            "content_encoding": "utf-8",
            "timestamp": 1_700_000_000,
            "app_id": "billing",
            "headers": SIMPLE | {"x-own": "annotation", "x-stream-offset": 0},
        },
    )


def test_uuid_is_a_urn_in_091(ch, native, stream):
    fill(ch, stream, "a", message_id=ID.urn)
    native.put(stream, AMQPMessage(body=b"b", properties=Properties(message_id=ID, correlation_id=7)))
    assert read_natively(native, stream).properties.message_id == ID
    properties = Reader(ch, stream).first(2)[1].properties
    assert (properties.message_id, properties.correlation_id) == (ID.urn, "7")


def test_id_too_long_for_091_becomes_a_header(ch, native, stream):
    native.put(stream, AMQPMessage(body=b"a", properties=Properties(message_id="m" * 300)))
    properties = Reader(ch, stream).first(1)[0].properties
    assert (properties.message_id, properties.headers["x-message-id"]) == (None, "m" * 300)


@pytest.mark.parametrize(
    "message", [AMQPMessage(value=5), AMQPMessage(sequence=[[1, 2]])], ids=["value", "sequence"]
)
def test_body_that_is_not_data_stays_encoded_in_091(ch, native, stream, message):
    native.put(stream, message)
    (delivery,) = Reader(ch, stream).first(1)
    assert (delivery.properties.type, delivery.body) == ("amqp-1.0", encoded(message))


def test_annotations_give_the_route_in_091(ch, native, stream):
    native.put(
        stream, AMQPMessage(body=b"a", message_annotations={"x-exchange": "orders", "x-routing-key": "eu"})
    )
    method = Reader(ch, stream).first(1)[0].method
    assert (method.exchange, method.routing_key) == ("orders", "eu")


def test_both_protocols_see_the_same_offsets(ch, native, stream):
    fill(ch, stream, "a")
    native.put(stream, "b", "c")
    native.put_batch(stream, "def", CompressionType.No)
    fill(ch, stream, "g")
    native.listen(stream)
    assert native.until("g") == list(enumerate("abcdefg"))
    assert [(one.offset, one.text) for one in Reader(ch, stream, prefetch=2).until("g")] == list(
        enumerate("abcdefg")
    )
    assert texts(Reader(ch, stream, 4).until("g")) == ["e", "f", "g"]


def test_filter_values_work_across_protocols(ch, native, stream):
    for value in ("us", "eu"):
        fill(ch, stream, f"{value} 0-9-1", headers={"x-stream-filter-value": value})
        native.put(stream, f"{value} native", filter_value=value)
    native.listen(stream, properties={"filter.0": "eu"})
    assert native.texts_until("eu native") == ["eu 0-9-1", "eu native"]
    reader = Reader(ch, stream, arguments={"x-stream-filter": "eu"})
    assert texts(reader.until("eu native")) == ["eu 0-9-1", "eu native"]

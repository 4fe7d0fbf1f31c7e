"""Messages between MQTT and AMQP 0-9-1, and the guarantees of queues."""

import json

import pika
import pytest
from operating import assert_like, drain, eventually


def key_of(topic):
    return topic.replace("/", ".")


def test_a_worker_gets_a_devices_message(dial, bound, channel, topic):
    queue = bound(topic)
    dial().publish(
        topic,
        "21.5",
        ContentType="text/plain",
        CorrelationData=b"42",
        ResponseTopic="reply/to",
        MessageExpiryInterval=600,
        UserProperty=[("b", "1"), ("a", "2"), ("b", "3")],
    )
    method, properties, body = channel.basic_get(queue, auto_ack=True)
    assert (method.exchange, method.routing_key, body) == ("amq.topic", key_of(topic), b"21.5")
    assert list(properties.headers.items()) == [("a", "2"), ("b", "1"), ("x-reply-to-topic", "reply.to")]
    expected = {
        "content_type": "text/plain",
        "correlation_id": "42",
        "expiration": "600000",
        "delivery_mode": 2,
    }
    assert_like(vars(properties), expected)


def test_a_device_gets_a_workers_message(dial, channel, topic):
    device = dial()
    device.subscribe(topic)
    headers = {
        "x-reply-to-topic": "reply.to",
        "text": "a",
        "number": 7,
        "flag": True,
        "list": [1],
        "none": None,
    }
    properties = pika.BasicProperties("text/plain", headers=headers, correlation_id="42", delivery_mode=2)
    channel.basic_publish("amq.topic", key_of(topic), b"persistent", properties)
    channel.basic_publish("amq.topic", key_of(topic), b"transient")
    first, second = device.receive(), device.receive()
    assert [(it.topic, it.payload, it.qos) for it in (first, second)] == [
        (topic, b"persistent", 1),
        (topic, b"transient", 0),
    ]
    given = first.properties
    assert (given.ContentType, given.ResponseTopic, given.CorrelationData) == (
        "text/plain",
        "reply/to",
        b"42",
    )
    assert dict(given.UserProperty) == {"text": "a", "number": "7", "flag": "true", "none": ""}


def test_a_key_in_cc_reaches_its_subscriber(dial, channel, topic, unique):
    device, first_key = dial(), unique()
    device.subscribe(topic)
    channel.basic_publish(
        "amq.topic", first_key, b"copy", pika.BasicProperties(headers={"CC": [key_of(topic)]})
    )
    message = device.receive()
    assert (message.topic, message.payload) == (first_key, b"copy")


@pytest.mark.usefixtures("leveret_only")
class TestBeyondRabbitMQ:
    def test_a_reply_reaches_a_response_topic_with_dots(self, dial, bound, channel, topic):
        device, queue = dial(), bound(f"{topic}.v1.0")
        device.subscribe(f"{topic}/v1.0/reply")
        device.publish(f"{topic}/v1.0", ResponseTopic=f"{topic}/v1.0/reply")
        key = channel.basic_get(queue, auto_ack=True)[1].headers["x-reply-to-topic"]
        channel.basic_publish("amq.topic", key, b"answer")
        assert device.receive().topic == f"{topic}/v1.0/reply"

    def test_a_user_property_deduplicates(self, dial, bound, channel, topic):
        queue = bound(topic, {"x-deduplication-window": "1h", "x-deduplication-header": "reading"})
        device = dial()
        for payload, number in [("first", "1"), ("first", "1"), ("second", "2")]:
            assert device.publish(topic, payload, UserProperty=[("reading", number)]) == 0
        assert drain(channel, queue) == ["first", "second"]

    def test_a_puback_sends_the_receipt_whose_request_stays_hidden(self, dial, bound, channel, topic, unique):
        receipts, device = bound(unique()), dial()
        device.subscribe(topic)
        dial().publish(topic, UserProperty=[("x-receipt-to", receipts), ("a", "b")])
        assert [name for name, _ in device.receive().properties.UserProperty] == ["a", "x-leveret-delivery"]
        eventually(lambda: [json.loads(it) for it in drain(channel, receipts)], [{"outcome": "acked"}])

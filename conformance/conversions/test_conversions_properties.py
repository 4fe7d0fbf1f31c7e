"""The properties that only some protocols have, for each pair."""

import uuid

import pika
import proton
import pytest
from amqp10_client import ACCEPTED, message, section
from operating import assert_like

ID = uuid.UUID("550e8400-e29b-41d4-a716-446655440000")
AMQP091 = {
    "content_type": "text/plain",
    "content_encoding": "gzip",
    "delivery_mode": 2,
    "priority": 3,
    "correlation_id": "c-1",
    "reply_to": "my queue",
    "expiration": "60000",
    "message_id": ID.urn,
    "timestamp": 1_700_000_000,
    "type": "order",
    "user_id": "guest",
    "app_id": "shop",
}
AMQP10 = {
    "content_type": "text/plain",
    "content_encoding": "gzip",
    "durable": True,
    "priority": 3,
    "correlation_id": "c-1",
    "reply_to": "/queues/my%20queue",
    "ttl": 60,
    "id": ID,
    "creation_time": 1_700_000_000,
    "user_id": b"guest",
    "group_id": "shop",
}
STOMP = {
    "content-type": "text/plain",
    "content-encoding": "gzip",
    "persistent": "true",
    "priority": "3",
    "correlation-id": "c-1",
    "reply-to": "my queue",
    "expiration": "60000",
    "amqp-message-id": ID.urn,
    "timestamp": "1700000000",
    "type": "order",
    "user-id": "guest",
    "app-id": "shop",
}
MQTT = {"ContentType": "text/plain", "CorrelationData": b"c-1"}


def fields(of, expected):
    return {name: getattr(of, name, None) for name in expected}


@pytest.fixture
def get(ch, bound):
    """Gives the next message under `key` as AMQP 0-9-1 has it."""
    deliveries = ch.consume(bound(), auto_ack=True)
    return lambda: next(deliveries)[1:]


@pytest.fixture
def receiver(client, bound):
    return client.receiver(f"/queues/{bound()}")


@pytest.fixture
def target(key):
    return f"/exchanges/amq.topic/{key}"


@pytest.mark.parametrize("publisher", ["amqp091", "amqp10", "stomp"])
def test_all_properties(ch, client, mqtt, stomp, key, target, get, receiver, publisher):
    mqtt.subscribe(key)
    stomp.subscribe(f"/topic/{key}")
    if publisher == "amqp091":
        ch.basic_publish("amq.topic", key, "a", pika.BasicProperties(**AMQP091))
    elif publisher == "amqp10":
        client.put(target, "a", annotations={"x-basic-type": "order"}, **AMQP10)
    else:
        stomp.call("SEND", b"a", STOMP, destination=f"/topic/{key}")

    assert fields(get()[0], AMQP091) == AMQP091
    got = receiver.next()
    assert (fields(got.message, AMQP10), got.annotation("x-basic-type")) == (AMQP10, "order")
    assert_like(stomp.message().headers, STOMP | {"reply-to": "/reply-queue/my queue"})
    got = mqtt.receive()
    assert (fields(got.properties, MQTT), got.qos) == (MQTT, 1)


@pytest.mark.usefixtures("leveret_only")
def test_a_time_to_live_counts_from_the_arrival_for_mqtt(client, mqtt, key, target):
    """RabbitMQ gives this message no expiry interval."""
    mqtt.subscribe(key)
    client.put(target, "a", ttl=60, creation_time=1_700_000_000, durable=True)
    assert 0 < mqtt.receive().properties.MessageExpiryInterval <= 60


def test_the_properties_of_mqtt(mqtt, stomp, key, get, receiver):
    mqtt.subscribe(key)
    stomp.subscribe(f"/topic/{key}")
    pairs = [("b", "1"), ("x-a", "2"), ("b", "3")]
    own = MQTT | {"ResponseTopic": "re ply/1", "UserProperty": pairs, "PayloadFormatIndicator": 1}
    mqtt.publish(key, "a", MessageExpiryInterval=60, **own)

    assert fields(mqtt.receive().properties, own) == own
    expected = {
        "content_type": "text/plain",
        "correlation_id": "c-1",
        "expiration": "60000",
        "delivery_mode": 2,
    }
    expected["headers"] = {"b": "1", "x-a": "2", "x-reply-to-topic": "re ply.1"}
    assert fields(get()[0], expected) == expected
    assert_like(
        stomp.message().headers, {"correlation-id": "c-1", "persistent": "true"} | expected["headers"]
    )
    got = receiver.next().message
    assert (got.durable, got.content_type, bytes(got.correlation_id)) == (True, "text/plain", b"c-1")
    assert (got.reply_to, got.properties) == ("/exchanges/amq.topic/re%20ply.1", {"b": "1"})
    assert got.annotations == {"x-a": "2", "x-exchange": "amq.topic", "x-routing-key": key}


def test_a_response_topic_from_amqp(ch, client, mqtt, key, target):
    mqtt.subscribe(key)
    ch.basic_publish("amq.topic", key, "a", pika.BasicProperties(headers={"x-reply-to-topic": "a.b"}))
    assert mqtt.receive().properties.ResponseTopic == "a/b"
    client.put(target, "a", reply_to="/exchanges/amq.topic/a%20b.c")
    assert mqtt.receive().properties.ResponseTopic == "a b/c"
    client.put(target, "a", reply_to="/queues/a")
    assert not hasattr(mqtt.receive().properties, "ResponseTopic")


def test_what_is_not_durable_is_not_persistent_and_has_qos_0(ch, client, mqtt, key, target, get, receiver):
    mqtt.subscribe(key)
    for publish in [
        lambda: ch.basic_publish("amq.topic", key, "a"),
        lambda: client.put(target, "a"),
        lambda: mqtt.send(key, "a", qos=0),
    ]:
        publish()
        assert (get()[0].delivery_mode in (None, 1), receiver.next().message.durable) == (True, False)
        assert mqtt.receive().qos == 0


@pytest.mark.parametrize(
    ("given", "property", "header", "data"),
    [
        (proton.ulong(42), "42", None, b"42"),
        (ID, ID.urn, None, ID.urn.encode()),
        (b"\xff\0", None, b"\xff\0", b"\xff\0"),
        ("c" * 256, None, "c" * 256, b"c" * 256),
    ],
    ids=["number", "uuid", "binary", "long"],
)
def test_a_correlation_id_of_amqp_10(client, mqtt, key, target, get, given, property, header, data):
    mqtt.subscribe(key)
    client.put(target, "a", correlation_id=given)
    got = get()[0]
    assert (got.correlation_id, (got.headers or {}).get("x-correlation-id")) == (property, header)
    assert mqtt.receive().properties.CorrelationData == data


def test_binary_correlation_data(mqtt, key, get, receiver):
    mqtt.publish(key, "a", CorrelationData=b"\xff\0")
    assert get()[0].headers == {"x-correlation-id": b"\xff\0"}
    assert bytes(receiver.next().message.correlation_id) == b"\xff\0"


def test_values_keep_their_types_or_become_text(ch, client, mqtt, stomp, key, target, get, receiver):
    mqtt.subscribe(key)
    stomp.subscribe(f"/topic/{key}")
    values, texts = {"number": -5, "flag": True, "text": "é"}, {"number": "-5", "flag": "true", "text": "é"}
    for publish in [
        lambda: ch.basic_publish(
            "amq.topic", key, "a", pika.BasicProperties(headers=values, delivery_mode=2)
        ),
        lambda: client.put(target, "a", properties=values, durable=True),
    ]:
        publish()
        assert get()[0].headers == receiver.next().message.properties == values
        assert dict(mqtt.receive().properties.UserProperty) == texts
        assert_like(stomp.message().headers, {"number": "-5", "text": "é"})


def test_several_data_sections_are_joined(client, mqtt, key, target, get):
    mqtt.subscribe(key)
    assert client.sender(target).send(section(0x75, b"ab") + section(0x75, b"cd")) == ACCEPTED
    assert get()[1] == mqtt.receive().payload == b"abcd"


def test_a_value_stays_encoded_and_comes_back(ch, client, mqtt, key, target, get, receiver):
    mqtt.subscribe(key)
    assert client.sender(target).send(message(["a", 1])) == ACCEPTED
    properties, body = get()
    got = mqtt.receive()
    assert (properties.type, got.properties.ContentType, got.payload) == (
        "amqp-1.0",
        "message/vnd.rabbitmq.amqp",
        body,
    )
    ch.basic_publish("amq.topic", key, body, properties)
    assert [one.message.body for one in receiver.take(2)] == [["a", 1]] * 2


@pytest.mark.usefixtures("leveret_only")
def test_a_long_topic_is_cut_for_amqp_091_only(ch, client, declare, mqtt, key):
    queues = [declare(), declare()]
    for queue in queues:
        ch.queue_bind(queue, "amq.topic", f"{key}.#")
    mqtt.publish(f"{key}/a{'é' * 200}", "a")
    assert ch.basic_get(queues[0])[0].routing_key == f"{key}.a{'é' * 110}"
    assert client.receiver(f"/queues/{queues[1]}").next().annotation("x-routing-key") == f"{key}.a{'é' * 200}"

"""QoS 2, which RabbitMQ lacks."""

import pytest
from mqtt_packets import DUP, PINGREQ, PINGRESP, PUBCOMP, PUBREC, PUBREL, ack, connect, publish, subscribe
from operating import drain

pytestmark = pytest.mark.usefixtures("leveret_only")


@pytest.mark.parametrize("clean", [True, False])
def test_messages_keep_their_order(dial, version, topic, clean):
    subscriber, publisher = dial(version=version, clean=clean), dial(version=version, clean=clean)
    assert subscriber.subscribe(topic, 2) == 2
    payloads = [b"%d" % n for n in range(50)]
    for payload in payloads:
        publisher.send(topic, payload, 2)
    received = [subscriber.receive() for _ in payloads]
    assert [(it.payload, it.qos) for it in received] == [(payload, 2) for payload in payloads]


def test_a_publish_is_taken_once_through_crashes(broker, raw, api, topic, unique):
    client_id, queue = unique(), unique()
    api.write("queues", "/", queue, json={"durable": True})
    api.post("bindings", "/", "e", "amq.topic", "q", queue, json={"routing_key": topic.replace("/", ".")})
    client = raw()
    client.open(client_id, expiry=600)
    client.send(publish(topic, b"first", 2, 7), publish(topic, b"first", 2, 7, DUP))
    assert [client.read_ack(), client.read_ack()] == [(PUBREC, 7)] * 2

    broker.kill()
    broker.start()
    client = raw()
    client.send(connect(client_id, expiry=600), publish(topic, b"first", 2, 7, DUP), ack(PUBREL, 7))
    assert client.read()[1][:2] == b"\1\0"
    assert [client.read_ack(), client.read_ack()] == [(PUBREC, 7), (PUBCOMP, 7)]
    client.send(publish(topic, b"second", 2, 7))
    assert client.read_ack() == (PUBREC, 7)
    assert [it["payload"] for it in api.fetch("/", queue)] == ["first", "second"]


def test_a_delivery_goes_on_where_its_connection_left_it(raw, dial, topic, unique):
    client_id, client, publisher = unique(), raw(), dial()
    client.open(client_id, expiry=600)
    client.send(subscribe(topic, 2))
    client.read()
    publisher.publish(topic, "released", 2)
    publisher.publish(topic, "sent", 2)
    (_, released, _), (_, sent, _) = client.read_publish(), client.read_publish()
    client.send(ack(PUBREC, released))
    assert client.read_ack() == (PUBREL, released)

    client = raw()
    assert client.open(client_id, expiry=600)
    assert client.read_ack() == (PUBREL, released)
    assert client.read_publish() == (DUP | 4, sent, b"sent")
    client.send(ack(PUBCOMP, released), ack(PUBREC, sent))
    assert client.read_ack() == (PUBREL, sent)
    client.send(ack(PUBCOMP, sent), PINGREQ)
    assert client.read() == PINGRESP

    client = raw()
    assert client.open(client_id, expiry=600)
    client.send(PINGREQ)
    assert client.read() == PINGRESP


def test_a_refused_publish_can_be_sent_again(raw, bound, channel, topic, unique):
    queue, client = bound(topic, {"x-max-length": 1, "x-overflow": "reject-publish"}), raw()
    client.open(unique(), expiry=600)
    client.send(publish(topic, b"first", 2, 1), publish(topic, b"second", 2, 2))
    assert client.read_ack() == (PUBREC, 1)
    assert client.read()[1][:3] == b"\0\2\x83"
    assert drain(channel, queue) == ["first"]
    client.send(publish(topic, b"second", 2, 2))
    assert client.read_ack() == (PUBREC, 2)
    assert drain(channel, queue) == ["second"]

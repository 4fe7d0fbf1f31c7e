"""Retained messages."""

import pytest
from operating import eventually


def first_for(client, topic, **options):
    """What a subscription gets first: a retained message, or else the one that is published after it."""
    client.subscribe(topic, **options)
    client.publish(topic, "live")
    message = client.receive()
    if message.payload != b"live":
        assert client.payloads(1) == [b"live"]
    return message.payload, message.retain


def settled(dial, topic, payload):
    """RabbitMQ stores a retained message a little after its PUBACK."""
    eventually(lambda: first_for(dial(), topic)[0], payload)


def test_a_new_subscription_gets_the_last_retained_message(dial, version, topic):
    publisher = dial(version=version)
    publisher.publish(topic, "old", retain=True)
    publisher.publish(topic, "new", retain=True)
    settled(dial, topic, b"new")
    assert first_for(dial(version=version), topic) == (b"new", True)


def test_an_empty_payload_deletes_it(dial, topic):
    publisher = dial()
    publisher.publish(topic, "old", retain=True)
    publisher.publish(topic, b"", retain=True)
    settled(dial, topic, b"live")


def test_retain_handling_says_when_it_is_sent(dial, topic):
    dial().publish(topic, "kept", retain=True)
    settled(dial, topic, b"kept")
    client = dial()
    assert [first_for(client, topic, retainHandling=it)[0] for it in (1, 1, 0)] == [b"kept", b"live", b"kept"]
    assert first_for(dial(), topic, retainHandling=2)[0] == b"live"


@pytest.mark.parametrize("as_published", [False, True])
def test_a_live_message_keeps_its_flag_only_on_request(dial, topic, as_published):
    client = dial()
    client.subscribe(topic, retainAsPublished=as_published)
    client.publish(topic, "x", retain=True)
    assert client.receive().retain == as_published


def test_a_will_can_be_retained(dial, topic):
    dial(will={"topic": topic, "retain": True}).drop()
    settled(dial, topic, b"gone")


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_wildcard_gets_all_that_match(dial, topic, qos):
    publisher, topics = dial(), [f"{topic}/{n}.0/state" for n in range(300)]
    for each in topics:
        publisher.send(each, "on", qos=2, retain=True)
    publisher.send(f"{topic}/0/other", "on", qos=2, retain=True)
    for _ in range(len(topics) + 1):
        publisher.answers.get()
    subscriber = dial()
    subscriber.subscribe(f"{topic}/+/state", qos, subscription_id=5)
    received = [subscriber.receive() for _ in topics]
    assert sorted(it.topic for it in received) == sorted(topics)
    assert {(it.retain, it.qos, *it.properties.SubscriptionIdentifier) for it in received} == {(True, qos, 5)}

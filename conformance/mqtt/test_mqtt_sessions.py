"""Sessions that outlast their connections, expiry, and wills."""

import time

import pytest
from mqtt_client import V5
from operating import depth, eventually


def lasting(version=V5):
    return {"version": version, "clean": False} | ({"SessionExpiryInterval": 60} if version == V5 else {})


def test_a_session_keeps_subscriptions_and_messages(dial, version, topic):
    first = dial(**lasting(version))
    first.subscribe(topic)
    first.disconnect()
    dial().publish(topic, "while away")
    second = dial(first.id, **lasting(version))
    assert second.payloads(1) == [b"while away"]
    if version == V5:
        assert (first.session_present, second.session_present) == (False, True)


def test_a_clean_start_discards_the_session(dial, topic):
    first = dial(**lasting())
    first.subscribe(topic)
    first.disconnect()
    second = dial(first.id)
    assert not second.session_present
    assert second.publish(topic) == 0x10


def test_what_was_not_acked_comes_again(dial, topic):
    first, publisher = dial(**lasting(), manual_ack=True), dial()
    first.subscribe(topic)
    publisher.publish(topic, "acked")
    publisher.publish(topic, "not acked")
    first.ack(first.receive())
    first.receive()
    first.sync()
    first.drop()
    message = dial(first.id, **lasting()).receive()
    assert (message.payload, message.dup) == (b"not acked", True)


@pytest.mark.usefixtures("leveret_only")
def test_a_redelivery_has_its_first_packet_id(dial, topic):
    first = dial(**lasting(), manual_ack=True)
    first.subscribe(topic)
    for _ in range(3):
        first.publish(topic)
    ids = [first.receive().mid for _ in range(3)]
    first.drop()
    second = dial(first.id, **lasting())
    assert [second.receive().mid for _ in ids] == ids


def test_a_session_expires_as_its_disconnect_says(dial, api, topic):
    client = dial(**lasting())
    client.subscribe(topic)
    client.disconnect(SessionExpiryInterval=1)
    eventually(lambda: api.exists("queues", "/", f"mqtt-subscription-{client.id}qos1"), False)
    assert not dial(client.id, **lasting()).session_present


def test_a_message_expires_while_its_client_is_away(dial, topic):
    first, publisher = dial(**lasting()), dial()
    first.subscribe(topic)
    first.disconnect()
    publisher.publish(topic, "short", MessageExpiryInterval=1)
    publisher.publish(topic, "long", MessageExpiryInterval=1000)
    time.sleep(1.2)
    message = dial(first.id, **lasting()).receive()
    assert message.payload == b"long"
    assert 0 < message.properties.MessageExpiryInterval < 1000


@pytest.fixture
def watcher(dial, topic):
    client = dial()
    client.subscribe(topic)
    return client


def test_a_will_is_published_when_the_socket_closes(dial, watcher, version, topic):
    dial(version=version, will={"topic": topic}).drop()
    message = watcher.receive()
    assert (message.topic, message.payload, message.qos) == (topic, b"gone", 1)


def test_disconnect_cancels_a_will_unless_it_asks_for_it(dial, watcher, topic):
    dial(will={"topic": topic, "payload": "cancelled"}).disconnect()
    dial(will={"topic": topic, "payload": "wanted", "UserProperty": [("a", "b")]}).disconnect(reason=4)
    message = watcher.receive()
    assert (message.payload, message.properties.UserProperty) == (b"wanted", [("a", "b")])


def test_a_return_cancels_a_delayed_will(broker, api, dial, watcher, topic):
    returning = dial(**lasting(), will={"topic": topic, "payload": "cancelled", "WillDelayInterval": 2})
    returning.drop()
    if broker.name == "rabbitmq":  # It misses a return that comes before the will is in its queue.
        eventually(lambda: api.exists("queues", "/", f"mqtt-will-{returning.id}"), True)
    dial(returning.id, **lasting())
    dial(**lasting(), will={"topic": topic, "payload": "due", "WillDelayInterval": 2}).drop()
    message = watcher.receive()
    assert message.payload == b"due"
    assert not hasattr(message.properties, "WillDelayInterval")


@pytest.mark.usefixtures("leveret_only")
def test_a_will_can_ask_for_a_receipt(dial, bound, channel, topic, unique):
    queue, receipts = bound(topic), bound(unique())
    dial(will={"topic": topic, "UserProperty": [("x-receipt-to", receipts)]}).drop()
    eventually(lambda: depth(channel, queue), 1)
    _, properties, _ = channel.basic_get(queue, auto_ack=True)
    assert "x-receipt-to" not in (properties.headers or {})
    eventually(lambda: depth(channel, receipts), 1)


@pytest.mark.usefixtures("leveret_only")
def test_a_will_cannot_steer_a_replay_beyond_its_users_permissions(
    dial, api, make_user, bound, channel, topic, unique
):
    user = make_user("/", configure="^$", write="^amq.topic$", read="^$")
    queue, payments = bound(topic), unique()
    channel.queue_declare(payments, durable=True)
    dial(user=user, will={"topic": topic, "UserProperty": [("NServiceBus.FailedQ", payments)]}).drop()
    eventually(lambda: depth(channel, queue), 1)
    assert api.post("queues", "/", queue, "replay", json={"all": True}).status_code == 200
    assert (depth(channel, queue), depth(channel, payments)) == (1, 0)
    channel.queue_delete(payments)

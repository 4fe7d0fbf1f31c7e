"""Publishing and delivering: QoS 0 and 1, properties, aliases, limits, and what a refusal looks like."""

from queue import Empty

import pytest
from mqtt_client import V311
from operating import EVERYTHING, User, ctl, depth, drain, eventually

FULL = {"x-max-length": 1, "x-overflow": "reject-publish"}


@pytest.mark.parametrize(("published", "granted"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_message_has_the_lower_qos(dial, version, topic, published, granted):
    subscriber = dial(version=version)
    assert subscriber.subscribe(topic, granted) == granted
    dial(version=version).publish(topic, b"\0\xff", published)
    message = subscriber.receive()
    assert (message.topic, message.payload, message.qos) == (topic, b"\0\xff", min(published, granted))
    assert not message.retain
    assert not message.dup


@pytest.mark.parametrize("qos", [0, 1])
def test_many_messages_keep_their_order(dial, topic, qos):
    subscriber, publisher, payloads = dial(), dial(), [b"%d" % n for n in range(150)]
    subscriber.subscribe(topic, qos)
    for payload in payloads:
        publisher.send(topic, payload, qos)
    assert subscriber.payloads(len(payloads)) == payloads


def test_properties_arrive_unchanged(dial, topic):
    sent = {
        "PayloadFormatIndicator": 1,
        "ContentType": "tëxt",
        "ResponseTopic": "reply/to",
        "CorrelationData": b"\0\xff",
        "UserProperty": [("b", "1"), ("a", "2"), ("b", "3"), ("CC", "x"), ("n" * 300, "")],
    }
    client = dial()
    client.subscribe(topic)
    client.publish(topic, "é", **sent)
    received = client.receive().properties
    assert {name: getattr(received, name) for name in sent} == sent


def test_a_publisher_hears_that_nobody_has_subscribed(dial, topic):
    assert dial().publish(topic) == 0x10


def test_a_full_queue_refuses_a_publish(dial, bound, channel, topic):
    queue, publisher = bound(topic, FULL), dial()
    assert [publisher.publish(topic, payload) for payload in ("first", "second")] == [0, 0x83]
    assert drain(channel, queue) == ["first"]


@pytest.mark.usefixtures("leveret_only")
def test_a_client_that_cannot_be_told_of_a_refusal_is_closed(dial, bound, topic):
    bound(topic, FULL)
    publisher = dial(version=V311)
    publisher.publish(topic)
    publisher.send(topic)
    publisher.ending()
    assert publisher.answers.empty()


def test_aliases_work_in_both_directions(dial, topic):
    client = dial(TopicAliasMaximum=1)
    client.subscribe(f"{topic}/+")
    client.publish(f"{topic}/a", TopicAlias=3)
    client.publish("", TopicAlias=3)
    client.publish(f"{topic}/b", TopicAlias=3)
    received = [client.receive() for _ in range(3)]
    assert [(it.topic, getattr(it.properties, "TopicAlias", None)) for it in received] == [
        (f"{topic}/a", 1),
        ("", 1),
        (f"{topic}/b", None),
    ]


def test_receive_maximum_holds_messages_back(dial, api, topic):
    subscriber, publisher = dial(manual_ack=True, ReceiveMaximum=2), dial()
    subscriber.subscribe(topic)
    for payload in "abc":
        publisher.publish(topic, payload)
    first, _ = subscriber.receive(), subscriber.receive()
    subscriber.sync()
    assert subscriber.messages.empty()
    subscriber.ack(first)
    assert subscriber.payloads(1) == [b"c"]


def test_a_message_too_large_for_its_client_is_dead_lettered(dial, api, bound, channel, topic, unique):
    client_id, key = unique(), unique()
    letters = bound(key)
    definition = {"dead-letter-exchange": "amq.topic", "dead-letter-routing-key": key}
    api.set_policy("/", client_id, f"^mqtt-subscription-{client_id}", definition, "queues")
    subscriber, publisher = dial(client_id, MaximumPacketSize=100), dial()
    subscriber.subscribe(topic)
    publisher.publish(topic, "x" * 100)
    publisher.publish(topic, "fits")
    assert subscriber.payloads(1) == [b"fits"]
    eventually(lambda: depth(channel, letters), 1)
    api.delete("policies", "/", client_id)


def test_topic_permissions_expand_the_client_id(dial, api, make_user, unique):
    user, client_id = make_user("/"), unique()
    own = r"^devices\.{client_id}\."
    api.write("topic-permissions", "/", user.name, json={"exchange": "amq.topic", "write": own, "read": own})
    device = dial(client_id, user=user)
    assert device.subscribe(f"devices/{client_id}/#") == 1
    assert device.publish(f"devices/{client_id}/state") == 0
    device.send("devices/other/state")
    device.ending()
    assert device.answers.empty()
    spy = dial(user=user)
    assert spy.subscribe(f"devices/{client_id}/#") == 0x87
    spy.ending()


@pytest.mark.usefixtures("leveret_only")
def test_a_message_that_is_too_large_for_its_subscriber_is_kept(dial, api, topic):
    subscriber = dial(MaximumPacketSize=200)
    dial().publish(topic, b"retained" * 40, retain=True)
    subscriber.subscribe(topic)
    assert [dial().publish(topic, payload) for payload in (b"x" * 300, b"small")] == [0, 0]
    assert subscriber.payloads(1) == [b"small"]

    def kept():
        messages = api.read("queues", "/", "amq.leveret.undelivered", "messages", limit=1000)["messages"]
        return [
            it["undelivered"]["reason"] for it in messages if it["routing_key"] == topic.replace("/", ".")
        ]

    eventually(kept, ["undeliverable"])
    dial().publish(topic, b"", retain=True)


@pytest.mark.slow
@pytest.mark.usefixtures("leveret_only")
def test_a_publisher_stays_connected_through_an_alarm(broker, dial, api, topic):
    subscriber, publisher = dial(), dial(keep_alive=1)
    subscriber.subscribe(topic)
    ctl(broker, "set_disk_free_limit", "900000GB")
    try:
        eventually(lambda: all(node["disk_free_alarm"] for node in api.read("nodes")), True)
        publisher.send(topic, b"held")
        with pytest.raises(Empty):
            publisher.endings.get(timeout=4)
        assert subscriber.messages.empty()
    finally:
        ctl(broker, "set_disk_free_limit", "1MB")
    assert subscriber.payloads(1) == [b"held"]


@pytest.mark.usefixtures("leveret_only")
def test_dots_do_not_lead_a_topic_out_of_its_users_permission(dial, api, unique):
    user = User(f"{unique()}@example.com", "secret")
    api.write("users", user.name, json={"password": user.password, "tags": ""})
    api.write("permissions", "/", user.name, json=EVERYTHING)
    own = {"exchange": "amq.topic", "write": r"^(users\.{username}\.|status\.{client_id}$)", "read": ".*"}
    api.write("topic-permissions", "/", user.name, json=own)
    level = f"users.{user.name}.x"
    client, outside = dial(level, user=user), f"{level}/reboot"
    client.subscribe(f"users/{user.name}/+")
    assert client.publish(f"users/{user.name}/v1.0", b"own") == 0
    assert client.payloads(1) == [b"own"]
    assert client.publish(f"status/{level}") == 0x10
    client.send(outside)
    assert client.ending() == dial(user=user, will={"topic": outside}).reason == 0x87
    api.delete("users", user.name)

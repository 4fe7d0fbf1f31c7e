"""Filters, the options of subscriptions, and shared subscriptions."""

import pytest
from mqtt_client import V5, V311

LEVELS = ["", "/", "/a", "/b", "/a/b", "/a/b/c", "//b"]


def topics_reaching(subscriber, publisher, topics, last):
    """Those of `topics` that the subscriber gets. It must have a subscription with QoS 1 for `last`."""
    for topic in [*topics, last]:
        publisher.publish(topic)
    return list(iter(lambda: subscriber.receive().topic, last))


@pytest.mark.parametrize(
    ("ending", "matched"),
    [
        ("/#", LEVELS),
        ("/+", ["/", "/a", "/b"]),
        ("/+/b", ["/a/b", "//b"]),
        ("/a/#", ["/a", "/a/b", "/a/b/c"]),
        ("/a", ["/a"]),
    ],
)
def test_wildcards_match(dial, topic, unique, ending, matched):
    client, last = dial(), unique()
    client.subscribe(topic + ending)
    client.subscribe(last)
    assert topics_reaching(client, dial(), [topic + it for it in LEVELS], last) == [
        topic + it for it in matched
    ]


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize(
    ("ending", "matched"),
    [
        ("/v1.0/+", ["/v1.0/a"]),
        ("/v1/0/+", ["/v1/0/a"]),
        ("/+/a", ["/v1.0/a", "/*/a", "/b/a"]),
        ("/*/a", ["/*/a"]),
    ],
)
def test_dots_and_stars_are_ordinary_characters(dial, topic, unique, ending, matched):
    client, last = dial(), unique()
    client.subscribe(topic + ending)
    client.subscribe(last)
    topics = [topic + it for it in ["/v1.0/a", "/v1/0/a", "/*/a", "/b/a"]]
    assert topics_reaching(client, dial(), topics, last) == [topic + it for it in matched]


@pytest.mark.usefixtures("leveret_only")
def test_a_wildcard_at_the_start_passes_over_dollar_topics(dial, unique):
    client, level = dial(), unique()
    client.subscribe(f"+/{level}")
    client.subscribe(f"$named/{level}")
    assert topics_reaching(client, dial(), [f"$SYS/{level}", f"$named/{level}"], f"a/{level}") == [
        f"$named/{level}"
    ]


def test_unsubscribing_ends_a_subscription(dial, version, topic, unique):
    client, last = dial(version=version), unique()
    client.subscribe(topic)
    client.subscribe(last)
    assert client.unsubscribe(topic) == ([0] if version == V5 else [])
    assert client.unsubscribe(topic) == ([0x11] if version == V5 else [])
    assert topics_reaching(client, dial(), [topic], last) == []


def test_subscribing_again_replaces_the_qos(dial, topic):
    client = dial()
    client.subscribe(topic, 0)
    client.subscribe(topic, 1)
    client.publish(topic, "a")
    client.publish(topic, "b")
    assert [(it.payload, it.qos) for it in (client.receive(), client.receive())] == [(b"a", 1), (b"b", 1)]


def test_overlapping_subscriptions_give_one_message_with_their_ids(dial, topic):
    client = dial()
    for number, ending in enumerate(["/a", "/+", "/#", "/b", "/a/b", "/+/c"], 200):
        client.subscribe(topic + ending, subscription_id=number)
    client.publish(f"{topic}/a")
    client.publish(f"{topic}/b/c")
    ids = [sorted(client.receive().properties.SubscriptionIdentifier) for _ in range(2)]
    assert ids == [[200, 201, 202], [202, 205]]


def test_no_local_leaves_out_a_clients_own_messages(dial, topic):
    client, other = dial(), dial()
    client.subscribe(topic, noLocal=True)
    other.subscribe(topic, noLocal=True)
    client.publish(topic, "own")
    assert other.payloads(1) == [b"own"]
    other.publish(topic, "other")
    assert client.payloads(1) == [b"other"]


def test_deleting_a_subscribers_queue_closes_it(dial, api, topic):
    client = dial(SessionExpiryInterval=60)
    client.subscribe(topic)
    api.delete("queues", "/", f"mqtt-subscription-{client.id}qos1")
    client.ending()


@pytest.mark.usefixtures("leveret_only")
class TestShared:
    def test_each_group_gets_a_message_once(self, dial, topic):
        members, other_group, publisher = [dial(), dial(version=V311)], dial(), dial()
        assert [member.subscribe(f"$share/workers/{topic}/+", 2) for member in members] == [1, 1]
        other_group.subscribe(f"$share/audit/{topic}/#", 0)
        payloads = [b"%d" % n for n in range(6)]
        for payload in payloads:
            publisher.publish(f"{topic}/job", payload)
        assert other_group.payloads(6) == payloads
        assert sorted(members[0].payloads(3) + members[1].payloads(3)) == payloads

    def test_what_a_member_has_not_acked_goes_to_another(self, dial, topic):
        first, second = dial(manual_ack=True), dial()
        first.subscribe(f"$share/workers/{topic}")
        second.publish(topic, "job")
        assert first.payloads(1) == [b"job"]
        second.subscribe(f"$share/workers/{topic}", subscription_id=7)
        first.drop()
        message = second.receive()
        assert (message.payload, message.properties.SubscriptionIdentifier) == (b"job", [7])

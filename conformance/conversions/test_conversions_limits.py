"""Permissions, length limits and alarms hold for every protocol."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from operating import PATIENCE, ctl, depth, drain, eventually

NEW_PROTOCOLS = ["amqp10", "mqtt", "stomp"]


@pytest.mark.parametrize("protocol", NEW_PROTOCOLS)
def test_publishing_needs_the_write_permission(speak, make_user, ch, bound, key, protocol):
    queue = bound()
    assert not speak(protocol, user=make_user("/", write="^$")).publish(key, b"refused")
    assert speak(protocol, user=make_user("/", write="^amq.topic$")).publish(key, b"a")
    assert drain(ch, queue) == ["a"]


@pytest.mark.parametrize("protocol", NEW_PROTOCOLS)
def test_topic_permissions(api, speak, make_user, ch, bound, key, protocol):
    queue, user = bound(), make_user("/")
    ch.queue_bind(queue, "amq.topic", f"other-{key}")
    api.write(
        "topic-permissions", "/", user.name, json={"exchange": "amq.topic", "write": f"^{key}$", "read": ""}
    )
    speaker = speak(protocol, user=user)
    assert speaker.publish(key, b"a")
    assert not speaker.publish(f"other-{key}", b"refused")
    assert drain(ch, queue) == ["a"]


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("protocol", NEW_PROTOCOLS)
def test_a_full_queue_refuses_and_says_so(speak, ch, bound, key, protocol):
    queue, speaker = bound(x_max_length=1, x_overflow="reject-publish"), speak(protocol)
    assert [speaker.publish(key, body) for body in (b"a", b"b")] == [True, False]
    assert drain(ch, queue) == ["a"]


@pytest.mark.slow
@pytest.mark.usefixtures("leveret_only")
def test_an_alarm_holds_publishers_up_and_loses_nothing(api, broker, speak, ch, bound, key):
    queue, speakers, consumer = bound(), [speak(protocol) for protocol in NEW_PROTOCOLS], speak("amqp10")
    assert consumer.publish(key, b"before")

    def count(state):
        return sum(one["state"] == state for one in api.read("connections"))

    with ThreadPoolExecutor() as pool:
        ctl(broker, "set_disk_free_limit", "900000GB")
        try:
            eventually(lambda: all(node["disk_free_alarm"] for node in api.read("nodes")), True)
            publishes = [pool.submit(speaker.publish, key, b"during") for speaker in speakers]
            # AMQP 1.0 has its window shut, and so sends nothing that could be held up.
            eventually(lambda: count("blocked") >= len(speakers) - 1, True)
            assert (depth(ch, queue), any(one.done() for one in publishes)) == (1, False)
            consumer.consume(queue)
            assert consumer.next().body == b"before"
        finally:
            ctl(broker, "set_disk_free_limit", "1MB")
        assert all(one.result(PATIENCE) for one in publishes)
    assert [consumer.next().body for _ in speakers] == [b"during"] * len(speakers)

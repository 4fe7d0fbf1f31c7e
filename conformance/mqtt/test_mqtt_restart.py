"""What a restart keeps. One case has all that RabbitMQ keeps too, since that is slow to start."""

import pytest
from mqtt_client import V311

LASTING = {"clean": False, "SessionExpiryInterval": 600}


@pytest.mark.slow
def test_a_restart_keeps_sessions_and_retained_messages(broker, dial, topic, unique):
    state, old = unique(), dial(version=V311, clean=False)
    new, publisher = dial(**LASTING), dial()
    old.subscribe(topic)
    new.subscribe(topic, subscription_id=9)
    old.disconnect()
    new.disconnect()
    publisher.publish(state, "on", retain=True, ContentType="text/plain")
    publisher.publish(topic, "before", UserProperty=[("a", "b")])

    broker.restart()

    old, new = dial(old.id, version=V311, clean=False), dial(new.id, **LASTING)
    assert old.session_present
    assert new.session_present
    assert new.receive().properties.UserProperty == [("a", "b")]
    new.publish(topic, "after")
    assert new.receive().properties.SubscriptionIdentifier == [9]
    assert old.payloads(2) == [b"before", b"after"]
    new.subscribe(state)
    message = new.receive()
    assert (message.payload, message.retain, message.properties.ContentType) == (b"on", True, "text/plain")


@pytest.mark.usefixtures("leveret_only")
def test_a_crash_loses_no_acked_message_and_no_will(broker, dial, topic):
    watcher = dial(**LASTING)
    watcher.subscribe(topic)
    watcher.disconnect()
    dial(will={"topic": topic}).publish(topic, "acked")
    broker.kill()
    broker.start()
    assert dial(watcher.id, **LASTING).payloads(2) == [b"acked", b"gone"]

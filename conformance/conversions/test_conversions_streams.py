"""A stream between the stream protocol and the other protocols."""

import proton
import pytest
from amqp10_client import ACCEPTED, section
from native import Connection, Loop
from rstream import CompressionType, schema

FIRST = {"rabbitmq:stream-offset-spec": "first"}
BARE = (
    section(0x73, [b"\xff", None, "/to", "subject"])
    + section(0x74, {"n": proton.short(1)})
    + section(0x77, ["a"])
)


@pytest.fixture
def native(broker):
    with Loop() as loop:
        connection = Connection(loop, broker.host, broker.ports["stream"])
        connection.open()
        yield connection
        connection.close()


@pytest.fixture
def stream(bound):
    return bound(x_queue_type="stream")


def test_amqp_10_reaches_a_native_consumer_unchanged(client, native, stream):
    sender = client.sender(f"/queues/{stream}")
    sent = [sender.post(BARE) for _ in range(10)]
    assert {sender.outcome(one) for one in sent} == {ACCEPTED}
    native.listen(stream)
    entries = []
    while len(entries) < len(sent):
        entries += native.next(schema.Deliver).get_messages()
    assert all(entry.endswith(BARE) for entry in entries)


def test_a_native_message_reaches_amqp_10_unchanged(client, native, stream):
    native.put(stream, BARE)
    native.put_batch(stream, "bc", CompressionType.No)
    first, *batch = client.receiver(f"/queues/{stream}", filters=FIRST).take(3)
    assert first.encoded.endswith(BARE)
    assert first.message.annotations == {"x-exchange": "", "x-routing-key": stream, "x-stream-offset": 0}
    assert [(one.annotation("x-stream-offset"), one.text) for one in batch] == [(1, "b"), (2, "c")]


@pytest.mark.usefixtures("leveret_only")
def test_amqp_10_reads_a_compressed_batch_and_what_is_no_message(client, native, stream):
    native.put_batch(stream, "abc", CompressionType.Gzip)
    native.put(stream, b"raw")
    receiver = client.receiver(f"/queues/{stream}", credit=0, filters=FIRST)
    assert [receiver.drain(1) for _ in range(3)] == [["a"], ["b"], ["c"]]
    receiver.grant(1)
    raw = receiver.next()
    assert raw.text == "raw"
    assert "not AMQP 1.0" in raw.annotation("x-conversion-error")


@pytest.mark.parametrize("publisher", ["mqtt", "stomp"])
def test_mqtt_and_stomp_reach_both_kinds_of_consumer(speak, client, native, stream, key, publisher):
    assert speak(publisher).publish(key, b"a", {"colour": "red"})
    got = client.receiver(f"/queues/{stream}", filters=FIRST).next()
    assert (got.text, got.message.properties["colour"], got.annotation("x-routing-key")) == ("a", "red", key)
    native.listen(stream)
    ((_, entry),) = native.chunk()
    assert (entry.body, entry.application_properties[b"colour"]) == (b"a", b"red")

"""A packet that breaks the protocol closes its own connection, and no other."""

import pytest
from mqtt_packets import PINGREQ, connect, packet, publish, string, subscribe

MALFORMED, PROTOCOL_ERROR = 0x81, 0x82
# Each with the reason in Leveret's DISCONNECT.
BAD = {
    "a second CONNECT": (connect("again"), PROTOCOL_ERROR),
    "QoS 3": (packet(0x36, string("t"), b"\0\1\0"), MALFORMED),
    "a length of five bytes": (b"\x30\xff\xff\xff\xff\x01", MALFORMED),
    "a topic beyond its packet": (packet(0x30, b"\xff\xffa"), MALFORMED),
    "an unknown property": (publish("t", b"", properties=b"\x7f\0"), MALFORMED),
    "a packet of 256 MiB": (b"\x30\xff\xff\xff\x7f", 0x95),
    "an alias of 0": (publish("t", b"", properties=b"\x23\0\0"), 0x94),
    "an alias that is not set": (publish("", b"", properties=b"\x23\0\1"), PROTOCOL_ERROR),
}
TOLERATED_BY_RABBITMQ = {
    "a wildcard in a topic": (publish("t/+", b""), 0x90),
    "a topic that is not UTF-8": (packet(0x30, b"\0\1\xff\0"), MALFORMED),
    "a filter with # in its middle": (subscribe("a/#/b", 0), 0x8F),
    "a packet id of 0": (publish("t", b"", 1, 0), PROTOCOL_ERROR),
}


@pytest.mark.parametrize("case", [*BAD, *TOLERATED_BY_RABBITMQ])
def test_a_bad_packet_closes_its_connection(broker, raw, dial, unique, case):
    if case not in BAD and broker.name == "rabbitmq":
        pytest.skip("RabbitMQ tolerates this")
    (bad, reason), bystander, client = (BAD | TOLERATED_BY_RABBITMQ)[case], dial(), raw()
    client.open(unique())
    client.send(bad)
    # RabbitMQ gives a reason for only some.
    assert client.reasons_until_closed() in ([[reason], []] if broker.name == "rabbitmq" else [[reason]])
    bystander.sync()


@pytest.mark.parametrize("start", [PINGREQ, b"\x10\xff\xff\x7f", b"GET / HTTP/1.1\r\n\r\n" * 9])
def test_a_stranger_gets_no_answer(raw, start):
    client = raw()
    client.send(start)
    assert client.read() is None

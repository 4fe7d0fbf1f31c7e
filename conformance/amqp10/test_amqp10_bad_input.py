"""Malformed, oversized and deeply nested input ends its sender's link or connection, and disturbs nobody else."""

import struct

import proton
import pytest
from amqp10_client import ACCEPTED, Ended, message, section
from amqp10_frames import (
    AMQP_HEADER,
    ATTACH,
    BEGIN,
    OPEN,
    SASL_HEADER,
    TRANSFER,
    WINDOW,
    ZERO,
    RawClient,
    frame,
)
from operating import depth


def nested(levels):
    """Lists within lists."""
    return (
        b"".join(struct.pack(">BII", 0xD0, 9 * level + 5, 1) for level in reversed(range(levels))) + b"\x40"
    )


def application_property(value):
    return (
        b"\x00\x53\x74"
        + struct.pack(">BII", 0xD1, len(value) + 7, 2)
        + b"\xa1\x01k"
        + value
        + section(0x75, b"")
    )


FRAMES = {
    "too short": struct.pack(">IBBH", 4, 2, 0, 0),
    "too long": struct.pack(">IBBH", 0xFFFF_FFF0, 2, 0, 0),
    "offset past its end": struct.pack(">IBBH", 12, 200, 0, 0) + bytes(4),
    "no performative": frame(b"\xa1\x02hi"),
    "unknown performative": frame(section(0x99, [])),
    "string of 4 GiB": frame(b"\x00\x53\x12\xc0\x06\x01\xb1\xff\xff\xff\xff"),
    "list of 4 billion": frame(b"\x00\x53\x12\xd0\x00\x00\x00\x04\xff\xff\xff\xff"),
    "deep": frame(b"\x00\x53\x12" + nested(10_000)),
    "field of another type": frame(section(ATTACH, [1, "handle", "role"])),
    "second open": frame(section(OPEN, ["again"])),
    "second begin": frame(section(BEGIN, [None, ZERO, WINDOW, WINDOW])),
    "unknown handle": frame(section(TRANSFER, [proton.uint(5), ZERO, b"t", ZERO]) + section(0x75, b"")),
}
MESSAGES = {
    "no section": b"plain text",
    "cut short": section(0x73, ["an id"])[:-2],
    "body cut short": section(0x75, b"body")[:-1],
    "two headers": section(0x70, []) * 2 + section(0x75, b""),
    "deep": application_property(nested(10_000)),
    "4 billion nulls": application_property(b"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40"),
    "properties of a megabyte": application_property(b"\xb1\x00\x10\x00\x00" + b"a" * (1 << 20)),
}


@pytest.fixture
def raw(broker, client, address):
    """Afterwards, a connection that was open all along must still work."""
    raw = RawClient(broker)
    yield raw
    raw.close()
    client.put(address, "undisturbed")


def test_sasl_is_required(raw):
    raw.send(AMQP_HEADER)
    assert raw.read(9) in (SASL_HEADER, b"")


def test_a_large_frame_before_the_login_is_not_waited_for(raw):
    raw.start_sasl()
    raw.send(struct.pack(">IBBH", 100_000, 2, 1, 0))
    assert raw.error() in (None, "amqp:connection:framing-error")


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("case", FRAMES)
def test_a_bad_frame_gets_an_error(raw, case):
    """RabbitMQ answers several of these with an internal error, or not at all."""
    raw.open()
    raw.send(FRAMES[case])
    assert raw.error() not in (None, "amqp:internal-error")


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("case", MESSAGES)
def test_a_bad_message_ends_only_its_link(client, ch, queue, address, case):
    bystander, sender = client.sender(address), client.sender(address)
    with pytest.raises(Ended, match="link: amqp:(decode-error|link:message-size-exceeded)"):
        sender.post(MESSAGES[case])
        sender.wait_for_end()
    assert bystander.send(message()) == ACCEPTED
    assert depth(ch, queue) == 1

"""Packets of MQTT 5, made by hand."""

import socket
import struct

from operating import PATIENCE

CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBACK, DISCONNECT = (
    0x20,
    0x30,
    0x40,
    0x50,
    0x62,
    0x70,
    0x90,
    0xE0,
)
DUP = 8
PINGREQ, PINGRESP = b"\xc0\0", (0xD0, b"")


def string(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


def packet(first_byte, *parts):
    body, length = b"".join(parts), bytearray()
    rest = len(body)
    while rest > 127:
        length.append(rest & 127 | 128)
        rest >>= 7
    return bytes([first_byte, *length, rest]) + body


def connect(client_id, *, expiry=0, keep_alive=0, level=5):
    """A session with an expiry is resumed, and any other is clean."""
    flags = struct.pack(">BBH", level, 0xC0 if expiry else 0xC2, keep_alive)
    properties = struct.pack(">BBI", 5, 0x11, expiry) if level >= 5 else b""
    return packet(
        0x10, string("MQTT"), flags, properties, string(client_id), string("guest"), string("guest")
    )


def publish(topic, payload, qos=0, packet_id=1, flags=0, properties=b""):
    number = struct.pack(">H", packet_id) if qos else b""
    return packet(
        PUBLISH | qos << 1 | flags, string(topic), number, bytes([len(properties)]), properties, payload
    )


def subscribe(topic_filter, qos):
    return packet(0x82, b"\0\1\0", string(topic_filter), bytes([qos]))


def ack(kind, packet_id):
    return packet(kind, struct.pack(">H", packet_id))


class RawClient:
    def __init__(self, host, port):
        self.socket = socket.create_connection((host, port), PATIENCE)
        self.file = self.socket.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def read(self):
        """The first byte and the body of the next packet, or None at the end."""
        try:
            first = self.file.read(1)
        except ConnectionResetError:
            return None
        if not first:
            return None
        length, shift = 0, 0
        while (byte := self.file.read(1)[0]) > 127:
            length, shift = length | (byte & 127) << shift, shift + 7
        return first[0], self.file.read(length | byte << shift)

    def open(self, client_id, **options):
        """Returns whether the session was present."""
        self.send(connect(client_id, **options))
        kind, body = self.read()
        assert (kind, body[1]) == (CONNACK, 0)
        return body[0] == 1

    def read_ack(self):
        """Its first byte and its packet id."""
        kind, body = self.read()
        assert body[2:3] in (b"", b"\0")
        return kind, int.from_bytes(body[:2])

    def read_publish(self):
        """The flags, the packet id and the payload of one that has an id and no properties."""
        kind, body = self.read()
        assert kind >> 4 == PUBLISH >> 4
        rest = body[2 + int.from_bytes(body[:2]) :]
        return kind & 15, int.from_bytes(rest[:2]), rest[3:]

    def reasons_until_closed(self):
        return [body[0] for kind, body in iter(self.read, None) if kind == DISCONNECT]

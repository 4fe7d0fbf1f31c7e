"""A socket for frames that Proton would not send."""

import socket
import struct

import proton
from amqp10_client import section
from operating import PATIENCE

SASL_HEADER, AMQP_HEADER = b"AMQP\x03\x01\x00\x00", b"AMQP\x00\x01\x00\x00"
OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
SASL_INIT, SASL_OUTCOME = 0x41, 0x44
ZERO, WINDOW = proton.uint(0), proton.uint(100)


def frame(body, channel=0, kind=0):
    return struct.pack(">IBBH", 8 + len(body), 2, kind, channel) + body


class RawClient:
    def __init__(self, broker):
        self.socket = socket.create_connection((broker.host, broker.port), PATIENCE)
        self.input = self.socket.makefile("rb")

    def send(self, data):
        try:
            self.socket.sendall(data)
        except ConnectionError:
            pass  # The broker need not read all of what it refuses.

    def read(self, count):
        try:
            return self.input.read(count)
        except ConnectionError:
            return b""

    def frames(self):
        """The code and the fields of each frame, until the socket is closed."""
        while header := self.read(8):
            if body := self.read(int.from_bytes(header[:4]) - 8):
                data = proton.Data()
                data.decode(body)
                found = data.get_object()
                yield found.descriptor, found.value

    def expect(self, *codes):
        return next(fields for code, fields in self.frames() if code in codes)

    def start_sasl(self):
        self.send(SASL_HEADER)
        assert self.read(8) == SASL_HEADER

    def open(self):
        self.start_sasl()
        self.send(frame(section(SASL_INIT, [proton.symbol("PLAIN"), b"\0guest\0guest"]), kind=1))
        assert self.expect(SASL_OUTCOME)[0] == 0
        self.send(
            AMQP_HEADER + frame(section(OPEN, ["raw"])) + frame(section(BEGIN, [None, ZERO, WINDOW, WINDOW]))
        )
        assert self.read(8) == AMQP_HEADER
        self.expect(BEGIN)

    def error(self):
        """The condition with which the broker ends a link, a session or the connection. None if it only hangs up."""
        for code, fields in self.frames():
            if code in (DETACH, END, CLOSE):
                return str(fields[-1].value[0])
        return None

    def close(self):
        self.input.close()
        self.socket.close()

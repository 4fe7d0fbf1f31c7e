"""Numbered messages by the hundred thousand, with no work in Python for each of their frames."""

import re

MARK = b"#########"
BODY = b"<" + MARK + b">" + b"." * 89
NUMBER = re.compile(rb"<(\d{9})>")
WINDOW = 5000
PRIORITIES = 3


def priority_of(number):
    return number % PRIORITIES


class Publisher:
    """Its messages are persistent, and have their number as their id and in their body."""

    def __init__(self, channel, exchange, key, prioritised):
        self.channel, self.published = channel, 0
        self.templates = [
            b"".join(
                channel.publish_frames(
                    exchange, key, BODY, delivery_mode=2, message_id=MARK.decode(), priority=priority
                )
            )
            for priority in (range(PRIORITIES) if prioritised else [None] * PRIORITIES)
        ]

    def publish(self, numbers):
        """Returns once all are confirmed."""
        for start in range(0, len(numbers), WINDOW):
            some = numbers[start : start + WINDOW]
            self.channel.connection.write(
                *(self.templates[priority_of(it)].replace(MARK, b"%09d" % it) for it in some)
            )
            self.published += len(some)
            self._await_confirms(len(some))

    def _await_confirms(self, count):
        outstanding = set(range(self.published - count + 1, self.published + 1))
        lowest = min(outstanding)
        while outstanding:
            (ack,) = self.channel.take_events(1, "basic.ack")
            outstanding.difference_update(
                range(lowest if ack.multiple else ack.delivery_tag, ack.delivery_tag + 1)
            )
            lowest = ack.delivery_tag if ack.multiple else lowest


def read_numbers(channel, queue, count, arguments=None):
    """The channel is of no use afterwards."""
    channel.qos(50_000)
    channel.send("basic.consume", queue=queue, arguments=arguments)
    numbers, rest = [], b""
    while len(numbers) < count:
        received = channel.connection.socket.recv(1 << 20)
        assert received, f"the connection has ended after {len(numbers)} messages"
        data = rest + received
        if found := NUMBER.findall(data):
            numbers += map(int, found)
            channel.ack(len(numbers), multiple=True)
        rest = data[-len(MARK) - 1 :]
    return numbers

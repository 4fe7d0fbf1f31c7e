"""Reads streams through pika."""

from typing import Any, NamedTuple

from operating import pump
from pika.adapters.blocking_connection import BlockingChannel

STREAM = {"x-queue-type": "stream"}


class Delivery(NamedTuple):
    method: Any
    properties: Any
    body: bytes

    @property
    def offset(self) -> int:
        return int(self.properties.headers["x-stream-offset"])

    @property
    def text(self) -> str:
        return self.body.decode()


class Reader:
    """A consumer on a channel of its own. A `start` of None leaves out x-stream-offset."""

    def __init__(
        self,
        beside: BlockingChannel,
        stream: str,
        start: object = "first",
        arguments: dict[str, Any] | None = None,
        prefetch: int = 100,
        acks: bool = True,
    ) -> None:
        self.channel = beside.connection.channel()
        self.deliveries: list[Delivery] = []
        self._acks = acks
        self.channel.basic_qos(prefetch_count=prefetch)
        arguments = ({} if start is None else {"x-stream-offset": start}) | (arguments or {})
        self.tag = self.channel.basic_consume(stream, self.receive, arguments=arguments)

    def receive(self, channel: BlockingChannel, *delivery: Any) -> None:
        self.deliveries.append(Delivery(*delivery))
        if self._acks:
            channel.basic_ack(self.deliveries[-1].method.delivery_tag)

    def first(self, count: int) -> list[Delivery]:
        pump(self.channel.connection, lambda: len(self.deliveries) >= count)
        return self.deliveries[:count]

    def until(self, last: str) -> list[Delivery]:
        """All deliveries so far, once the latest has this text."""
        pump(self.channel.connection, lambda: bool(self.deliveries) and self.deliveries[-1].text == last)
        return list(self.deliveries)

    def so_far(self) -> list[Delivery]:
        """The deliveries that have come by the end of two round trips."""
        for _ in range(2):
            self.channel.exchange_declare("amq.direct", passive=True)
        self.channel.connection.process_data_events(0)
        return list(self.deliveries)


def texts(deliveries: list[Delivery]) -> list[str]:
    return [delivery.text for delivery in deliveries]


def offsets(deliveries: list[Delivery]) -> list[int]:
    return [delivery.offset for delivery in deliveries]


def numbers(*bounds: int) -> list[str]:
    return [str(number) for number in range(*bounds)]


def first_offset(beside: BlockingChannel, stream: str) -> int:
    reader = Reader(beside, stream, prefetch=1, acks=False)
    offset = reader.first(1)[0].offset
    reader.channel.close()
    return offset

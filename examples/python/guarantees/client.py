"""What the demonstrations share: queues that tidy up after themselves, a safe publish, and an inbox."""

import json
from collections.abc import Mapping
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import pika
from pika.frame import Method
from pika.spec import Basic, BasicProperties

EXCHANGE = "example.python"
PATIENCE_SECONDS = 30

Headers = dict[str, Any] | None


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"{what}: {found!r}, instead of {wanted!r}")


class Delivery(NamedTuple):
    tag: int
    properties: BasicProperties
    body: bytes


class Inbox:
    """One consumer, on a channel of its own. pika delivers on another thread."""

    def __init__(self, connection: pika.Connection, queue: str) -> None:
        self.deliveries: SimpleQueue[Delivery] = SimpleQueue()
        self.channel = connection.channel()
        self.channel.basic_qos(prefetch_count=1)
        self.channel.basic_consume(queue, self.on_delivery)

    def on_delivery(self, _: object, method: Basic.Deliver, properties: BasicProperties, body: bytes) -> None:
        assert method.delivery_tag
        self.deliveries.put(Delivery(method.delivery_tag, properties, body))

    def next(self) -> Delivery:
        try:
            return self.deliveries.get(timeout=PATIENCE_SECONDS)
        except Empty:
            raise SystemExit("no message came") from None

    def take(self) -> Delivery:
        """The next delivery, already acked."""
        delivery = self.next()
        self.channel.basic_ack(delivery.tag)
        return delivery

    def receipt(self) -> Any:
        return json.loads(self.take().body)


class Client:
    def __init__(self, connection: pika.Connection) -> None:
        self.connection = connection
        self.queues: list[str] = []
        self.confirms: SimpleQueue[Method[Basic.Ack | Basic.Nack]] = SimpleQueue()
        self.channel = channel = connection.channel()
        channel.exchange_declare(EXCHANGE, "direct", durable=True, arguments={"x-on-unroutable": "nack"})
        channel.confirm_delivery(self.confirms.put)

    def declare(self, name: str, arguments: Mapping[str, object] | None = None) -> str:
        """An empty queue, bound to the exchange by its name."""
        queue = f"{EXCHANGE}.{name}"
        self.queues.append(queue)
        self.channel.queue_delete(queue)
        self.channel.queue_declare(queue, durable=True, arguments=arguments)
        self.channel.queue_bind(queue, EXCHANGE, queue)
        return queue

    def publish(self, key: str, message_id: str, headers: Headers = None, to: str = EXCHANGE) -> bool:
        """True once the broker has the message on disk, and False if it refused it."""
        properties = BasicProperties(message_id=message_id, headers=headers, delivery_mode=2)
        self.channel.basic_publish(to, key, b"carrots", properties)
        return isinstance(self.confirms.get(timeout=PATIENCE_SECONDS).method, Basic.Ack)

    def send(self, key: str, message_id: str, headers: Headers = None, to: str = EXCHANGE) -> None:
        expect(f"{message_id} was confirmed", self.publish(key, message_id, headers, to), True)

    def consume(self, queue: str) -> Inbox:
        return Inbox(self.connection, queue)

    def tidy_up(self) -> None:
        for queue in self.queues:
            self.channel.queue_delete(queue)
        self.channel.exchange_delete(EXCHANGE)

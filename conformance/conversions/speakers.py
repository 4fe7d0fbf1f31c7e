"""Each protocol's client behind the same calls: a persistent message to amq.topic, with headers of text."""

from collections.abc import Callable
from typing import NamedTuple

import amqp10_client
import pika
from operating import PATIENCE


class Got(NamedTuple):
    body: bytes
    key: str
    headers: dict
    ack: Callable[[], None] | None = None
    fail: Callable[[], None] | None = None


class Amqp091:
    def __init__(self, channel):
        self.channel = channel

    def publish(self, key, body, headers=None):
        """Returns whether the broker has taken the message."""
        try:
            self.channel.basic_publish(
                "amq.topic", key, body, pika.BasicProperties(headers=headers, delivery_mode=2)
            )
        except pika.exceptions.AMQPError:
            return False
        return True

    def subscribe(self, key):
        queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.channel.queue_bind(queue, "amq.topic", key)
        self.deliveries = self.channel.consume(queue, auto_ack=True, inactivity_timeout=PATIENCE)

    def next(self):
        method, properties, body = next(self.deliveries)
        return Got(body, method.routing_key, properties.headers or {})


class Amqp10:
    def __init__(self, client):
        self.client = client

    def publish(self, key, body, headers=None):
        annotations = {name: value for name, value in (headers or {}).items() if name.startswith("x-")}
        properties = {name: value for name, value in (headers or {}).items() if name not in annotations}
        message = amqp10_client.message(body, annotations, properties=properties, durable=True)
        try:
            return self.client.sender(f"/exchanges/amq.topic/{key}").send(message) == amqp10_client.ACCEPTED
        except amqp10_client.Ended:
            return False

    def subscribe(self, key):
        self.receiver = self.client.receiver(f"/topic/{key}")

    def consume(self, queue):
        self.receiver = self.client.receiver(f"/queues/{queue}")

    def next(self):
        one = self.receiver.next()
        headers = one.message.annotations | (one.message.properties or {})
        return Got(
            bytes(one.message.body),
            headers["x-routing-key"],
            headers,
            one.accept,
            lambda: one.modify(failed=True),
        )


class Mqtt:
    def __init__(self, client):
        self.client = client
        # A client that is refused may be disconnected in place of a PUBACK.
        client.paho.on_disconnect = lambda *_: client.answers.put((None, None))

    def publish(self, key, body, headers=None):
        self.client.send(key, body, **({"UserProperty": list(headers.items())} if headers else {}))
        _, reason, *_ = self.client.answers.get(timeout=PATIENCE)
        return reason == 0

    def subscribe(self, key):
        self.client.subscribe(key)

    def next(self):
        one = self.client.receive()
        return Got(one.payload, one.topic, dict(getattr(one.properties, "UserProperty", [])))


class Stomp:
    def __init__(self, client):
        self.client = client

    def publish(self, key, body, headers=None):
        self.client.frame(
            "SEND", body, headers, destination=f"/topic/{key}", persistent="true", receipt="sent"
        )
        return self.client.answers.get(timeout=PATIENCE).cmd == "RECEIPT"

    def subscribe(self, key):
        self.client.subscribe(f"/topic/{key}")

    def consume(self, queue):
        self.client.subscribe(f"/amq/queue/{queue}", ack="client-individual")

    def next(self):
        one = self.client.message()
        key = one.headers["destination"].removeprefix("/topic/")
        return Got(one.body, key, one.headers, lambda: self.client.ack(one), lambda: self.client.nack(one))


BY_PROTOCOL = {"amqp091": Amqp091, "amqp10": Amqp10, "mqtt": Mqtt, "stomp": Stomp}

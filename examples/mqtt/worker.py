"""A worker that speaks AMQP 0-9-1. To it, MQTT's topics are routing keys of amq.topic, with dots for slashes."""

import json

import pika
from device import TIMEOUT_SECONDS

QUEUE = "thermometer-events"
TOO_WARM_CELSIUS = 8


class Worker:
    def __init__(self, url: str) -> None:
        self.connection = pika.BlockingConnection(pika.URLParameters(url))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self.channel.queue_declare(QUEUE, durable=True)
        self.channel.queue_bind(QUEUE, "amq.topic", "thermometers.*.readings")
        self.channel.queue_bind(QUEUE, "amq.topic", "thermometers.*.status")

    def work_until_offline(self) -> list[int]:
        """Returns the numbers of the readings that it has got."""
        numbers: list[int] = []
        for method, properties, body in self.channel.consume(QUEUE, inactivity_timeout=TIMEOUT_SECONDS):
            if method is None or properties is None or body is None:
                raise TimeoutError("no device has gone offline")
            _, name, kind = str(method.routing_key).split(".")
            print(f"{name} {kind}: {body.decode()}")
            if kind == "readings":
                numbers.append(int(str((properties.headers or {})["reading"])))
                if json.loads(body)["celsius"] > TOO_WARM_CELSIUS:
                    self.command(name, "cool down")
            self.channel.basic_ack(method.delivery_tag or 0)
            if kind == "status":
                break
        return numbers

    def command(self, name: str, text: str) -> None:
        # A persistent message has QoS 1.
        persistent = pika.BasicProperties(delivery_mode=2)
        self.channel.basic_publish("amq.topic", f"thermometers.{name}.commands", text, persistent)

    def close(self) -> None:
        self.channel.queue_delete(QUEUE)
        self.connection.close()

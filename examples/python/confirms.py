"""Times the three ways to wait for publisher confirms, and checks that each stores every message."""

import os
import sys
import threading
import time
from collections.abc import Callable

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.frame import Method
from pika.spec import Basic

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/"))
QUEUE = "example.python.confirms"
MESSAGES = 5000
WINDOW = 100
PATIENCE_SECONDS = 30
BODY = bytes(1024)
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)


class Publisher:
    """Keeps track of the messages that the broker has yet to confirm. pika reports on another thread."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.last_tag = 0
        self.unconfirmed: set[int] = set()
        self.refused = False
        self.changed = threading.Condition()
        channel.confirm_delivery(self.on_confirm)

    def publish(self) -> None:
        self.last_tag += 1  # The broker numbers a channel's messages from 1.
        with self.changed:
            self.unconfirmed.add(self.last_tag)
        self.channel.basic_publish("", QUEUE, BODY, PERSISTENT)

    def wait_for_confirms(self, leaving: int = 0) -> None:
        with self.changed:
            if not self.changed.wait_for(lambda: len(self.unconfirmed) <= leaving, PATIENCE_SECONDS):
                sys.exit(f"{len(self.unconfirmed)} messages were never confirmed")
            if self.refused:
                sys.exit("the broker refused a message")

    def on_confirm(self, frame: "Method[Basic.Ack | Basic.Nack]") -> None:
        answer = frame.method
        with self.changed:
            self.refused |= isinstance(answer, Basic.Nack)
            if answer.multiple:
                self.unconfirmed = {tag for tag in self.unconfirmed if tag > answer.delivery_tag}
            else:
                self.unconfirmed.discard(answer.delivery_tag)
            self.changed.notify()


def one_at_a_time(publisher: Publisher) -> None:
    """The simplest and the slowest: every message waits for a sync of its own."""
    for _ in range(MESSAGES):
        publisher.publish()
        publisher.wait_for_confirms()


def in_batches(publisher: Publisher) -> None:
    """A batch shares its syncs, but nothing is sent while its last confirms are on their way."""
    for _ in range(MESSAGES // WINDOW):
        for _ in range(WINDOW):
            publisher.publish()
        publisher.wait_for_confirms()


def asynchronously(publisher: Publisher) -> None:
    """Sends more as soon as any confirm makes room in the window."""
    for _ in range(MESSAGES):
        publisher.wait_for_confirms(leaving=WINDOW - 1)
        publisher.publish()
    publisher.wait_for_confirms()


def measure(style: Callable[[Publisher], None]) -> None:
    with pika.Connection(BROKER) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)
        channel.queue_purge(QUEUE)
        publisher = Publisher(channel)

        started = time.perf_counter()
        style(publisher)
        seconds = time.perf_counter() - started

        stored = channel.queue_delete(QUEUE).method.message_count
    if stored != MESSAGES:
        sys.exit(f"{style.__name__}: {MESSAGES} messages were confirmed, but the queue held {stored}")
    print(f"{style.__name__:<14} {MESSAGES} messages in {seconds:5.2f} s, {MESSAGES / seconds:6.0f} a second")


if __name__ == "__main__":
    for style in (one_at_a_time, in_batches, asynchronously):
        measure(style)

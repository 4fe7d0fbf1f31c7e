"""A patient client on each node, which shows what a fault of another node does to it."""

import threading
import time
from itertools import count

import trial  # noqa: F401 (it puts `wire` on the path)
from testbed import Node

# isort: split
import wire

PAUSE_SECONDS = 0.01
# Longer than any fault, so that only the broker ends a connection.
PATIENCE_SECONDS = 60


class Bystander:
    """Sends transient messages to an exclusive queue of its own, with no deduplication, and takes each back."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.closed_at: list[float] = []
        self.served_at: list[float] = [0.0]
        self.wrong_deliveries = 0
        threading.Thread(target=self._persist, daemon=True).start()

    def _persist(self) -> None:
        while True:
            served = len(self.served_at)
            try:
                self._work()
            except (OSError, wire.Closed, wire.Dropped):
                if len(self.served_at) > served:
                    self.closed_at.append(time.monotonic())
                time.sleep(10 * PAUSE_SECONDS)

    def _work(self) -> None:
        connection = wire.Connection(self.node)
        try:
            channel = connection.open().channel()
            queue = channel.call("queue.declare", exclusive=True).queue
            channel.consume(queue)
            for number in count():
                body = str(number).encode()
                channel.fire("", queue, body)
                channel.wait(lambda: channel.events, "a delivery", PATIENCE_SECONDS)
                message = channel.events.pop(0)
                self.wrong_deliveries += message.body != body or message.redelivered
                channel.ack(message.delivery_tag)
                self.served_at.append(time.monotonic())
                time.sleep(PAUSE_SECONDS)
        finally:
            connection.drop()

    def await_service_after(self, moment: float) -> None:
        wire.poll(
            lambda: self.served_at[-1] > moment, f"a delivery through {self.node.name}", PATIENCE_SECONDS
        )

    def longest_pause_since(self, moment: float) -> float:
        times = [moment, *(at for at in self.served_at if at > moment)]
        return max(later - earlier for earlier, later in zip(times, times[1:], strict=False))

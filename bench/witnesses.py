"""Clients that keep numbered messages flowing through a cluster, and remember what they were told."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import trial  # noqa: F401 (it puts `wire` on the path)
from testbed import Node

# isort: split
import wire

# Each message goes to both. Nobody consumes from `kept` until the end, so it shows each copy that was enqueued.
KEPT, WORKED = "kept", "worked"
EXCHANGE = "amq.fanout"
BURST, PAUSE_SECONDS = 10, 0.03
# Then a publisher tries its own node again, so that each node keeps one.
BURSTS_ELSEWHERE = 20
# A client gives up on a silent node after this long, as heartbeats would have it do.
PATIENCE_SECONDS = 2.5
TROUBLE = (OSError, wire.Closed, wire.Dropped)
Work = Callable[[Node, wire.Channel], bool]


def body_of(message_id: str) -> bytes:
    return (message_id + " ").encode() * 64


@dataclass
class Memory:
    sent: set[str] = field(default_factory=set)
    confirmed: set[str] = field(default_factory=set)
    sent_again: int = 0
    confirmed_without_majority: int = 0
    confirm_times: list[float] = field(default_factory=list)
    # By queue.
    received: dict[str, Counter[str]] = field(default_factory=lambda: {KEPT: Counter(), WORKED: Counter()})
    repeats_without_flag: int = 0
    altered: int = 0
    out_of_order: int = 0

    def receive(self, queue: str, message: wire.Method) -> str:
        message_id: str = message.properties.get("message_id", "")
        self.altered += message.body != body_of(message_id)
        self.repeats_without_flag += message_id in self.received[queue] and not message.redelivered
        self.received[queue][message_id] += 1
        return message_id

    def violations(self) -> dict[str, int]:
        kept, worked = self.received[KEPT], self.received[WORKED]
        return {
            "Lost": len(self.confirmed - (kept.keys() & worked.keys())),
            "Invented or altered": len((kept.keys() | worked.keys()) - self.sent) + self.altered,
            "Enqueued twice": kept.total() - len(kept),
            "Delivered again, and not marked so": self.repeats_without_flag,
            "Out of its publisher's order": self.out_of_order,
            "Confirmed by a node without a majority": self.confirmed_without_majority,
        }


def open_channel(node: Node) -> wire.Channel:
    return wire.Connection(node).open().channel(confirm=True)


class Witnesses:
    """A publisher for each node, which prefers that node, and a consumer."""

    def __init__(self, nodes: list[Node]) -> None:
        wire.PATIENCE = PATIENCE_SECONDS  # type: ignore[assignment]
        self.nodes, self.memory, self.is_done = nodes, Memory(), threading.Event()
        self.failure: Exception | None = None
        channel = open_channel(nodes[0])
        for queue in KEPT, WORKED:
            channel.declare(queue, {"x-deduplication-window": "24h"})
            channel.bind(queue, EXCHANGE)
        channel.connection.close()
        jobs = [(node, self._publisher(node.name)) for node in nodes] + [(nodes[-1], self._consume)]
        self.threads = [threading.Thread(target=self._persist, args=job, daemon=True) for job in jobs]
        for thread in self.threads:
            thread.start()

    def _persist(self, preferred: Node, work: Work) -> None:
        """Connects again and again, until `work` says that it is done."""
        node = preferred
        while True:
            try:
                channel = open_channel(node)
                try:
                    if work(node, channel):
                        return
                finally:
                    channel.connection.drop()
                node = preferred
            except TROUBLE:
                node = preferred if node is not preferred else random.choice(self.nodes)
                time.sleep(PAUSE_SECONDS)
            except Exception as error:
                self.failure = error
                raise

    def _publisher(self, name: str) -> Work:
        memory, numbers = self.memory, count()
        unconfirmed: list[str] = []

        def publish(node: Node, channel: wire.Channel) -> bool:
            memory.sent_again += len(unconfirmed)
            for first_tag in (
                count(1, BURST) if node.name == name else range(1, BURST * BURSTS_ELSEWHERE, BURST)
            ):
                if not unconfirmed and self.is_done.is_set():
                    return True
                unconfirmed[:] = unconfirmed or [f"{name}-{next(numbers)}" for _ in range(BURST)]
                memory.sent.update(unconfirmed)
                cut_off_at = node.cut_off_at
                for each in unconfirmed:
                    channel.fire(EXCHANGE, "", body_of(each), message_id=each, delivery_mode=2)
                channel.wait(lambda: channel.events, "a confirm", PATIENCE_SECONDS)
                assert all(channel.confirms(BURST, first_tag).values()), "a message was nacked"
                if cut_off_at and cut_off_at == node.cut_off_at:
                    memory.confirmed_without_majority += BURST
                memory.confirm_times.append(time.monotonic())
                memory.confirmed.update(unconfirmed)
                unconfirmed.clear()
                time.sleep(PAUSE_SECONDS)
            return False

        return publish

    def _consume(self, _: Node, channel: wire.Channel) -> bool:
        channel.qos(200)
        channel.consume(WORKED)
        while not self.is_done.is_set():
            with suppress(TimeoutError):
                channel.wait(lambda: channel.events, "a delivery", PATIENCE_SECONDS)
            if not channel.events:
                channel.sync()
                continue
            message = channel.events.pop(0)
            self.memory.receive(WORKED, message)
            channel.ack(message.delivery_tag)
        return True

    def await_confirm_after(self, moment: float) -> None:
        wire.poll(
            lambda: self.failure or max(self.memory.confirm_times[-9:], default=0) > moment, "a confirm", 60
        )
        if self.failure:
            raise self.failure

    def finish(self) -> None:
        """Lets the clients end, and takes all that is in the queues."""
        self.is_done.set()
        for thread in self.threads:
            thread.join(60)
            assert not thread.is_alive() and not self.failure, "a client could not finish"
        wire.PATIENCE = 60
        channel = open_channel(self.nodes[0])
        channel.await_counts(WORKED, consumers=0)
        last_numbers: dict[str, int] = {}
        for queue in WORKED, KEPT:
            messages = channel.inspect(queue).message_count
            tag = channel.consume(queue, no_ack=True)
            for _ in range(messages):
                publisher, _, number = self.memory.receive(queue, channel.delivery()).partition("-")
                if queue == KEPT:
                    self.memory.out_of_order += int(number) <= last_numbers.get(publisher, -1)
                    last_numbers[publisher] = int(number)
            channel.cancel(tag)

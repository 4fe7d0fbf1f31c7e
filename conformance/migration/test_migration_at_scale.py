"""A backlog of `--messages` messages moves under traffic, while the command is killed three times."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from bulk import PRIORITIES, Publisher, priority_of, read_numbers
from migrating import QUORUM, STREAM

QUEUES = {"classic": {}, "quorum": QUORUM, "priority": {"x-max-priority": 5}, "stream": STREAM}
KILLS = 3
PATIENCE = 1500


class Application:
    """Goes on numbering where the backlog ends, in every queue, and can switch brokers."""

    def __init__(self, side, first):
        self.side, self.next, self.stopping = side, first, threading.Event()

    def run(self):
        side = None
        while not self.stopping.wait(0.02) or side is not self.side:
            if side is not self.side:
                if side:
                    side.leave()
                side = self.side
                channel = side.channel()
                # They share the channel's count of publishes, so each has a channel of its own.
                publishers = [
                    Publisher(channel.connection.channel(confirm=True), "events", it, it == "priority")
                    for it in QUEUES
                ]
            for publisher in publishers:
                publisher.publish(range(self.next, self.next + 5))
            self.next += 5


@pytest.mark.timeout(2 * PATIENCE)
def test_none_is_lost_order_holds_and_each_duplicate_is_named(request, old, new, migrate):
    each, began = request.config.option.messages // len(QUEUES), time.monotonic()
    channel = old.channel()
    channel.declare_exchange("events", durable=True)
    for queue, arguments in QUEUES.items():
        channel.declare(queue, arguments)
        channel.bind(queue, "events", queue)
    with ThreadPoolExecutor() as pool:
        publishers = [Publisher(old.channel(), "events", it, it == "priority") for it in QUEUES]
        list(pool.map(lambda publisher: publisher.publish(range(each)), publishers))
        filled = time.monotonic()

        application, runs = Application(old, each), []
        traffic = pool.submit(application.run)
        try:
            for kill in range(1, KILLS + 1):
                runs.append(migrate().begun())
                share = each * len(QUEUES) * kill // (KILLS + 2)
                runs[-1].until(lambda share=share: new.moved() > share, PATIENCE).kill()
                if kill == 2:
                    application.side = new
            runs.append(migrate().begun())
            if request.config.option.through:
                new.broker.ctl("transfer_leadership", "c").check_returncode()
            output = runs[-1].ends_with(0, PATIENCE)
        finally:
            application.stopping.set()
        traffic.result()
    print(f"filled in {filled - began:.1f} s, moved in {time.monotonic() - filled:.1f} s")
    assert "The counts agree" in output

    for queue in QUEUES:
        count = new.api.read("queues", new.vhost, queue)["messages"]
        numbers = read_numbers(
            new.channel(), queue, count, {"x-stream-offset": "first"} if queue == "stream" else None
        )
        expected = list(range(application.next))
        if queue == "priority":
            expected.sort(key=lambda number: PRIORITIES - priority_of(number))
        is_in_order = (
            list(dict.fromkeys(numbers)) == expected
        )  # Apart, or pytest would compare them line by line.
        assert is_in_order, f"{queue} has {len(set(numbers))} of {len(expected)}"
        named = re.findall(rf"'{queue}' in '{old.vhost}': message_id '(\d+)'", output)
        assert Counter(numbers) - Counter(expected) <= Counter(map(int, named))
        assert queue == "stream" or old.ready(queue) == 0
    assert application.next > each

"""Sends transfers through a broker that keeps being killed, and checks that each took effect once, in order."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import bank
import checks
import report
from broker import Broker
from consumer import consume
from producer import produce
from receipts import collect
from tally import Tally
from transfers import ACCOUNTS, QUEUE, TOTAL, declare
from workers import Workers

CONSUMERS = 8
KILLS = 5
DEADLINE_SECONDS = 600
STALL_SECONDS = 60
SECONDS_BETWEEN_LINES = 3


def supervise(broker: Broker, workers: Workers, tally: Tally) -> bool:
    """Kills the broker at even steps of the work. Returns False if the work stalls before its end."""
    started = printed = moved = time.monotonic()
    latest = 0
    report.heading()
    while min(tally.confirmed.get(), tally.receipts.get()) < TOTAL:
        time.sleep(0.05)
        broker.require_alive()
        tally.consumer_deaths.add(workers.replace_the_dead())

        now = time.monotonic()
        steps = tally.confirmed.get() + tally.applied.get() + tally.receipts.get()
        if steps > latest:
            latest, moved = steps, now
        elif now - moved > STALL_SECONDS:
            report.progress(now - started, tally, f"nothing has moved for {STALL_SECONDS} s")
            return False

        if tally.broker_kills.get() < min(KILLS, steps * (KILLS + 1) // (3 * TOTAL)):
            # The counts move in bursts, so without this every kill would hit the same phase of the work.
            time.sleep(random.uniform(0, 0.3))
            killed = time.monotonic()
            broker.kill()
            tally.broker_kills.add()
            broker.start()
            printed = time.monotonic()
            report.progress(killed - started, tally, f"kill -9, and back in {printed - killed:.1f} s")
        elif now - printed > SECONDS_BETWEEN_LINES:
            report.progress(now - started, tally)
            printed = now
    report.progress(time.monotonic() - started, tally, "done")
    return True


def run(binary: str, folder: Path) -> bool:
    database, receipts = folder / "bank.sqlite", folder / "receipts.jsonl"
    broker, workers, tally = Broker(binary, folder), Workers(DEADLINE_SECONDS), Tally()
    with ExitStack() as clean_up:
        clean_up.callback(broker.kill)
        clean_up.callback(workers.kill)

        broker.start()
        declare(broker.url)
        bank.create(database)
        workers.start(partial(produce, broker.url, tally))
        workers.start(partial(collect, broker.url, receipts, tally))
        for _ in range(CONSUMERS):
            workers.start(partial(consume, broker.url, database, tally))

        finished = supervise(broker, workers, tally)
        report.summary(tally)
        workers.kill()

        books = bank.Bank(database)
        faults = {
            "every transfer was applied once, and every balance is right": checks.applied_once(books),
            "each account's transfers were applied in order": checks.in_order(books),
            "each transfer has one `acked` receipt": checks.one_receipt_each(receipts),
            f"`leveret reconcile sent.txt --queue {QUEUE}` agrees": checks.reconciled(
                broker, folder / "sent.txt"
            ),
        }
    verdicts = [report.verdict(claim, found) for claim, found in faults.items()]
    if finished and all(verdicts):
        return True
    print(f"\nThe broker's log ends with:\n{broker.log_tail()}")
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of a leveret binary")
    binary = parser.parse_args().binary
    if not shutil.which(binary):
        parser.error(f"{binary} is not a program")

    # As exceptions, these go through the clean-up.
    signal.signal(signal.SIGINT, lambda *_: sys.exit("interrupted"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"not finished after {DEADLINE_SECONDS} s"))
    signal.alarm(DEADLINE_SECONDS)

    print(
        f"{TOTAL:,} transfers over {ACCOUNTS:,} accounts, {CONSUMERS} unreliable consumers, {KILLS} broker crashes"
    )
    with tempfile.TemporaryDirectory(prefix="leveret-payments-") as folder:
        sys.exit(0 if run(binary, Path(folder)) else 1)


if __name__ == "__main__":
    main()

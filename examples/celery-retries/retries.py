"""Runs a worker, and checks what becomes of tasks that retry under deduplication, a ledger and receipts."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kombu.simple import SimpleQueue

from tasks import app, charge

QUEUE = app.conf.task_default_queue
RECEIPTS = f"{QUEUE}.receipts"
POLICY = {"deduplication-window": "1h", "deduplication-header": "id", "ledger-ttl": "1h"}
PATIENCE_SECONDS = 120


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"{what}: {found!r}, instead of {wanted!r}")


def leveret(*arguments: str, given: str = "") -> str:
    command = [os.environ.get("LEVERET", "leveret"), *arguments]
    result = subprocess.run(command, input=given, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    # `reconcile` exits with 1 if a task is not done.
    if result.returncode not in (0, 1) or not result.stdout:
        raise SystemExit(f"{' '.join(command)}: {result.stderr}")
    return result.stdout


def standing(task_id: str) -> str:
    lists = json.loads(leveret("reconcile", "-", "--queue", QUEUE, "--no-header", "--json", given=task_id))
    return str(next(name for name, ids in lists.items() if task_id in ids))


def history(task_id: str) -> list[str]:
    return [event["event"] for event in json.loads(leveret("trace", task_id, "--json"))["events"]]


def send(task_id: str, failures: int) -> None:
    charge.apply_async((failures,), task_id=task_id, headers={"x-receipt-to": RECEIPTS})


def next_receipt(receipts: SimpleQueue) -> list[Any]:
    message = receipts.get(timeout=PATIENCE_SECONDS)
    message.ack()
    return [message.payload[field] for field in ("message_id", "outcome", "attempts")]


@contextmanager
def worker() -> Iterator[None]:
    """Its log has the failures that the tasks are meant to have, so it is shown only if a check fails."""
    command = [sys.executable, "-m", "celery", "--app=tasks", "worker", "--concurrency=1", "--without-mingle"]
    # A worker stops at once if another has its name.
    command.append(f"--hostname={uuid.uuid4()}@%h")
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=Path(__file__).parent, stdout=log, stderr=log)
        try:
            yield
        except BaseException:
            log.seek(0)
            print(log.read(), file=sys.stderr)
            raise
        finally:
            process.terminate()
            process.wait()


def check(receipts: SimpleQueue) -> None:
    paid, declined = f"paid-{uuid.uuid4()}", f"declined-{uuid.uuid4()}"
    send(paid, failures=2)
    send(paid, failures=2)
    expect("the second attempt", next_receipt(receipts), [paid, "duplicate", 0])
    expect("the task's standing", standing(paid), "pending")

    with worker():
        expect("the task's end", next_receipt(receipts), [paid, "acked", 3])
        send(paid, failures=2)
        expect("an attempt after the end", next_receipt(receipts), [paid, "duplicate", 0])
        expect("the task's standing", standing(paid), "done")
        counts = [history(paid).count(event) for event in ("delivered", "retried", "acked", "duplicate")]
        expect("its deliveries, retries, acks and duplicates", counts, [3, 2, 1, 2])
        print("retries     a task was sent three times, ran once with two retries, and is done")

        send(declined, failures=3)
        expect("the failing task's end", next_receipt(receipts), [declined, "rejected", 3])
        expect("the failing task's standing", standing(declined), "dead")
        expect("its last event", history(declined)[-1], "rejected")
        print("failure     a task that used up its retries is dead")
    expect("further receipts", receipts.qsize(), 0)


if __name__ == "__main__":
    leveret("ctl", "set_policy", QUEUE, f"^{QUEUE}$", json.dumps(POLICY), "--apply-to", "queues")
    with app.connection_for_read() as connection, connection.SimpleQueue(RECEIPTS) as inbox:
        # An interrupted run may have left tasks, whose purge causes receipts.
        app.control.purge()
        inbox.clear()
        check(inbox)

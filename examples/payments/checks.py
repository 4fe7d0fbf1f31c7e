"""What must be true at the end. Each check returns what it found wrong."""

import json
from collections import Counter
from pathlib import Path

from bank import Bank
from broker import Broker
from transfers import QUEUE, Transfer, all_transfers


def applied_once(bank: Bank) -> list[str]:
    expected: Counter[int] = Counter()
    for transfer in all_transfers():
        expected[transfer.account] += transfer.cents
    balances = bank.balances()
    times = Counter(Transfer(*row) for row in bank.history())
    return [f"{each.id} was applied {times[each]} times" for each in all_transfers() if times[each] != 1] + [
        f"account {account} holds {balances.get(account)} cents, not {cents}"
        for account, cents in expected.items()
        if balances.get(account) != cents
    ]


def in_order(bank: Bank) -> list[str]:
    faults = []
    latest: Counter[int] = Counter()
    for account, number in bank.history():
        if number != latest[account] + 1:
            faults.append(f"account {account}: transfer {number} came after {latest[account]}")
        latest[account] = number
    return faults


def one_receipt_each(path: Path) -> list[str]:
    faults = []
    acked: Counter[str] = Counter()
    for line in path.read_text().splitlines():
        receipt = json.loads(line)
        if receipt["outcome"] == "acked":
            acked[receipt["message_id"]] += 1
        elif receipt["outcome"] != "duplicate":
            faults.append(f"{receipt['message_id']} ended as {receipt['outcome']}")
    ids = (transfer.id for transfer in all_transfers())
    return faults + [f"{each} has {acked[each]} acked receipts" for each in ids if acked[each] != 1]


def reconciled(broker: Broker, path: Path) -> list[str]:
    path.write_text("".join(f"{transfer.id}\n" for transfer in all_transfers()))
    result = broker.reconcile(path, QUEUE)
    if result.returncode == 0:
        return []
    return [f"it exited with {result.returncode}", *(result.stderr + result.stdout).splitlines()]

"""The work to be done, and the queues that carry it."""

from collections.abc import Iterator
from typing import NamedTuple

import pika

ACCOUNTS = 1_000
TRANSFERS_PER_ACCOUNT = 100
TOTAL = ACCOUNTS * TRANSFERS_PER_ACCOUNT

EXCHANGE = "payments"
QUEUE = "transfers"
RECEIPTS = "transfers.receipts"


class Transfer(NamedTuple):
    account: int
    number: int  # Its place among the account's transfers, from 1.

    @property
    def id(self) -> str:
        return f"t-{self.account}-{self.number}"

    @property
    def cents(self) -> int:
        # Arbitrary, but never zero: a transfer that is lost or repeated has to show in the balance.
        return 1 + (self.account * 7919 + self.number * 104_729) % 50_000


def all_transfers() -> Iterator[Transfer]:
    for account in range(ACCOUNTS):
        for number in range(1, TRANSFERS_PER_ACCOUNT + 1):
            yield Transfer(account, number)


def declare(url: str) -> None:
    """Called once: the declarations have to survive the crashes too."""
    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.exchange_declare(EXCHANGE, "topic", durable=True, arguments={"x-on-unroutable": "nack"})
        arguments = {
            "x-deduplication-window": "1h",
            "x-group-by": "routing-key",
            # Long enough for the account's next transfers to arrive, which would overtake without groups.
            "x-delayed-retry-intervals": "1s,2s,3s",
            "x-delivery-limit": 20,
            "x-ledger-ttl": "1d",
        }
        channel.queue_declare(QUEUE, durable=True, arguments=arguments)
        channel.queue_bind(QUEUE, EXCHANGE, "account.*")
        channel.queue_declare(RECEIPTS, durable=True)

"""Keeps the broker's receipts in a file, one a line."""

import json
from pathlib import Path

from pika.channel import Channel
from pika.spec import Basic, BasicProperties

from connection import stay_connected
from tally import Tally
from transfers import RECEIPTS

PREFETCH = 1_000


def collect(url: str, path: Path, tally: Tally) -> None:
    file = path.open("wb", buffering=0)
    seen: set[bytes] = set()

    def on_channel(channel: Channel) -> None:
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(RECEIPTS, on_receipt)

    def on_receipt(channel: Channel, delivery: Basic.Deliver, _: BasicProperties, body: bytes) -> None:
        assert delivery.delivery_tag
        # A receipt is redelivered like any message, and is then the same to the byte. Had a transfer been
        # queued twice, its two receipts would differ in their times, and both would be kept.
        if body not in seen:
            seen.add(body)
            file.write(body + b"\n")
            (tally.duplicates if json.loads(body)["outcome"] == "duplicate" else tally.receipts).add()
        channel.basic_ack(delivery.delivery_tag)

    stay_connected(url, on_channel)

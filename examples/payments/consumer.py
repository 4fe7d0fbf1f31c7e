"""Applies transfers, unreliably. It knows nothing of order or retries: those are left to the broker."""

import json
import os
import random
from pathlib import Path

from pika.channel import Channel
from pika.spec import Basic, BasicProperties

from bank import Bank
from connection import stay_connected
from tally import Tally
from transfers import QUEUE

PREFETCH = 50
CHANCE_OF_FAILING = 1 / 100
CHANCE_OF_DYING = 1 / 10_000
DIED_ON_PURPOSE = 86


def consume(url: str, database: Path, tally: Tally) -> None:
    bank = Bank(database)

    def on_channel(channel: Channel) -> None:
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(QUEUE, on_transfer)

    def on_transfer(
        channel: Channel, delivery: Basic.Deliver, properties: BasicProperties, body: bytes
    ) -> None:
        assert delivery.delivery_tag
        if random.random() < CHANCE_OF_FAILING:
            tally.retries.add()
            channel.basic_nack(delivery.delivery_tag, requeue=True)
            return

        is_new = bank.apply(str(properties.message_id), **json.loads(body))
        (tally.applied if is_new else tally.repeats).add()

        # The worst moment: the work is done, and the broker does not know.
        if random.random() < CHANCE_OF_DYING:
            os._exit(DIED_ON_PURPOSE)
        channel.basic_ack(delivery.delivery_tag)

    stay_connected(url, on_channel)

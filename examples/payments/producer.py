"""Sends every transfer until it is confirmed.

An account has only one unconfirmed transfer at a time. With two, the second could be stored while the first
is not, and sending the first again would put it behind. The accounts do not wait for each other.
"""

import json
import random
from itertools import takewhile

import pika
from pika.channel import Channel
from pika.frame import Method
from pika.spec import Basic

from connection import stay_connected
from tally import Tally
from transfers import ACCOUNTS, EXCHANGE, RECEIPTS, TRANSFERS_PER_ACCOUNT, Transfer

# Stands for a confirm that comes too late. A crash makes duplicates too, but only if it hits the right moment.
CHANCE_OF_MISSING_A_CONFIRM = 1 / 500


class Producer:
    channel: Channel

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.unsent = [Transfer(account, 1) for account in range(ACCOUNTS)]
        self.unconfirmed: dict[int, Transfer] = {}
        self.last_tag = 0

    def on_channel(self, channel: Channel) -> None:
        # The broker may or may not have stored these. It drops the ones that it has.
        in_doubt = list(self.unconfirmed.values())
        self.tally.resent.add(len(in_doubt))

        self.channel, self.unconfirmed, self.last_tag = channel, {}, 0
        channel.confirm_delivery(self.on_confirm)
        for transfer in in_doubt + self.unsent:
            self.send(transfer)
        self.unsent = []

    def send(self, transfer: Transfer) -> None:
        self.last_tag += 1
        self.unconfirmed[self.last_tag] = transfer
        properties = pika.BasicProperties(
            message_id=transfer.id,
            delivery_mode=pika.DeliveryMode.Persistent,
            headers={"x-receipt-to": RECEIPTS},
        )
        body = json.dumps({"account": transfer.account, "number": transfer.number, "cents": transfer.cents})
        self.channel.basic_publish(EXCHANGE, f"account.{transfer.account}", body, properties)

    def on_confirm(self, frame: "Method[Basic.Ack | Basic.Nack]") -> None:
        answer = frame.method
        tags = [answer.delivery_tag]
        if answer.multiple:
            tags = list(takewhile(lambda tag: tag <= answer.delivery_tag, self.unconfirmed))
        for transfer in [self.unconfirmed.pop(tag) for tag in tags]:
            if isinstance(answer, Basic.Nack) or random.random() < CHANCE_OF_MISSING_A_CONFIRM:
                self.tally.resent.add()
                self.send(transfer)
                continue
            self.tally.confirmed.add()
            if transfer.number < TRANSFERS_PER_ACCOUNT:
                self.send(Transfer(transfer.account, transfer.number + 1))


def produce(url: str, tally: Tally) -> None:
    stay_connected(url, Producer(tally).on_channel)

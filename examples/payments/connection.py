"""A channel that comes back whenever the broker does."""

import time
from collections.abc import Callable
from typing import NoReturn

import pika
from pika.channel import Channel
from pika.exceptions import ChannelClosedByBroker

PAUSE_SECONDS = 0.1


def stay_connected(url: str, on_channel: Callable[[Channel], None]) -> NoReturn:
    """Calls `on_channel` with a new channel at the start, and again after each lost connection."""
    while True:
        run_until_lost(url, on_channel)
        time.sleep(PAUSE_SECONDS)


def run_until_lost(url: str, on_channel: Callable[[Channel], None]) -> None:
    def opened(channel: Channel) -> None:
        channel.add_on_close_callback(closed)
        on_channel(channel)

    def closed(_: Channel, reason: Exception) -> None:
        # The broker objects to something that was sent, and trying again would not change that.
        if isinstance(reason, ChannelClosedByBroker):
            raise SystemExit(f"the broker closed a channel: {reason}")

    def connected(_: object) -> None:
        connection.channel(on_open_callback=opened)

    def lost(_: object, __: BaseException) -> None:
        connection.ioloop.stop()

    connection = pika.SelectConnection(pika.URLParameters(url), connected, lost, lost)
    connection.ioloop.start()
    connection.ioloop.close()

"""The workloads of `bench/compare` in which a shovel moves a backlog from one broker to another of its kind."""

import base64
import json
import time
import urllib.request
from dataclasses import replace

from trial import Figures, Trial, fetch, open_channel

# isort: split
import clusters  # `trial` has put it on the path.

FIELDS = {name: ["rate", "peak_rss_mib"] for name in ("shovel-push", "shovel-pull")}
# What `leveret bench` calls its first queue in a trial.
QUEUE = "bench.trial.0"
SECOND_PORT_OFFSET = 10
STALL_SECONDS = 120


def define_shovel(host: Trial, source_uri: str, destination_uri: str) -> None:
    value = {"src-uri": source_uri, "src-queue": QUEUE, "dest-uri": destination_uri, "dest-queue": QUEUE}
    login = base64.b64encode(b"guest:guest").decode()
    headers = {"content-type": "application/json", "authorization": f"Basic {login}"}
    url, body = f"{host.broker.http_url}/api/parameters/shovel/%2F/bench", json.dumps({"value": value})
    fetch(urllib.request.Request(url, body.encode(), headers, method="PUT"))


def seconds_until_full(destination: Trial, count: int) -> float:
    """From the first message, so that connecting does not count."""
    channel, arrived = open_channel(destination), 0
    began = moved_at = time.monotonic()
    while arrived < count:
        time.sleep(0.02)
        now, length = time.monotonic(), channel.inspect(QUEUE).message_count
        began, moved_at = began if length else now, now if length > arrived else moved_at
        if now - moved_at > STALL_SECONDS:
            raise RuntimeError(f"the shovel has stopped after {arrived} messages")
        arrived = length
    return moved_at - began


def measure(source: Trial, workload: str, count: int) -> Figures:
    which = source.binary if source.broker.name == "leveret" else "rabbitmq"
    second = clusters.create(which, source.broker.port + SECOND_PORT_OFFSET, None, ())
    second.enable_plugins("rabbitmq_shovel")
    destination, size = replace(source, broker=second), ("--pmessages", str(count))
    try:
        second.start()
        source.bench("fill", *size)
        open_channel(destination).declare(QUEUE, {"x-queue-type": source.queue_type})
        if workload == "shovel-push":
            define_shovel(source, "amqp://", second.amqp_url)
        else:
            define_shovel(destination, source.broker.amqp_url, "amqp://")
        rate = count / seconds_until_full(destination, count)
        peak = max(trial.memory_mib("VmHWM") for trial in (source, destination))
        # This checks that each message has come once, and in order.
        destination.bench("drain", *size)
        return {"rate": rate, "peak_rss_mib": peak}
    finally:
        second.wipe()

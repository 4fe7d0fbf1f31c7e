"""One short use of each of the broker's features, for the soak. Each checks what it gets back.

Names and ids are new every time, since whatever the broker keeps under an old name is a leak.
"""

import base64
import json
import ssl
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from trial import Trial, fetch, open_channel

# isort: split
import wire  # `trial` has put it on the path.

REMEMBERS: dict[str, object] = {"x-deduplication-window": "1m", "x-ledger-ttl": "1m"}
QUEUES: dict[str, dict[str, object]] = {
    "plain": {},
    "quorum": {"x-queue-type": "quorum"},
    "backlog": {},
    "neglected": {"x-max-length": 200},
    "ranked": {"x-max-priority": 5},
    "remembering": REMEMBERS,
    "retrying": {"x-delayed-retry-intervals": "5ms"},
    "grouped": {"x-group-by": "header:account"},
    "leased": {"x-consumer-timeout": 50, "x-consumer-timeout-action": "requeue"},
    "expiring": {"x-message-ttl": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "plain"},
    "single": {"x-single-active-consumer": True},
    "receipts": {},
}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        """Only the soak's own figures are printed."""


@dataclass
class Stage:
    """The broker, with a connection that stays open, and the ports beside the usual two."""

    trial: Trial
    certificate: Path
    tls_port: int
    metrics_port: int
    numbers: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        self.channel = open_channel(self.trial)
        self.channel.select_confirms()
        for queue, arguments in QUEUES.items():
            self.channel.declare(queue, arguments)
        self.channel.declare_exchange(
            "later", "x-delayed-message", {"x-delayed-type": "fanout"}, durable=True
        )
        self.channel.bind("plain", "later")
        self.receiver = HTTPServer(("127.0.0.1", 0), Receiver)
        self.receiver.timeout = wire.PATIENCE
        url, secret = f"http://127.0.0.1:{self.receiver.server_port}", base64.b64encode(bytes(32)).decode()
        webhook = {"queue": "receipts", "url": url, "secret": f"whsec_{secret}"}
        self.api("PUT", "parameters/webhook/%2F/receipts", {"value": webhook})

    def name(self) -> str:
        return f"soak-{next(self.numbers)}"

    def api(self, method: str, path: str, body: object = None) -> Any:
        login = base64.b64encode(b"guest:guest").decode()
        headers = {"authorization": f"Basic {login}", "content-type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.trial.broker.http_url}/api/{path}", data, headers, method=method
        )
        return json.loads(fetch(request) or "null")

    def put(self, queue: str, body: str | bytes, **properties: object) -> None:
        self.channel.put(queue, body, delivery_mode=2, **properties)

    def settle(self, queue: str, body: str) -> wire.Method:
        message = self.channel.fetch(queue)
        assert message.text == body, f"{queue} gave {message.text!r} for {body!r}"
        self.channel.ack(message.delivery_tag)
        return message

    @contextmanager
    def visit(self) -> Iterator[wire.Channel]:
        channel = open_channel(self.trial)
        yield channel
        channel.connection.close()


def streams(stage: Stage) -> None:
    for queue in "plain", "quorum":
        bodies = [stage.name() for _ in range(20)]
        with stage.visit() as channel:
            channel.qos(10)
            channel.consume(queue)
            channel.put(queue, *bodies, delivery_mode=2)
            for body in bodies:
                delivery = channel.delivery()
                assert delivery.text == body
                channel.ack(delivery.delivery_tag)


def volume(stage: Stage) -> None:
    """Enough messages that a leak of a few bytes for each would show."""
    guarantees = ",".join(
        f"{key}={value}" for key, value in {**REMEMBERS, "x-group-by": "header:key"}.items()
    )
    load = ["reliable", "--pmessages", "2000", "--size", "64", "--message-ids", "--keys", "500"]
    stage.trial.bench(*load, "--queue-args", guarantees, "--multi-ack-every", "1")


def backlogs(stage: Stage) -> None:
    """More than fits in memory passes, and a few messages stay, so that segments are spilled and compacted."""
    stage.put("neglected", bytes(1000))
    for delivery_mode in 1, 2:
        stage.channel.put("backlog", *[bytes(300_000)] * 4, delivery_mode=delivery_mode)
    assert [len(message.body) for message in stage.channel.drain("backlog", 8)] == [300_000] * 8


def routing(stage: Stage) -> None:
    channel = stage.channel
    keys = {"direct": stage.name(), "topic": f"{stage.name()}.#", "fanout": "", "headers": ""}
    for kind, key in keys.items():
        exchange, queue = stage.name(), stage.name()
        channel.declare_exchange(exchange, kind, durable=True)
        channel.declare(queue, REMEMBERS)
        channel.bind(queue, exchange, key)
        channel.bind_exchange("amq.topic", exchange, key)
        assert channel.publish(exchange, key, "routed", delivery_mode=2, message_id=stage.name())
        assert channel.call("queue.delete", queue=queue).message_count == 1
        channel.call("exchange.delete", exchange=exchange)
    channel.publish("amq.direct", stage.name(), "unroutable", mandatory=True)
    channel.take_events(1, "basic.return")


def priorities(stage: Stage) -> None:
    for priority in 1, 5:
        stage.put("ranked", str(priority), priority=priority)
    stage.channel.assert_holds("ranked", "5", "1")


def deduplication_and_ledger(stage: Stage) -> None:
    ids = [stage.name() for _ in range(10)]
    for message_id in ids + ids:
        stage.put("remembering", message_id, message_id=message_id)
    stage.channel.assert_holds("remembering", *ids)
    assert stage.api("GET", f"trace/%2F/{ids[0]}")["events"]


def retries_and_replay(stage: Stage) -> None:
    stage.put("retrying", "failing")
    for _ in range(2):
        stage.channel.nack(stage.channel.fetch("retrying").delivery_tag, requeue=True)
    stage.channel.sync()
    stage.channel.await_counts("retrying.dead", messages=1)
    assert len(stage.api("GET", "queues/%2F/retrying.dead/messages")["messages"]) == 1
    assert stage.api("POST", "queues/%2F/retrying.dead/replay", {})["replayed"] == 1
    stage.settle("retrying", "failing")


def groups(stage: Stage) -> None:
    account = {"account": stage.name()}
    for body in "first", "second":
        stage.put("grouped", body, headers=account)
    for body in "first", "second":
        stage.settle("grouped", body)


def standby_consumers(stage: Stage) -> None:
    with stage.visit() as standby:
        with stage.visit() as active:
            active.consume("single", no_ack=True)
            standby.consume("single", no_ack=True)
            stage.put("single", "first")
            assert active.delivery().text == "first"
        stage.put("single", "second")
        assert standby.delivery().text == "second"


def leases(stage: Stage) -> None:
    stage.put("leased", "slow")
    with stage.visit() as channel:
        channel.fetch("leased")
        channel.fire("amq.leveret.lease", "*")
        assert stage.channel.fetch("leased", no_ack=True).redelivered


def expiry_and_delays(stage: Stage) -> None:
    stage.put("expiring", "expired")
    assert stage.settle("plain", "expired").headers["x-first-death-reason"] == "expired"
    assert stage.channel.publish("later", "", "delayed", headers={"x-delay": 5})
    stage.settle("plain", "delayed")
    stage.channel.declare(stage.name(), {"x-expires": 100})


def receipts_and_webhooks(stage: Stage) -> None:
    stage.put("plain", "reported", message_id=stage.name(), headers={"x-receipt-to": "receipts"})
    stage.settle("plain", "reported")
    stage.receiver.handle_request()
    wire.poll(lambda: stage.api("GET", "queues/%2F/receipts")["messages"] == 0, "the webhook's ack")


def transactions(stage: Stage) -> None:
    with stage.visit() as channel:
        channel.call("tx.select")
        for body, ending in ("undone", "tx.rollback"), ("committed", "tx.commit"):
            channel.put("plain", body, delivery_mode=2)
            channel.call(ending)
        channel.put("plain", "left open")
    stage.channel.assert_holds("plain", "committed")


def requests_and_replies(stage: Stage) -> None:
    with stage.visit() as channel:
        channel.consume("amq.rabbitmq.reply-to", no_ack=True)
        channel.put("plain", "request", reply_to="amq.rabbitmq.reply-to")
        stage.channel.put(stage.settle("plain", "request").properties["reply_to"], "reply")
        assert channel.delivery().text == "reply"


def rude_clients(stage: Stage) -> None:
    """One errs on a channel, and vanishes in mid-message with a delivery and an exclusive queue."""
    stage.put("plain", "abandoned")
    channel = open_channel(stage.trial)
    assert not channel.connection.has_queue(stage.name())
    channel.consume(channel.declare("", exclusive=True).queue)
    channel.fetch("plain")
    channel.connection.write(*channel.publish_frames("", "plain", bytes(200_000))[:-1])
    channel.connection.drop()
    assert stage.settle("plain", "abandoned").redelivered


def tls(stage: Stage) -> None:
    context = ssl.create_default_context(cafile=stage.certificate)
    connection = wire.Connection(SimpleNamespace(host=stage.trial.broker.host, port=stage.tls_port))
    connection.socket = context.wrap_socket(connection.socket, server_hostname="localhost")
    connection.open(heartbeat=60).channel(confirm=True).put("plain", "secret")
    connection.close()
    stage.settle("plain", "secret")


def administration(stage: Stage) -> None:
    name = stage.name()
    changes: dict[str, object] = {
        f"vhosts/{name}": {},
        f"users/{name}": {"password": name, "tags": ""},
        f"permissions/{name}/{name}": {"configure": name, "write": ".*", "read": ".*"},
        f"policies/%2F/{name}": {"pattern": "^plain$", "definition": {"max-length": 1000}},
    }
    for path, body in changes.items():
        stage.api("PUT", path, body)
    stage.api("PUT", "queues/%2F/ranked/overrides", {"message-ttl": 60_000 + next(stage.numbers)})
    for path in reversed(changes):
        stage.api("DELETE", path)


def monitoring(stage: Stage) -> None:
    for path in "overview", "queues", "connections", "attention", "definitions":
        assert stage.api("GET", path) is not None
    assert b"rabbitmq_queue_messages" in fetch(f"http://127.0.0.1:{stage.metrics_port}/metrics/per-object")


FEATURES: list[Callable[[Stage], None]] = [
    streams,
    volume,
    backlogs,
    routing,
    priorities,
    deduplication_and_ledger,
    retries_and_replay,
    groups,
    standby_consumers,
    leases,
    expiry_and_delays,
    receipts_and_webhooks,
    transactions,
    requests_and_replies,
    rude_clients,
    tls,
    administration,
    monitoring,
]

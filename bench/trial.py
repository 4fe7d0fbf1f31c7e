"""One broker under measurement, and `leveret bench` aimed at it."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "conformance"), str(ROOT / "conformance" / "amqp")]

import brokers  # noqa: E402
import wire  # noqa: E402

MILLION = 1_000_000
METRICS_PORT = 15692
# How far the port of a protocol other than AMQP lies above AMQP's. Each has TLS on the port after it.
PROTOCOL_PORT_OFFSET = 2
TLS_SCHEMES = {"amqp": "amqps", "mqtt": "mqtts"}
Figures = dict[str, float]


def figures_of(process: subprocess.Popen[str]) -> Figures:
    output, complaint = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(complaint)
    return {field: value for field, value in json.loads(output).items() if field != "workload"}


def fetch(request: urllib.request.Request | str) -> bytes:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=wire.PATIENCE) as answer:
        return bytes(answer.read())


class Tls:
    """A certificate for a broker on loopback. Its files go with this object."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.certificate, self.key = Path(self.folder.name, "cert.pem"), Path(self.folder.name, "key.pem")
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bench"]
        command += ["-addext", f"subjectAltName=IP:{brokers.HOST}", "-addext", "basicConstraints=CA:FALSE"]
        command += ["-out", str(self.certificate), "-keyout", str(self.key)]
        subprocess.run(command, check=True, capture_output=True)

    def config(self, plain_port: int) -> tuple[str, ...]:
        return (
            f"listeners.ssl.default = {brokers.HOST}:{plain_port + 1}",
            f"ssl_options.certfile = {self.certificate}",
            f"ssl_options.keyfile = {self.key}",
        )

    def flags(self, plain_port: int, scheme: str) -> list[str]:
        url = f"{TLS_SCHEMES.get(scheme, f'{scheme}+tls')}://{brokers.HOST}:{plain_port + 1}"
        return ["--url", url, "--tls-ca-cert-file", str(self.certificate)]


@dataclass
class Trial:
    """One broker, and the generator aimed at it."""

    broker: brokers.Broker
    binary: str
    queue_type: str
    seconds: float
    tls: Tls | None = None
    # That of the generator's URL, without TLS.
    scheme: str = "amqp"

    def address_flags(self) -> list[str]:
        port = self.broker.port + (0 if self.scheme.startswith("amqp") else PROTOCOL_PORT_OFFSET)
        if self.tls:
            return self.tls.flags(port, self.scheme)
        return [
            "--url",
            self.broker.amqp_url if self.scheme == "amqp" else f"{self.scheme}://{brokers.HOST}:{port}",
        ]

    @contextmanager
    def spawn(self, *arguments: str, run_id: str = "trial") -> Iterator[subprocess.Popen[str]]:
        command = [self.binary, "bench", *arguments, "--json", *self.address_flags()]
        command += ["--run-id", run_id, "--keep", "--patience", "300"]
        # With MQTT, the broker's configuration says it.
        command += [] if self.scheme == "mqtt" else ["--queue-type", self.queue_type]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def bench(self, *arguments: str) -> Figures:
        with self.spawn(*arguments, "--pid", str(self.broker.pid())) as process:
            return figures_of(process)

    def timed_start(self, *until: str) -> float:
        """Starts the broker. Returns the milliseconds until the workload `until` succeeded."""
        with self.spawn(*until) as waiter:
            began = time.time()
            self.broker.start()
            return (figures_of(waiter)["at"] - began) * 1000

    def memory_mib(self, field: str) -> float:
        status = Path(f"/proc/{self.broker.pid()}/status").read_text()
        if not (found := re.search(rf"{field}:\s*(\d+)", status)):
            raise RuntimeError("the broker has died")
        return int(found[1]) / 1024

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.broker.pid()}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def locked_seconds(self) -> float:
        """For how long Leveret's engine has been locked."""
        lines = fetch(f"http://{self.broker.host}:{METRICS_PORT}/metrics").decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("leveret_engine_busy"))

    def disk_mib(self, pattern: str = "*") -> float:
        peer_dir = Path(tempfile.gettempdir(), f"rabbitmq-peer-{self.broker.port}", "data")
        blocks = 0
        for path in getattr(self.broker, "data_dir", peer_dir).rglob(pattern):
            with suppress(FileNotFoundError):
                blocks += path.stat().st_blocks
        return blocks / 2048


Rows = Iterator[tuple[str, str]]
Fresh = Callable[[], Trial]


def open_channel(trial: Trial) -> wire.Channel:
    return wire.Connection(trial.broker).open().channel()


def publish(channel: wire.Channel, exchange: str, key: str, size: int, priority: int | None = None) -> bytes:
    return b"".join(channel.publish_frames(exchange, key, bytes(size), delivery_mode=2, priority=priority))

"""Starts, stops and kills the broker under test: Leveret, or RabbitMQ as the reference."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from listeners import HOST as HOST
from listeners import ports_in

PEER = Path(__file__).resolve().parent / "rabbitmq-peer"
# What RabbitMQ needs for the keys that begin so.
PLUGINS = {
    "auth_http.": "rabbitmq_auth_backend_http",
    "auth_cache.": "rabbitmq_auth_backend_cache",
    "auth_oauth2.": "rabbitmq_auth_backend_oauth2",
    "auth_mechanisms.2 = EXTERNAL": "rabbitmq_auth_mechanism_ssl",
    "stream.": "rabbitmq_stream,rabbitmq_stream_management",
    "auth_ldap.": "rabbitmq_auth_backend_ldap",
    "mqtt.": "rabbitmq_mqtt",
    "stomp.": "rabbitmq_stomp",
    "web_mqtt.": "rabbitmq_web_mqtt",
    "web_stomp.": "rabbitmq_web_stomp",
}


class Broker(ABC):
    """One broker on loopback, with AMQP on `port`, HTTP on `port + 10000` and guest/guest."""

    name: str
    # Whether transient queues and messages outlast a restart.
    keeps_transient = False
    home: Path

    def __init__(self, port: int, config: tuple[str, ...] = ()) -> None:
        self.host, self.port, self.http_port, self.config = HOST, port, port + 10000, config
        # By the names in `listeners.KEYS`.
        self.ports = ports_in(config)
        self.amqp_url = f"amqp://guest:guest@{HOST}:{port}/%2F"
        self.http_url = f"http://{HOST}:{self.http_port}"

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Shuts down cleanly and keeps the data."""

    @abstractmethod
    def wipe(self) -> None:
        """Shuts down and deletes the data."""

    @abstractmethod
    def pid(self) -> int: ...

    @abstractmethod
    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs `rabbitmqctl ARGS` or `leveret ctl ARGS`."""

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Starts it, and wipes it at the end of the `with`."""
        try:
            self.start()
            yield self
        finally:
            self.wipe()

    def streams(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs `rabbitmq-streams ARGS` or `leveret ctl ARGS`."""
        return self.ctl(*args)

    def enable_plugins(self, *names: str) -> None:  # noqa: B027
        """Has the next start load these plugins of RabbitMQ. Leveret needs none."""

    def tool(self, name: str, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs `rabbitmq-NAME ARGS` on the broker's machine."""
        raise NotImplementedError(f"{self.name} has no rabbitmq-{name}")

    def log(self) -> str:
        return (self.home / "console.log").read_text()

    def kill(self) -> None:
        os.kill(self.pid(), signal.SIGKILL)
        self.stop()

    def restart(self) -> None:
        self.stop()
        self.start()

    def _wait_until_listening(self, seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        for port in (self.port, self.http_port, *self.ports.values()):
            while True:
                try:
                    socket.create_connection((HOST, port), 1).close()
                    break
                except OSError:
                    self._check_alive()
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"{self.name} is not listening on {port}") from None
                    time.sleep(0.02)

    def _check_alive(self) -> None:
        os.kill(self.pid(), 0)


class RabbitMQ(Broker):
    name = "rabbitmq"

    def __init__(self, port: int, config: tuple[str, ...] = (), first_port: int | None = None) -> None:
        """Nodes can form a cluster if they have the same `first_port`."""
        # Only the commercial edition has AMQP over WebSockets.
        super().__init__(port, tuple(line for line in config if not line.startswith("web_amqp.")))
        self.home = Path(tempfile.gettempdir(), f"rabbitmq-peer-{port}")
        self.environment = {**os.environ, "RABBITMQ_PEER_FIRST": str(first_port or port)}
        if plugins := [
            names for prefix, names in PLUGINS.items() if any(line.startswith(prefix) for line in config)
        ]:
            self.environment["RABBITMQ_PEER_PLUGINS"] = ",".join(plugins)

    def enable_plugins(self, *names: str) -> None:
        enabled = self.environment.get("RABBITMQ_PEER_PLUGINS")
        self.environment["RABBITMQ_PEER_PLUGINS"] = ",".join([enabled, *names] if enabled else names)

    def _peer(self, action: str, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = [str(PEER), action, str(self.port), *args]
        return subprocess.run(command, check=check, env=self.environment, capture_output=True, text=True)

    def start(self) -> None:
        self._peer("start", *self.config)
        self._wait_until_listening()

    def stop(self) -> None:
        self._peer("stop")

    def wipe(self) -> None:
        self._peer("wipe")

    def pid(self) -> int:
        return int(self._peer("pid").stdout)

    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        return self._peer("ctl", *args, check=False)

    def streams(self, *args: str) -> subprocess.CompletedProcess[str]:
        return self.tool("streams", *args)

    def tool(self, name: str, *args: str) -> subprocess.CompletedProcess[str]:
        return self._peer(name, *args, check=False)


class ChildBroker(Broker):
    """A broker that runs as a child of this process, with its files in `home`."""

    process: subprocess.Popen[bytes] | None = None

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait(60)
            self.process = None

    def wipe(self) -> None:
        self.stop()
        shutil.rmtree(self.home, ignore_errors=True)

    def pid(self) -> int:
        assert self.process, "the broker is not running"
        return self.process.pid

    def _spawn(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        with open(self.home / "console.log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def _check_alive(self) -> None:
        if self.process and self.process.poll() is not None:
            raise RuntimeError(self.log()[-2000:])


class Leveret(ChildBroker):
    name = "leveret"

    def __init__(self, binary: str, port: int, config: tuple[str, ...] = ()) -> None:
        super().__init__(port, config)
        self.binary = str(Path(binary).resolve())
        self.home = Path(tempfile.mkdtemp(prefix="leveret-"))
        self.data_dir = self.home / "data"
        self.environment = {**os.environ, "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / "enabled_plugins")}

    def start(self) -> None:
        command = [self.binary, "serve", "--data-dir", str(self.data_dir)]
        command += ["--amqp", f"{HOST}:{self.port}", "--http", f"{HOST}:{self.http_port}"]
        if self.config:
            file = self.home / "leveret.conf"
            file.write_text("\n".join(self.config) + "\n")
            command += ["--config", str(file)]
        self._spawn(command, self.environment)
        self._wait_until_listening()

    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        env = {**os.environ, "LEVERET_URL": f"http://guest:guest@{HOST}:{self.http_port}"}
        return subprocess.run([self.binary, "ctl", *args], env=env, capture_output=True, text=True)

    def tool(self, name: str, *args: str) -> subprocess.CompletedProcess[str]:
        command = [f"rabbitmq-{name}", "--data-dir", str(self.data_dir), *args]
        return subprocess.run(
            command, executable=self.binary, env=self.environment, capture_output=True, text=True
        )

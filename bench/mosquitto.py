"""Mosquitto on loopback, as a peer for MQTT. The first use installs it from conda-forge."""

import getpass
import os
import resource
import subprocess
import tempfile
from pathlib import Path

from trial import PROTOCOL_PORT_OFFSET, Tls

# isort: split
import brokers  # `trial` has put it on the path.

VERSION = "2.0.20"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PREFIX = Path(os.environ.get("MOSQUITTO_PEER_PREFIX") or CACHE / f"mosquitto-peer-{VERSION}")
BINARY = PREFIX / "sbin" / "mosquitto"


class Mosquitto(brokers.ChildBroker):
    """It has MQTT where the other brokers of a trial do, and nothing on `port` itself."""

    name = "mosquitto"

    def __init__(self, port: int, settings: tuple[str, ...], tls: Tls | None) -> None:
        """`settings` are lines of mosquitto.conf."""
        super().__init__(port)
        if not BINARY.exists():
            install = ["micromamba", "create", "-y", "-q", "-p", str(PREFIX), "-c", "conda-forge"]
            subprocess.run([*install, f"mosquitto={VERSION}"], check=True, capture_output=True)
        self.home = Path(tempfile.mkdtemp(prefix="mosquitto-"))
        # Under root it would change to a user who cannot reach its files.
        lines = [*settings, f"user {getpass.getuser()}", f"persistence_location {self.home}"]
        lines += ["allow_anonymous true", f"listener {port + PROTOCOL_PORT_OFFSET} {self.host}"]
        if tls:
            lines += [f"listener {port + PROTOCOL_PORT_OFFSET + 1} {self.host}"]
            lines += [f"certfile {tls.certificate}", f"keyfile {tls.key}"]
        (self.home / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self) -> None:
        """Does not wait until it listens."""
        # The other brokers raise their own limit.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._spawn([str(BINARY), "-c", str(self.home / "mosquitto.conf")])

    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        raise RuntimeError("Mosquitto has no counterpart of rabbitmqctl")

"""A broker on free loopback ports that can be killed and started again."""

import socket
import subprocess
import time
from pathlib import Path

PATIENCE_SECONDS = 60


class Broker:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary = binary
        self.data = folder / "data"
        self.log = folder / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        # Both sockets are open at once, so the two ports differ.
        with socket.create_server(("127.0.0.1", 0)) as amqp, socket.create_server(("127.0.0.1", 0)) as http:
            self.amqp_port, self.http_port = amqp.getsockname()[1], http.getsockname()[1]
        self.url = f"amqp://guest:guest@127.0.0.1:{self.amqp_port}/"

    def start(self) -> None:
        addresses = ["--amqp", f"127.0.0.1:{self.amqp_port}", "--http", f"127.0.0.1:{self.http_port}"]
        command = [self.binary, "serve", "--data-dir", str(self.data), *addresses]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.is_listening():
            self.require_alive()
            if time.monotonic() > deadline:
                raise SystemExit("the broker did not start")
            time.sleep(0.02)

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.amqp_port)) == 0

    def require_alive(self) -> None:
        if self.process and self.process.poll() is not None:
            raise SystemExit(f"the broker ended with status {self.process.returncode}:\n{self.log_tail()}")

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])

    def kill(self) -> None:
        """SIGKILL: it gets no chance to finish anything."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def reconcile(self, ids: Path, queue: str) -> "subprocess.CompletedProcess[str]":
        command = [self.binary, "reconcile", str(ids), "--queue", queue, "--data-dir", str(self.data)]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

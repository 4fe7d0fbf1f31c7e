"""Nodes in network namespaces of their own, and the router between them, which can drop their packets.

The process that uses this is the router, and must be in a namespace of its own too.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def ip(words: str, within: int | None = None) -> None:
    enter = ["nsenter", "--net", "--target", str(within)] if within else []
    subprocess.run([*enter, "ip", *words.split()], check=True)


@dataclass(eq=False)
class Node:
    number: int
    binary: str
    home: Path
    port = 5672
    process: subprocess.Popen[bytes] | None = None
    # Since when it reaches no majority, so that it may confirm nothing.
    cut_off_at: float | None = None

    def __post_init__(self) -> None:
        self.name, self.host = f"n{self.number}", f"10.77.{self.number}.2"
        self.data_dir, self.log = self.home / self.name, self.home / f"{self.name}.log"
        # The namespace lasts until this process's input closes, however the test ends.
        hold = ["unshare", "--net", "sh", "-c", "echo && exec cat"]
        self.holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout and self.holder.stdout.readline(), "cannot make a network namespace"
        ip(f"link add name {self.name} type veth peer name eth0 netns {self.holder.pid}")
        ip(f"address add 10.77.{self.number}.1/24 dev {self.name}")
        ip(f"link set {self.name} up")
        for words in f"address add {self.host}/24 dev eth0", "link set eth0 up", "link set lo up":
            ip(words, self.holder.pid)
        ip(f"route add default via 10.77.{self.number}.1", self.holder.pid)

    def start(self) -> None:
        command = ["nsenter", "--net", "--target", str(self.holder.pid), self.binary, "serve"]
        command += ["--data-dir", str(self.data_dir), "--config", str(self.home / f"{self.name}.conf")]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def send(self, signal_number: int) -> None:
        assert self.process
        self.process.send_signal(signal_number)

    def end(self, signal_number: int = signal.SIGKILL) -> None:
        if self.process:
            self.send(signal_number)
            code, self.process = self.process.wait(60), None
            if signal_number == signal.SIGTERM and code != 0:
                raise RuntimeError(f"{self.name} stopped with code {code}")

    def wipe(self) -> None:
        self.end()
        shutil.rmtree(self.data_dir)

    def view(self) -> Any:
        """The cluster's status, or None."""
        if self.process and self.process.poll() is not None:
            raise RuntimeError(f"{self.name} has ended by itself, with code {self.process.returncode}")
        command = [
            self.binary,
            "ctl",
            "--data-dir",
            str(self.data_dir),
            "cluster_status",
            "--formatter",
            "json",
        ]
        done = subprocess.run(command, capture_output=True)
        return json.loads(done.stdout) if done.returncode == 0 else None


class Testbed:
    def __init__(self, binary: str, home: Path, size: int) -> None:
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self.nodes = [Node(number, os.path.abspath(binary), home) for number in range(1, size + 1)]
        self.cuts: list[str] = []
        lines = [f"cluster.peers.{node.name} = {node.host}" for node in self.nodes]
        lines += ["cluster.secret = only for this test", "loopback_users = none"]
        # So short a log has a node that was away take a whole copy now and then.
        lines += ["cluster.log_retention = 1MiB"]
        for node in self.nodes:
            (home / f"{node.name}.conf").write_text("\n".join([*lines, f"cluster.node = {node.name}"]))

    def cut(self, senders: list[Node], receivers: list[Node]) -> None:
        """Drops packets in that direction, without a word to the sender."""
        for rule in (f"from {a.host} to {b.host} blackhole" for a in senders for b in receivers):
            ip(f"rule add {rule}")
            self.cuts.append(rule)

    def mend(self) -> None:
        for node in self.nodes:
            node.cut_off_at = None
        while self.cuts:
            ip(f"rule del {self.cuts.pop()}")

    def await_whole(self, seconds: float = 120) -> Node:
        """Waits until all nodes vote, and agree on a leader. Returns that."""
        deadline = time.monotonic() + seconds
        while True:
            views = [node.view() for node in self.nodes]
            if all(view and self._is_whole(view) and view["leader"] == views[0]["leader"] for view in views):
                return next(node for node in self.nodes if views[0]["leader"] == f"leveret@{node.name}")
            if time.monotonic() > deadline:
                raise RuntimeError(f"the cluster has not recovered: {views}")
            time.sleep(0.1)

    def _is_whole(self, view: Any) -> bool:
        voters = [node for node in view["nodes"] if node["caught_up"]]
        return view["leader"] is not None and len(voters) == len(view["nodes"]) == len(self.nodes)

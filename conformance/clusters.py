"""Three nodes on loopback, which are used as one broker through the node at `port`."""

import json
import os
import signal
import subprocess

from brokers import HOST, Broker, Leveret, RabbitMQ

# The other nodes' ports lie this far above the first one's.
OFFSETS = (0, 40, 80)
# These act on one node, and the suites mean the whole broker.
ONE_NODE_ONLY = (
    "listeners.",
    "prometheus.",
    "stream.listeners.",
    "mqtt.listeners.",
    "stomp.listeners.",
    "web_",
)
FOR_EVERY_NODE = {"stop_app", "start_app", "set_disk_free_limit", "set_vm_memory_high_watermark"}


class LeveretCluster(Broker):
    name = "leveret"
    keeps_transient = True

    def __init__(self, binary: str, port: int, config: tuple[str, ...], *, front_leads: bool) -> None:
        super().__init__(port, config)
        ports = {name: port + offset for name, offset in zip("abc", OFFSETS, strict=True)}
        shared = [f"cluster.peers.{name} = {HOST}:{own + 20000}" for name, own in ports.items()]
        shared += ["cluster.secret = only for these tests"]
        self.nodes = []
        for name, own in ports.items():
            lines = [line for line in config if own == port or not line.startswith(ONE_NODE_ONLY)]
            lines += [*shared, f"cluster.node = {name}", f"cluster.listener = {HOST}:{own + 20000}"]
            self.nodes.append(Leveret(binary, own, tuple(lines)))
        self.front, self.leader = self.nodes[0], "a" if front_leads else "b"
        self.home, self.data_dir = self.front.home, self.front.data_dir

    @staticmethod
    def _through_socket(node: Leveret, *args: str) -> subprocess.CompletedProcess[str]:
        command = [node.binary, "ctl", "--data-dir", str(node.data_dir), *args]
        return subprocess.run(command, capture_output=True, text=True)

    def _as_owner(self, *args: str) -> str:
        done = self._through_socket(self.front, "--timeout", "60", *args)
        if done.returncode != 0:
            raise RuntimeError(done.stderr + self.log()[-2000:])
        return done.stdout

    def seat_leader(self) -> None:
        self._as_owner("await_online_nodes", "3")
        self._as_owner("transfer_leadership", self.leader)
        self._as_owner("await_online_nodes", "3")
        status = json.loads(self._as_owner("cluster_status", "--formatter", "json"))
        assert status["leader"] == f"leveret@{self.leader}", status

    def change_leader(self) -> None:
        """The front node is a follower afterwards."""
        self.leader = "c" if self.leader == "b" else "b"
        self.seat_leader()

    def start(self) -> None:
        for node in self.nodes:
            node.start()
        self.seat_leader()

    def _leader_first(self) -> list[Leveret]:
        return sorted(self.nodes, key=lambda node: f"cluster.node = {self.leader}" not in node.config)

    def stop(self) -> None:
        for node in self._leader_first():
            node.stop()

    def kill(self) -> None:
        for node in self._leader_first():
            os.kill(node.pid(), signal.SIGKILL)
        self.stop()

    def wipe(self) -> None:
        for node in self._leader_first():
            node.wipe()

    def pid(self) -> int:
        return self.front.pid()

    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        if not FOR_EVERY_NODE.intersection(args):
            return self.front.ctl(*args)
        # A node that is stopped, or has no leader, takes no login over the network.
        done = self._through_socket(self.front, *args)
        if done.returncode == 0:
            for node in self.nodes[1:]:
                self._through_socket(node, *args).check_returncode()
            if "start_app" in args:
                self.seat_leader()
        return done

    def tool(self, name: str, *args: str) -> subprocess.CompletedProcess[str]:
        done = self.front.tool(name, *args)
        if "revive" in args:
            self.seat_leader()
        return done


class RabbitMQCluster(Broker):
    """A queue's leader is on the node through which it was declared."""

    name = "rabbitmq"

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.nodes = [RabbitMQ(port + offset, first_port=port) for offset in OFFSETS]

    def enable_plugins(self, *names: str) -> None:
        for node in self.nodes:
            node.enable_plugins(*names)

    def start(self) -> None:
        for node in self.nodes:
            node.start()
        for node in self.nodes[1:]:
            node.ctl("join_cluster", f"peer{self.port}@localhost").check_returncode()
        self.ctl("await_online_nodes", "3").check_returncode()

    def stop(self) -> None:
        for node in reversed(self.nodes):
            node.stop()

    def kill(self) -> None:
        for node in reversed(self.nodes):
            node.kill()

    def wipe(self) -> None:
        for node in reversed(self.nodes):
            node.wipe()

    def pid(self) -> int:
        return self.nodes[0].pid()

    def ctl(self, *args: str) -> subprocess.CompletedProcess[str]:
        return self.nodes[0].ctl(*args)


def create(which: str, port: int, through: str | None, config: tuple[str, ...] = ()) -> Broker:
    """`which` is "rabbitmq" or the path of a leveret binary. `config` holds rabbitmq.conf lines.

    `through` is "leader" or "follower", or None for a single node.
    """
    if which == "rabbitmq":
        return RabbitMQCluster(port) if through else RabbitMQ(port, config)
    if through:
        return LeveretCluster(which, port, config, front_leads=through == "leader")
    return Leveret(which, port, config)


def create_patient(which: str, port: int, through: str | None, config: tuple[str, ...]) -> Broker:
    """As `create`, with an election timeout so long that a busy machine does not pass for a fault."""
    return create(which, port, through, (*config, "cluster.election_timeout = 2000") if through else config)

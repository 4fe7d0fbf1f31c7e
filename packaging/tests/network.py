"""The pods' network: a bridge, a new address for each pod, and their names."""

import itertools
import os
import subprocess
import time

from image import run

DOMAIN = "svc.cluster.local"


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)
    return result


class Network:
    def __init__(self, folder):
        self.folder, self.numbers, self.records = folder, itertools.count(2), {}
        folder.mkdir()
        run("ip", "link", "add", "name", "pods", "type", "bridge")
        run("ip", "address", "add", "10.0.0.1/24", "dev", "pods")
        run("ip", "link", "set", "pods", "up")
        self._write()

    def attach(self, hostname):
        """The process that holds a pod's namespaces, and the pod's address."""
        number = next(self.numbers)
        script = 'hostname "$0" && echo && exec sleep infinity'
        command = ["unshare", "--net", "--uts", "sh", "-c", script, hostname]
        holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert holder.stdout.readline()
        run("ip", "link", "add", "name", f"pod{number}", "up", "master", "pods", "type", "veth",
            "peer", "name", "eth0", "netns", holder.pid)  # fmt: skip
        inside = f"link set lo up\naddress add 10.0.0.{number}/24 dev eth0\nlink set eth0 up\n"
        command = ["nsenter", f"--target={holder.pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(command, input=inside, text=True, check=True)
        return holder, f"10.0.0.{number}"

    def publish(self, pod, service, address):
        """`service` is NAME.NAMESPACE. Its name has all its pods' addresses."""
        self.records[address] = f"{pod}.{service}.{DOMAIN} {pod}.{service} {service}.{DOMAIN}"
        self._write()

    def withdraw(self, address):
        self.records.pop(address, None)
        self._write()

    def _write(self):
        lines = [
            f"{address} {names}\n" for address, names in {"127.0.0.1": "localhost", **self.records}.items()
        ]
        (self.folder / "next").write_text("".join(lines))
        os.replace(self.folder / "next", self.folder / "hosts")

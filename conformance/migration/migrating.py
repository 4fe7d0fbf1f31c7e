"""One virtual host on either broker, and one run of the command."""

import os
import socket
import subprocess
import threading
import time
from contextlib import suppress

import wire
from operating import PATIENCE, Api
from sites import hang_up

QUORUM = {"x-queue-type": "quorum"}
STREAM = {"x-queue-type": "stream"}


class Side:
    def __init__(self, broker, vhost):
        self.broker, self.vhost, self.api = broker, vhost, Api(broker)
        self.connections = []

    def channel(self, confirm=True):
        """On a connection of its own."""
        self.connections.append(wire.Connection(self.broker).open(self.vhost))
        return self.connections[-1].channel(confirm=confirm)

    def leave(self):
        while self.connections:
            self.connections.pop().drop()

    def ready(self, queue):
        """Exact, unlike the API's count."""
        channel = self.channel(confirm=False)
        count = channel.inspect(queue).message_count
        self.connections.pop().close()
        return count

    def migrations(self):
        return {it["queue"]: it for it in self.api.read("migration")["queues"] if it["vhost"] == self.vhost}

    def moved(self):
        return sum(it["moved"] for it in self.migrations().values())


class DeafProxy:
    """Passes HTTP on to a broker, but for the answer to a request that has the mark."""

    def __init__(self, broker, mark):
        self._target, self._mark = (broker.host, broker.http_port), mark
        self.listener = socket.create_server((broker.host, 0))
        self.url = f"http://{broker.host}:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                server, is_deaf = socket.create_connection(self._target), threading.Event()
                for ends in ((client, server, is_deaf, True), (server, client, is_deaf, False)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, destination, is_deaf, is_request):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request and self._mark in data:
                    is_deaf.set()
                if is_request or not is_deaf.is_set():
                    destination.sendall(data)
        hang_up(source)
        hang_up(destination)


class Migration:
    def __init__(self, binary, old, new, arguments, log, url=None, environment=None, is_whole=False):
        """An empty `url` is left out."""
        url = old.broker.http_url if url is None else url
        command = [
            binary,
            "migrate",
            *([url] if url else []),
            *([] if is_whole else ["--vhost", old.vhost]),
            *arguments,
        ]
        environment = {**os.environ, "LEVERET_URL": new.broker.http_url, **(environment or {})}
        self.log = log
        with open(log, "wb") as file:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def output(self):
        return self.log.read_text()

    def until(self, condition, seconds=PATIENCE):
        """Waits for a text in the output, or for a function to hold."""
        holds = condition if callable(condition) else lambda: condition in self.output()
        deadline = time.monotonic() + seconds
        while True:
            is_over = self.process.poll() is not None or time.monotonic() > deadline
            if holds():
                return self
            assert not is_over, self.output()
            time.sleep(0.02)

    def begun(self):
        return self.until("Applications can switch")

    def ends_with(self, code, seconds=PATIENCE):
        """Returns its output."""
        assert self.process.wait(seconds) == code, self.output()
        return self.output()

    def kill(self):
        self.process.kill()
        self.process.wait()

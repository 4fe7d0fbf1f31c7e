"""Runs the tutorial in the manual, and compares what it prints with the page: check_tutorial.py BINARY

Each `python` block is saved under the name in its first line. In a `console` block, each line that begins
with `$ ` is run, and must print the lines that follow it. The `sh` block only installs the broker and pika,
so it is not run: this script needs pika itself, which `with-pika` provides.
"""

import difflib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/tutorial.md"
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SERVE = "leveret serve"
READY = "Server startup complete"
TIMEOUT_SECONDS = 60
# What differs from one run to the next. The widths of a table's columns follow from these.
VARYING = [
    (r"\d{4}-\d\d-\d\d[ T][\d:.]+Z?", "TIME"),
    (r"\+[\d.]+m?s", "+ELAPSED"),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r" +", " "),
]


def comparable(output: str) -> list[str]:
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output)
    return [line.strip() for line in output.strip().splitlines()]


def compare(command: str, shown: list[str], printed: list[str]) -> None:
    if shown != printed:
        difference = difflib.unified_diff(shown, printed, PAGE.name, "printed", lineterm="")
        sys.exit("\n".join([f"`{command}` does not print what the page shows:", *difference]))


def free_ports(count: int) -> list[int]:
    # All the sockets are open at once, so the ports differ.
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def prepare(scratch: Path, binary: Path, amqp_port: int, http_port: int) -> dict[str, str]:
    """Returns an environment in which `leveret` is the binary, on these ports, and `python3` has pika."""
    (scratch / "leveret").symlink_to(binary)
    (scratch / "ports.conf").write_text(
        f"listeners.tcp.default = 127.0.0.1:{amqp_port}\n"
        f"management.tcp.listener = 127.0.0.1:{http_port}\n"
        "prometheus.tcp.listener = none\n"
    )
    # These variables could lead the commands to another broker.
    kept = {name: value for name, value in os.environ.items() if not re.match("LEVERET_|RABBITMQ_", name)}
    path = os.pathsep.join([str(scratch), str(Path(sys.executable).parent), os.environ["PATH"]])
    return kept | {"PATH": path, "LEVERET_CONFIG_FILE": str(scratch / "ports.conf")}


@contextmanager
def serving(shown: list[str], folder: Path, environment: dict[str, str]) -> Iterator[None]:
    """Runs the broker until the tutorial ends. The page shows only the last lines of its start."""
    with subprocess.Popen(
        SERVE.split(), cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as broker:
        assert broker.stdout
        watchdog = threading.Timer(TIMEOUT_SECONDS, broker.kill)
        watchdog.start()
        try:
            log = ""
            while READY not in log and (line := broker.stdout.readline()):
                log += line
            watchdog.cancel()
            compare(SERVE, shown, comparable(log)[-len(shown) :])
            yield
            broker.send_signal(signal.SIGINT)
            broker.communicate(timeout=TIMEOUT_SECONDS)
            if broker.returncode != 0:
                sys.exit(f"after Ctrl-C, the broker exited with {broker.returncode}")
        finally:
            watchdog.cancel()
            broker.kill()


def run(command: str, shown: list[str], folder: Path, environment: dict[str, str]) -> None:
    result = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    compare(command, shown, comparable(result.stdout))
    if result.returncode != 0:
        sys.exit(f"`{command}` exited with {result.returncode}")


def commands_in(block: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each command with the output that is shown for it. A backslash continues a command."""
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, output = re.split(r"(?<!\\)\n", part, maxsplit=1)
        yield command, comparable(output)


def main(binary: Path) -> None:
    (amqp_port, http_port), count = free_ports(2), 0
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as broker:
        environment = prepare(Path(scratch), binary, amqp_port, http_port)
        folder = Path(scratch, "tutorial")
        folder.mkdir()
        for language, block in BLOCK.findall(PAGE.read_text()):
            if language == "python":
                name = block.splitlines()[0].removeprefix("# ")
                if "localhost:5672" not in block:
                    sys.exit(f"{name} must name localhost:5672, so that it can be led to the test's broker")
                (folder / name).write_text(block.replace("localhost:5672", f"127.0.0.1:{amqp_port}"))
                continue
            for command, shown in commands_in(block):
                if command == SERVE:
                    broker.enter_context(serving(shown, folder, environment))
                elif count == 0:
                    sys.exit(f"the first command must be `{SERVE}`")
                else:
                    run(command, shown, folder, environment)
                count += 1
    if count == 0:
        sys.exit(f"{PAGE.name} has no commands")
    print(f"all {count} commands print what the tutorial shows")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(strict=True))

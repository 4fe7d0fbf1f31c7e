"""The listeners of MQTT, STOMP and WebSockets, as rabbitmq.conf lines that both brokers read."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

HOST = "127.0.0.1"

# Each listener's name, and the key that gives its port.
KEYS = {
    "mqtt": "mqtt.listeners.tcp.1",
    "mqtt/ssl": "mqtt.listeners.ssl.1",
    "stomp": "stomp.listeners.tcp.1",
    "stomp/ssl": "stomp.listeners.ssl.1",
    "web-mqtt": "web_mqtt.tcp.port",
    "web-mqtt/ssl": "web_mqtt.ssl.port",
    "web-stomp": "web_stomp.tcp.port",
    "web-stomp/ssl": "web_stomp.ssl.port",
    "web-amqp": "web_amqp.tcp.port",
    "web-amqp/ssl": "web_amqp.ssl.port",
    "amqp/ssl": "listeners.ssl.1",
    "stream": "stream.listeners.tcp.1",
}


def make_certificates(folder: Path) -> None:
    """An authority `ca`, a `server` and a `client` that it signed, and a self-signed `stranger`, as .pem and .key."""

    def make(name: str, *options: str) -> None:
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *options]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    leaf = ("-addext", "basicConstraints=CA:FALSE")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    make("ca", "-addext", "keyUsage=critical,keyCertSign")
    make("server", *signed, "-addext", f"subjectAltName=IP:{HOST},DNS:localhost")
    make("client", *signed)
    make("stranger", *leaf)


def server_files(prefix: str, certificates: Path) -> list[str]:
    """Lines that give the TLS settings under `prefix` the authority and the server of `make_certificates`."""
    names = {"cacertfile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key"}
    return [f"{prefix}.{key} = {certificates / name}" for key, name in names.items()]


def every_listener(first_port: int, certificates: Path) -> tuple[str, ...]:
    """Lines for all of `KEYS`, on ports in a row. Without WebSockets, TLS asks for a certificate and needs none."""
    lines = [
        *server_files("ssl_options", certificates),
        "ssl_options.verify = verify_peer",
        "ssl_options.fail_if_no_peer_cert = false",
    ]
    for port, key in enumerate(KEYS.values(), first_port):
        prefix = key.removesuffix(".port")
        if prefix == key:
            lines += [f"{key} = {HOST}:{port}"]
        else:
            lines += [
                f"{prefix}.ip = {HOST}",
                f"{key} = {port}",
                *(server_files(prefix, certificates) if prefix.endswith(".ssl") else []),
            ]
    return tuple(lines)


def ports_in(config: Iterable[str]) -> dict[str, int]:
    """The port of each listener of `KEYS` that the lines set."""
    values = {key: value for key, _, value in (line.partition(" = ") for line in config)}
    return {name: int(values[key].rpartition(":")[2]) for name, key in KEYS.items() if key in values}

"""A thermometer that speaks MQTT 5."""

import json
import socket
from queue import SimpleQueue

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

TIMEOUT_SECONDS = 60


class Thermometer:
    def __init__(self, name: str, host: str, port: int) -> None:
        self.topic = f"thermometers/{name}"
        self.commands: SimpleQueue[str] = SimpleQueue()
        self.client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5, reconnect_on_failure=False)
        self.client.on_message = lambda _client, _data, message: self.commands.put(message.payload.decode())
        # The broker publishes this if the device goes without a word.
        self.client.will_set(f"{self.topic}/status", "offline", qos=1)
        # The session outlasts the connection by an hour, and keeps the commands that come meanwhile.
        session = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        session.SessionExpiryInterval = 3600
        self.client.connect(host, port, clean_start=False, properties=session)
        self.client.loop_start()

    def listen_for_commands(self) -> None:
        self.client.subscribe(f"{self.topic}/commands", qos=1)

    def report(self, number: int, celsius: float) -> None:
        """Returns when the reading is on the broker's disk."""
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.ContentType = "application/json"
        properties.UserProperty = ("reading", str(number))
        payload = json.dumps({"celsius": celsius})
        sent = self.client.publish(f"{self.topic}/readings", payload, qos=2, properties=properties)
        sent.wait_for_publish(TIMEOUT_SECONDS)

    def lose_connection(self) -> None:
        connection = self.client.socket()
        assert isinstance(connection, socket.socket)
        connection.shutdown(socket.SHUT_RDWR)
        self.client.loop_stop()

    def switch_off(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

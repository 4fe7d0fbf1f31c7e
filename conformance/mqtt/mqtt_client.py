"""Paho's client, with calls that block until the broker has answered."""

import socket
import ssl
from contextlib import suppress
from queue import SimpleQueue

from operating import GUEST, PATIENCE
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

V31, V311, V5 = paho.MQTTv31, paho.MQTTv311, paho.MQTTv5


def properties_of(packet_type, values):
    properties = Properties(packet_type)
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


def tls_context(certificates, own=None):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    if own:
        context.load_cert_chain(certificates / f"{own}.pem", certificates / f"{own}.key")
    return context


class Client:
    """Keywords that begin with a capital are properties of MQTT 5. Reason codes are given back as numbers."""

    def __init__(
        self,
        host,
        port,
        client_id,
        *,
        version=V5,
        clean=True,
        user=GUEST,
        will=None,
        tls=None,
        transport="tcp",
        manual_ack=False,
        keep_alive=60,
        **properties,
    ):
        self.id, self.is_v5 = client_id, version == V5
        self.messages, self.answers, self.endings = SimpleQueue(), SimpleQueue(), SimpleQueue()
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id,
            None if self.is_v5 else clean,
            protocol=version,
            transport=transport,
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        self.paho.on_message = lambda _client, _data, message: self.messages.put(message)
        self.paho.on_disconnect = lambda _client, _data, flags, reason, _: self.endings.put(
            reason.value if flags.is_disconnect_packet_from_server else None
        )
        self.paho.on_connect = self.paho.on_publish = self.paho.on_subscribe = self.paho.on_unsubscribe = (
            lambda _client, _data, *answer: self.answers.put(answer)
        )
        self.paho.ws_set_options("/ws")
        if user:
            self.paho.username_pw_set(*user)
        if tls:
            self.paho.tls_set_context(tls)
        if will:
            self._set_will(**will)
        options = {"clean_start": clean, "properties": properties_of(PacketTypes.CONNECT, properties)}
        self.paho.connect(host, port, keep_alive, **(options if self.is_v5 else {}))
        self.paho.loop_start()
        flags, reason, self.properties = self._answer()
        self.reason, self.session_present = reason.value, flags.session_present

    def _set_will(self, topic, payload=b"gone", qos=1, retain=False, **properties):
        given = properties_of(PacketTypes.WILLMESSAGE, properties) if self.is_v5 else None
        self.paho.will_set(topic, payload, qos, retain, given)

    def _answer(self):
        return self.answers.get(timeout=PATIENCE)

    def send(self, topic, payload=b"", qos=1, retain=False, **properties):
        """Publishes, and does not wait."""
        given = properties_of(PacketTypes.PUBLISH, properties) if self.is_v5 else None
        self.paho.publish(topic, payload, qos, retain, given)

    def publish(self, *message, **options):
        self.send(*message, **options)
        return self._answer()[1].value

    def subscribe(self, topic_filter, qos=1, subscription_id=None, **options):
        properties = subscription_id and properties_of(
            PacketTypes.SUBSCRIBE, {"SubscriptionIdentifier": subscription_id}
        )
        if self.is_v5:
            self.paho.subscribe(topic_filter, options=SubscribeOptions(qos, **options), properties=properties)
        else:
            self.paho.subscribe(topic_filter, qos)
        return self._answer()[1][0].value

    def unsubscribe(self, topic_filter):
        self.paho.unsubscribe(topic_filter)
        return [reason.value for reason in self._answer()[1]]

    def receive(self):
        return self.messages.get(timeout=PATIENCE)

    def payloads(self, count):
        return [self.receive().payload for _ in range(count)]

    def ack(self, message):
        self.paho.ack(message.mid, message.qos)

    def sync(self):
        """Returns when the broker has dealt with all that was sent before."""
        self.unsubscribe("never/subscribed")

    def ending(self):
        """Waits until the broker closes the connection, and gives the reason in its DISCONNECT, if any."""
        return self.endings.get(timeout=PATIENCE)

    def disconnect(self, reason=0, **properties):
        given = (
            ReasonCode(PacketTypes.DISCONNECT, identifier=reason),
            properties_of(PacketTypes.DISCONNECT, properties),
        )
        self.paho.disconnect(*(given if self.is_v5 else ()))
        self.paho.loop_stop()

    def drop(self):
        """Closes the socket without a DISCONNECT."""
        with suppress(OSError):
            self.paho.socket().shutdown(socket.SHUT_RDWR)
        self.paho.loop_stop()

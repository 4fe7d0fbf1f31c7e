"""Logging in by each protocol's usual client, behind one call."""

import ssl
import uuid
from contextlib import contextmanager, suppress

import amqp10_client
import mqtt_client
import native
import pika
import rstream.exceptions
import stomp_clients
from operating import amqp_url


class Refused(Exception):
    """The broker has refused the login."""


@contextmanager
def amqp091(broker, user, listener, tls):
    parameters = pika.URLParameters(amqp_url(broker, user=user))
    if tls:
        parameters.port, parameters.ssl_options = broker.ports[listener], pika.SSLOptions(tls, broker.host)
    try:
        connection = pika.BlockingConnection(parameters)
    except pika.exceptions.AMQPConnectionError as error:
        raise Refused(repr(error)) from None
    with connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield lambda key, body: channel.basic_publish("amq.topic", key, body)


@contextmanager
def amqp10(broker, user, _listener, _tls):
    try:
        connection = amqp10_client.Connection(broker, user)
    except amqp10_client.Ended as error:
        raise Refused(error) from None
    try:
        yield lambda key, body: connection.put(f"/exchanges/amq.topic/{key}", body)
    finally:
        connection.drop()


@contextmanager
def mqtt(broker, user, listener, tls):
    transport = "websockets" if listener.startswith("web-") else "tcp"
    client = mqtt_client.Client(
        broker.host, broker.ports[listener], uuid.uuid4().hex, user=user, tls=tls, transport=transport
    )
    try:
        if client.reason != 0:
            raise Refused(client.reason)
        yield client.publish
    finally:
        with suppress(AttributeError):  # Paho has no socket once the broker has closed it.
            client.drop()


@contextmanager
def stomp(broker, user, listener, _tls):
    client = stomp_clients.Client(broker, user=user, listener=listener, is_refused=True)
    try:
        answer = client.answers.get(timeout=stomp_clients.PATIENCE)
        if answer.cmd != "CONNECTED":
            raise Refused(answer.body)
        yield lambda key, body: client.send(f"/topic/{key}", body)
    finally:
        client.drop()


@contextmanager
def stream(broker, user, listener, _tls):
    with native.Loop() as loop:
        connection = native.Connection(loop, broker.host, broker.ports[listener])
        try:
            connection.open(user=user)
        except rstream.exceptions.ServerError as error:
            raise Refused(repr(error)) from None
        else:
            yield lambda key, body: connection.put(key, body.decode())
        finally:
            connection.close()


# Most have the name of their listener in `listeners.KEYS`.
ENTRANCES = {
    "amqp": amqp091,
    "amqp/ssl": amqp091,
    "amqp10": amqp10,
    "mqtt": mqtt,
    "mqtt/ssl": mqtt,
    "web-mqtt": mqtt,
    "web-mqtt/ssl": mqtt,
    "stomp": stomp,
    "web-stomp": stomp,
    "stream": stream,
}


def enter(entrance, broker, user, certificates):
    """Logs in for the length of a `with`, or raises `Refused`.

    It gives `publish(key, body)`, which sends to amq.topic, or by the stream protocol to the stream `key`.
    """
    tls = ssl.create_default_context(cafile=certificates / "ca.pem") if entrance.endswith("/ssl") else None
    return ENTRANCES[entrance](broker, user, entrance, tls)


def declare_target(api):
    """Declares a stream that gets what any entrance publishes under its name, and returns that."""
    name = uuid.uuid4().hex
    api.write("queues", "/", name, json={"durable": True, "arguments": {"x-queue-type": "stream"}})
    api.post("bindings", "/", "e", "amq.topic", "q", name, json={"routing_key": name}).raise_for_status()
    return name


def first_body(channel, target):
    channel.basic_qos(prefetch_count=1)
    start = {"x-stream-offset": "first"}
    return next(channel.consume(target, arguments=start, inactivity_timeout=stomp_clients.PATIENCE))[2]

"""The clients of MQTT, STOMP and AMQP 1.0, as operators see them."""

from contextlib import contextmanager

import paho.mqtt.client as mqtt
import pytest
import stomp
from operating import assert_error, eventually, rows
from proton.utils import BlockingConnection


@pytest.fixture(scope="module")
def broker(protocols_broker):
    return protocols_broker


@contextmanager
def device(broker, vhost, client_id, listener="mqtt", version=mqtt.MQTTv311):
    """A client that subscribes with QoS 1."""
    transport = "tcp" if listener == "mqtt" else "websockets"
    client = mqtt.Client(
        mqtt.CallbackAPIVersion.VERSION2, client_id, protocol=version, transport=transport, reconnect_on_failure=False
    )
    client.ws_set_options("/ws")
    client.username_pw_set(f"{vhost}:guest", "guest")
    client.on_connect = lambda *_: client.subscribe("t", 1)
    client.connect(broker.host, broker.ports[listener], keepalive=50)
    client.loop_start()
    try:
        eventually(client.is_connected, True)
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def test_listeners_have_rabbitmqs_names(api, broker):
    listed = {each["port"]: each["protocol"] for each in api.read("overview")["listeners"]}
    for listener, protocol, alias in [
        ("mqtt", "mqtt", "mqtt3.1.1"),
        ("mqtt/ssl", "mqtt/ssl", "mqtts"),
        ("stomp", "stomp", "stomp1_2"),
        ("stomp/ssl", "stomp/ssl", "stomp+tls"),
        ("web-mqtt", "http/web-mqtt", "web_mqtt"),
        ("web-mqtt/ssl", "https/web-mqtt", "webmqtt/tls"),
        ("web-stomp", "http/web-stomp", "webstomp"),
        ("web-stomp/ssl", "https/web-stomp", "web-stomp/ssl"),
    ]:
        assert listed[broker.ports[listener]] == protocol
        assert api.get("health", "checks", "protocol-listener", alias).status_code == 200, alias
        assert api.get("health", "checks", "port-listener", str(broker.ports[listener])).status_code == 200


@pytest.mark.parametrize(
    ("listener", "version", "protocol", "command"),
    [
        ("mqtt", mqtt.MQTTv31, "MQTT 3-1", "list_mqtt_connections"),
        ("mqtt", mqtt.MQTTv5, "MQTT 5-0", "list_mqtt_connections"),
        ("web-mqtt", mqtt.MQTTv311, "Web MQTT 3-1-1", "list_web_mqtt_connections"),
    ],
)
def test_mqtt_connection_has_a_consumer_and_no_channel(api, broker, vhost, listener, version, protocol, command):
    with device(broker, vhost, "pump", listener, version) as client:
        expected = {"protocol": protocol, "user": "guest", "timeout": 50, "client_properties": {"client_id": "pump"}}
        [shown] = eventually(lambda: api.read("vhosts", vhost, "connections"), [expected])
        details = {"name": "", "connection_name": shown["name"]}
        consumer = {"queue": {"name": "mqtt-subscription-pumpqos1"}, "channel_details": details}
        eventually(lambda: api.read("consumers", vhost), [consumer])
        assert api.read("vhosts", vhost, "channels") == []
        assert_error(api.get("connections", shown["name"], "sessions"), 400, "AMQP 1.0")
        assert rows(broker, command) == [["pump", shown["name"]]]

        assert api.delete("connections", shown["name"]).status_code == 204
        eventually(client.socket, None)


def test_stomp_connection_has_a_channel(api, broker, vhost):
    client = stomp.Connection12([(broker.host, broker.ports["stomp"])], vhost=vhost)
    client.connect("guest", "guest", wait=True)
    client.subscribe("/queue/q", id="1")
    [shown] = eventually(lambda: api.read("vhosts", vhost, "connections"), [{"protocol": "STOMP 1.2", "channels": 1}])
    [channel] = eventually(lambda: api.read("connections", shown["name"], "channels"), [{"consumer_count": 1}])
    consumer = {"queue": {"name": "q"}, "channel_details": {"name": channel["name"]}}
    eventually(lambda: api.read("consumers", vhost), [consumer])
    assert rows(broker, "list_stomp_connections", "conn_name") == [[shown["name"]]]
    client.disconnect()


def test_amqp10_connection_has_sessions_with_links(api, broker, vhost):
    api.write("queues", vhost, "q", json={"durable": True})
    api.publish(vhost, "amq.default", "q", "m")
    client = BlockingConnection(f"amqp://guest:guest@{broker.host}:{broker.port}", virtual_host=f"vhost:{vhost}")
    receiver = client.create_receiver("/queues/q", credit=5)
    receiver.receive()
    [shown] = eventually(lambda: api.read("vhosts", vhost, "connections"), [{"protocol": "AMQP 1-0", "user": "guest"}])
    session = {"channel_number": 0, "outgoing_unsettled_deliveries": 1, "outgoing_links": [{"queue_name": "q"}]}
    [session] = eventually(lambda: api.read("connections", shown["name"], "sessions"), [session])
    assert session["outgoing_links"][0]["credit"] > 0
    assert api.read("vhosts", vhost, "channels") == []
    client.close()

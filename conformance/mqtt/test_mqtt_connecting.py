"""Logins, client ids, transports, and the ways in which the broker ends a connection."""

import pytest
from mqtt_client import V5, V311, tls_context
from mqtt_packets import CONNACK, PINGREQ, PINGRESP, connect, packet, publish
from operating import EVERYTHING, Api, User, drain, eventually

BAD_LOGIN, NOT_AUTHORIZED = 0x86, 0x87


@pytest.mark.parametrize("listener", ["mqtt", "mqtt/ssl", "web-mqtt", "web-mqtt/ssl"])
def test_every_version_works_on_every_listener(dial, version, listener, certificates, topic):
    client = dial(
        listener=listener,
        version=version,
        transport="websockets" if listener.startswith("web") else "tcp",
        tls=tls_context(certificates) if listener.endswith("ssl") else None,
    )
    large = bytes(range(256)) * 1000
    assert client.subscribe(topic) == 1
    client.publish(topic, b"small")
    client.publish(topic, large)
    assert client.payloads(2) == [b"small", large]


@pytest.mark.parametrize(
    "login", [("guest", "wrong"), ("nobody", "guest"), ("guest", None), ("nowhere:guest", "guest")]
)
def test_a_bad_login_is_refused(dial, version, login):
    assert dial(version=version, user=login).reason == BAD_LOGIN


def test_a_client_without_a_login_is_guest(dial, version):
    assert dial(version=version, user=None).reason == 0


def test_a_user_without_permissions_is_not_authorized(dial, version, make_user):
    assert dial(version=version, user=make_user()).reason == NOT_AUTHORIZED


def test_a_user_name_can_name_a_virtual_host(dial, vhost, topic):
    inside, outside = dial(user=(f"{vhost}:guest", "guest")), dial()
    inside.subscribe(topic)
    assert outside.publish(topic, b"outside") == 0x10
    inside.publish(topic, b"inside")
    assert inside.payloads(1) == [b"inside"]


def test_a_port_can_be_mapped_to_a_virtual_host(dial, api, broker, vhost, topic):
    api.write(
        "global-parameters", "mqtt_port_to_vhost_mapping", json={"value": {broker.ports["mqtt"]: vhost}}
    )
    try:
        client = dial()
    finally:
        api.delete("global-parameters", "mqtt_port_to_vhost_mapping")
    client.subscribe(topic)
    assert api.exists("queues", vhost, f"mqtt-subscription-{client.id}qos1")


def test_a_connection_limit_is_a_quota(dial, api, vhost):
    api.write("vhost-limits", vhost, "max-connections", json={"value": 0})
    assert dial(user=(f"{vhost}:guest", "guest")).reason == 0x97


def test_connack_states_the_limits_and_an_assigned_id(dial):
    stated = dial("", SessionExpiryInterval=0xFFFFFFFF).properties
    assert (stated.SessionExpiryInterval, stated.TopicAliasMaximum) == (86400, 16)
    assert stated.MaximumPacketSize == 16 << 20
    assert stated.AssignedClientIdentifier


def test_enhanced_authentication_is_refused(dial):
    assert dial(AuthenticationMethod="SCRAM-SHA-1").reason == 0x8C


def test_an_unknown_version_is_refused(raw):
    client = raw()
    client.send(connect("c", level=2))
    assert client.read() in [(CONNACK, b"\0\1"), None]
    assert client.read() is None


def test_a_second_connection_takes_over(dial, version):
    first = dial(version=version)
    second = dial(first.id, version=version)
    assert (first.ending() is not None) == (version == V5)
    second.sync()


def test_a_takeover_is_given_as_the_reason(raw, dial, unique):
    first, client_id = raw(), unique()
    first.open(client_id)
    dial(client_id)
    assert first.reasons_until_closed() == [0x8E]


def test_a_silent_client_is_closed(raw, unique):
    client = raw()
    client.open(unique(), keep_alive=1)
    client.send(PINGREQ)
    assert client.read() == PINGRESP
    assert client.reasons_until_closed() == [0x8D]


def test_a_device_need_not_wait_for_its_connack(raw, bound, channel, topic, unique):
    queue, client = bound(topic), raw()
    client.send(connect(unique()), publish(topic, b"reading"), packet(0xE0))
    assert client.read()[0] == CONNACK
    eventually(lambda: drain(channel, queue), ["reading"])


def test_an_operator_sees_a_connection_and_can_close_it(dial, api):
    client = dial(version=V311)

    def own():
        return [
            it
            for it in api.read("connections")
            if it.get("client_properties", {}).get("client_id") == client.id
        ]

    [connection] = eventually(own, [{"protocol": "MQTT 3-1-1", "user": "guest", "vhost": "/"}])
    api.delete("connections", connection["name"])
    assert client.ending() is None


@pytest.mark.slow
def test_a_certificate_logs_in_where_nobody_is_anonymous(dial, protocols_broker_with, certificates, topic):
    lines = "mqtt.ssl_cert_login = true", "ssl_cert_login_from = common_name", "mqtt.allow_anonymous = false"
    broker = protocols_broker_with(*lines, "mqtt.disconnect_on_unauthorized = false")
    api = Api(broker)
    api.write("users", "client", json={"password_hash": "", "tags": ""})
    api.write("permissions", "/", "client", json=EVERYTHING | {"write": "^mqtt-subscription-"})

    def with_tls(own, user=None):
        return dial(to=broker, listener="mqtt/ssl", tls=tls_context(certificates, own), user=user)

    assert with_tls(None).reason == dial(to=broker, user=None).reason == BAD_LOGIN
    assert with_tls("client", User("guest", "wrong")).reason == BAD_LOGIN
    certified = with_tls("client")
    assert certified.subscribe(topic) == 1
    assert certified.publish(topic, b"forbidden") == NOT_AUTHORIZED
    dial(to=broker).publish(topic, b"allowed")
    assert certified.payloads(1) == [b"allowed"]


@pytest.mark.slow
def test_a_certificate_can_decide_the_client_id(dial, protocols_broker_with, certificates):
    broker = protocols_broker_with("mqtt.ssl_cert_client_id_from = distinguished_name")

    def reason_for(client_id):
        return dial(client_id, to=broker, listener="mqtt/ssl", tls=tls_context(certificates, "client")).reason

    assert [reason_for("CN=client"), reason_for("CN=another")] == [0, 0x85]


@pytest.mark.slow
@pytest.mark.usefixtures("leveret_only")
def test_a_certificate_that_names_no_client_id_is_refused(dial, protocols_broker_with, certificates):
    lines = "mqtt.ssl_cert_client_id_from = subject_alternative_name", "mqtt.ssl_cert_login_san_type = uri"
    tls = tls_context(certificates, "client")
    assert dial(to=protocols_broker_with(*lines), listener="mqtt/ssl", tls=tls).reason == 0x85

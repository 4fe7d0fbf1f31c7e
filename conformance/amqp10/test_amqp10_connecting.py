"""Logins, virtual hosts, heartbeats, TLS and WebSockets."""

import ssl
import time

import pytest
from amqp10_client import ACCEPTED, Ended, ended, message
from operating import User, eventually


def tls_context(certificates, own=None):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    if own:
        context.load_cert_chain(certificates / f"{own}.pem", certificates / f"{own}.key")
    return context


def assert_carries_messages(client, address):
    bodies = ["small", "large" * 60_000]
    client.put(address, *bodies)
    assert client.receiver(address).texts(2) == bodies
    client.close()


def test_the_broker_says_what_rabbitmqs_clients_look_for(client):
    properties = client.endpoint.remote_properties
    assert properties["version"].startswith("4.2.")
    assert properties["node"]
    assert {"ANONYMOUS-RELAY", "LINK_PAIR_V1_0"} <= set(client.endpoint.remote_offered_capabilities)


def test_a_wrong_password_is_refused(dial):
    with ended("amqp:unauthorized-access", scope="socket"):
        dial(user=User("guest", "wrong"))


def test_an_anonymous_client_is_guest(dial, address):
    sender = dial(mechanism="ANONYMOUS").sender(address)
    assert sender.send(message(user_id=b"guest")) == ACCEPTED


def test_the_hostname_picks_the_virtual_host(api, dial, vhost):
    api.write("queues", vhost, "there", json={"durable": True})
    dial(vhost=vhost).put("/queues/there", "a")
    with ended("amqp:not-found"):
        dial().sender("/queues/there")


def test_a_virtual_host_needs_a_permission(dial, make_user, name):
    for options in [{"user": make_user()}, {"vhost": name()}]:
        with pytest.raises(Ended):
            dial(**options)


def test_heartbeats_keep_an_idle_connection_open(dial, address):
    client, later = dial(idle_timeout=2), time.monotonic() + 2.5
    client.wait(lambda: time.monotonic() > later)
    client.put(address, "a")


def test_an_operator_sees_the_connection_and_closes_it(api, dial, make_user):
    user = make_user("/")
    client = dial(user=user)

    def listed():
        return [one for one in api.read("connections") if one.get("user") == user.name]

    (found,) = eventually(listed, [{"protocol": "AMQP 1-0", "vhost": "/"}])
    assert api.delete("connections", found["name"], headers={"X-Reason": "enough"}).status_code == 204
    with pytest.raises(Ended, match="connection: .*enough"):
        client.wait_for_end()


def test_tls(dial, certificates, address):
    assert_carries_messages(dial(listener="amqp/ssl", tls=tls_context(certificates)), address)


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("listener", ["web-amqp", "web-amqp/ssl"])
def test_websockets(dial, certificates, address, listener):
    tls = tls_context(certificates) if listener.endswith("/ssl") else None
    assert_carries_messages(dial(listener=listener, tls=tls), address)


@pytest.mark.slow
def test_a_certificate_logs_in_over_tls(protocols_broker_with, dial, certificates):
    broker = protocols_broker_with(
        "auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name"
    )
    for command in ["add_user client unused", "set_permissions client .* .* .*"]:
        assert broker.ctl(*command.split()).returncode == 0
    options = {"mechanism": "EXTERNAL", "listener": "amqp/ssl"}
    dial(broker, tls=tls_context(certificates, "client"), **options).put("/queue/q", "a", user_id=b"client")
    with pytest.raises(Ended):
        dial(broker, tls=tls_context(certificates), **options)
    with pytest.raises(Ended):
        dial(broker, mechanism="ANONYMOUS")

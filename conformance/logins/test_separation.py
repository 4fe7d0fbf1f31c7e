"""What one user or address cannot do to another, with the chain `internal`, `oauth2`, `http`. Only Leveret has it."""

import base64
import http.client
import threading
import time
from contextlib import ExitStack, closing

import mqtt_client
import pika
import pytest
from identity_provider import EVERYTHING, IdentityProvider
from operating import PATIENCE, Api, User, amqp_url, depth, eventually, fill, refused_login

MANAGEMENT = "rabbitmq.tag:management"
MQTT_QUEUES = "rabbitmq.read:*/mqtt-* rabbitmq.write:*/mqtt-* rabbitmq.configure:*/mqtt-*"
NOT_AUTHORIZED = 0x87
# Of the 64 calls that the HTTP backend makes at once.
LOGINS_PER_ADDRESS = 16

pytestmark = pytest.mark.usefixtures("leveret_only")


@pytest.fixture(scope="module")
def provider(certificates, tmp_path_factory):
    with IdentityProvider(certificates, tmp_path_factory.mktemp("keys")) as running:
        yield running


@pytest.fixture(scope="module")
def broker(module_broker_with, provider, auth_server, certificates):
    return module_broker_with(
        "auth_backends.1 = internal",
        "auth_backends.2 = oauth2",
        "auth_backends.3 = http",
        "auth_oauth2.resource_server_id = rabbitmq",
        f"auth_oauth2.issuer = {provider.url}",
        f"auth_oauth2.https.cacertfile = {certificates / 'ca.pem'}",
        *auth_server.settings(),
    )


@pytest.fixture
def ask_from(broker):
    """Sends `GET whoami` from an address of loopback. Calling the result waits for the status."""

    def send(address, user):
        target = broker.http_url.removeprefix("http://")
        connection = http.client.HTTPConnection(target, timeout=PATIENCE, source_address=(address, 0))
        basic = base64.b64encode(f"{user.name}:{user.password}".encode()).decode()
        stack.enter_context(closing(connection))
        connection.request("GET", "/api/whoami", headers={"Authorization": f"Basic {basic}"})
        return lambda: connection.getresponse().status

    with ExitStack() as stack:
        yield send


class TestNamesakes:
    def test_connections_and_channels_are_not_shared(self, broker, provider, make_user, connect):
        account = make_user("/", tags="management")
        token = User("", provider.token(sub=account.name, scope=f"{EVERYTHING} {MANAGEMENT}"))
        kept = connect(amqp_url(broker, user=account))
        kept.channel()
        assert Api(broker, token).read("connections") == Api(broker, token).read("channels") == []
        [listed] = Api(broker, account).read("connections")
        assert Api(broker, token).delete("connections", listed["name"]).status_code == 401

        connect(amqp_url(broker, user=User("x", token.password)))
        assert len(Api(broker, token).read("connections")) == 1
        assert Api(broker, token).delete("connections", "username", account.name).status_code == 204
        assert kept.channel().is_open

    def test_repairs_are_not_shared_and_the_audit_trail_names_the_backend(
        self, broker, api, provider, make_user, channel, name
    ):
        account, queue = make_user("/", tags="management"), name()
        token = User("", provider.token(sub=account.name, scope=f"{EVERYTHING} {MANAGEMENT}"))
        assert Api(broker, token).put("queues", "/", queue, json={"durable": True}).status_code == 201
        entry = api.read("audit", name=queue, action="queue.created")["entries"][0]
        assert (entry["user"], entry["backend"]) == (account.name, "oauth2")

        fill(channel, queue, b"one")
        assert Api(broker, account).post("queues", "/", queue, "messages", "delete", json={"all": True}).ok
        assert [len(Api(broker, user).read("repairs")) for user in (account, token)] == [1, 0]


class TestMqttSessions:
    @pytest.fixture
    def session(self, broker, name):
        client_id = name()
        return lambda user: mqtt_client.Client(
            broker.host, broker.ports["mqtt"], client_id, user=user, clean=False, SessionExpiryInterval=60
        )

    @pytest.fixture
    def reader(self, provider):
        scope = f"{MQTT_QUEUES} rabbitmq.read:*/amq.topic/"
        return lambda name, keys: User("x", provider.token(sub=name, scope=scope + keys))

    def refuses(self, client):
        client.paho.loop_stop()
        return client.reason == NOT_AUTHORIZED

    def test_a_namesake_needs_the_rights_for_its_topics(self, session, reader, make_user, channel):
        account = make_user("/")
        owner = session(account)
        owner.subscribe("secret/a")
        owner.disconnect()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", "secret.a", b"kept")
        assert self.refuses(session(reader(account.name, "public.*")))
        moved = session(reader(account.name, "secret.*"))
        assert moved.session_present and moved.payloads(1) == [b"kept"]
        moved.disconnect()

    def test_messages_of_an_ended_subscription_need_all_topics(self, session, reader, make_user, channel):
        account = make_user("/")
        owner = session(account)
        owner.paho.manual_ack_set(True)
        owner.subscribe("secret/b")
        channel.basic_publish("amq.topic", "secret.b", b"left", pika.BasicProperties(delivery_mode=2))
        assert owner.receive().qos == 1
        owner.unsubscribe("secret/b")
        owner.disconnect()
        assert self.refuses(session(reader(account.name, "public.*")))
        moved = session(reader(account.name, "*"))
        assert moved.payloads(1) == [b"left"]
        moved.disconnect()

    def test_a_new_token_must_allow_the_subscriptions(self, session, reader):
        first = session(reader("device", "secret.*"))
        first.subscribe("secret/c")
        first.disconnect()
        assert self.refuses(session(reader("device", "public.*")))
        again = session(reader("device", "secret.*"))
        assert again.session_present
        again.disconnect()


class TestAddresses:
    def test_a_stale_token_locks_nobody_out(self, provider, auth_server, ask_from):
        stale = User("service", provider.token(lifetime=-5))
        assert {ask_from("127.0.0.11", stale)() for _ in range(70)} == {401}
        for user in (User("", provider.token(scope=MANAGEMENT)), auth_server.add(tags="management").user):
            assert ask_from("127.0.0.11", user)() == 200

    def test_a_burst_of_guesses_does_not_reach_the_server(self, auth_server, ask_from):
        victim, began = auth_server.add(), time.monotonic()
        waiting = [ask_from("127.0.0.12", User(victim.user.name, f"guess {n}")) for n in range(120)]
        assert {status() for status in waiting} <= {401, 429, 503}
        assert 60 <= len(victim.calls) <= 60 + LOGINS_PER_ADDRESS + (time.monotonic() - began)

    def test_a_burst_of_good_logins_gets_in(self, auth_server, ask_from):
        user = auth_server.add(tags="management").user
        waiting = [ask_from("127.0.0.13", user) for _ in range(120)]
        assert {status() for status in waiting} == {200}

    def test_slow_logins_leave_room_for_others(self, broker, auth_server, ask_from, connect):
        released = threading.Event()
        slow = auth_server.add(lambda *_: released.wait(PATIENCE), tags="management")
        waiting = [ask_from("127.0.0.14", slow.user) for _ in range(140)]
        eventually(lambda: len(slow.calls), LOGINS_PER_ADDRESS)
        assert waiting.pop()() == 503
        channel = connect(amqp_url(broker, user=auth_server.add().user)).channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", "key", b"")
        assert len(slow.calls) == LOGINS_PER_ADDRESS
        released.set()
        assert waiting[0]() == 200


def test_an_import_fails_if_its_login_ends_before_its_file(broker, api, provider, channel, name):
    queue = name()
    channel.queue_declare(queue, durable=True)
    fill(channel, queue, b"one")
    line = api.post("queues", "/", queue, "messages", "export", json={"all": True}).content
    token = Api(broker, User("", provider.token(scope=f"{EVERYTHING} {MANAGEMENT}", lifetime=3)))

    def late():
        yield line
        eventually(lambda: token.get("whoami").status_code, 401)
        yield line

    assert token.post("queues", "/", queue, "messages", "import", data=late()).status_code == 401
    assert depth(channel, queue) == 1


def test_a_token_in_the_place_of_the_name_is_not_logged(broker, api, provider, connect):
    user = User(provider.token(), "x")
    with refused_login(403):
        connect(amqp_url(broker, user=user))
    assert Api(broker, user).get("whoami").status_code == 401
    eventually(lambda: broker.log().count("(token)"), 2)
    assert user.name[:30] not in broker.log() + api.get("audit").text

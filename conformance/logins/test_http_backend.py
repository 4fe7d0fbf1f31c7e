"""The chain `internal`, `http`: logins and permissions by a web server, on every protocol and in the API."""

import ssl
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import amqp10_client
import mqtt_client
import native
import pika
import pytest
import requests
import rstream.exceptions
import stomp_clients
from entrances import ENTRANCES, Refused, declare_target, enter, first_body
from operating import (
    EVERYTHING,
    PATIENCE,
    Api,
    User,
    amqp_url,
    assert_like,
    channel_error,
    ctl,
    depth,
    drain,
    eventually,
    fill,
    names,
    pump,
    refused_login,
)


@pytest.fixture(scope="module")
def broker(module_broker_with, auth_server):
    return module_broker_with(
        "auth_backends.1 = internal",
        "auth_backends.2 = http",
        "auth_http.http_method = post",
        "auth_http.request_timeout = 4000",
        *auth_server.settings(),
        "auth_mechanisms.1 = PLAIN",
        "auth_mechanisms.2 = EXTERNAL",
        "ssl_cert_login_from = common_name",
    )


@pytest.fixture
def channel_of(broker, connect):
    def open_channel(account, vhost="/"):
        channel = connect(amqp_url(broker, vhost, account.user)).channel()
        channel.confirm_delivery()
        return channel

    return open_channel


def denying(**fields):
    """A rule that refuses the forms which have all these fields."""
    return lambda _path, form: not fields.items() <= form.items()


@contextmanager
def stalling(path, **fields):
    """A rule that answers such forms only when the `with` ends, and an event that is set by the first."""
    asked, released = threading.Event(), threading.Event()

    def rule(called, form):
        if called == path and fields.items() <= form.items():
            asked.set()
            released.wait(PATIENCE)
        return True

    try:
        yield rule, asked
    finally:
        released.set()


def mqtt(broker, account, client_id=None, **options):
    client_id = uuid.uuid4().hex if client_id is None else client_id
    return mqtt_client.Client(broker.host, broker.ports["mqtt"], client_id, user=account.user, **options)


class TestLogins:
    @pytest.mark.parametrize("entrance", ENTRANCES)
    def test_every_protocol_asks_the_server(self, broker, api, auth_server, certificates, channel, entrance):
        account, target = auth_server.add(), declare_target(api)
        with enter(entrance, broker, account.user, certificates) as publish:
            publish(target, b"paid")
            assert first_body(channel, target) == b"paid"
        assert {path for path, _ in account.calls} >= {"user", "vhost", "resource"}

    @pytest.mark.parametrize("entrance", ["amqp", "amqp10", "mqtt", "stomp", "stream"])
    @pytest.mark.parametrize("denied", ["user", "vhost"])
    def test_deny_refuses_the_client(self, broker, auth_server, certificates, entrance, denied):
        account = auth_server.add(lambda path, _form: path != denied)
        with pytest.raises(Refused), enter(entrance, broker, account.user, certificates):
            pass
        assert account.calls[-1][0] == denied

    def test_an_internal_user_is_never_shown_to_the_server(self, auth_server, channel):
        account = auth_server.add(name="guest")
        channel.connection.channel().queue_declare("", exclusive=True)
        assert account.calls == []
        del auth_server.accounts["guest"]

    def test_names_and_passwords_stay_text(self, auth_server, channel_of):
        account = auth_server.add(
            name=f"a&password=b+ü %41 {uuid.uuid4().hex}", password="&username=guest #ß"
        )
        channel_of(account).queue_declare("q&permission=read", exclusive=True)
        assert account.forms("user")[0] == {"username": account.user.name, "password": account.user.password}
        assert_like(account.forms("resource")[0], {"name": "q&permission=read", "permission": "configure"})

    def test_a_certificate_login_has_no_password(self, broker, auth_server, certificates):
        account, parameters = auth_server.add(name="client"), pika.URLParameters(broker.amqp_url)
        parameters.port, parameters.credentials = (
            broker.ports["amqp/ssl"],
            pika.credentials.ExternalCredentials(),
        )
        tls = ssl.create_default_context(cafile=certificates / "ca.pem")
        parameters.ssl_options = pika.SSLOptions(tls, broker.host)
        nameless = auth_server.accounts[""] = auth_server.add()
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            pika.BlockingConnection(parameters)
        assert nameless.calls == []
        tls.load_cert_chain(certificates / "client.pem", certificates / "client.key")
        pika.BlockingConnection(parameters).close()
        assert account.forms("user") == [{"username": "client"}]

    @pytest.mark.parametrize("answer", [(500, "allow"), (200, "maybe"), (200, ""), (302, "allow")])
    def test_nonsense_refuses_the_login(self, auth_server, channel_of, answer):
        with refused_login(403):
            channel_of(auth_server.add(lambda *_: answer))

    def test_a_slow_login_stalls_nobody_else_and_is_refused(self, auth_server, channel_of, ch):
        with stalling("user") as (rule, asked), ThreadPoolExecutor() as pool:
            slow = pool.submit(channel_of, auth_server.add(rule))
            assert asked.wait(PATIENCE)
            for other in (ch, channel_of(auth_server.add())):
                other.basic_publish("amq.direct", "key", b"")
            assert "403" in repr(slow.exception(PATIENCE))

    def test_a_new_secret_means_nothing_to_a_login_that_does_not_expire(self, auth_server, channel_of):
        channel = channel_of(auth_server.add())
        channel.connection.update_secret("anything", "habit")
        channel.basic_publish("amq.direct", "key", b"")

    def test_authenticate_user_asks_the_chain(self, broker, auth_server):
        user = auth_server.add().user
        assert "Success" in ctl(broker, "authenticate_user", *user)
        assert broker.ctl("authenticate_user", user.name, "wrong").returncode == 65


class TestPermissions:
    def test_the_forms(self, auth_server, channel_of, name):
        account, queue = auth_server.add(tags="monitoring billing"), name()
        channel = channel_of(account)
        channel.queue_declare(queue, exclusive=True)
        channel.basic_publish("amq.topic", "eu.paid", b"")
        channel.basic_publish("", queue, b"")
        who = {"username": account.user.name, "vhost": "/", "tags": "monitoring billing"}
        assert account.forms("vhost") == [who | {"ip": "127.0.0.1"}]
        assert account.forms("resource") == [
            who | {"resource": "queue", "name": queue, "permission": "configure"},
            who | {"resource": "exchange", "name": "amq.topic", "permission": "write"},
            who | {"resource": "exchange", "name": "amq.default", "permission": "write"},
        ]
        topic = {"resource": "topic", "name": "amq.topic", "permission": "write", "routing_key": "eu.paid"}
        variables = {"variable_map.username": account.user.name, "variable_map.vhost": "/"}
        assert account.forms("topic") == [who | topic | variables]

    @pytest.mark.parametrize(
        ("denied", "act"),
        [
            ({"permission": "configure"}, lambda channel, queue: channel.queue_delete(queue)),
            ({"permission": "read"}, lambda channel, queue: channel.basic_get(queue)),
            ({"permission": "read"}, lambda channel, queue: channel.basic_consume(queue, print)),
            ({"permission": "read"}, lambda channel, queue: channel.queue_purge(queue)),
            ({"permission": "write"}, lambda channel, queue: channel.basic_publish("", queue, b"")),
            ({"routing_key": "us"}, lambda channel, _: channel.basic_publish("amq.topic", "us", b"")),
            ({"routing_key": "us"}, lambda channel, queue: channel.queue_bind(queue, "amq.topic", "us")),
        ],
    )
    def test_deny_closes_the_channel(self, auth_server, channel_of, ch, name, denied, act):
        queue = ch.queue_declare(name(), durable=True).method.queue
        fill(ch, queue, "kept")
        with channel_error(403, "refused for user"):
            act(channel_of(auth_server.add(denying(**denied))), queue)
        assert drain(ch, queue) == ["kept"]

    def test_a_server_named_queue_is_asked_about_by_its_name(self, auth_server, channel_of):
        channel = channel_of(account := auth_server.add())
        queues = [channel.queue_declare("", exclusive=True).method.queue for _ in range(2)]
        assert [form["name"] for form in account.forms("resource")] == queues
        assert queues[0] != queues[1]

    def test_a_channel_remembers_and_a_new_one_asks_again(self, auth_server, channel_of):
        channel = channel_of(account := auth_server.add())
        for _ in range(15):
            channel.basic_publish("amq.direct", "key", b"")
        assert len(account.forms("resource")) < 5
        account.rule = denying(permission="write")
        other = channel.connection.channel()
        other.confirm_delivery()
        with channel_error(403):
            other.basic_publish("amq.direct", "key", b"")

    def test_publishes_keep_their_order_across_questions(self, auth_server, broker, connect, ch, name):
        queue, bodies = ch.queue_declare(name(), durable=True).method.queue, [str(n) for n in range(60)]
        ch.queue_bind(queue, "amq.topic", f"{queue}.*")
        channel = connect(amqp_url(broker, user=auth_server.add().user)).channel()
        for body in bodies:
            channel.basic_publish("amq.topic", f"{queue}.{body}", body)
        eventually(lambda: depth(ch, queue), len(bodies))
        assert drain(ch, queue) == bodies

    def test_a_slow_answer_holds_up_only_its_channel(self, auth_server, broker, connect, ch, name):
        queue = ch.queue_declare(name(), durable=True).method.queue
        with stalling("resource", name="amq.default") as (rule, asked):
            connection = connect(amqp_url(broker, user=auth_server.add(rule).user))
            waiting, other = connection.channel(), connection.channel()
            waiting.basic_publish("", queue, b"late")
            assert asked.wait(PATIENCE)
            assert depth(other, queue) == 0
        eventually(lambda: depth(ch, queue), 1)

    def test_a_failing_server_allows_nothing(self, auth_server, channel_of):
        channel = channel_of(auth_server.add(lambda path, _: path != "resource" or (500, "allow")))
        with channel_error(403):
            channel.basic_publish("amq.direct", "key", b"")

    def test_an_internal_namesake_lends_no_permission(self, auth_server, channel_of, make_user):
        internal = make_user("/", tags="impersonator")
        account = auth_server.add(denying(name="amq.fanout"), name=internal.name)
        with channel_error(403):
            channel_of(account).basic_publish("amq.fanout", "", b"")
        with channel_error(406, "user_id"):
            channel_of(account).basic_publish("amq.direct", "", b"", pika.BasicProperties(user_id="guest"))

    def test_an_impersonator_may_sign_with_another_name(self, auth_server, channel_of, ch, name):
        queue = ch.queue_declare(name(), durable=True).method.queue
        fill(channel_of(auth_server.add(tags="impersonator")), queue, "signed", user_id="guest")
        assert ch.basic_get(queue)[1].user_id == "guest"

    def test_a_stomp_transaction_is_checked(self, broker, auth_server, ch, name):
        queue = ch.queue_declare(name(), durable=True).method.queue
        ch.queue_bind(queue, "amq.topic", f"{queue}.*")
        account = auth_server.add(denying(routing_key=f"{queue}.denied"))
        client = stomp_clients.Client(broker, user=account.user)
        for keys in (["a", "b"], ["denied"]):
            client.frame("BEGIN", transaction=keys[0])
            for key in keys:
                client.frame("SEND", key, destination=f"/topic/{queue}.{key}", transaction=keys[0])
            client.frame("COMMIT", transaction=keys[0])
            eventually(lambda: depth(ch, queue), 2)
        client.error()
        client.drop()
        assert drain(ch, queue) == ["a", "b"]

    def test_amqp10_is_refused_a_link(self, broker, auth_server):
        connection = amqp10_client.Connection(broker, auth_server.add(denying(permission="write")).user)
        with amqp10_client.ended("amqp:unauthorized-access"):
            connection.put("/exchanges/amq.direct/key", b"")
        connection.drop()

    def test_the_stream_protocol_is_refused_one_stream(self, broker, auth_server, name):
        allowed, denied = name(), name()
        with native.Loop() as loop:
            connection = native.Connection(loop, broker.host, broker.ports["stream"])
            connection.open(user=auth_server.add(denying(name=denied)).user)
            with pytest.raises(rstream.exceptions.AccessRefused):
                connection.create_stream(denied)
            connection.create_stream(allowed)
            connection.put(allowed, "one")
            connection.close()


class TestMqtt:
    def test_the_server_learns_the_client_id(self, broker, auth_server):
        client = mqtt(broker, account := auth_server.add())
        client.publish("a/b")
        client.disconnect()
        for path in ("user", "vhost", "resource"):
            assert_like(account.forms(path)[0], {"client_id": client.id, "vhost": "/"})
        assert_like(account.forms("topic")[0], {"routing_key": "a.b", "variable_map.client_id": client.id})

    def test_a_denied_subscription_is_refused(self, broker, auth_server):
        client = mqtt(broker, auth_server.add(denying(routing_key="secret.#")))
        assert client.subscribe("secret/#") == 0x87

    def test_a_session_is_resumed(self, broker, auth_server, ch, name):
        account, topic, lasting = (
            auth_server.add(),
            uuid.uuid4().hex,
            {"clean": False, "SessionExpiryInterval": 60},
        )
        first = mqtt(broker, account, **lasting)
        first.subscribe(topic)
        first.disconnect()
        ch.basic_publish("amq.topic", topic, b"kept")
        second = mqtt(broker, account, first.id, **lasting)
        assert (second.session_present, second.receive().payload) == (True, b"kept")
        second.disconnect()

    def test_the_will_of_a_client_without_an_id_is_published(self, broker, auth_server, ch):
        queue, topic = ch.queue_declare("", exclusive=True).method.queue, uuid.uuid4().hex
        ch.queue_bind(queue, "amq.topic", topic)
        mqtt(broker, auth_server.add(), "", will={"topic": topic}).drop()
        eventually(lambda: depth(ch, queue), 1)


class TestApi:
    def test_tags_come_from_the_server(self, broker, auth_server):
        user = auth_server.add(tags="Monitoring").user
        assert_like(Api(broker, user).read("whoami"), {"name": user.name, "tags": ["monitoring"]})
        assert Api(broker, user).get("users").status_code == 401
        assert Api(broker, User(user.name, "wrong")).get("whoami").status_code == 401
        assert Api(broker, auth_server.add().user).get("whoami").status_code == 401

    def test_only_allowed_vhosts_are_visible(self, broker, api, auth_server, make_vhost):
        allowed, hidden = make_vhost(), make_vhost()
        for vhost in (allowed, hidden):
            api.write("queues", vhost, "orders", json={"durable": True})
        own = Api(
            broker, auth_server.add(lambda _, form: form.get("vhost", allowed) == allowed, "management").user
        )
        assert names(own.read("vhosts")) == [allowed]
        assert [queue["vhost"] for queue in own.read("queues")] == [allowed]
        assert own.get("queues", hidden, "orders").status_code == 401

    def test_changes_publishes_and_gets_are_checked(self, broker, api, auth_server, vhost):
        own = Api(broker, auth_server.add(denying(name="private"), "management").user)
        api.write("queues", vhost, "private", json={"durable": True})
        own.write("queues", vhost, "orders", json={"durable": True})
        assert own.publish(vhost, "amq.default", "orders", "one").json() == {"routed": True}
        assert [message["payload"] for message in own.fetch(vhost, "orders")] == ["one"]
        assert own.delete("queues", vhost, "private").status_code == 401
        get = {"ackmode": "ack_requeue_false", "count": 1, "encoding": "auto"}
        assert own.post("queues", vhost, "private", "get", json=get).status_code in (400, 401)
        assert api.exists("queues", vhost, "private")

    def test_an_administrator_adds_a_vhost_without_being_a_user(self, broker, api, auth_server, unused):
        vhost = unused("vhosts")
        Api(broker, auth_server.add(tags="administrator").user).write("vhosts", vhost)
        assert api.read("vhosts", vhost, "permissions") == []


@pytest.mark.usefixtures("leveret_only")
class TestBeyondRabbitMQ:
    def test_the_cause_is_logged_and_counted_and_the_password_is_not(
        self, broker, api, auth_server, channel_of
    ):
        account = auth_server.add(lambda _, form: (200, f"unknown: {form['password']} " * 1000))
        with refused_login(403):
            channel_of(account)
        assert Api(broker, account.user).get("whoami").status_code == 503
        assert "longer than 4096 bytes" in broker.ctl("authenticate_user", *account.user).stderr
        nodes = getattr(broker, "nodes", [broker])
        eventually(lambda: any("longer than 4096 bytes" in node.log() for node in nodes), True)
        trail = api.get("audit").text
        assert "longer than 4096 bytes" in trail
        assert account.user.password not in trail + "".join(node.log() for node in nodes)

    def test_an_outage_gives_no_partial_list(self, broker, auth_server):
        account = auth_server.add(lambda path, _: path == "user" or (500, ""), "management")
        assert Api(broker, account.user).get("vhosts").status_code == 503

    def test_the_metrics_take_the_login_and_count_the_calls(self, request, broker_with, auth_server):
        if request.config.option.through:
            pytest.skip("only the leader counts")
        port, account = request.config.option.port + 37, auth_server.add(tags="monitoring")
        lines = [f"prometheus.tcp.listener = 127.0.0.1:{port}", "prometheus.authentication.enabled = true"]
        broker = broker_with("auth_backends.1 = http", *auth_server.settings(), *lines)
        scrape = lambda user: Api(broker, user).send("GET", f"http://127.0.0.1:{port}/metrics")  # noqa: E731
        assert scrape(auth_server.add(lambda *_: (500, "")).user).status_code == 503
        assert scrape(auth_server.add(tags="management").user).status_code == 401
        assert (
            'leveret_auth_backend_calls_total{backend="http",outcome="failed"} 1' in scrape(account.user).text
        )

    def test_a_file_of_messages_is_imported_and_traced(self, broker, api, auth_server, vhost):
        for queue in ("orders", "private"):
            api.write("queues", vhost, queue, json={"durable": True, "arguments": {"x-ledger-ttl": 60000}})
        api.publish(vhost, "amq.default", "private", "hidden", message_id="m1")
        own = Api(broker, auth_server.add(denying(name="private"), "management").user)
        line = '{"payload": "one", "payload_encoding": "string", "properties": {"message_id": "m1"}}'
        imported = own.post("queues", vhost, "orders", "messages", "import", data=line)
        assert imported.status_code == 200, imported.text
        assert {event["queue"] for event in own.read("trace", vhost, "m1")["events"]} == {"orders"}

    def test_an_outage_is_no_failed_guess(self, broker, auth_server):
        account = auth_server.add(lambda *_: (503, ""), "management")
        assert {Api(broker, account.user).get("whoami").status_code for _ in range(100)} == {503}
        account.rule = lambda *_: True
        assert Api(broker, account.user).get("whoami").status_code == 200

    def test_an_administrator_needs_the_vhost_for_its_messages(self, broker, api, auth_server, vhost):
        api.write("queues", vhost, "orders", json={"durable": True})
        own = Api(broker, auth_server.add(lambda path, _: path != "vhost", "administrator").user)
        assert own.publish(vhost, "amq.default", "orders", "one").status_code in (400, 401)
        assert own.delete("queues", vhost, "orders", "contents").status_code == 401

    def test_the_console_keeps_a_login_for_as_long_as_the_server_allows_it(self, broker, auth_server):
        account = auth_server.add(tags="management")
        with requests.Session() as browser:
            browser.trust_env, url = False, f"{broker.http_url}/api"
            login = browser.post(
                f"{url}/session", json={"username": account.user.name, "password": account.user.password}
            )
            browser.headers["X-CSRF-Token"] = login.json()["csrf_token"]
            assert_like(
                browser.get(f"{url}/whoami").json(), {"name": account.user.name, "is_internal_user": False}
            )
            assert_like(browser.get(f"{url}/vhosts").json()[0], {"own_permission": {"read": ".*"}})
            account.rule = lambda *_: False
            assert browser.get(f"{url}/whoami").status_code == 401
            account.rule = lambda *_: True
            assert browser.get(f"{url}/whoami").status_code == 401

    def test_a_move_asks_about_each_topic(self, broker, api, auth_server, vhost):
        for queue in ("from", "to"):
            api.write("queues", vhost, queue, json={"durable": True})
        api.post("bindings", vhost, "e", "amq.fanout", "q", "from", json={})
        api.post("bindings", vhost, "e", "amq.topic", "q", "to", json={"routing_key": "#"})
        for key in ("a", "denied", "b"):
            api.publish(vhost, "amq.fanout", key, key)
        own = Api(broker, auth_server.add(denying(routing_key="denied"), "management").user)
        moved = own.post(
            "queues", vhost, "from", "messages", "move", json={"all": True, "to": {"exchange": "amq.topic"}}
        )
        assert moved.status_code == 200, moved.text
        assert [[it["payload"] for it in api.fetch(vhost, queue)] for queue in ("from", "to")] == [
            ["denied"],
            ["a", "b"],
        ]

    def test_a_namesakes_permissions_do_not_cancel_a_consumer(
        self, api, auth_server, channel_of, make_user, ch, name
    ):
        internal, queue, got = make_user("/"), ch.queue_declare(name(), durable=True).method.queue, []
        channel = channel_of(auth_server.add(name=internal.name))
        channel.basic_consume(queue, lambda *delivery: got.append(delivery[3]))
        api.write("permissions", "/", internal.name, json=EVERYTHING | {"read": "^$"})
        fill(ch, queue, "still")
        pump(channel.connection, lambda: got)
        assert got == [b"still"]

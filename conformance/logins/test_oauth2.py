"""Logins with OAuth 2 tokens. One broker has three resource servers, each with a provider of another kind."""

import hmac
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import amqp10_client
import mqtt_client
import native
import pika
import pytest
import requests
import stomp_clients
from entrances import ENTRANCES, Refused, declare_target, enter, first_body
from identity_provider import EVERYTHING, IdentityProvider, Key, encoded, openssl
from operating import (
    PATIENCE,
    Api,
    User,
    amqp_url,
    channel_error,
    eventually,
    pump,
    refused_login,
)
from rstream import schema

MAXIMUM_CONNECT_TIME = 0xA0
ALGORITHMS = {"RS256": "RSA", "RS512": "RSA", "PS256": "RSA", "ES256": "P-256", "ES384": "P-384"}
ALGORITHMS |= {"EdDSA": "Ed25519"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def keys(folder):
    return {kind: Key(folder, kind, kind) for kind in set(ALGORITHMS.values())}


@pytest.fixture(scope="module")
def provider(certificates, folder, keys):
    with IdentityProvider(certificates, folder) as running:
        running.keys += keys.values()
        yield running


@pytest.fixture(scope="module")
def partner(certificates, tmp_path_factory):
    """Its key has the same id as the first of `provider`."""
    with IdentityProvider(certificates, tmp_path_factory.mktemp("partner")) as running:
        yield running


@pytest.fixture(scope="module")
def broker(module_broker_with, provider, partner, certificates, folder, keys):
    openssl("req", "-x509", "-key", keys["RSA"].file, "-subj", "/CN=signer", "-out", folder / "signer.pem")
    lines = f"""
        resource_server_id = rabbitmq
        resource_server_type = broker
        issuer = {provider.url}
        https.cacertfile = {certificates / "ca.pem"}
        additional_scopes_key = roles realm_access.roles
        preferred_username_claims.1 = user_name
        preferred_username_claims.2 = sub
        scope_aliases.reader = rabbitmq.read:*/* rabbitmq.tag:monitoring
        scope_aliases.1.alias = api://owner
        scope_aliases.1.scope = rabbitmq.read:*/* rabbitmq.tag:administrator
        resource_servers.1.id = partner
        resource_servers.1.oauth_provider_id = partner
        resource_servers.1.scope_prefix = mq/
        oauth_providers.partner.jwks_uri = {partner.url}/keys
        oauth_providers.partner.https.cacertfile = {certificates / "ca.pem"}
        resource_servers.2.id = offline
        resource_servers.2.oauth_provider_id = files
        resource_servers.2.scope_prefix = rabbitmq.
        oauth_providers.files.signing_keys.RSA = {keys["RSA"].public_file}
        oauth_providers.files.signing_keys.P-256 = {keys["P-256"].public_file}
        oauth_providers.files.signing_keys.signer = {folder / "signer.pem"}
        oauth_providers.files.default_key = RSA
        oauth_providers.files.algorithms.1 = RS256
        oauth_providers.files.algorithms.2 = ES256
    """
    lines = [f"auth_oauth2.{line.strip()}" for line in lines.strip().splitlines()]
    chain = ["auth_backends.1 = oauth2", "auth_backends.2 = internal"]
    return module_broker_with(*chain, *lines, "collect_statistics_interval = 500")


@pytest.fixture
def token(provider):
    return provider.token


@pytest.fixture
def holder(broker, connect):
    """Connects with a token."""
    return lambda token, vhost="/": connect(amqp_url(broker, vhost, User("ignored", token)))


@pytest.fixture
def admits(broker):
    def tries(token):
        with suppress(Refused), enter("amqp", broker, User("ignored", token), None):
            return True
        return False

    return tries


def with_bearer(broker, token, path="whoami"):
    with requests.Session() as http:
        http.trust_env = False
        return http.get(
            f"{broker.http_url}/api/{path}", headers={"Authorization": f"Bearer {token}"}, timeout=60
        )


def may_declare(connection, queue):
    with suppress(pika.exceptions.ChannelClosedByBroker):
        return bool(connection.channel().queue_declare(queue, exclusive=True))
    return False


def may_publish(connection, exchange, key):
    channel = connection.channel()
    channel.confirm_delivery()
    with suppress(pika.exceptions.ChannelClosedByBroker):
        channel.basic_publish(exchange, key, b"")
        return True
    return False


class TestLoggingIn:
    @pytest.mark.parametrize("entrance", ENTRANCES)
    def test_each_protocol_takes_a_token_as_the_password(
        self, broker, api, channel, certificates, token, entrance
    ):
        target = declare_target(api)
        with enter(entrance, broker, User("ignored", token()), certificates) as publish:
            publish(target, b"paid")
            assert first_body(channel, target) == b"paid"

    @pytest.mark.parametrize("entrance", ENTRANCES)
    def test_each_protocol_refuses_an_expired_token(self, broker, certificates, token, entrance):
        with pytest.raises(Refused):
            enter(entrance, broker, User("ignored", token(lifetime=-5)), certificates).__enter__()

    @pytest.mark.parametrize("entrance", ["amqp", "amqp10", "mqtt", "stomp", "stream"])
    def test_a_token_may_be_large(self, broker, certificates, token, entrance):
        with enter(entrance, broker, User("ignored", token(groups="g" * 4000)), certificates):
            pass

    def test_the_api_takes_a_bearer_token_with_a_tag(self, broker, token):
        answer = with_bearer(broker, token(scope="rabbitmq.tag:monitoring"))
        assert (answer.json()["name"], answer.json()["tags"]) == ("ana", ["monitoring"])
        assert with_bearer(broker, token()).status_code == 401
        assert with_bearer(broker, token(scope="rabbitmq.tag:monitoring"), "users").status_code == 401
        assert with_bearer(broker, token(scope="rabbitmq.tag:monitoring", lifetime=-5)).status_code == 401

    def test_the_preferred_claim_names_the_user(self, api, token, holder, name):
        user = name("u")
        holder(token(user_name=user))
        eventually(lambda: user in [one.get("user") for one in api.read("connections")], True)

    @pytest.mark.parametrize("algorithm", ALGORITHMS)
    def test_algorithms(self, token, admits, keys, algorithm):
        assert admits(token(keys[ALGORITHMS[algorithm]], {"alg": algorithm}))

    @pytest.mark.parametrize(
        ("audience", "is_admitted"),
        [
            ("rabbitmq", True),
            (["x", "rabbitmq"], True),
            ("x", False),
            (None, False),
            (["rabbitmq", "offline"], False),
        ],
    )
    def test_the_audience_must_name_one_resource_server(self, token, admits, keys, audience, is_admitted):
        assert admits(token(keys["RSA"], aud=audience)) == is_admitted

    def test_a_token_needs_its_providers_signature(self, provider, partner, token, admits):
        header, claims, signature = token().split(".")
        assert not admits(f"{header}.{token(sub='eve').split('.')[1]}.{signature}")
        assert not admits(f"{encoded({'alg': 'none', 'kid': 'first'})}.{claims}.")
        assert not admits(token(partner.keys[0]))
        assert not admits(token(partner.keys[0], {"jwk": partner.keys[0].jwk, "jku": f"{partner.url}/keys"}))

    def test_a_public_key_is_no_shared_secret(self, provider, token, admits):
        signed = f"{encoded({'alg': 'HS256', 'kid': 'first'})}.{token().split('.')[1]}"
        signature = hmac.digest(provider.keys[0].public_file.read_bytes(), signed.encode(), "sha256")
        assert not admits(f"{signed}.{encoded(signature)}")

    def test_each_resource_server_has_its_own_provider_and_prefix(self, partner, token, admits):
        assert admits(partner.token(aud="partner", scope="mq/read:*/*"))
        assert not admits(partner.token(aud="partner"))
        assert not admits(token(aud="partner", scope="mq/read:*/*"))

    def test_keys_from_files(self, token, admits, keys):
        assert admits(token(keys["P-256"], {"alg": "ES256"}, aud="offline"))
        assert admits(token(keys["RSA"], {"kid": None}, aud="offline"))
        assert not admits(token(keys["RSA"], {"alg": "RS512"}, aud="offline"))
        assert not admits(token(aud="offline"))

    def test_a_new_key_is_fetched_and_an_old_one_dropped(self, partner, admits, folder):
        old, new = partner.keys[0], Key(folder, "second")
        signed_by = {key: partner.token(key, aud="partner", scope="mq/read:*/*") for key in (old, new)}
        assert admits(signed_by[old])
        partner.keys = [new]
        try:
            assert admits(signed_by[new])
            assert not admits(signed_by[old])
        finally:
            partner.keys = [old]


class TestScopes:
    def test_a_virtual_host_needs_a_scope(self, token, holder, vhost):
        holder(token(scope="rabbitmq.read:%2F/*"))
        holder(token(scope=[f"rabbitmq.write:{vhost[:5]}*/x"]), vhost)
        for scope in "rabbitmq.read:%2F/*", "other.read:*/*", "rabbitmq.tag:administrator":
            with refused_login(530):
                holder(token(scope=scope), vhost)

    def test_a_scope_gives_one_permission_on_the_names_that_it_matches(self, token, holder, name):
        connection = holder(token(scope="rabbitmq.configure:*/mine.* rabbitmq.write:*/amq.direct"))
        assert [may_declare(connection, name(prefix)) for prefix in ("mine", "theirs")] == [True, False]
        assert [may_publish(connection, exchange, "k") for exchange in ("amq.direct", "")] == [True, False]
        queue = connection.channel().queue_declare(name("mine"), exclusive=True).method.queue
        with channel_error(403):
            connection.channel().basic_get(queue)

    def test_a_topic_exchange_needs_a_pattern_for_the_key(self, token, holder):
        connection = holder(token(scope="rabbitmq.write:*/amq.topic/eu.*"))
        assert [may_publish(connection, "amq.topic", key) for key in ("eu.a.b", "us.a")] == [True, False]
        assert not may_publish(holder(token(scope="rabbitmq.write:*/*")), "amq.topic", "eu.a")

    def test_variables(self, token, holder, vhost):
        connection = holder(token(scope="rabbitmq.configure:*/{vhost}-{team}-*", team="red"), vhost)
        assert [may_declare(connection, f"{vhost}-{team}-1") for team in ("red", "blue")] == [True, False]

    @pytest.mark.parametrize(
        ("claims", "tag"),
        [
            ({"scope": "reader"}, "monitoring"),
            ({"roles": ["api://owner"]}, "administrator"),
            ({"roles": {"rabbitmq": ["tag:policymaker"], "other": ["tag:administrator"]}}, "policymaker"),
            ({"realm_access": {"roles": ["rabbitmq.tag:management"]}}, "management"),
            ({"authorization": {"permissions": [{"scopes": ["rabbitmq.tag:monitoring"]}]}}, "monitoring"),
        ],
    )
    def test_aliases_and_other_claims(self, broker, token, claims, tag):
        assert with_bearer(broker, token(**claims)).json()["tags"] == [tag]

    def test_rich_authorization_requests(self, token, holder, name):
        def detail(kind, cluster, queue):
            return {
                "type": kind,
                "locations": [f"cluster:{cluster}/queue:{queue}.*"],
                "actions": ["configure"],
            }

        details = [
            detail("broker", "rabbit*", "a"),
            detail("bank", "rabbitmq", "b"),
            detail("broker", "x", "c"),
        ]
        connection = holder(token(scope=None, authorization_details=details))
        assert [may_declare(connection, name(prefix)) for prefix in "abc"] == [True, False, False]


class TestRenewal:
    def test_a_new_token_brings_its_scopes_and_its_expiry(self, token, holder, name):
        expiry = int(time.time()) + 3
        connection = holder(token(scope="rabbitmq.read:*/*", exp=expiry))
        connection.update_secret(token(), "renewal")
        pump(connection, lambda: time.time() > expiry + 0.5)
        assert may_declare(connection, name())

    @pytest.mark.parametrize("claims", [{"sub": "eve"}, {"aud": "x"}])
    def test_a_bad_token_ends_the_connection(self, token, holder, claims):
        connection = holder(token())
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker):
            connection.update_secret(token(**claims), "renewal")
            pump(connection)

    def test_amqp10_and_streams_renew_too(self, broker, api, token):
        target, expiry = declare_target(api), int(time.time()) + 4
        first, second = User("ana", token(exp=expiry, scope="rabbitmq.read:*/*")), token()
        with native.Loop() as loop:
            stream = native.Connection(loop, broker.host, broker.ports["stream"])
            stream.open(user=first)
            amqp10 = amqp10_client.Connection(broker, first)
            assert amqp10_client.Management(amqp10).call("PUT", "/auth/tokens", second.encode())[0] == 204
            renewal = schema.SaslAuthenticate(1000, "PLAIN", f"\0ana\0{second}".encode())
            stream.sync_request(renewal, resp_schema=schema.SaslAuthenticateResponse)
            amqp10.wait(lambda: time.time() > expiry + 0.5)
            amqp10.put(f"/exchanges/amq.topic/{target}", b"paid")
            stream.put(target, b"paid")
            amqp10.drop()
            stream.close()

    def test_expiry_ends_the_connection(self, broker, token):
        user = User("ignored", token(lifetime=4))
        mqtt = mqtt_client.Client(broker.host, broker.ports["mqtt"], "expiring", user=user)
        amqp10 = amqp10_client.Connection(broker, user)
        with native.Loop() as loop:
            stream = native.Connection(loop, broker.host, broker.ports["stream"])
            stream.open(user=user)
            with amqp10_client.ended("amqp:unauthorized-access"):
                amqp10.wait(lambda: False)
            amqp10.drop()
            assert mqtt.ending() == MAXIMUM_CONNECT_TIME
            eventually(stream.was_closed, True)
            stream.close()


@pytest.mark.usefixtures("leveret_only")
class TestWhereLeveretDoesMore:
    @pytest.mark.parametrize(
        "claims",
        [{"iss": "https://other.example"}, {"iss": None}, {"exp": None}, {"nbf": 4e9}, {"sub": None}],
    )
    def test_the_issuer_the_times_and_the_name_are_checked(self, token, admits, claims):
        assert not admits(token(**claims))

    def test_a_critical_extension_is_refused(self, token, admits):
        assert not admits(token(header={"crit": ["x"], "x": 1}))

    def test_a_certificate_can_hold_the_key(self, token, admits, keys):
        assert admits(token(keys["RSA"], {"kid": "signer"}, aud="offline"))

    @pytest.mark.parametrize("entrance", ["amqp", "amqp10", "mqtt", "stomp", "stream"])
    def test_a_token_may_name_hundreds_of_groups(self, broker, certificates, token, entrance):
        with enter(entrance, broker, User("ignored", token(groups="g" * 11_000)), certificates):
            pass

    def test_expiry_ends_idle_connections_of_amqp091_and_stomp(self, broker, token, holder):
        brief = token(lifetime=4)
        connection, stomp = holder(brief), stomp_clients.Client(broker, user=User("ignored", brief))
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="expired"):
            pump(connection)
        stomp.assert_closed()

    def test_a_renewed_token_outlasts_a_change_of_leader(self, request, broker, token, holder, name):
        if request.config.option.through != "follower":
            pytest.skip("this needs a follower")
        expiry, queues = int(time.time()) + 4, [name("mine"), name("theirs")]
        connection = holder(token(exp=expiry))
        connection.update_secret(token(scope="rabbitmq.configure:*/mine.*"), "renewal")
        broker.leader = "c"
        broker.seat_leader()
        pump(connection, lambda: time.time() > expiry + 0.5)
        assert [may_declare(connection, queue) for queue in queues] == [True, False]

    def test_a_claim_is_no_pattern(self, token, holder, name):
        assert not may_declare(holder(token(sub="*", scope="rabbitmq.configure:*/{sub}")), name())

    def test_unknown_keys_do_not_each_cost_a_fetch(self, provider, token, admits):
        tokens = [token(header={"kid": f"unknown-{number}"}) for number in range(10)]
        before, began = provider.calls["keys"], time.monotonic()
        with ThreadPoolExecutor(10) as threads:
            assert not any(threads.map(admits, tokens))
        assert provider.calls["keys"] - before <= 1 + (time.monotonic() - began) / 2

    def test_a_provider_that_hangs_holds_up_only_who_needs_it(self, provider, token, admits):
        asked, released = threading.Event(), threading.Event()
        provider.faults["keys"] = lambda: (asked.set(), released.wait(PATIENCE), (500, ""))[-1]
        try:
            with ThreadPoolExecutor() as threads:
                waiting = threads.submit(admits, token(header={"kid": "unknown"}))
                assert asked.wait(PATIENCE)
                assert admits(token())
                assert not waiting.result()
        finally:
            provider.faults.clear()
            released.set()
        assert admits(token())

    def test_no_token_reaches_the_log_or_the_audit_trail(self, broker, token, admits):
        tokens = [token(lifetime=-5), token(aud="x"), token(scope=EVERYTHING + " rabbitmq.tag:management")]
        for one in tokens:
            admits(one)
            with_bearer(broker, one)
        told = broker.log() + json.dumps(Api(broker).read("audit"))
        assert not [part for one in tokens for part in one.split(".")[1:] if part[:40] in told]

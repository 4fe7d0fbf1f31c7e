"""LDAP over TLS, with a search for the user's entry."""

import ssl

import pika
import pytest
from directory import GROUPS, PASSWORD, PEOPLE, SERVICE
from listeners import every_listener
from operating import EVERYTHING, Api, User, amqp_url, channel_error, eventually, refused_login

ADVANCED = """
%% As estates have had it since before rabbitmq.conf could hold queries.
[{rabbit, [{auth_backends, [rabbit_auth_backend_ldap, rabbit_auth_backend_internal]}]},
 {rabbitmq_auth_backend_ldap, [
   {servers, ["localhost"]},
   {use_ssl, true},
   {ssl_options, [{cacertfile, "AUTHORITY"}, {verify, verify_peer}, {depth, 1}]},
   {dn_lookup_attribute, "mail"},
   {dn_lookup_base, "PEOPLE"},
   {dn_lookup_bind, {"SERVICE", "PASSWORD"}},
   {other_bind, {"SERVICE", "PASSWORD"}},
   {group_lookup_base, "GROUPS"},
   {vhost_access_query, {in_group_nested, "CN=Clerks,GROUPS", "member", single_level}},
   {tag_queries, [{management, {constant, true}},
                  {policymaker, {in_group, "cn=board,GROUPS"}}]}
 ]}].
"""


def ready(broker):
    eventually(lambda: Api(broker).get("nodes").status_code, 200)
    return broker


class TestLookupBeforeTheBind:
    @pytest.fixture(scope="class")
    def broker(self, class_broker_with, directory, certificates, tmp_path_factory):
        names = {"PEOPLE": PEOPLE, "GROUPS": GROUPS, "SERVICE": SERVICE, "PASSWORD": PASSWORD}
        text = ADVANCED
        for name, value in {**names, "AUTHORITY": str(certificates / "ca.pem")}.items():
            text = text.replace(name, value)
        file = tmp_path_factory.mktemp("ldap") / "advanced.config"
        file.write_text(text)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RABBITMQ_ADVANCED_CONFIG_FILE", str(file))
            return ready(class_broker_with(f"auth_ldap.port = {directory.tls_port}"))

    @pytest.mark.parametrize("name", ["ann", "bob", "tom"])
    def test_the_entry_is_found_by_its_attribute(self, broker, connect, name):
        assert connect(amqp_url(broker, user=User(f"{name}@warren.test", PASSWORD))).is_open
        with refused_login(403):
            connect(amqp_url(broker, user=User(f"{name}@warren.test", "wrong")))

    @pytest.mark.parametrize("name", ["ann", "ann*", "*", "x)(cn=ann", "shared@warren.test"])
    def test_a_name_must_equal_that_of_exactly_one_entry(self, broker, connect, name):
        with refused_login(403):
            connect(amqp_url(broker, user=User(name, PASSWORD)))

    def test_queries_run_as_the_configured_account(self, broker, connect):
        tags = Api(broker, User("ann@warren.test", PASSWORD)).read("whoami")["tags"]
        assert sorted(tags) == ["management", "policymaker"]
        with refused_login(530):
            connect(amqp_url(broker, user=User("eve@warren.test", PASSWORD)))

    def test_an_entry_outside_the_base_cannot_log_in_by_its_dn(self, leveret_only, broker):
        assert Api(broker, User(SERVICE, PASSWORD)).get("whoami").status_code == 401


class TestLookupAfterTheBind:
    @pytest.fixture(scope="class")
    def broker(self, request, class_broker_with, directory, certificates):
        lines = every_listener(request.config.option.port + 25, certificates)
        broker = class_broker_with(
            *(line for line in lines if line.startswith(("ssl_options", "listeners"))),
            "auth_mechanisms.1 = PLAIN",
            "auth_mechanisms.2 = EXTERNAL",
            "ssl_cert_login_from = common_name",
            "auth_backends.1.authn = ldap",
            "auth_backends.1.authz = internal",
            "auth_backends.2 = internal",
            "auth_ldap.servers.1 = localhost",
            f"auth_ldap.port = {directory.port}",
            "auth_ldap.use_starttls = true",
            f"auth_ldap.ssl_options.cacertfile = {certificates / 'ca.pem'}",
            "auth_ldap.ssl_options.verify = verify_peer",
            "auth_ldap.ssl_options.sni = localhost",
            f"auth_ldap.user_bind_pattern = cn=${{username}},{PEOPLE}",
            "auth_ldap.dn_lookup_attribute = cn",
            f"auth_ldap.dn_lookup_base = {PEOPLE}",
            "auth_ldap.other_bind = anon",
            """auth_ldap.queries.tags = [{management, {match, {attribute, "${user_dn}", "mail"}, "^ann@"}}]""",
        )
        for name in ("ann", "client"):
            Api(ready(broker)).write("users", name, json={"password_hash": "", "tags": ""})
            Api(broker).write("permissions", "/", name, json=EVERYTHING | {"configure": "^mine"})
        return broker

    def test_the_directory_checks_the_password_and_the_broker_the_permissions(self, broker, connect):
        channel = connect(amqp_url(broker, user=User("ann", PASSWORD))).channel()
        channel.queue_declare("mine", durable=True)
        with channel_error(403):
            channel.queue_declare("yours", durable=True)
        for user in (User("ann", "wrong"), User("bob", PASSWORD)):
            with refused_login(403):
                connect(amqp_url(broker, user=user))

    def test_the_tags_are_found_with_the_dn_of_the_lookup(self, broker):
        assert Api(broker, User("ann", PASSWORD)).read("whoami")["tags"] == ["management"]
        assert Api(broker, User("client", PASSWORD)).get("whoami").status_code == 401

    def test_a_certificate_needs_no_password(self, broker, certificates):
        context = ssl.create_default_context(cafile=certificates / "ca.pem")
        context.load_cert_chain(certificates / "client.pem", certificates / "client.key")
        parameters = pika.ConnectionParameters(
            broker.host,
            broker.ports["amqp/ssl"],
            credentials=pika.credentials.ExternalCredentials(),
            ssl_options=pika.SSLOptions(context, broker.host),
        )
        with pika.BlockingConnection(parameters) as connection:
            assert connection.channel().queue_declare("mine-too", durable=True).method.queue == "mine-too"


def test_a_server_with_an_untrusted_certificate_gets_no_password(
    broker_with, directory, certificates, connect
):
    broker = broker_with(
        "auth_backends.1 = ldap",
        "auth_ldap.servers.1 = localhost",
        f"auth_ldap.port = {directory.tls_port}",
        "auth_ldap.use_ssl = true",
        f"auth_ldap.ssl_options.cacertfile = {certificates / 'stranger.pem'}",
    )
    with refused_login(403):
        connect(amqp_url(broker, user=User(f"cn=ann,{PEOPLE}", PASSWORD)))

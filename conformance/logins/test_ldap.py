"""LDAP with a pattern for users' names, and with queries in rabbitmq.conf that run as the user."""

import socket

import pytest
from directory import GROUPS, PASSWORD, PEOPLE
from entrances import ENTRANCES, Refused, declare_target, enter, first_body
from operating import Api, User, amqp_url, channel_error, connection_error, pump, refused_login

ANN, BOB, CAT, DAN = (User(name, PASSWORD) for name in ("ann", "bob", "cat", "dan"))

VHOST_ACCESS = """{'and', [
    {exists, "ou=${vhost},ou=vhosts,dc=warren"},
    {'not', {in_group, "cn=banned,GROUPS"}},
    {'or', [{equals, "${vhost}", "/"}, {equals, {attribute, "${user_dn}", "ou"}, "${vhost}"}]}
]}"""
RESOURCE_ACCESS = """{for, [
    {permission, configure, {for, [
        {resource, exchange, {in_group, "cn=admins,GROUPS"}},
        {name, <<"shared">>, {constant, true}},
        {resource, queue, {'or', [
            {match, {string, "${name}"}, {string, "^${username}-"}},
            {match, "${name}", {attribute, "${user_dn}", "description"}}
        ]}}
    ]}},
    {permission, write, {constant, true}},
    {permission, read, {in_group_nested, "cn=payers,GROUPS"}}
]}"""
TOPIC_ACCESS = """{'not', {match, "${routing_key}", "^secret\\\\.${permission}"}}"""
TAGS = """[
    {administrator, {in_group, "cn=admins,GROUPS"}},
    {monitoring, {in_group, "cn=watchers,GROUPS", "uniqueMember"}},
    {policymaker, {in_group, "cn=board,GROUPS"}},
    {impersonator, {'or', [{in_group, "cn=nobody,GROUPS"}, {constant, false}]}}
]"""


@pytest.fixture(scope="module")
def broker(module_broker_with, directory):
    queries = {
        "vhost_access": VHOST_ACCESS,
        "resource_access": RESOURCE_ACCESS,
        "topic_access": TOPIC_ACCESS,
        "tags": TAGS,
    }
    # The first server is down: its port is taken, and nothing listens on it.
    with socket.socket() as down:
        down.bind(("127.0.0.2", directory.port))
        broker = module_broker_with(
            "auth_backends.1 = ldap",
            "auth_backends.2 = internal",
            "auth_ldap.servers.1 = 127.0.0.2",
            "auth_ldap.servers.2 = 127.0.0.1",
            f"auth_ldap.port = {directory.port}",
            f"auth_ldap.user_dn_pattern = cn=${{username}},{PEOPLE}",
            f"auth_ldap.group_lookup_base = {GROUPS}",
            "auth_ldap.log = true",
            *(
                f"auth_ldap.queries.{key} = '''\n{query.replace('GROUPS', GROUPS)}\n'''"
                for key, query in queries.items()
            ),
        )
        for vhost in ("sales", "stock", "unlisted"):
            Api(broker).write("vhosts", vhost)
        yield broker


@pytest.fixture
def channel_of(broker, connect):
    def open_channel(user, vhost="/"):
        channel = connect(amqp_url(broker, vhost, user)).channel()
        channel.confirm_delivery()
        return channel

    return open_channel


@pytest.mark.parametrize("entrance", ENTRANCES)
def test_every_protocol_takes_the_right_password_only(broker, api, channel, certificates, entrance):
    target = declare_target(api)
    with enter(entrance, broker, ANN, certificates) as publish:
        publish(target, b"hello")
        assert first_body(channel, target) == b"hello"
    with pytest.raises(Refused), enter(entrance, broker, User("ann", "wrong"), certificates):
        pass


@pytest.mark.parametrize("user", [User("ann", ""), User("nobody", PASSWORD), User("eve", PASSWORD)])
def test_an_empty_password_or_a_name_without_an_entry_is_refused(channel_of, user):
    with refused_login(403):
        channel_of(user)


@pytest.mark.parametrize(("user", "vhost"), [(ANN, "sales"), (ANN, "stock"), (BOB, "sales"), (DAN, "/")])
def test_a_virtual_host_opens_if_its_query_holds(channel_of, user, vhost):
    assert channel_of(user, vhost).is_open


@pytest.mark.parametrize(("user", "vhost"), [(ANN, "unlisted"), (BOB, "stock"), (CAT, "/"), (DAN, "sales")])
def test_any_other_virtual_host_is_refused(channel_of, user, vhost):
    with refused_login(530):
        channel_of(user, vhost)


def test_for_chooses_by_permission_resource_and_name(channel_of):
    channel_of(ANN).exchange_declare("orders")
    channel_of(BOB).queue_declare("shared", durable=True)
    with channel_error(403):
        channel_of(BOB).exchange_declare("bob-orders")


def test_a_name_is_matched_against_a_pattern_or_the_values_of_an_attribute(channel_of):
    for user, queue in [(BOB, "bob-1"), (ANN, "blue-1"), (ANN, "green-1")]:
        assert channel_of(user).queue_declare(queue, durable=True).method.queue == queue
    for user, queue in [(BOB, "ann-1"), (BOB, "blue-2"), (ANN, "red-1")]:
        with channel_error(403):
            channel_of(user).queue_declare(queue, durable=True)


def test_nested_groups_are_followed_through_a_cycle(channel_of):
    channel_of(DAN).queue_declare("dan-1", durable=True)
    assert channel_of(BOB).basic_get("dan-1") == (None, None, None)
    with channel_error(403):
        channel_of(DAN).basic_get("dan-1")


def test_the_topic_query_sees_the_routing_key_and_the_permission(channel_of):
    channel = channel_of(ANN)
    channel.queue_declare("ann-topics", durable=True)
    channel.queue_bind("ann-topics", "amq.topic", "secret.write")
    channel.basic_publish("amq.topic", "secret.read", b"")
    with channel_error(403):
        channel.basic_publish("amq.topic", "secret.write", b"")
    with channel_error(403):
        channel_of(ANN).queue_bind("ann-topics", "amq.topic", "secret.read")


def test_tags_come_from_the_groups_that_the_user_can_see(broker):
    assert Api(broker, ANN).read("whoami")["tags"] == ["administrator"]
    assert Api(broker, BOB).read("whoami")["tags"] == ["monitoring"]
    assert Api(broker, BOB).get("users").status_code == 401
    assert Api(broker, DAN).get("whoami").status_code == 401


def test_logins_are_refused_while_the_server_is_down_and_go_on_after(broker, directory, connect, channel_of):
    assert channel_of(ANN).is_open
    directory.stop()
    try:
        assert connect().is_open
        with refused_login(403):
            channel_of(ANN)
    finally:
        directory.start()
    assert channel_of(ANN).is_open


def test_a_name_is_one_value_of_the_dn(leveret_only, channel_of):
    channel = channel_of(User("Hare, Tom", PASSWORD))
    channel.queue_declare("shared", durable=True)
    assert channel.basic_get("shared") == (None, None, None)
    with refused_login(403):
        channel_of(User("eve,ou=retired", PASSWORD))


def test_the_log_has_the_decisions_and_no_password(leveret_only, broker, channel_of):
    channel_of(ANN)
    log = "".join(node.log() for node in getattr(broker, "nodes", [broker]))
    assert "LDAP decision" in log
    assert PASSWORD not in log


def test_a_client_whose_password_the_queries_need_logs_in_again_with_a_new_leader(
    request, broker, channel_of
):
    if request.config.option.through != "follower":
        pytest.skip("it needs a cluster")
    connection = channel_of(ANN).connection
    broker.leader = "c"
    broker.seat_leader()
    with connection_error(320):
        pump(connection)
    assert channel_of(ANN).is_open
    files = [file for node in broker.nodes for file in node.data_dir.rglob("*") if file.is_file()]
    assert not any(PASSWORD.encode() in file.read_bytes() for file in files)

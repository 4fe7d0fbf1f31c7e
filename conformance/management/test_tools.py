"""rabbitmq-diagnostics, -plugins, -queues and -upgrade, as images, charts and the Cluster Operator run them."""

import json
import re
import socket

import pytest
from operating import amqp_url, connection_error, ctl, eventually, pump


def says(broker, tool, *args):
    result = broker.tool(tool, *args)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def as_json(broker, tool, *args):
    return json.loads(says(broker, tool, *args, "--formatter", "json"))


def takes_connections(broker):
    with socket.socket() as probe:
        return probe.connect_ex((broker.host, broker.port)) == 0


@pytest.mark.parametrize(
    "check",
    [
        "ping",
        "is_running",
        "check_running",
        "check_local_alarms",
        "check_port_connectivity",
        "check_certificate_expiration --within 2 --unit weeks",
        "check_if_metadata_store_is_initialized_with_data",
        "check_for_quorum_queues_without_an_elected_leader --across-all-vhosts .*",
    ],
)
def test_probe_passes(broker, check):
    says(broker, "diagnostics", "-q", *check.split())


def test_listeners_and_alarms_are_listed(broker):
    line = f"Interface: {broker.host}, port: {broker.port}, protocol: amqp, purpose: "
    assert line in says(broker, "diagnostics", "listeners")
    listeners = as_json(broker, "diagnostics", "listeners")["listeners"]
    assert {("amqp", broker.port), ("http", broker.http_port)} <= {(it["protocol"], it["port"]) for it in listeners}
    alarms = as_json(broker, "diagnostics", "alarms")
    assert (alarms["result"], alarms["alarms"]) == ("ok", [])


def test_version_and_memory_are_reported(broker):
    assert re.fullmatch(r"4\.\d+\.\d+\n", says(broker, "diagnostics", "-q", "server_version"))
    breakdown = says(broker, "diagnostics", "memory_breakdown", "--unit", "mb")
    assert re.search(r"^other_system: [\d.]+ mb \([\d.]+%\)$", breakdown, re.M)
    assert as_json(broker, "diagnostics", "memory_breakdown")["other_system"]["bytes"] > 0


def test_enabled_plugin_is_listed(broker):
    says(broker, "plugins", "enable", "rabbitmq_management", "rabbitmq_event_exchange")
    enabled = says(broker, "plugins", "list", "-E", "-m").split()
    assert {"rabbitmq_management", "rabbitmq_event_exchange"} <= set(enabled)
    listing = says(broker, "plugins", "list", "^rabbitmq_(event|stomp)")
    assert re.findall(r"^\[..] \w+", listing, re.M) == ["[E*] rabbitmq_event_exchange", "[  ] rabbitmq_stomp"]
    says(broker, "plugins", "is_enabled", "rabbitmq_management", "rabbitmq_event_exchange")
    assert broker.tool("plugins", "is_enabled", "rabbitmq_management", "rabbitmq_stomp").returncode == 69


def test_unknown_plugin_is_refused_and_changes_nothing(broker):
    before = says(broker, "plugins", "list", "--enabled", "--minimal")
    for command, code in (("enable", 70), ("set", 65)):
        result = broker.tool("plugins", command, "rabbitmq_shovel", "no_such_plugin")
        assert result.returncode == code and "no_such_plugin" in result.stderr
    assert says(broker, "plugins", "list", "--enabled", "--minimal") == before
    assert broker.tool("plugins", "enable").returncode == 64


def test_offline_change_edits_only_the_file(broker):
    listed = lambda: says(broker, "plugins", "-q", "list", "--enabled", "--minimal").split()  # noqa: E731
    assert "Offline change" in says(broker, "plugins", "enable", "--offline", "rabbitmq_web_stomp")
    try:
        assert "rabbitmq_web_stomp" in listed()
        assert broker.tool("plugins", "is_enabled", "rabbitmq_web_stomp").returncode == 69
    finally:
        says(broker, "plugins", "disable", "--offline", "rabbitmq_stomp")
    assert "rabbitmq_web_stomp" not in listed()


def test_quorum_queue_has_a_leader_and_nothing_to_move(broker, vhost, ch):
    ch.queue_declare("quorum", durable=True, arguments={"x-queue-type": "quorum"})
    ch.queue_declare("classic", durable=True)
    members = as_json(broker, "queues", "quorum_status", "-p", vhost, "quorum")
    (leader,) = (member for member in members if member["Raft State"] == "leader")
    assert leader["Membership"] == "voter"
    assert broker.tool("queues", "quorum_status", "-p", vhost, "missing").returncode == 65
    assert broker.tool("queues", "quorum_status", "-p", vhost, "classic").returncode == 69
    says(broker, "queues", "check_if_node_is_quorum_critical")
    says(broker, "queues", "rebalance", "all")
    says(broker, "queues", "grow", leader["Node Name"], "all")
    assert broker.tool("queues", "grow", "rabbit@stranger", "all").returncode == 64
    says(broker, "upgrade", "post_upgrade")


def test_target_size_is_reached(broker):
    says(broker, "upgrade", "has_reached_target_cluster_size")
    assert ctl(broker, "eval", "rabbit_nodes:reached_target_cluster_size().") == "true\n"


def test_drain_closes_clients_and_refuses_new_ones_until_revive(broker, vhost, connect):
    connection = connect(amqp_url(broker, vhost))
    says(broker, "upgrade", "await_online_quorum_plus_one", "-t", "604800")
    try:
        says(broker, "upgrade", "drain", "-t", "604800")
        with connection_error(320, "maintenance"):
            pump(connection)
        assert not takes_connections(broker)
        says(broker, "diagnostics", "ping")
    finally:
        says(broker, "upgrade", "revive")
    eventually(lambda: takes_connections(broker), True)
    connect(amqp_url(broker, vhost)).channel().queue_declare("")

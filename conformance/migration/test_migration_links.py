"""Taking over the shovels and the federation that RabbitMQ runs."""

import signal

import pytest
from migrating import Migration, Side
from operating import eventually

DISABLE = "rabbitmq-plugins disable"
NEVER = {"resource-cleanup-mode": "never"}


@pytest.fixture
def upstream(broker, name):
    """A virtual host with the exchange `pay`."""
    side = Side(broker, name("v"))
    side.api.write("vhosts", side.vhost)
    side.api.write(
        "permissions", side.vhost, "guest", json=dict.fromkeys(("configure", "write", "read"), ".*")
    )
    side.channel().declare_exchange("pay", "fanout", durable=True)
    yield side
    side.leave()
    side.api.delete("vhosts", side.vhost)


def set_link(side, component, name, value):
    side.api.write("parameters", component, side.vhost, name, json={"value": value})


def set_upstream(old, upstream, keys, name="far"):
    uri = f"amqp://guest:guest@{upstream.broker.host}:{upstream.broker.port}/{upstream.vhost}"
    set_link(old, "federation-upstream", name, {"uri": uri} | keys)


def federate(old, upstream):
    channel = old.channel()
    channel.declare_exchange("pay", "fanout", durable=True)
    channel.declare("work")
    channel.bind("work", "pay")
    old.leave()
    set_upstream(old, upstream, NEVER)
    policy = {"pattern": "^pay$", "apply-to": "exchanges", "definition": {"federation-upstream": "far"}}
    old.api.write("policies", old.vhost, "federate", json=policy)


def plugins_of(side):
    return [it["name"] for it in side.api.read("nodes")[0]["applications"]]


def test_leveret_goes_on_with_the_upstream_queue_of_a_rabbitmq_that_has_its_default_name(
    request, broker_with, old, upstream, tmp_path
):
    federate(old, upstream)
    eventually(lambda: len(upstream.api.read("exchanges", upstream.vhost, "pay", "bindings", "source")), 1)
    eventually(lambda: [it["consumers"] for it in upstream.api.read("queues", upstream.vhost)], [1])
    new = Side(broker_with(), old.vhost)
    run = Migration(request.config.option.broker, old, new, (), tmp_path / "run.log")
    try:
        run.until(f"{DISABLE} rabbitmq_federation").process.send_signal(signal.SIGSTOP)
        old.broker.tool("plugins", "disable", "rabbitmq_federation").check_returncode()
        assert upstream.channel().publish("pay", "", b"meanwhile")
        run.process.send_signal(signal.SIGCONT)
        run.ends_with(0)
    finally:
        run.kill()
        old.broker.tool("plugins", "enable", "rabbitmq_federation").check_returncode()
        # RabbitMQ lists its plugins with its statistics, a little later.
        eventually(lambda: "rabbitmq_federation" in plugins_of(old), True)
    eventually(lambda: new.ready("work"), 1)
    assert len(upstream.api.read("queues", upstream.vhost)) == 1


def test_a_leveret_with_another_name_is_refused(broker_with, old, upstream, migrate):
    federate(old, upstream)
    named = broker_with("cluster_name = east")
    assert "Set `cluster_name = " in migrate("--data-dir", named.data_dir).ends_with(2)
    assert not Side(named, old.vhost).api.exists("vhosts", old.vhost)


def test_a_link_that_waits_is_checked_before_its_plugin_is_disabled(old, new, upstream, migrate):
    refused = NEVER | {"prefetch-count": -1}
    set_upstream(old, upstream, refused)
    for arguments in (["--dry-run"], []):
        assert "prefetch-count" in migrate(*arguments).ends_with(2)
    assert not new.api.exists("vhosts", new.vhost)

    set_upstream(old, upstream, NEVER)
    run = migrate().until(DISABLE)
    set_upstream(old, upstream, refused, "later")
    run.until("you to correct a link")


def test_federation_is_not_to_be_disabled_while_rabbitmq_would_delete_its_queues(old, upstream, migrate):
    set_upstream(old, upstream, {})
    set_link(
        old, "federation-upstream-set", "sites", [{"upstream": "far", "resource-cleanup-mode": "default"}]
    )
    run = migrate().until("Waiting for resource-cleanup-mode")
    set_upstream(old, upstream, NEVER)
    run.until(f"`never` on federation-upstream-set 'sites' in '{old.vhost}'. Set it while")
    assert DISABLE not in run.output()
    set_link(old, "federation-upstream-set", "sites", [{"upstream": "far"}])
    run.until(DISABLE)


def shovel_within(old):
    uri = f"amqp:///{old.vhost}"
    set_link(old, "shovel", "on", {"src-uri": uri, "src-queue": "in", "dest-uri": uri, "dest-queue": "out"})
    eventually(lambda: old.api.get("queues", old.vhost, "in").json().get("consumers"), 1)


def test_a_local_shovel_is_to_be_stopped_once_the_clients_have_left(old, new, migrate):
    shovel_within(old)
    channel = old.channel()
    run = migrate().until("shovels to pass on the last messages")
    channel.put("in", "a")
    assert "you to delete" not in run.output()
    old.leave()
    run.until("you to delete in RabbitMQ: shovel 'on'")
    old.api.delete("parameters", "shovel", old.vhost, "on")
    run.ends_with(0)
    assert new.ready("out") == 1 and new.api.exists("parameters", "shovel", new.vhost, "on")


def test_until_empty_ends_although_a_shovel_consumes(old, migrate):
    shovel_within(old)
    assert "Still connected to RabbitMQ: Shovel on" in migrate("--until-empty").ends_with(0, 60)


def test_a_shovel_that_names_its_own_rabbitmq_is_left_for_the_operator(old, new, migrate):
    uri = f"amqp://guest:guest@localhost:{old.broker.port}/{old.vhost}"
    set_link(old, "shovel", "on", {"src-uri": uri, "src-queue": "in", "dest-uri": uri, "dest-queue": "out"})
    run = migrate().until("you to delete in RabbitMQ: shovel 'on'")
    assert "it names RabbitMQ by its address" in run.output()
    old.api.delete("parameters", "shovel", old.vhost, "on")
    run.ends_with(0)
    assert not new.api.exists("parameters", "shovel", new.vhost, "on")

    set_link(new, "shovel", "back", {"src-uri": f"amqp:///{new.vhost}", "src-queue": "in", "dest-uri": uri})
    assert "moved straight back" in migrate("--dry-run").ends_with(0)

"""The report, the definitions, and reaching RabbitMQ."""

import pytest
from migrating import Side
from operating import EVERYTHING, Api, User, eventually

PASSWORD = "s3/cr%et#@"


@pytest.fixture
def operator(old, new, name):
    """An administrator whom only RabbitMQ knows."""
    user = User(name("u"), PASSWORD)
    old.api.write("users", user.name, json={"password": user.password, "tags": "administrator"})
    old.api.write("permissions", old.vhost, user.name, json=EVERYTHING)
    yield user
    for side in (old, new):
        side.api.delete("users", user.name)


def exported(side):
    return {
        key: sorted(it, key=str) for key, it in side.api.read("definitions").items() if isinstance(it, list)
    }


def shovel(old, name, source_uri):
    value = {
        "src-uri": source_uri,
        "src-queue": name,
        "dest-uri": f"amqp:///{old.vhost}",
        "dest-queue": "work",
    }
    old.api.write("parameters", "shovel", old.vhost, name, json={"value": value})


def test_a_dry_run_changes_nothing_and_a_run_changes_no_definition_of_rabbitmq(old, new, migrate, operator):
    channel = old.channel()
    channel.declare_exchange("inner", "fanout", durable=True, internal=True)
    channel.declare("work", {"x-message-ttl": 3_600_000})
    channel.bind("work", "inner")
    channel.put("work", "a", "b")
    old.api.set_policy(old.vhost, "short", "^work$", {"max-length": 100})
    eventually(lambda: old.api.read("queues", old.vhost, "work"), {"messages": 2})
    old.leave()
    before = exported(old), exported(new)

    report = migrate("--dry-run").ends_with(0)
    assert "1 policy, 1 exchange, 1 queue, 1 binding" in report and "time to live starts again" in report
    assert (exported(old), exported(new), old.ready("work")) == (*before, 2)

    assert "The counts agree: 2 messages" in migrate().ends_with(0)
    assert exported(old) == before[0]
    api = Api(new.broker, operator)
    assert api.read("exchanges", new.vhost, "inner")["internal"]
    assert [it["destination"] for it in api.read("exchanges", new.vhost, "inner", "bindings", "source")] == [
        "work"
    ]
    assert api.read("queues", new.vhost, "work")["policy"] == "short"


def test_a_new_leveret_takes_all_through_its_socket(broker_with, old, migrate, operator):
    channel, fresh = old.channel(), broker_with()
    channel.declare("work")
    channel.put("work", "a")
    old.leave()
    assert "keeps its own" not in migrate("--data-dir", fresh.data_dir, is_whole=True).ends_with(0)
    assert Api(fresh, operator).read("users", "guest") == old.api.read("users", "guest")
    assert Side(fresh, old.vhost).ready("work") == 1


def test_a_second_run_undoes_no_change_in_leveret(old, new, migrate, operator):
    old.api.set_policy(old.vhost, "short", "^work$", {"max-length": 100})
    migrate().ends_with(0)
    new.api.set_policy(new.vhost, "short", "^work$", {"max-length": 5})
    new.api.write("users", operator.name, json={"password": "changed", "tags": "administrator"})
    assert "Leveret keeps its own" in migrate().ends_with(0)
    api = Api(new.broker, User(operator.name, "changed"))
    assert api.read("policies", new.vhost, "short")["definition"] == {"max-length": 5}


def test_a_link_that_both_brokers_would_run_is_not_imported(old, new, migrate):
    shovel(old, "inbound", f"amqp://nobody:hidden@{new.broker.host}:{new.broker.port}/{old.vhost}")
    run = migrate().until("rabbitmq-plugins disable rabbitmq_shovel")
    assert not new.api.exists("parameters", "shovel", new.vhost, "inbound")
    assert "hidden" not in run.output()


def test_only_chosen_queues_lose_their_messages(old, new, migrate):
    channel = old.channel()
    for queue in ("orders", "logs"):
        channel.declare(queue)
        channel.put(queue, "a")
    eventually(lambda: old.api.read("queues", old.vhost, "logs"), {"messages": 1})
    old.leave()
    assert "matches none" in migrate("--queues", "^odrers$").ends_with(2)
    assert not new.api.exists("vhosts", new.vhost)
    output = migrate("--queues", "^ord").ends_with(0)
    assert "none is left in RabbitMQ" not in output and "in other queues: 'logs'" in output
    assert [side.ready(queue) for side in (old, new) for queue in ("orders", "logs")] == [0, 1, 1, 0]


def test_over_tls_with_a_password_that_is_never_shown(old, new, migrate, operator, certificates):
    channel = old.channel()
    channel.declare("work")
    channel.put("work", "a")
    old.leave()
    url = old.broker.https_url.replace("//", f"//{operator.name}@")
    trust, secret = ("--source-ca-cert-file", certificates / "ca.pem"), {"LEVERET_SOURCE_PASSWORD": PASSWORD}
    assert "LEVERET_SOURCE_PASSWORD" in migrate(*trust, url=url).ends_with(2)
    assert "certificate" in migrate(url=url, environment=secret).ends_with(2)
    assert "refused access" in migrate(
        *trust, url=url, environment={"LEVERET_SOURCE_PASSWORD": "no"}
    ).ends_with(2)
    output = migrate(*trust, url=url, environment=secret).ends_with(0)
    assert "amqps://" in output and "s3" not in output.replace(old.vhost, "")
    assert new.ready("work") == 1


def test_the_wrong_broker_is_refused_before_anything_changes(old, new, migrate):
    old.channel().declare("work")
    assert "is not a RabbitMQ" in migrate(url=new.broker.http_url).ends_with(2)
    assert "--vhost" in migrate("--amqp", f"amqp://{new.broker.host}:{new.broker.port}").ends_with(2)
    assert not new.api.exists("vhosts", new.vhost)


def test_only_an_administrator_may_store_messages(broker, api, make_user):
    user = Api(broker, make_user("/", "policymaker,monitoring"))
    assert user.post("migration", "/", "in use", data=b"\x82\x04\x80").status_code == 401
    assert api.post("migration", "/", "in use", data=b"\xff nonsense").status_code == 400

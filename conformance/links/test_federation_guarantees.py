"""What a downstream Leveret promises beyond RabbitMQ."""

import json
import time

import pytest
from federating import (
    await_bindings,
    await_running,
    federate,
    link_exchange,
    links,
    names_of,
    publish,
    receive_until,
    set_upstream,
    subscribe,
    upstream_bindings,
)
from operating import PATIENCE, Api, User, assert_like, ctl, drain, eventually

pytestmark = pytest.mark.usefixtures("leveret_only")

NUMBERS = [str(number) for number in range(30)]


def cut(near, relay):
    relay.cut()
    eventually(lambda: links(near), [{"status": "error"}])


def test_what_waits_upstream_is_fetched_before_its_queue_is_deleted(near, far, relay):
    link_exchange(near, far, "k", uri=far.uri(port=relay.port), prefetch_count=4)
    cut(near, relay)
    publish(far, "k", *NUMBERS)
    near.api.delete("policies", near.vhost, "federated")
    eventually(lambda: links(near), [])
    relay.restore()
    assert receive_until(near, NUMBERS[-1]) == NUMBERS
    eventually(lambda: (names_of(far, "queues"), names_of(far, "exchanges")), ([], []))


def test_a_policy_that_comes_back_keeps_its_queue(near, far, relay):
    link_exchange(near, far, "k", uri=far.uri(port=relay.port))
    cut(near, relay)
    near.api.delete("policies", near.vhost, "federated")
    eventually(lambda: links(near), [])
    publish(far, "k", "meanwhile")
    federate(near, "^x$", "exchanges")
    eventually(lambda: links(near), [{"status": "error"}])
    relay.restore()
    await_running(near)
    publish(far, "k", "afterwards")
    assert receive_until(near, "afterwards") == ["meanwhile", "afterwards"]


def test_changing_the_policy_or_the_upstream_loses_and_doubles_nothing(near, far):
    link_exchange(near, far, "k")
    for index, number in enumerate(NUMBERS):
        if index % 3 == 0:
            set_upstream(near, far.uri(), prefetch_count=index + 1, message_ttl=600_000 + index)
            federate(near, f"^x{{1,{index + 1}}}$", "exchanges", {"federation-upstream": "up"})
        publish(far, "k", number)
    assert receive_until(near, NUMBERS[-1]) == NUMBERS


def test_switching_the_policy_between_two_names_of_an_upstream_loses_nothing(near, far):
    link_exchange(near, far, "k")
    set_upstream(near, far.uri(), "other")
    for index, number in enumerate(NUMBERS):
        if index % 5 == 0:
            federate(near, "^x$", "exchanges", {"federation-upstream": ["up", "other"][index // 5 % 2]})
        publish(far, "k", number)
        time.sleep(0.05)
    assert set(receive_until(near, NUMBERS[-1])) == set(NUMBERS)


def test_a_history_is_not_repeated_when_the_link_connects_again(near, far, relay, both_leveret):
    subscribe(near, "k", kind="x-recent-history")
    set_upstream(near, far.uri(port=relay.port))
    federate(near, "^x$", "exchanges")
    await_running(near)
    publish(far, "k", "1")
    assert receive_until(near, "1") == ["1"]
    cut(near, relay)
    relay.restore()
    await_running(near)
    publish(far, "k", "2")
    assert receive_until(near, "2") == ["2"]


def test_a_federated_queue_is_not_made_to_overflow(near, far):
    near.ch.queue_declare("q", durable=True, arguments={"x-max-length": 3})
    far.ch.queue_declare("q", durable=True)
    publish(far, "q", *NUMBERS, exchange="")
    set_upstream(near, far.uri())
    federate(near, "^q$", "queues")
    channel, received = near.channel(), []
    channel.basic_qos(prefetch_count=1)
    for method, _, body in channel.consume("q", inactivity_timeout=PATIENCE):
        received.append(body and body.decode())
        if received[-1] in (None, NUMBERS[-1]):
            break
        channel.basic_ack(method.delivery_tag)
    assert received == NUMBERS


def test_renaming_an_upstream_keeps_the_queue_that_both_names_share(near, far):
    link_exchange(near, far, "k")
    set_upstream(near, far.uri(), "renamed")
    await_running(near, 2)
    near.api.delete("parameters", "federation-upstream", near.vhost, "up")
    await_running(near, 1)
    eventually(lambda: len(far.api.read("vhosts", far.vhost, "connections")), 1)
    publish(far, "k", "still linked")
    assert receive_until(near, "still linked") == ["still linked"]


def test_a_link_that_was_cut_between_its_two_internal_exchanges_tidies_up(near, far, relay):
    link_exchange(near, far, "k", uri=far.uri(port=relay.port))
    (queue,), (binding,) = names_of(far, "queues"), upstream_bindings(far)
    cut(near, relay)
    (other,) = {f"{queue} A", f"{queue} B"} - {binding["destination"]}
    far.ch.exchange_declare(other, "fanout", durable=True, internal=True)
    far.ch.exchange_bind(other, "x", "stale")
    relay.restore()
    await_running(near)
    await_bindings(far, "k")
    publish(far, "k", "once")
    assert receive_until(near, "once") == ["once"]


def test_names_too_long_for_the_upstream_queue_are_shortened(near, far):
    exchange = "x" * 250
    near.ch.exchange_declare(exchange, "fanout")
    near.ch.queue_declare("q", durable=True)
    near.ch.queue_bind("q", exchange, "")
    set_upstream(near, far.uri())
    federate(near, "^x", "exchanges")
    await_bindings(far, "", exchange=exchange)
    publish(far, "", "long way", exchange=exchange)
    assert receive_until(near, "long way") == ["long way"]


def test_a_full_queue_blocks_the_link_and_its_backlog_shows(near, far):
    near.ch.queue_declare(
        "small", durable=True, arguments={"x-max-length": 2, "x-overflow": "reject-publish"}
    )
    link_exchange(near, far, "other", prefetch_count=4)
    near.ch.queue_bind("small", "x", "k")
    await_bindings(far, "k", "other")
    publish(far, "k", *NUMBERS[:10])
    eventually(lambda: links(near), [{"is_blocked": True, "forwarded": 2, "pending": 4, "backlog": 4}])
    (finding,) = [it for it in near.api.read("attention", near.vhost) if it["kind"] == "link_blocked"]
    assert_like(finding, {"name": "x", "link": "exchange", "upstream": "up", "messages": 8})
    got = []
    near.ch.basic_consume("small", lambda *message: got.append(message[-1].decode()), auto_ack=True)
    eventually(lambda: near.ch.connection.process_data_events() or got, NUMBERS[:10])


def test_no_password_is_shown(near, far, make_user):
    link_exchange(near, far, "k")
    set_upstream(near, far.uri(User("nobody", "hush-hush")) + "?password=hush-hush")
    (down,) = eventually(lambda: links(near), [{"status": "error"}])
    findings = near.api.read("attention", near.vhost)
    assert "link_down" in [it["kind"] for it in findings]
    refusals = [
        near.api.put("parameters", "federation-upstream", near.vhost, "bad", json={"value": value}).text
        for value in ({"uri": "amqp://me:hush-hush@host:port"}, {"uri": "amqp://", "max-hops": far.uri()})
    ]
    policymaker = Api(near.broker, make_user(near.vhost, tags="policymaker"))
    parameters = policymaker.read("parameters", "federation-upstream", near.vhost)
    shown = [down, findings, refusals, parameters, near.api.read("audit"), near.broker.log()]
    shown.append(ctl(near.broker, "federation_status"))
    assert "hush-hush" not in json.dumps(shown)
    assert "guest:guest" not in json.dumps(shown)


def test_a_message_without_room_for_its_header_waits_and_other_keys_go_on(near, far):
    link_exchange(near, far, "k", "other")
    publish(far, "k", "too large", headers={"filler": "x" * 131_000})
    publish(far, "k", "behind it")
    publish(far, "other", "small")
    assert receive_until(near, "small") == ["small"]
    (status,) = eventually(lambda: links(near), [{"status": "running", "pending": 2}])
    assert "do not fit frame_max" in status["error"]


def test_metrics(request, broker_with, make_site):
    if request.config.option.through == "follower":
        pytest.skip("only the leader reports on links")
    port = request.config.option.port + 10008
    own = broker_with("prometheus.tcp.ip = 127.0.0.1", f"prometheus.tcp.port = {port}")
    near, beside = make_site(own), make_site(own)
    link_exchange(near, beside, "k", uri=f"amqp:///{beside.vhost}")
    set_upstream(near, "amqp:///missing", "broken")
    publish(beside, "k", "1", "2")
    labels = f'{{vhost="{near.vhost}",type="exchange",link="x",upstream="up",source="x"}}'
    expected = {
        'rabbitmq_federation_links{status="running"} 1',
        'rabbitmq_federation_links{status="error"} 1',
        'rabbitmq_shovel_dynamic{status="running"} 0',
        f"leveret_link_up{labels} 1",
        f"leveret_link_forwarded_total{labels} 2",
        f'leveret_findings{{kind="link_down",severity="warning",vhost="{near.vhost}",link="x"}} 1',
    }
    url = f"http://127.0.0.1:{port}/metrics/per-object"
    eventually(lambda: expected - set(near.api.send("GET", url).text.splitlines()), set())


def test_the_upstream_user_needs_only_the_permissions_that_the_manual_names(near, far, name):
    user = User(name("u"), "s3cret")
    far.ch.exchange_declare("x", "topic", durable=True)
    far.api.write("users", user.name, json={"password": user.password, "tags": ""})
    rights = {"configure": "^federation: ", "write": "^federation: ", "read": "^(federation: |x$)"}
    far.api.write("permissions", far.vhost, user.name, json=rights)
    link_exchange(near, far, "k", uri=far.uri(user))
    publish(far, "k", "allowed")
    assert receive_until(near, "allowed") == ["allowed"]


def test_links_move_to_a_new_leader(near, far, broker):
    if not hasattr(broker, "nodes"):
        pytest.skip("it takes --through")
    link_exchange(near, far, "k")
    for number, leader in enumerate(("c", broker.leader)):
        ctl(broker, "transfer_leadership", leader)
        publish(far, "k", str(number))
        eventually(
            lambda: near.api.get("federation-links", near.vhost).json(), [{"node": f"leveret@{leader}"}]
        )
        near.close()
        assert receive_until(near, str(number)) == [str(number)]
    assert drain(near.ch, "q") == []

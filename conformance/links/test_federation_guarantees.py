"""What a downstream Leveret promises beyond RabbitMQ."""

import json
import threading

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
    upstream_bindings,
)
from operating import Api, User, assert_like, ctl, depth, drain, eventually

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
    exchange = "x" + "é" * 120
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


@pytest.mark.usefixtures("both_leveret")
def test_cuts_under_traffic_lose_and_double_nothing(near, far, relay):
    link_exchange(near, far, "k", uri=far.uri(port=relay.port), reconnect_delay=0)
    sent, is_over = [], threading.Event()

    def keep_publishing():
        while not is_over.is_set():
            sent.append(str(len(sent)))
            publish(far, "k", sent[-1])

    publisher = threading.Thread(target=keep_publishing)
    publisher.start()
    try:
        for _ in range(8):
            before = depth(near.ch, "q")
            eventually(lambda before=before: depth(near.ch, "q") > before, True)
            relay.cut()
            relay.restore()
    finally:
        is_over.set()
        publisher.join()
    assert receive_until(near, sent[-1]) == sent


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

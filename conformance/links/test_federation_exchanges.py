"""Federated exchanges. `near` is the downstream."""

import pytest
from federating import (
    await_bindings,
    await_running,
    federate,
    link_exchange,
    links,
    names_of,
    publish,
    receive,
    receive_until,
    set_upstream,
    subscribe,
    upstream_bindings,
)
from operating import assert_like, depth, drain, eventually


def test_matching_messages_come_with_their_properties_and_their_origin(near, far):
    link_exchange(near, far, "paid.*")
    publish(far, "unpaid.1", "unwanted")
    publish(far, "paid.1", "wanted", message_id="m", user_id="guest", headers={"own": 1})
    method, properties, body = receive(near)
    assert (method.exchange, method.routing_key, body) == ("x", "paid.1", b"wanted")
    assert (properties.message_id, properties.delivery_mode, properties.user_id) == ("m", 2, None)
    origin = {
        "uri": f"amqp://{far.broker.host}:{far.broker.port}/{far.vhost}",
        "exchange": "x",
        "redelivered": False,
        "cluster-name": "far",
        "vhost": far.vhost,
    }
    assert properties.headers == {"own": 1, "x-received-from": [origin]}


def test_what_the_downstream_declares_on_its_upstream(near, far):
    link_exchange(near, far, "k", expires=600_000, message_ttl=300_000, max_hops=3, queue_type="quorum")
    queue = f"federation: x -> near:{near.vhost}:x"
    assert names_of(far, "queues") == [queue]
    arguments = {"x-expires": 600_000, "x-message-ttl": 300_000, "x-internal-purpose": "federation"}
    assert_like(
        far.api.read("queues", far.vhost, queue), {"durable": True, "type": "quorum", "arguments": arguments}
    )
    assert_like(far.api.read("exchanges", far.vhost, "x"), {"type": "topic", "durable": True})
    (binding,) = upstream_bindings(far)
    assert binding["destination"] in (f"{queue} A", f"{queue} B")
    assert_like(
        binding["arguments"], {"x-bound-from": [{"cluster-name": "near", "vhost": near.vhost, "hops": 3}]}
    )
    arguments = {"x-max-hops": 3, "x-downstream-name": "near", "x-downstream-vhost": near.vhost}
    assert_like(
        far.api.read("exchanges", far.vhost, binding["destination"]),
        {"type": "x-federation-upstream", "internal": True, "arguments": arguments},
    )


def test_another_exchange_upstream_and_a_trusted_user(near, far):
    link_exchange(near, far, "k", exchange="other", trust_user_id=True)
    publish(far, "k", "signed", exchange="other", user_id="guest")
    method, properties, _ = receive(near)
    assert (method.exchange, properties.user_id) == ("x", "guest")


def test_bindings_follow_those_of_the_downstream(near, far):
    link_exchange(near, far, "a")
    subscribe(near, "a", "b", queue="second")
    await_bindings(far, "a", "b")
    near.ch.queue_unbind("q", "x", "a")
    near.ch.queue_unbind("second", "x", "b")
    await_bindings(far, "a")
    publish(far, "a", "still bound")
    assert receive_until(near, "still bound", "second") == ["still bound"]
    near.ch.queue_delete("second")
    await_bindings(far)


def test_bindings_by_headers(near, far):
    subscribe(near, kind="headers")
    near.ch.queue_bind("q", "x", "", {"x-match": "all", "region": "eu", "size": 3})
    set_upstream(near, far.uri())
    federate(near, "^x$", "exchanges")
    await_bindings(far, "")
    publish(far, "", "no", headers={"region": "us", "size": 3})
    publish(far, "", "yes", headers={"region": "eu", "size": 3})
    assert receive_until(near, "yes") == ["yes"]


def test_nothing_is_lost_while_other_bindings_come_and_go(near, far):
    link_exchange(near, far, "steady")
    subscribe(near, queue="other")
    numbers = [str(number) for number in range(60)]
    for number in numbers:
        near.ch.queue_bind("other", "x", "steady")
        near.ch.queue_bind("other", "x", number)
        publish(far, "steady", number)
        near.ch.queue_unbind("other", "x", "steady")
    assert receive_until(near, numbers[-1]) == numbers


def test_messages_wait_upstream_while_the_link_is_down(near, far, relay):
    link_exchange(near, far, "old", "kept", uri=far.uri(port=relay.port))
    relay.cut()
    eventually(lambda: [it["status"] == "running" for it in links(near)], [False])
    numbers = [str(number) for number in range(50)]
    publish(far, "kept", *numbers)
    near.ch.queue_unbind("q", "x", "old")
    near.ch.queue_bind("q", "x", "new")
    relay.restore()
    assert receive_until(near, numbers[-1]) == numbers
    await_bindings(far, "kept", "new")
    assert len(names_of(far, "exchanges")) == 1


@pytest.mark.parametrize("mode", ["on-publish", "no-ack"])
def test_other_ack_modes(near, far, mode):
    link_exchange(near, far, "k", ack_mode=mode, prefetch_count=2)
    publish(far, "k", *"12345")
    assert receive_until(near, "5") == list("12345")


def test_over_tls(near, far):
    link_exchange(near, far, "k", uri=far.tls_uri())
    publish(far, "k", "private")
    assert receive(near)[2] == b"private"


def test_an_upstream_in_another_virtual_host_of_the_same_broker(near, broker, make_site):
    other = make_site(broker)
    link_exchange(near, other, "k", uri=f"amqp:///{other.vhost}")
    publish(other, "k", "next door")
    assert receive(near)[1].headers["x-received-from"][0]["vhost"] == other.vhost


def test_one_of_several_uris_is_enough(near, far, relay):
    relay.cut()
    link_exchange(near, far, "k", uri=[far.uri(port=relay.port), far.uri()])
    publish(far, "k", "found")
    assert receive(near)[2] == b"found"


@pytest.mark.parametrize(
    ("definition", "chosen"),
    [
        ({"federation-upstream": "eu-1"}, ["eu-1"]),
        ({"federation-upstream-pattern": "^eu-"}, ["eu-1", "eu-2"]),
        ({"federation-upstream-set": "some"}, ["eu-2", "us"]),
        ({"federation-upstream-set": "all"}, ["eu-1", "eu-2", "us"]),
    ],
)
def test_a_policy_chooses_the_upstreams(near, far, definition, chosen):
    subscribe(near, "k")
    for name in ("eu-1", "eu-2", "us"):
        set_upstream(near, far.uri(), name, exchange=name)
    members = [{"upstream": "eu-2"}, {"upstream": "us"}, {"upstream": "missing"}]
    near.api.write("parameters", "federation-upstream-set", near.vhost, "some", json={"value": members})
    federate(near, "^x$", "exchanges", definition)
    assert [it["upstream"] for it in await_running(near, len(chosen))] == chosen
    for name in chosen:
        await_bindings(far, "k", exchange=name)
        publish(far, "k", name, exchange=name)
        assert receive_until(near, name) == [name]


def test_a_set_overrides_its_upstream(near, far):
    subscribe(near, "k")
    set_upstream(near, far.uri(), exchange="unused")
    members = [{"upstream": "up", "exchange": name} for name in ("one", "two")]
    near.api.write("parameters", "federation-upstream-set", near.vhost, "both", json={"value": members})
    federate(near, "^x$", "exchanges", {"federation-upstream-set": "both"})
    assert sorted(it["upstream_exchange"] for it in await_running(near, 2)) == ["one", "two"]


@pytest.mark.parametrize("what", ["policy", "upstream", "exchange"])
def test_the_upstream_queue_goes_with_the_link(near, far, what):
    link_exchange(near, far, "k")
    path = {
        "policy": ("policies", near.vhost, "federated"),
        "upstream": ("parameters", "federation-upstream", near.vhost, "up"),
        "exchange": ("exchanges", near.vhost, "x"),
    }
    assert near.api.delete(*path[what]).status_code == 204
    eventually(lambda: (links(near), names_of(far, "queues"), names_of(far, "exchanges")), ([], [], []))


def test_the_upstream_queue_stays_if_it_is_never_to_be_cleaned_up(near, far):
    link_exchange(near, far, "k", resource_cleanup_mode="never")
    (queue,) = names_of(far, "queues")
    near.api.delete("policies", near.vhost, "federated")
    eventually(lambda: links(near), [])
    eventually(lambda: far.ch.queue_declare(queue, passive=True).method.consumer_count, 0)
    publish(far, "k", "waits")
    assert depth(far.ch, queue) == 1


def ring(sites, max_hops):
    """Each site has the one before it as its upstream."""
    for index, site in enumerate(sites):
        subscribe(site, "k")
        set_upstream(site, sites[index - 1].uri(), max_hops=max_hops)
    for site in sites:
        federate(site, "^x$", "exchanges")
    for site in sites:
        await_bindings(site, *["k"] * min(max_hops, len(sites) - 1))


def assert_each_got(sites, expected):
    """A message from each site goes behind all that it has forwarded, so a loop would have shown."""
    got = [[] for _ in sites]
    for lap in range(2):
        for index, site in enumerate(sites):
            following = (index + 1) % len(sites)
            publish(site, "k", f"end {lap} {index}")
            got[following] += receive_until(sites[following], f"end {lap} {index}")
    assert [[body for body in bodies if not body.startswith("end")] for bodies in got] == expected


def test_two_sites_that_federate_each_other_get_each_message_once(near, far):
    ring([near, far], max_hops=5)
    publish(near, "k", "once")
    assert_each_got([near, far], [["once"], ["once"]])


@pytest.mark.parametrize(("max_hops", "last_gets"), [(1, []), (2, ["once"]), (9, ["once"])])
def test_a_ring_passes_a_message_on_for_its_hops_and_never_back(near, far, make_site, max_hops, last_gets):
    sites = [near, far, make_site(near.broker)]
    ring(sites, max_hops)
    publish(near, "k", "once")
    assert_each_got(sites, [["once"], ["once"], last_gets])


def test_a_binding_travels_as_many_hops_as_a_message(near, far, make_site):
    source = make_site(near.broker)
    subscribe(far)
    set_upstream(far, source.uri())
    federate(far, "^x$", "exchanges")
    link_exchange(near, far, "k", max_hops=2)
    await_bindings(source, "k")
    publish(source, "k", "far travelled")
    path = receive(near)[1].headers["x-received-from"]
    assert [hop["vhost"] for hop in path] == [far.vhost, source.vhost]
    assert drain(far.ch, "q") == []
    near.ch.queue_delete("q")
    await_bindings(source)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["downstream", "upstream"])
def test_a_link_goes_on_after_a_crash(near, far, end):
    link_exchange(near, far, "k")
    crashed = near if end == "downstream" else far
    crashed.close()
    crashed.broker.kill()
    if crashed is near:
        publish(far, "k", "1")
    crashed.broker.start()
    publish(far, "k", "2")
    assert receive_until(near, "2") == (["1", "2"] if crashed is near else ["2"])

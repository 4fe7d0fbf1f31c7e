"""Links that are cut, and whose ends are killed, while messages flow. `LINK_FAULTS` sets how often."""

import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import pika
import pytest
from federating import await_bindings, set_upstream, subscribe
from operating import amqp_url
from shovelling import declare, define, local, messages_in, numbers
from sites import Relay

BATCH = 40
QUORUM = {"x-queue-type": "quorum", "x-delivery-limit": -1}


class Publisher(threading.Thread):
    """Commits numbered messages by each of some routes. It never sends a number again, so it makes no duplicates."""

    def __init__(self, site, routes):
        super().__init__(daemon=True)
        self.url, self.routes = amqp_url(site.broker, site.vhost), routes
        self.sent, self.committed, self.is_done = 0, [], threading.Event()
        self.start()

    def run(self):
        while not self.is_done.wait(0.02):
            with (
                suppress(pika.exceptions.AMQPError),
                pika.BlockingConnection(pika.URLParameters(self.url)) as own,
            ):
                channel = own.channel()
                channel.tx_select()
                while not self.is_done.wait(0.02):
                    self.commit(channel)

    def commit(self, channel):
        numbers, self.sent = range(self.sent, self.sent + BATCH), self.sent + BATCH
        for exchange, key in self.routes:
            for number in numbers:
                channel.basic_publish(exchange, key, str(number), pika.BasicProperties(delivery_mode=2))
        channel.tx_commit()
        self.committed += numbers


def take_all(site, queue):
    channel, numbers = site.channel(), []
    count = channel.queue_declare(queue, passive=True).method.message_count
    for _, (_, _, body) in zip(range(count), channel.consume(queue, auto_ack=True), strict=False):
        numbers.append(int(body))
    channel.close()
    return numbers


def await_empty(site, queue, host):
    """On a busy machine the backlog is long, so only a link that stands still fails."""
    left, deadline = None, 0
    while (now_left := messages_in(site, queue)) != 0:
        if now_left != left or not deadline:
            left, deadline = now_left, time.monotonic() + 120
        assert time.monotonic() < deadline, (queue, left, host.api.read("shovels", host.vhost))
        time.sleep(0.2)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_no_message_is_lost_and_between_leverets_none_is_doubled(request, near, far, make_site, broker, peer):
    are_leverets = "rabbitmq" not in (broker.name, peer.name)
    faults = int(
        os.environ.get("LINK_FAULTS", 100 if are_leverets and not request.config.option.through else 10)
    )
    # Its delay keeps messages and acks under way.
    relay, beside = Relay(peer, delay=0.004), make_site(broker)
    request.addfinalizer(relay.close)
    there = far.uri(port=relay.port)
    delay = 1 if broker.name == "rabbitmq" else 0.1
    # Each queue has the name of its link, at its source and at its destination.
    links = {"push": (near, far, local(near), there), "pull": (far, near, there, local(near))}
    links["local"] = near, beside, local(near), local(beside)
    # A federated queue needs a consumer, which this shovel is.
    links["shared"] = far, beside, local(near), local(beside)
    for name, (source, destination, *uris) in links.items():
        for site in {source, near, destination}:
            declare(site, name, **QUORUM)
        define(
            near, *uris, name, src_queue=name, dest_queue=name, src_prefetch_count=50, reconnect_delay=delay
        )
    subscribe(near, "k", queue="copied")
    set_upstream(near, there, prefetch_count=50, reconnect_delay=delay)
    near.api.set_policy(near.vhost, "federated", "^(x|shared)$", {"federation-upstream": "up"})
    await_bindings(far, "k")
    links["copied"] = far, near
    sites = near, far, beside
    for site in sites:
        site.close()
    publishers = {
        near: Publisher(near, [("", "push"), ("", "local")]),
        far: Publisher(far, [("", "pull"), ("", "shared"), ("x", "k")]),
    }

    def forwarded():
        counts = {it["name"]: it.get("forwarded", 0) for it in near.api.read("shovels", near.vhost)}
        return counts | {"copied": messages_in(near, "copied") or 0}

    def await_flow():
        before, deadline = forwarded(), time.monotonic() + 120
        while any(forwarded().get(name, 0) <= before.get(name, 0) for name in links):
            assert time.monotonic() < deadline, (before, forwarded())
            time.sleep(0.01)

    dice = random.Random(20)
    for fault in range(faults):
        await_flow()
        time.sleep(dice.uniform(0, 0.03))
        if victim := [None, broker, None, peer][fault % 4]:
            victim.kill()
            victim.start()
        else:
            # The peer may not hear of it, and then goes on holding the old connections' messages.
            relay.cut(silently=are_leverets and dice.random() < 0.5)
            relay.restore()
    for publisher in publishers.values():
        publisher.is_done.set()
        publisher.join()

    for name, (source, destination, *_) in links.items():
        upstream_queue = f"federation: x -> near:{near.vhost}:x"
        on_the_way = {"copied": [(far, upstream_queue)], "shared": [(far, name), (near, name)]}
        for site, queue in on_the_way.get(name, [(source, name)]):
            await_empty(site, queue, near)
        received, deadline = take_all(destination, name), time.monotonic() + 60
        # RabbitMQ's count can be an old 0.
        while set(publishers[source].committed) - set(received) and time.monotonic() < deadline:
            time.sleep(1)
            received += take_all(destination, name)
        doubled = sum(count - 1 for count in Counter(received).values())
        print(f"{name}: {len(received)} messages through {faults} faults, {doubled} doubled")
        assert not set(publishers[source].committed) - set(received)
        if are_leverets or (name == "local" and broker.name == "leveret"):
            assert received == sorted(set(received))


@pytest.mark.parametrize("direction", ["push", "pull"])
def test_a_full_queue_gets_all_in_order_while_leaders_change(request, near, far, relay, direction):
    if request.config.option.through != "follower" or request.config.option.peer:
        pytest.skip("it needs two clusters")
    ends = [(near, local(near)), (far, far.uri(port=relay.port))]
    (source, source_uri), (destination, destination_uri) = ends if direction == "push" else ends[::-1]
    declare(source, "q")
    declare(destination, "q", **{"x-max-length": 10, "x-overflow": "reject-publish"})
    sent, received = numbers(400), []
    for body in sent:
        source.ch.basic_publish("", "q", body, pika.BasicProperties(delivery_mode=2))
    define(near, source_uri, destination_uri, src_queue="q", dest_queue="q", src_prefetch_count=50)
    channel = destination.channel()
    channel.basic_qos(prefetch_count=1)
    for method, _, body in channel.consume("q", inactivity_timeout=60):
        assert body, f"nothing has come after {received[-1:]}"
        received.append(body.decode())
        channel.basic_ack(method.delivery_tag)
        if len(received) == len(sent):
            break
        if len(received) % 60 == 0:
            (near if len(received) == 180 else far).broker.change_leader()
        if len(received) % 120 == 0:
            # The new leader still has the old connection, which the link's next one must replace.
            relay.cut(silently=True)
            relay.restore()
    assert received == sent

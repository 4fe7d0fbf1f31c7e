"""What Leveret's shovels do and RabbitMQ's do not, with either broker at the other end."""

import json

import pytest
from operating import EVERYTHING, Api, User, assert_like, depth, drain, eventually, fill
from shovelling import arrived, await_status, declare, define, first, local, messages_in, numbers, run


@pytest.fixture(autouse=True)
def only_leveret(request):
    if request.config.option.broker == "rabbitmq":
        pytest.skip("RabbitMQ's shovels lose, double or reorder these messages")


@pytest.fixture(params=["local", "remote"])
def destination(request, make_site, broker, peer):
    site = make_site(broker if request.param == "local" else peer)
    return site, local(site) if request.param == "local" else site.uri()


@pytest.fixture
def make_user(name):
    made = []

    def make(site, tags=""):
        made.append((site, User(name("u"), name("secret"))))
        user = made[-1][1]
        site.api.write("users", user.name, json={"password": user.password, "tags": tags})
        site.api.write("permissions", site.vhost, user.name, json=EVERYTHING)
        return user

    yield make
    for site, user in made:
        site.api.delete("users", user.name)


@pytest.mark.parametrize("mode", ["on-confirm", "no-ack"])
def test_a_message_without_a_route_waits_at_the_source_while_others_go_on(near, destination, mode):
    site, uri = destination
    declare(near, "a")
    declare(site, "b")
    near.ch.queue_bind("a", "amq.topic", "#")
    site.ch.queue_bind("b", "amq.topic", "known")
    run(near, local(near), uri, src_queue="a", ack_mode=mode)
    for key, body in [("new", "1"), ("known", "2"), ("new", "1"), ("new", "3"), ("known", "4")]:
        near.ch.basic_publish("amq.topic", key, body)
    assert arrived(site, "b", 2) == ["2", "4"]
    assert "no route for 'new'" in await_status(near, state="running", unroutable=3)["reason"]
    eventually(lambda: messages_in(near, "a"), 3)
    site.ch.queue_bind("b", "amq.topic", "new")
    assert arrived(site, "b", 3) == ["1", "1", "3"]
    eventually(lambda: messages_in(near, "a"), 0)


def test_a_full_queue_blocks_it_and_costs_no_message(near, destination):
    site, uri = destination
    declare(near, "a")
    declare(site, "b", **{"x-max-length": 5, "x-overflow": "reject-publish"})
    fill(near.ch, "a", *numbers(40))
    define(near, local(near), uri, src_queue="a", dest_queue="b", src_prefetch_count=20)
    await_status(near, state="blocked", forwarded=5, pending=20, backlog=15)
    received = []
    eventually(lambda: received.extend(drain(site.ch, "b")) or len(received), 40)
    # RabbitMQ takes a later message as soon as it has room.
    assert (sorted(received, key=int) if site.broker.name == "rabbitmq" else received) == numbers(40)


def test_a_missing_exchange_is_named_and_uses_up_no_delivery_limit(near, destination):
    site, uri = destination
    declare(near, "a", **{"x-queue-type": "quorum", "x-delivery-limit": 0})
    declare(site, "b")
    fill(near.ch, "a", "1")
    define(near, local(near), uri, src_queue="a", dest_exchange="x", reconnect_delay=0.1)
    assert "no exchange 'x'" in await_status(near, state="terminated")["reason"]
    near.api.delete("shovels", "vhost", near.vhost, "dig", "restart")
    site.ch.exchange_declare("x", "fanout")
    site.ch.queue_bind("b", "x")
    assert arrived(site, "b", 1) == ["1"]


def test_a_deleted_queue_is_declared_again(near, destination):
    site, uri = destination
    run(near, local(near), uri, src_queue="a", dest_queue="b", reconnect_delay=0.1)
    site.ch.queue_delete("b")
    fill(near.ch, "a", "1")
    await_status(near, forwarded=1)
    assert arrived(site, "b", 1) == ["1"]


@pytest.mark.parametrize("tags", ["", "impersonator"])
def test_a_foreign_user_id_does_not_jam_it(near, far, make_user, tags):
    declare(near, "a")
    declare(far, "b")
    fill(near.ch, "a", *numbers(9))
    fill(near.ch, "a", "9", user_id="guest")
    run(near, local(near), far.uri(make_user(far, tags)), src_queue="a", dest_queue="b")
    await_status(near, forwarded=10)
    assert [far.ch.basic_get("b", auto_ack=True)[2].decode() for _ in range(9)] == numbers(9)
    properties = first(far, "b")[1]
    expected = ("guest", None) if tags else (None, {"x-original-user-id": "guest"})
    assert (properties.user_id, properties.headers) == expected


def test_what_an_exchange_gets_while_the_link_is_cut_arrives(near, far, relay):
    keys = {"src_exchange": "amq.fanout", "dest_queue": "b", "reconnect_delay": 0.1}
    run(near, far.uri(port=relay.port), local(near), **keys)
    relay.cut()
    await_status(near, state="terminated")
    far.ch.basic_publish("amq.fanout", "", "1")
    relay.restore()
    assert arrived(near, "b", 1) == ["1"]


def test_a_stream_goes_on_after_a_cut_and_after_a_restart(near, far, relay):
    declare(far, "a", **{"x-queue-type": "stream"})
    fill(far.ch, "a", *numbers(3))
    keys = {"src_queue": "a", "src_consumer_args": {"x-stream-offset": "first"}, "reconnect_delay": 0.1}
    run(near, far.uri(port=relay.port), local(near), dest_queue="b", **keys)
    await_status(near, forwarded=3)
    relay.cut()
    fill(far.ch, "a", *numbers(5, 3))
    relay.restore()
    assert arrived(near, "b", 5) == numbers(5)
    near.close()
    near.broker.stop()
    fill(far.ch, "a", "5")
    near.broker.start()
    assert arrived(near, "b", 1) == ["5"]


def test_a_new_key_keeps_what_waits_and_a_new_exchange_is_bound_again(near, far, relay):
    near.ch.exchange_declare("x", "topic", durable=True)
    keys = {"src_exchange": "x", "dest_queue": "b", "reconnect_delay": 0.1}
    run(near, local(near), far.uri(port=relay.port), src_exchange_key="old", **keys)
    relay.cut()
    near.ch.basic_publish("x", "old", "1")
    define(near, local(near), far.uri(port=relay.port), src_exchange_key="new", **keys)
    relay.restore()
    assert arrived(far, "b", 1) == ["1"]
    for _ in range(2):
        bindings = ("exchanges", near.vhost, "x", "bindings", "source")
        eventually(lambda: near.api.read(*bindings), [{"routing_key": "new"}])  # noqa: B023
        near.ch.exchange_delete("x")
        near.ch.exchange_declare("x", "topic", durable=True)


def test_a_blocked_shovel_reads_its_whole_prefetch(near, far):
    declare(far, "a")
    declare(near, "b", **{"x-max-length": 0, "x-overflow": "reject-publish"})
    fill(far.ch, "a", *[bytes(1 << 20)] * 40)
    define(near, far.uri(), local(near), src_queue="a", dest_queue="b")
    await_status(near, state="blocked", pending=40)


def test_a_stream_is_copied_anew_by_each_shovel_that_ends(near):
    declare(near, "a", **{"x-queue-type": "stream"})
    fill(near.ch, "a", *numbers(3))
    keys = {"src_consumer_args": {"x-stream-offset": "first"}, "src_delete_after": "queue-length"}
    for queue in "bc":
        define(near, local(near), local(near), src_queue="a", dest_queue=queue, **keys)
        eventually(lambda: near.api.read("parameters", "shovel", near.vhost), [])
        assert arrived(near, queue, 3) == numbers(3)


def test_it_ends_when_the_messages_that_it_was_to_move_are_purged(near, far, relay):
    relay.cut()
    declare(near, "a")
    fill(near.ch, "a", "1")
    define(near, local(near), far.uri(port=relay.port), src_queue="a", src_delete_after="queue-length")
    await_status(near, remaining=1)
    near.ch.queue_purge("a")
    eventually(lambda: near.api.read("parameters", "shovel", near.vhost), [])


def test_a_missing_receipt_queue_is_named(near, far):
    if far.broker.name != "rabbitmq":
        pytest.skip("a Leveret sends the receipt itself")
    run(near, far.uri(), local(near), src_queue="a", dest_queue="b")
    fill(far.ch, "a", "1", headers={"x-receipt-to": "receipts"})
    assert "x-receipt-to" in await_status(near, unroutable=1)["reason"]
    declare(near, "receipts")
    assert arrived(near, "b", 1) == ["1"]


def test_it_shows_its_backlog_while_the_destination_is_down(near, far, relay):
    relay.cut()
    define(near, local(near), far.uri(port=relay.port), src_queue="a", dest_queue="b")
    await_status(near, state="terminated", backlog=0)
    fill(near.ch, "a", *numbers(3))
    assert f"destination amqp://{far.broker.host}:{relay.port}/" in await_status(near, backlog=3)["reason"]


def test_a_certificate_for_another_name_is_refused(near, far):
    define(near, local(near), far.tls_uri(server_name_indication="other"), src_queue="a", dest_queue="b")
    assert "certificate" in await_status(near, state="terminated")["reason"]


def test_a_user_in_a_local_uri_is_bound_by_its_permissions(near, make_user):
    user = make_user(near)
    near.api.write("permissions", near.vhost, user.name, json=EVERYTHING | {"read": "^$"})
    declare(near, "a")
    fill(near.ch, "a", "1")
    define(near, f"amqp://{user.name}@/{near.vhost}", local(near), src_queue="a", dest_queue="b")
    assert "ACCESS_REFUSED" in await_status(near, state="terminated")["reason"]
    assert depth(near.ch, "a") == 1


def test_no_password_is_shown_but_to_an_administrator(near, far, broker, make_user):
    user, watcher = make_user(far), Api(broker, make_user(near, "monitoring,policymaker"))
    run(near, local(near), far.uri(user), src_queue="a", dest_queue="b", dest_add_forward_headers=True)
    far.api.delete("users", user.name)
    await_status(near, state="terminated")
    paths = [("shovels",), ("shovels", "vhost", near.vhost, "dig"), ("parameters",), ("attention",)]
    shown = json.dumps([watcher.read(*path) for path in paths] + [near.api.read("audit")])
    assert "dig" in shown
    assert user.password not in shown + broker.log()
    assert_like(
        near.api.read("parameters", "shovel", near.vhost, "dig"), {"value": {"dest-uri": far.uri(user)}}
    )
    assert watcher.delete("shovels", "vhost", near.vhost, "dig").status_code in (401, 403)

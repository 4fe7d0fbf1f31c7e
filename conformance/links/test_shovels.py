"""Shovels, as RabbitMQ's do too: their parameter, their messages, their status and their commands."""

import json
import time
from decimal import Decimal

import pika
import pytest
from operating import User, assert_error, assert_like, ctl, depth, drain, eventually, fill
from shovelling import arrived, await_status, declare, define, first, local, numbers, put, run, status


@pytest.fixture(params=["push", "pull", "local", "remote"])
def ends(request, near, make_site, broker, peer):
    """A source and a destination, each with the URI by which a shovel on `near` reaches it."""

    def end(is_local):
        site = make_site(broker if is_local else peer)
        return site, local(site) if is_local else site.uri()

    return end(request.param in ("push", "local")), end(request.param in ("pull", "local"))


def test_a_backlog_and_later_messages_arrive_in_order(near, ends):
    (source, source_uri), (destination, destination_uri) = ends
    declare(source, "a")
    fill(source.ch, "a", *numbers(60), delivery_mode=2)
    run(near, source_uri, destination_uri, src_queue="a", dest_queue="b", src_prefetch_count=7)
    fill(source.ch, "a", *numbers(90, 60))
    assert arrived(destination, "b", 90) == numbers(90)
    near.api.delete("parameters", "shovel", near.vhost, "dig")
    eventually(lambda: source.ch.queue_declare("a", passive=True).method.consumer_count, 0)
    assert depth(source.ch, "a") == 0


def test_a_message_keeps_its_route_its_properties_and_a_large_body(near, ends):
    (source, source_uri), (destination, destination_uri) = ends
    for site in (source, destination):
        declare(site, "a")
        site.ch.queue_bind("a", "amq.topic", "order.*")
    run(near, source_uri, destination_uri, src_queue="a")
    sent = pika.BasicProperties(
        content_type="text/plain",
        headers={"n": 1, "price": Decimal("1.50"), "nested": {"list": [True, None, b"\xff"]}},
        delivery_mode=2,
        priority=3,
        correlation_id="c",
        reply_to="r",
        expiration="600000",
        message_id="m",
        timestamp=1700000000,
        type="t",
        user_id="guest",
        app_id="p",
    )
    source.ch.basic_publish("amq.topic", "order.paid", bytes(range(256)) * 1500, sent)
    method, properties, body = first(destination, "a")
    assert (method.exchange, method.routing_key) == ("amq.topic", "order.paid")
    assert (properties, body) == (sent, bytes(range(256)) * 1500)


def test_from_an_exchange_to_an_exchange(near, far):
    declare(far, "b")
    far.ch.queue_bind("b", "amq.direct", "new")
    keys = {"src_exchange": "amq.topic", "src_exchange_key": "eu.#"}
    keys |= {"dest_exchange": "amq.direct", "dest_exchange_key": "new"}
    assert_like(run(near, local(near), far.uri(), **keys), keys)
    for key in ("us.1", "eu.1"):
        near.ch.basic_publish("amq.topic", key, key)
    assert arrived(far, "b", 1) == ["eu.1"]
    near.api.delete("parameters", "shovel", near.vhost, "dig")
    eventually(lambda: near.api.read("queues", near.vhost), [])


def test_it_declares_missing_queues_and_leaves_others_as_they_are(near, far):
    declare(near, "a", **{"x-max-priority": 2})
    arguments = {"x-max-length": 5}
    keys = {"src_queue": "a", "src_queue_args": arguments, "dest_queue": "b", "dest_queue_args": arguments}
    run(near, local(near), far.uri(), **keys)
    assert_like(far.api.read("queues", far.vhost, "b"), {"durable": True, "arguments": arguments})
    assert "x-max-length" not in near.api.read("queues", near.vhost, "a")["arguments"]


def test_it_waits_for_a_predeclared_queue(near, far):
    declare(near, "a")
    fill(near.ch, "a", "1")
    define(near, local(near), far.uri(), src_queue="a", dest_queue="b", dest_predeclared=True)
    time.sleep(0.5)
    assert not far.api.exists("queues", far.vhost, "b")
    declare(far, "b")
    assert arrived(far, "b", 1) == ["1"]


def test_headers_tell_of_each_shovel_and_of_no_password(near, far, broker):
    keys = {"dest_add_forward_headers": True, "dest_add_timestamp_header": True}
    run(near, local(near), local(near), "one", src_queue="a", dest_queue="b", add_forward_headers=True)
    run(near, local(near), far.uri(), "two", src_queue="b", dest_queue="c", **keys)
    fill(near.ch, "a", "1", headers={"own": 1})
    headers = first(far, "c")[1].headers
    common = {
        "shovelled-by": "near",
        "shovel-type": "dynamic",
        "shovel-vhost": near.vhost,
        "src-uri": local(near),
    }
    far_uri = far.uri().replace("guest:guest@", "")
    assert headers["x-shovelled"] == [
        common | {"shovel-name": "two", "dest-uri": far_uri, "src-queue": "b", "dest-queue": "c"},
        common | {"shovel-name": "one", "dest-uri": local(near), "src-queue": "a", "dest-queue": "b"},
    ]
    assert headers["own"] == 1
    assert 1_700_000_000 < headers["x-shovelled-timestamp"] <= time.time()


def test_it_sets_properties(near, far):
    properties = {"delivery_mode": 2, "app_id": "dig"}
    run(near, local(near), far.uri(), src_queue="a", dest_queue="b", dest_publish_properties=properties)
    fill(near.ch, "a", "1", app_id="shop", message_id="m")
    assert first(far, "b")[1] == pika.BasicProperties(message_id="m", **properties)


@pytest.mark.parametrize("mode", ["on-publish", "no-ack"])
def test_other_ack_modes(near, far, mode):
    run(near, far.uri(), local(near), src_queue="a", dest_queue="b", ack_mode=mode)
    fill(far.ch, "a", *numbers(5))
    assert arrived(near, "b", 5) == numbers(5)


@pytest.mark.parametrize(("after", "moved"), [("queue-length", 9), (4, 4)])
def test_it_deletes_itself_when_it_is_done(near, ends, after, moved):
    (source, source_uri), (destination, destination_uri) = ends
    declare(source, "a")
    fill(source.ch, "a", *numbers(9))
    define(near, source_uri, destination_uri, src_queue="a", dest_queue="b", src_delete_after=after)
    eventually(lambda: near.api.read("parameters", "shovel", near.vhost), [])
    assert arrived(destination, "b", moved) == numbers(moved)
    assert arrived(source, "a", 9 - moved) == numbers(9, moved)


def test_with_nothing_to_move_it_is_done_at_once(near):
    define(near, local(near), local(near), src_queue="a", dest_queue="b", src_delete_after="queue-length")
    eventually(lambda: near.api.read("parameters", "shovel", near.vhost), [])


def test_from_a_stream(near, ends):
    (source, source_uri), (destination, destination_uri) = ends
    declare(source, "a", **{"x-queue-type": "stream"})
    fill(source.ch, "a", *numbers(5))
    keys = {"src_queue": "a", "src_consumer_args": {"x-stream-offset": 2}, "dest_queue": "b"}
    run(near, source_uri, destination_uri, **keys)
    assert arrived(destination, "b", 3) == numbers(5, 2)


def test_the_local_protocol(near):
    keys = {"src_protocol": "local", "dest_protocol": "local", "src_queue": "a", "dest_queue": "b"}
    assert_like(run(near, local(near), local(near), **keys), keys)
    fill(near.ch, "a", "1")
    assert arrived(near, "b", 1) == ["1"]


def test_over_tls(near, far):
    shown = run(near, far.tls_uri(), near.tls_uri(), src_queue="a", dest_queue="b")
    assert shown["src_uri"] == f"amqps://{far.broker.host}:{far.broker.ports['amqp/ssl']}/{far.vhost}"
    fill(far.ch, "a", "1")
    assert arrived(near, "b", 1) == ["1"]


def test_it_takes_the_uri_that_answers_and_connects_again(near, far, relay):
    relay.cut()
    declare(far, "b")
    run(near, local(near), [far.uri(port=relay.port), far.uri()], "one", src_queue="a", dest_queue="b")
    relay.restore()
    run(near, local(near), far.uri(port=relay.port), "two", src_queue="c", dest_queue="b")
    relay.cut()
    fill(near.ch, "a", "1")
    fill(near.ch, "c", "2")
    assert arrived(far, "b", 1) == ["1"]
    relay.restore()
    assert arrived(far, "b", 1) == ["2"]


def test_its_status(near, far):
    run(near, local(near), far.uri(), src_queue="a", dest_queue="b")
    fill(near.ch, "a", *numbers(3))
    expected = {
        "vhost": near.vhost,
        "type": "dynamic",
        "forwarded": 3,
        "pending": 0,
        "remaining": "unlimited",
    }
    expected |= {"src_uri": local(near), "src_protocol": "amqp091", "src_queue": "a", "dest_queue": "b"}
    shown = await_status(near, dest_uri=far.uri().replace("guest:guest@", ""), **expected)
    assert shown["node"] in [node["name"] for node in near.api.read("nodes")]
    assert time.strptime(shown["timestamp"], "%Y-%m-%d %H:%M:%S")
    assert "dig" in [it["name"] for it in near.api.read("shovels")]
    assert near.api.get("shovels", "no-such-vhost").status_code == 404


def test_it_is_restarted_and_deleted_by_its_routes(near, far):
    run(near, local(near), far.uri(), src_queue="a", dest_queue="b")
    path = ("shovels", "vhost", near.vhost)
    assert_like(near.api.read(*path, "dig"), {"component": "shovel", "value": {"src-queue": "a"}})
    assert near.api.delete(*path, "other", "restart").status_code == 404
    assert near.api.delete(*path, "dig", "restart").status_code == 204
    await_status(near, state="running")
    assert near.api.delete(*path, "dig").status_code == 204
    eventually(lambda: status(near), None)
    assert near.api.read("parameters", "shovel", near.vhost) == []


def test_its_commands(near, far, broker):
    value = {"src-uri": local(near), "src-queue": "a", "dest-uri": far.uri(), "dest-queue": "b"}
    ctl(broker, "set_parameter", "-p", near.vhost, "shovel", "dig", json.dumps(value))
    await_status(near, state="running")
    listed = json.loads(ctl(broker, "shovel_status", "--formatter", "json"))
    [shown] = [it for it in listed if it["vhost"] == near.vhost]
    assert_like(shown, {"name": "dig", "state": "running", "source_queue": "a", "destination_queue": "b"})
    assert "guest" not in shown["destination"]
    ctl(broker, "restart_shovel", "-p", near.vhost, "dig")
    await_status(near, state="running")
    ctl(broker, "delete_shovel", "-p", near.vhost, "dig")
    assert near.api.read("parameters", "shovel", near.vhost) == []
    assert broker.ctl("restart_shovel", "-p", near.vhost, "dig").returncode == 69


def test_its_parameter_is_read_back_as_it_was_written_and_can_be_changed(near, far):
    value = {"src-uri": [local(near)], "src-queue": "a", "dest-uri": far.uri(), "dest-queue": "b"}
    assert put(near, value).status_code == 201
    assert near.api.read("parameters", "shovel", near.vhost, "dig")["value"] == value
    assert put(near, value | {"dest-queue": "c"}).status_code == 204
    await_status(near, state="running", dest_queue="c")
    fill(near.ch, "a", "1")
    assert arrived(far, "c", 1) == ["1"]


def test_it_comes_with_imported_definitions(near):
    value = {"src-uri": local(near), "src-queue": "a", "dest-uri": local(near), "dest-queue": "b"}
    parameter = {"vhost": near.vhost, "component": "shovel", "name": "dig", "value": value}
    assert near.api.post("definitions", json={"parameters": [parameter]}).ok
    await_status(near, state="running")


@pytest.mark.parametrize(
    "changes",
    [
        {"src-uri": None},
        {"src-uri": "http://x"},
        {"dest-uri": 5},
        {"src-queue": None},
        {"src-exchange": "x"},
        {"dest-exchange": "x"},
        {"colour": "red"},
        {"ack-mode": "sometimes"},
        {"dest-protocol": "amqp10"},
        {"reconnect-delay": "soon"},
        {"src-delete-after": "soon"},
        {"src-delete-after": 3, "ack-mode": "no-ack"},
        {"dest-publish-properties": {"colour": "red"}},
    ],
    ids=str,
)
def test_a_wrong_parameter_is_refused(near, changes):
    value = {"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"} | changes
    assert_error(put(near, {key: given for key, given in value.items() if given is not None}), 400)
    assert near.api.read("parameters", "shovel", near.vhost) == []


def test_a_wrong_password_moves_nothing(near, far):
    declare(near, "a")
    fill(near.ch, "a", "1")
    define(
        near, local(near), far.uri(User("guest", "wrong")), src_queue="a", dest_queue="b", reconnect_delay=60
    )
    time.sleep(0.5)
    assert (status(near) or {}).get("state") != "running"
    assert drain(near.ch, "a") == ["1"]

"""Streams in the HTTP API: as queues, in definitions, and under /api/stream."""

import pytest
from native import ConsumerUpdate
from operating import Api, amqp_url, assert_error, assert_like, eventually, fill, names
from reading import STREAM, Reader, texts


@pytest.fixture
def orders(dial, vhost):
    """A connection named "app" in a vhost of its own, which has the stream "orders"."""
    connection = dial(vhost=vhost, named="app")
    connection.create_stream("orders")
    return connection


def test_stream_is_declared_written_shown_and_deleted_as_a_queue(api, ch, name):
    stream, arguments = name(), STREAM | {"x-max-age": "1h"}
    api.write("queues", "/", stream, json={"durable": True, "arguments": arguments})
    assert api.publish("/", "amq.default", stream, "a").json() == {"routed": True}
    fill(ch, stream, "b")
    reader = Reader(ch, stream)
    assert texts(reader.until("b")) == ["a", "b"]
    shown = {"type": "stream", "durable": True, "arguments": arguments, "state": "running"}
    counts = {"messages": 2, "messages_ready": 2, "messages_unacknowledged": 0, "consumers": 1}
    consumer = {"consumer_tag": reader.tag, "arguments": {"x-stream-offset": "first"}, "prefetch_count": 100}
    eventually(lambda: api.read("queues", "/", stream), shown | counts | {"consumer_details": [consumer]})
    assert {"name": stream, "type": "stream"} in api.read("queues", "/", columns="name,type")
    assert api.delete("queues", "/", stream).status_code == 204
    assert not api.exists("queues", "/", stream)


def test_purge_and_bad_declarations_are_refused(api, name, stream):
    assert_error(api.delete("queues", "/", stream, "contents"), 400, "purge")
    assert_error(
        api.put("queues", "/", name(), json={"durable": False, "arguments": STREAM}), 400, "non-durable"
    )
    bad_age = {"durable": True, "arguments": STREAM | {"x-max-age": "1x"}}
    assert_error(api.put("queues", "/", name(), json=bad_age), 400, "x-max-age")


def test_policy_s_kind_selects_streams(api, vhost, orders):
    api.write("queues", vhost, "queue", json={"durable": True})
    api.set_policy(vhost, "classic", ".*", {"max-length-bytes": 10}, "classic_queues", priority=1)
    definition = {"max-age": "1D", "stream-max-segment-size-bytes": 1_000_000}
    api.set_policy(vhost, "streams", ".*", definition, "streams")
    shown = {"policy": "streams", "effective_policy_definition": definition}
    eventually(lambda: api.read("queues", vhost, "orders"), shown)
    eventually(lambda: api.read("queues", vhost, "queue"), {"policy": "classic"})
    bad = {"pattern": ".*", "definition": {"max-age": "1x"}, "apply-to": "streams"}
    assert_error(api.put("policies", vhost, "bad", json=bad), 400)


def test_vhost_s_default_type_may_be_stream(api, broker, connect, dial, make_vhost):
    vhost = make_vhost(default_queue_type="stream")
    connect(amqp_url(broker, vhost)).channel().queue_declare("orders", durable=True)
    assert dial(vhost=vhost).stream_exists("orders")


def test_definitions_carry_streams_and_super_streams(api, dial, make_vhost, vhost, orders):
    orders.create_super_stream("invoices", ["invoices-us", "invoices-eu"], ["us", "eu"], {"max-age": "7D"})
    exported = api.read("definitions", vhost)
    queues = {queue["name"]: queue["arguments"] for queue in exported["queues"]}
    assert_like(queues, {"orders": STREAM, "invoices-eu": STREAM | {"x-max-age": "7D"}})
    other = make_vhost()
    api.post("definitions", other, json=exported).raise_for_status()
    imported = dial(vhost=other)
    assert imported.partitions("invoices") == ["invoices-us", "invoices-eu"]
    imported.put("orders", "a")


def test_overview_names_the_listeners(api, native):
    listeners = {(one["protocol"], one["port"]) for one in api.read("overview")["listeners"]}
    assert {("stream", native.port), ("stream/ssl", native.port + 1)} <= listeners


def test_connection_is_listed_with_the_others_and_can_be_closed(api, vhost, orders):
    shown = {"protocol": "stream", "user": "guest", "client_properties": {"connection_name": "app"}}
    (connection,) = eventually(lambda: api.read("vhosts", vhost, "connections"), [shown])
    assert api.delete("connections", connection["name"]).status_code == 204
    eventually(orders.was_closed, True)


def test_subscription_is_a_consumer_of_the_queue(api, vhost, orders):
    orders.listen("orders", id=3, properties={"name": "billing"})
    consumer = {"consumer_tag": "stream.subid-3", "arguments": {"name": "billing"}, "ack_required": False}
    eventually(lambda: api.read("consumers", vhost), [consumer])
    eventually(lambda: api.read("queues", vhost, "orders"), {"consumers": 1})


def test_stream_connections(api, broker, connect, vhost, orders):
    connect(amqp_url(broker, vhost))
    shown = {"vhost": vhost, "user": "guest", "port": orders.port, "user_provided_name": "app", "ssl": False}
    shown |= {"auth_mechanism": "PLAIN", "frame_max": 1 << 20, "timeout": 60, "state": "running"}
    (connection,) = eventually(lambda: api.read("stream", "connections", vhost), [shown])
    assert connection["name"] in names(api.read("stream", "connections"))
    assert_like(api.read("stream", "connections", vhost, connection["name"]), shown)
    assert api.delete("stream", "connections", vhost, connection["name"]).status_code == 204
    eventually(orders.was_closed, True)
    eventually(lambda: api.read("stream", "connections", vhost), [])


def test_stream_publishers(api, vhost, orders):
    orders.put("orders", *"abc", reference="writer")
    shown = {"publisher_id": 0, "reference": "writer", "queue": {"name": "orders", "vhost": vhost}}
    shown |= {"published": 3, "confirmed": 3, "errored": 0, "connection_details": {"user": "guest"}}
    (publisher,) = eventually(lambda: api.read("stream", "publishers", vhost), [shown])
    connection = publisher["connection_details"]["name"]
    assert_like(api.read("stream", "publishers", vhost, "orders"), [shown])
    assert_like(api.read("stream", "connections", vhost, connection, "publishers"), [shown])
    assert shown["queue"] in [one["queue"] for one in api.read("stream", "publishers")]
    orders.delete_publisher(0)
    eventually(lambda: api.read("stream", "publishers", vhost), [])


def test_stream_consumers(api, vhost, orders):
    orders.put_apart("orders", "abcde")
    orders.listen("orders", credit=3, id=7, properties={"name": "billing"})
    shown = {
        "subscription_id": 7,
        "queue": {"name": "orders", "vhost": vhost},
        "properties": {"name": "billing"},
    }
    shown |= {
        "consumed": 3,
        "credits": 0,
        "offset": 2,
        "offset_lag": 2,
        "active": True,
        "activity_status": "up",
    }
    shown |= {"connection_details": {"user": "guest"}}
    (consumer,) = eventually(lambda: api.read("stream", "consumers", vhost), [shown])
    connection = consumer["connection_details"]["name"]
    assert_like(api.read("stream", "connections", vhost, connection, "consumers"), [shown])
    assert shown["queue"] in [one["queue"] for one in api.read("stream", "consumers")]
    orders.unsubscribe(7)
    eventually(lambda: api.read("stream", "consumers", vhost), [])


def test_stream_consumers_of_a_group(api, vhost, orders):
    for id in (0, 1):
        orders.listen("orders", id=id, properties={"single-active-consumer": "true", "name": "billing"})
    orders.answer(orders.next(ConsumerUpdate))

    def states():
        consumers = api.read("stream", "consumers", vhost)
        return sorted((one["subscription_id"], one["active"], one["activity_status"]) for one in consumers)

    eventually(states, [(0, True, "single_active"), (1, False, "waiting")])


def test_stream_tracking(api, vhost, orders):
    assert api.read("stream", vhost, "orders", "tracking") == {"offsets": {}, "writers": {}}
    orders.put("orders", "a", reference="writer", ids=[41])
    orders.store_offset("orders", "billing", 0)
    tracked = {"offsets": {"billing": 0}, "writers": {"writer": 41}}
    eventually(lambda: api.read("stream", vhost, "orders", "tracking"), tracked)


def test_stream_super_streams(api, dial, vhost):
    native = dial(vhost=vhost)
    api.write(
        "stream", "super-streams", vhost, "counted", json={"partitions": 2, "arguments": {"max-age": "1h"}}
    )
    api.write("stream", "super-streams", vhost, "keyed", json={"binding-keys": "us, eu"})
    assert native.partitions("counted") == ["counted-0", "counted-1"]
    assert native.route("eu", "keyed") == ["keyed-eu"]
    assert api.read("queues", vhost, "counted-0")["arguments"]["x-max-age"] == "1h"
    assert_error(api.put("stream", "super-streams", vhost, "counted", json={"partitions": 2}), 400)
    for body in ({}, {"partitions": 0}, {"partitions": "many"}, {"partitions": 1, "binding-keys": "a"}):
        assert_error(api.put("stream", "super-streams", vhost, "refused", json=body), 400)


@pytest.mark.parametrize(
    "path",
    [
        ("connections", "missing"),
        ("connections", "/", "missing"),
        ("connections", "/", "missing", "consumers"),
        ("consumers", "missing"),
        ("publishers", "missing"),
        ("publishers", "/", "missing"),
        ("/", "missing", "tracking"),
    ],
    ids=" ".join,
)
def test_stream_route_to_something_missing(api, path):
    assert_error(api.get("stream", *path), 404)


def test_stream_routes_hide_other_vhosts(api, broker, make_user, vhost, orders):
    orders.put("orders", "a")
    orders.listen("orders")
    outsider = Api(broker, make_user("/", tags="management"))
    for kind in ("connections", "publishers", "consumers"):
        eventually(lambda kind=kind: len(api.read("stream", kind, vhost)), 1)
        assert outsider.read("stream", kind) == []
    assert outsider.put("stream", "super-streams", vhost, "s", json={"partitions": 1}).status_code == 401

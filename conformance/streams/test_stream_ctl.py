"""The commands of `rabbitmq-streams`."""

import json

from native import ConsumerUpdate
from operating import assert_like, eventually


def run(broker, *args):
    result = broker.streams(*args)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def listed(broker, vhost, *args):
    return json.loads(run(broker, *args, "--vhost", vhost, "--formatter", "json"))


def test_adding_and_deleting_a_super_stream(api, broker, native, name):
    invoices = name()
    options = "--binding-keys", "us,eu", "--max-age", "PT10M", "--max-length-bytes", "20gb"
    run(broker, "add_super_stream", invoices, *options)
    assert native.partitions(invoices) == [f"{invoices}-us", f"{invoices}-eu"]
    arguments = {"x-max-age": "600s", "x-max-length-bytes": 20_000_000_000}
    assert_like(api.read("queues", "/", f"{invoices}-us")["arguments"], arguments)
    assert broker.streams("add_super_stream", invoices, "--partitions", "2").returncode != 0
    run(broker, "delete_super_stream", invoices)
    assert not native.stream_exists(f"{invoices}-us")


def test_listing(broker, dial, vhost):
    native = dial(vhost=vhost)
    native.create_stream("orders")
    native.put("orders", "a", "b", reference="writer", ids=[1, 2])
    native.listen("orders", id=4, properties={"single-active-consumer": "true", "name": "billing"})
    native.answer(native.next(ConsumerUpdate))
    native.until("b")
    native.store_offset("orders", "billing", 1)
    eventually(lambda: native.stored("orders", "billing"), 1)

    publisher = {"stream": "orders", "reference": "writer", "messages_published": 2, "messages_confirmed": 2}
    assert_like(listed(broker, vhost, "list_stream_publishers"), [publisher])
    consumer = {
        "stream": "orders",
        "subscription_id": 4,
        "messages_consumed": 2,
        "activity_status": "single_active",
    }
    assert_like(listed(broker, vhost, "list_stream_consumers"), [consumer])
    group = {"stream": "orders", "reference": "billing", "consumers": 1}
    assert_like(listed(broker, vhost, "list_stream_consumer_groups"), [group])
    offset = {"type": "offset", "name": "billing", "tracking_value": 1}
    assert listed(broker, vhost, "list_stream_tracking", "orders", "--offset") == [offset]

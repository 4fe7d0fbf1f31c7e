"""Creating, finding and deleting streams and super streams through the stream protocol."""

import pytest
from operating import assert_like, channel_error
from reading import STREAM, Reader, texts
from rstream import exceptions, schema

NOT_AVAILABLE = exceptions.StreamNotAvailable.code


def test_created_stream_has_the_arguments_of_a_queue(ch, native, name):
    stream = name()
    arguments = {
        "max-age": "7D",
        "max-length-bytes": 20_000_000_000,
        "stream-max-segment-size-bytes": 1_000_000,
    }
    native.create_stream(stream, arguments | {"unknown": "ignored"})
    ch.queue_declare(
        stream, durable=True, arguments=STREAM | {f"x-{key}": value for key, value in arguments.items()}
    )
    native.delete_stream(stream)
    with channel_error(404):
        ch.queue_declare(stream, passive=True)


def test_creating_again_tells_whether_the_arguments_are_the_same(native, stream):
    with pytest.raises(exceptions.StreamAlreadyExists):
        native.create_stream(stream)
    with pytest.raises(exceptions.PreconditionFailed):
        native.create_stream(stream, {"max-age": "1h"})


@pytest.mark.parametrize("locator", ["client-local", "balanced", "least-leaders", "random"])
def test_every_leader_locator_is_accepted(native, name, locator):
    stream = name()
    native.create_stream(stream, {"queue-leader-locator": locator})
    native.delete_stream(stream)


@pytest.mark.parametrize(
    "arguments",
    [
        {"initial-cluster-size": 0},
        {"queue-leader-locator": "nowhere"},
        {"stream-filter-size-bytes": 1},
        {"stream-max-segment-size-bytes": 4_000_000_000},
    ],
    ids=str,
)
def test_bad_argument_is_refused(native, name, arguments):
    stream = name()
    with pytest.raises(exceptions.PreconditionFailed):
        native.create_stream(stream, arguments)
    assert not native.stream_exists(stream)


@pytest.mark.parametrize("stream", ["", "amq.reserved"])
def test_bad_name_is_refused(native, stream):
    with pytest.raises(exceptions.PreconditionFailed):
        native.create_stream(stream)


@pytest.mark.parametrize("is_queue", [False, True], ids=["nothing", "a queue"])
def test_name_that_is_no_stream_s(ch, native, name, is_queue):
    other = name()
    if is_queue:
        ch.queue_declare(other, durable=True)
        with pytest.raises(exceptions.PreconditionFailed):
            native.create_stream(other)
    for call in (native.delete_stream, native.publisher, native.listen, native.query_leader_and_replicas):
        with pytest.raises(exceptions.StreamDoesNotExist):
            call(other)
    with pytest.raises(exceptions.StreamDoesNotExist):
        native.query_offset(other, "reader")


def test_metadata_answers_for_each_name(broker, native, stream):
    request = schema.Metadata(1000, [stream, "missing"])
    response = native.sync_request(request, schema.MetadataResponse, raise_exception=False)
    found = {item.name: item for item in response.metadata}
    assert {name: item.response_code for name, item in found.items()} == {stream: 1, "missing": 2}
    nodes = {node.reference: (node.host, node.port) for node in response.brokers}
    assert nodes[found[stream].leader_ref] == (broker.host, native.port)


@pytest.mark.parametrize("through", ["stream protocol", "0-9-1"])
def test_deletion_is_told_to_publishers_and_subscribers_only(ch, dial, stream, through):
    publishing, subscribed, bystander = dial(), dial(), dial()
    publisher = publishing.publisher(stream)
    subscribed.listen(stream)
    (ch.queue_delete if through == "0-9-1" else subscribed.delete_stream)(stream)
    for connection in (publishing, subscribed):
        assert connection.next(schema.MetadataUpdate).metadata_info == schema.MetadataInfo(
            NOT_AVAILABLE, stream
        )
        connection.assert_no(schema.MetadataUpdate)
    bystander.assert_no(schema.MetadataUpdate)
    with pytest.raises(exceptions.PublisherDoesNotExist):
        publishing.delete_publisher(publisher)
    with pytest.raises(exceptions.SubscriptionIDDoesNotExist):
        subscribed.unsubscribe(0)


def test_deletion_forgets_offsets_and_sequences(dial, native, stream):
    native.put(stream, "a", reference="writer", ids=[7])
    native.store_offset(stream, "reader", 0)
    native.delete_stream(stream)
    later = dial()
    later.create_stream(stream)
    assert later.query_publisher_sequence(stream, "writer") == 0
    with pytest.raises(exceptions.OffsetNotFound):
        later.query_offset(stream, "reader")


def test_super_stream_is_an_exchange_with_ordered_bindings(api, ch, native, name):
    invoices, keys = name(), ["us", "eu", "asia"]
    partitions = [f"{invoices}-{key}" for key in keys]
    native.create_super_stream(invoices, partitions, keys, {"max-age": "1h"})
    assert native.partitions(invoices) == partitions
    assert [native.route(key, invoices) for key in ("eu", "mars")] == [[partitions[1]], []]

    exchange = {"type": "direct", "durable": True, "arguments": {"x-super-stream": True}}
    assert_like(api.read("exchanges", "/", invoices), exchange)
    bindings = api.read("exchanges", "/", invoices, "bindings", "source")
    assert {one["routing_key"]: one["arguments"] for one in bindings} == {
        key: {"x-stream-partition-order": order} for order, key in enumerate(keys)
    }
    assert_like(api.read("queues", "/", partitions[0]), {"type": "stream", "arguments": {"x-max-age": "1h"}})
    ch.basic_publish(invoices, "eu", "a")
    assert texts(Reader(ch, partitions[1]).first(1)) == ["a"]

    native.delete_super_stream(invoices)
    assert not any(native.stream_exists(partition) for partition in partitions)
    assert not api.exists("exchanges", "/", invoices)


def test_super_stream_made_over_091(ch, native, name, declare):
    invoices, partitions = name(), [declare() for _ in range(3)]
    ch.exchange_declare(invoices, durable=True)
    for order in (2, 0, 1):
        ch.queue_bind(partitions[order], invoices, str(order), {"x-stream-partition-order": order})
    assert native.partitions(invoices) == partitions
    assert native.route("2", invoices) == [partitions[2]]


def test_refused_super_stream_leaves_nothing(api, native, name, stream):
    invoices, partition = name(), name()
    with pytest.raises(exceptions.StreamAlreadyExists):
        native.create_super_stream(invoices, [partition, stream], ["0", "1"])
    with pytest.raises(exceptions.PreconditionFailed):
        native.create_super_stream(invoices, [partition], ["0", "1"])
    with pytest.raises(exceptions.PreconditionFailed):
        native.create_super_stream(invoices, [partition, partition], ["0", "1"])
    assert not api.exists("exchanges", "/", invoices)
    assert [native.stream_exists(one) for one in (partition, stream)] == [False, True]


def test_missing_super_stream(native, name):
    with pytest.raises(exceptions.StreamDoesNotExist):
        native.delete_super_stream(name())
    with pytest.raises(exceptions.StreamDoesNotExist):
        native.sync_request(schema.SuperStreamPartitions(1000, name()), schema.SuperStreamPartitionsResponse)
    with pytest.raises(exceptions.StreamDoesNotExist):
        native.sync_request(schema.SuperStreamRoute(1001, "0", name()), schema.SuperStreamRouteResponse)

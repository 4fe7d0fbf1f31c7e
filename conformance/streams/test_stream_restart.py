"""What a restart keeps. One case has it all, since RabbitMQ is slow to start."""

import pytest
from operating import eventually, fill
from reading import STREAM, Reader
from rstream import CompressionType
from rstream.exceptions import LeaderNotAvailable, StreamNotAvailable


def is_ready(connection, stream):
    """RabbitMQ starts its streams a little after its listeners."""
    try:
        connection.query_leader_and_replicas(stream)
    except (LeaderNotAvailable, StreamNotAvailable):
        return False
    return True


@pytest.mark.slow
def test_restart_keeps_messages_offsets_sequences_and_super_streams(broker, ch, connect, dial, native, name):
    stream, deleted, invoices = name(), name(), name()
    partitions = [f"{invoices}-b", f"{invoices}-a"]
    arguments = STREAM | {"x-max-age": "1D"}
    ch.queue_declare(stream, durable=True, arguments=arguments)
    native.create_super_stream(invoices, partitions, ["b", "a"])
    native.create_stream(deleted)
    native.delete_stream(deleted)
    fill(ch, stream, "a", delivery_mode=1, headers={"x-stream-filter-value": "eu"})
    native.put_batch(stream, "bc", CompressionType.No)
    native.put(stream, "d", reference="writer", ids=[41])
    native.store_offset(stream, "reader", 2)
    eventually(lambda: native.stored(stream, "reader"), 2)

    broker.restart()

    native, ch = dial(), connect().channel()
    eventually(lambda: is_ready(native, stream), True)
    ch.queue_declare(stream, durable=True, arguments=arguments)
    assert native.stored(stream, "reader") == 2
    assert native.query_publisher_sequence(stream, "writer") == 41
    assert native.partitions(invoices) == partitions
    assert not native.stream_exists(deleted)
    native.put(stream, "d again", "e", reference="writer", ids=[41, 42])
    native.listen(stream)
    kept = native.until("e")
    assert kept[:4] == list(enumerate("abcd"))
    assert [(offset > 3, one) for offset, one in kept[4:]] == [(True, "e")]
    assert [(one.offset, one.text) for one in Reader(ch, stream).until("e")] == kept
    assert Reader(ch, stream, arguments={"x-stream-filter": "eu"}).first(1)[0].text == "a"

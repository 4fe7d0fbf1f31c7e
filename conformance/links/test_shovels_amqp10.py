"""Shovels with an end that speaks AMQP 1.0."""

import pika
import pytest
from operating import assert_like, eventually, fill
from shovelling import arrived, await_status, declare, define, first, local, messages_in, numbers, run

ROOM_FOR_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


def amqp10(site, end, queue, **arguments):
    """The URI, and the keys for the `src` or the `dest`."""
    declare(site, queue, **arguments)
    uri = f"amqp://guest:guest@{site.broker.host}:{site.broker.port}?hostname=vhost:{site.vhost}"
    return uri, {f"{end}_protocol": "amqp10", f"{end}_address": f"/queues/{queue}"}


def test_from_it(near, far):
    uri, keys = amqp10(far, "src", "a")
    fill(far.ch, "a", *numbers(50))
    assert_like(run(near, uri, local(near), dest_queue="b", src_prefetch_count=20, **keys), keys)
    assert arrived(near, "b", 50) == numbers(50)
    eventually(lambda: messages_in(far, "a"), 0)


def test_to_it_with_annotations(near, far):
    uri, keys = amqp10(far, "dest", "b")
    keys |= {"dest_add_forward_headers": True, "dest_add_timestamp_header": True}
    declare(near, "a")
    define(near, local(near), uri, src_queue="a", **keys)
    fill(near.ch, "a", "1", headers={"n": 1}, delivery_mode=2, message_id="m")
    properties = first(far, "b")[1]
    assert (properties.delivery_mode, properties.message_id) == (2, "m")
    assert_like(properties.headers, {"n": 1, "x-opt-shovelled-by": "near", "x-opt-shovel-type": "dynamic"})
    assert properties.headers["x-opt-shovelled-timestamp"] > 1_700_000_000_000


def test_at_both_ends_with_a_large_body_and_an_end(near, far):
    (source, from_keys), (destination, to_keys) = amqp10(near, "src", "a"), amqp10(far, "dest", "b")
    body = bytes(range(256)) * 6000
    near.ch.basic_publish("", "a", body, pika.BasicProperties(content_type="image/png"))
    fill(near.ch, "a", "left")
    define(near, source, destination, src_delete_after=1, **from_keys, **to_keys)
    eventually(lambda: near.api.read("parameters", "shovel", near.vhost), [])
    _, properties, received = first(far, "b")
    assert (properties.content_type, received) == ("image/png", body)
    assert arrived(near, "a", 1) == ["left"]


def test_more_messages_than_the_first_credit(near, far):
    uri, keys = amqp10(far, "dest", "b")
    declare(near, "a")
    fill(near.channel(), "a", *numbers(3000))
    define(near, local(near), uri, src_queue="a", **keys)
    eventually(lambda: messages_in(far, "b"), 3000)


class TestBeyondRabbitMQ:
    @pytest.fixture(autouse=True)
    def only_leveret(self, broker):
        if broker.name == "rabbitmq":
            pytest.skip("RabbitMQ's shovel drops the message, or names no cause")

    def test_a_full_queue_blocks_it(self, near, far):
        uri, keys = amqp10(far, "dest", "b", **ROOM_FOR_ONE)
        declare(near, "a")
        fill(near.ch, "a", "1", "2")
        define(near, local(near), uri, src_queue="a", **keys)
        await_status(near, state="blocked", pending=1)
        assert first(far, "b")[2] == b"1"
        assert first(far, "b")[2] == b"2"

    def restart(self, site):
        site.api.delete("shovels", "vhost", site.vhost, "dig", "restart").raise_for_status()

    def test_a_stream_goes_on_where_it_was(self, near, far):
        uri, keys = amqp10(far, "src", "a", **{"x-queue-type": "stream"})
        declare(near, "b", **ROOM_FOR_ONE)
        fill(far.ch, "a", "1", "2", "3")
        define(near, uri, local(near), dest_queue="b", src_consumer_args={"x-stream-offset": "first"}, **keys)
        await_status(near, state="blocked", pending=2)
        self.restart(near)
        fill(far.ch, "a", "4")
        assert [first(near, "b")[2] for _ in range(4)] == [b"1", b"2", b"3", b"4"]

    def test_a_queue_whose_message_has_an_offset_is_still_read(self, near, far):
        uri, keys = amqp10(far, "src", "a")
        fill(far.ch, "a", "1", headers={"x-stream-offset": 7})
        define(near, uri, local(near), dest_queue="b", **keys)
        assert arrived(near, "b", 1) == ["1"]
        self.restart(near)
        fill(far.ch, "a", "2")
        assert arrived(near, "b", 1) == ["2"]

    def test_a_restart_is_no_failed_delivery(self, near, far, both_leveret):
        uri, keys = amqp10(far, "src", "a", **{"x-queue-type": "quorum", "x-delivery-limit": 0})
        declare(near, "b", **ROOM_FOR_ONE)
        fill(far.ch, "a", "1", "2")
        define(near, uri, local(near), dest_queue="b", **keys)
        await_status(near, state="blocked", pending=1)
        before = far.api.read("consumers", far.vhost)
        self.restart(near)
        eventually(lambda: far.api.read("consumers", far.vhost) != before, True)
        assert [first(near, "b")[2] for _ in range(2)] == [b"1", b"2"]

    def test_a_wrong_address_is_named(self, near, far):
        uri, keys = amqp10(far, "src", "a")
        define(near, uri, local(near), dest_queue="b", **keys | {"src_address": "/queues/other"})
        assert "other" in await_status(near, state="terminated")["reason"]

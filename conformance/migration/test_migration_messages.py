"""What moved messages keep, and what the command does for each kind of queue."""

import signal

import native
import pytest
from bulk import Publisher
from migrating import QUORUM, STREAM, DeafProxy
from operating import User, eventually
from rstream import CompressionType
from sites import Relay, hang_up

PROPERTIES = {
    "content_type": "text/plain",
    "delivery_mode": 2,
    "correlation_id": "c",
    "reply_to": "answers",
    "message_id": "m",
    "timestamp": 1_700_000_000,
    "user_id": "guest",
    "app_id": "till",
}


def numbers(count):
    return [str(it) for it in range(count)]


def fill(channel, queue, bodies, arguments=None, **options):
    channel.declare(queue, arguments, **options)
    channel.put(queue, *bodies, delivery_mode=2)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [({}, ()), (QUORUM, ()), (STREAM, ()), (STREAM, ("--stream", "none"))],
    ids=["classic", "quorum", "stream", "stream through AMQP"],
)
def test_a_message_keeps_its_route_and_properties_and_is_not_routed_again(
    old, new, migrate, arguments, options
):
    channel, body = old.channel(), bytes(range(256)) * 6000
    channel.declare_exchange("events", "fanout", durable=True)
    channel.declare("work", arguments)
    channel.bind("work", "events")
    assert channel.publish("events", "paid", body, headers={"z": 1, "a": "b"}, **PROPERTIES)
    channel.declare("bystander")
    channel.bind("bystander", "events")
    old.leave()
    migrate(*options).ends_with(0)

    channel = new.channel()
    channel.qos(1)
    channel.consume("work", arguments={"x-stream-offset": "first"} if arguments == STREAM else None)
    moved = channel.delivery()
    assert (moved.exchange, moved.routing_key, moved.redelivered, moved.body == body) == (
        "events",
        "paid",
        False,
        True,
    )
    assert {key: moved.properties[key] for key in PROPERTIES} == PROPERTIES
    assert moved.headers.items() >= {"z": 1, "a": "b"}.items()
    assert new.ready("bystander") == 0


def test_deaths_and_failed_deliveries_go_on_being_counted(old, new, migrate):
    channel = old.channel()
    back_to_itself = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"}
    fill(channel, "work", ["failing"], QUORUM | back_to_itself)
    channel.reject(channel.fetch("work").delivery_tag, requeue=False)
    for _ in range(2):
        channel.reject(channel.fetch("work").delivery_tag, requeue=True)
    channel.await_counts("work", messages=1)
    old.leave()
    migrate().ends_with(0)

    channel = new.channel()
    moved = channel.fetch("work")
    assert (moved.redelivered, moved.headers["x-delivery-count"], moved.headers["x-death"][0]["count"]) == (
        True,
        2,
        1,
    )
    channel.reject(moved.delivery_tag, requeue=False)
    assert [death["count"] for death in channel.fetch("work").headers["x-death"]] == [2]


def test_a_consumer_keeps_its_backlog_until_it_switches_and_nothing_overtakes_that(old, new, migrate):
    consumer = old.channel()
    fill(consumer, "work", numbers(5), {"x-single-active-consumer": True})
    consumer.qos(1)
    consumer.consume("work")
    first = consumer.delivery()
    run = migrate().begun()
    new.channel().put("work", "new")
    run.until("consumers to move from")
    consumer.ack(first.delivery_tag)
    assert (consumer.delivery().text, new.moved(), new.ready("work")) == ("1", 0, 0)

    old.leave()
    consumer = new.channel()
    consumer.consume("work")
    assert [it.text for it in consumer.deliveries(5)] == ["1", "2", "3", "4", "new"]
    run.ends_with(0)


def test_both_brokers_take_publishes_for_as_long_as_a_client_is_left(old, new, migrate):
    stays = old.channel()
    stays.declare("work", QUORUM)
    run = migrate().begun()
    switched, consumer = new.channel(), new.channel()
    consumer.consume("work", no_ack=True)
    for number in numbers(10):
        stays.put("work", f"old {number}")
        switched.put("work", f"new {number}")
        assert [it.text for it in consumer.deliveries(2)] == [f"old {number}", f"new {number}"]
    fill(stays, "declared meanwhile", ["late"])
    old.leave()
    run.ends_with(0)
    switched.assert_holds("declared meanwhile", "late")


def test_an_auto_delete_queue_survives_and_a_clients_own_is_left_to_it(old, new, migrate):
    channel = old.channel()
    fill(channel, "unread", numbers(40), auto_delete=True)
    channel.declare("subscribed", auto_delete=True)
    channel.consume("subscribed")
    channel.declare("private", exclusive=True)
    eventually(lambda: old.api.read("queues", old.vhost, "unread"), {"messages": 40})
    # Its client may still come for them, as Celery does for its results.
    run = migrate().until("consumers to move from 'unread'")
    assert [it["name"] for it in new.api.read("queues", new.vhost)] == ["unread"]
    assert (new.moved(), old.ready("unread")) == (0, 40)
    old.leave()
    run.ends_with(0)
    assert old.ready("unread") == 0
    new.channel().assert_holds("unread", *numbers(40))


def test_its_own_consumer_of_a_quorum_queue_is_not_taken_for_an_applications(old, new, migrate):
    queues = [f"q{number}" for number in range(5)]
    for queue in queues:
        old.channel().declare(queue, QUORUM)
        Publisher(old.channel(), "", queue, False).publish(range(2000))
    old.leave()
    assert "consumers to move" not in migrate().ends_with(0)
    assert [new.ready(queue) for queue in queues] == [2000] * len(queues)


def test_dead_letters_without_a_route_are_named_and_awaited(old, new, migrate):
    channel = old.channel()
    channel.declare_exchange("dead", "fanout", durable=True)
    kept = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
    channel.declare("late", QUORUM | kept | {"x-message-ttl": 1, "x-dead-letter-exchange": "dead"})
    channel.put("late", "stuck")
    old.leave()
    eventually(lambda: old.api.read("queues", old.vhost, "late"), {"messages_dlx": 1})
    migrate().until("the dead letters of 'late'")


def test_a_delay_queue_runs_out_in_rabbitmq(old, new, migrate):
    channel = old.channel()
    channel.declare("work")
    channel.declare(
        "wait", {"x-message-ttl": 1500, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"}
    )
    run = migrate().begun()
    channel.put("wait", "later")
    old.leave()
    run.ends_with(0)
    assert {queue: it["moved"] for queue, it in new.migrations().items()} == {"wait": 0, "work": 1}


@pytest.mark.parametrize("limit", [{"x-max-length": 7}, {"x-max-length-bytes": 10}], ids=["count", "bytes"])
def test_a_length_limit_in_leveret_drops_nothing(old, new, migrate, limit):
    fill(old.channel(), "work", numbers(30))
    old.leave()
    new.api.write("vhosts", new.vhost)
    new.api.write("queues", new.vhost, "work", json={"arguments": limit})
    run = migrate().until(lambda: new.moved() >= 7)
    assert new.ready("work") in (7, 10)
    consumer = new.channel()
    consumer.consume("work", no_ack=True)
    assert [it.text for it in consumer.deliveries(30)] == numbers(30)
    assert "No message was copied twice" in run.ends_with(0)


def test_held_messages_wait_for_room_even_if_the_migration_is_abandoned(old, new, migrate):
    stays = old.channel()
    fill(stays, "work", numbers(3), {"x-max-length": 5})
    run = migrate().until(lambda: new.moved() == 3)
    consumer = new.channel()
    consumer.put("work", *numbers(40)[3:])
    old.leave()
    run.until(lambda: new.ready("work") == 5).kill()
    assert "Not ended" in migrate("--abandon", url="").ends_with(1)

    run = migrate().begun()
    consumer.qos(1)
    consumer.consume("work")
    for number in numbers(40):
        delivery = consumer.delivery()
        assert delivery.text == number
        consumer.ack(delivery.delivery_tag)
    run.ends_with(0)


def test_a_message_that_is_too_large_stays_and_retries_cannot_use_up_its_delivery_limit(old, new, migrate):
    fill(old.channel(), "work", ["small", "x" * 2_000_001, "behind"], QUORUM | {"x-delivery-limit": 4})
    old.leave()
    outputs = [migrate().ends_with(1) for _ in range(3)]
    assert "max_message_size" in outputs[0] and "its delivery limit is 4" in outputs[2]
    assert (old.ready("work"), new.moved()) == (2, 1)

    channel = new.channel()
    channel.put("work", "new")
    assert new.api.read("queues", new.vhost, "work")["messages_held"] == 1
    migrate("--abandon", url="").ends_with(0)
    channel.assert_holds("work", "small", "new")


@pytest.mark.parametrize("is_declared_again", [False, True])
def test_a_queue_that_is_deleted_in_leveret_is_named_and_the_next_run_moves_the_rest(
    old, new, migrate, is_declared_again
):
    channel = old.channel()
    fill(channel, "work", ["first"])
    run = migrate().until(lambda: new.moved() == 1)
    new.api.delete("queues", new.vhost, "work")
    if is_declared_again:
        new.channel().declare("work")
    channel.put("work", "second")
    old.leave()
    assert "deleted in Leveret during this run" in run.ends_with(1)
    migrate().ends_with(0)
    assert new.channel().fetch("work").text == "second"


def test_a_transient_queue_in_leveret_takes_no_durable_backlog(old, new, migrate):
    fill(old.channel(), "work", ["kept"])
    eventually(lambda: old.api.read("queues", old.vhost, "work"), {"messages": 1})
    old.leave()
    new.api.write("vhosts", new.vhost)
    new.api.write("queues", new.vhost, "work", json={"durable": False})
    assert "transient queue" in migrate("--dry-run").ends_with(1)
    assert "The counts do not agree" in migrate().ends_with(1)
    assert old.ready("work") == 1


@pytest.mark.parametrize("arguments", [{}, QUORUM], ids=["classic", "quorum"])
def test_after_a_kill_before_the_ack_only_equal_messages_are_doubled_and_those_are_named(
    old, new, migrate, arguments
):
    channel = old.channel()
    channel.declare("work", arguments)
    for body in ("unique", "equal", "equal", "marked"):
        channel.put("work", body, message_id=body.upper(), headers={"z": 1, "a": 2})
    old.leave()
    proxy = DeafProxy(new.broker, b"marked")
    migrate(environment={"LEVERET_URL": proxy.url}).until(lambda: new.moved() == 4).kill()
    hang_up(proxy.listener)
    summary = migrate().ends_with(0).split("Possibly copied twice:")[1]
    assert summary.count("message_id") == summary.count("message_id 'EQUAL'") == 2
    moved = new.channel().drain("work", 6)
    assert [it.text for it in moved] == ["unique", "equal", "equal", "marked", "equal", "equal"]
    assert [(it.redelivered, "x-delivery-count" in it.headers) for it in moved[3:5]] == [
        (False, False),
        (True, False),
    ]


def test_a_second_run_waits_for_the_first_which_stops_cleanly(old, new, migrate):
    channel = old.channel()
    fill(channel, "work", ["first"])
    first = migrate().until(lambda: new.moved() == 1)
    second = migrate().until("another `leveret migrate`")
    channel.put("work", "second")
    first.until(lambda: new.moved() == 2).process.send_signal(signal.SIGINT)
    assert "Stopped after 2 messages" in first.ends_with(1)
    channel.put("work", "third")
    old.leave()
    assert "left to its client" not in second.ends_with(0)
    new.channel().assert_holds("work", "first", "second", "third")


def test_it_goes_on_after_leveret_is_killed_and_after_rabbitmq_is_out_of_reach(
    broker, source, old, new, migrate
):
    channel, relay = old.channel(), Relay(source)
    fill(channel, "work", ["first"], QUORUM)
    run = migrate("--amqp", f"amqp://{source.host}:{relay.port}").until(lambda: new.moved() == 1)
    new.channel().put("work", "second", delivery_mode=2)
    run.until(lambda: new.ready("work") == 2)
    broker.kill()
    channel.put("work", "third")
    broker.start()
    run.until(lambda: new.moved() == 2)
    relay.cut()
    channel.put("work", "fourth")
    relay.restore()
    old.leave()
    run.ends_with(0)
    relay.close()
    assert list(dict.fromkeys(it.text for it in new.channel().drain("work", new.ready("work")))) == [
        "first",
        "second",
        "third",
        "fourth",
    ]


def stream_client(loop, side):
    client = native.Connection(loop, side.broker.host, side.broker.ports["stream"])
    client.open(side.vhost, User("guest", "guest"))
    return client


def test_stream_consumers_and_publishers_go_on_where_they_were(old, new, migrate):
    with native.Loop() as loop:
        client = stream_client(loop, old)
        client.create_stream("log", {})
        client.put("log", "a", "b", reference="till", ids=[1, 2])
        client.store_offset("log", "early", 0)
        eventually(lambda: client.stored("log", "early"), 0)
        client.put("log", "c", "d", reference="till", ids=[3, 4])
        client.listen("log")
        offsets = {text: offset for offset, text in client.until("d")}
        client.store_offset("log", "late", offsets["c"])
        eventually(lambda: client.stored("log", "late"), offsets["c"])
        client.close()
        for _ in range(2):
            migrate().ends_with(0)

        client = stream_client(loop, new)
        client.listen("log")
        assert client.until("d") == list(enumerate("abcd"))
        assert (offsets["c"], client.stored("log", "early"), client.stored("log", "late")) == (3, 0, 2)
        assert (client.query_publisher_sequence("log", "till"), new.moved()) == (4, 4)
        client.close()


def test_a_stream_keeps_its_compressed_batches_and_filter_values(old, new, migrate):
    with native.Loop() as loop:
        client = stream_client(loop, old)
        client.create_stream("log", {})
        client.put("log", "a", filter_value="hashed")
        old.channel().put("log", "b", headers={"x-stream-filter-value": "eu"})
        client.put_batch("log", ["c", "d", "e"], CompressionType.Gzip)
        client.close()
    old.leave()
    assert "The counts agree: 5 messages" in migrate().ends_with(0)
    for expected, arguments in (("abcde", {}), ("b", {"x-stream-filter": "eu"})):
        channel = new.channel()
        channel.qos(10)
        channel.consume("log", arguments={"x-stream-offset": "first"} | arguments)
        assert [it.text for it in channel.deliveries(len(expected))] == list(expected)


@pytest.mark.parametrize(
    ("options", "later"),
    [((), "abc"), ((), "x"), ((), "vwxyz"), (("--stream", "none"), "vwxyz")],
    ids=["equal", "shorter", "longer", "longer through AMQP"],
)
def test_a_stream_that_was_declared_again_is_not_taken_for_the_copied_one(old, new, migrate, options, later):
    fill(old.channel(), "log", "abc", STREAM)
    old.leave()
    migrate(*options).ends_with(0)
    old.api.delete("queues", old.vhost, "log")
    fill(old.channel(), "log", later, STREAM)
    old.leave()
    assert "declared anew" in migrate(*options).ends_with(1)
    new.api.delete("queues", new.vhost, "log")
    migrate(*options).ends_with(0)
    assert new.moved() == len(later)

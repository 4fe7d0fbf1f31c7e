"""Federated queues. `near` is the downstream."""

from federating import await_running, federate, names_of, publish, set_upstream, subscribe
from operating import assert_like, depth, eventually, fill, pump


def link(near, far, uri=None, **settings):
    near.ch.queue_declare("q", durable=True)
    set_upstream(near, uri or far.uri(), **settings)
    federate(near, "^q$", "queues")
    await_running(near)


class Consumer:
    def __init__(self, site, prefetch=0, auto_ack=True, **arguments):
        self.channel, self.got = site.channel(), []
        self.channel.basic_qos(prefetch_count=prefetch)
        self.channel.basic_consume(
            "q", lambda _, *message: self.got.append(message), auto_ack, arguments=arguments
        )

    def bodies(self, count):
        pump(self.channel.connection, lambda: len(self.got) >= count)
        return [body.decode() for _, _, body in self.got]


def await_consumers(site, count, queue="q"):
    eventually(lambda: site.ch.queue_declare(queue, passive=True).method.consumer_count, count)


def test_messages_stay_upstream_until_there_is_a_consumer(near, far):
    link(near, far)
    subscribe(far, "k")
    publish(far, "k", "1", "2", "3", user_id="guest", headers={"CC": ["copy"]})
    assert near.ch.basic_get("q")[0] is None
    assert depth(far.ch, "q") == 3
    consumer = Consumer(near)
    assert consumer.bodies(3) == ["1", "2", "3"]
    method, properties, _ = consumer.got[0]
    assert (method.exchange, method.routing_key, properties.user_id) == ("", "q", None)
    uri = f"amqp://{far.broker.host}:{far.broker.port}/{far.vhost}"
    assert properties.headers == {
        "x-received-from": [{"uri": uri, "queue": "q", "redelivered": False, "visit-count": 1}],
        "x-original-exchange": "x",
        "x-original-routing-key": "k",
        "x-original-cc": ["copy"],
    }
    assert names_of(far, "queues") == []


def test_the_link_consumes_with_a_low_priority_and_only_while_it_is_needed(near, far):
    link(near, far, consumer_tag="mine", prefetch_count=7)
    consumer = Consumer(near)
    expected = {"consumer_tag": "mine", "prefetch_count": 7, "arguments": {"x-priority": -1}}
    eventually(lambda: far.api.read("consumers", far.vhost), [expected])
    local = Consumer(far)
    fill(far.ch, "q", "1", "2")
    assert local.bodies(2) == ["1", "2"]
    consumer.channel.close()
    await_consumers(far, 1)


def test_a_busy_consumer_stops_the_link_until_it_is_idle(near, far):
    link(near, far)
    consumer = Consumer(near, prefetch=1, auto_ack=False)
    await_consumers(far, 1)
    fill(near.ch, "q", "local 1", "local 2")
    await_consumers(far, 0)
    fill(far.ch, "q", "remote")
    assert depth(far.ch, "q") == 1
    for count in (1, 2):
        consumer.bodies(count)
        consumer.channel.basic_ack(consumer.got[-1][0].delivery_tag)
    assert consumer.bodies(3) == ["local 1", "local 2", "remote"]


def test_a_slow_consumer_gets_a_backlog_once_and_in_order(near, far):
    link(near, far, prefetch_count=5)
    numbers = [str(number) for number in range(100)]
    fill(far.ch, "q", *numbers)
    consumer = Consumer(near, prefetch=1, auto_ack=False)
    for count in range(1, 101):
        consumer.bodies(count)
        consumer.channel.basic_ack(consumer.got[-1][0].delivery_tag)
    assert consumer.bodies(100) == numbers


def test_the_upstream_queue_is_declared_like_the_downstream_one_and_stays(near, far):
    near.ch.queue_declare("q", durable=True, arguments={"x-queue-type": "quorum", "x-max-length": 9})
    set_upstream(near, far.tls_uri(), queue="other", trust_user_id=True)
    federate(near, "^q$", "queues")
    (status,) = await_running(near)
    assert_like(status, {"type": "queue", "queue": "q", "upstream_queue": "other"})
    assert status["consumer_tag"] == "federation-link-up"
    expected = {"durable": True, "type": "quorum", "arguments": {"x-max-length": 9}}
    eventually(lambda: far.api.get("queues", far.vhost, "other").json(), expected)
    consumer = Consumer(near)
    fill(far.ch, "other", "signed", user_id="guest")
    assert consumer.bodies(1) == ["signed"]
    assert consumer.got[0][1].user_id == "guest"
    near.api.delete("policies", near.vhost, "federated")
    await_consumers(far, 0, "other")


def test_queues_that_federate_each_other_move_messages_only_towards_consumers(near, far):
    far.ch.queue_declare("q", durable=True)
    link(near, far)
    link(far, near)
    fill(near.ch, "q", "traveller")
    for site in (far, near, far):
        consumer = Consumer(site, auto_ack=False)
        assert consumer.bodies(1) == ["traveller"]
        consumer.channel.close()
        await_consumers(near, 0)
        await_consumers(far, 0)
    assert [hop["visit-count"] for hop in consumer.got[0][1].headers["x-received-from"]] == [2, 1]
    assert (depth(near.ch, "q"), depth(far.ch, "q")) == (0, 1)


def test_a_link_goes_on_after_a_cut(near, far, relay):
    link(near, far, uri=far.uri(port=relay.port))
    consumer = Consumer(near)
    await_consumers(far, 1)
    relay.cut()
    await_consumers(far, 0)
    fill(far.ch, "q", "1", "2")
    relay.restore()
    assert consumer.bodies(2) == ["1", "2"]

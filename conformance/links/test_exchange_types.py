"""The exchange types that RabbitMQ has in plugins."""

import pika
import pytest
from operating import channel_error, drain, eventually
from pika.data import LongLong


def bound(site, exchange, *queues, key=""):
    for queue in queues:
        site.ch.queue_declare(queue, durable=True)
        site.ch.queue_bind(queue, exchange, key)


def publish(site, exchange, *bodies, key="", **properties):
    for body in bodies:
        site.ch.basic_publish(exchange, key, body, pika.BasicProperties(**properties))


def assert_gets(site, queue, expected):
    got = []
    eventually(lambda: got.extend(drain(site.ch, queue)) or len(got) >= len(expected), True)
    assert got == expected


def homes(site, queues, keys, **properties):
    """For each key, the number of the queue that its message reaches."""
    for key in keys:
        publish(site, "x", key, key=key, **properties)
    found = {key: str(number) for number, queue in enumerate(queues) for key in drain(site.ch, queue)}
    return "".join(found[key] for key in keys)


# Every length of a key's last block of 12 bytes, and of none to three blocks.
KEYS = ["customer-é/0123456789.abcdefghijklmnopq"[:length] for length in range(40)]


def test_modulus_hash_sends_each_key_where_rabbitmq_does(near):
    near.ch.exchange_declare("x", "x-modulus-hash")
    queues = ["a", "b", "c", "d", "e"]
    bound(near, "x", *queues, key="ignored")
    assert homes(near, queues, KEYS) == "3100344024120340444322302422030124041343"
    more_keys = {"CC": ["one", ""], "BCC": ["three"]}
    assert homes(near, queues, KEYS[:12], headers=more_keys) == "013030114104"


def test_modulus_hash_shares_the_keys_among_the_bindings_that_are_left(near):
    near.ch.exchange_declare("x", "x-modulus-hash")
    bound(near, "x", "a", "b", "c")
    near.ch.queue_unbind("b", "x", "")
    assert set(homes(near, ["a", "b", "c"], KEYS)) == {"0", "2"}
    near.ch.queue_delete("a")
    near.ch.queue_delete("c")
    with pytest.raises(pika.exceptions.UnroutableError):
        near.ch.basic_publish("x", "key", "", mandatory=True)


def test_a_new_binding_gets_the_last_twenty_messages_and_then_all(near):
    near.ch.exchange_declare("x", "x-recent-history")
    bound(near, "x", "early", key="ignored")
    numbers = [str(number) for number in range(25)]
    publish(near, "x", *numbers)
    bound(near, "x", "late")
    publish(near, "x", "next")
    assert_gets(near, "early", [*numbers, "next"])
    assert_gets(near, "late", [*numbers[5:], "next"])


def test_history_has_its_length_and_lacks_what_is_not_to_be_stored(near):
    near.ch.exchange_declare("x", "x-recent-history", arguments={"x-recent-history-length": 2})
    publish(near, "x", "old", "kept", key="k", message_id="id")
    publish(near, "x", "secret", headers={"x-recent-history-no-store": True})
    publish(near, "x", "newest", headers={"x-recent-history-no-store": False})
    bound(near, "x", "q")
    method, properties, body = near.ch.basic_get("q", auto_ack=True)
    assert (method.exchange, method.routing_key, properties.message_id, body) == ("x", "k", "id", b"kept")
    assert_gets(near, "q", ["newest"])


def test_history_follows_bindings_between_exchanges(near):
    near.ch.exchange_declare("x", "x-recent-history")
    near.ch.exchange_bind("x", "amq.fanout")
    publish(near, "amq.fanout", "wanted", key="k")
    publish(near, "amq.fanout", "unwanted", key="other")
    bound(near, "amq.direct", "q", key="k")
    bound(near, "amq.direct", "rest", key="other")
    near.ch.exchange_bind("amq.direct", "x")
    assert_gets(near, "q", ["wanted"])


def test_history_has_dead_letters(near):
    near.ch.exchange_declare("x", "x-recent-history")
    bound(near, "x", "early")
    near.ch.queue_declare("source", arguments={"x-dead-letter-exchange": "x", "x-message-ttl": 0})
    publish(near, "", "dead", key="source")
    assert_gets(near, "early", ["dead"])
    bound(near, "x", "late")
    assert near.ch.basic_get("late", auto_ack=True)[1].headers["x-first-death-queue"] == "source"


def test_history_goes_with_its_exchange(near):
    near.ch.exchange_declare("x", "x-recent-history")
    publish(near, "x", "old")
    near.ch.exchange_delete("x")
    near.ch.exchange_declare("x", "x-recent-history")
    publish(near, "x", "new")
    bound(near, "x", "q")
    assert_gets(near, "q", ["new"])


@pytest.mark.parametrize("length", [0, -1, "3"])
def test_history_length_is_a_positive_integer(near, length):
    with channel_error(406, "must be a positive integer"):
        near.ch.exchange_declare("x", "x-recent-history", arguments={"x-recent-history-length": length})


@pytest.mark.slow
def test_history_survives_a_restart_and_a_crash(near, broker):
    near.ch.exchange_declare("x", "x-recent-history", durable=True, arguments={"x-recent-history-length": 3})
    publish(near, "x", "1", "2", "3")
    near.close()
    broker.restart()
    publish(near, "x", "4")
    near.close()
    broker.kill()
    broker.start()
    bound(near, "x", "q")
    assert_gets(near, "q", ["2", "3", "4"])


def test_the_exchange_of_a_downstream_stops_messages_that_have_gone_far_enough(near):
    downstream = {"x-downstream-name": "down", "x-downstream-vhost": "v", "x-max-hops": LongLong(2)}
    near.ch.exchange_declare("x", "x-federation-upstream", arguments=downstream)
    bound(near, "x", "q")
    here, elsewhere = {"cluster-name": "down", "vhost": "v"}, {"cluster-name": "down", "vhost": "w"}
    paths = {"been there": [here], "one hop": [elsewhere], "two hops": [elsewhere] * 2, "no list": "text"}
    for body, path in paths.items():
        publish(near, "x", body, headers={"x-received-from": path})
    publish(near, "x", "new")
    assert_gets(near, "q", ["one hop", "no list", "new"])


def test_the_exchange_of_a_downstream_needs_its_number_of_hops(near):
    with channel_error(406, "x-max-hops"):
        near.ch.exchange_declare("x", "x-federation-upstream")

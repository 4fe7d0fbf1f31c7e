"""What every protocol has: a key, a body, and headers of text."""

import os

import pytest
from speakers import BY_PROTOCOL


@pytest.mark.parametrize("publisher", BY_PROTOCOL)
def test_every_protocol_gets_the_message(speak, key, publisher):
    consumers = [speak(protocol) for protocol in BY_PROTOCOL]
    for consumer in consumers:
        consumer.subscribe(key)
    speaker, headers = speak(publisher), {"colour": "grün: a\\b", "x-region": "emea"}
    for body in [b"", bytes(range(256)), os.urandom(200_000)]:
        assert speaker.publish(key, body, headers)
        for consumer in consumers:
            got = consumer.next()
            assert (got.body, got.key) == (body, key), consumer
            assert {name: got.headers.get(name) for name in headers} == headers, consumer


@pytest.mark.parametrize("publisher", BY_PROTOCOL)
def test_every_protocol_gets_the_dead_letter(speak, bound, key, publisher):
    consumers = [speak(protocol) for protocol in BY_PROTOCOL]
    for consumer in consumers:
        consumer.subscribe(f"dead-{key}")
    queue = bound(
        x_message_ttl=0, x_dead_letter_exchange="amq.topic", x_dead_letter_routing_key=f"dead-{key}"
    )
    assert speak(publisher).publish(key, b"a", {"kept": "yes"})
    letters = dict(zip(BY_PROTOCOL, (consumer.next() for consumer in consumers), strict=True))
    for got in letters.values():
        assert (got.body, got.key, got.headers["kept"]) == (b"a", f"dead-{key}", "yes")
    assert [one["queue"] for one in letters["amqp091"].headers["x-death"]] == [queue]
    assert [one["queue"] for one in letters["amqp10"].headers["x-opt-deaths"]] == [queue]
    assert letters["stomp"].headers["x-first-death-queue"] == queue

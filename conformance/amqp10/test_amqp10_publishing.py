"""What a sender hears, and what reaches a receiver of the same protocol."""

import os
import uuid

import proton
import pytest
from amqp10_client import ACCEPTED, REJECTED, RELEASED, Ended, ended, message, section, symbols
from operating import depth, drain

DATA, SEQUENCE, VALUE, FOOTER = 0x75, 0x76, 0x77, 0x78
BODIES = {
    "empty": section(DATA, b""),
    "wide": b"\x00\x53\x75\xb0\x00\x00\x00\x02hi",
    "large": section(DATA, os.urandom(300_000)),
    "several": b"".join(section(DATA, os.urandom(size)) for size in (3, 20_000, 0, 70_000)),
    "value": section(VALUE, {"a": [1, None, 2.5], "b": "x" * 10_000}),
    "sequences": section(SEQUENCE, [1, 2]) + section(SEQUENCE, ["three"]),
}


@pytest.mark.parametrize("queue_type", ["classic", "quorum", "stream"])
def test_the_bare_message_and_the_footer_are_unchanged(client, declare, queue_type):
    address = f"/queues/{declare(x_queue_type=queue_type)}"
    time = proton.timestamp(1_700_000_000_123)
    fields = [uuid.uuid4(), b"guest", "/to", "subject", "back", b"\xff", None, None, time, time, "group"]
    leading = section(0x73, [*fields, proton.uint(7), "reply-group"])
    leading += section(0x74, {"short": proton.short(1), "symbol": proton.symbol("s"), "CC": "a@example.com"})
    footers = [b"", section(FOOTER, symbols({"x-crc": proton.uint(1)}))]
    sent = [leading + body + footer for body in BODIES.values() for footer in footers]
    sender, receiver = (
        client.sender(address),
        client.receiver(
            address, filters={"rabbitmq:stream-offset-spec": "first"} if queue_type == "stream" else None
        ),
    )
    for bare in sent:
        assert sender.send(section(0x70, [True]) + bare) == ACCEPTED
        assert receiver.next().encoded.endswith(bare)


def test_the_header_and_the_annotations(client, queue, address):
    annotations = {"x-uuid": uuid.uuid4(), "x-list": [1, "a"], "x-exchange": "forged"}
    client.put(
        address,
        "a",
        durable=True,
        priority=7,
        ttl=60,
        annotations=annotations,
        instructions=symbols({"x-hop": 1}),
    )
    got = client.receiver(address).next().message
    assert (got.durable, got.priority, got.ttl, got.first_acquirer, got.delivery_count) == (
        True,
        7,
        60,
        True,
        0,
    )
    assert got.annotations == annotations | {"x-exchange": "", "x-routing-key": queue}
    assert not got.instructions


def test_a_message_without_a_header_is_not_durable(client, address):
    assert client.sender(address).send(section(DATA, b"a")) == ACCEPTED
    assert not client.receiver(address).next().message.durable


def test_an_unroutable_message_is_released(client, name):
    assert client.sender(f"/exchanges/amq.direct/{name()}").send(message()) == RELEASED


def test_a_full_queue_rejects(client, declare):
    sender = client.sender(f"/queues/{declare(x_max_length=1, x_overflow='reject-publish')}")
    assert [sender.send(message()) for _ in range(2)] == [ACCEPTED, REJECTED]


@pytest.mark.parametrize("settled", [False, True])
def test_credit_is_renewed_and_the_order_kept(client, ch, queue, address, settled):
    sender = client.sender(address, settled=settled)
    count = min(sender.wait(lambda: sender.link.credit) + 100, 3000)
    sent = [sender.post(section(DATA, b"%d" % number)) for number in range(count)]
    assert settled or {sender.outcome(one) for one in sent} == {ACCEPTED}
    assert client.receiver(address, credit=count, settled=True).texts(count) == list(map(str, range(count)))


def test_x_cc_adds_routing_keys(client, ch, declare):
    first, second = declare(), declare()
    client.put(f"/queues/{first}", "a", annotations={"x-cc": [second]})
    assert drain(ch, first) == drain(ch, second) == ["a"]
    with ended("amqp:invalid-field", "x-cc"):
        sender = client.sender(f"/queues/{first}")
        sender.post(message(annotations={"x-cc": second}))
        sender.wait_for_end()


def test_headers_exchanges_match_application_properties(client, ch, queue, name):
    wanted = {name(): "yes", "number": 5}
    ch.queue_bind(queue, "amq.headers", arguments=wanted)
    sender = client.sender("/exchanges/amq.headers")
    assert sender.send(message(properties=wanted)) == ACCEPTED
    assert sender.send(message(properties=wanted | {"number": 6})) == RELEASED


@pytest.mark.parametrize("claimed", [b"other", b"guest\xff", b"guest" * 100], ids=["other", "binary", "long"])
def test_a_user_id_must_be_the_senders(dial, make_user, ch, queue, address, claimed):
    with ended("amqp:unauthorized-access", "user_id"):
        sender = dial(user=make_user("/")).sender(address)
        sender.post(message(user_id=claimed))
        sender.wait_for_end()
    assert depth(ch, queue) == 0


def test_ttl_expires_a_message_and_the_absolute_expiry_time_does_not(client, declare):
    dead = declare()
    address = f"/queues/{declare(x_dead_letter_exchange='', x_dead_letter_routing_key=dead)}"
    client.put(address, "brief", ttl=0.05)
    client.put(address, "past", expiry_time=1)
    letter = client.receiver(f"/queues/{dead}").next()
    (death,) = letter.annotation("x-opt-deaths")
    assert (letter.text, letter.message.ttl, death["reason"], death["ttl"]) == ("brief", 0, "expired", 50)
    assert client.receiver(address).texts(1) == ["past"]


def test_priority(client, declare):
    address = f"/queues/{declare(x_max_priority=9)}"
    for priority in (1, 9, 5):
        client.put(address, str(priority), priority=priority)
    assert client.receiver(address).texts(3) == ["9", "5", "1"]


def test_a_message_needs_a_body(client, address):
    with ended("amqp:decode-error", "no body"):
        sender = client.sender(address)
        sender.post(section(0x70, [True]))
        sender.wait_for_end()


def test_a_message_over_the_stated_size_is_refused(client, address):
    sender = client.sender(address)
    assert sender.link.remote_max_message_size == 16 << 20
    with ended("amqp:link:message-size-exceeded"):
        sender.send(section(DATA, bytes(16 << 20)))


@pytest.mark.usefixtures("leveret_only")
def test_an_aborted_delivery_leaves_nothing(client, ch, queue, address):
    """RabbitMQ detaches the link, as Proton marks the last frame as settled."""
    sender = client.sender(address)
    sender.wait(lambda: sender.link.credit)
    delivery = sender.link.delivery("aborted")
    sender.link.stream(section(DATA, b"partial")[:-2])
    client.flush()
    delivery.abort()
    assert sender.send(message(b"whole")) == ACCEPTED
    assert drain(ch, queue) == ["whole"]


def test_deleting_its_queue_ends_a_senders_deliveries(client, ch, queue, address):
    sender = client.sender(address)
    assert sender.send(message()) == ACCEPTED
    ch.queue_delete(queue)
    try:
        assert sender.send(message()) == RELEASED
    except Ended as end:
        assert (end.scope, end.condition) == ("link", "amqp:resource-deleted")


def test_permissions_hold_for_links_and_for_to(dial, make_user, ch, queue, address):
    user = make_user("/", read="^$", write="^amq.topic$")
    for role in ["sender", "receiver"]:
        with ended("amqp:unauthorized-access"):
            getattr(dial(user=user), role)(address)
    try:
        assert dial(user=user).sender().send(message(address=address)) == REJECTED
    except Ended as end:
        assert end.condition == "amqp:unauthorized-access"
    assert depth(ch, queue) == 0

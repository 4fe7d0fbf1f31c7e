"""Both formats of addresses, the anonymous relay, dynamic nodes and direct reply-to."""

from urllib.parse import quote, unquote

import pika
import pytest
from amqp10_client import ACCEPTED, REJECTED, RELEASED, ended, message
from operating import drain, eventually


@pytest.fixture
def key(ch, queue):
    """It leads from amq.topic to the queue."""
    ch.queue_bind(queue, "amq.topic", f"key.{queue}")
    return f"key.{queue}"


@pytest.mark.parametrize(
    ("target", "has_subject"),
    [
        ("/queues/{queue}", False),
        ("/exchanges/amq.topic/{key}", False),
        ("/exchange/amq.topic/{key}", False),
        ("/topic/{key}", False),
        ("/amq/queue/{queue}", False),
        ("/queue/{queue}", False),
        ("/exchange/amq.topic", True),
    ],
)
def test_a_target(client, ch, queue, key, target, has_subject):
    client.put(target.format(queue=queue, key=key), "a", subject=key if has_subject else "ignored")
    assert drain(ch, queue) == ["a"]


def test_the_subject_can_name_a_queue(client, ch, queue):
    client.put("/queue", "a", subject=queue)
    assert drain(ch, queue) == ["a"]


def test_an_exchange_alone_has_the_empty_key(client, ch, queue, address):
    ch.queue_bind(queue, "amq.direct", "")
    client.put("/exchanges/amq.direct", "a", subject="ignored")
    assert client.receiver(address).next().annotation("x-routing-key") == ""


def test_names_are_percent_encoded(client, declare, name):
    queue = declare(name("a/b ü%"))
    client.put(f"/queues/{quote(queue, safe='')}", "a")
    assert client.receiver(f"/queues/{quote(queue, safe='')}").next().annotation("x-routing-key") == queue


@pytest.mark.parametrize("form", ["/queue/{}", "{}"])
def test_the_first_format_declares_a_queue(api, client, name, form):
    queue = name()
    client.put(form.format(queue), "a")
    assert client.receiver(form.format(queue)).texts(1) == ["a"]
    assert api.delete("queues", "/", queue).status_code == 204


@pytest.mark.parametrize("source", ["/topic/{}.*", "/exchange/amq.topic/{}.*"])
def test_the_first_format_binds_a_queue_for_each_receiver(client, name, source):
    prefix = name()
    receivers = [client.receiver(source.format(prefix)) for _ in range(2)]
    client.put(f"/topic/{prefix}.x", "a")
    assert [one.texts(1) for one in receivers] == [["a"], ["a"]]


@pytest.mark.parametrize(
    ("role", "form"), [("sender", "/queues/{}"), ("sender", "/exchanges/{}/k"), ("receiver", "/queues/{}")]
)
def test_a_missing_node_refuses_only_its_link(client, address, name, role, form):
    missing = name()
    with ended("amqp:not-found", missing, scope="link"):
        getattr(client, role)(form.format(missing))
    client.put(address, "a")


@pytest.mark.parametrize(
    "target", ["/queues/", "/exchanges/", "/exchanges/amq.default/q", "/exchanges/a/b/c"]
)
def test_a_bad_address_is_refused(client, target):
    with ended("amqp:invalid-field"):
        client.sender(target)


def test_the_anonymous_relay_routes_by_to(client, ch, queue, address, key, name):
    sender = client.sender()
    assert sender.send(message(b"a", address=address)) == ACCEPTED
    assert sender.send(message(b"b", address=f"/exchanges/amq.topic/{key}")) == ACCEPTED
    assert sender.send(message(b"c", address=f"/exchanges/amq.direct/{name()}")) == RELEASED
    for to, condition in [
        (None, "amqp:precondition-failed"),
        (queue, "amqp:precondition-failed"),
        (f"/exchanges/{name()}", "amqp:not-found"),
    ]:
        state = sender.call(message(b"d", address=to))
        assert (state.type, state.condition.name) == (REJECTED, condition)
    assert sender.send(message(b"e", address=address)) == ACCEPTED
    assert drain(ch, queue) == ["a", "b", "e"]


@pytest.mark.parametrize("role", ["sender", "receiver"])
def test_a_temporary_queue_goes_with_its_link(api, client, dial, role):
    link = getattr(client, role)(dynamic=True, capabilities=["temporary-queue"])
    queue = unquote(link.address.removeprefix("/queues/"))
    dial().put(link.address, "a")
    assert (link if role == "receiver" else client.receiver(link.address)).texts(1) == ["a"]
    link.close()
    eventually(lambda: api.exists("queues", "/", queue), False)


def test_direct_reply_to(client, dial, ch, queue, address):
    replies = client.receiver(dynamic=True, settled=True, capabilities=["rabbitmq:volatile-queue"])
    assert replies.address.startswith("/queues/amq.rabbitmq.reply-to.")
    client.put(address, "first", "second", reply_to=replies.address)

    _, request, _ = ch.basic_get(queue, auto_ack=True)
    ch.basic_publish("", request.reply_to, "from 0-9-1", pika.BasicProperties(correlation_id="1"))
    reply = replies.next()
    assert (reply.text, reply.message.correlation_id) == ("from 0-9-1", "1")

    server = dial()
    server.put(server.receiver(address).next().message.reply_to, "from 1.0")
    assert replies.texts(1) == ["from 1.0"]


def test_a_reply_reaches_a_requester_of_amqp_091(client, channel, queue, address):
    replies = channel.consume("amq.rabbitmq.reply-to", auto_ack=True, inactivity_timeout=0.01)
    next(replies)
    channel.basic_publish("", queue, "request", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
    client.put(client.receiver(address).next().message.reply_to, "reply")
    assert next(body for method, _, body in replies if method) == b"reply"

"""Every form of destination, and the queues behind them."""

import pika
import pytest
from operating import assert_like, drain, eventually

DURABLE = {"durable": "true", "auto_delete": "false"}


def only_queue(api, vhost):
    (queue,) = eventually(lambda: api.read("queues", vhost), [{"vhost": vhost}])
    return queue


def test_a_queue_is_declared_on_first_use_with_its_headers(api, client, queue, queue_name):
    arguments = {"x-max-length": 2, "x-message-ttl": 600_000, "x-dead-letter-exchange": "amq.direct"}
    client.send(queue, "a", headers=arguments)
    client.send(queue, "b", "c")
    expected = {"durable": True, "auto_delete": False, "exclusive": False, "arguments": arguments}
    assert_like(api.read("queues", "/", queue_name), expected)
    client.subscribe(queue)
    assert client.texts(2) == ["b", "c"]


def test_a_priority_queue(client, queue):
    for priority in (1, 5, 3):
        client.send(queue, str(priority), priority=priority, x_max_priority=5)
    client.subscribe(queue)
    assert client.texts(3) == ["5", "3", "1"]


def test_other_arguments_than_the_queues_are_an_error(dial, queue):
    dial().subscribe(queue, x_max_length=1)
    other = dial()
    other.frame("SUBSCRIBE", destination=queue, id=1, x_max_length=2)
    message, body = other.error()
    assert message == "precondition_failed"
    assert body.startswith("PRECONDITION_FAILED - inequivalent arg 'x-max-length'")


@pytest.mark.usefixtures("leveret_only")
def test_a_queue_that_was_deleted_is_declared_again_as_it_was(api, ch, client, queue, queue_name):
    client.send(queue, "before", x_max_length=9)
    ch.queue_delete(queue_name)
    client.send(queue, "after")
    assert api.read("queues", "/", queue_name)["arguments"]["x-max-length"] == 9
    assert drain(ch, queue_name) == ["after"]

    client.frame("BEGIN", transaction="t")
    client.post(queue, "committed", transaction="t")
    client.call("BEGIN", transaction="all before this has arrived")
    ch.queue_delete(queue_name)
    client.call("COMMIT", transaction="t")
    assert drain(ch, queue_name) == ["committed"]


@pytest.mark.usefixtures("leveret_only")
def test_a_transient_message_does_not_make_its_queue_temporary(dial, queue):
    sender = dial()
    sender.send(queue, "kept", persistent="false")
    sender.disconnect()
    assert dial().all_in(queue) == ["kept"]


def test_a_bare_name_is_a_queue_and_a_slash_is_escaped(ch, client, queue_name):
    client.send(f"{queue_name}%2Fa", "one")
    client.send(f"/queue/{queue_name}%2Fa", "two")
    assert drain(ch, f"{queue_name}/a") == ["one", "two"]


def test_an_existing_queue_is_taken_as_it_is(ch, client, queue_name):
    ch.queue_declare(queue_name, durable=True, arguments={"x-max-length": 5})
    client.send(f"/amq/queue/{queue_name}", "one")
    client.subscribe(f"/amq/queue/{queue_name}")
    assert client.message().headers["destination"] == f"/queue/{queue_name}"


def test_each_subscriber_of_a_topic_gets_what_matches(dial, topic):
    everything, one_word, sender = dial(), dial(), dial()
    sender.send(f"{topic}.early", "before any subscription")
    everything.subscribe(f"{topic}.#")
    one_word.subscribe(f"{topic}.*")
    sender.send(f"{topic}.a.b", "deep")
    sender.send(f"{topic}.a", "shallow")
    assert everything.texts(2) == ["deep", "shallow"]
    message = one_word.message()
    assert (message.body, message.headers["destination"]) == (b"shallow", f"{topic}.a")


def test_an_exchange_with_and_without_a_key(ch, client, name):
    exchange = name("x")
    ch.exchange_declare(f"{exchange}/1", "fanout")
    client.subscribe(f"/exchange/{exchange}%2F1")
    client.send(f"/exchange/{exchange}%2F1", "")
    ch.basic_publish(f"{exchange}/1", "a/b%é:", b"")
    destinations = [message.headers["destination"] for message in client.take(2)]
    assert destinations == [f"/exchange/{exchange}%2F1", f"/exchange/{exchange}%2F1/a%2Fb%25%C3%A9:"]


@pytest.mark.parametrize(
    ("destination", "exclusive"), [("/topic/a", False), ("/exchange/amq.direct/a", True)]
)
def test_a_subscriptions_queue_goes_with_it(api, dial, vhost, destination, exclusive):
    client = dial(vhost=vhost)
    client.subscribe(destination)
    queue = only_queue(api, vhost)
    assert queue["name"].startswith("stomp-subscription-")
    assert_like(queue, {"durable": False, "auto_delete": True, "exclusive": exclusive})
    client.unsubscribe()
    eventually(lambda: api.read("queues", vhost), [])


def test_x_queue_name_names_the_queue(ch, client, queue_name, topic):
    client.subscribe(topic, x_queue_name=queue_name)
    ch.basic_publish("", queue_name, b"direct")
    client.send(topic, "by topic")
    assert client.texts(2) == ["direct", "by topic"]


def test_a_durable_subscription_lasts_until_it_is_deleted(api, dial, vhost):
    first = dial(vhost=vhost)
    first.subscribe("/topic/news", "reader", **DURABLE)
    first.unsubscribe("reader")
    first.send("/topic/news", "while away")
    first.disconnect()
    # Both brokers give it this name, so it survives a move between them.
    assert only_queue(api, vhost)["name"] == "stomp-subscription-4nVvzVGvGXmuH5JXuuSbkA"

    second = dial(vhost=vhost)
    second.subscribe("/topic/news", "reader", **DURABLE)
    assert second.texts(1) == ["while away"]
    second.unsubscribe("reader", **DURABLE)
    eventually(lambda: api.read("queues", vhost), [])


def test_a_durable_subscription_to_an_exchange_must_not_be_exclusive(dial, name):
    destination, first = f"/exchange/amq.direct/{name()}", dial()
    first.subscribe(destination, exclusive="false", **DURABLE)
    first.disconnect()
    second = dial()
    second.send(destination, "while away")
    second.subscribe(destination, exclusive="false", **DURABLE)
    assert second.texts(1) == ["while away"]


def test_temporary_queues_are_private_to_their_connections(dial, queue):
    server, askers = dial(), {"ann": dial(), "bob": dial()}
    server.subscribe(queue)
    for who, asker in askers.items():
        asker.post(queue, who, who, reply_to="/temp-queue/answers")
    requests = server.take(4)
    assert len({request.headers["reply-to"] for request in requests}) == 2
    for request in requests:
        assert request.headers["reply-to"].startswith("/reply-queue/amq.gen-")
        server.send(request.headers["reply-to"], request.body.upper())
    for who, asker in askers.items():
        replies = [(reply.headers["subscription"], reply.body.decode()) for reply in asker.take(2)]
        assert replies == [("/temp-queue/answers", who.upper())] * 2


def test_requests_and_replies_cross_to_amqp(ch, client, queue, queue_name):
    client.send(queue, "question", reply_to="/temp-queue/t")
    ch.basic_publish("", ch.basic_get(queue_name, auto_ack=True)[1].reply_to, b"answer")
    assert client.texts(1) == ["answer"]

    replies = ch.queue_declare("", exclusive=True).method.queue
    client.subscribe(queue)
    ch.basic_publish("", queue_name, b"question", pika.BasicProperties(reply_to=replies))
    client.send(client.message().headers["reply-to"], "answer")
    assert drain(ch, replies) == ["answer"]

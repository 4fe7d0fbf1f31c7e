"""The management links, by hand and through RabbitMQ's client for Python."""

import pytest
import rabbitmq_amqp_python_client as rabbit
from amqp10_client import RELEASED, Management
from operating import assert_like, drain
from rabbitmq_amqp_python_client.qpid.proton._utils import SendException


@pytest.fixture
def call(client):
    return Management(client).call


def test_the_life_of_a_queue(call, client, name):
    queue = name()
    path, definition = f"/queues/{queue}", {"durable": True, "arguments": {"x-max-length": 5}}
    status, created = call("PUT", path, definition)
    assert status == 201
    assert_like(created, {"name": queue, "vhost": "/", "type": "classic", "message_count": 0} | definition)
    assert call("PUT", path, definition)[0] == 200
    assert call("PUT", path, {"durable": True, "arguments": {"x-max-length": 6}})[0] == 409
    client.put(path, "a", "b")
    assert_like(call("GET", path)[1], {"message_count": 2, "consumer_count": 0, "exclusive": False})
    assert call("DELETE", f"{path}/messages") == (200, {"message_count": 2})
    client.put(path, "c")
    assert call("DELETE", path) == (200, {"message_count": 1})
    assert call("GET", path)[0] == 404


def test_exchanges_and_bindings(call, client, ch, queue, name):
    exchange = name()
    assert call("PUT", f"/exchanges/{exchange}", {"type": "topic"})[0] == 204
    assert call("PUT", f"/exchanges/{exchange}", {"type": "fanout"})[0] == 409
    binding = {"source": exchange, "destination_queue": queue, "binding_key": "a.*", "arguments": {"n": 1}}
    assert call("POST", "/bindings", binding)[0] == 204
    client.put(f"/exchanges/{exchange}/a.b", "a")
    assert drain(ch, queue) == ["a"]

    query = f"/bindings?src={exchange}&dstq={queue}&key=a.%2A"
    status, (listed,) = call("GET", query)
    assert (status, listed["binding_key"], listed["arguments"]) == (200, "a.*", {"n": 1})
    assert call("DELETE", listed["location"])[0] == 204
    assert call("GET", query) == (200, [])
    assert call("DELETE", f"/exchanges/{exchange}")[0] == 204


def test_a_bad_request_leaves_the_links_open(call, queue, name):
    assert call("PUT", f"/exchanges/{name()}", {"type": "unknown"})[0] == 400
    assert call("PUT", f"/exchanges/amq.{name()}", {"type": "direct"})[0] == 403
    assert call("DELETE", f"/queues/{name()}/messages")[0] == 404
    assert call("GET", f"/queues/{queue}")[0] == 200


def test_an_exclusive_queue_is_locked(call, dial, name):
    path = f"/queues/{name()}"
    assert call("PUT", path, {"exclusive": True})[0] == 201
    assert Management(dial()).call("DELETE", path)[0] == 400


class Collector(rabbit.AMQPMessagingHandler):
    def __init__(self):
        super().__init__()
        self.bodies = []

    def on_amqp_message(self, event):
        self.bodies.append(bytes(event.message.body))
        self.delivery_context.accept(event)


class TestConfiguredAsRabbitMQ:
    """The client refuses a broker whose product has another name."""

    @pytest.fixture(scope="class")
    def target(self, broker, class_broker_with):
        return (
            broker if broker.name == "rabbitmq" else class_broker_with("server_properties.product = RabbitMQ")
        )

    @pytest.fixture
    def connection(self, target):
        environment = rabbit.Environment(f"amqp://guest:guest@{target.host}:{target.port}/")
        connection = environment.connection()
        connection.dial()
        yield connection
        environment.close()

    @staticmethod
    def consume(connection, queue, count, options=None):
        collector = Collector()
        address = rabbit.AddressHelper.queue_address(queue)
        consumer = connection.consumer(address, message_handler=collector, consumer_options=options)
        # Its `run` returns only when another thread stops it.
        consumer._conn.wait(lambda: len(collector.bodies) >= count)
        consumer.close()
        return collector.bodies

    def test_declare_bind_publish_and_consume(self, connection, name):
        management, exchange, queue = connection.management(), name(), name()
        management.declare_exchange(rabbit.ExchangeSpecification(exchange))
        management.declare_queue(rabbit.QuorumQueueSpecification(queue))
        binding = management.bind(rabbit.ExchangeToQueueBindingSpecification(exchange, queue, "k"))
        publisher = connection.publisher(rabbit.AddressHelper.exchange_address(exchange, "k"))
        assert publisher.publish(rabbit.Message(body=b"a")).remote_state == rabbit.OutcomeState.ACCEPTED
        assert management.queue_info(queue).queue_type == rabbit.common.QueueType.quorum
        assert self.consume(connection, queue, 1) == [b"a"]
        management.unbind(binding)
        with pytest.raises(SendException, match=str(RELEASED.value)):
            publisher.publish(rabbit.Message(body=b"b"))
        management.delete_exchange(exchange)
        management.delete_queue(queue)

    def test_a_stream_with_an_sql_filter(self, connection, name):
        management, stream = connection.management(), name()
        management.declare_queue(rabbit.StreamSpecification(stream))
        publisher = connection.publisher(rabbit.AddressHelper.queue_address(stream))
        for number in range(4):
            publisher.publish(rabbit.Message(body=b"%d" % number, application_properties={"n": number}))
        odd = rabbit.StreamFilterOptions(sql="n % 2 = 1")
        options = rabbit.StreamConsumerOptions(rabbit.OffsetSpecification.first, odd)
        assert self.consume(connection, stream, 2, options) == [b"1", b"3"]
        management.delete_queue(stream)

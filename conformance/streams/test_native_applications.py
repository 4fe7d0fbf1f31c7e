"""rstream's own producers and consumers, which find their node through metadata, as an application uses them."""

import asyncio

import pytest
from native import stream_port, text
from operating import PATIENCE
from reading import numbers
from rstream import (
    AMQPMessage,
    CompressionType,
    Consumer,
    FilterConfiguration,
    OffsetSpecification,
    OffsetType,
    Producer,
    SuperStreamConsumer,
    SuperStreamCreationOption,
    SuperStreamProducer,
    amqp_decoder,
)


@pytest.fixture
def login(broker):
    return {"host": broker.host, "port": stream_port(broker.port), "username": "guest", "password": "guest"}


def messages(texts):
    return [AMQPMessage(body=one.encode()) for one in texts]


async def take(received, count):
    async with asyncio.timeout(PATIENCE):
        return [await received.get() for _ in range(count)]


@pytest.mark.parametrize("balanced", [False, True], ids=["direct", "load balancer mode"])
def test_producer_and_consumer(login, stream, balanced):
    async def scenario():
        received = asyncio.Queue()
        options = login | {"load_balancer_mode": balanced}
        async with (
            Producer(**options, default_batch_publishing_delay=0.01) as producer,
            Consumer(**options) as consumer,
        ):
            await consumer.subscribe(
                stream,
                lambda one, at: received.put((at.offset, text(one))),
                decoder=amqp_decoder,
                initial_credit=1,
            )
            for one in messages(numbers(20)):
                await producer.send_wait(stream, one, timeout=PATIENCE)
            await producer.send_batch(stream, messages(numbers(20, 500)))
            await producer.send_sub_entry(stream, messages(numbers(500, 600)), CompressionType.Gzip)
            return await take(received, 600)

    assert asyncio.run(scenario()) == list(enumerate(numbers(600)))


def test_filtering(login, stream):
    async def parity(message):
        return "odd" if int(text(message)) % 2 else "even"

    async def scenario():
        received = asyncio.Queue()
        odd = FilterConfiguration(["odd"], lambda message: int(text(message)) % 2 == 1)
        async with (
            Producer(**login, filter_value_extractor=parity) as producer,
            Consumer(**login) as consumer,
        ):
            await producer.send_batch(stream, messages(numbers(20)))
            await consumer.subscribe(
                stream, lambda one, _: received.put(text(one)), decoder=amqp_decoder, filter_input=odd
            )
            return await take(received, 10)

    assert asyncio.run(scenario()) == numbers(1, 20, 2)


def test_super_stream_with_a_single_active_consumer(login, native, name):
    invoices = name()

    async def account(message):
        return str(int(text(message)) % 10)

    async def from_the_first(_is_active, _context):
        return OffsetSpecification(OffsetType.FIRST, 0)

    async def scenario():
        received = asyncio.Queue()
        options = login | {"super_stream": invoices}
        creation = SuperStreamCreationOption(n_partitions=3)
        async with (
            SuperStreamProducer(
                **options, routing_extractor=account, super_stream_creation_option=creation
            ) as producer,
            SuperStreamConsumer(**options) as consumer,
        ):
            await consumer.subscribe(
                lambda one, at: received.put((at.stream, int(text(one)))),
                decoder=amqp_decoder,
                properties={"single-active-consumer": "true", "name": "billing", "super-stream": invoices},
                consumer_update_listener=from_the_first,
            )
            for one in messages(numbers(100)):
                await producer.send(one)
            return await take(received, 100)

    received = asyncio.run(scenario())
    assert {partition for partition, _ in received} == set(native.partitions(invoices))
    for key in range(10):
        assert [number for _, number in received if number % 10 == key] == list(range(key, 100, 10))
    native.delete_super_stream(invoices)

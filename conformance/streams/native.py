"""rstream's connection as blocking calls. What the broker sends unasked waits until a test asks for it."""

import asyncio
import inspect
import queue
import ssl
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from operating import GUEST, PATIENCE, User
from rstream import (
    AMQPMessage,
    CompressionType,
    OffsetNotFound,
    OffsetSpecification,
    OffsetType,
    amqp_decoder,
    schema,
)
from rstream.client import Client
from rstream.compression import CompressionHelper

T = TypeVar("T")
FRAME_MAX = 1 << 20
# rstream's name for the broker's request.
ConsumerUpdate = schema.ConsumerUpdateResponse


def stream_port(amqp_port: int, *, tls: bool = False) -> int:
    return amqp_port + (3 if tls else 2)


def encoded(message: str | bytes | AMQPMessage) -> bytes:
    return bytes(AMQPMessage(body=message.encode()) if isinstance(message, str) else message)


def text(message: AMQPMessage) -> str:
    return bytes(message.body).decode()


def start_at(start: str | int | tuple[OffsetType, int]) -> tuple[OffsetType, int | None]:
    """Takes "first", "last", "next", an offset, or the pair itself."""
    if isinstance(start, str):
        return OffsetType[start.upper()], None
    return (OffsetType.OFFSET, start) if isinstance(start, int) else start


class Loop:
    """An event loop in a thread of its own."""

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._begun: list[Future[Any]] = []
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._begun, PATIENCE)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def begin(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        self._begun.append(asyncio.run_coroutine_threadsafe(coroutine, self._loop))
        return self._begun[-1]

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.begin(coroutine).result(PATIENCE)


class Connection:
    """Also has every method of `rstream.client.Client`, such as `create_stream`."""

    def __init__(self, loop: Loop, host: str, port: int) -> None:
        self.loop, self.host, self.port = loop, host, port
        self._ended = threading.Event()
        self._received: dict[type, queue.Queue[Any]] = defaultdict(queue.Queue)
        self._publishers: dict[tuple[str, str], int] = {}
        self._sequence = 0

    def open(
        self,
        vhost: str = "/",
        user: User = GUEST,
        named: str = "conformance",
        heartbeat: int = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.client = Client(
            self.host,
            self.port,
            ssl_context=tls,
            frame_max=FRAME_MAX,
            heartbeat=heartbeat,
            connection_name=named,
            connection_closed_handler=lambda _: self._ended.set(),
        )
        self.client.add_stream("any")  # Without a stream, rstream does not call that handler.
        self.start()
        kinds = (schema.PublishConfirm, schema.PublishError, schema.MetadataUpdate, schema.CreditResponse)
        for kind in (*kinds, schema.Deliver, ConsumerUpdate, schema.Heartbeat):
            self.client.add_handler(kind, self._received[kind].put, name="0")
        self.client.add_handler(schema.Close, self._received[schema.Close].put, name="_on_close")
        self.run_queue_listener_task(0, self._received[schema.Deliver].put)
        self.properties = self.authenticate(vhost, *user)

    def close(self) -> None:
        """Does not wait, since rstream sleeps at the end."""
        if self.was_closed():
            self.client._is_not_closed = False  # Or rstream would wait for an answer to its own Close.
        self.loop.begin(self.client.close())

    def was_closed(self) -> bool:
        """Whether the broker has sent Close, or ended the socket."""
        return self._ended.is_set() or not self._received[schema.Close].empty()

    def write(self, data: bytes) -> None:
        """For frames that rstream would not make."""
        assert self.client._conn
        self.loop.run(self.client._conn._write_frame_raw(data))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self.client, name)
        assert inspect.iscoroutinefunction(method), name
        return lambda *args, **options: self.loop.run(method(*args, **options))

    def next(self, kind: type[T]) -> T:
        frame: T = self._received[kind].get(timeout=PATIENCE)
        return frame

    def assert_no(self, kind: type) -> None:
        """Nothing of this kind has come by the end of two round trips."""
        for _ in range(2):
            self.stream_exists("round trip")
        assert list(self._received[kind].queue) == []

    def publisher(self, stream: str, reference: str = "") -> int:
        """The id of this connection's publisher for the stream and the reference. The first call declares it."""
        if (stream, reference) not in self._publishers:
            self.declare_publisher(stream, reference, len(self._publishers))
            self._publishers[stream, reference] = len(self._publishers)
        return self._publishers[stream, reference]

    def _ids(self, count: int) -> list[int]:
        self._sequence += count
        return list(range(self._sequence - count + 1, self._sequence + 1))

    def confirmed(self, count: int) -> list[int]:
        ids: list[int] = []
        while len(ids) < count:
            ids += self.next(schema.PublishConfirm).publishing_ids
        return sorted(ids)

    def put(
        self,
        stream: str,
        *messages: str | bytes | AMQPMessage,
        reference: str = "",
        ids: Iterable[int] | None = None,
        filter_value: str | None = None,
    ) -> None:
        """Publishes the messages in one frame, and waits for their confirms."""
        ids = self._ids(len(messages)) if ids is None else list(ids)
        entries = [
            schema.Message(id, filter_value, encoded(one)) for id, one in zip(ids, messages, strict=True)
        ]
        frame = schema.Publish(self.publisher(stream, reference), entries)
        self.send_publish_frame(frame, version=1 if filter_value is None else 2)
        assert self.confirmed(len(ids)) == sorted(ids)

    def put_apart(self, stream: str, texts: Iterable[str]) -> None:
        """Publishes each text in a chunk of its own."""
        for one in texts:
            self.put(stream, one)

    def put_batch(
        self,
        stream: str,
        texts: Iterable[str],
        compression: CompressionType,
        reference: str = "",
        id: int = 0,
    ) -> None:
        """Publishes the texts as one sub-entry batch, and waits for its confirm."""
        batch = CompressionHelper.compress([encoded(one) for one in texts], compression)
        id = id or self._ids(1)[0]
        sizes = batch.messages_count(), batch.uncompressed_size(), batch.compressed_size()
        kind = 0x80 | compression.value << 4
        self.send_frame(
            schema.PublishSubBatching(self.publisher(stream, reference), 1, id, kind, *sizes, batch.data())
        )
        assert self.confirmed(1) == [id]

    def listen(
        self,
        stream: str,
        start: str | int | tuple[OffsetType, int] = "first",
        credit: int = 1000,
        id: int = 0,
        properties: dict[str, str] | None = None,
    ) -> None:
        self.subscribe(stream, id, schema.OffsetSpec.from_params(*start_at(start)), credit, properties)

    def chunk(self) -> list[tuple[int, AMQPMessage]]:
        """The offsets and messages of the next chunk. rstream has checked its CRC."""
        frame = self.next(schema.Deliver)
        messages = [amqp_decoder(data) for data in frame.get_messages()]
        assert len(messages) == frame.num_records
        return list(enumerate(messages, frame.chunk_first_offset))

    def until(self, last: str) -> list[tuple[int, str]]:
        """The offsets and texts of the next chunks, up to one that ends with this text."""
        found: list[tuple[int, str]] = []
        while not found or found[-1][1] != last:
            found += [(offset, text(message)) for offset, message in self.chunk()]
        return found

    def texts_until(self, last: str) -> list[str]:
        return [one for _, one in self.until(last)]

    def stored(self, stream: str, reference: str) -> int | None:
        try:
            return int(self.query_offset(stream, reference))
        except OffsetNotFound:
            return None

    def answer(self, update: ConsumerUpdate, start: str | int = "first") -> None:
        kind, offset = start_at(start)
        self.consumer_update(update.correlation_id, OffsetSpecification(kind, offset or 0))

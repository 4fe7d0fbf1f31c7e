//! Verbs for streams, and a client that makes the requests of the stream protocol without its frames.

use leveret_model::{
    Actor, ChunkBuilder, Command, EntryContent, Event, LocalKind, Message, OffsetSpec, PublishOutcome,
    ReadStream, Reply, SessionRequest, StreamPage, StreamRecipient, StreamRefusal, StreamReply,
    StreamRequest, StreamSlice, Time,
};

use super::local::Local;
use super::{BasicConsume, Client, Node, Received, Value, arguments};

pub const STREAM: (&str, Value<'_>) = ("x-queue-type", Value::Text(b"stream"));

/// The engine does not look into an entry, so these need not be AMQP 1.0.
pub fn chunk_of(bodies: &[&str]) -> Message {
    let mut builder = ChunkBuilder::default();
    bodies.iter().for_each(|body| builder.push(EntryContent::Amqp10(body.as_bytes()), None));
    builder.finish(b"", b"", Time(0))
}

pub fn offsets(deliveries: &[Received]) -> Vec<u64> {
    deliveries.iter().map(|it| it.header("x-stream-offset").unwrap().as_integer().unwrap() as u64).collect()
}

/// Each entry's first offset and its text.
fn texts(slice: &StreamSlice) -> Vec<(u64, String)> {
    let mut next = slice.first_offset - u64::from(slice.skip);
    let text = |entry: leveret_model::ChunkEntry<'_>| {
        let (EntryContent::Amqp091 { body: bytes, .. }
        | EntryContent::Amqp10(bytes)
        | EntryContent::Batch { data: bytes, .. }) = entry.content;
        let offset = next;
        next += u64::from(entry.content.count());
        (offset, String::from_utf8_lossy(bytes.trim_ascii_end()).into())
    };
    slice.entries().map(text).collect()
}

pub fn stream_contents(node: &Node, vhost: &str, stream: &str) -> Vec<(u64, String)> {
    let (vhost, stream) = (vhost.into(), stream.into());
    let read = ReadStream { vhost, stream, start: OffsetSpec::First, limit: u32::MAX, max_bytes: usize::MAX };
    let page: StreamPage = node.execute(Actor::Operator, Command::ReadStream(read)).unwrap();
    page.slices.iter().flat_map(texts).collect()
}

impl Client {
    /// Its tag is `reader`.
    pub fn try_read(&self, stream: &str, entries: &[(&str, Value<'_>)]) -> Result<(), (u16, String)> {
        let (queue, table) = (stream.as_bytes(), arguments(entries));
        let arguments = table.as_table();
        self.try_call(BasicConsume { queue, consumer_tag: b"reader", arguments, ..Default::default() })
            .map(drop)
    }

    #[track_caller]
    pub fn read(&self, stream: &str, prefetch: u16, entries: &[(&str, Value<'_>)]) {
        self.set_prefetch(prefetch);
        self.try_read(stream, entries).expect("the broker should agree");
    }

    /// Acks until nothing more comes.
    pub fn read_to_end(&self) -> Vec<Received> {
        let mut all = Vec::new();
        while let deliveries = self.deliveries()
            && !deliveries.is_empty()
        {
            all.extend(deliveries);
            self.ack_all();
        }
        all
    }
}

pub struct StreamClient(Local);

impl StreamClient {
    pub fn new(node: &Node) -> Self {
        Self::of(node, Actor::Operator, "/")
    }

    pub fn of(node: &Node, actor: Actor, vhost: &str) -> Self {
        let local = node.open_local_as(LocalKind::Http, actor, vhost);
        local.ask(SessionRequest::EnableConfirms);
        local.take(|_| true);
        Self(local)
    }

    /// Gives `None` for a plain reply, or for none.
    pub fn ask(&self, request: StreamRequest) -> Result<Option<StreamReply>, StreamRefusal> {
        self.0.ask(SessionRequest::Stream(request.into()));
        match self.0.take(|event| matches!(event, Event::Reply { .. })).pop() {
            Some(Event::Reply { reply: Reply::Stream(StreamReply::Refused(refusal)), .. }) => Err(refusal),
            Some(Event::Reply { reply: Reply::Stream(reply), .. }) => Ok(Some(reply)),
            _ => Ok(None),
        }
    }

    #[track_caller]
    pub fn create(&self, stream: &str) {
        self.ask(StreamRequest::Create { stream: stream.into(), arguments: Default::default() }).unwrap();
    }

    pub fn declare_publisher(
        &self,
        publisher: u8,
        stream: &str,
        name: Option<&str>,
    ) -> Result<(), StreamRefusal> {
        let (reference, stream) = (name.map(Into::into), stream.into());
        self.ask(StreamRequest::DeclarePublisher { publisher, reference, stream }).map(drop)
    }

    /// Gives the outcome, if that has come.
    pub fn append(&self, publisher: u8, chunk: Message, sequences: &[u64]) -> Option<PublishOutcome> {
        self.ask(StreamRequest::Append { publisher, chunk, sequences: sequences.into() }).unwrap();
        self.confirmed().pop()
    }

    pub fn confirmed(&self) -> Vec<PublishOutcome> {
        let outcome = |event| if let Event::Confirm { outcome, .. } = event { Some(outcome) } else { None };
        self.0.take(|event| matches!(event, Event::Confirm { .. })).into_iter().filter_map(outcome).collect()
    }

    pub fn subscribe(
        &self,
        (subscription, stream): (u8, &str),
        (start, credit): (OffsetSpec, u16),
        properties: &[(&str, &str)],
    ) -> Result<(), StreamRefusal> {
        let entries: Vec<_> = properties.iter().map(|&(name, value)| (name, Value::text(value))).collect();
        let (stream, properties) = (stream.into(), arguments(&entries).as_table().into());
        self.ask(StreamRequest::Subscribe { subscription, stream, start, credit, properties }).map(drop)
    }

    pub fn stored_offset(&self, stream: &str, name: &str) -> Option<u64> {
        match self.ask(StreamRequest::QueryOffset { reference: name.into(), stream: stream.into() }) {
            Ok(Some(StreamReply::Number(offset))) => Some(offset),
            Err(StreamRefusal::NoOffset) => None,
            other => panic!("expected an offset, not {other:?}"),
        }
    }

    /// Takes all that has come unasked. A slice shows as `0:first 1:second`, with a `+` if it continues.
    pub fn heard(&self) -> Vec<String> {
        let describe = |event| match event {
            Event::StreamDelivery { delivery, .. } => {
                let entries =
                    texts(&delivery.slice).into_iter().map(|(offset, text)| format!("{offset}:{text}"));
                let continues =
                    matches!(delivery.recipient, StreamRecipient::Subscription { continues: true, .. });
                entries.chain(continues.then(|| "+".into())).collect::<Vec<_>>().join(" ")
            }
            Event::StreamGone { stream, .. } => format!("{stream} is gone"),
            Event::ConsumerUpdate { subscription, is_active, .. } => {
                format!("{subscription} active {is_active}")
            }
            other => format!("{other:?}"),
        };
        self.0.take(|_| true).into_iter().map(describe).collect()
    }
}

//! What the clients of streams have been told, and what that commits the broker to.
//!
//! `LOG` keeps everything. `TAIL` gets the same messages from `EXCHANGE`, and has a short retention.

use std::collections::{BTreeMap, BTreeSet};

use leveret_engine::Engine;
use leveret_model::{
    Actor, BindingSpec, Command, EntryContent, ExchangeSpec, OffsetSpec, QueueSpec, ReadStream, StreamPage,
    StreamSlice, TableBuf, Value,
};
use leveret_testkit::Operator;

use crate::lanes::VHOST;
use crate::process::Process;

pub const LOG: &str = "log";
pub const TAIL: &str = "tail";
pub const EXCHANGE: &str = "logged";
pub const CONSUMER: &str = "consumer";
const TAIL_BYTES: i64 = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// It was published once, to the exchange.
    Published(u64),
    /// It was appended to `LOG` under this sequence, as often as it took to get a confirm.
    Appended(u64),
}

impl Entry {
    /// The rest follows from the number, so that any change to it shows.
    pub fn body(self) -> Vec<u8> {
        let (Self::Published(number) | Self::Appended(number)) = self;
        let kind = if self == Self::Published(number) { "published" } else { "appended" };
        format!("{kind} {number} {}", "x".repeat((number * 37 % 300) as usize)).into_bytes()
    }

    pub fn of(body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let number = text.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0);
        let entry =
            if text.starts_with("published") { Self::Published(number) } else { Self::Appended(number) };
        promise!(entry.body() == body, "a stream's message is altered: {text}");
        entry
    }

    pub fn all_in(slice: &StreamSlice) -> impl Iterator<Item = (u64, Self)> {
        (slice.first_offset..).zip(slice.entries().map(|entry| match entry.content {
            EntryContent::Amqp091 { body, .. } | EntryContent::Amqp10(body) => Self::of(body),
            EntryContent::Batch { .. } => unreachable!("nobody sends batches"),
        }))
    }
}

#[derive(Clone, Default)]
pub struct StreamMemory {
    pub published: u64,
    /// All sequences up to this one are confirmed.
    pub appended: u64,
    pub confirmed: BTreeSet<Entry>,
    /// The offsets in `LOG` whose ack has been sent under the name `CONSUMER`.
    pub acked: BTreeSet<u64>,
    seen: BTreeMap<(&'static str, u64), Entry>,
}

impl StreamMemory {
    pub fn see(&mut self, stream: &'static str, offset: u64, entry: Entry) {
        let earlier = *self.seen.entry((stream, offset)).or_insert(entry);
        promise!(earlier == entry, "offset {offset} of {stream} was {earlier:?}, and is now {entry:?}");
    }

    pub fn check(&mut self, process: &Process) {
        let [log, tail] = [LOG, TAIL].map(|stream| read(process, stream));
        for (stream, entries) in [(LOG, &log), (TAIL, &tail)] {
            let last_seen =
                self.seen.range((stream, 0)..=(stream, u64::MAX)).next_back().map(|(key, _)| key.1);
            promise!(
                entries.last().map(|it| it.0) >= last_seen,
                "{stream} has lost the offset {last_seen:?}"
            );
            promise!(entries.is_sorted_by(|one, next| one.0 + 1 == next.0), "{stream} has a gap");
            entries.iter().for_each(|&(offset, entry)| self.see(stream, offset, entry));
        }
        promise!(log.first().is_none_or(|first| first.0 == 0), "the log has lost its start");
        let kept: BTreeSet<_> = log.iter().map(|it| it.1).collect();
        promise!(kept.len() == log.len(), "the log has a message twice");
        let lost = self.confirmed.difference(&kept).next();
        promise!(lost.is_none(), "{lost:?} was confirmed, and is lost");

        let (appended, published): (Vec<_>, Vec<_>) =
            log.iter().map(|it| it.1).partition(|entry| matches!(entry, Entry::Appended(_)));
        promise!(
            appended.iter().zip(1..).all(|(&it, next)| it == Entry::Appended(next)),
            "a sequence is missing"
        );
        let in_tail = tail.last().map_or(0, |last| last.0 + 1);
        promise!(in_tail == published.len() as u64, "a message is in only one of its streams");
        promise!(
            tail.iter().all(|&(offset, entry)| published[offset as usize] == entry),
            "the orders differ"
        );

        let engine = process.engine.borrow();
        let stored =
            engine.topology().queue_id(VHOST, LOG).and_then(|id| engine.topology().stored_offsets(id).next());
        let skipped = (0..stored.map_or(0, |it| it.lag.next_offset)).find(|it| !self.acked.contains(it));
        promise!(skipped.is_none(), "the stored offset is beyond {skipped:?}, which nobody has acked");
    }
}

/// A stream that does not exist holds nothing.
fn read(process: &Process, stream: &str) -> Vec<(u64, Entry)> {
    let (vhost, stream) = (VHOST.into(), stream.into());
    let read = ReadStream { vhost, stream, start: OffsetSpec::First, limit: u32::MAX, max_bytes: usize::MAX };
    let page = process.complete::<StreamPage>(Command::ReadStream(read)).unwrap_or_default();
    page.slices.iter().flat_map(Entry::all_in).collect()
}

pub fn declare_all(engine: &mut Engine) {
    let (vhost, name, kind) = (VHOST.into(), EXCHANGE.into(), "fanout".into());
    engine
        .put_exchange(
            Actor::Operator,
            &ExchangeSpec { vhost, name, kind, durable: true, ..Default::default() },
        )
        .unwrap();
    for (name, max_bytes) in [(LOG, i64::MAX), (TAIL, TAIL_BYTES)] {
        let arguments = TableBuf::of([
            ("x-queue-type", Value::text("stream")),
            ("x-max-length-bytes", Value::Integer(max_bytes)),
            ("x-stream-max-segment-size-bytes", Value::Integer(TAIL_BYTES / 4)),
        ]);
        let (vhost, arguments) = (String::from(VHOST), arguments.as_table().into());
        let queue = QueueSpec {
            vhost: vhost.clone(),
            name: name.into(),
            durable: true,
            arguments,
            ..Default::default()
        };
        engine.put_queue(Actor::Operator, &queue).unwrap();
        let binding =
            BindingSpec { vhost, source: EXCHANGE.into(), destination: name.into(), ..Default::default() };
        engine.put_binding(Actor::Operator, &binding).unwrap();
    }
}

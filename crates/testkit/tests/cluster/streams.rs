//! The clients of a stream, and what the cluster has promised them. The stream gets all that the queues get, and
//! what is appended to it alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_model::{
    ChunkBuilder, Credit, CreditScope, DeliveryTag, Disposition, EntryContent, OffsetSpec, QueueDeclaration,
    QueueRef, SessionRequest, StreamDelivery, StreamRecipient, StreamRequest, Subscription, TableBuf,
    TagRange, Value,
};

use crate::client::{Connection, Heard, body, key_of};
use crate::promises::Key;
use crate::roles::{Turn, one_in};

pub const LOG: &str = "log";
const NAMED: &str = "named";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamRole {
    /// Appends under a name, and sends some entries twice.
    Appender,
    /// Reads from the first offset with little credit.
    Replayer,
    /// Is one of a group with a single active consumer, which it leaves and joins again.
    Member,
    /// Reads over AMQP 0-9-1 under a name, and acks or requeues in any order. It also cancels while it holds some.
    Named,
}

#[derive(Default)]
pub struct StreamPromises {
    seen: BTreeMap<u64, Key>,
    confirmed: BTreeSet<Key>,
    appenders: BTreeSet<u64>,
    acked: BTreeSet<u64>,
    /// Where the next active member starts.
    group_offset: u64,
}

impl StreamPromises {
    /// Whether the named consumers and the group have each had all of so many messages.
    pub fn is_read_through(&self, count: u64) -> bool {
        (self.acked.len() as u64, self.group_offset) == (count, count)
    }

    /// `kept` is the queue that gets every published message.
    pub fn check_end(&self, kept: &[Key]) {
        assert!(self.seen.keys().copied().eq(0..self.seen.len() as u64), "the stream has a gap");
        let (appended, published): (Vec<_>, Vec<_>) =
            self.seen.values().partition(|it| self.appenders.contains(&it.0));
        assert_eq!(published, kept, "a message is lost, or the stream differs from its queue");
        let mut last = BTreeMap::new();
        for &(appender, number) in &appended {
            assert_eq!(last.insert(appender, number).unwrap_or(0) + 1, number, "an entry is lost or doubled");
        }
        assert!(self.confirmed.is_subset(&appended.into_iter().collect()), "a confirmed entry is lost");
    }
}

pub fn declaration() -> SessionRequest {
    let arguments = TableBuf::of([("x-queue-type", Value::text("stream"))]).as_table().into();
    SessionRequest::DeclareQueue(
        QueueDeclaration { name: LOG.into(), durable: true, arguments, ..Default::default() }.into(),
    )
}

fn native(request: StreamRequest) -> SessionRequest {
    SessionRequest::Stream(request.into())
}

fn subscription(properties: &TableBuf) -> SessionRequest {
    let (stream, start, properties) = (LOG.into(), OffsetSpec::First, properties.as_table().into());
    native(StreamRequest::Subscribe { subscription: 0, stream, start, credit: 8, properties })
}

fn named_consumer() -> SessionRequest {
    let (queue, tag, text) = (QueueRef::Named(LOG.into()), Some(NAMED.into()), Value::text);
    let arguments =
        TableBuf::of([("x-stream-offset", text("first")), ("x-stream-consumer-name", text(NAMED))]);
    let arguments = arguments.as_table().into();
    SessionRequest::Subscribe(
        Subscription { queue, tag, no_ack: false, exclusive: false, arguments, has_grants: false }.into(),
    )
}

fn membership() -> SessionRequest {
    subscription(&TableBuf::of([
        ("single-active-consumer", Value::text("true")),
        ("name", Value::text("group")),
    ]))
}

#[derive(Default)]
pub struct StreamClient {
    appended: u64,
    /// The keys of each chunk.
    unconfirmed: VecDeque<Vec<Key>>,
    /// That of a subscription's next slice.
    next_offset: u64,
    credit_due: u16,
    must_answer: bool,
    is_away: bool,
    held: BTreeMap<DeliveryTag, u64>,
}

impl StreamClient {
    pub fn set_up(role: StreamRole, number: u64) -> Vec<SessionRequest> {
        match role {
            StreamRole::Appender => {
                let reference = Some(number.to_string().as_str().into());
                let publisher =
                    StreamRequest::DeclarePublisher { publisher: 0, reference, stream: LOG.into() };
                vec![SessionRequest::EnableConfirms, native(publisher)]
            }
            StreamRole::Replayer => vec![subscription(&TableBuf::default())],
            StreamRole::Member => vec![membership()],
            StreamRole::Named => {
                vec![SessionRequest::SetCredit(CreditScope::NewConsumers, Credit(30)), named_consumer()]
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.unconfirmed.is_empty() && self.held.is_empty()
    }

    pub fn act(&mut self, role: StreamRole, connection: &mut Connection, turn: &mut Turn<'_>) {
        let (promises, number) = (&mut turn.promises.streams, connection.number);
        let mut ask = |request| connection.ask(turn.gateway, request);
        if std::mem::take(&mut self.is_away) {
            *self = Self::default();
            return ask(membership());
        } else if self.credit_due > 0 {
            ask(native(StreamRequest::Credit {
                subscription: 0,
                credit: std::mem::take(&mut self.credit_due),
            }));
        }
        match role {
            StreamRole::Appender if !turn.is_ending && self.unconfirmed.len() < 20 && one_in(40) => {
                let first = (self.appended + 1).saturating_sub(fastrand::u64(..3)).max(1);
                self.appended += fastrand::u64(1..4);
                let (sequences, mut builder): (Vec<_>, _) =
                    ((first..=self.appended).collect(), ChunkBuilder::default());
                sequences
                    .iter()
                    .for_each(|&it| builder.push(EntryContent::Amqp10(&body((number, it))), None));
                promises.appenders.insert(number);
                self.unconfirmed.push_back(sequences.iter().map(|&it| (number, it)).collect());
                ask(native(StreamRequest::Append {
                    publisher: 0,
                    chunk: builder.finish(b"", b"", turn.now),
                    sequences,
                }));
            }
            StreamRole::Member if std::mem::take(&mut self.must_answer) => {
                self.next_offset = promises.group_offset;
                let start = Some(OffsetSpec::Offset(self.next_offset));
                ask(native(StreamRequest::ConsumerUpdated { subscription: 0, start }));
            }
            StreamRole::Member if !turn.is_ending && one_in(300) => {
                self.is_away = true;
                ask(native(StreamRequest::Unsubscribe(0)));
            }
            StreamRole::Named if !turn.is_ending && one_in(20) => {
                ask(SessionRequest::Cancel(NAMED.into()));
                ask(named_consumer());
            }
            StreamRole::Named => {
                for (tag, offset) in self.held.extract_if(.., |_, _| one_in(4)) {
                    let is_acked = turn.is_ending || !one_in(10);
                    promises.acked.extend(is_acked.then_some(offset));
                    let disposition = if is_acked { Disposition::Accepted } else { Disposition::Failed };
                    ask(SessionRequest::Settle(TagRange::One(tag), disposition));
                }
            }
            _ => {}
        }
    }

    pub fn hear(&mut self, role: StreamRole, heard: Heard, promises: &mut StreamPromises) {
        match heard {
            Heard::Confirm => {
                promises.confirmed.extend(self.unconfirmed.pop_front().expect("a confirm is doubled"))
            }
            Heard::Activated => {
                assert!(!std::mem::replace(&mut self.must_answer, true), "a consumer update is doubled")
            }
            Heard::Slice(delivery) => self.take(role, &delivery, promises),
            _ => {}
        }
    }

    fn take(&mut self, role: StreamRole, delivery: &StreamDelivery, promises: &mut StreamPromises) {
        let offsets =
            delivery.slice.first_offset..delivery.slice.first_offset + u64::from(delivery.slice.count);
        for (offset, entry) in offsets.clone().zip(delivery.slice.entries()) {
            let (EntryContent::Amqp091 { body, .. }
            | EntryContent::Amqp10(body)
            | EntryContent::Batch { data: body, .. }) = entry.content;
            let key = key_of(body);
            assert_eq!(*promises.seen.entry(offset).or_insert(key), key, "offset {offset} is used twice");
        }
        if let StreamRecipient::Consumer { first_tag, .. } = delivery.recipient {
            let is_held = |offset: u64| self.held.values().any(|&held| held == offset);
            assert!(!offsets.clone().any(is_held), "one of {offsets:?} is delivered while it is held");
            return self.held.extend((first_tag.0..).map(DeliveryTag).zip(offsets));
        }
        assert_eq!(offsets.start, self.next_offset, "a slice is skipped or doubled");
        self.next_offset = offsets.end;
        self.credit_due +=
            u16::from(matches!(delivery.recipient, StreamRecipient::Subscription { continues: false, .. }));
        if role == StreamRole::Member {
            promises.group_offset = promises.group_offset.max(offsets.end);
        }
    }
}

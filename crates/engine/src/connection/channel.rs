//! The state of a channel and of its consumers.

use std::collections::{BTreeMap, VecDeque};

use super::held::{Delivery, Held};
use super::waiting::WaitingConsumers;
use crate::counts::{Deliveries, Publishes};
use crate::ids::{BatchNumber, ChannelId, ConsumerId, ExchangeId, QueueId, Time};
use crate::ledger::Recipient;
use crate::message::Message;
use crate::name::{Arguments, Name};
use crate::queue::retry::Setback;

/// A channel gets no more deliveries while it holds this many, whatever its prefetch.
const MAX_HELD: usize = 1 << 20;
/// Each publish of a channel is compared with what it holds from this many queues.
const MAX_STAMPING_QUEUES: usize = 64;
/// Upper estimates, with their entries in the tables that list them.
pub(crate) const CHANNEL_BYTES: usize = 600;
const CONSUMER_BYTES: usize = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ack,
    Requeue(Setback),
    Reject,
}

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    /// Each with its `mandatory` flag.
    pub publishes: Vec<(Message, bool)>,
    pub bytes: usize,
    pub settlements: Vec<(Delivery, Verdict)>,
}

#[derive(Debug, Default)]
pub(crate) enum Mode {
    #[default]
    Plain,
    Confirming {
        published: u64,
    },
    Transacted(Box<Transaction>),
    /// The broker has sent `channel.close`, and drops all but the answer.
    Closing,
}

/// How a publisher learns that its message was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assurance {
    None,
    Confirm,
    Commit,
}

/// What a publish needs to know of its channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Publisher {
    pub assurance: Assurance,
    /// Whether the channel may hold a stamped delivery, which the publish could be a copy of.
    pub may_copy: bool,
    pub last_exchange: ExchangeId,
}

impl Mode {
    #[inline]
    fn assurance(&self) -> Assurance {
        match self {
            Self::Confirming { .. } => Assurance::Confirm,
            Self::Transacted(_) => Assurance::Commit,
            Self::Plain | Self::Closing => Assurance::None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct ReplyConsumer {
    pub tag: Name,
    pub address: Name,
}

#[derive(Debug, Default)]
pub(crate) struct Channel {
    pub mode: Mode,
    pub last_delivery_tag: u64,
    pub held: Held,
    /// The queues that have lately sent it stamped deliveries, latest last.
    stamping_queues: Vec<QueueId>,
    pub consumers: BTreeMap<Name, ConsumerId>,
    /// The limit for each later consumer. Zero is none.
    pub prefetch: u16,
    /// The limit for all consumers together, and how much of it they use.
    pub shared_prefetch: u16,
    pub held_by_consumers: u32,
    /// The consumers that wait for this channel to have room.
    pub starved: WaitingConsumers,
    /// When the ack timeout is next looked at, by the connection's clock.
    pub timer: Option<Time>,
    pub last_declared_queue: Option<Name>,
    /// The one that it last published to, which saves looking up the name. It may have been deleted.
    pub last_exchange: ExchangeId,
    pub reply_consumer: Option<ReplyConsumer>,
    pub publishes: Publishes,
    pub deliveries: Deliveries,
    /// How many confirms wait for each batch. The first batches may be durable by now.
    pub awaited_confirms: VecDeque<(BatchNumber, u64)>,
}

impl Channel {
    #[inline]
    pub fn has_room(&self) -> bool {
        within(self.held_by_consumers, self.shared_prefetch) && self.held.len() < MAX_HELD
    }

    #[inline]
    pub fn publisher(&self) -> Publisher {
        let may_copy = !self.stamping_queues.is_empty()
            && (self.held.len() > 0 || !self.staged_settlements().is_empty());
        Publisher { assurance: self.mode.assurance(), may_copy, last_exchange: self.last_exchange }
    }

    /// Latest first.
    pub fn stamping_queues(&self) -> impl Iterator<Item = QueueId> {
        self.stamping_queues.iter().rev().copied()
    }

    pub fn note_stamped(&mut self, queue: QueueId) {
        if self.stamping_queues.last() != Some(&queue) {
            self.stamping_queues.retain(|&other| other != queue);
            if self.stamping_queues.len() == MAX_STAMPING_QUEUES {
                self.stamping_queues.remove(0);
            }
            self.stamping_queues.push(queue);
        }
    }

    pub fn staged_settlements(&self) -> &[(Delivery, Verdict)] {
        match &self.mode {
            Mode::Transacted(transaction) => &transaction.settlements,
            _ => &[],
        }
    }

    /// The deliveries that it holds, and those that its transaction would settle.
    pub fn unsettled(&self) -> impl Iterator<Item = &Delivery> {
        self.held.iter().chain(self.staged_settlements().iter().map(|(delivery, _)| delivery))
    }

    #[inline]
    pub fn next_delivery_tag(&mut self) -> u64 {
        self.last_delivery_tag += 1;
        self.last_delivery_tag
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    InLine,
    /// It waits for an ack of its own.
    Full,
    /// It is on its channel's or its connection's list, and waits for that to have room.
    Starved,
    /// It waits to become the single active consumer, or is that and must finish before another takes over.
    Standby,
}

#[derive(Debug)]
pub(crate) struct Consumer {
    pub tag: Name,
    pub channel: ChannelId,
    pub queue: QueueId,
    pub no_ack: bool,
    pub priority: i64,
    pub timeout_ms: Option<u64>,
    pub prefetch: u16,
    pub held: u32,
    pub turn: Turn,
    /// Orders the consumers by their last delivery.
    pub last_served: u64,
    pub arguments: Arguments,
    pub recipient: Recipient,
}

impl Consumer {
    pub fn bytes(&self) -> usize {
        CONSUMER_BYTES + self.tag.len() + self.arguments.len()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        within(self.held, self.prefetch)
    }
}

#[inline]
fn within(held: u32, prefetch: u16) -> bool {
    prefetch == 0 || held < u32::from(prefetch)
}

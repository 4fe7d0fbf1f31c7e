//! One session: its consumers, its unsettled deliveries, and how its publishes are answered.

use std::collections::{BTreeMap, VecDeque};

use leveret_model::{
    BatchNumber, ConsumerId, Credit, DeliveryTag, Error, ErrorKind, ExchangeId, Message, Name, Protocol,
    QueueId, QueueRef, SessionId, SmallMap, Time,
};

use super::clock::Clock;
use super::unacked::{Held, Unacked};
use super::waiting_consumers::WaitingConsumers;
use crate::catalog::resource::clean_name;
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::runtime::counts::{DeliveryCounts, PublishCounts};
use crate::runtime::timers::Timer;
use crate::state::connections::image::{ReplyConsumer, SessionSettings, StreamPublisher};

/// A session gets no more deliveries while it holds this many, whatever its credit.
const MAX_UNACKED: usize = 1 << 20;
/// Each publish of a session is compared with what it holds from this many queues.
const MAX_TRACKING_QUEUES: usize = 64;
/// An upper estimate, with its entry in the table that lists it.
pub(super) const SESSION_BYTES: usize = 600;

#[derive(Debug, Default)]
pub(super) struct Transaction {
    /// Each with its `mandatory` flag.
    pub publishes: Vec<(Message, bool)>,
    pub bytes: usize,
    pub settlements: Vec<(Held, Settlement)>,
    /// Why a new leader could not stage one of its publishes again. The commit fails with it.
    pub error: Option<Error>,
}

/// How a publisher learns that its message was taken.
#[derive(Debug, Default)]
pub(super) enum PublishMode {
    #[default]
    Unconfirmed,
    Confirmed {
        published: u64,
    },
    Transacted(Box<Transaction>),
}

#[derive(Debug, Default)]
pub(super) struct Session {
    /// The broker has closed it for an error, and ignores its requests until the client closes it too.
    pub is_closed: bool,
    pub mode: PublishMode,
    /// Its client will send a refused message again, and no later one may overtake that.
    pub is_refusing: bool,
    pub last_tag: DeliveryTag,
    pub unacked: Unacked,
    /// The queues that have lately sent it stamped deliveries, latest last.
    tracking_queues: Vec<QueueId>,
    pub consumers: SmallMap<Name, ConsumerId>,
    /// For each consumer that it starts.
    pub consumer_credit: Credit,
    /// For all its consumers together, and how much of that they use.
    pub credit: Credit,
    pub unsettled_by_consumers: u32,
    pub blocked_consumers: WaitingConsumers,
    pub clock: Clock,
    /// When the ack timeouts are next looked at, by `clock`.
    pub next_timeout_check: Option<Time>,
    pub last_declared_queue: Option<Name>,
    /// The one that it last published to, which saves looking up the name. It may have been deleted.
    pub last_exchange: ExchangeId,
    pub reply_consumer: Option<ReplyConsumer>,
    /// Those of the stream protocol, by their numbers.
    pub publishers: BTreeMap<u8, StreamPublisher>,
    pub subscriptions: BTreeMap<u8, ConsumerId>,
    /// That of its connection, for the counts.
    pub protocol: Protocol,
    pub publishes: PublishCounts,
    pub deliveries: DeliveryCounts,
    /// How many confirms wait for each batch. The first batches may be durable by now.
    awaited_confirms: VecDeque<(BatchNumber, u64)>,
}

impl Session {
    pub fn settings(&self) -> SessionSettings {
        SessionSettings {
            is_closed: self.is_closed,
            has_confirms: self.has_confirms(),
            has_transactions: self.transaction().is_some(),
            consumer_credit: self.consumer_credit,
            credit: self.credit,
            last_declared_queue: self.last_declared_queue.clone(),
            reply_consumer: self.reply_consumer.clone(),
            publishers: self.publishers.clone(),
            is_refusing: self.is_refusing,
        }
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.credit_left() > 0
    }

    #[inline]
    pub fn credit_left(&self) -> usize {
        let granted = self.credit.0.saturating_sub(self.unsettled_by_consumers);
        MAX_UNACKED.saturating_sub(self.unacked.len()).min(granted as usize)
    }

    /// For a delivery that is made now: the reading of its clock, and the deadline. `timeout_ms` is the consumer's or
    /// the queue's. A local client has no `connection_clock`, and no timeouts.
    #[inline(always)]
    pub fn start_ack_timeout(
        &mut self,
        cx: &mut Context,
        at: SessionId,
        connection_clock: Option<Clock>,
        timeout_ms: Option<u64>,
    ) -> (Time, Time) {
        let timeout_ms = connection_clock.and(timeout_ms.or(cx.settings.consumer_timeout_ms));
        let now = self.clock.read(connection_clock.unwrap_or_default().read(cx.now));
        let deadline = timeout_ms.map_or(Time::NEVER, |ms| now.plus_ms(ms));
        if deadline < self.next_timeout_check.unwrap_or(Time::NEVER) {
            self.next_timeout_check = Some(deadline);
            cx.scheduler.timers.fire_by(Timer::AckTimeout(at), cx.now.plus_ms(deadline.0 - now.0));
        }
        (now, deadline)
    }

    /// Whether it may hold a stamped delivery, which a publish could be a copy of.
    #[inline]
    pub fn may_publish_copy(&self) -> bool {
        !self.tracking_queues.is_empty() && (self.unacked.len() > 0 || !self.staged_settlements().is_empty())
    }

    /// Latest first.
    pub fn tracking_queues(&self) -> impl Iterator<Item = QueueId> {
        self.tracking_queues.iter().rev().copied()
    }

    pub fn note_tracking_queue(&mut self, queue: QueueId) {
        if self.tracking_queues.last() != Some(&queue) {
            self.tracking_queues.retain(|&other| other != queue);
            if self.tracking_queues.len() == MAX_TRACKING_QUEUES {
                self.tracking_queues.remove(0);
            }
            self.tracking_queues.push(queue);
        }
    }

    pub fn has_confirms(&self) -> bool {
        matches!(self.mode, PublishMode::Confirmed { .. })
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        if let PublishMode::Transacted(transaction) = &self.mode { Some(transaction) } else { None }
    }

    pub fn transaction_mut(&mut self) -> Result<&mut Transaction, Error> {
        match &mut self.mode {
            PublishMode::Transacted(transaction) => Ok(transaction),
            _ => Err(Error::invalid("channel is not transactional")),
        }
    }

    pub fn staged_settlements(&self) -> &[(Held, Settlement)] {
        self.transaction().map_or(&[], |transaction| &transaction.settlements)
    }

    /// The deliveries that it holds, and those that its transaction would settle.
    pub fn unsettled(&self) -> impl Iterator<Item = &Held> {
        self.unacked.iter().chain(self.staged_settlements().iter().map(|(delivery, _)| delivery))
    }

    #[inline]
    pub fn next_tag(&self) -> DeliveryTag {
        DeliveryTag(self.last_tag.0 + 1)
    }

    #[inline]
    pub fn await_confirms(&mut self, batch: BatchNumber, durable: BatchNumber, more: u64) {
        match self.awaited_confirms.back_mut() {
            Some((last, count)) if *last == batch => *count += more,
            _ => {
                self.awaited_confirms.retain(|(earlier, _)| *earlier > durable);
                self.awaited_confirms.push_back((batch, more));
            }
        }
    }

    /// The publishes whose ack waits for a sync.
    pub fn unconfirmed(&self, durable: BatchNumber) -> u64 {
        self.awaited_confirms.iter().filter(|(batch, _)| *batch > durable).map(|(_, count)| count).sum()
    }

    pub fn enable_confirms(&mut self) -> Result<(), Error> {
        match self.mode {
            PublishMode::Transacted(_) => {
                return Err(Error::invalid("cannot switch from tx to confirm mode"));
            }
            PublishMode::Unconfirmed => self.mode = PublishMode::Confirmed { published: 0 },
            PublishMode::Confirmed { .. } => {}
        }
        Ok(())
    }

    pub fn enable_transactions(&mut self) -> Result<(), Error> {
        match self.mode {
            PublishMode::Confirmed { .. } => {
                return Err(Error::invalid("cannot switch from confirm to tx mode"));
            }
            PublishMode::Unconfirmed => self.mode = PublishMode::Transacted(Box::default()),
            PublishMode::Transacted(_) => {}
        }
        Ok(())
    }

    pub fn queue_name(&self, queue: &QueueRef) -> Result<Name, Error> {
        match queue {
            QueueRef::Named(name) => clean_name(name),
            QueueRef::LastDeclared => self
                .last_declared_queue
                .clone()
                .ok_or_else(|| ErrorKind::NotFound.because("no previously declared queue")),
        }
    }
}

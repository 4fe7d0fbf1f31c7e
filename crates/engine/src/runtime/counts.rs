//! Running totals, for the management API and the metrics. All start from zero with the broker.
//!
//! A message adds only to counters that lie beside what it changes anyway. The totals of a virtual host
//! or of the node are summed when asked for, and a channel or queue that ends leaves its part behind.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::AddAssign;

use leveret_model::{
    BatchNumber, DeathReason, Map, Protocol, QueueDefinition, QueueId, QueueType, Time, VhostId,
};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name { $($(#[$field_doc])* pub $field: u64,)* }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    )*};
}

counters! {
    PublishCounts {
        received,
        received_for_confirm,
        confirmed,
        /// Once for each queue.
        routed,
        unroutable_dropped,
        unroutable_returned,
        /// Refused, since the queue in their `x-receipt-to` does not exist.
        without_receipt_queue,
    }
    DeliveryCounts {
        consumed_manual_ack,
        consumed_auto_ack,
        got_manual_ack,
        got_auto_ack,
        got_empty,
        redelivered,
        acknowledged,
    }
    /// What the guarantees of a queue, or the delays of an exchange, have done.
    GuaranteeCounts {
        /// Failures that were followed by a retry delay.
        retries,
        duplicates,
        receipts,
        /// Those whose queue was gone.
        receipts_dropped,
        lease_renewals,
        ack_timeouts,
        /// Messages that went to `<name>.dead`.
        sent_to_fallback,
        /// Dead letters, delayed messages and duplicates that went to `amq.leveret.undelivered`.
        sent_to_undelivered,
        /// Those that were transient, or whose exchange is set to drop them.
        dead_letters_dropped,
        /// Arrivals that deduplication had no key for.
        without_key,
        /// Arrivals that the ledger had no id for.
        without_id,
        /// Those of other queues that came to this one.
        dead_letters_received,
        /// Messages that a replay took out.
        replayed,
        /// Delayed messages that found no route, or whose exchange was deleted.
        delays_dropped,
    }
    Churn {
        connections_opened,
        connections_closed,
        channels_opened,
        channels_closed,
        queues_declared,
        queues_created,
        queues_deleted,
    }
    /// Of bodies, in the journal and in spill files.
    DiskCounts {
        reads,
        writes,
    }
}

impl GuaranteeCounts {
    pub(crate) fn count_receipt(&mut self, is_sent: bool) {
        *(if is_sent { &mut self.receipts } else { &mut self.receipts_dropped }) += 1;
    }
}

impl DeliveryCounts {
    pub fn total(&self) -> u64 {
        self.consumed_manual_ack + self.consumed_auto_ack + self.got_manual_ack + self.got_auto_ack
    }

    /// For first deliveries to a consumer.
    pub(crate) fn count_consumed(&mut self, count: u64, no_ack: bool) {
        *(if no_ack { &mut self.consumed_auto_ack } else { &mut self.consumed_manual_ack }) += count;
    }

    #[inline]
    pub(crate) fn count(&mut self, is_get: bool, no_ack: bool, redelivered: bool) {
        *(match (is_get, no_ack) {
            (false, false) => &mut self.consumed_manual_ack,
            (false, true) => &mut self.consumed_auto_ack,
            (true, false) => &mut self.got_manual_ack,
            (true, true) => &mut self.got_auto_ack,
        }) += 1;
        self.redelivered += u64::from(redelivered);
    }
}

impl PublishCounts {
    #[inline]
    pub(crate) fn count(&mut self, messages: u64, queues_each: usize, mandatory: bool) {
        self.received += messages;
        self.routed += messages * queues_each as u64;
        if queues_each == 0 {
            *(if mandatory { &mut self.unroutable_returned } else { &mut self.unroutable_dropped }) +=
                messages;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadLetterStrategy {
    Disabled,
    AtMostOnce,
    AtLeastOnce,
}

impl DeadLetterStrategy {
    pub const ALL: [Self; 3] = [Self::Disabled, Self::AtMostOnce, Self::AtLeastOnce];

    pub fn name(self) -> &'static str {
        ["disabled", "at_most_once", "at_least_once"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    pub published: u64,
    pub deliveries: DeliveryCounts,
    /// Indexed by `DeadLetterStrategy as usize`, then by `DeathReason as usize`.
    pub dead_letters: [[u64; 4]; 3],
    pub guarantees: GuaranteeCounts,
}

/// `QueueCounts` as a queue keeps them. Most queues never need the larger part.
#[derive(Debug, Default)]
pub(crate) struct RunningCounts {
    pub published: u64,
    pub deliveries: DeliveryCounts,
    rare: Option<Box<([[u64; 4]; 3], GuaranteeCounts)>>,
}

impl RunningCounts {
    pub fn dead_letters(&mut self) -> &mut [[u64; 4]; 3] {
        &mut self.rare.get_or_insert_default().0
    }

    pub fn guarantees(&mut self) -> &mut GuaranteeCounts {
        &mut self.rare.get_or_insert_default().1
    }

    pub fn all(&self) -> QueueCounts {
        let (dead_letters, guarantees) = self.rare.as_deref().copied().unwrap_or_default();
        QueueCounts { published: self.published, deliveries: self.deliveries, dead_letters, guarantees }
    }

    #[inline]
    pub fn deaths(&self) -> u64 {
        let reasons = [DeathReason::Expired, DeathReason::MaxLength];
        let by_strategy = self.rare.iter().flat_map(|rare| &rare.0);
        by_strategy.flat_map(|by_reason| reasons.map(|it| by_reason[it as usize])).sum()
    }
}

impl AddAssign for QueueCounts {
    fn add_assign(&mut self, other: Self) {
        self.published += other.published;
        self.deliveries += other.deliveries;
        self.guarantees += other.guarantees;
        let others = other.dead_letters.as_flattened();
        self.dead_letters.as_flattened_mut().iter_mut().zip(others).for_each(|(own, other)| *own += other);
    }
}

/// All the traffic of a virtual host or of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Indexed by `Protocol as usize`.
    pub by_protocol: [PublishCounts; Protocol::ALL.len()],
    /// Indexed by `QueueType as usize`.
    pub by_queue_type: [QueueCounts; 3],
}

impl Traffic {
    pub fn publishes(&self) -> PublishCounts {
        let mut all = PublishCounts::default();
        self.by_protocol.into_iter().for_each(|counts| all += counts);
        all
    }

    pub fn of_all_types(&self) -> QueueCounts {
        let mut all = QueueCounts::default();
        self.by_queue_type.into_iter().for_each(|counts| all += counts);
        all
    }

    pub fn deliveries(&self) -> DeliveryCounts {
        self.of_all_types().deliveries
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.by_protocol.iter_mut().zip(other.by_protocol).for_each(|(own, other)| *own += other);
        self.by_queue_type.iter_mut().zip(other.by_queue_type).for_each(|(own, other)| *own += other);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram {
    /// The highest value of each bucket but the last, which has no bound.
    pub bounds: &'static [u64],
    /// The values in each bucket alone. There is one more of these than of `bounds`.
    pub counts: Vec<u64>,
    pub sum: u64,
}

impl Histogram {
    fn new(bounds: &'static [u64]) -> Self {
        Self { bounds, counts: vec![0; bounds.len() + 1], sum: 0 }
    }

    #[inline]
    pub(crate) fn observe(&mut self, value: u64, times: u64) {
        let bucket = self.bounds.iter().position(|&bound| value <= bound).unwrap_or(self.bounds.len());
        self.counts[bucket] += times;
        self.sum += value * times;
    }
}

/// Indexed by `Protocol as usize`, then by `QueueType as usize`.
pub type DeliveriesByProtocol = [[DeliveryCounts; 3]; Protocol::ALL.len()];

#[derive(Debug)]
pub(crate) struct NodeCounts {
    pub churn: Churn,
    pub disk: DiskCounts,
    /// Neither a session nor a queue knows both halves of this.
    pub deliveries: DeliveriesByProtocol,
    /// By virtual host: the traffic that no open session and no queue accounts for.
    past_traffic: Map<VhostId, Traffic>,
    /// While an overview is being added up: the first queue that it has not reached, and the traffic of the queues
    /// that were deleted before it reached them.
    scan: RefCell<Option<(QueueId, Map<VhostId, Traffic>)>>,
    deleted_vhosts: Traffic,
    pub message_size_bytes: Histogram,
    pub confirm_latency_ms: Histogram,
    /// Confirms that wait for a batch: since when, and how many.
    awaited_confirms: VecDeque<(BatchNumber, Time, u64)>,
}

impl Default for NodeCounts {
    fn default() -> Self {
        const SIZES: &[u64] = &[100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000];
        const LATENCIES: &[u64] = &[1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000];
        Self {
            churn: Churn::default(),
            disk: DiskCounts::default(),
            deliveries: Default::default(),
            past_traffic: Map::default(),
            scan: RefCell::default(),
            deleted_vhosts: Traffic::default(),
            message_size_bytes: Histogram::new(SIZES),
            confirm_latency_ms: Histogram::new(LATENCIES),
            awaited_confirms: VecDeque::new(),
        }
    }
}

impl NodeCounts {
    #[inline]
    pub fn deliveries_mut(&mut self, protocol: Protocol, kind: QueueType) -> &mut DeliveryCounts {
        &mut self.deliveries[protocol as usize][kind as usize]
    }

    pub fn past_traffic(&self, vhost: VhostId) -> Traffic {
        self.past_traffic.get(&vhost).copied().unwrap_or_default()
    }

    /// The queue is being deleted, and leaves its counts to its virtual host.
    pub fn keep_counts_of(&mut self, queue: &QueueDefinition, counts: QueueCounts) {
        self.past_traffic_mut(queue.vhost).by_queue_type[queue.kind as usize] += counts;
        if let Some((_, missed)) = self.scan.get_mut().as_mut().filter(|(next, _)| *next <= queue.id) {
            missed.entry(queue.vhost).or_default().by_queue_type[queue.kind as usize] += counts;
        }
    }

    /// The overview reaches this queue next, or has ended. Returns the traffic that it has missed since the last call.
    pub fn scan_moves_to(&self, next: Option<QueueId>) -> Map<VhostId, Traffic> {
        self.scan.replace(next.map(|id| (id, Map::default()))).map(|(_, missed)| missed).unwrap_or_default()
    }

    pub fn past_traffic_mut(&mut self, vhost: VhostId) -> &mut Traffic {
        self.past_traffic.entry(vhost).or_default()
    }

    pub fn deleted_vhosts(&self) -> Traffic {
        self.deleted_vhosts
    }

    pub fn forget_vhost(&mut self, vhost: VhostId) {
        self.deleted_vhosts += self.past_traffic.remove(&vhost).unwrap_or_default();
    }

    #[inline]
    pub fn await_confirms(&mut self, batch: BatchNumber, now: Time, count: u64) {
        match self.awaited_confirms.back_mut() {
            Some(last) if (last.0, last.1) == (batch, now) => last.2 += count,
            _ => self.awaited_confirms.push_back((batch, now, count)),
        }
    }

    pub fn shift(&mut self, ms: i64) {
        self.awaited_confirms.iter_mut().for_each(|(_, since, _)| *since = since.shifted(ms));
    }

    pub fn synced(&mut self, durable: BatchNumber, now: Time) {
        while let Some((_, since, count)) = self.awaited_confirms.pop_front_if(|first| first.0 <= durable) {
            self.confirm_latency_ms.observe(now.0 - since.0, count);
        }
    }
}

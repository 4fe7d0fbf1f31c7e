//! The messages that new rules would cost: in the queues that get them, and in those that take their dead letters.
//!
//! Nothing here reads the disk. Where the sizes or the ages of messages would decide, it counts all that could go.

use std::collections::BTreeMap;

use leveret_model::{Map, MessageState, Name, QueueId};

use crate::catalog::policy::PoliciesInForce;
use crate::enqueue::{fallback, likely_targets};
use crate::queue::Queue;
use crate::queue::level::PriorityLevel;
use crate::queue::rules::{Overflow, Rules};
use crate::runtime::Context;
use crate::state::State;

/// A time to live puts the messages at risk that it would take within this time.
const SOON_MS: u64 = 10 * 60_000;
/// Dead letters are followed through so many queues. The limit also ends a cycle.
const MAX_HOPS: usize = 8;
/// Of more requeued messages than this, all ready ones are taken to be.
const MAX_REQUEUED_COUNTED: usize = 256;

/// What a change means for the messages of one queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Risk {
    pub queue: Name,
    /// At most so many of those that it holds now would be dropped or dead-lettered.
    pub messages: u64,
    /// It would be deleted sooner than now, once it is unused.
    pub may_expire: bool,
    /// At most so many would come from other queues.
    pub dead_letters: u64,
    /// Of those, it would refuse so many, or push them out again.
    pub dead_letters_without_room: u64,
}

pub(crate) fn total(risks: &[Risk]) -> u64 {
    risks.iter().map(|risk| risk.messages).sum()
}

/// The slow part of an assessment, which can be made a slice of the queues at a time.
#[derive(Clone, Debug)]
pub struct ProposedRules {
    id: QueueId,
    rules: Rules,
    targets: Vec<QueueId>,
}

impl ProposedRules {
    pub(crate) fn new(
        state: &State,
        cx: &Context,
        queue: &Queue,
        policies: Option<&PoliciesInForce>,
    ) -> Self {
        let (id, rules) = (queue.id(), Rules::under(queue.definition(), policies));
        let mut targets = likely_targets::of_dead_letters(state, cx, id, &rules);
        if targets.is_empty() && rules.is_guarded() {
            targets.extend(fallback::name_for(state, id).and_then(|name| state.vhost_of(id).queue(&name)));
        }
        Self { id, rules, targets }
    }
}

/// Messages, and the most bytes that they can have.
#[derive(Clone, Copy, Default)]
struct Load {
    count: u64,
    bytes: u64,
}

impl Load {
    fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// The queues that are concerned, with the counts of this moment.
pub(crate) fn assess(state: &State, cx: &Context, proposed: &[ProposedRules]) -> Vec<Risk> {
    let by_id: Map<_, _> = proposed.iter().map(|it| (it.id, it)).collect();
    let (mut risks, mut unchanged) = (BTreeMap::new(), Map::default());
    // For each queue: the dead letters that reach it, and how many it has passed on so far.
    let mut flows = Map::<QueueId, (Load, u64)>::default();
    let mut pending: Vec<_> = proposed.iter().map(|it| it.id).collect();
    for _ in 0..=MAX_HOPS {
        let mut reached = Vec::new();
        for queue in pending.into_iter().filter_map(|id| state.queues.get(id)) {
            let ProposedRules { id, rules, targets } = match by_id.get(&queue.id()) {
                Some(proposed) => *proposed,
                None => unchanged
                    .entry(queue.id())
                    .or_insert_with(|| ProposedRules::new(state, cx, queue, queue.policies())),
            };
            let (arriving, passed_on) = flows.get(id).copied().unwrap_or_default();
            let (risk, dying) = risk_to(queue, cx, rules, arriving);
            if dying > passed_on {
                flows.insert(*id, (arriving, dying));
                let held = queue.contents().idle().bytes + queue.contents().unacked().bytes;
                let load = Load { count: dying - passed_on, bytes: held.saturating_add(arriving.bytes) };
                targets.iter().for_each(|&target| flows.entry(target).or_default().0.add(load));
                reached.extend(targets);
            }
            if risk.messages > 0 || risk.dead_letters_without_room > 0 || risk.may_expire {
                risks.insert(*id, risk);
            }
        }
        reached.sort_unstable();
        reached.dedup();
        pending = reached;
    }
    risks.into_values().collect()
}

fn is_shortened(new: Option<u64>, old: Option<u64>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

/// Also gives how many messages would go on to its own dead-letter targets.
fn risk_to(queue: &Queue, cx: &Context, rules: &Rules, arriving: Load) -> (Risk, u64) {
    if let Some((stream, retention)) = queue.stream().zip(rules.retention.as_ref()) {
        let (index, is_changed) = (stream.log.index(), rules.retention != queue.rules().retention);
        let kept = index.extent_from(retention.first_kept(index, cx.now.plus_ms(SOON_MS)));
        let messages = if is_changed { index.extent().messages - kept.messages } else { 0 };
        return (
            Risk { queue: queue.name().clone(), messages, dead_letters: arriving.count, ..Risk::default() },
            0,
        );
    }
    let held = queue.contents().count();
    let (pushed_out, without_room) = over_the_limits(queue, rules, arriving);
    let dying = (pushed_out.max(expiring(queue, cx, rules)) + out_of_retries(queue, rules)).min(held);
    let may_expire = is_shortened(rules.expires_ms, queue.rules().expires_ms);
    let risk = Risk {
        queue: queue.name().clone(),
        messages: if may_expire && queue.consumers().members().is_empty() { held } else { dying },
        may_expire,
        dead_letters: arriving.count,
        dead_letters_without_room: without_room,
    };
    (risk, dying.saturating_add(if rules.overflow == Overflow::Reject { 0 } else { without_room }))
}

/// Of the queue's own messages, and of those that arrive. A waiting message counts, as it is ready when it is due.
fn over_the_limits(queue: &Queue, rules: &Rules, arriving: Load) -> (u64, u64) {
    let (idle, before) = (queue.contents().idle(), queue.rules());
    let is_tightened = rules.max_length < before.max_length
        || rules.max_length_bytes < before.max_length_bytes
        || rules.overflow != before.overflow;
    if !is_tightened && arriving.count == 0 {
        return (0, 0);
    }
    let count = idle.count.saturating_add(arriving.count);
    let has_too_many_bytes = idle.bytes.saturating_add(arriving.bytes) > rules.max_length_bytes;
    let excess = if has_too_many_bytes { count } else { count.saturating_sub(rules.max_length) };
    match rules.overflow {
        Overflow::DropHead => (excess.min(idle.count), excess.saturating_sub(idle.count)),
        Overflow::Reject | Overflow::RejectAndDeadLetter => (0, excess.min(arriving.count)),
    }
}

fn expiring(queue: &Queue, cx: &Context, rules: &Rules) -> u64 {
    let shortened = rules.message_ttl_ms.filter(|&new| is_shortened(Some(new), queue.rules().message_ttl_ms));
    let Some(ttl_ms) = shortened else { return 0 };
    // A message that is only on disk may be of any age.
    let expires_soon = |id| {
        cx.storage.cache.get(id).is_none_or(|it| it.arrival().plus_ms(ttl_ms) <= cx.now.plus_ms(SOON_MS))
    };
    let mut oldest = MessageState::IDLE.into_iter().filter_map(|state| queue.contents().oldest(state));
    if oldest.any(expires_soon) { queue.contents().idle().count } else { 0 }
}

/// A message that has failed once may be in a loop, and then reaches any limit.
fn out_of_retries(queue: &Queue, rules: &Rules) -> u64 {
    let (contents, before) = (queue.contents(), queue.rules());
    if !is_shortened(rules.delivery_limit, before.delivery_limit) {
        return 0;
    }
    if before.counts_failures || queue.reports_outcomes() {
        return contents.failed_count();
    }
    // This queue has not noted which messages have failed, only which have been delivered.
    let requeued = |level: &PriorityLevel| {
        let ready = level.set(MessageState::Ready);
        let count = ready.iter().take(MAX_REQUEUED_COUNTED).take_while(|&id| id <= level.delivered).count();
        (if count == MAX_REQUEUED_COUNTED { ready.len() } else { count }) as u64
    };
    let redelivered = queue.counts().deliveries.redelivered;
    contents.levels().iter().map(requeued).sum::<u64>() + contents.unacked().count.min(redelivered)
}

//! The facts from which an operator can tell why a queue does not move. Nothing here reads the disk.

use leveret_model::{DEATH_TRAIL, DeathReason, MessageState, Name};

use crate::queue::Queue;
use crate::queue::groups::head::GroupHead;
use crate::storage::cache::BodyCache;

/// How many waiting messages are looked at, to find one that blocks a group.
const WAITING_SEARCHED: usize = 100;

/// The message whose deliveries have most often come to nothing.
#[derive(Clone, Debug)]
pub struct MostRedelivered {
    pub failures: u32,
    pub state: MessageState,
    pub message_id: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct QueueDiagnostics {
    /// Without this, there is never a `most_redelivered`.
    pub counts_failures: bool,
    pub most_redelivered: Option<MostRedelivered>,
    /// It waits for a retry.
    pub waiting_head: Option<GroupHead>,
    pub refuses_publishes: bool,
    pub holds_dead_letters: bool,
    /// Its messages have so far only waited out a time to live and moved on, as they seem meant to.
    pub is_delay_line: bool,
    /// A paused one does not count.
    pub has_webhook: bool,
}

impl QueueDiagnostics {
    pub(super) fn of(queue: &Queue, cache: &BodyCache, has_webhook: bool) -> Self {
        let (contents, counts, rules) = (queue.contents(), queue.counts(), queue.rules());
        let most_redelivered = contents.most_redelivered().and_then(|id| {
            let (failures, (_, state)) = (contents.redelivery_count(id), contents.locate(id)?);
            let message_id =
                cache.get(id).and_then(|message| message.envelope().message_id().map(Name::from));
            Some(MostRedelivered { failures, state, message_id })
        });
        let waiting =
            queue.groups().into_iter().flat_map(|_| contents.positions_after(MessageState::Waiting, None));
        let head = contents.head().and_then(|head| cache.get(head.id));
        let has_expired = counts.dead_letters.iter().any(|by| by[DeathReason::Expired as usize] > 0);
        Self {
            counts_failures: rules.counts_failures || queue.reports_outcomes(),
            most_redelivered,
            waiting_head: waiting
                .take(WAITING_SEARCHED)
                .find_map(|it| GroupHead::of(queue.groups(), cache, it.id)),
            refuses_publishes: queue.length_limits().refuse(1, 1),
            holds_dead_letters: queue.definition().role.is_fallback()
                || counts.guarantees.dead_letters_received > 0
                || head.is_some_and(|head| head.envelope().array_annotation(DEATH_TRAIL).is_some()),
            is_delay_line: has_expired && rules.dead_letters.is_some() && counts.deliveries.total() == 0,
            has_webhook,
        }
    }
}

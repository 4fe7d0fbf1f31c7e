//! Which of a queue's ready messages is delivered next.

use leveret_model::MessageState;

use super::Queue;
use super::level::Position;

#[inline(always)]
pub(crate) fn next(queue: &Queue) -> Option<Position> {
    match &queue.groups {
        _ if queue.definition.is_paused => None,
        None if queue.rules.has_two_priorities => queue.round.next(&queue.contents),
        None => queue.contents.head(),
        Some(groups) if groups.is_restoring() => None,
        // A message that has not been sorted yet may have the highest priority.
        Some(groups) if groups.is_sorting() && queue.contents.levels().len() > 1 => None,
        Some(groups) => groups.next(),
    }
}

/// The messages that may be delivered, in order.
pub(super) fn deliverable(queue: &Queue) -> impl Iterator<Item = Position> {
    let all = queue.groups.is_none().then(|| queue.contents.positions_after(MessageState::Ready, None));
    all.into_iter().flatten().chain(queue.groups.iter().flat_map(|groups| groups.free_after(None)))
}

/// Whether messages from before a start or a policy are still being sorted into their groups.
pub(crate) fn is_sorting_groups(queue: &Queue) -> bool {
    queue.groups.as_ref().is_some_and(|groups| groups.is_sorting())
}

/// Whether the message has been delivered before, or may have been.
pub(crate) fn was_delivered(queue: &Queue, position: Position, state: MessageState) -> bool {
    match &queue.groups {
        _ if state != MessageState::Ready || queue.contents.was_restored(position.id) => {
            !queue.definition.holds_delays()
        }
        Some(groups) if !groups.is_sorting() => groups.has_returned(position.id),
        _ => queue.contents.is_below_mark(position),
    }
}

//! Going through a queue's messages for an operator, in slices, while their bodies come from disk.

use leveret_model::{Envelope, Error, Message, MessageId, MessageState, Name, QueueId};

use super::slice::Step;
use crate::enqueue::death;
use crate::queue::level::Position;
use crate::queue::{Queue, paging, reporting};
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

pub(super) fn cursor(position: Position) -> String {
    format!("{}-{}", position.level, position.id.0)
}

pub(super) fn parse_cursor(cursor: &str) -> Result<Position, Error> {
    let parse = |(level, id): (&str, &str)| {
        Some(Position { id: MessageId(id.parse().ok()?), level: level.parse().ok()? })
    };
    cursor
        .split_once('-')
        .and_then(parse)
        .ok_or_else(|| Error::invalid(format!("'{cursor}' is not the cursor of a message")))
}

/// What the ledger calls a message of this queue, or called a dead letter in the queue that it died in.
pub(super) fn id_in(state: &State, queue: QueueId, message: &Envelope<'_>) -> Option<Name> {
    let died_in = death::last_queue(message).and_then(|name| state.vhost_of(queue).queue(name));
    died_in.into_iter().chain([queue]).find_map(|id| reporting::message_id(&state.queues[id], message))
}

/// Up to `count` of the messages after `last`, as far as they are in memory. The next ones are asked for. `Done`
/// means that there are no more.
pub(super) fn walk(
    queue: &mut Queue,
    cx: &mut Context,
    state: MessageState,
    last: Option<Position>,
    count: usize,
) -> (Vec<(Position, Message)>, Step<()>) {
    let readable =
        queue.contents().positions_after(state, last).filter(|it| paging::is_readable(queue, it.id));
    let positions: Vec<_> = readable.take(count.min(SLICE) + 1).collect();
    visit(queue, cx, &positions, count.min(SLICE))
}

/// As `walk`, for the first `count` of these messages of the queue.
pub(super) fn visit(
    queue: &mut Queue,
    cx: &mut Context,
    positions: &[Position],
    count: usize,
) -> (Vec<(Position, Message)>, Step<()>) {
    let in_memory = |&position: &Position| Some((position, cx.storage.cache.get(position.id)?.clone()));
    let found: Vec<_> = positions.iter().take(count).map_while(in_memory).collect();
    let step = match &positions[found.len()..] {
        [] => Step::Done(()),
        _ if found.len() == count => Step::Continue,
        absent => {
            paging::seek(queue, &mut cx.scheduler, absent.iter().map(|position| position.id).collect());
            Step::Wait
        }
    };
    (found, step)
}

/// Says how far a job had got when it failed.
pub(super) fn after(count: u64, verb: &str, error: Error) -> Error {
    if count == 0 {
        error
    } else {
        error.kind.because(format!("after {count} messages were {verb}: {error}"))
    }
}

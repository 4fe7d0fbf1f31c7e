//! Setting up the audit trail, and searching it in slices.

use leveret_model::{AuditPage, AuditQuery, MessageId, MessageState, QueueId};

use super::slice::Step;
use super::walk::visit;
use crate::audit::trail;
use crate::queue::features;
use crate::queue::level::Position;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

/// One query looks at no more entries than this, so that its answer comes soon.
const MAX_SEARCHED: usize = 100_000;
const MAX_PAGE_BYTES: usize = 4 << 20;

/// Declares its queue unless there is one, and gives it the node's time to live.
pub(super) fn provide(state: &mut State, cx: &mut Context) {
    let id = trail::queue(&state.catalog).unwrap_or_else(|| {
        let id = QueueId(state.next_object());
        state.commit(cx, trail::declaration(id));
        id
    });
    features::set_message_ttl(&mut state.queues[id], cx.settings.audit.ttl_ms);
    cx.scheduler.schedule(id);
}

pub(super) struct AuditSearch {
    query: AuditQuery,
    page: AuditPage,
    searched: usize,
    bytes: usize,
}

impl AuditSearch {
    pub fn new(query: AuditQuery) -> Self {
        Self { page: AuditPage { entries: Vec::new(), next: query.after }, query, searched: 0, bytes: 0 }
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Step<AuditPage> {
        let id = trail::queue(&state.catalog).expect("a start declares it");
        let positions = self.next_positions(state, id);
        let (found, step) = visit(&mut state.queues[id], cx, &positions, SLICE);
        for (position, message) in found {
            if self.page.entries.len() >= self.query.limit
                || self.bytes >= MAX_PAGE_BYTES
                || self.searched >= MAX_SEARCHED
            {
                return Step::Done(std::mem::take(&mut self.page));
            }
            (self.page.next, self.searched) = (Some(position.id.sequence()), self.searched + 1);
            if let Some(entry) = trail::entry(position.id, &message).filter(|it| self.query.matches(it)) {
                self.bytes += message.encoded_len();
                self.page.entries.push(entry);
            }
        }
        step.map(|()| AuditPage { entries: std::mem::take(&mut self.page.entries), next: None })
    }

    /// One more than a slice, if there are so many.
    fn next_positions(&self, state: &State, trail: QueueId) -> Vec<Position> {
        let contents = state.queues[trail].contents();
        let last = self
            .page
            .next
            .map(|sequence| MessageId::new(sequence.min(state.queues.last_sequence() + 1), true));
        let at = |id| Position { id, level: 0 };
        if self.query.is_oldest_first {
            return contents.positions_after(MessageState::Ready, last.map(at)).take(SLICE + 1).collect();
        }
        let sets = contents.levels().iter().map(|level| level.set(MessageState::Ready));
        sets.flat_map(|ids| ids.iter_back_from(last.unwrap_or(MessageId(u64::MAX))))
            .map(at)
            .take(SLICE + 1)
            .collect()
    }
}

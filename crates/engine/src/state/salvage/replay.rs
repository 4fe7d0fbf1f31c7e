//! Applies the records that come after a hole. Each is still true, so where one shows what a lost record
//! did, that is done first. One that builds on something unknown is passed over.

use leveret_model::{
    Destination, ExchangeId, MessageId, MessageState, Permission, QueueId, QueueType, Role, TopicPermission,
    VhostId,
};

use super::Salvage;
use crate::catalog::vhost::Vhost;
use crate::journal::record::{Append, Change, QueueEvent, Record};
use crate::queue::Queue;
use crate::queue::contents::Contents;
use crate::state::State;

impl Salvage {
    /// Fails only for a record that this version cannot read.
    pub fn replay(&mut self, mut records: &[u8]) -> Result<(), String> {
        while !records.is_empty() {
            let fits = match Record::read(&mut records)? {
                Record::Change(change) => apply_change(&mut self.recovered.state, change),
                Record::Message { queue, id, event } => self.apply_event(queue, id, event),
                Record::Append(stream, append) => self.apply_append(stream, append),
                Record::Connection(_) | Record::OfCluster => true,
                Record::Row(row) => {
                    self.recovered.memtable.add(row);
                    true
                }
            };
            self.skipped_records += u64::from(!fits);
        }
        Ok(())
    }

    fn apply_append(&mut self, id: QueueId, append: Append) -> bool {
        let queues = &mut self.recovered.state.queues;
        queues.reserve_sequence(append.id.sequence());
        let is_known = queues.is_live_or_deleted(id);
        let queue = if is_known { &mut queues[id] } else { self.placeholder(Some(id), QueueType::Stream) };
        let is_placed = queue.stream_mut().is_some_and(|stream| stream.log.index_mut().append(append));
        if is_placed {
            self.placed.insert(append.id.sequence());
        }
        is_known && is_placed
    }

    fn apply_event(&mut self, queue: QueueId, id: MessageId, event: QueueEvent) -> bool {
        let state = &mut self.recovered.state;
        if !matches!(event, QueueEvent::Marked { .. }) {
            state.queues.reserve_sequence(id.sequence());
        }
        let is_arrival = matches!(event, QueueEvent::Arrived { .. });
        let fits = match state.queues.live_or_deleted(queue) {
            Some(queue) => apply_to(queue.contents_mut(), id, event),
            None if is_arrival => {
                apply_to(self.placeholder(Some(queue), QueueType::Classic).contents_mut(), id, event);
                false
            }
            None => return false,
        };
        if is_arrival || matches!(event, QueueEvent::RejectedOnArrival(_)) {
            self.placed.insert(id.sequence());
        }
        fits
    }
}

fn apply_to(contents: &mut Contents, id: MessageId, event: QueueEvent) -> bool {
    let found = contents.locate(id);
    match (event, found) {
        (QueueEvent::Arrived { .. }, Some(_)) => false,
        // It would take the due times of all the others with it.
        (QueueEvent::Woke { .. }, None | Some((_, MessageState::Ready))) => false,
        (QueueEvent::Finalized(_), Some((position, _))) => {
            // The sizes are counted again at the end.
            _ = contents.apply(id, QueueEvent::Left { level: position.level, size: 0 });
            false
        }
        (QueueEvent::Finalized(action), None) => {
            let known = contents.finalizing().action_for(id).unwrap_or(action);
            contents.apply(id, QueueEvent::Finalized(known)) && known == action
        }
        _ => contents.apply(id, event),
    }
}

/// `State::apply` may stop half way, so it gets only the changes that it can finish.
fn apply_change(state: &mut State, change: Change) -> bool {
    match &change {
        Change::VhostSet(definition) => {
            if let Some(old) =
                state.catalog.vhost_named(&definition.name).map(Vhost::id).filter(|id| *id != definition.id)
            {
                apply_change(state, Change::VhostDeleted(old));
            }
        }
        Change::ExchangeDeclared(definition) => {
            let Some(vhost) = state.catalog.vhost(definition.vhost) else { return false };
            if let Some(old) = vhost.exchange(&definition.name) {
                apply_change(state, Change::ExchangeDeleted(old));
            }
        }
        Change::QueueDeclared(definition) => {
            let Some(vhost) = state.catalog.vhost(definition.vhost) else { return false };
            let namesake = vhost.queue(&definition.name);
            delete_queues(state, namesake.filter(|_| !matches!(definition.role, Role::Delays(_))));
        }
        Change::ExchangeDeleted(id) => delete_queues(state, holder_of(state, *id)),
        Change::VhostDeleted(id) => delete_queues(state, queues_in(state, *id)),
        Change::Bound(binding) | Change::Unbound(binding) => {
            let vhost = state.exchanges.get(binding.source).map(|source| source.definition().vhost);
            let other = match binding.destination {
                Destination::Queue(id) => state.queues.get(id).map(|it| it.definition().vhost),
                Destination::Exchange(id) => state.exchanges.get(id).map(|it| it.definition().vhost),
            };
            // A placeholder is in another virtual host than the queue that it stands for.
            if vhost.is_none() || vhost != other {
                return false;
            }
        }
        // Whoever got that name next would have these rights.
        Change::PermissionSet(Permission { user, .. })
        | Change::TopicPermissionSet(TopicPermission { user, .. })
            if !state.catalog.users().contains_key(user) =>
        {
            return false;
        }
        _ => {}
    }
    state.apply(change).is_some()
}

fn holder_of(state: &State, exchange: ExchangeId) -> Option<QueueId> {
    state.exchanges.get(exchange)?.delay_queue()
}

fn queues_in(state: &State, vhost: VhostId) -> Vec<QueueId> {
    let definitions = state.queues.live().map(Queue::definition);
    definitions.filter(|definition| definition.vhost == vhost).map(|definition| definition.id).collect()
}

fn delete_queues(state: &mut State, ids: impl IntoIterator<Item = QueueId>) {
    ids.into_iter().for_each(|id| _ = state.apply(Change::QueueDeleted(id)));
}

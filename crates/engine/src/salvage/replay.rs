//! Applies the records that come after a hole. Each is still true, so where one shows what a lost record
//! did, that is done first. One that builds on something unknown is passed over.

use super::Salvage;
use crate::accounts::{Permission, TopicPermission};
use crate::definitions::{Destination, Role};
use crate::ids::{ExchangeId, MessageId, QueueId, VhostId};
use crate::queue::contents::Contents;
use crate::queue::level::MessageState;
use crate::record::{Change, Event, Record};
use crate::state::State;

impl Salvage {
    /// Fails only for a record that this version cannot read.
    pub fn replay(&mut self, mut records: &[u8]) -> Result<(), String> {
        while !records.is_empty() {
            let fits = match Record::read(&mut records)? {
                Record::Change(change) => apply_change(&mut self.recovery.state, change),
                Record::Message { queue, id, event } => self.apply_event(queue, id, event),
                Record::OfCluster => true,
                Record::Row(row) => {
                    self.recovery.rows.add(row);
                    true
                }
            };
            self.misfits += u64::from(!fits);
        }
        Ok(())
    }

    fn apply_event(&mut self, queue: QueueId, id: MessageId, event: Event) -> bool {
        let state = &mut self.recovery.state;
        if !matches!(event, Event::Marked { .. }) {
            state.last_sequence = state.last_sequence.max(id.sequence());
        }
        let is_arrival = matches!(event, Event::Arrived { .. });
        let fits = match state.holder(queue) {
            Some(queue) => apply_to(&mut queue.contents, id, event),
            None if is_arrival => {
                apply_to(&mut self.stand_in(Some(queue)).contents, id, event);
                false
            }
            None => return false,
        };
        if is_arrival || matches!(event, Event::Condemned(_)) {
            self.placed.insert(id.sequence());
        }
        fits
    }
}

fn apply_to(contents: &mut Contents, id: MessageId, event: Event) -> bool {
    let found = contents.locate(id);
    match (event, found) {
        (Event::Arrived { .. }, Some(_)) => false,
        // It would take the due times of all the others with it.
        (Event::Woke { .. }, None | Some((_, MessageState::Ready))) => false,
        (Event::SeenOff(_), Some((place, _))) => {
            // The sizes are counted again at the end.
            _ = contents.apply(id, Event::Left { level: place.level, size: 0 });
            false
        }
        (Event::SeenOff(fate), None) => {
            let known = contents.leaving().fate_of(id).unwrap_or(fate);
            contents.apply(id, Event::SeenOff(known)) && known == fate
        }
        _ => contents.apply(id, event),
    }
}

/// `State::apply` may stop half way, so it gets only the changes that it can finish.
fn apply_change(state: &mut State, change: Change) -> bool {
    match &change {
        Change::VhostSet(definition) => {
            if let Some(&old) = state.vhost_names.get(&definition.name).filter(|id| **id != definition.id) {
                apply_change(state, Change::VhostDeleted(old));
            }
        }
        Change::ExchangeDeclared(definition) => {
            let Some(vhost) = state.vhosts.get(&definition.vhost) else { return false };
            if let Some(&old) = vhost.exchanges.get(&definition.name) {
                apply_change(state, Change::ExchangeDeleted(old));
            }
        }
        Change::QueueDeclared(definition) => {
            let Some(vhost) = state.vhosts.get(&definition.vhost) else { return false };
            let namesake = vhost.queues.get(&definition.name).copied();
            delete_queues(state, namesake.filter(|_| !matches!(definition.role, Role::Delays(_))));
        }
        Change::ExchangeDeleted(id) => delete_queues(state, holder_of(state, *id)),
        Change::VhostDeleted(id) => delete_queues(state, queues_in(state, *id)),
        Change::Bound(binding) | Change::Unbound(binding) => {
            let vhost = state.exchanges.get(&binding.source).map(|source| source.definition.vhost);
            let other = match binding.destination {
                Destination::Queue(id) => state.queues.get(&id).map(|it| it.definition.vhost),
                Destination::Exchange(id) => state.exchanges.get(&id).map(|it| it.definition.vhost),
            };
            // A stand-in is in another virtual host than the queue that it stands for.
            if vhost.is_none() || vhost != other {
                return false;
            }
        }
        // Whoever got that name next would have these rights.
        Change::PermissionSet(Permission { user, .. })
        | Change::TopicPermissionSet(TopicPermission { user, .. })
            if !state.users.contains_key(user) =>
        {
            return false;
        }
        _ => {}
    }
    state.apply(change).is_some()
}

fn holder_of(state: &State, exchange: ExchangeId) -> Option<QueueId> {
    state.exchanges.get(&exchange)?.holder
}

fn queues_in(state: &State, vhost: VhostId) -> Vec<QueueId> {
    let definitions = state.queues.values().map(|queue| &queue.definition);
    definitions.filter(|definition| definition.vhost == vhost).map(|definition| definition.id).collect()
}

fn delete_queues(state: &mut State, ids: impl IntoIterator<Item = QueueId>) {
    ids.into_iter().for_each(|id| _ = state.apply(Change::QueueDeleted(id)));
}

//! `<name>.dead`: the queue for the dead letters of a guarded queue that have no other place.

use super::Broker;
use crate::definitions::{QueueDefinition, Role};
use crate::ids::{QueueId, VhostId};
use crate::name::{Name, text};
use crate::record::Change;

const SUFFIX: &str = ".dead";
/// How often the suffix is added. A cut name can be its own successor, so the search must end by itself.
const MAX_SUFFIXES: usize = 4;

/// A name that would be too long is cut, and a checksum keeps it apart from others.
fn name_for(queue: &[u8]) -> Name {
    let (queue, room) = (text(queue), usize::from(u8::MAX) - SUFFIX.len());
    if queue.len() <= room {
        return format!("{queue}{SUFFIX}").as_str().into();
    }
    let checksum = format!("~{:08x}", crc32fast::hash(queue.as_bytes()));
    format!("{}{checksum}{SUFFIX}", &queue[..queue.floor_char_boundary(room - checksum.len())])
        .as_str()
        .into()
}

fn candidates(queue: &[u8]) -> impl Iterator<Item = Name> {
    let names = std::iter::successors(Some(name_for(queue)), |name| Some(name_for(name)));
    names.take(MAX_SUFFIXES).filter(move |name| **name != *queue)
}

impl Broker {
    /// A client's queue of the usual name will do only if it lasts. Otherwise the suffix is added again.
    pub(super) fn refuge_name(&self, vhost: VhostId, queue: &[u8]) -> Option<Name> {
        candidates(queue).find(|name| {
            let found = self.state.vhosts[&vhost].queues.get(name);
            found.is_none_or(|id| !self.state.queues[id].is_temporary())
        })
    }

    /// Declares the refuge of the queue `of` if there is none. Neither permissions nor limits may cost a
    /// message. A temporary queue that has gone gets no new one.
    pub(super) fn refuge(&mut self, of: QueueId, name: &Name) -> Option<QueueId> {
        let queue = self.state.holder(of).expect("the caller has found the queue");
        let (vhost, is_temporary) = (queue.definition.vhost, queue.is_temporary());
        if let Some(&id) = self.state.vhosts[&vhost].queues.get(name) {
            return Some(id);
        }
        if is_temporary && !self.state.queues.contains_key(&of) {
            return None;
        }
        // The type that a client gets when it declares the queue without arguments.
        let (id, kind) = (QueueId(self.state.next_object()), self.default_queue_type(vhost));
        let role = if is_temporary { Role::TemporaryRefuge(of) } else { Role::Refuge };
        self.commit(Change::QueueDeclared(QueueDefinition::internal(id, vhost, name.clone(), kind, role)));
        self.counts.churn.queues_created += 1;
        Some(id)
    }

    /// The refuges that are to be deleted with this queue.
    pub(super) fn temporary_refuges(&self, id: QueueId) -> Vec<QueueId> {
        let QueueDefinition { vhost, name, .. } = &self.state.queues[&id].definition;
        let found = candidates(name).filter_map(|name| self.state.vhosts[vhost].queues.get(&name).copied());
        let mut own: Vec<_> =
            found.filter(|it| self.state.queues[it].definition.role == Role::TemporaryRefuge(id)).collect();
        own.sort_unstable();
        own.dedup();
        own
    }

    /// Deletes the refuges whose queue has not survived the restart.
    pub(super) fn delete_orphaned_refuges(&mut self) {
        let is_orphaned =
            |role| matches!(role, Role::TemporaryRefuge(of) if !self.state.queues.contains_key(&of));
        let definitions = self.state.queues.values().map(|queue| &queue.definition);
        let mut orphans: Vec<_> = definitions.filter(|it| is_orphaned(it.role)).map(|it| it.id).collect();
        orphans.sort_unstable();
        for id in orphans {
            if self.state.queues.contains_key(&id) {
                self.delete_queue_and_keep_messages(id);
            }
        }
    }
}

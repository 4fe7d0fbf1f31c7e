//! `<name>.dead`: the fallback queue for the dead letters of a guarded queue that no other queue takes.

use leveret_model::{Name, QueueDefinition, QueueId, Role, text};

use crate::journal::record::Change;
use crate::runtime::Context;
use crate::state::State;

const SUFFIX: &str = ".dead";
/// How often the suffix is added. A cut name can be its own successor, so the search must end by itself.
const MAX_SUFFIXES: usize = 4;

/// A name that would be too long is cut, and a checksum keeps it apart from others.
fn with_suffix(queue: &[u8]) -> Name {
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
    let names = std::iter::successors(Some(with_suffix(queue)), |name| Some(with_suffix(name)));
    names.take(MAX_SUFFIXES).filter(move |name| **name != *queue)
}

/// A client's queue of the usual name will do only if it lasts. Otherwise the suffix is added again.
pub(crate) fn name_for(state: &State, of: QueueId) -> Option<Name> {
    let will_do =
        |name: &Name| state.vhost_of(of).queue(name).is_none_or(|id| !state.queues[id].is_temporary());
    candidates(state.queues[of].name()).find(will_do)
}

/// Declares the queue if there is none. Neither permissions nor limits may cost a message. A temporary queue
/// that has gone gets no new one.
pub(super) fn provide(state: &mut State, cx: &mut Context, of: QueueId, name: &Name) -> Option<QueueId> {
    let (vhost, is_temporary) = (state.vhost_of(of), state.queues[of].is_temporary());
    if let Some(id) = vhost.queue(name) {
        return Some(id);
    }
    if is_temporary && !state.queues.is_live(of) {
        return None;
    }
    // The type that a client gets when it declares the queue without arguments.
    let (id, kind) = (QueueId(state.next_object()), cx.settings.default_queue_type_in(vhost.definition()));
    let role = if is_temporary { Role::TemporaryFallback(of) } else { Role::Fallback };
    state.commit(
        cx,
        Change::QueueDeclared(QueueDefinition::internal(id, vhost.id(), name.clone(), kind, role)),
    );
    cx.counts.churn.queues_created += 1;
    Some(id)
}

/// Those that are to be deleted with this queue.
pub(crate) fn temporary_of(state: &State, id: QueueId) -> Vec<QueueId> {
    let found = candidates(state.queues[id].name()).filter_map(|name| state.vhost_of(id).queue(&name));
    let mut own: Vec<_> =
        found.filter(|&it| state.queues[it].definition().role == Role::TemporaryFallback(id)).collect();
    own.sort_unstable();
    own.dedup();
    own
}

//! `<name>.dead`: the queue for dead letters that have no other place and must not be dropped.

use super::Broker;
use crate::definitions::{QueueDefinition, Role};
use crate::ids::{QueueId, VhostId};
use crate::name::{Arguments, Name, text};
use crate::record::Change;

const SUFFIX: &str = ".dead";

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

impl Broker {
    /// A client's queue of the usual name will do only if it lasts. Otherwise the suffix is added again.
    pub(super) fn refuge_name(&self, vhost: VhostId, queue: &[u8]) -> Name {
        let is_fleeting = |name: &Name| {
            let found =
                self.state.vhosts[&vhost].queues.get(name).map(|id| &self.state.queues[id].definition);
            found.is_some_and(|queue| !queue.survives_restart() || queue.auto_delete)
        };
        let mut name = name_for(queue);
        while is_fleeting(&name) {
            name = name_for(&name);
        }
        name
    }

    /// Declares the queue if there is none. Neither permissions nor limits may cost a message.
    pub(super) fn refuge(&mut self, vhost: VhostId, name: &Name) -> QueueId {
        if let Some(&id) = self.state.vhosts[&vhost].queues.get(name) {
            return id;
        }
        // The type that a client gets when it declares the queue without arguments.
        let kind = self.default_queue_type(vhost);
        let id = QueueId(self.state.next_object());
        self.commit(Change::QueueDeclared(QueueDefinition {
            id,
            vhost,
            name: name.clone(),
            kind,
            durable: true,
            auto_delete: false,
            exclusive: false,
            arguments: Arguments::default(),
            role: Role::Refuge,
            overrides: Arguments::default(),
        }));
        self.counts.churn.queues_created += 1;
        id
    }
}

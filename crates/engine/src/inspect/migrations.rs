//! How far the migration of each queue has come.

use leveret_model::{MigrationProgress, Name, QueueId, Role};

use crate::catalog::SYSTEM_VHOST;
use crate::state::State;

#[derive(Clone, Debug)]
pub struct MigrationView {
    pub vhost: Name,
    pub queue: Name,
    pub progress: MigrationProgress,
    /// The messages that wait behind the backlog.
    pub held: u64,
    pub messages: u64,
    pub consumers: usize,
    /// How many more messages, and bytes of their bodies, its length limits allow.
    pub room: (u64, u64),
}

#[derive(Clone, Copy)]
pub struct MigrationReader<'a>(pub(crate) &'a State);

impl<'a> MigrationReader<'a> {
    /// Every message that is held now has a sequence number up to this one.
    pub fn last_sequence(self) -> u64 {
        self.0.queues.last_sequence()
    }

    /// The queues for which messages are held.
    pub fn with_held_messages(self) -> Vec<QueueId> {
        let queues = self.0.catalog[SYSTEM_VHOST].queues().values().map(|&id| &self.0.queues[id]);
        let targets = queues.filter_map(|queue| match queue.definition().role {
            Role::Holding(target) if queue.contents().count() > 0 => Some(target),
            _ => None,
        });
        targets.collect()
    }

    /// `None` for a queue that was never claimed.
    pub fn view(self, id: QueueId) -> Option<MigrationView> {
        let queue = self.0.queues.get(id)?;
        let progress = queue.migration()?.progress.clone();
        Some(MigrationView {
            vhost: self.0.vhost_of(id).name().clone(),
            queue: queue.name().clone(),
            progress,
            held: self.0.queues.held_for(id),
            messages: queue.message_count(),
            consumers: queue.consumers().count(),
            room: queue.length_limits().room(),
        })
    }

    pub fn possible_duplicates(self, id: QueueId) -> &'a [Name] {
        self.0.queues.get(id).and_then(|queue| queue.migration()).map_or(&[], |it| &it.possible_duplicates)
    }
}

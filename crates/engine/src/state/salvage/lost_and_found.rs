//! A virtual host for the messages whose queue is unknown. Nobody has a permission in it, since they may
//! have come from any other.

use leveret_model::{ExchangeId, QueueDefinition, QueueId, QueueType, Role, VhostDefinition, VhostId};

use super::Salvage;
use crate::catalog::vhost::Vhost;
use crate::journal::record::Change;
use crate::queue::Queue;
use crate::routing::built_in::missing_exchange;

pub const LOST_AND_FOUND: &str = "lost+found";

impl Salvage {
    /// Declares a queue for one whose declaration is lost, or for the messages whose arrival is.
    pub(super) fn placeholder(&mut self, lost: Option<QueueId>, kind: QueueType) -> &mut Queue {
        // The ids that are given here must be none that a later record uses.
        let state = &mut self.recovered.state;
        state.last_object = state.last_object.max(lost.unwrap_or_default().0);
        self.skip_objects();
        let vhost = self.lost_and_found();
        let state = &self.recovered.state;
        let wanted = lost.map_or("unplaced".into(), |id| format!("queue-{}", id.0));
        let mut names = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}.{number}")));
        let name = names.find(|name| state.catalog[vhost].queue(name.as_bytes()).is_none());
        let id = lost.unwrap_or(QueueId(state.next_object()));
        let name = name.unwrap_or(wanted).as_str().into();
        self.declare(Change::QueueDeclared(QueueDefinition::internal(id, vhost, name, kind, Role::Fallback)));
        self.placeholders.insert(id);
        self.recovered.state.queues.live_or_deleted(id).expect("it has just been declared")
    }

    /// Gives the built-in exchanges to `lost+found`, and to a virtual host that only a later change tells of.
    pub(super) fn complete_vhosts(&mut self) {
        for vhost in self.recovered.state.catalog.vhosts_within(None).map(Vhost::id).collect::<Vec<_>>() {
            while let Some(exchange) = missing_exchange(
                &self.recovered.state.catalog[vhost],
                ExchangeId(self.recovered.state.next_object()),
            ) {
                self.declare(Change::ExchangeDeclared(exchange));
            }
        }
    }

    fn lost_and_found(&mut self) -> VhostId {
        let state = &self.recovered.state;
        if let Some(vhost) = state.catalog.vhost_named(LOST_AND_FOUND.as_bytes()) {
            return vhost.id();
        }
        let (id, description) = (VhostId(state.next_object()), "Messages that a repair has found".into());
        self.declare(Change::VhostSet(VhostDefinition {
            id,
            name: LOST_AND_FOUND.into(),
            description,
            ..Default::default()
        }));
        id
    }

    fn declare(&mut self, change: Change) {
        self.recovered.state.apply(change).expect("its virtual host exists");
    }
}

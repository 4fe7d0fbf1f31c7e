//! A virtual host for the messages whose queue is unknown. Nobody has a permission in it, since they may
//! have come from any other.

use super::Salvage;
use crate::definitions::{QueueDefinition, QueueType, Role, VhostDefinition};
use crate::ids::{QueueId, VhostId};

use crate::queue::Queue;
use crate::record::Change;

pub const SHELTER: &str = "lost+found";

impl Salvage {
    /// Declares a queue for one whose declaration is lost, or for the messages whose arrival is.
    pub(super) fn stand_in(&mut self, lost: Option<QueueId>) -> &mut Queue {
        // The ids that are given here must be none that a later record uses.
        let state = &mut self.recovery.state;
        state.last_object = state.last_object.max(lost.unwrap_or_default().0);
        self.skip_objects();
        let vhost = self.shelter();
        let state = &self.recovery.state;
        let wanted = lost.map_or("unplaced".into(), |id| format!("queue-{}", id.0));
        let mut names = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}.{number}")));
        let name = names.find(|name| !state.vhosts[&vhost].queues.contains_key(name.as_bytes()));
        let id = lost.unwrap_or(QueueId(state.next_object()));
        let name = name.unwrap_or(wanted).as_str().into();
        self.declare(Change::QueueDeclared(QueueDefinition::internal(
            id,
            vhost,
            name,
            QueueType::Classic,
            Role::Refuge,
        )));
        self.stand_ins.insert(id);
        self.recovery.state.holder(id).expect("it has just been declared")
    }

    /// Gives the built-in exchanges to the shelter, and to a virtual host that only a later change tells of.
    pub(super) fn complete_vhosts(&mut self) {
        for vhost in self.recovery.state.vhost_names.clone().into_values() {
            while let Some(exchange) = self.recovery.state.lacking_exchange(vhost) {
                self.declare(Change::ExchangeDeclared(exchange));
            }
        }
    }

    fn shelter(&mut self) -> VhostId {
        let state = &self.recovery.state;
        if let Some(vhost) = state.vhost_named(SHELTER.as_bytes()) {
            return vhost.definition.id;
        }
        let (id, description) = (VhostId(state.next_object()), "Messages that a repair has found".into());
        self.declare(Change::VhostSet(VhostDefinition {
            id,
            name: SHELTER.into(),
            description,
            ..Default::default()
        }));
        id
    }

    fn declare(&mut self, change: Change) {
        self.recovery.state.apply(change).expect("its virtual host exists");
    }
}

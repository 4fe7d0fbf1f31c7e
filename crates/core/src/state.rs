//! All that is declared, and the queues' contents. The live core and replay change it through `apply`.

use std::collections::{BTreeMap, BTreeSet};

use crate::definitions::{Binding, Destination, User, VhostDefinition};
use crate::id_set::IdSet;
use crate::ids::{ExchangeId, Map, QueueId, VhostId};
use crate::name::Name;
use crate::queue::Queue;
use crate::record::Change;
use crate::routing::exchange::Exchange;

#[derive(Debug)]
pub(crate) struct Vhost {
    pub definition: VhostDefinition,
    pub exchanges: Map<Name, ExchangeId>,
    pub queues: Map<Name, QueueId>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub users: BTreeMap<Name, User>,
    pub vhost_names: BTreeMap<Name, VhostId>,
    pub vhosts: Map<VhostId, Vhost>,
    pub exchanges: Map<ExchangeId, Box<Exchange>>,
    pub queues: Map<QueueId, Box<Queue>>,
    /// Deleted queues that still have dead letters to send on.
    pub remains: Map<QueueId, Box<Queue>>,
    /// The highest id of any virtual host, exchange or queue.
    pub last_object: u64,
    pub last_sequence: u64,
}

impl State {
    pub fn next_object(&self) -> u64 {
        self.last_object + 1
    }

    /// A queue, or what remains of a deleted one.
    pub fn holder(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.queues.get_mut(&id).or_else(|| self.remains.get_mut(&id)).map(Box::as_mut)
    }

    /// Whether the change concerns only things that survive a restart.
    pub fn is_durable(&self, change: &Change) -> bool {
        match change {
            Change::SequenceReserved(_) | Change::VhostSet(_) | Change::UserSet(_) => true,
            Change::ExchangeDeclared(definition) => definition.durable,
            Change::ExchangeDeleted(id) => self.exchanges[id].definition.durable,
            Change::QueueDeclared(definition) => definition.survives_restart(),
            Change::QueueDeleted(id) | Change::Purged(id, _) => self.queues[id].definition.survives_restart(),
            Change::Bound(binding) | Change::Unbound(binding) => self.survives_restart(binding),
        }
    }

    pub fn survives_restart(&self, binding: &Binding) -> bool {
        self.exchanges[&binding.source].definition.durable
            && match &binding.destination {
                Destination::Queue(id) => self.queues[id].definition.survives_restart(),
                Destination::Exchange(id) => self.exchanges[id].definition.durable,
            }
    }

    /// Returns the ids that the change took out of a queue, or `None` if it names something unknown.
    #[must_use]
    pub fn apply(&mut self, change: Change) -> Option<Vec<IdSet>> {
        match change {
            Change::SequenceReserved(sequence) => self.last_sequence = self.last_sequence.max(sequence),
            Change::VhostSet(definition) => self.set_vhost(definition),
            Change::UserSet(user) => drop(self.users.insert(user.name.clone(), user)),
            Change::ExchangeDeclared(definition) => {
                self.last_object = self.last_object.max(definition.id.0);
                self.vhosts
                    .get_mut(&definition.vhost)?
                    .exchanges
                    .insert(definition.name.clone(), definition.id);
                self.exchanges.insert(definition.id, Box::new(Exchange::new(definition)));
            }
            Change::ExchangeDeleted(id) => self.delete_exchange(id)?,
            Change::QueueDeclared(definition) => {
                self.last_object = self.last_object.max(definition.id.0);
                self.vhosts.get_mut(&definition.vhost)?.queues.insert(definition.name.clone(), definition.id);
                self.queues.insert(definition.id, Box::new(Queue::new(definition)));
            }
            Change::QueueDeleted(id) => return self.delete_queue(id),
            Change::Bound(binding) => {
                self.bound_by(binding.destination)?.insert(binding.clone());
                self.exchanges.get_mut(&binding.source)?.bind(binding);
            }
            Change::Unbound(binding) => self.unbind(&binding)?,
            Change::Purged(id, spared) => return Some(self.queues.get_mut(&id)?.contents.purge(spared)),
        }
        Some(Vec::new())
    }

    fn set_vhost(&mut self, definition: VhostDefinition) {
        self.last_object = self.last_object.max(definition.id.0);
        self.vhost_names.insert(definition.name.clone(), definition.id);
        let (exchanges, queues) =
            self.vhosts.remove(&definition.id).map(|old| (old.exchanges, old.queues)).unwrap_or_default();
        self.vhosts.insert(definition.id, Vhost { definition, exchanges, queues });
    }

    fn delete_exchange(&mut self, id: ExchangeId) -> Option<()> {
        let exchange = self.exchanges.get(&id)?;
        for binding in exchange.bindings() | &exchange.bound_by {
            self.unbind(&binding)?;
        }
        let definition = self.exchanges.remove(&id)?.definition;
        self.vhosts.get_mut(&definition.vhost)?.exchanges.remove(&definition.name).map(drop)
    }

    fn delete_queue(&mut self, id: QueueId) -> Option<Vec<IdSet>> {
        let mut queue = self.queues.remove(&id)?;
        for binding in std::mem::take(&mut queue.bound_by) {
            self.exchanges.get_mut(&binding.source)?.unbind(&binding);
        }
        self.vhosts.get_mut(&queue.definition.vhost)?.queues.remove(&queue.definition.name)?;
        let removed = queue.contents.clear();
        if queue.contents.has_condemned() {
            self.remains.insert(id, queue);
        }
        Some(removed)
    }

    fn unbind(&mut self, binding: &Binding) -> Option<()> {
        self.bound_by(binding.destination)?.remove(binding);
        self.exchanges.get_mut(&binding.source).map(|source| source.unbind(binding))
    }

    pub fn bound_by(&mut self, destination: Destination) -> Option<&mut BTreeSet<Binding>> {
        Some(match destination {
            Destination::Queue(id) => &mut self.queues.get_mut(&id)?.bound_by,
            Destination::Exchange(id) => &mut self.exchanges.get_mut(&id)?.bound_by,
        })
    }
}

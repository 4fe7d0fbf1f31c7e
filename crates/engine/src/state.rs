//! All that is declared, and the queues' contents. The live core and replay change it through `apply`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::accounts::{Permission, TopicPermission, User};
use crate::counts::Traffic;
use crate::definitions::{Binding, Cluster, Destination, Parameter, Role, VhostDefinition};
use crate::footprint::Footprint;
use crate::id_set::IdSet;
use crate::ids::{ExchangeId, Map, QueueId, VhostId, shrink};
use crate::name::Name;
use crate::policy::index::PolicyIndex;
use crate::policy::{Policy, PolicyKind};
use crate::queue::Queue;
use crate::record::Change;
use crate::routing::exchange::Exchange;

#[derive(Debug, Default)]
pub(crate) struct Vhost {
    pub definition: VhostDefinition,
    pub exchanges: Map<Name, ExchangeId>,
    pub queues: Map<Name, QueueId>,
    /// `amq.leveret.undelivered`, which is not among `queues`.
    pub undelivered: Option<QueueId>,
    pub permissions: BTreeMap<Name, Permission>,
    /// By user, then by exchange. No inner map is empty.
    pub topic_permissions: BTreeMap<Name, BTreeMap<Name, TopicPermission>>,
    pub policies: BTreeMap<(PolicyKind, Name), Policy>,
    /// Built when it is first needed after a change, so that an import builds it once.
    policy_index: OnceCell<PolicyIndex>,
    /// By component and name.
    pub parameters: BTreeMap<(String, String), Parameter>,
    pub connections: usize,
    /// What no open channel and no queue accounts for.
    pub past_traffic: Traffic,
}

impl Vhost {
    /// The policies that may match this name.
    pub fn policies_for(&self, name: &[u8]) -> Vec<&Policy> {
        if self.policies.is_empty() {
            return Vec::new();
        }
        let build = || PolicyIndex::new(self.policies.values().cloned().collect());
        self.policy_index.get_or_init(build).candidates(name)
    }

    fn policies_mut(&mut self) -> &mut BTreeMap<(PolicyKind, Name), Policy> {
        self.policy_index.take();
        &mut self.policies
    }
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub users: BTreeMap<Name, User>,
    pub vhost_names: BTreeMap<Name, VhostId>,
    pub vhosts: Map<VhostId, Vhost>,
    pub exchanges: Map<ExchangeId, Box<Exchange>>,
    pub queues: Map<QueueId, Box<Queue>>,
    /// Deleted queues that still have messages to see off.
    pub remains: Map<QueueId, Box<Queue>>,
    /// The highest id of any virtual host, exchange or queue.
    pub last_object: u64,
    pub last_sequence: u64,
    pub cluster: Cluster,
    pub global_parameters: BTreeMap<String, String>,
    /// Rises with each change to any permission.
    pub access_epoch: u64,
    /// How many virtual hosts have the firehose on.
    pub traced_vhosts: usize,
    /// Of all exchanges, queues and bindings.
    pub footprint: Footprint,
}

impl State {
    pub fn next_object(&self) -> u64 {
        self.last_object + 1
    }

    pub fn vhost_named(&self, name: &[u8]) -> Option<&Vhost> {
        self.vhosts.get(self.vhost_names.get(name)?)
    }

    fn vhost_mut(&mut self, name: &Name) -> Option<&mut Vhost> {
        self.vhosts.get_mut(self.vhost_names.get(name)?)
    }

    pub fn name_of(&self, destination: Destination) -> Option<Name> {
        Some(match destination {
            Destination::Queue(id) => self.queues.get(&id)?.definition.name.clone(),
            Destination::Exchange(id) => self.exchanges.get(&id)?.definition.name.clone(),
        })
    }

    /// The changes that rebuild all but the exchanges, queues and bindings.
    pub fn foundation(&self) -> Vec<Change> {
        let mut changes =
            vec![Change::SequenceReserved(self.last_sequence), Change::ClusterSet(self.cluster.clone())];
        let globals = self.global_parameters.clone().into_iter();
        changes.extend(globals.map(|(name, value)| Change::GlobalParameterSet(name, Some(value))));
        changes.extend(self.users.values().cloned().map(Change::UserSet));
        for vhost in self.vhosts.values() {
            changes.push(Change::VhostSet(vhost.definition.clone()));
            changes.extend(vhost.permissions.values().cloned().map(Change::PermissionSet));
            let topic_permissions = vhost.topic_permissions.values().flat_map(BTreeMap::values);
            changes.extend(topic_permissions.cloned().map(Change::TopicPermissionSet));
            changes.extend(vhost.policies.values().cloned().map(Change::PolicySet));
            changes.extend(vhost.parameters.values().cloned().map(Change::ParameterSet));
        }
        changes
    }

    /// A copy of all on which it depends whether a declaration is refused.
    pub fn outline(&self) -> Self {
        let mut changes = self.foundation();
        changes.retain(|change| !matches!(change, Change::PolicySet(_)));
        changes.extend(self.exchanges.values().map(|it| Change::ExchangeDeclared(it.definition.clone())));
        changes.extend(self.queues.values().map(|it| Change::QueueDeclared(it.definition.clone())));
        let mut outline = Self::default();
        for change in changes {
            outline.apply(change).expect("each thing comes after what it names");
        }
        outline
    }

    /// The size of all that `outline` has and this state lacks.
    pub fn missing_from(&self, outline: &Self) -> Footprint {
        let mut missing = Footprint::default();
        for (id, queue) in &outline.queues {
            if !self.queues.contains_key(id) {
                missing += Footprint::of_queue(&queue.definition);
            }
        }
        for (id, exchange) in &outline.exchanges {
            match self.exchanges.get(id) {
                None => missing += exchange.footprint(),
                Some(own) => {
                    let new = exchange.bindings().iter().filter(|it| !own.bindings().contains(it));
                    new.for_each(|binding| missing += Footprint::of_binding(binding));
                }
            }
        }
        missing
    }

    /// No record says that the last message has left a deleted queue, so a replay keeps such queues.
    pub fn forget_empty_remains(&mut self) {
        self.remains.retain(|_, queue| !queue.contents.leaving().is_empty());
    }

    /// A queue, or what remains of a deleted one.
    pub fn holder(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.queues.get_mut(&id).or_else(|| self.remains.get_mut(&id)).map(Box::as_mut)
    }

    /// Whether the change concerns only things that survive a restart.
    pub fn is_durable(&self, change: &Change) -> bool {
        match change {
            Change::ExchangeDeclared(definition) => definition.durable,
            Change::ExchangeDeleted(id) => self.exchanges[id].definition.durable,
            Change::QueueDeclared(definition) => definition.survives_restart(),
            Change::QueueDeleted(id)
            | Change::Purged(id, _)
            | Change::Abandoned(id, _)
            | Change::ErasSet(id, _)
            | Change::OverridesSet(id, _) => self.queues[id].definition.survives_restart(),
            Change::Bound(binding) | Change::Unbound(binding) => self.survives_restart(binding),
            _ => true,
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
                self.footprint += Footprint::of_exchange(&definition);
                self.exchanges.insert(definition.id, Box::new(Exchange::new(definition)));
            }
            Change::ExchangeDeleted(id) => self.delete_exchange(id)?,
            Change::QueueDeclared(definition) => {
                self.last_object = self.last_object.max(definition.id.0);
                match definition.role {
                    Role::Delays(exchange) => self.exchanges.get_mut(&exchange)?.holder = Some(definition.id),
                    Role::Undelivered => {
                        self.vhosts.get_mut(&definition.vhost)?.undelivered = Some(definition.id)
                    }
                    _ => drop(
                        self.vhosts
                            .get_mut(&definition.vhost)?
                            .queues
                            .insert(definition.name.clone(), definition.id),
                    ),
                }
                self.footprint += Footprint::of_queue(&definition);
                self.queues.insert(definition.id, Box::new(Queue::new(definition)));
            }
            Change::QueueDeleted(id) => return self.delete_queue(id),
            Change::Bound(binding) => {
                self.bound_by(binding.destination)?.insert(binding.clone());
                let destination = self.name_of(binding.destination)?;
                let footprint = Footprint::of_binding(&binding);
                if self.exchanges.get_mut(&binding.source)?.bind(binding, &destination) {
                    self.footprint += footprint;
                }
            }
            Change::Unbound(binding) => self.unbind(&binding)?,
            Change::Purged(id, spared) => return Some(self.queues.get_mut(&id)?.purge(spared)),
            Change::VhostDeleted(id) => return self.delete_vhost(id),
            Change::UserDeleted(name) => {
                self.users.remove(&name)?;
                for vhost in self.vhosts.values_mut() {
                    vhost.permissions.remove(&name);
                    vhost.topic_permissions.remove(&name);
                }
                self.access_epoch += 1;
            }
            Change::PermissionSet(permission) => {
                self.grants(&permission.vhost)?.permissions.insert(permission.user.clone(), permission);
            }
            Change::PermissionCleared { vhost, user } => drop(self.grants(&vhost)?.permissions.remove(&user)),
            Change::TopicPermissionSet(permission) => {
                let held = self.grants(&permission.vhost)?.topic_permissions.entry(permission.user.clone());
                held.or_default().insert(permission.exchange.clone(), permission);
            }
            Change::TopicPermissionCleared { vhost, user, exchange } => {
                let by_user = &mut self.grants(&vhost)?.topic_permissions;
                by_user.get_mut(&user)?.remove(&exchange);
                by_user.retain(|_, held| !held.is_empty());
            }
            Change::PolicySet(policy) => {
                self.vhost_mut(&policy.vhost)?
                    .policies_mut()
                    .insert((policy.kind, policy.name.clone()), policy);
            }
            Change::PolicyCleared { vhost, kind, name } => {
                self.vhost_mut(&vhost)?.policies_mut().remove(&(kind, name));
            }
            Change::ParameterSet(parameter) => {
                let key = (parameter.component.clone(), parameter.name.clone());
                self.vhost_mut(&parameter.vhost)?.parameters.insert(key, parameter);
            }
            Change::ParameterCleared { vhost, component, name } => {
                self.vhost_mut(&vhost)?.parameters.remove(&(component, name));
            }
            Change::GlobalParameterSet(name, Some(value)) => drop(self.global_parameters.insert(name, value)),
            Change::GlobalParameterSet(name, None) => drop(self.global_parameters.remove(&name)),
            Change::ClusterSet(cluster) => self.cluster = cluster,
            Change::Abandoned(id, are_kept) => self.queues.get_mut(&id)?.contents.abandon(are_kept),
            Change::ErasSet(id, eras) => self.queues.get_mut(&id)?.contents.eras = eras,
            Change::OverridesSet(id, overrides) => self.queues.get_mut(&id)?.definition.overrides = overrides,
        }
        Some(Vec::new())
    }

    fn set_vhost(&mut self, definition: VhostDefinition) {
        self.last_object = self.last_object.max(definition.id.0);
        self.vhost_names.insert(definition.name.clone(), definition.id);
        let current = &mut self.vhosts.entry(definition.id).or_default().definition;
        self.traced_vhosts =
            self.traced_vhosts + usize::from(definition.tracing) - usize::from(current.tracing);
        *current = definition;
    }

    /// The virtual host, in order to change its permissions.
    fn grants(&mut self, vhost: &Name) -> Option<&mut Vhost> {
        self.access_epoch += 1;
        self.vhost_mut(vhost)
    }

    fn delete_vhost(&mut self, id: VhostId) -> Option<Vec<IdSet>> {
        let Vhost { definition, exchanges, undelivered, .. } =
            self.vhosts.remove(&id).filter(|it| it.queues.is_empty())?;
        self.vhost_names.remove(&definition.name);
        self.traced_vhosts -= usize::from(definition.tracing);
        for exchange in exchanges.values().filter_map(|id| self.exchanges.remove(id)) {
            self.footprint -= exchange.footprint();
        }
        let undelivered = undelivered.and_then(|id| self.queues.remove(&id));
        undelivered.iter().for_each(|queue| self.footprint -= Footprint::of_queue(&queue.definition));
        let remains =
            self.remains.extract_if(|_, queue| queue.definition.vhost == id).map(|(_, queue)| queue);
        let last = remains.chain(undelivered);
        Some(last.flat_map(|queue| queue.contents.id_sets().cloned().collect::<Vec<_>>()).collect())
    }

    fn delete_exchange(&mut self, id: ExchangeId) -> Option<()> {
        let exchange = self.exchanges.get(&id)?;
        for binding in exchange.bindings() | &exchange.bound_by {
            self.unbind(&binding)?;
        }
        let definition = self.exchanges.remove(&id)?.definition;
        self.footprint -= Footprint::of_exchange(&definition);
        let names = &mut self.vhosts.get_mut(&definition.vhost)?.exchanges;
        names.remove(&definition.name).map(|_| shrink(names))
    }

    fn delete_queue(&mut self, id: QueueId) -> Option<Vec<IdSet>> {
        let mut queue = self.queues.remove(&id)?;
        for binding in std::mem::take(&mut queue.bound_by) {
            self.unbind_source(&binding)?;
        }
        self.footprint -= Footprint::of_queue(&queue.definition);
        match queue.definition.role {
            Role::Delays(exchange) => self.exchanges.get_mut(&exchange)?.holder = None,
            Role::Undelivered => self.vhosts.get_mut(&queue.definition.vhost)?.undelivered = None,
            _ => drop(self.vhosts.get_mut(&queue.definition.vhost)?.queues.remove(&queue.definition.name)?),
        }
        shrink(&mut self.vhosts.get_mut(&queue.definition.vhost)?.queues);
        queue.groups = None;
        let removed = queue.contents.clear();
        if !queue.contents.leaving().is_empty() {
            self.remains.insert(id, queue);
        }
        Some(removed)
    }

    fn unbind(&mut self, binding: &Binding) -> Option<()> {
        self.bound_by(binding.destination)?.remove(binding);
        self.unbind_source(binding)
    }

    fn unbind_source(&mut self, binding: &Binding) -> Option<()> {
        if self.exchanges.get_mut(&binding.source)?.unbind(binding) {
            self.footprint -= Footprint::of_binding(binding);
        }
        Some(())
    }

    pub fn bound_by(&mut self, destination: Destination) -> Option<&mut BTreeSet<Binding>> {
        Some(match destination {
            Destination::Queue(id) => &mut self.queues.get_mut(&id)?.bound_by,
            Destination::Exchange(id) => &mut self.exchanges.get_mut(&id)?.bound_by,
        })
    }
}

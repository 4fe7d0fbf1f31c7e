//! One virtual host: the names in it, and its permissions, policies and parameters.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use leveret_model::{
    DestinationKind, Error, ExchangeDefinition, ExchangeId, Map, Name, Parameter, Permission, Policy,
    PolicyKind, QueueDefinition, QueueId, Role, TopicPermission, VhostDefinition, VhostId, shrink,
};

use super::policy::index::PolicyIndex;
use super::resource::Resource;
use crate::journal::record::Change;

#[derive(Debug, Default)]
pub(crate) struct Vhost {
    definition: VhostDefinition,
    exchanges: Map<Name, ExchangeId>,
    queues: Map<Name, QueueId>,
    /// `amq.leveret.undelivered`, which is not among `queues`.
    undelivered: Option<QueueId>,
    permissions: BTreeMap<Name, Permission>,
    /// By user, then by exchange. No inner map is empty.
    topic_permissions: BTreeMap<Name, BTreeMap<Name, TopicPermission>>,
    policies: BTreeMap<(PolicyKind, Name), Policy>,
    /// Built when it is first needed after a change, so that an import builds it once.
    policy_index: OnceCell<PolicyIndex>,
    /// By component and name.
    parameters: BTreeMap<(String, String), Parameter>,
}

impl Vhost {
    pub fn definition(&self) -> &VhostDefinition {
        &self.definition
    }

    pub fn id(&self) -> VhostId {
        self.definition.id
    }

    pub fn name(&self) -> &Name {
        &self.definition.name
    }

    pub fn exchanges(&self) -> &Map<Name, ExchangeId> {
        &self.exchanges
    }

    pub fn queues(&self) -> &Map<Name, QueueId> {
        &self.queues
    }

    #[inline]
    pub fn exchange(&self, name: &[u8]) -> Option<ExchangeId> {
        self.exchanges.get(name).copied()
    }

    #[inline]
    pub fn queue(&self, name: &[u8]) -> Option<QueueId> {
        self.queues.get(name).copied()
    }

    pub fn existing_exchange(&self, name: &[u8]) -> Result<ExchangeId, Error> {
        self.exchange(name).ok_or_else(|| self.exchange_resource(name).not_found())
    }

    /// `None` only until a start has declared it, for data that an older version wrote.
    pub fn undelivered(&self) -> Option<QueueId> {
        self.undelivered
    }

    pub fn queue_resource<'a>(&'a self, name: &'a [u8]) -> Resource<'a> {
        Resource::new(DestinationKind::Queue, name, self.name())
    }

    pub fn exchange_resource<'a>(&'a self, name: &'a [u8]) -> Resource<'a> {
        Resource::new(DestinationKind::Exchange, name, self.name())
    }

    /// By user.
    pub fn permissions(&self) -> &BTreeMap<Name, Permission> {
        &self.permissions
    }

    /// By user, then by exchange.
    pub fn topic_permissions(&self) -> &BTreeMap<Name, BTreeMap<Name, TopicPermission>> {
        &self.topic_permissions
    }

    pub fn policies(&self) -> &BTreeMap<(PolicyKind, Name), Policy> {
        &self.policies
    }

    /// The policies that may match this name.
    pub fn policies_for(&self, name: &[u8]) -> Vec<&Policy> {
        if self.policies.is_empty() {
            return Vec::new();
        }
        let build = || PolicyIndex::new(self.policies.values().cloned().collect());
        self.policy_index.get_or_init(build).candidates(name)
    }

    /// By component and name.
    pub fn parameters(&self) -> &BTreeMap<(String, String), Parameter> {
        &self.parameters
    }

    pub fn add_exchange(&mut self, exchange: &ExchangeDefinition) {
        self.exchanges.insert(exchange.name.clone(), exchange.id);
    }

    pub fn remove_exchange(&mut self, name: &[u8]) {
        self.exchanges.remove(name);
        shrink(&mut self.exchanges);
    }

    pub fn add_queue(&mut self, queue: &QueueDefinition) {
        match queue.role {
            Role::Delays(_) => {}
            Role::Undelivered => self.undelivered = Some(queue.id),
            _ => drop(self.queues.insert(queue.name.clone(), queue.id)),
        }
    }

    pub fn remove_queue(&mut self, queue: &QueueDefinition) {
        match queue.role {
            Role::Delays(_) => {}
            Role::Undelivered => self.undelivered = None,
            _ => drop(self.queues.remove(&queue.name)),
        }
        shrink(&mut self.queues);
    }

    /// A deleted one keeps only its queues and exchanges. Records find the rest by the name that it has lost.
    pub(super) fn redefine(&mut self, definition: VhostDefinition) {
        if definition.is_deleted {
            (self.permissions, self.topic_permissions, self.policies, self.parameters) = Default::default();
            self.policy_index.take();
        }
        self.definition = definition;
    }

    pub(super) fn forget_user(&mut self, user: &Name) {
        self.permissions.remove(user);
        self.topic_permissions.remove(user);
    }

    pub(super) fn add_as_changes(&self, changes: &mut Vec<Change>) {
        changes.push(Change::VhostSet(self.definition.clone()));
        changes.extend(self.permissions.values().cloned().map(Change::PermissionSet));
        let topic_permissions = self.topic_permissions.values().flat_map(BTreeMap::values);
        changes.extend(topic_permissions.cloned().map(Change::TopicPermissionSet));
        changes.extend(self.policies.values().cloned().map(Change::PolicySet));
        changes.extend(self.parameters.values().cloned().map(Change::ParameterSet));
    }

    pub(super) fn apply(&mut self, change: Change) -> Option<()> {
        match change {
            Change::PermissionSet(new) => drop(self.permissions.insert(new.user.clone(), new)),
            Change::PermissionCleared { user, .. } => drop(self.permissions.remove(&user)),
            Change::TopicPermissionSet(new) => {
                self.topic_permissions.entry(new.user.clone()).or_default().insert(new.exchange.clone(), new);
            }
            Change::TopicPermissionCleared { user, exchange, .. } => {
                self.topic_permissions.get_mut(&user)?.remove(&exchange);
                self.topic_permissions.retain(|_, by_exchange| !by_exchange.is_empty());
            }
            Change::PolicySet(policy) => {
                self.policies.insert((policy.kind, policy.name.clone()), policy);
                self.policy_index.take();
            }
            Change::PolicyCleared { kind, name, .. } => {
                self.policies.remove(&(kind, name));
                self.policy_index.take();
            }
            Change::ParameterSet(new) => {
                self.parameters.insert((new.component.clone(), new.name.clone()), new);
            }
            Change::ParameterCleared { component, name, .. } => {
                drop(self.parameters.remove(&(component, name)))
            }
            _ => return None,
        }
        Some(())
    }
}

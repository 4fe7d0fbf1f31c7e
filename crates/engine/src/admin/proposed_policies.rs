//! Several new and changed policies at once, as an import has them.

use std::collections::BTreeMap;

use leveret_model::{Map, Name, Policy, PolicyKind, VhostId};

use crate::catalog::policy::PoliciesInForce;
use crate::catalog::policy::index::PolicyIndex;
use crate::catalog::vhost::Vhost;
use crate::catalog::{Catalog, policy};
use crate::queue::Queue;

/// Those of one virtual host.
pub(super) struct ProposedPolicies {
    pub by_name: BTreeMap<(PolicyKind, Name), Policy>,
    index: PolicyIndex,
}

impl ProposedPolicies {
    /// For the virtual hosts that exist. An invalid policy is left out, and gets its own refusal when it is set.
    pub fn by_vhost(catalog: &Catalog, policies: &[Policy]) -> Map<VhostId, Self> {
        let mut by_vhost: Map<_, BTreeMap<_, _>> = Map::default();
        for policy in policies.iter().filter(|it| policy::check(it.definition.table(), |_| true).is_ok()) {
            if let Some(vhost) = catalog.vhost_named(&policy.vhost) {
                let name = (policy.kind, policy.name.clone());
                by_vhost.entry(vhost.id()).or_default().insert(name, policy.clone());
            }
        }
        let indexed = |by_name: BTreeMap<_, Policy>| Self {
            index: PolicyIndex::new(by_name.values().cloned().collect()),
            by_name,
        };
        by_vhost.into_iter().map(|(id, by_name)| (id, indexed(by_name))).collect()
    }

    /// The policies that may match this name once the proposed ones are set.
    pub fn policies_for<'a>(&'a self, vhost: &'a Vhost, name: &[u8]) -> Vec<&'a Policy> {
        let mut policies = vhost.policies_for(name);
        policies.retain(|it| !self.by_name.contains_key(&(it.kind, it.name.clone())));
        policies.extend(self.index.candidates(name));
        policies
    }

    /// What would then be in force for the queue.
    pub fn policies_of(&self, catalog: &Catalog, queue: &Queue) -> Option<Box<PoliciesInForce>> {
        let (policies, definition) =
            (self.policies_for(&catalog[queue.vhost()], queue.name()), queue.definition());
        PoliciesInForce::of_queue(policies.into_iter(), definition, &definition.overrides)
    }
}

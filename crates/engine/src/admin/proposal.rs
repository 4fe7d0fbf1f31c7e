//! A policy as it would be, or its removal.

use leveret_model::{Error, Name, Policy, PolicyKind, Role};

use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::catalog::resource::check_name;
use crate::catalog::vhost::Vhost;
use crate::catalog::{Catalog, policy};
use crate::queue::Queue;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub(crate) kind: PolicyKind,
    pub(crate) vhost: Name,
    pub(crate) name: Name,
    pub(crate) policy: Option<Policy>,
}

impl Proposal {
    pub(crate) fn to_put(policy: Policy) -> Result<Self, Error> {
        policy::check(policy.definition.table(), |_| false)?;
        check_name("policy", &policy.name)?;
        let (kind, vhost, name) = (policy.kind, policy.vhost.clone(), policy.name.clone());
        Ok(Self { kind, vhost, name, policy: Some(policy) })
    }

    pub(crate) fn to_delete(
        catalog: &Catalog,
        kind: PolicyKind,
        vhost: &str,
        name: &str,
    ) -> Result<Self, Error> {
        let exists = catalog.existing_vhost(vhost)?.policies().contains_key(&(kind, name.into()));
        let proposal = Self { kind, vhost: vhost.into(), name: name.into(), policy: None };
        exists.then_some(proposal).ok_or_else(|| Error::missing("policy", name.as_bytes()))
    }

    pub(crate) fn applied_to<'a>(
        &'a self,
        vhost: &'a Vhost,
        name: &[u8],
    ) -> impl Iterator<Item = &'a Policy> + Clone + use<'a> {
        let present = vhost.policies_for(name).into_iter();
        present.filter(|it| (it.kind, &it.name) != (self.kind, &self.name)).chain(&self.policy)
    }

    pub(crate) fn holder(&self, policies: Option<&PoliciesInForce>) -> Option<Name> {
        policies?.name_of(self.kind).cloned()
    }

    pub(crate) fn matches(&self, subject: Subject, name: &[u8]) -> bool {
        self.policy.as_ref().is_some_and(|policy| subject.is_matched_by(policy, name))
    }

    /// Whether it matches the queue, or the policy governs that now.
    pub(crate) fn concerns(&self, queue: &Queue) -> bool {
        let definition = queue.definition();
        definition.role == Role::Ordinary
            && (self.holder(queue.policies()).as_ref() == Some(&self.name)
                || self.matches(Subject::Queue(definition.kind), &definition.name))
    }

    /// What would then be in force for the queue.
    pub(crate) fn policies_of(&self, catalog: &Catalog, queue: &Queue) -> Option<Box<PoliciesInForce>> {
        let (policies, definition) =
            (self.applied_to(&catalog[queue.vhost()], queue.name()), queue.definition());
        PoliciesInForce::of_queue(policies, definition, &definition.overrides)
    }
}

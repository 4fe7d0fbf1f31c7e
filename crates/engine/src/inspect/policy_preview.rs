//! What a change to a policy or to a queue's overrides would do, before it is made.

use leveret_model::{Arguments, Name, Policy, PolicyKind};

use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::catalog::vhost::Vhost;

/// A policy as it would be, or its removal.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub(super) kind: PolicyKind,
    pub(super) name: Name,
    pub(super) policy: Option<Policy>,
}

impl Proposal {
    pub(super) fn applied_to<'a>(
        &'a self,
        vhost: &'a Vhost,
        name: &[u8],
    ) -> impl Iterator<Item = &'a Policy> + Clone + use<'a> {
        let present = vhost.policies_for(name).into_iter();
        present.filter(|it| (it.kind, &it.name) != (self.kind, &self.name)).chain(&self.policy)
    }

    pub(super) fn holder(&self, policies: Option<&PoliciesInForce>) -> Option<Name> {
        policies?.name_of(self.kind).cloned()
    }

    pub(super) fn matches(&self, subject: Subject, name: &[u8]) -> bool {
        self.policy.as_ref().is_some_and(|policy| subject.is_matched_by(policy, name))
    }
}

/// The settings in force, by policy key.
#[derive(Clone, Debug)]
pub struct PolicyPreview {
    pub before: Arguments,
    pub after: Arguments,
    /// At most so many would leave the queue at once, or with the queue once it expires.
    pub messages_at_risk: u64,
}

/// For a queue or an exchange that a proposal matches, or that the policy governs now.
#[derive(Clone, Debug)]
pub struct Effect {
    pub name: Name,
    /// Of the proposal's kind.
    pub policy_before: Option<Name>,
    pub policy_after: Option<Name>,
    pub preview: PolicyPreview,
}

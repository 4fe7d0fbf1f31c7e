//! Setting or deleting one policy.

use leveret_model::{Answer, Error, Name, Policy, PolicyKind, Put, VhostId};

use super::apply_policies::ApplyPolicies;
use super::policy_losses::LossCheck;
use super::slice::{Slice, Step};
use crate::catalog::policy;
use crate::catalog::resource::check_name;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;

/// Journals the policy. An `ApplyPolicies` must follow, unless the virtual host has no queue yet.
pub(super) fn store_policy(
    state: &mut State,
    cx: &mut Context,
    policy: &Policy,
) -> Result<(VhostId, Put), Error> {
    check_name("policy", &policy.name)?;
    let vhost = state.catalog.existing_vhost(&*policy.vhost)?;
    let (id, existed) = (vhost.id(), vhost.policies().contains_key(&(policy.kind, policy.name.clone())));
    state.commit(cx, Change::PolicySet(policy.clone()));
    Ok((id, Put::given(existed)))
}

pub(super) enum PolicyChange {
    Checking(Policy, LossCheck),
    Applying(Option<Put>, ApplyPolicies),
}

impl PolicyChange {
    pub fn put(state: &State, policy: Policy, is_forced: bool) -> Result<Self, Error> {
        policy::check(policy.definition.table(), |_| false)?;
        let check =
            LossCheck::new(&state.catalog, if is_forced { &[] } else { std::slice::from_ref(&policy) });
        Ok(Self::Checking(policy, check))
    }

    pub fn delete(
        state: &mut State,
        cx: &mut Context,
        kind: PolicyKind,
        vhost: &str,
        name: &str,
    ) -> Result<Self, Error> {
        let (found, name) = (state.catalog.existing_vhost(vhost)?, Name::from(name));
        if !found.policies().contains_key(&(kind, name.clone())) {
            return Err(Error::missing("policy", &name));
        }
        let apply = ApplyPolicies::after_change(state, found.id(), kind, name.clone());
        state.commit(cx, Change::PolicyCleared { vhost: vhost.into(), kind, name });
        Ok(Self::Applying(None, apply))
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> Result<Step<Answer>, Error> {
        match self {
            Self::Checking(policy, check) => {
                if check.step(state, &cx.meter, slice)? != Step::Done(()) {
                    return Ok(Step::Continue);
                }
                let (vhost, put) = store_policy(state, cx, policy)?;
                *self = Self::Applying(
                    Some(put),
                    ApplyPolicies::after_change(state, vhost, policy.kind, policy.name.clone()),
                );
                self.step(clients, state, cx, slice)
            }
            Self::Applying(put, apply) => {
                Ok(apply.step(clients, state, cx, slice).map(|()| put.map_or(Answer::Done, Answer::Put)))
            }
        }
    }
}

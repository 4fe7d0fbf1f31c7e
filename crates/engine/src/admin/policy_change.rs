//! Setting or deleting one policy.

use leveret_model::{Answer, Error, Policy, Put, VhostId};

use super::apply_policies::ApplyPolicies;
use super::policy_losses::LossCheck;
use super::proposal::Proposal;
use super::risk_check::RiskCheck;
use super::slice::{Slice, Step};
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
    Checking(Proposal, LossCheck, Option<RiskCheck>),
    Applying(Option<Put>, ApplyPolicies),
}

impl PolicyChange {
    pub fn new(
        state: &State,
        proposal: Proposal,
        is_forced: bool,
        max_messages: Option<u64>,
    ) -> Result<Self, Error> {
        let vhost = state.catalog.existing_vhost(&*proposal.vhost)?;
        let losses = LossCheck::new(&state.catalog, if is_forced { &[] } else { proposal.policy.as_slice() });
        let risks = max_messages.map(|most| RiskCheck::new(most, [vhost]));
        Ok(Self::Checking(proposal, losses, risks))
    }

    fn commit(state: &mut State, cx: &mut Context, proposal: &Proposal) -> Result<Self, Error> {
        let Proposal { kind, vhost, name, policy } = proposal.clone();
        let id = state.catalog.existing_vhost(&*vhost)?.id();
        let put = policy.map(|policy| store_policy(state, cx, &policy)).transpose()?.map(|(_, put)| put);
        if put.is_none() {
            state.commit(cx, Change::PolicyCleared { vhost, kind, name: name.clone() });
        }
        Ok(Self::Applying(put, ApplyPolicies::after_change(state, id, kind, name)))
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> Result<Step<Answer>, Error> {
        match self {
            Self::Checking(proposal, losses, risks) => {
                if losses.step(state, &cx.meter, slice)? != Step::Done(()) {
                    return Ok(Step::Continue);
                }
                if let Some(risks) = risks
                    && risks.step(state, cx, slice, |queue| proposal.policies_of(&state.catalog, queue))?
                        != Step::Done(())
                {
                    return Ok(Step::Continue);
                }
                *self = Self::commit(state, cx, proposal)?;
                self.step(clients, state, cx, slice)
            }
            Self::Applying(put, apply) => {
                Ok(apply.step(clients, state, cx, slice).map(|()| put.map_or(Answer::Done, Answer::Put)))
            }
        }
    }
}

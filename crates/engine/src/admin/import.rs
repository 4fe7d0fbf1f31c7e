//! Importing definitions, wholly or not at all, in slices.
//!
//! A dry run on a copy finds every error first. An import of one slice is then applied within one batch. A larger
//! one is journalled whole before its first step is taken, so that a start can finish it. Clients go on meanwhile,
//! and may see a part of it.

use std::collections::{BTreeSet, VecDeque};

use leveret_model::{Definitions, Error, ImportOutcome, Map, QueueId, Set, VhostId};

use super::apply_policies::ApplyPolicies;
use super::dry_run::DryRun;
use super::import_remarks::remarks_on;
use super::import_step::ImportProgress;
use super::policy_losses::LossCheck;
use super::proposed_policies::ProposedPolicies;
use super::risk_check::RiskCheck;
use super::slice::{Slice, Step};
use crate::journal::import_step::ImportStep;
use crate::journal::record::Change;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;

enum Phase {
    CheckingLosses(LossCheck),
    DryRun,
    CheckingRisks(VecDeque<Vec<ImportStep>>),
    Staging(VecDeque<Vec<ImportStep>>),
    Applying,
    ApplyingPolicies(ApplyPolicies),
    /// With the queues that are still to be looked at, and those that have lost their dead-letter exchange.
    Remarking(VecDeque<QueueId>, Set<QueueId>),
}

pub(super) struct Import {
    phase: Phase,
    /// It is kept to the end, as it is slow to drop.
    dry_run: DryRun,
    ends_after_dry_run: bool,
    risks: Option<(RiskCheck, Map<VhostId, ProposedPolicies>)>,
    progress: ImportProgress,
    policy_remarks: BTreeSet<String>,
}

impl Import {
    pub fn new(state: &State, cx: &mut Context, definitions: Definitions, max_messages: Option<u64>) -> Self {
        let check =
            LossCheck::new(&state.catalog, if definitions.is_forced { &[] } else { &definitions.policies });
        let risks = max_messages.map(|most| {
            let proposed = ProposedPolicies::by_vhost(&state.catalog, &definitions.policies);
            let vhosts = state.catalog.vhosts_within(None).filter(|it| proposed.contains_key(&it.id()));
            (RiskCheck::new(most, vhosts), proposed)
        });
        Self {
            risks,
            ends_after_dry_run: definitions.is_dry_run,
            phase: Phase::CheckingLosses(check),
            dry_run: DryRun::new(state, cx, definitions),
            progress: ImportProgress::default(),
            policy_remarks: BTreeSet::new(),
        }
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> Result<Step<ImportOutcome>, Error> {
        self.phase = match &mut self.phase {
            Phase::CheckingLosses(check) => match check.step(state, &cx.meter, slice)? {
                Step::Done(()) => Phase::DryRun,
                _ => return Ok(Step::Continue),
            },
            Phase::DryRun => match self.dry_run.step(state, cx, slice)? {
                Step::Done(steps) => Phase::CheckingRisks(steps),
                _ => return Ok(Step::Continue),
            },
            Phase::CheckingRisks(steps) => {
                if let Some((risks, proposed)) = &mut self.risks {
                    let policies_of =
                        |queue: &Queue| proposed[&queue.vhost()].policies_of(&state.catalog, queue);
                    if risks.step(state, cx, slice, policies_of)? != Step::Done(()) {
                        return Ok(Step::Continue);
                    }
                }
                if self.ends_after_dry_run {
                    return Ok(Step::Done(self.dry_run.take_outcome()));
                } else if steps.len() > 1 {
                    Phase::Staging(std::mem::take(steps))
                } else {
                    steps
                        .iter()
                        .flatten()
                        .for_each(|step| take(&mut self.progress, clients, state, cx, step));
                    Phase::Applying
                }
            }
            Phase::Staging(_) | Phase::Applying if cx.storage.journal.is_half_behind() => {
                return Ok(Step::Wait);
            }
            Phase::Staging(steps) => match steps.pop_front() {
                Some(steps) => {
                    state.commit(cx, Change::ImportStaged(steps));
                    return Ok(Step::Continue);
                }
                None => Phase::Applying,
            },
            Phase::Applying if state.import().steps().is_empty() => {
                Phase::ApplyingPolicies(ApplyPolicies::to_vhosts(state, &self.progress.vhosts_with_policies))
            }
            Phase::Applying => {
                take_staged(&mut self.progress, clients, state, cx, slice);
                return Ok(Step::Continue);
            }
            Phase::ApplyingPolicies(apply) => {
                if apply.step(clients, state, cx, slice) != Step::Done(()) {
                    return Ok(Step::Continue);
                }
                let vhosts = self.progress.vhosts_with_policies.union(&self.progress.vhosts_with_queues);
                let queues = vhosts.flat_map(|&id| state.catalog[id].queues().values().copied()).collect();
                Phase::Remarking(queues, std::mem::take(&mut apply.without_dead_letter_exchange))
            }
            Phase::Remarking(queues, losers) => {
                while let Some(id) = slice.next(&cx.meter, queues) {
                    let Some(queue) = state.queues.get(id) else { continue };
                    self.policy_remarks.extend(remarks_on(state.vhost_of(id), queue, losers.contains(&id)));
                }
                if !queues.is_empty() {
                    return Ok(Step::Continue);
                }
                self.progress.outcome.remarks.extend(std::mem::take(&mut self.policy_remarks));
                return Ok(Step::Done(std::mem::take(&mut self.progress.outcome)));
            }
        };
        self.step(clients, state, cx, slice)
    }
}

/// The step has passed the dry run. It can still fail for what a client has done since, such as declaring an
/// exchange anew with a type that refuses a binding. That is as if the client had come after the import.
fn take(
    progress: &mut ImportProgress,
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    step: &ImportStep,
) {
    if let Err(error) = progress.take(clients, state, cx, step) {
        progress.outcome.skipped.push(error.reason);
    }
}

/// Takes one slice of the staged steps, and says so in the same batch.
pub(super) fn take_staged(
    progress: &mut ImportProgress,
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    slice: &mut Slice,
) {
    let mut taken = 0;
    while let Some(step) = state.import().steps().get(taken).filter(|_| slice.admits(&cx.meter)).cloned() {
        take(progress, clients, state, cx, &step);
        taken += 1;
    }
    state.commit(cx, Change::ImportAdvanced(taken as u64));
}

//! What a publish or a change of settings would do, without making it.

use std::collections::BTreeSet;

use leveret_model::{Actor, Arguments, Error, ExchangeId, Name, Policy, PolicyKind, Properties, QueueId};

use super::policy_preview::{Effect, OverridesPreview, SettingsChange};
use super::queue_settings::Effective;
use super::route_preview;
use super::route_preview::RoutePreview;
use crate::admin::proposal::Proposal;
use crate::admin::risk::{self, ProposedRules, Risk};
use crate::catalog::arguments::exchange::EXCHANGE_ARGUMENTS;
use crate::catalog::policy;
use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::catalog::resource::check_short;
use crate::enqueue::{fallback, likely_targets};
use crate::queue::Queue;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::policies;

/// A proposed policy is made once, and then tried on each queue and exchange, a slice at a time.
#[derive(Clone, Copy)]
pub struct PreviewReader<'a> {
    state: &'a State,
    cx: &'a Context,
}

impl<'a> PreviewReader<'a> {
    pub(crate) fn new(state: &'a State, cx: &'a Context) -> Self {
        Self { state, cx }
    }

    /// Where a message with this routing key and these properties would go.
    pub fn route(
        self,
        vhost: &str,
        exchange: &str,
        routing_key: &str,
        properties: Properties<'_>,
    ) -> Result<RoutePreview, Error> {
        check_short("routing key", routing_key.as_bytes())?;
        let first = self.state.catalog.existing_vhost(vhost)?.existing_exchange(exchange.as_bytes())?;
        route_preview::of_message(self.state, self.cx, first, routing_key.as_bytes(), properties)
    }

    /// The exchange that the queue's dead letters go to, and the routing key that they are given.
    pub fn dead_letter_route(self, id: QueueId) -> Option<(Name, Option<Name>)> {
        let target = self.state.queues.get(id)?.rules().dead_letters.as_ref()?;
        Some((target.exchange.clone(), target.routing_key.clone()))
    }

    /// The queue's `.dead` queue, if that exists and may get its dead letters.
    pub fn existing_fallback(self, id: QueueId) -> Option<Name> {
        let queue = self.state.queues.get(id)?;
        let may_use = queue.rules().is_guarded()
            || queue.consumers().has_webhook()
            || queue.counts().guarantees.sent_to_fallback > 0;
        fallback::name_for(self.state, id)
            .filter(|name| may_use && self.state.vhost_of(id).queue(name).is_some())
    }

    /// Where the queue's dead letters are likely to be.
    pub fn dead_letter_queues(self, id: QueueId) -> BTreeSet<Name> {
        let Some(queue) = self.state.queues.get(id) else { return BTreeSet::new() };
        let targets = likely_targets::of_dead_letters(self.state, self.cx, id, queue.rules()).into_iter();
        targets.map(|it| self.state.queues[it].name().clone()).chain(self.existing_fallback(id)).collect()
    }

    /// Refuses what `Command::PutPolicy` would.
    pub fn propose_policy(self, policy: Policy) -> Result<Proposal, Error> {
        Proposal::to_put(policy)
    }

    pub fn propose_removal(self, kind: PolicyKind, vhost: &str, name: &str) -> Result<Proposal, Error> {
        Proposal::to_delete(&self.state.catalog, kind, vhost, name)
    }

    pub fn effect_on_queue(self, proposal: &Proposal, id: QueueId) -> Option<Effect> {
        let queue = self.state.queues.get(id).filter(|queue| proposal.concerns(queue))?;
        let after = proposal.policies_of(&self.state.catalog, queue);
        Some(Effect {
            name: queue.name().clone(),
            policy_before: proposal.holder(queue.policies()),
            policy_after: proposal.holder(after.as_deref()),
            settings: self.compare(queue, after.as_deref()),
            rules: Some(ProposedRules::new(self.state, self.cx, queue, after.as_deref())),
        })
    }

    /// What it would cost if all these queues got their new rules now.
    pub fn risks(self, proposed: &[ProposedRules]) -> Vec<Risk> {
        risk::assess(self.state, self.cx, proposed)
    }

    pub fn effect_on_exchange(self, proposal: &Proposal, id: ExchangeId) -> Option<Effect> {
        let definition = self.state.exchanges.get(id)?.definition();
        let (name, vhost) = (&definition.name, definition.vhost);
        let before =
            PoliciesInForce::of_exchange(self.state.catalog[vhost].policies_for(name).into_iter(), name);
        let after = PoliciesInForce::of_exchange(proposal.applied_to(&self.state.catalog[vhost], name), name);
        let [policy_before, policy_after] = [&before, &after].map(|it| proposal.holder(it.as_deref()));
        let is_matched = policy_after.is_some() && proposal.matches(Subject::Exchange, name);
        let [before, after] = [before, after].map(|policies| {
            let known = EXCHANGE_ARGUMENTS;
            let arguments =
                policy::effective_arguments(Subject::Exchange, &definition.arguments, policies.as_deref());
            policy::by_key(known, arguments.as_table()).as_table().into()
        });
        (is_matched || policy_before.as_ref() == Some(&proposal.name)).then(|| Effect {
            name: name.clone(),
            policy_before,
            policy_after,
            settings: SettingsChange { before, after },
            rules: None,
        })
    }

    /// Refuses what `Command::SetOverrides` would.
    pub fn preview_overrides(
        self,
        actor: &Actor,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<OverridesPreview, Error> {
        let caller = Caller::of(&self.state.catalog, actor, vhost)?;
        let id = policies::check_overrides(self.state, &caller, queue, overrides)?;
        let (queue, after) = (&self.state.queues[id], policies::with_overrides(self.state, id, overrides));
        Ok(OverridesPreview {
            settings: self.compare(queue, after.as_deref()),
            risks: self.risks(&[ProposedRules::new(self.state, self.cx, queue, after.as_deref())]),
        })
    }

    fn compare(self, queue: &Queue, policies: Option<&PoliciesInForce>) -> SettingsChange {
        let [before, after] = [queue.policies(), policies]
            .map(|it| Effective::under(queue, it, &self.cx.settings).in_force.as_table().into());
        SettingsChange { before, after }
    }
}

//! What a publish or a change of settings would do, without making it.

use std::collections::BTreeSet;

use leveret_model::{
    Actor, Arguments, Error, ExchangeId, MessageState, Name, Policy, PolicyKind, Properties, QueueId, Role,
};

use super::policy_preview::{Effect, PolicyPreview, Proposal};
use super::queue_settings::Effective;
use super::route_preview;
use super::route_preview::RoutePreview;
use crate::catalog::arguments::exchange::EXCHANGE_ARGUMENTS;
use crate::catalog::policy;
use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::catalog::resource::{check_name, check_short};
use crate::enqueue::fallback;
use crate::queue::Queue;
use crate::queue::rules::{Overflow, Rules};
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
        let mut found = route_preview::of_dead_letters(self.state, self.cx, id).unwrap_or_default();
        found.extend(self.existing_fallback(id));
        found
    }

    /// Refuses what `Command::PutPolicy` would.
    pub fn propose_policy(self, policy: Policy) -> Result<Proposal, Error> {
        policy::check(policy.definition.table(), |_| false)?;
        check_name("policy", &policy.name)?;
        Ok(Proposal { kind: policy.kind, name: policy.name.clone(), policy: Some(policy) })
    }

    pub fn propose_removal(self, kind: PolicyKind, vhost: &str, name: &str) -> Result<Proposal, Error> {
        let exists = self
            .state
            .catalog
            .existing_vhost(vhost.as_bytes())?
            .policies()
            .contains_key(&(kind, name.into()));
        let proposal = Proposal { kind, name: name.into(), policy: None };
        exists.then_some(proposal).ok_or_else(|| Error::missing("policy", name.as_bytes()))
    }

    pub fn effect_on_queue(self, proposal: &Proposal, id: QueueId) -> Option<Effect> {
        let queue = self.state.queues.get(id).filter(|queue| queue.definition().role == Role::Ordinary)?;
        let (definition, policy_before) = (queue.definition(), proposal.holder(queue.policies()));
        if policy_before.as_ref() != Some(&proposal.name)
            && !proposal.matches(Subject::Queue(definition.kind), &definition.name)
        {
            return None;
        }
        let policies = proposal.applied_to(&self.state.catalog[definition.vhost], &definition.name);
        let after = PoliciesInForce::of_queue(policies, definition, &definition.overrides);
        Some(Effect {
            name: definition.name.clone(),
            policy_before,
            policy_after: proposal.holder(after.as_deref()),
            preview: self.compare(queue, after.as_deref()),
        })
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
            preview: PolicyPreview { before, after, messages_at_risk: 0 },
        })
    }

    /// Refuses what `Command::SetOverrides` would.
    pub fn preview_overrides(
        self,
        actor: &Actor,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<PolicyPreview, Error> {
        let caller = Caller::of(&self.state.catalog, actor, vhost)?;
        let queue = &self.state.queues[policies::check_overrides(self.state, &caller, queue, overrides)?];
        let policies =
            self.state.catalog[queue.definition().vhost].policies_for(&queue.definition().name).into_iter();
        Ok(self.compare(queue, PoliciesInForce::of_queue(policies, queue.definition(), overrides).as_deref()))
    }

    fn compare(self, queue: &Queue, policies: Option<&PoliciesInForce>) -> PolicyPreview {
        let [before, after] =
            [queue.policies(), policies].map(|it| Effective::under(queue, it, &self.cx.settings));
        PolicyPreview {
            before: before.in_force.as_table().into(),
            after: after.in_force.as_table().into(),
            messages_at_risk: self.messages_at_risk(queue, &after.rules),
        }
    }

    fn messages_at_risk(self, queue: &Queue, rules: &Rules) -> u64 {
        let (ready, idle) = (queue.contents().ready(), queue.contents().idle().count);
        let shortened =
            |new: Option<u64>, old: Option<u64>| new.filter(|&new| old.is_none_or(|old| new < old));
        // A message that is only on disk may be of any age.
        let arrival = |state| {
            queue.contents().oldest(state).map(|id| self.cx.storage.cache.get(id).map(|it| it.arrival()))
        };
        let mut oldest = MessageState::IDLE.into_iter().filter_map(arrival);
        let some_expire =
            shortened(rules.message_ttl_ms, queue.rules().message_ttl_ms).is_some_and(|ttl_ms| {
                oldest.any(|arrival| arrival.is_none_or(|it| it.plus_ms(ttl_ms) <= self.cx.now))
            });
        let queue_expires = shortened(rules.expires_ms, queue.rules().expires_ms).is_some()
            && queue.consumers().members().is_empty();
        match rules.overflow {
            _ if queue_expires => queue.contents().count(),
            _ if some_expire => idle,
            Overflow::DropHead if ready.bytes > rules.max_length_bytes => ready.count,
            Overflow::DropHead => ready.count.saturating_sub(rules.max_length),
            Overflow::Reject | Overflow::RejectAndDeadLetter => 0,
        }
    }
}

//! What a change to a policy or to a queue's overrides would do, before it is made.

use leveret_amqp091::Exception;

use super::{check_name, missing};
use crate::broker::Broker;
use crate::definitions::Role;
use crate::ids::{ExchangeId, QueueId, VhostId};
use crate::name::{Arguments, Name};
use crate::policy::{self, PoliciesInForce, Policy, PolicyKind, Subject};
use crate::queue::Queue;
use crate::queue::level::MessageState;
use crate::queue::rules::{Overflow, Rules};
use crate::routing::exchange;
use crate::specs::Actor;

/// A policy as it would be, or its removal.
#[derive(Clone, Debug)]
pub struct Proposal {
    kind: PolicyKind,
    name: Name,
    policy: Option<Policy>,
}

impl Proposal {
    fn applied_to<'a>(
        &'a self,
        broker: &'a Broker,
        vhost: VhostId,
        name: &[u8],
    ) -> impl Iterator<Item = &'a Policy> + Clone + use<'a> {
        let present = broker.state.vhosts[&vhost].policies_for(name).into_iter();
        present.filter(|it| (it.kind, &it.name) != (self.kind, &self.name)).chain(&self.policy)
    }

    fn holder(&self, policies: Option<&PoliciesInForce>) -> Option<Name> {
        policies?.name_of(self.kind).cloned()
    }

    fn matches(&self, subject: Subject, name: &[u8]) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy.matches(subject, name))
    }
}

/// The settings in force, by policy key.
#[derive(Clone, Debug)]
pub struct Forecast {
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
    pub forecast: Forecast,
}

impl Broker {
    /// Refuses what `put_policy` would.
    pub fn propose_policy(&self, policy: Policy) -> Result<Proposal, Exception> {
        policy::check(policy.definition.table(), |_| false)?;
        check_name("policy", &policy.name)?;
        Ok(Proposal { kind: policy.kind, name: policy.name.clone(), policy: Some(policy) })
    }

    pub fn propose_removal(&self, kind: PolicyKind, vhost: &str, name: &str) -> Result<Proposal, Exception> {
        let exists = self.existing_vhost(vhost.as_bytes())?.policies.contains_key(&(kind, name.into()));
        let proposal = Proposal { kind, name: name.into(), policy: None };
        exists.then_some(proposal).ok_or_else(|| missing("policy", name.as_bytes()))
    }

    pub fn effect_on_queue(&self, proposal: &Proposal, id: QueueId) -> Option<Effect> {
        let queue = self.state.queues.get(&id).filter(|queue| queue.definition.role == Role::Ordinary)?;
        let (definition, policy_before) = (&queue.definition, proposal.holder(queue.policies.as_deref()));
        if policy_before.as_ref() != Some(&proposal.name)
            && !proposal.matches(Subject::Queue(definition.kind), &definition.name)
        {
            return None;
        }
        let policies = proposal.applied_to(self, definition.vhost, &definition.name);
        let after = PoliciesInForce::of_queue(policies, definition, &definition.overrides);
        Some(Effect {
            name: definition.name.clone(),
            policy_before,
            policy_after: proposal.holder(after.as_deref()),
            forecast: self.forecast(queue, after.as_deref()),
        })
    }

    pub fn effect_on_exchange(&self, proposal: &Proposal, id: ExchangeId) -> Option<Effect> {
        let definition = &self.state.exchanges.get(&id)?.definition;
        let (name, vhost) = (&definition.name, definition.vhost);
        let before =
            PoliciesInForce::of_exchange(self.state.vhosts[&vhost].policies_for(name).into_iter(), name);
        let after = PoliciesInForce::of_exchange(proposal.applied_to(self, vhost, name), name);
        let [policy_before, policy_after] = [&before, &after].map(|it| proposal.holder(it.as_deref()));
        let is_matched = policy_after.is_some() && proposal.matches(Subject::Exchange, name);
        let [before, after] = [before, after].map(|policies| {
            let known = exchange::ARGUMENTS;
            let arguments =
                policy::effective_arguments(Subject::Exchange, &definition.arguments, policies.as_deref());
            policy::by_key(known, arguments.as_table()).as_table().into()
        });
        (is_matched || policy_before.as_ref() == Some(&proposal.name)).then(|| Effect {
            name: name.clone(),
            policy_before,
            policy_after,
            forecast: Forecast { before, after, messages_at_risk: 0 },
        })
    }

    /// Refuses what `set_overrides` would.
    pub fn forecast_overrides(
        &self,
        actor: Actor<'_>,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<Forecast, Exception> {
        let queue = &self.state.queues[&self.check_overrides(actor, vhost, queue, overrides)?];
        let policies =
            self.state.vhosts[&queue.definition.vhost].policies_for(&queue.definition.name).into_iter();
        Ok(self.forecast(queue, PoliciesInForce::of_queue(policies, &queue.definition, overrides).as_deref()))
    }

    fn forecast(&self, queue: &Queue, policies: Option<&PoliciesInForce>) -> Forecast {
        let [before, after] = [queue.policies.as_deref(), policies].map(|it| self.governed(queue, it));
        Forecast {
            before: before.in_force.as_table().into(),
            after: after.in_force.as_table().into(),
            messages_at_risk: self.messages_at_risk(queue, &after.rules),
        }
    }

    fn messages_at_risk(&self, queue: &Queue, rules: &Rules) -> u64 {
        let (ready, idle) = (queue.contents.ready(), queue.contents.idle().count);
        let shortened =
            |new: Option<u64>, old: Option<u64>| new.filter(|&new| old.is_none_or(|old| new < old));
        // A message that is only on disk may be of any age.
        let arrival =
            |state| queue.contents.oldest(state).map(|id| self.storage.bodies.get(id).map(|it| it.arrival()));
        let mut oldest = MessageState::IDLE.into_iter().filter_map(arrival);
        let some_expire = shortened(rules.message_ttl_ms, queue.rules.message_ttl_ms).is_some_and(|ttl_ms| {
            oldest.any(|arrival| arrival.is_none_or(|it| it.plus_ms(ttl_ms) <= self.now))
        });
        let queue_expires =
            shortened(rules.expires_ms, queue.rules.expires_ms).is_some() && queue.rota.members().is_empty();
        match rules.overflow {
            _ if queue_expires => queue.contents.count(),
            _ if some_expire => idle,
            Overflow::DropHead if ready.bytes > rules.max_length_bytes => ready.count,
            Overflow::DropHead => ready.count.saturating_sub(rules.max_length),
            Overflow::Reject | Overflow::RejectAndDeadLetter => 0,
        }
    }
}

//! What a policy takes away from queues and exchanges, and where an imported one acts otherwise than in RabbitMQ.

use std::collections::BTreeMap;

use leveret_amqp091::{Exception, Value};

use super::invalid;
use crate::broker::Broker;
use crate::definitions::Role;
use crate::ids::{QueueId, Set, VhostId};
use crate::name::{Arguments, Name};
use crate::policy::index::PolicyIndex;
use crate::policy::{self, PoliciesInForce, Policy, PolicyKind, Subject, keys};
use crate::queue::Queue;
use crate::state::Vhost;

const MOST_NAMED: usize = 5;

/// Without one of these, messages are dropped that were passed on or refused. Each with its argument.
const PROTECTIVE_KEYS: [(&str, &str); 3] = [
    ("dead-letter-exchange", "x-dead-letter-exchange"),
    ("overflow", "x-overflow"),
    ("alternate-exchange", "alternate-exchange"),
];

/// New and changed policies of one virtual host.
struct Proposed<'a> {
    vhost: &'a Vhost,
    by_name: BTreeMap<(PolicyKind, Name), &'a Policy>,
    index: PolicyIndex,
}

impl Proposed<'_> {
    /// The policies that may match this name once the proposed ones are set.
    fn policies_for(&self, name: &[u8]) -> Vec<&Policy> {
        let mut policies = self.vhost.policies_for(name);
        policies.retain(|it| !self.by_name.contains_key(&(it.kind, it.name.clone())));
        policies.extend(self.index.candidates(name));
        policies
    }

    /// A proposed policy with Leveret's own keys that is in force before or after, and the key that is lost.
    fn loss(
        &self,
        subject: Subject,
        declared: &Arguments,
        states: [Option<&PoliciesInForce>; 2],
    ) -> Option<(&Name, &'static str)> {
        let kinds = [PolicyKind::Ordinary, PolicyKind::Operator];
        let names = states.into_iter().flatten().flat_map(|it| kinds.map(|kind| (kind, it.name_of(kind))));
        let cause = names
            .filter_map(|(kind, name)| self.by_name.get(&(kind, name?.clone())).copied())
            .find(|it| keys::has_own_key(it.definition.table()))?;
        let [before, after] = states.map(|it| policy::effective_arguments(subject, declared, it));
        let is_lost = |argument: &str| {
            let protects = |value| (argument, value) != ("x-overflow", Value::text("drop-head"));
            before.as_table().get(argument).is_some_and(protects) && after.as_table().get(argument).is_none()
        };
        let (key, _) = PROTECTIVE_KEYS.into_iter().find(|(_, argument)| is_lost(argument))?;
        Some((&cause.name, key))
    }
}

fn describe(policy: Option<&Policy>) -> String {
    policy.map_or("none".into(), |policy| format!("'{}'", policy.name))
}

impl Broker {
    /// Only one policy counts, so one that is meant to add a guarantee can displace the policy that says
    /// where failed messages go, or that a full queue refuses. That is refused. A policy that RabbitMQ would
    /// accept is not, as scripts that were written for it must go on working.
    pub fn check_policy_losses(&self, policies: &[Policy]) -> Result<(), Exception> {
        let mut by_vhost: BTreeMap<&Name, BTreeMap<_, _>> = BTreeMap::new();
        // An invalid one gets its own refusal when it is set.
        for policy in policies.iter().filter(|it| policy::check(it.definition.table(), |_| true).is_ok()) {
            by_vhost.entry(&policy.vhost).or_default().insert((policy.kind, policy.name.clone()), policy);
        }
        by_vhost.retain(|_, by_name| by_name.values().any(|it| keys::has_own_key(it.definition.table())));
        by_vhost.into_iter().try_for_each(|(vhost, by_name)| {
            let Some(vhost) = self.state.vhost_named(vhost) else { return Ok(()) };
            let index = PolicyIndex::new(by_name.values().copied().cloned().collect());
            self.refuse_losses(&Proposed { vhost, by_name, index })
        })
    }

    fn refuse_losses(&self, proposed: &Proposed<'_>) -> Result<(), Exception> {
        let queues = proposed.vhost.queues.values().filter_map(|id| {
            let queue = &self.state.queues[id];
            let (definition, before) = (&queue.definition, queue.policies.as_deref()?);
            let policies = proposed.policies_for(&definition.name).into_iter();
            let after = PoliciesInForce::of_queue(policies, definition, &definition.overrides);
            let states = [Some(before), after.as_deref()];
            let loss = proposed.loss(Subject::Queue(definition.kind), &definition.arguments, states)?;
            Some((loss, format!("queue '{}'", definition.name)))
        });
        let exchanges = proposed.vhost.exchanges.values().filter_map(|id| {
            let definition = &self.state.exchanges[id].definition;
            let name = &definition.name;
            let before = PoliciesInForce::of_exchange(proposed.vhost.policies_for(name).into_iter(), name)?;
            let after = PoliciesInForce::of_exchange(proposed.policies_for(name).into_iter(), name);
            let loss =
                proposed.loss(Subject::Exchange, &definition.arguments, [Some(&before), after.as_deref()])?;
            Some((loss, format!("exchange '{name}'")))
        });
        let mut losses = queues.chain(exchanges).peekable();
        let Some(&(first @ (name, key), _)) = losses.peek() else { return Ok(()) };
        let mut named: Vec<_> = losses.filter(|(loss, _)| *loss == first).map(|(_, loser)| loser).collect();
        named.sort_unstable();
        if named.len() > MOST_NAMED {
            let more = named.drain(MOST_NAMED..).count();
            named.push(format!("{more} more"));
        }
        Err(invalid(format!(
            "policy '{name}' would take the {key} away from {}, because only one policy applies to each. \
             Add '{key}' to its definition, or force it (--force, or ?force=true over HTTP)",
            named.join(", ")
        )))
    }

    pub(super) fn queues_with_dead_letter_exchange(&self) -> Set<QueueId> {
        let queues = self.state.queues.values().filter(|queue| queue.rules.dead_letters.is_some());
        queues.map(|queue| queue.definition.id).collect()
    }

    /// A sentence for each queue in these virtual hosts whose policy is not the one that RabbitMQ would
    /// choose, and for each that `had_dead_letter_exchange` and has none now.
    pub(super) fn policy_remarks(
        &self,
        vhosts: &Set<VhostId>,
        had_dead_letter_exchange: &Set<QueueId>,
    ) -> Vec<String> {
        let mut remarks = Vec::new();
        for queue in self.state.queues.values().filter(|queue| vhosts.contains(&queue.definition.vhost)) {
            let resource = self.queue_resource(queue.definition.vhost, &queue.definition.name);
            if queue.rules.dead_letters.is_none() && had_dead_letter_exchange.contains(&queue.definition.id) {
                remarks.push(format!("{resource} has lost its dead-letter exchange to an imported policy"));
            }
            for kind in [PolicyKind::Ordinary, PolicyKind::Operator] {
                remarks
                    .extend(self.difference_from_rabbitmq(queue, kind).map(|it| format!("{resource} {it}")));
            }
        }
        remarks.sort_unstable();
        remarks
    }

    fn difference_from_rabbitmq(&self, queue: &Queue, kind: PolicyKind) -> Option<String> {
        let queue =
            Some(&queue.definition).filter(|it| it.role == Role::Ordinary && queue.policies.is_some())?;
        let candidates = self.state.vhosts[&queue.vhost].policies_for(&queue.name);
        let (all, subject) = (candidates.iter().copied(), Subject::Queue(queue.kind));
        let barring_key = |policy: &Policy| keys::barred_in_rabbitmq(policy.definition.table(), queue.kind);
        let ours = policy::best(all.clone(), kind, subject, &queue.name)?;
        let key = barring_key(ours)?;
        let theirs = policy::best(all.filter(|it| barring_key(it).is_none()), kind, subject, &queue.name);
        Some(format!(
            "has the {}policy '{}', where RabbitMQ gives it {}: there, a policy with '{key}' does not match a {} \
             queue",
            if kind == PolicyKind::Operator { "operator " } else { "" },
            ours.name,
            describe(theirs),
            queue.kind.name(),
        ))
    }
}

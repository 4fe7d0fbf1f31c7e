//! What a policy takes away from queues and exchanges, and where an imported one acts otherwise than in RabbitMQ.

use leveret_amqp::Exception;

use super::forecast::Effect;
use super::invalid;
use crate::broker::Broker;
use crate::definitions::Role;
use crate::ids::{QueueId, Set, VhostId};
use crate::name::Name;
use crate::policy::{self, Policy, PolicyKind, Subject, keys};
use crate::queue::Queue;

const MOST_NAMED: usize = 5;

fn loses(effect: &Effect, key: &str) -> bool {
    effect.forecast.before.table().get(key).is_some() && effect.forecast.after.table().get(key).is_none()
}

fn describe(policy: Option<&Policy>) -> String {
    policy.map_or("none".into(), |policy| format!("'{}'", policy.name))
}

impl Broker {
    /// Only one policy counts, so one that is meant to add a guarantee can displace the policy that says
    /// where failed messages go. That is refused. A policy that RabbitMQ would accept is not, as scripts
    /// that were written for it must go on working.
    pub fn check_policy_keeps_routes(&self, policy: &Policy) -> Result<(), Exception> {
        if !keys::has_own_key(policy.definition.table()) {
            return Ok(());
        }
        let (proposal, vhost) = (self.propose_policy(policy.clone())?, self.existing_vhost(&policy.vhost)?);
        let queues = vhost.queues.values().filter_map(|&id| self.effect_on_queue(&proposal, id));
        let exchanges = vhost.exchanges.values().filter_map(|&id| self.effect_on_exchange(&proposal, id));
        let name = &policy.name;
        let refuse = |key: &str, kind: &str, effects: &mut dyn Iterator<Item = Effect>| {
            let mut losers: Vec<Name> = effects.filter(|it| loses(it, key)).map(|it| it.name).collect();
            losers.sort_unstable();
            let mut named: Vec<_> =
                losers.iter().take(MOST_NAMED).map(|it| format!("{kind} '{it}'")).collect();
            named.extend((losers.len() > MOST_NAMED).then(|| format!("{} more", losers.len() - MOST_NAMED)));
            if named.is_empty() {
                return Ok(());
            }
            Err(invalid(format!(
                "policy '{name}' would take the {key} away from {}, because only one policy applies to each. \
                 Add '{key}' to its definition, or force it (--force, or ?force=true over HTTP)",
                named.join(", ")
            )))
        };
        refuse("dead-letter-exchange", "queue", &mut { queues })?;
        refuse("alternate-exchange", "exchange", &mut { exchanges })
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

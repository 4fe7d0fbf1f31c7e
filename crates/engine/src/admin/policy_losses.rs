//! Refusing a policy that would take a protection away from queues or exchanges.
//!
//! Only one policy counts, so one that is meant to add a guarantee can displace the policy that says where failed
//! messages go, or that a full queue refuses. A policy that RabbitMQ would accept is never refused, as scripts
//! that were written for it must go on working.

use std::collections::{BTreeSet, VecDeque};

use leveret_model::{
    Arguments, Destination, Error, ExchangeDefinition, Map, Name, Policy, PolicyKind, Value, VhostId,
};

use super::proposed_policies::ProposedPolicies;
use super::slice::{Slice, Step};
use crate::catalog::policy::{PoliciesInForce, Subject, has_own_key};
use crate::catalog::{Catalog, policy};
use crate::meter::WorkMeter;
use crate::state::State;

const MOST_NAMED: usize = 5;

/// Without one of these, messages are dropped that were passed on or refused. Each with its argument.
const PROTECTIVE_KEYS: [(&str, &str); 3] = [
    ("dead-letter-exchange", "x-dead-letter-exchange"),
    ("overflow", "x-overflow"),
    ("alternate-exchange", "alternate-exchange"),
];

/// The name of a policy, and the key that it takes away.
type Loss = (Name, &'static str);

/// A proposed policy with Leveret's own keys that is in force before or after, and the key that is lost.
fn loss(
    proposed: &ProposedPolicies,
    subject: Subject,
    declared: &Arguments,
    states: [Option<&PoliciesInForce>; 2],
) -> Option<Loss> {
    let kinds = [PolicyKind::Ordinary, PolicyKind::Operator];
    let names = states.into_iter().flatten().flat_map(|it| kinds.map(|kind| (kind, it.name_of(kind))));
    let cause = names
        .filter_map(|(kind, name)| proposed.by_name.get(&(kind, name?.clone())))
        .find(|it| has_own_key(it.definition.table()))?;
    let [before, after] = states.map(|it| policy::effective_arguments(subject, declared, it));
    let is_lost = |argument: &str| {
        let protects = |value| (argument, value) != ("x-overflow", Value::text("drop-head"));
        before.as_table().get(argument).is_some_and(protects) && after.as_table().get(argument).is_none()
    };
    let (key, _) = PROTECTIVE_KEYS.into_iter().find(|(_, argument)| is_lost(argument))?;
    Some((cause.name.clone(), key))
}

pub(super) struct LossCheck {
    proposed: Map<VhostId, ProposedPolicies>,
    unchecked: VecDeque<Destination>,
    /// The first loss that was found, the first by name of those that suffer it, and how many others do.
    found: Option<(Loss, BTreeSet<String>, usize)>,
}

impl LossCheck {
    pub fn new(catalog: &Catalog, policies: &[Policy]) -> Self {
        let mut proposed = ProposedPolicies::by_vhost(catalog, policies);
        proposed.retain(|_, it| it.by_name.values().any(|it| has_own_key(it.definition.table())));
        let mut unchecked = VecDeque::new();
        for vhost in catalog.vhosts_within(None).filter(|vhost| proposed.contains_key(&vhost.id())) {
            unchecked.extend(vhost.queues().values().copied().map(Destination::Queue));
            unchecked.extend(vhost.exchanges().values().copied().map(Destination::Exchange));
        }
        Self { proposed, unchecked, found: None }
    }

    pub fn step(&mut self, state: &State, meter: &WorkMeter, slice: &mut Slice) -> Result<Step<()>, Error> {
        while let Some(subject) = slice.next(meter, &mut self.unchecked) {
            let Some((loss, name)) = self.loss_of(state, subject).zip(state.name_of(subject)) else {
                continue;
            };
            let (first, named, more) = self.found.get_or_insert_with(|| (loss.clone(), BTreeSet::new(), 0));
            if loss == *first {
                named.insert(format!("{} '{name}'", subject.kind().name()));
                *more += usize::from(named.len() > MOST_NAMED && named.pop_last().is_some());
            }
        }
        if !self.unchecked.is_empty() {
            return Ok(Step::Continue);
        }
        let Some(((name, key), named, more)) = self.found.take() else { return Ok(Step::Done(())) };
        let named: Vec<_> = named.into_iter().chain((more > 0).then(|| format!("{more} more"))).collect();
        Err(Error::invalid(format!(
            "policy '{name}' would take the {key} away from {}, because only one policy applies to each. \
             Add '{key}' to its definition, or force it (--force, or ?force=true over HTTP)",
            named.join(", ")
        )))
    }

    fn loss_of(&self, state: &State, subject: Destination) -> Option<Loss> {
        match subject {
            Destination::Queue(id) => {
                let queue = state.queues.get(id)?;
                let (definition, before, proposed) =
                    (queue.definition(), queue.policies()?, &self.proposed[&queue.vhost()]);
                let after = proposed.policies_of(&state.catalog, queue);
                loss(
                    proposed,
                    Subject::Queue(definition.kind),
                    &definition.arguments,
                    [Some(before), after.as_deref()],
                )
            }
            Destination::Exchange(id) => {
                let ExchangeDefinition { vhost, name, arguments, .. } = state.exchanges.get(id)?.definition();
                let (proposed, vhost) = (&self.proposed[vhost], &state.catalog[*vhost]);
                let before = PoliciesInForce::of_exchange(vhost.policies_for(name).into_iter(), name)?;
                let after =
                    PoliciesInForce::of_exchange(proposed.policies_for(vhost, name).into_iter(), name);
                loss(proposed, Subject::Exchange, arguments, [Some(&before), after.as_deref()])
            }
        }
    }
}

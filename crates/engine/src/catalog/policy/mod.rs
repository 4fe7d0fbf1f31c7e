//! Policies: arguments that an operator gives to queues and exchanges from outside.
//!
//! Every argument is a policy key, without its `x-`. Where two sources give a limit, the stricter holds.
//! In anything else an argument beats an operator policy, which beats a policy, except that the policies
//! decide a quorum queue's `overflow` and a stream's retention. A queue's override takes the place of both its
//! argument and its policy, so only an operator policy's limit still binds it.

pub(crate) mod index;
pub(crate) mod keys;

use std::cmp::Reverse;

use leveret_model::federation::{self, UpstreamChoice};
use leveret_model::{
    ApplyTo, Arguments, Error, Name, Policy, PolicyKind, QueueDefinition, QueueType, Role, Table, TableBuf,
    Value, text,
};

use super::arguments::exchange::EXCHANGE_ARGUMENTS;
use super::arguments::queue::{
    CONSUMER_TIMEOUT, OVERFLOW, QUEUE_ARGUMENTS, QUEUE_TYPE, retry_conflict, yields_to,
};
use super::arguments::stream::STREAM_ARGUMENTS;
use super::arguments::{Accepts, Argument, duration, known_to};

/// RabbitMQ's keys on mirroring, placement and storage, which only decide which queues a policy matches.
pub const IGNORED_POLICY_KEYS: [&str; 15] = [
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-batch-size",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-version",
    "stream-filter-size-bytes",
    "target-group-size",
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Exchange,
    Queue(QueueType),
}

/// A queue's type is fixed when it is declared.
pub(crate) fn key(argument: &Argument) -> Option<&'static str> {
    (argument.name != QUEUE_TYPE).then(|| argument.name.strip_prefix("x-").unwrap_or(argument.name))
}

/// The known ones among these arguments, under their policy keys.
pub(crate) fn by_key<'a>(known: impl IntoIterator<Item = &'a Argument>, arguments: Table<'_>) -> TableBuf {
    let given = known.into_iter().filter_map(|argument| key(argument).zip(arguments.get(argument.name)));
    given.fold(TableBuf::default(), |table, (key, value)| table.with(key, value))
}

fn argument_for(name: &[u8]) -> Option<&'static Argument> {
    let mut arguments = QUEUE_ARGUMENTS.iter().chain(STREAM_ARGUMENTS).chain(EXCHANGE_ARGUMENTS);
    arguments.find(|argument| key(argument).is_some_and(|key| key.as_bytes() == name))
}

/// Checks the keys for which `is_excused` says no.
pub(crate) fn check(definition: Table<'_>, is_excused: fn(&[u8]) -> bool) -> Result<(), Error> {
    let invalid = |reason: String| Err(Error::invalid(reason));
    if definition.is_empty() {
        return invalid("the definition of a policy needs at least one key".into());
    }
    if let Some((name, complaint)) = retry_conflict(|name| definition.get(&name["x-".len()..]).is_some()) {
        return invalid(format!("'{name}' cannot be set: {complaint}"));
    }
    UpstreamChoice::check(definition)?;
    for entry in definition.entries().filter(|entry| !is_excused(entry.name)) {
        let (name, value) = (text(entry.name), entry.value);
        let Some(argument) = argument_for(entry.name) else {
            if IGNORED_POLICY_KEYS.contains(&&*name) || federation::POLICY_KEYS.contains(&&*name) {
                continue;
            }
            return invalid(format!("'{name}' is not a recognised policy setting"));
        };
        if let Some(complaint) = argument.accepts.complaint(entry) {
            return invalid(format!("'{value}' is not a valid value for '{name}': {complaint}"));
        }
        if value.as_text().is_some_and(|text| text.len() > usize::from(u8::MAX)) {
            return invalid(format!("the value for '{name}' is longer than 255 bytes"));
        }
    }
    Ok(())
}

/// Unlike a policy's, these keys must all have an effect on a queue. A void switches its key off.
pub(crate) fn check_overrides(kind: QueueType, overrides: Table<'_>) -> Result<(), Error> {
    let is_known = |name| known_to(kind).iter().filter_map(key).any(|key| key.as_bytes() == name);
    if let Some(unknown) = overrides.entries().find(|entry| !is_known(entry.name)) {
        let noun = if kind == QueueType::Stream { "stream" } else { "queue" };
        let reason = format!("'{}' is not a setting of a {noun}", text(unknown.name));
        return Err(Error::invalid(reason));
    }
    let given: TableBuf = overrides.entries().filter(|entry| entry.value != Value::Void).collect();
    if given.as_table().is_empty() { Ok(()) } else { check(given.as_table(), |_| false) }
}

/// A negative limit is none, and so counts as the highest.
fn resolve<'a>(argument: Option<&Argument>, first: Value<'a>, second: Option<Value<'a>>) -> Value<'a> {
    match (argument.map(|argument| argument.accepts), first, second) {
        (Some(Accepts::Timeout), one, Some(other)) => {
            std::cmp::min_by_key(one, other, |&it| duration::milliseconds(it).unwrap_or(u64::MAX))
        }
        (
            Some(Accepts::Integer | Accepts::Count | Accepts::Ttl | Accepts::PositiveTtl),
            Value::Integer(one),
            Some(Value::Integer(other)),
        ) => Value::Integer(std::cmp::min_by_key(one, other, |limit| limit.cast_unsigned())),
        _ => first,
    }
}

/// The policies that reach a queue or an exchange, and what they say together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoliciesInForce {
    pub policy: Option<Name>,
    pub operator_policy: Option<Name>,
    pub definition: Arguments,
    pub(crate) operator_definition: Arguments,
    pub(crate) overrides: Arguments,
}

impl Subject {
    /// Whether the policy matches the queue or exchange of this kind and name.
    pub fn is_matched_by(self, policy: &Policy, name: &[u8]) -> bool {
        let is_covered = matches!(
            (policy.apply_to, self),
            (ApplyTo::All, _)
                | (ApplyTo::Exchanges, Self::Exchange)
                | (ApplyTo::Queues, Self::Queue(_))
                | (ApplyTo::ClassicQueues, Self::Queue(QueueType::Classic))
                | (ApplyTo::QuorumQueues, Self::Queue(QueueType::Quorum))
                | (ApplyTo::Streams, Self::Queue(QueueType::Stream))
        );
        let is_barred = || match self {
            Self::Exchange => policy.kind == PolicyKind::Operator,
            Self::Queue(kind) => keys::is_for_another_type(policy.definition.table(), kind),
        };
        is_covered && policy.pattern.matches(name) && !is_barred()
    }
}

/// Of each kind, only the policy with the highest priority counts; of equals, the first by name.
pub(crate) fn best<'a>(
    policies: impl Iterator<Item = &'a Policy>,
    kind: PolicyKind,
    subject: Subject,
    name: &[u8],
) -> Option<&'a Policy> {
    let mut ranked: Vec<_> = policies.filter(|it| it.kind == kind).collect();
    ranked.sort_by_key(|it| (Reverse(it.priority), &it.name));
    ranked.into_iter().find(|it| subject.is_matched_by(it, name))
}

impl PoliciesInForce {
    pub(crate) fn name_of(&self, kind: PolicyKind) -> Option<&Name> {
        match kind {
            PolicyKind::Ordinary => self.policy.as_ref(),
            PolicyKind::Operator => self.operator_policy.as_ref(),
        }
    }

    fn find<'a>(
        policies: impl Iterator<Item = &'a Policy> + Clone,
        subject: Subject,
        name: &[u8],
        overrides: &Arguments,
    ) -> Option<Box<Self>> {
        let best = |kind| best(policies.clone(), kind, subject, name);
        let (policy, operator) = (best(PolicyKind::Ordinary), best(PolicyKind::Operator));
        if policy.or(operator).is_none() && overrides.table().is_empty() {
            return None;
        }
        let [first, second] =
            [operator, policy].map(|policy| policy.map(|it| it.definition.table()).unwrap_or_default());
        let mut definition: TableBuf = second.entries().filter(|it| first.get(it.name).is_none()).collect();
        for entry in first.entries() {
            let value = resolve(argument_for(entry.name), entry.value, second.get(entry.name));
            definition.push(entry.name, value);
        }
        Some(Box::new(Self {
            policy: policy.map(|it| it.name.clone()),
            operator_policy: operator.map(|it| it.name.clone()),
            definition: definition.as_table().into(),
            operator_definition: first.into(),
            overrides: overrides.clone(),
        }))
    }

    /// No policy reaches a queue that the broker has made.
    pub(crate) fn of_queue<'a>(
        policies: impl Iterator<Item = &'a Policy> + Clone,
        queue: &QueueDefinition,
        overrides: &Arguments,
    ) -> Option<Box<Self>> {
        let policies = policies.filter(|_| queue.role == Role::Ordinary);
        Self::find(policies, Subject::Queue(queue.kind), &queue.name, overrides)
    }

    /// Nothing may change the default exchange.
    pub(crate) fn of_exchange<'a>(
        policies: impl Iterator<Item = &'a Policy> + Clone,
        name: &[u8],
    ) -> Option<Box<Self>> {
        Self::find(policies, Subject::Exchange, name, &Arguments::default()).filter(|_| !name.is_empty())
    }
}

/// The known arguments that hold, given those that were declared.
pub(crate) fn effective_arguments(
    subject: Subject,
    declared: &Arguments,
    policies: Option<&PoliciesInForce>,
) -> TableBuf {
    let [definition, operators, overrides] = policies
        .map(|it| [&it.definition, &it.operator_definition, &it.overrides].map(Arguments::table))
        .unwrap_or_default();
    let known = if let Subject::Queue(kind) = subject { known_to(kind) } else { EXCHANGE_ARGUMENTS };
    let policies_decide = |argument: &Argument| match subject {
        Subject::Queue(QueueType::Quorum) => argument.name == OVERFLOW,
        Subject::Queue(QueueType::Stream) => argument.name != CONSUMER_TIMEOUT,
        _ => false,
    };
    let mut effective = TableBuf::default();
    for argument in known.iter().filter(|argument| !yields_to(argument.name, overrides)) {
        let [from_policies, from_operator, from_override] =
            [definition, operators, overrides].map(|table| key(argument).and_then(|key| table.get(key)));
        let (own, imposed) = match from_override {
            Some(value) => (Some(value).filter(|&value| value != Value::Void), from_operator),
            None if policies_decide(argument) && from_policies.is_some() => (None, from_policies),
            None => (declared.table().get(argument.name), from_policies),
        };
        if let Some(value) = own.or(imposed) {
            effective.push(argument.name, resolve(Some(argument), value, imposed));
        }
    }
    effective
}

/// Whether it has a key that only Leveret knows.
pub(crate) fn has_own_key(definition: Table<'_>) -> bool {
    let is_shared = |name| keys::SHARED.iter().any(|key| key.as_bytes() == name);
    definition.entries().any(|entry| argument_for(entry.name).is_some() && !is_shared(entry.name))
}

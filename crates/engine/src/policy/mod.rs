//! Policies: arguments that an operator gives to queues and exchanges from outside.
//!
//! Every argument is a policy key, without its `x-`. Where two sources give a limit, the stricter holds.
//! In anything else an argument beats an operator policy, which beats a policy, except that the policies
//! decide a quorum queue's `overflow`. A queue's override takes the place of both its argument and its
//! policy, so only an operator policy's limit still binds it.

pub(crate) mod index;
pub(crate) mod keys;

use std::cmp::Reverse;

use leveret_amqp091::{Exception, ReplyCode, Table, TableBuf, Value};
use minicbor::{Decode, Encode};

use crate::arguments::{Accepts, Argument};
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::duration;
use crate::name::{Arguments, Name, text};
use crate::pattern::Pattern;
use crate::queue::{retry, rules};
use crate::routing::exchange;

/// RabbitMQ's keys on mirroring, placement and storage, which only decide which queues a policy matches.
const IGNORED_KEYS: [&str; 17] = [
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-batch-size",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-age",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-version",
    "stream-filter-size-bytes",
    "stream-max-segment-size-bytes",
    "target-group-size",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum PolicyKind {
    #[n(0)]
    Ordinary,
    #[n(1)]
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ApplyTo {
    #[n(0)]
    All,
    #[n(1)]
    Exchanges,
    #[n(2)]
    Queues,
    #[n(3)]
    ClassicQueues,
    #[n(4)]
    QuorumQueues,
    /// Matches nothing, as there are none.
    #[n(5)]
    Streams,
}

impl ApplyTo {
    pub const ALL: [Self; 6] =
        [Self::All, Self::Exchanges, Self::Queues, Self::ClassicQueues, Self::QuorumQueues, Self::Streams];

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
            Self::Streams => "streams",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    fn covers(self, subject: Subject) -> bool {
        matches!(
            (self, subject),
            (Self::All, _)
                | (Self::Exchanges, Subject::Exchange)
                | (Self::Queues, Subject::Queue(_))
                | (Self::ClassicQueues, Subject::Queue(QueueType::Classic))
                | (Self::QuorumQueues, Subject::Queue(QueueType::Quorum))
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Exchange,
    Queue(QueueType),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Policy {
    #[n(0)]
    pub vhost: Name,
    #[n(1)]
    pub kind: PolicyKind,
    #[n(2)]
    pub name: Name,
    #[n(3)]
    pub pattern: Pattern,
    #[n(4)]
    pub apply_to: ApplyTo,
    #[n(5)]
    pub priority: i64,
    #[n(6)]
    pub definition: Arguments,
}

/// A queue's type is fixed when it is declared.
pub(crate) fn key(argument: &Argument) -> Option<&'static str> {
    (argument.name != rules::QUEUE_TYPE).then(|| argument.name.strip_prefix("x-").unwrap_or(argument.name))
}

/// The known ones among these arguments, under their policy keys.
pub(crate) fn by_key<'a>(known: impl IntoIterator<Item = &'a Argument>, arguments: Table<'_>) -> TableBuf {
    let given = known.into_iter().filter_map(|argument| key(argument).zip(arguments.get(argument.name)));
    given.fold(TableBuf::default(), |table, (key, value)| table.with(key, value))
}

fn argument_for(name: &[u8]) -> Option<&'static Argument> {
    let mut arguments = rules::ARGUMENTS.iter().chain(exchange::ARGUMENTS);
    arguments.find(|argument| key(argument).is_some_and(|key| key.as_bytes() == name))
}

pub(crate) fn is_federation_key(name: &[u8]) -> bool {
    matches!(name, b"federation-upstream" | b"federation-upstream-set")
}

/// Checks the keys for which `is_excused` says no.
pub(crate) fn check(definition: Table<'_>, is_excused: fn(&[u8]) -> bool) -> Result<(), Exception> {
    let invalid = |reason: String| Err(ReplyCode::PreconditionFailed.because(reason));
    if definition.is_empty() {
        return invalid("the definition of a policy needs at least one key".into());
    }
    if let Some((name, complaint)) = retry::conflict(|name| definition.get(&name["x-".len()..]).is_some()) {
        return invalid(format!("'{name}' cannot be set: {complaint}"));
    }
    for entry in definition.entries().filter(|entry| !is_excused(entry.name)) {
        let (name, value) = (text(entry.name), entry.value);
        let Some(argument) = argument_for(entry.name) else {
            if IGNORED_KEYS.contains(&&*name) {
                continue;
            }
            let hint = if is_federation_key(entry.name) { ": Leveret has no federation" } else { "" };
            return invalid(format!("'{name}' is not a recognised policy setting{hint}"));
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
pub(crate) fn check_overrides(overrides: Table<'_>) -> Result<(), Exception> {
    let is_known = |name| rules::ARGUMENTS.iter().filter_map(key).any(|key| key.as_bytes() == name);
    if let Some(unknown) = overrides.entries().find(|entry| !is_known(entry.name)) {
        let reason = format!("'{}' is not a setting of a queue", text(unknown.name));
        return Err(ReplyCode::PreconditionFailed.because(reason));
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

impl Policy {
    pub(crate) fn matches(&self, subject: Subject, name: &[u8]) -> bool {
        let is_barred = || match subject {
            Subject::Exchange => self.kind == PolicyKind::Operator,
            Subject::Queue(kind) => keys::is_for_another_type(self.definition.table(), kind),
        };
        self.apply_to.covers(subject) && self.pattern.matches(name) && !is_barred()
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
    ranked.into_iter().find(|it| it.matches(subject, name))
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
    let known = if let Subject::Exchange = subject { exchange::ARGUMENTS } else { rules::ARGUMENTS };
    let (mut effective, is_quorum) =
        (TableBuf::default(), matches!(subject, Subject::Queue(QueueType::Quorum)));
    for argument in known.iter().filter(|argument| !retry::yields_to(argument.name, overrides)) {
        let [from_policies, from_operator, from_override] =
            [definition, operators, overrides].map(|table| key(argument).and_then(|key| table.get(key)));
        let (own, imposed) = match from_override {
            Some(value) => (Some(value).filter(|&value| value != Value::Void), from_operator),
            None if is_quorum && argument.name == rules::OVERFLOW && from_policies.is_some() => {
                (None, from_policies)
            }
            None => (declared.table().get(argument.name), from_policies),
        };
        if let Some(value) = own.or(imposed) {
            effective.push(argument.name, resolve(Some(argument), value, imposed));
        }
    }
    effective
}

//! A queue's random settings, and the arguments that ask for them.

use fastrand::Rng;

use super::message::Message;
use crate::harness::*;

pub const TICK_MS: u64 = 1000;
pub const WORK_QUEUES: [&str; 3] = ["a", "b", "c"];
pub const FAILED: &str = "failed";

/// It ends between two ticks.
pub fn duration_ms(random: &mut Rng, ticks: u64) -> u64 {
    random.u64(0..ticks) * TICK_MS + TICK_MS / 2
}

fn maybe<T>(random: &mut Rng, percent: u8, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(0..100) < percent).then(|| make(random))
}

#[derive(Clone, Debug)]
pub enum Pauses {
    List(Vec<u64>),
    Formula { min_ms: u64, max_ms: u64, multiplier: Option<u64> },
}

impl Pauses {
    pub fn after_ms(&self, failures: u32) -> u64 {
        match *self {
            Self::List(ref list) => *list.get(failures as usize - 1).or(list.last()).unwrap(),
            Self::Formula { min_ms, max_ms, multiplier } => {
                let factor = multiplier.map_or(failures.into(), |it| it.saturating_pow(failures - 1));
                min_ms.saturating_mul(factor).min(max_ms)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Header,
    /// The `message_id` for deduplication, and the routing key for groups.
    Standard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    DropHead,
    Reject,
    RejectAndDeadLetter,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub is_quorum: bool,
    pub max_priority: Option<u8>,
    pub pauses: Option<Pauses>,
    pub delivery_limit: Option<i64>,
    /// With the window.
    pub deduplication: Option<(Source, u64)>,
    pub group_by: Option<Source>,
    pub ledger_ttl_ms: Option<u64>,
    pub message_ttl_ms: Option<u64>,
    pub max_length: Option<(usize, Overflow)>,
    /// The nameless one, which leads to `FAILED`, or one that is missing.
    pub dead_letter_exchange: Option<&'static str>,
    pub timeout_ms: Option<u64>,
    pub requeues_late: bool,
    pub longest_lease_ms: Option<u64>,
}

impl Rules {
    pub fn random(random: &mut Rng) -> Self {
        let percent = random.choice([10, 45, 45, 80]).unwrap();
        let source = |random: &mut Rng| if random.bool() { Source::Header } else { Source::Standard };
        let dead_letter_exchange = random.choice([None, Some(""), Some(""), Some("missing")]).unwrap();
        let overflows = [Overflow::DropHead, Overflow::Reject, Overflow::RejectAndDeadLetter];
        let overflow = overflows[random.usize(..2 + usize::from(dead_letter_exchange.is_some()))];
        let max_length = maybe(random, 30, |it| (it.usize(2..8), overflow));
        let mut rules = Self {
            is_quorum: random.u8(0..5) == 0,
            max_priority: maybe(random, percent, |it| it.u8(1..3)),
            pauses: maybe(random, percent, |it| match it.bool() {
                true => Pauses::List((0..it.u8(1..4)).map(|_| duration_ms(it, 4)).collect()),
                false => Pauses::Formula {
                    min_ms: duration_ms(it, 2),
                    max_ms: 4500,
                    multiplier: maybe(it, 50, |it| it.u64(1..4)),
                },
            }),
            delivery_limit: maybe(random, 40, |it| it.i64(-1..4)),
            deduplication: maybe(random, percent, |it| {
                (source(it), maybe(it, 80, |it| duration_ms(it, 20)).unwrap_or(0))
            }),
            group_by: maybe(random, percent, source),
            ledger_ttl_ms: maybe(random, percent, |it| duration_ms(it, 30)),
            message_ttl_ms: maybe(random, 25, |it| duration_ms(it, 10)),
            max_length,
            dead_letter_exchange,
            timeout_ms: maybe(random, 60, |it| duration_ms(it, 4)),
            requeues_late: random.u8(0..100) < percent + 10,
            longest_lease_ms: maybe(random, percent, |it| duration_ms(it, 6)),
        };
        // Whether an expiry makes room before the head is dropped depends on which body is in memory.
        rules.message_ttl_ms.take_if(|_| max_length.is_some_and(|it| it.1 == Overflow::DropHead));
        rules
    }

    pub fn random_for_dead_letters(random: &mut Rng) -> Self {
        let Self { deduplication, ledger_ttl_ms, .. } = Self::random(random);
        // With both, a letter that is missing could be a duplicate or have been refused.
        let max_length =
            maybe(random, 70, |it| (it.usize(1..6), Overflow::Reject)).filter(|_| deduplication.is_none());
        Self { deduplication, ledger_ttl_ms, max_length, ..Self::default() }
    }

    /// Switches on some of what is off.
    pub fn extend(&mut self, random: &mut Rng) {
        let more = Self::random(random);
        self.max_priority = self.max_priority.or(more.max_priority);
        self.deduplication = self.deduplication.or(more.deduplication);
        self.group_by = self.group_by.or(more.group_by);
        self.ledger_ttl_ms = self.ledger_ttl_ms.or(more.ledger_ttl_ms);
        self.message_ttl_ms = self.message_ttl_ms.or(more.message_ttl_ms.filter(|_| !self.drops_head()));
        // Nothing is promised of the failures from before a queue counted them.
        if self.delivery_limit.is_some() && self.pauses.is_none() {
            self.pauses = more.pauses;
        }
    }

    pub fn drops_head(&self) -> bool {
        matches!(self.max_length, Some((_, Overflow::DropHead)))
    }

    pub fn uses_a_guarantee(&self) -> bool {
        self.pauses.is_some()
            || self.deduplication.is_some()
            || self.group_by.is_some()
            || self.ledger_ttl_ms.is_some()
            || self.requeues_late
            || self.longest_lease_ms.is_some()
    }

    pub fn counts_failures(&self) -> bool {
        self.is_quorum || self.delivery_limit.is_some() || self.pauses.is_some() || self.requeues_late
    }

    pub fn failures_retried(&self) -> u32 {
        match (self.delivery_limit, &self.pauses) {
            (Some(limit), _) => limit.try_into().unwrap_or(u32::MAX),
            (None, Some(Pauses::List(list))) => list.len() as u32,
            _ if self.is_quorum => 20,
            _ => u32::MAX,
        }
    }

    pub fn key_of(&self, message: &Message) -> Option<String> {
        match self.deduplication?.0 {
            Source::Header => message.key.clone(),
            Source::Standard => message.id.clone(),
        }
    }

    /// What the ledger and the receipts call it.
    pub fn id_of(&self, message: &Message) -> Option<String> {
        message.id.clone().or_else(|| self.key_of(message))
    }

    pub fn group_of(&self, message: &Message) -> Option<String> {
        match self.group_by? {
            Source::Header => message.group.clone(),
            Source::Standard => Some(message.routing_key.clone()),
        }
    }

    /// The prefix is `x-` for a queue's arguments, and empty for a policy.
    pub fn table(&self, prefix: &str) -> TableBuf {
        let mut table = TableBuf::default();
        let mut put = |name: &str, value: Option<Value<'_>>| {
            value.into_iter().for_each(|value| table.push(format!("{prefix}{name}"), value));
        };
        let number = |number: Option<u64>| number.map(|it| Value::Integer(it.cast_signed()));
        let text = |is_given: bool, text| is_given.then(|| Value::text(text));
        match &self.pauses {
            Some(Pauses::List(list)) => {
                let list: Vec<_> = list.iter().map(|ms| format!("{ms}ms")).collect();
                put("delayed-retry-intervals", Some(Value::text(&list.join(","))));
            }
            &Some(Pauses::Formula { min_ms, max_ms, multiplier }) => {
                put("delayed-retry-min", number(Some(min_ms)));
                put("delayed-retry-max", number(Some(max_ms)));
                put("delayed-retry-multiplier", number(multiplier));
            }
            None => {}
        }
        put("queue-type", text(self.is_quorum && !prefix.is_empty(), "quorum"));
        put("max-priority", number(self.max_priority.map(u64::from)));
        put("delivery-limit", self.delivery_limit.map(Value::Integer));
        put("deduplication-window", number(self.deduplication.map(|it| it.1)));
        put("deduplication-header", text(matches!(self.deduplication, Some((Source::Header, _))), "key"));
        put("group-by", text(self.group_by == Some(Source::Header), "header:group"));
        put("group-by", text(self.group_by == Some(Source::Standard), "routing-key"));
        put("ledger-ttl", number(self.ledger_ttl_ms));
        put("message-ttl", number(self.message_ttl_ms));
        if let Some((length, overflow)) = self.max_length {
            put("max-length", number(Some(length as u64)));
            put(
                "overflow",
                text(true, ["drop-head", "reject-publish", "reject-publish-dlx"][overflow as usize]),
            );
        }
        put("dead-letter-exchange", self.dead_letter_exchange.map(Value::text));
        put("dead-letter-routing-key", text(self.dead_letter_exchange.is_some(), FAILED));
        put("consumer-timeout", number(self.timeout_ms));
        put("consumer-timeout-action", text(self.requeues_late, "requeue"));
        put("consumer-timeout-max", number(self.longest_lease_ms));
        table
    }
}

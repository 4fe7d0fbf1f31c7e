//! `x-consistent-hash`: each key goes to one destination, by weighted rendezvous hashing.
//!
//! The choice depends only on the key and on the destinations' names and weights. So it outlasts a
//! restart or an import, and a binding that comes or goes moves only its own share of the keys. Users'
//! ordering rests on this: the arithmetic here must never change.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use leveret_model::{Binding, Envelope, Error, Name, Properties, Table, Value, text};

use super::budget::OverLimit;
use super::search::Search;
use crate::catalog::arguments::exchange::{HASH_HEADER, HASH_PROPERTY};

/// A binding's key is its weight.
pub(crate) fn weight(routing_key: &[u8]) -> Result<NonZeroU32, Error> {
    let key = text(routing_key);
    key.parse().map_err(|_| Error::invalid(format!("The binding key must be an integer above 0: '{key}'")))
}

#[derive(Debug, Default)]
enum Source {
    #[default]
    RoutingKey,
    Header(Name),
    CorrelationId,
    MessageId,
    Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Shares {
    source: Source,
    /// The hash of each destination's name, and its weight.
    bound: BTreeMap<Binding, (u32, f64)>,
}

impl Shares {
    pub fn configure(&mut self, arguments: Table<'_>) {
        let word = |name| arguments.get(name).and_then(Value::as_text);
        self.source = match (word(HASH_HEADER), word(HASH_PROPERTY)) {
            (Some(header), _) => Source::Header(header.into()),
            (_, Some(b"correlation_id")) => Source::CorrelationId,
            (_, Some(b"message_id")) => Source::MessageId,
            (_, Some(b"timestamp")) => Source::Timestamp,
            _ => Source::RoutingKey,
        };
    }

    pub fn add(&mut self, binding: Binding, destination: &[u8]) {
        let weight = weight(&binding.routing_key).map_or(1, NonZeroU32::get);
        self.bound.insert(binding, (crc32fast::hash(destination), weight.into()));
    }

    pub fn remove(&mut self, binding: &Binding) {
        self.bound.remove(binding);
    }

    pub fn route(&self, envelope: &Envelope<'_>, search: &mut Search) -> Result<(), OverLimit> {
        search.budget.spend(self.bound.len())?;
        search.budget.spend_on(envelope.routing_key)?;
        if matches!(self.source, Source::Header(_)) {
            search.budget.spend_on_entries(envelope.properties)?;
        }
        let key = self.hash(envelope);
        let scores = self.bound.iter().map(|(binding, &(name, weight))| (score(key, name, weight), binding));
        let best = scores.max_by(|one, other| one.0.total_cmp(&other.0));
        search.found.extend(best.map(|(_, binding)| binding.destination));
        Ok(())
    }

    /// All messages that lack what is hashed go the same way.
    fn hash(&self, envelope: &Envelope<'_>) -> u32 {
        let properties = || Properties::trusted(envelope.properties);
        let value = match &self.source {
            Source::RoutingKey => Some(Value::Text(envelope.routing_key)),
            Source::Header(name) => envelope.header(&**name),
            Source::CorrelationId => properties().correlation_id.map(Value::Text),
            Source::MessageId => properties().message_id.map(Value::Text),
            Source::Timestamp => properties().timestamp.map(Value::Timestamp),
        };
        hash_value(value.unwrap_or(Value::Void))
    }
}

fn hash_value(value: Value<'_>) -> u32 {
    let number = |bits: u64| crc32fast::hash(&bits.to_le_bytes());
    match value {
        Value::Void => 0,
        Value::Text(bytes) | Value::Bytes(bytes) => crc32fast::hash(bytes),
        Value::Table(table) => crc32fast::hash(table.as_bytes()),
        Value::Array(array) => {
            array.values().fold(0, |hash, item| number(u64::from(hash) << 32 | u64::from(hash_value(item))))
        }
        Value::Bool(flag) => number(flag.into()),
        Value::Integer(integer) => number(integer.cast_unsigned()),
        Value::Float(float) => number(float.to_bits()),
        Value::Decimal { digits, .. } => number(digits.into()),
        Value::Timestamp(seconds) => number(seconds),
    }
}

/// The logarithm of a uniform draw, over the weight: the highest wins in proportion to the weights.
fn score(key: u32, name: u32, weight: f64) -> f64 {
    // The finaliser of SplitMix64, because checksums of like names are too alike.
    let mut bits = u64::from(key) << 32 | u64::from(name);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^= bits >> 31;
    (((bits >> 12) as f64 + 0.5) / (1_u64 << 52) as f64).ln() / weight
}

//! Topic aliases. Each direction has its own, and they end with the connection.

use leveret_model::Map;

use crate::packet::{Fault, Reason};

/// What an alias takes beside its topic.
const ENTRY_BYTES: usize = 48;

/// Those that the client sets.
#[derive(Debug, Default)]
pub(crate) struct ClientAliases {
    topics: Map<u32, Box<[u8]>>,
    bytes: usize,
}

impl ClientAliases {
    /// The topic of a PUBLISH with this alias. A `given` one that is not empty sets it.
    pub fn resolve(&mut self, alias: u32, given: &[u8], maximum: u16) -> Result<&[u8], Fault> {
        if !(1..=maximum.into()).contains(&alias) {
            let text = format!("topic alias {alias} is not between 1 and {maximum}");
            return Err(Fault::new(Reason::TOPIC_ALIAS_INVALID, text));
        }
        if !given.is_empty() && self.topics.get(&alias).is_none_or(|topic| **topic != *given) {
            self.bytes += ENTRY_BYTES + given.len();
            self.bytes -= self.topics.insert(alias, given.into()).map_or(0, |old| ENTRY_BYTES + old.len());
        }
        let topic = self.topics.get(&alias).map(|topic| &**topic);
        topic.ok_or_else(|| Fault::protocol(format!("topic alias {alias} has not been set")))
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}

/// Those that the broker sets. As in RabbitMQ, the first topics get them, and keep them.
#[derive(Debug)]
pub(crate) struct BrokerAliases {
    maximum: u16,
    aliases: Map<Box<[u8]>, u16>,
    bytes: usize,
}

impl BrokerAliases {
    pub fn new(maximum: u16) -> Self {
        Self { maximum, aliases: Map::default(), bytes: 0 }
    }

    pub fn get(&self, topic: &[u8]) -> Option<u16> {
        self.aliases.get(topic).copied()
    }

    /// The alias that `set` would give.
    pub fn next(&self) -> Option<u16> {
        (self.aliases.len() < self.maximum.into()).then(|| self.aliases.len() as u16 + 1)
    }

    pub fn set(&mut self, topic: &[u8], alias: u16) {
        self.aliases.insert(topic.into(), alias);
        self.bytes += ENTRY_BYTES + topic.len();
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}

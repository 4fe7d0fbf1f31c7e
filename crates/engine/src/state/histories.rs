//! The messages that `x-recent-history` exchanges remember. They stay in memory, and are a part of each checkpoint,
//! so they have limits in bytes.

use std::collections::{BTreeMap, VecDeque};

use leveret_model::{ExchangeId, Message};

use crate::journal::record::Change;

/// A new binding gets all of one exchange's messages in one step.
const MAX_BYTES_EACH: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
/// An upper estimate for one message, beside its encoding.
const OVERHEAD_BYTES: usize = 200;

#[derive(Debug, Default)]
struct History {
    /// Oldest first.
    messages: VecDeque<Message>,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Histories {
    by_exchange: BTreeMap<ExchangeId, History>,
    bytes: usize,
}

fn bytes_of(message: &Message) -> usize {
    OVERHEAD_BYTES + message.encoded_len()
}

impl Histories {
    /// Oldest first.
    pub fn of(&self, exchange: ExchangeId) -> impl Iterator<Item = &Message> {
        self.by_exchange.get(&exchange).into_iter().flat_map(|history| &history.messages)
    }

    pub fn count(&self, exchange: ExchangeId) -> usize {
        self.by_exchange.get(&exchange).map_or(0, |history| history.messages.len())
    }

    /// How many of the exchange's oldest messages must go for this one. `None` if it does not fit even alone.
    pub fn displaced_by(&self, exchange: ExchangeId, message: &Message, length: usize) -> Option<usize> {
        let mut bytes = self.by_exchange.get(&exchange).map_or(0, |history| history.bytes);
        let room = MAX_BYTES_EACH.min(MAX_BYTES.saturating_sub(self.bytes - bytes));
        let (room, mut count) = (room.checked_sub(bytes_of(message))?, self.count(exchange));
        let must_go = |oldest: &&Message| {
            let is_full = count >= length || bytes > room;
            (count, bytes) = (count - 1, bytes - bytes_of(oldest));
            is_full
        };
        Some(self.of(exchange).take_while(must_go).count())
    }

    /// Forgets up to `displaced` of the oldest messages, and adds the new one.
    pub fn advance(&mut self, exchange: ExchangeId, displaced: usize, new: Option<Message>) {
        let history = self.by_exchange.entry(exchange).or_default();
        let oldest = history.messages.drain(..displaced.min(history.messages.len()));
        let freed: usize = oldest.map(|message| bytes_of(&message)).sum();
        let added = new.as_ref().map_or(0, bytes_of);
        history.messages.extend(new);
        history.bytes = history.bytes - freed + added;
        self.bytes = self.bytes - freed + added;
    }

    pub fn forget(&mut self, exchange: ExchangeId) {
        self.bytes -= self.by_exchange.remove(&exchange).map_or(0, |history| history.bytes);
    }

    /// The changes that rebuild one exchange's history.
    pub fn as_changes(&self, exchange: ExchangeId) -> impl Iterator<Item = Change> {
        self.of(exchange).map(move |message| Change::HistoryAdvanced(exchange, 0, Some(message.clone())))
    }

    pub fn check_invariants(&self, exists: impl Fn(ExchangeId) -> bool) {
        for (&exchange, history) in &self.by_exchange {
            assert!(exists(exchange), "{exchange:?} is gone, and has a history");
            assert_eq!(history.messages.iter().map(bytes_of).sum::<usize>(), history.bytes);
        }
        assert_eq!(self.by_exchange.values().map(|history| history.bytes).sum::<usize>(), self.bytes);
    }
}

//! Putting a message into queues, whoever sends it: a client, a queue that dead-letters it, a delayed exchange,
//! a receipt, an event or the firehose. Nothing here knows of clients.
//!
//! The steps are always the same. `targets::route` finds the queues, `duplicates::filter` takes out those that
//! have the message's key, `Targets::admission` says what the rest would do, and `put::enqueue` does it.

pub(crate) mod copies;
pub(crate) mod dead_letter;
pub(crate) mod death;
pub(crate) mod delays;
pub(crate) mod duplicates;
pub(crate) mod events;
pub(crate) mod fallback;
pub(crate) mod finalize;
pub(crate) mod firehose;
pub(crate) mod insert;
pub(crate) mod likely_targets;
pub(crate) mod put;
pub(crate) mod receipts;
pub(crate) mod recent_history;
pub(crate) mod round_trip;
pub(crate) mod targets;
pub(crate) mod undelivered;

//! Streams: logs that keep their messages until retention drops them, and that each consumer reads for itself.
//!
//! A stream has a queue's name, bindings and policies, so it is a part of a `Queue` whose contents stay empty. Its
//! chunks are bodies in the journal, like any message.

pub(crate) mod block;
pub(crate) mod cursor;
pub(crate) mod filter;
pub(crate) mod index;
pub(crate) mod log;
pub(crate) mod misses;
pub(crate) mod options;
pub(crate) mod progress;
pub(crate) mod readers;
pub(crate) mod references;
pub(crate) mod retention;
pub(crate) mod scan;
pub(crate) mod views;

use std::collections::BTreeSet;

use leveret_model::SessionId;

use self::log::Log;
use self::misses::Misses;
use self::readers::Readers;

#[derive(Debug)]
pub(crate) struct Stream {
    pub log: Log,
    pub readers: Readers,
    /// The sessions that have declared a publisher on it. They are told when it is deleted.
    pub publishers: BTreeSet<SessionId>,
    pub misses: Option<Misses>,
}

impl Stream {
    pub fn new(log: Log) -> Self {
        Self { log, readers: Readers::default(), publishers: BTreeSet::new(), misses: None }
    }
}

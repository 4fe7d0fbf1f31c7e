//! `x-random` and `x-local-random`: each message goes to one binding, chosen at random.
//!
//! All queues are on the leader, so all are local, and the two types differ only in what may be bound.

use std::collections::BTreeSet;

use leveret_model::{Binding, Error, QueueType, text};

use super::budget::OverLimit;
use super::search::Search;

/// `queue` is `None` if the destination is an exchange.
pub(crate) fn check_local(routing_key: &[u8], queue: Option<QueueType>) -> Result<(), Error> {
    Err(Error::invalid(match queue {
        _ if !routing_key.is_empty() => {
            format!("Non empty binding '{}' key not permitted", text(routing_key))
        }
        Some(QueueType::Classic) => return Ok(()),
        Some(QueueType::Quorum) => "Queue type rabbit_quorum_queue not valid for this exchange type".into(),
        Some(QueueType::Stream) => "Queue type rabbit_stream_queue not valid for this exchange type".into(),
        None => "Destination not found".into(),
    }))
}

pub(super) fn route(bindings: &BTreeSet<Binding>, search: &mut Search) -> Result<(), OverLimit> {
    search.budget.spend(bindings.len() / 2)?;
    let chosen = search.random.usize(..bindings.len().max(1));
    search.found.extend(bindings.iter().nth(chosen).map(|binding| binding.destination));
    Ok(())
}

//! Leveret's extension for its own shovels and federation links: the methods of class 1000.
//!
//! Both ends announce the capability `leveret_links`. The link then sends `link.claim`, and from there on:
//!
//! | Method | From | Says |
//! |---|---|---|
//! | `link.source` | Either | The id of the delivery or the publish that comes next |
//! | `link.outcome` | The broker | What `basic.ack`, `basic.nack` and `basic.return` would, for exactly these publishes |
//! | `link.sync` | The link | Answer with `link.sync-ok` once the acks so far are durable |
//! | `link.forget` | The link | The source will never deliver these ids again. Each is two numbers of 64 bits |

use leveret_model::codec::Reader;
use leveret_model::{PublishOutcome, SourceId};

use crate::method::{LinkOutcome, LinkSourceId};

pub const LINKS_CAPABILITY: &str = "leveret_links";

/// By their numbers on the wire.
const OUTCOMES: [PublishOutcome; 7] = [
    PublishOutcome::Refused,
    PublishOutcome::Routed,
    PublishOutcome::Unroutable,
    PublishOutcome::Duplicate { is_kept_as_undelivered: false },
    PublishOutcome::QueueFull,
    PublishOutcome::RefusedAsUnroutable,
    PublishOutcome::NoReceiptQueue,
];

impl LinkOutcome {
    pub(crate) fn new(last: u64, count: u64, outcome: PublishOutcome) -> Self {
        let is_alike = |it| std::mem::discriminant(it) == std::mem::discriminant(&outcome);
        Self { last, count, code: OUTCOMES.iter().position(is_alike).unwrap_or(0) as u8 }
    }

    /// A code of a later version is a refusal.
    pub fn outcome(&self) -> PublishOutcome {
        OUTCOMES.get(usize::from(self.code)).copied().unwrap_or(PublishOutcome::Refused)
    }
}

impl From<SourceId> for LinkSourceId {
    fn from(SourceId { arrival_ms, number }: SourceId) -> Self {
        Self { arrival_ms, number }
    }
}

impl From<LinkSourceId> for SourceId {
    fn from(LinkSourceId { arrival_ms, number }: LinkSourceId) -> Self {
        Self { arrival_ms, number }
    }
}

pub fn encode_source_ids(ids: &[SourceId]) -> Vec<u8> {
    ids.iter().flat_map(|id| [id.arrival_ms, id.number]).flat_map(u64::to_be_bytes).collect()
}

pub(crate) fn decode_source_ids(bytes: &[u8]) -> Vec<SourceId> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(|| Some(SourceId { arrival_ms: reader.read().ok()?, number: reader.read().ok()? }))
        .collect()
}

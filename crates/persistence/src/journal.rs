//! Write, sync, and only then tell the engine.

use leveret_engine::{Batch, Engine};
use leveret_model::{Message, MessageId};
use leveret_store::{Body, Error, Journal};

/// Proof that batches are on disk. Only this can open the engine's gate for them.
#[must_use = "the gate stays shut until the engine is told"]
pub struct Synced<'a>(&'a mut Vec<Batch>);

impl<'a> Synced<'a> {
    /// For batches that a cluster has committed, and that this node's journal has synced.
    pub fn by_a_majority(batches: &'a mut Vec<Batch>) -> Self {
        Self(batches)
    }

    pub fn open_gate(self, engine: &mut Engine) {
        engine.disk().synced(self.0);
    }
}

/// Makes one entry of each batch that `DiskPort::take_batches` gave, with one sync for all.
pub fn write_batches<'a>(journal: &mut Journal, batches: &'a mut Vec<Batch>) -> Result<Synced<'a>, Error> {
    for batch in batches.iter() {
        journal.append(bodies(&batch.messages), &batch.records)?;
    }
    journal.sync()?;
    Ok(Synced(batches))
}

pub fn bodies(messages: &[(MessageId, Message)]) -> impl Iterator<Item = Body<'_>> + Clone {
    messages.iter().map(|(id, message)| Body { key: id.sequence(), parts: message.parts() })
}

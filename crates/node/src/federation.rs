//! Waiting for changes to the exchanges and queues that are federated.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use leveret_model::Destination;
use tokio::sync::Notify;

use crate::Stopped;
use crate::shard::Shard;

/// It belongs to one engine, and fails for good once that has stopped. Only one may be in use, since each change
/// is reported once.
pub struct FederationWatch {
    /// It must not keep a stopped engine's files open.
    shard: Weak<Shard>,
    wakeup: Arc<Notify>,
}

impl FederationWatch {
    pub(crate) fn new(shard: &Arc<Shard>) -> Self {
        Self { shard: Arc::downgrade(shard), wakeup: Arc::clone(&shard.federation_wakeup) }
    }

    /// Those whose upstreams, bindings or demand may have changed, or that are gone. The first call gives all that
    /// are federated. No change is lost if the future is dropped.
    pub async fn changes(&self) -> Result<BTreeSet<Destination>, Stopped> {
        loop {
            let changes = self.take()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            self.wakeup.notified().await;
        }
    }

    fn take(&self) -> Result<BTreeSet<Destination>, Stopped> {
        Ok(self.shard.upgrade().ok_or(Stopped)?.lock_if_running()?.engine.take_federation_changes())
    }
}

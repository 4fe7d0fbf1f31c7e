//! Writes the journal in a cluster: all that Raft has appended since the last sync.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_store::{Journal, JournalPosition};
use tokio::time::timeout;
use tracing::error;

use super::{Replica, formats};
use crate::Error;
use crate::types::Entry;

/// After this long without a sync, the journal writes a sync marker, which proves that its last entry was
/// synced.
const SYNC_MARKER_DELAY: Duration = Duration::from_millis(100);
const FULL_DISK_RETRY_DELAY: Duration = Duration::from_millis(100);

struct Written {
    position: JournalPosition,
    bytes: u64,
    wants_spare: bool,
}

/// Returns only when a write has failed.
pub async fn run(replica: &Arc<Replica>) -> Error {
    let mut needs_marker = false;
    loop {
        if replica.log_index.lock().waiting.is_empty() {
            let appended = replica.writer_wakeup.notified();
            if !needs_marker {
                appended.await;
            } else if timeout(SYNC_MARKER_DELAY, appended).await.is_err() {
                needs_marker = false;
                if let Err(error) = replica.block(write_sync_marker).await {
                    return error;
                }
            }
            continue;
        }
        needs_marker = true;
        if let Err(error) = write_appended(replica).await {
            return error;
        }
    }
}

async fn write_appended(replica: &Arc<Replica>) -> Result<(), Error> {
    let (entries, waiting) = {
        let mut log_index = replica.log_index.lock();
        (
            log_index.recent(log_index.unsynced..u64::MAX).cloned().collect::<Vec<_>>(),
            std::mem::take(&mut log_index.waiting),
        )
    };
    if let Some(first) = entries.first().map(|entry| entry.log_id.index) {
        let indexes = first..first + entries.len() as u64;
        let Written { position, bytes, wants_spare } =
            replica.block(move |replica| write(replica, &entries)).await?;
        replica.log_index.lock().note_synced(indexes, position, bytes);
        replica.written_bytes.fetch_add(bytes, Ordering::Relaxed);
        replica.wants_spare.store(wants_spare, Ordering::Relaxed);
        replica.synced.notify_waiters();
        if wants_spare {
            replica.maintenance.wakeup.notify_one();
        }
    }
    waiting.into_iter().for_each(|callback| callback.io_completed(Ok(())));
    Ok(())
}

/// On a full disk a write waits for room, until the node stops.
fn with_journal<T>(
    replica: &Arc<Replica>,
    work: impl FnOnce(&mut Journal) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut journal = replica.journal.lock();
    let journal = journal.as_mut().ok_or_else(|| Error::raft("the journal is closed"))?;
    let (waiting, mut has_complained) = (Arc::clone(replica), false);
    journal.on_full_disk(move |error| {
        if !std::mem::replace(&mut has_complained, true) {
            error!(%error, "no room for the journal; this node falls behind until there is");
        }
        waiting.directory.disk.sleep(FULL_DISK_RETRY_DELAY);
        !waiting.is_stopping.load(Ordering::Relaxed)
    });
    let result = work(journal);
    // The journal must not keep its replica alive.
    journal.on_full_disk(|_| false);
    result
}

pub fn write_sync_marker(replica: &Arc<Replica>) -> Result<(), Error> {
    with_journal(replica, |journal| Ok(journal.write_sync_marker()?))
}

fn write(replica: &Arc<Replica>, entries: &[Entry]) -> Result<Written, Error> {
    with_journal(replica, |journal| {
        replica.directory.disk.sleep(journal.sync_delay());
        let bytes_before = journal.bytes_written();
        pad(journal, entries[0].log_id.index)?;
        entries.iter().try_for_each(|entry| formats::append(journal, entry))?;
        journal.sync()?;
        let (position, bytes) =
            (journal.last_write().expect("it has just written"), journal.bytes_written() - bytes_before);
        Ok(Written { position, bytes, wants_spare: journal.wants_spare() })
    })
}

/// Appends empty entries until the journal has `entries`. Raft lets an empty log begin at any index, but the
/// journal has no gaps.
pub fn pad(journal: &mut Journal, entries: u64) -> Result<(), Error> {
    while journal.last_index().0 < entries {
        journal.append(iter::empty(), &[])?;
    }
    Ok(())
}

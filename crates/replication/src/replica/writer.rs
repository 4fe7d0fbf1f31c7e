//! The journal's thread in a cluster. It writes all that Raft has appended since its last sync.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_store::Journal;
use tracing::error;

use super::{Replica, formats};
use crate::Error;
use crate::types::Entry;

/// After this long without a sync, the journal writes a sync marker, which proves that its last entry was
/// synced.
const SYNC_MARKER_DELAY: Duration = Duration::from_millis(100);
const FULL_DISK_RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn run(replica: &Arc<Replica>) -> Result<(), Error> {
    let mut is_idle = true;
    loop {
        let mut log_index = replica.log_index.lock();
        if log_index.waiting.is_empty() && !log_index.is_closed {
            if is_idle {
                replica.writer_wakeup.wait(&mut log_index);
            } else {
                replica.writer_wakeup.wait_for(&mut log_index, SYNC_MARKER_DELAY);
            }
        }
        let entries: Vec<_> = log_index.recent(log_index.unsynced..u64::MAX).cloned().collect();
        let (waiting, is_closed) = (std::mem::take(&mut log_index.waiting), log_index.is_closed);
        drop(log_index);

        let mut journal = replica.journal.lock();
        let Some(journal) = journal.as_mut() else { return Ok(()) };
        is_idle = entries.is_empty();
        journal.on_full_disk(retry_on_full_disk(replica));
        if is_idle {
            journal.write_sync_marker()?
        } else {
            write(replica, journal, &entries)?
        }
        waiting.into_iter().for_each(|callback| callback.io_completed(Ok(())));
        std::thread::sleep(journal.sync_delay());
        if is_closed && is_idle {
            return Ok(());
        }
    }
}

/// On a full disk a write waits for room, until the node stops.
fn retry_on_full_disk(replica: &Arc<Replica>) -> impl FnMut(&leveret_store::Error) -> bool + use<> {
    let (replica, mut has_complained) = (Arc::clone(replica), false);
    move |error| {
        if !std::mem::replace(&mut has_complained, true) {
            error!(%error, "no room for the journal; this node falls behind until there is");
        }
        std::thread::sleep(FULL_DISK_RETRY_DELAY);
        !replica.is_stopping.load(Ordering::Relaxed)
    }
}

fn write(replica: &Replica, journal: &mut Journal, entries: &[Entry]) -> Result<(), Error> {
    let (first, bytes_before) = (entries[0].log_id.index, journal.bytes_written());
    pad(journal, first)?;
    entries.iter().try_for_each(|entry| formats::append(journal, entry))?;
    journal.sync()?;

    let (next, bytes) = (first + entries.len() as u64, journal.bytes_written() - bytes_before);
    let position = journal.last_write().expect("it has just written");
    replica.log_index.lock().note_synced(first..next, position, bytes);
    replica.written_bytes.fetch_add(bytes, Ordering::Relaxed);
    replica.wants_spare.store(journal.wants_spare(), Ordering::Relaxed);
    replica.synced.notify_waiters();
    if journal.wants_spare() {
        replica.maintenance_wakeup.notify_all();
    }
    Ok(())
}

/// Appends empty entries until the journal has `entries`. Raft lets an empty log begin at any index, but the
/// journal has no gaps.
pub fn pad(journal: &mut Journal, entries: u64) -> Result<(), Error> {
    while journal.last_index().0 < entries {
        journal.append(iter::empty(), &[])?;
    }
    Ok(())
}

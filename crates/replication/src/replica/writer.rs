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

/// After this long without a sync, the journal writes the marker that vouches for its last entry.
const REST_DELAY: Duration = Duration::from_millis(100);
const FULL_DISK_PAUSE: Duration = Duration::from_millis(100);

pub fn run(replica: &Arc<Replica>) -> Result<(), Error> {
    let mut is_rested = true;
    loop {
        let mut book = replica.book.lock();
        if book.waiting.is_empty() && !book.is_closed {
            if is_rested {
                replica.writer_bell.wait(&mut book);
            } else {
                replica.writer_bell.wait_for(&mut book, REST_DELAY);
            }
        }
        let entries: Vec<_> = book.recent(book.unsynced..u64::MAX).cloned().collect();
        let (waiting, is_closed) = (std::mem::take(&mut book.waiting), book.is_closed);
        drop(book);

        let mut journal = replica.journal.lock();
        let Some(journal) = journal.as_mut() else { return Ok(()) };
        is_rested = entries.is_empty();
        journal.on_full_disk(patience(replica));
        if is_rested {
            journal.write_sync_marker()?
        } else {
            write(replica, journal, &entries)?
        }
        waiting.into_iter().for_each(|callback| callback.io_completed(Ok(())));
        if is_closed && is_rested {
            return Ok(());
        }
    }
}

/// On a full disk a write waits for room, until the node stops.
fn patience(replica: &Arc<Replica>) -> impl FnMut(&leveret_store::Error) -> bool + use<> {
    let (replica, mut has_complained) = (Arc::clone(replica), false);
    move |error| {
        if !std::mem::replace(&mut has_complained, true) {
            error!(%error, "no room for the journal; this node falls behind until there is");
        }
        std::thread::sleep(FULL_DISK_PAUSE);
        !replica.is_stopping.load(Ordering::Relaxed)
    }
}

fn write(replica: &Replica, journal: &mut Journal, entries: &[Entry]) -> Result<(), Error> {
    let (first, bytes_before) = (entries[0].log_id.index, journal.bytes_written());
    pad(journal, first)?;
    entries.iter().try_for_each(|entry| formats::append(journal, entry))?;
    journal.sync()?;

    let (next, bytes) = (first + entries.len() as u64, journal.bytes_written() - bytes_before);
    let place = journal.last_write().expect("it has just written");
    replica.book.lock().note_synced(first..next, place, bytes);
    replica.written_bytes.fetch_add(bytes, Ordering::Relaxed);
    replica.wants_spare.store(journal.wants_spare(), Ordering::Relaxed);
    replica.synced.notify_waiters();
    if journal.wants_spare() {
        replica.standby_bell.notify_all();
    }
    Ok(())
}

/// Raft lets an empty log begin at any index, and the journal has no gaps.
pub fn pad(journal: &mut Journal, entries: u64) -> Result<(), Error> {
    while journal.last_index().0 < entries {
        journal.append(iter::empty(), &[])?;
    }
    Ok(())
}

//! The journal's thread on a single node.
//!
//! It takes all that has gathered since its last sync, so one sync serves every publisher, and an idle
//! broker waits for nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_engine::{Batch, Urgency};
use leveret_persistence::write_batches;
use leveret_store::Journal;
use tracing::error;

use crate::Error;
use crate::shard::{Shard, Stage};
use crate::spin::AdaptiveSpin;

/// How long records that nobody waits for, such as acks, may stay unwritten in the hope of sharing a later
/// sync.
const LAZY_DELAY: Duration = Duration::from_millis(5);
/// After this long without a sync, the journal writes a sync marker, which proves that its last entry was
/// synced.
const SYNC_MARKER_DELAY: Duration = Duration::from_millis(100);
/// A sync uses a whole block however little it writes. With no room for spare segments, syncs are this far
/// apart, so that a run of single acks does not use up the last segments before maintenance has freed others.
const SYNC_INTERVAL_WITHOUT_ROOM: Duration = Duration::from_millis(10);
const FULL_DISK_RETRY_DELAY: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

enum Task {
    Write,
    WriteSyncMarker,
    End,
}

/// Makes the journal retry on a full disk, which keeps the gate shut until there is room or the broker stops.
pub(crate) fn retry_on_full_disk(shard: Arc<Shard>) -> impl FnMut(&leveret_store::Error) -> bool {
    let mut next_log = Instant::now();
    move |error| {
        if next_log <= Instant::now() {
            next_log = Instant::now() + LOG_INTERVAL;
            error!(%error, "no room for the journal; all that needs it waits");
        }
        std::thread::sleep(FULL_DISK_RETRY_DELAY);
        shard.is_running()
    }
}

pub(crate) fn run(shard: &Shard, mut journal: Journal) -> Result<(), Error> {
    let (mut batches, mut marker_at, mut spin) = (Vec::new(), None, AdaptiveSpin::default());
    loop {
        match next_task(shard, &mut batches, marker_at) {
            Task::Write => {
                write(shard, &mut journal, &mut batches)?;
                if journal.wants_spare() && shard.alarms.lock().disk {
                    std::thread::sleep(SYNC_INTERVAL_WITHOUT_ROOM);
                }
                std::thread::sleep(journal.sync_delay());
                marker_at = Some(Instant::now() + SYNC_MARKER_DELAY);
                spin.spin_until(|| shard.sync_is_wanted.load(Ordering::Relaxed));
            }
            Task::WriteSyncMarker => {
                journal.write_sync_marker()?;
                marker_at = None;
            }
            Task::End => return Ok(journal.write_sync_marker()?),
        }
    }
}

fn next_task(shard: &Shard, batches: &mut Vec<Batch>, marker_at: Option<Instant>) -> Task {
    let (mut shared, mut lazy_until) = (shard.lock(), None);
    loop {
        let (wakes_for, deadline) = match shared.engine.status().urgency() {
            _ if shared.stage == Stage::Failed => return Task::End,
            Urgency::Now => break,
            Urgency::Soon if shared.stage == Stage::StoppingJournal => break,
            Urgency::Soon => {
                (Urgency::Now, Some(*lazy_until.get_or_insert_with(|| Instant::now() + LAZY_DELAY)))
            }
            Urgency::Nothing if shared.stage == Stage::StoppingJournal => return Task::End,
            Urgency::Nothing => (Urgency::Soon, marker_at),
        };
        shared.journal_wakes_for = Some(wakes_for);
        let timed_out = match deadline {
            Some(deadline) => shared.wait(|lock| shard.journal_wakeup.wait_until(lock, deadline)).timed_out(),
            None => {
                shared.wait(|lock| shard.journal_wakeup.wait(lock));
                false
            }
        };
        shared.journal_wakes_for = None;
        match (timed_out, shared.engine.status().urgency()) {
            (true, Urgency::Nothing) => return Task::WriteSyncMarker,
            (true, _) => break,
            (false, _) => {}
        }
    }
    shared.engine.disk().take_batches(batches);
    Task::Write
}

fn write(shard: &Shard, journal: &mut Journal, batches: &mut Vec<Batch>) -> Result<(), Error> {
    let (began, bytes_before) = (Instant::now(), journal.bytes_written());
    let synced = write_batches(journal, batches)?;
    shard.meters.synced(began.elapsed(), journal.bytes_written() - bytes_before);

    let (journal_bytes, wants_spare) = (journal.bytes_written(), journal.wants_spare());
    let mut shared = shard.lock();
    synced.open_gate(&mut shared.engine);
    let wakes_maintenance = shared.note_written(journal_bytes, wants_spare);
    let durable = shared.engine.status().durable();
    shard.flush_outputs(shared);
    shard.durable.send_replace(durable);
    shard.announce_sync(wakes_maintenance);
    Ok(())
}

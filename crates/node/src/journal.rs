//! The journal's thread.
//!
//! It takes all that has gathered since its last sync, so one sync serves every publisher, and an idle
//! broker waits for nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_engine::{Batch, Urgency};
use leveret_persistence::write_batches;
use leveret_replication::{NotLeader, ReplicatedLog};
use leveret_store::Journal;
use tracing::error;

use crate::Error;
use crate::node::{Node, Stage};
use crate::vigil::Vigil;

/// How long records that nobody waits for may wait for a sync that somebody does.
const LAZY_DELAY: Duration = Duration::from_millis(5);
/// After this long without a sync, the journal writes the marker that vouches for its last entry.
const REST_DELAY: Duration = Duration::from_millis(100);
/// A sync takes a block however little it writes. With no room for spares, syncs are this far apart, so that
/// a run of single acks does not use up the last segments before the keeper has freed others.
const SYNC_INTERVAL_WITHOUT_ROOM: Duration = Duration::from_millis(10);
const FULL_DISK_PAUSE: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

enum Chore {
    Write,
    Rest,
    End,
}

/// What the journal does on a full disk: it keeps the gate shut until there is room, or the broker stops.
pub(crate) fn patience(node: Arc<Node>) -> impl FnMut(&leveret_store::Error) -> bool {
    let mut next_complaint = Instant::now();
    move |error| {
        if next_complaint <= Instant::now() {
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
            error!(%error, "no room for the journal; all that needs it waits");
        }
        std::thread::sleep(FULL_DISK_PAUSE);
        node.is_running()
    }
}

/// Where batches become durable.
pub(crate) enum Vault {
    Journal(Box<Journal>),
    /// This node's journal, and those of a majority.
    Replicated(ReplicatedLog),
}

impl Vault {
    fn write_sync_marker(&mut self) -> Result<(), Error> {
        if let Self::Journal(journal) = self { Ok(journal.write_sync_marker()?) } else { Ok(()) }
    }

    fn bytes_written(&self) -> u64 {
        match self {
            Self::Journal(journal) => journal.bytes_written(),
            Self::Replicated(replicated_log) => replicated_log.bytes_written(),
        }
    }

    fn wants_spare(&self) -> bool {
        match self {
            Self::Journal(journal) => journal.wants_spare(),
            Self::Replicated(replicated_log) => replicated_log.wants_spare(),
        }
    }
}

pub(crate) fn run(node: &Node, mut journal: Vault) -> Result<(), Error> {
    let (mut batches, mut rest_at, mut vigil) = (Vec::new(), None, Vigil::default());
    loop {
        match next_chore(node, &mut batches, rest_at) {
            Chore::Write => {
                write(node, &mut journal, &mut batches)?;
                if journal.wants_spare() && node.alarms.lock().disk {
                    std::thread::sleep(SYNC_INTERVAL_WITHOUT_ROOM);
                }
                rest_at = Some(Instant::now() + REST_DELAY);
                vigil.watch(|| node.sync_is_wanted.load(Ordering::Relaxed));
            }
            Chore::Rest => {
                journal.write_sync_marker()?;
                rest_at = None;
            }
            Chore::End => return journal.write_sync_marker(),
        }
    }
}

fn next_chore(node: &Node, batches: &mut Vec<Batch>, rest_at: Option<Instant>) -> Chore {
    let (mut shared, mut lazy_until) = (node.lock(), None);
    loop {
        let (wakes_for, deadline) = match shared.broker.urgency() {
            _ if shared.stage == Stage::Failed => return Chore::End,
            Urgency::Now => break,
            Urgency::Soon if shared.stage == Stage::EndingJournal => break,
            Urgency::Soon => {
                (Urgency::Now, Some(*lazy_until.get_or_insert_with(|| Instant::now() + LAZY_DELAY)))
            }
            Urgency::Nothing if shared.stage == Stage::EndingJournal => return Chore::End,
            Urgency::Nothing => (Urgency::Soon, rest_at),
        };
        shared.journal_wakes_for = Some(wakes_for);
        let timed_out = match deadline {
            Some(deadline) => node.journal_bell.wait_until(&mut shared, deadline).timed_out(),
            None => {
                node.journal_bell.wait(&mut shared);
                false
            }
        };
        shared.journal_wakes_for = None;
        match (timed_out, shared.broker.urgency()) {
            (true, Urgency::Nothing) => return Chore::Rest,
            (true, _) => break,
            (false, _) => {}
        }
    }
    shared.broker.take_batches(batches);
    Chore::Write
}

fn write(node: &Node, journal: &mut Vault, batches: &mut Vec<Batch>) -> Result<(), Error> {
    let (began, bytes_before) = (Instant::now(), journal.bytes_written());
    let synced = match journal {
        Vault::Journal(journal) => write_batches(journal, batches)?,
        Vault::Replicated(replicated_log) => match replicated_log.commit(batches) {
            Ok(synced) => synced,
            Err(NotLeader) => {
                node.enter(Stage::Failed);
                return Ok(());
            }
        },
    };
    node.meters.synced(began.elapsed(), journal.bytes_written() - bytes_before);

    let (journal_bytes, wants_spare) = (journal.bytes_written(), journal.wants_spare());
    let mut shared = node.lock();
    synced.open_gate(&mut shared.broker);
    (shared.written.journal_bytes, shared.written.wants_spare) = (journal_bytes, wants_spare);
    let wakes_keeper = wants_spare || shared.is_due_for_checkpoint();
    let durable = shared.broker.durable();
    node.announce(shared);
    node.durable.send_replace(durable);
    node.durable_bell.notify_all();
    if wakes_keeper {
        node.keeper_bell.notify_one();
    }
    Ok(())
}

//! The maintenance thread: it writes checkpoints, which keep a start short, and reclaims dead space.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_engine::Snapshot;
use leveret_persistence::{Checkpointer, LIVE_SET_TIME_SHARE, checkpoint_interval_bytes};
use tracing::{info, warn};

use crate::Error;
use crate::shard::{Shard, Stage, Written};

/// With this much newly dead, a round is worth it even if little has been written.
const WORTH_RECLAIMING_BYTES: u64 = 16 << 20;
/// Under the disk alarm, this much is enough, dead or written: little more may come until the alarm ends.
const WORTH_RECLAIMING_UNDER_ALARM_BYTES: u64 = 1 << 20;
const TICK: Duration = Duration::from_secs(1);

/// The running totals at some moment.
#[derive(Clone, Copy, Default)]
struct Totals {
    written: Written,
    released_bytes: u64,
}

struct Maintenance<'a> {
    shard: &'a Shard,
    checkpointer: Checkpointer,
    is_leader: bool,
    at_last_round: Totals,
    last_round: Instant,
    next_live_set: Instant,
    /// Space is left that another round would free.
    owes_round: bool,
    has_room_for_rows: bool,
}

pub(crate) fn run(shard: &Shard, checkpointer: Checkpointer, is_leader: bool) -> Result<(), Error> {
    let now = Instant::now();
    let mut maintenance = Maintenance {
        shard,
        checkpointer,
        is_leader,
        at_last_round: Totals::default(),
        last_round: now,
        next_live_set: now,
        owes_round: true,
        has_room_for_rows: true,
    };
    shard.lock().written.checkpoint_at_bytes = checkpoint_interval_bytes(0);
    let mut disk_is_full = false;
    loop {
        match maintenance.turn() {
            Ok(Stage::Running | Stage::StoppingNetwork) => disk_is_full = false,
            Ok(_) => return Ok(()),
            Err(Error::Store(error)) if error.is_disk_full() => {
                if !std::mem::replace(&mut disk_is_full, true) {
                    warn!(%error, "no room for a checkpoint or a compaction; trying again");
                }
                if shard.lock().stage >= Stage::StoppingMaintenance {
                    return Ok(());
                }
                maintenance.owes_round = true;
                std::thread::sleep(TICK);
            }
            Err(error) => return Err(error),
        }
    }
}

impl Maintenance<'_> {
    fn turn(&mut self) -> Result<Stage, Error> {
        self.report_room();
        let mut shared = self.shard.lock();
        if shared.stage < Stage::StoppingMaintenance
            && !shared.written.wants_spare
            && !shared.is_due_for_checkpoint()
        {
            self.shard.maintenance_wakeup.wait_for(&mut shared, TICK);
        }
        let (stage, has_grown) = (shared.stage, shared.is_due_for_checkpoint());
        let totals = Totals { written: shared.written, released_bytes: shared.broker.released_disk_bytes() };
        shared.written.wants_spare = false;
        drop(shared);

        // A leader's clients wait while it stops, and its successor needs no checkpoint.
        if stage == Stage::StoppingMaintenance && !self.is_leader {
            self.checkpoint()?;
        } else if stage < Stage::StoppingMaintenance {
            self.round_if_due(totals, has_grown)?;
            if totals.written.wants_spare {
                self.checkpointer.prepare_spares()?;
            }
        }
        Ok(stage)
    }

    fn report_room(&mut self) {
        let has_room = self.checkpointer.report_room(self.shard);
        match (std::mem::replace(&mut self.has_room_for_rows, has_room), has_room) {
            (true, false) => {
                warn!("no room for ledgers, deduplication keys, dead letters or receipts; they wait")
            }
            (false, true) => {
                info!("there is room again for ledgers, deduplication keys, dead letters and receipts")
            }
            _ => {}
        }
    }

    fn round_if_due(&mut self, totals: Totals, has_grown: bool) -> Result<(), Error> {
        let before = self.at_last_round;
        let released_bytes = totals.released_bytes - before.released_bytes;
        let stirred_bytes = released_bytes + totals.written.journal_bytes - before.written.journal_bytes;
        self.owes_round |= self.checkpointer.has_released_segments() && self.shard.alarms.lock().disk;
        let has_changed = has_grown
            || released_bytes >= WORTH_RECLAIMING_BYTES
            || (stirred_bytes >= WORTH_RECLAIMING_UNDER_ALARM_BYTES && self.shard.alarms.lock().disk)
            || totals.written.spill_bytes - before.written.spill_bytes >= checkpoint_interval_bytes(0);
        if !(has_grown || ((has_changed || self.owes_round) && self.last_round.elapsed() >= TICK)) {
            return Ok(());
        }
        let Some(snapshot) = self.checkpoint()? else { return Ok(()) };
        (self.at_last_round, self.last_round) = (totals, Instant::now());
        // The journal is kept back to the checkpoint before this one, so one more round frees more.
        self.owes_round = !self.reclaim(&snapshot)? || has_changed;
        Ok(())
    }

    /// Returns `None` if the journal failed first.
    fn checkpoint(&mut self) -> Result<Option<Snapshot>, Error> {
        // Something else may have filled the disk since this turn began.
        self.report_room();
        let mut shared = self.shard.lock();
        let (snapshot, journal_bytes) = (shared.broker.snapshot(), shared.written.journal_bytes);
        self.shard.flush_outputs(shared);
        let state = snapshot.encode();
        self.shard.meters.checkpoint_bytes.store(state.len() as u64, Ordering::Relaxed);
        self.shard.lock().written.checkpoint_at_bytes =
            journal_bytes + checkpoint_interval_bytes(state.len());
        let written = self.checkpointer.checkpoint(self.shard, &snapshot, state);
        if written.as_ref().is_err_and(leveret_store::Error::is_disk_full) {
            // Or not even deleting every queue would free the room that the checkpoint lacks.
            let live_set = self.checkpointer.live_set_without_checkpoint(&snapshot);
            self.checkpointer.reclaim(&live_set, || self.shard.is_running())?;
        }
        Ok(written?.then_some(snapshot))
    }

    /// Returns whether it got to the end.
    fn reclaim(&mut self, snapshot: &Snapshot) -> Result<bool, Error> {
        let began = Instant::now();
        if began < self.next_live_set {
            return Ok(false);
        }
        let live_set = self.checkpointer.live_set(snapshot, self.at_last_round.written.spill_bytes > 0);
        self.next_live_set = began + began.elapsed() * LIVE_SET_TIME_SHARE;
        let should_continue = || {
            let shared = self.shard.lock();
            shared.stage == Stage::Running && !shared.is_due_for_checkpoint()
        };
        Ok(self.checkpointer.reclaim(&live_set, should_continue)?)
    }
}

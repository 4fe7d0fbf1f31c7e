//! The maintenance thread: it writes checkpoints, which keep a start short, and reclaims dead space.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_engine::Snapshot;
use leveret_persistence::{Activity, CheckpointScheduler, Checkpointer};
use tracing::{info, warn};

use crate::Error;
use crate::shard::{Shard, Stage};

const TICK: Duration = Duration::from_secs(1);

struct Maintenance<'a> {
    shard: &'a Shard,
    checkpointer: Checkpointer,
    scheduler: CheckpointScheduler,
    has_room_for_rows: bool,
}

pub(crate) fn run(shard: &Shard, checkpointer: Checkpointer) -> Result<(), Error> {
    let scheduler = CheckpointScheduler::for_engine(Instant::now());
    shard.lock().written.checkpoint_at_bytes = scheduler.checkpoint_at_bytes();
    let mut maintenance = Maintenance { shard, checkpointer, scheduler, has_room_for_rows: true };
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
                maintenance.scheduler.disk_was_full();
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
            shared.wait(|lock| self.shard.maintenance_wakeup.wait_for(lock, TICK));
        }
        let (stage, wants_spare) = (shared.stage, std::mem::take(&mut shared.written.wants_spare));
        let mut activity = Activity {
            journal_bytes: shared.written.journal_bytes,
            spill_bytes: shared.written.spill_bytes,
            released_bytes: shared.engine.status().released_disk_bytes(),
            wants_checkpoint: shared.engine.status().wants_checkpoint(),
            has_released_segments: self.checkpointer.has_released_segments(),
            ..Activity::default()
        };
        drop(shared);
        activity.has_disk_alarm = self.shard.alarms.lock().disk;

        if stage == Stage::StoppingMaintenance {
            self.checkpoint()?;
        } else if stage < Stage::StoppingMaintenance {
            if self.scheduler.is_due(Instant::now(), &activity) {
                self.round(&activity)?;
            }
            if wants_spare {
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

    fn round(&mut self, activity: &Activity) -> Result<(), Error> {
        let Some((snapshot, state_bytes)) = self.checkpoint()? else { return Ok(()) };
        self.scheduler.checkpoint_stored(Instant::now(), activity, state_bytes);
        self.shard.lock().written.checkpoint_at_bytes = self.scheduler.checkpoint_at_bytes();
        let should_continue = || {
            let shared = self.shard.lock();
            shared.stage == Stage::Running && !shared.is_due_for_checkpoint()
        };
        Ok(self.checkpointer.finish_round(&mut self.scheduler, &snapshot, Instant::now, should_continue)?)
    }

    /// Returns the snapshot with its encoded size, or `None` if the journal failed first.
    fn checkpoint(&mut self) -> Result<Option<(Snapshot, usize)>, Error> {
        // Something else may have filled the disk since this turn began.
        self.report_room();
        let snapshot = Checkpointer::take_snapshot(self.shard);
        let state = snapshot.encode();
        let state_bytes = state.len();
        self.shard.meters.checkpoint_bytes.store(state_bytes as u64, Ordering::Relaxed);
        let written = self.checkpointer.checkpoint(self.shard, &snapshot, state);
        if written.as_ref().is_err_and(leveret_store::Error::is_disk_full) {
            // Dead segments may hold the room that the next attempt needs.
            let live_set = self.checkpointer.live_set_without_checkpoint(&snapshot);
            self.checkpointer.reclaim(&live_set, || self.shard.is_running())?;
        }
        Ok(written?.then_some((snapshot, state_bytes)))
    }
}

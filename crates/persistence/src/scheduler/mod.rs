//! The one policy for when to write a checkpoint and reclaim space, on a single node, a leader or a follower.
//!
//! A *round* is a checkpoint followed by reclaiming. It is due for one of three reasons:
//!
//! - The journal has grown, so that a start would replay too much. This round does not wait.
//! - Enough has died to be worth freeing.
//! - The last round left space behind. The journal is kept back to the checkpoint before the newest, so it
//!   takes a second round to free all that the first found dead.

use std::time::{Duration, Instant};

/// A checkpoint is due after this much journal, or after a few times its own size if that is more.
const CHECKPOINT_INTERVAL_BYTES: u64 = 48 << 20;
const JOURNAL_PER_CHECKPOINT_BYTE: u64 = 4;
/// With this much newly dead, a round is worth it even if little has been written.
const WORTH_RECLAIMING_BYTES: u64 = 16 << 20;
/// Under the disk alarm, this much is enough, dead or written: little more may come until the alarm ends.
const WORTH_RECLAIMING_UNDER_ALARM_BYTES: u64 = 1 << 20;
/// The least time between rounds that only free space.
const ROUND_INTERVAL: Duration = Duration::from_secs(1);
/// The same for a follower without a disk alarm. Any entry makes it start a round, so it waits longer.
const FOLLOWER_ROUND_INTERVAL: Duration = Duration::from_secs(10);
/// Finding the live messages of a huge backlog takes at most one part in this many of the time.
const LIVE_SET_TIME_SHARE: u32 = 10;

/// What the scheduler decides by. The numbers are running totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub journal_bytes: u64,
    /// The bytes of transient messages written to disk. Only an engine spills.
    pub spill_bytes: u64,
    /// The bytes on disk of messages that have died. Only an engine counts them.
    pub released_bytes: u64,
    /// The entries that a follower has applied. Unused for an engine.
    pub applied_entries: u64,
    /// Whether enough rows wait in memory to be worth moving to the index.
    pub wants_checkpoint: bool,
    pub has_disk_alarm: bool,
    /// See [`Checkpointer::has_released_segments`](crate::Checkpointer::has_released_segments).
    pub has_released_segments: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// A single node or a leader, whose engine counts the bytes that die.
    Engine,
    /// A follower only replays records, and must assume that any entry has freed something.
    Follower,
}

/// Decides when a round is due. It does no I/O, and is told the time.
///
/// Ask [`Self::is_due`] at least once a second, and when the journal reaches [`Self::checkpoint_at_bytes`].
/// If a round is due, write a checkpoint, report it to [`Self::checkpoint_stored`] with the same activity, and
/// call [`Checkpointer::finish_round`](crate::Checkpointer::finish_round). A round whose checkpoint failed
/// stays due. Report any maintenance that failed for a full disk to [`Self::disk_was_full`].
#[derive(Debug)]
pub struct CheckpointScheduler {
    role: Role,
    checkpoint_at_bytes: u64,
    at_last_round: Activity,
    last_round: Instant,
    next_live_set: Instant,
    /// Whether space is left that another round would free.
    owes_round: bool,
    /// Whether the last round had a reason other than the one before it, and so needs a second.
    needs_second_round: bool,
}

impl CheckpointScheduler {
    /// For an engine that has just started, and whose totals count from zero.
    pub fn for_engine(now: Instant) -> Self {
        Self::new(Role::Engine, now, Activity::default())
    }

    /// For a follower whose newest checkpoint covers `checkpointed_entries`.
    pub fn for_follower(now: Instant, journal_bytes: u64, checkpointed_entries: u64) -> Self {
        let start = Activity { journal_bytes, applied_entries: checkpointed_entries, ..Activity::default() };
        Self::new(Role::Follower, now, start)
    }

    fn new(role: Role, now: Instant, start: Activity) -> Self {
        Self {
            role,
            checkpoint_at_bytes: start.journal_bytes + CHECKPOINT_INTERVAL_BYTES,
            at_last_round: start,
            last_round: now,
            next_live_set: now,
            // Whoever had the store before may have left dead segments.
            owes_round: true,
            needs_second_round: false,
        }
    }

    /// The journal total at which a checkpoint is due without delay.
    pub fn checkpoint_at_bytes(&self) -> u64 {
        self.checkpoint_at_bytes
    }

    pub fn is_due(&mut self, now: Instant, activity: &Activity) -> bool {
        // A node that has yet to join its cluster must keep its directory empty.
        if self.role == Role::Follower && activity.applied_entries == 0 {
            return false;
        }
        self.owes_round |= activity.has_disk_alarm && activity.has_released_segments;
        let interval = match self.role {
            Role::Follower if !activity.has_disk_alarm => FOLLOWER_ROUND_INTERVAL,
            _ => ROUND_INTERVAL,
        };
        let has_waited = now.saturating_duration_since(self.last_round) >= interval;
        self.has_grown(activity) || (has_waited && (self.owes_round || self.is_worth_reclaiming(activity)))
    }

    /// `state_bytes` is the size of the checkpoint.
    pub fn checkpoint_stored(&mut self, now: Instant, activity: &Activity, state_bytes: usize) {
        self.needs_second_round = self.has_grown(activity) || self.is_worth_reclaiming(activity);
        let interval_bytes = CHECKPOINT_INTERVAL_BYTES.max(JOURNAL_PER_CHECKPOINT_BYTE * state_bytes as u64);
        self.checkpoint_at_bytes = activity.journal_bytes + interval_bytes;
        (self.at_last_round, self.last_round, self.owes_round) = (*activity, now, true);
    }

    /// Schedules another round, which may free the room that was lacking.
    pub fn disk_was_full(&mut self) {
        self.owes_round = true;
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.at_last_round.spill_bytes > 0
    }

    /// If not, the round frees nothing, and another stays owed.
    pub(crate) fn may_find_live_set(&self, now: Instant) -> bool {
        now >= self.next_live_set
    }

    pub(crate) fn found_live_set(&mut self, began: Instant, ended: Instant) {
        self.next_live_set = began + ended.saturating_duration_since(began) * LIVE_SET_TIME_SHARE;
    }

    /// The round has freed all that it could.
    pub(crate) fn reclaimed_all(&mut self) {
        self.owes_round = self.needs_second_round;
    }

    fn has_grown(&self, activity: &Activity) -> bool {
        // A follower's journal also grows by entries that are not committed yet, which no checkpoint covers.
        let would_cover_more = self.role == Role::Engine || self.has_applied_more(activity);
        would_cover_more && (activity.journal_bytes >= self.checkpoint_at_bytes || activity.wants_checkpoint)
    }

    fn has_applied_more(&self, activity: &Activity) -> bool {
        activity.applied_entries != self.at_last_round.applied_entries
    }

    fn is_worth_reclaiming(&self, activity: &Activity) -> bool {
        if self.role == Role::Follower {
            return self.has_applied_more(activity);
        }
        let before = &self.at_last_round;
        let released_bytes = activity.released_bytes - before.released_bytes;
        let written_bytes = activity.journal_bytes - before.journal_bytes;
        released_bytes >= WORTH_RECLAIMING_BYTES
            || (activity.has_disk_alarm
                && released_bytes + written_bytes >= WORTH_RECLAIMING_UNDER_ALARM_BYTES)
            || activity.spill_bytes - before.spill_bytes >= CHECKPOINT_INTERVAL_BYTES
    }
}

#[cfg(test)]
mod tests;

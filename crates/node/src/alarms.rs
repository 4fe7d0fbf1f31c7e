//! The alarms for memory and disk, which block publishers, and the thread that watches for them.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_config::{Config, Limit};
use leveret_replication::Health;
use leveret_store::Options;
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::machine;
use crate::shard::{Shard, Stage};

/// The next check comes before the remaining room could be used up at this rate.
const FASTEST_BYTES_PER_MS: u64 = 2_000_000;
const SHORTEST_INTERVAL_MS: u64 = 5;
const LONGEST_INTERVAL_MS: u64 = 1000;
const INTERVAL_UNDER_ALARM_MS: u64 = 200;
/// Releasing free memory holds up the threads that allocate, so it is done no more often than this.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
/// One segment for the acks that drain the queues, and one for a compaction or a start.
const RESERVED_SEGMENTS: u64 = 2;
/// What publishers have sent and the journal has yet to write when an alarm goes off.
const RESERVED_IN_FLIGHT_BYTES: u64 = 32 << 20;
/// Space is freed only after two more checkpoints, and the oldest is deleted only once the newest is
/// complete.
const RESERVED_CHECKPOINTS: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alarms {
    pub memory: bool,
    pub disk: bool,
}

impl From<&Health> for Alarms {
    fn from(health: &Health) -> Self {
        Self { memory: health.has_memory_alarm, disk: health.has_disk_alarm }
    }
}

impl Alarms {
    pub fn or(self, other: Self) -> Self {
        Self { memory: self.memory || other.memory, disk: self.disk || other.disk }
    }

    /// The raised alarms, by their names in RabbitMQ's API.
    pub fn resources(self) -> impl Iterator<Item = &'static str> {
        [self.memory.then_some("memory"), self.disk.then_some("disk")].into_iter().flatten()
    }

    /// What `connection.blocked` says, if there is an alarm.
    pub fn reason(self) -> Option<&'static str> {
        match (self.disk, self.memory) {
            (false, false) => None,
            (false, true) => Some("low on memory"),
            (true, false) => Some("low on disk"),
            (true, true) => Some("low on disk & memory"),
        }
    }
}

/// Memory and disk against their limits.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub resident_bytes: u64,
    pub total_memory_bytes: u64,
    pub memory_high_watermark: Limit,
    pub memory_limit_bytes: u64,
    /// `None` if the file system does not tell.
    pub disk_free_bytes: Option<u64>,
    pub disk_free_limit_bytes: u64,
    /// The alarm also goes off below this, however low the limit is.
    pub disk_reserve_bytes: u64,
}

impl Resources {
    /// The free space below which the alarm goes off.
    pub fn disk_floor_bytes(&self) -> u64 {
        self.disk_free_limit_bytes.max(self.disk_reserve_bytes)
    }

    fn alarms(&self) -> Alarms {
        Alarms {
            memory: self.resident_bytes > self.memory_limit_bytes,
            disk: self.disk_free_bytes.is_some_and(|free| free < self.disk_floor_bytes()),
        }
    }

    fn check_interval(&self) -> Duration {
        let in_memory = self.memory_limit_bytes.checked_sub(self.resident_bytes);
        let on_disk = self.disk_free_bytes.unwrap_or(u64::MAX).checked_sub(self.disk_floor_bytes());
        Duration::from_millis(in_memory.min(on_disk).map_or(INTERVAL_UNDER_ALARM_MS, |room| {
            (room / FASTEST_BYTES_PER_MS).clamp(SHORTEST_INTERVAL_MS, LONGEST_INTERVAL_MS)
        }))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub memory: Limit,
    pub disk: Limit,
}

/// Compares memory and disk with their limits. The alarms thread calls [`Self::run`]; anyone who needs fresh
/// figures calls [`Self::check`]. It outlives `stop_app`, so limits that an operator has set stay in force.
pub(crate) struct AlarmMonitor {
    data_dir: PathBuf,
    total_memory_bytes: u64,
    fixed_reserve_bytes: u64,
    pub limits: Mutex<Limits>,
    /// The alarms of the other nodes. They block publishers here too, since every node stores what is
    /// published.
    pub peer_alarms: Mutex<Alarms>,
    /// This node's own alarms. Locked from a measurement until the engine is told, so that an older
    /// measurement cannot overwrite a newer one.
    raised: Mutex<Alarms>,
}

impl AlarmMonitor {
    pub fn new(config: &Config) -> Self {
        Self {
            data_dir: config.data_dir.clone(),
            total_memory_bytes: machine::memory_bytes(config),
            fixed_reserve_bytes: RESERVED_SEGMENTS * Options::default().segment_bytes
                + RESERVED_IN_FLIGHT_BYTES
                + config.max_message_size,
            limits: Mutex::new(Limits { memory: config.memory_high_watermark, disk: config.disk_free_limit }),
            peer_alarms: Mutex::default(),
            raised: Mutex::default(),
        }
    }

    /// Measures, and raises or clears the alarms. `shard` is there unless the broker is stopped.
    pub fn check(&self, shard: Option<&Shard>) -> (Resources, Alarms) {
        let mut raised = self.raised.lock();
        let resources = self.measure(shard);
        let alarms = resources.alarms();
        log_changes(std::mem::replace(&mut raised, alarms), &resources);
        let in_force = alarms.or(*self.peer_alarms.lock());
        if let Some(shard) = shard
            && std::mem::replace(&mut *shard.alarms.lock(), in_force) != in_force
        {
            let mut shared = shard.lock();
            shared.engine.set_memory_alarm(in_force.memory);
            shared.engine.set_alarm(in_force.reason().map(String::from));
            shard.flush_outputs(shared);
        }
        (resources, alarms)
    }

    fn measure(&self, shard: Option<&Shard>) -> Resources {
        let limits = *self.limits.lock();
        let checkpoint_bytes = shard.map_or(0, |shard| shard.meters.checkpoint_bytes.load(Ordering::Relaxed));
        Resources {
            resident_bytes: machine::resident_bytes(),
            total_memory_bytes: self.total_memory_bytes,
            memory_high_watermark: limits.memory,
            memory_limit_bytes: limits.memory.bytes(self.total_memory_bytes),
            disk_free_bytes: machine::free_disk_bytes(&self.data_dir),
            disk_free_limit_bytes: limits.disk.bytes(self.total_memory_bytes),
            disk_reserve_bytes: self.fixed_reserve_bytes + RESERVED_CHECKPOINTS * checkpoint_bytes,
        }
    }

    pub fn run(&self, shard: &Shard) {
        let mut next_release = Instant::now();
        loop {
            let (resources, alarms) = self.check(Some(shard));
            if alarms.memory && next_release <= Instant::now() {
                // Memory that the allocator keeps would hold the alarm up after the queues have emptied.
                machine::release_free_memory();
                next_release = Instant::now() + RELEASE_INTERVAL;
            }
            let check_interval = resources.check_interval();
            let mut shared = shard.lock();
            if shared.stage != Stage::Running {
                return;
            }
            shared.wait(|lock| shard.alarms_wakeup.wait_for(lock, check_interval));
        }
    }
}

fn log_changes(before: Alarms, resources: &Resources) {
    let now = resources.alarms();
    let (resident_bytes, limit_bytes) = (resources.resident_bytes, resources.memory_limit_bytes);
    match (before.memory, now.memory) {
        (false, true) => warn!(resident_bytes, limit_bytes, "memory alarm set: publishers are blocked"),
        (true, false) => info!(resident_bytes, limit_bytes, "memory alarm cleared"),
        _ => {}
    }
    let (free_bytes, limit_bytes) = (resources.disk_free_bytes, resources.disk_floor_bytes());
    match (before.disk, now.disk) {
        (false, true) => warn!(free_bytes, limit_bytes, "disk alarm set: publishers are blocked"),
        (true, false) => info!(free_bytes, limit_bytes, "disk alarm cleared"),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_free_disk(bytes: u64) -> Resources {
        let config = Config { total_memory_override_bytes: Some(1 << 50), ..Config::default() };
        Resources { disk_free_bytes: Some(bytes), ..AlarmMonitor::new(&config).measure(None) }
    }

    #[test]
    fn the_reserve_raises_the_alarm_above_a_small_limit() {
        let resources = with_free_disk(60_000_000);
        assert_eq!(resources.disk_free_limit_bytes, 50_000_000);
        assert_eq!(resources.alarms().reason(), Some("low on disk"));
        assert_eq!(with_free_disk(resources.disk_reserve_bytes).alarms().reason(), None);
    }

    #[test]
    fn checks_come_sooner_as_the_limit_nears() {
        let floor = with_free_disk(0).disk_floor_bytes();
        let intervals =
            [0, 200_000_000, 1 << 40].map(|room| with_free_disk(floor + room).check_interval().as_millis());
        assert_eq!(intervals, [5, 100, 1000]);
    }
}

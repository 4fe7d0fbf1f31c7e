//! The alarms for memory and disk, which block publishers, and the thread that watches for them.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_config::{Config, Limit};
use leveret_replication::Health;
use leveret_store::Options;
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::machine;
use crate::node::{Node, Stage};

/// The next look comes before the room that is left could be used up at this rate.
const FASTEST_BYTES_PER_MS: u64 = 2_000_000;
const SHORTEST_PAUSE_MS: u64 = 5;
const LONGEST_PAUSE_MS: u64 = 1000;
const PAUSE_UNDER_ALARM_MS: u64 = 200;
/// One for the acks that drain the queues, and one for a compaction or a start.
const RESERVED_SEGMENTS: u64 = 2;
/// What publishers have sent and the journal has yet to write when an alarm goes off.
const RESERVED_IN_FLIGHT_BYTES: u64 = 32 << 20;
/// Space is freed only when two more have been written, and the oldest goes after the newest is whole.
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

    /// What RabbitMQ's API calls those that are raised.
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

    fn pause(&self) -> Duration {
        let in_memory = self.memory_limit_bytes.checked_sub(self.resident_bytes);
        let on_disk = self.disk_free_bytes.unwrap_or(u64::MAX).checked_sub(self.disk_floor_bytes());
        Duration::from_millis(in_memory.min(on_disk).map_or(PAUSE_UNDER_ALARM_MS, |room| {
            (room / FASTEST_BYTES_PER_MS).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS)
        }))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub memory: Limit,
    pub disk: Limit,
}

/// It outlives a stop of the broker, and so do the limits.
pub(crate) struct Watch {
    data_dir: PathBuf,
    total_memory_bytes: u64,
    fixed_reserve_bytes: u64,
    pub limits: Mutex<Limits>,
    /// Those of the cluster's other nodes, which must store whatever is published here.
    pub of_peers: Mutex<Alarms>,
    /// Locked from a measurement until the core knows of it, so that an older one never wins.
    raised: Mutex<Alarms>,
}

impl Watch {
    pub fn new(config: &Config) -> Self {
        Self {
            data_dir: config.data_dir.clone(),
            total_memory_bytes: machine::memory_bytes(config),
            fixed_reserve_bytes: RESERVED_SEGMENTS * Options::default().segment_bytes
                + RESERVED_IN_FLIGHT_BYTES
                + config.max_message_size,
            limits: Mutex::new(Limits { memory: config.memory_high_watermark, disk: config.disk_free_limit }),
            of_peers: Mutex::default(),
            raised: Mutex::default(),
        }
    }

    /// Measures, and raises or clears the alarms. `node` is there unless the broker is stopped.
    pub fn look(&self, node: Option<&Node>) -> (Resources, Alarms) {
        let mut raised = self.raised.lock();
        let resources = self.measure(node);
        let alarms = resources.alarms();
        log_changes(std::mem::replace(&mut raised, alarms), &resources);
        let felt = alarms.or(*self.of_peers.lock());
        if let Some(node) = node
            && std::mem::replace(&mut *node.alarms.lock(), felt) != felt
        {
            let mut shared = node.lock();
            shared.broker.set_memory_alarm(felt.memory);
            shared.broker.set_alarm(felt.reason().map(String::from));
            node.announce(shared);
        }
        (resources, alarms)
    }

    fn measure(&self, node: Option<&Node>) -> Resources {
        let limits = *self.limits.lock();
        let checkpoint_bytes = node.map_or(0, |node| node.meters.checkpoint_bytes.load(Ordering::Relaxed));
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

    pub fn run(&self, node: &Node) {
        loop {
            let pause = self.look(Some(node)).0.pause();
            let mut shared = node.lock();
            if shared.stage != Stage::Running {
                return;
            }
            node.watch_bell.wait_for(&mut shared, pause);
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
        Resources { disk_free_bytes: Some(bytes), ..Watch::new(&config).measure(None) }
    }

    #[test]
    fn the_reserve_raises_the_alarm_above_a_small_limit() {
        let resources = with_free_disk(60_000_000);
        assert_eq!(resources.disk_free_limit_bytes, 50_000_000);
        assert_eq!(resources.alarms().reason(), Some("low on disk"));
        assert_eq!(with_free_disk(resources.disk_reserve_bytes).alarms().reason(), None);
    }

    #[test]
    fn looks_come_sooner_as_the_limit_nears() {
        let floor = with_free_disk(0).disk_floor_bytes();
        let pauses = [0, 200_000_000, 1 << 40].map(|room| with_free_disk(floor + room).pause().as_millis());
        assert_eq!(pauses, [5, 100, 1000]);
    }
}

//! The store on a disk with a cloud volume's quota, in the simulated disk's time.

use std::sync::Arc;
use std::time::Duration;

use leveret_store::{Disk, Options, SegmentSet, SimulatedDisk, Streams, ThrottledDisk};
use roaring::RoaringTreemap;

use crate::harness::{JournalPosition, Opened, simulated};

const BETWEEN_MESSAGES: Duration = Duration::from_micros(100);

fn on_cloud_volume() -> (SimulatedDisk, Opened) {
    let disk = SimulatedDisk::new(1);
    let throttled = Arc::new(ThrottledDisk::new(Arc::new(disk.clone()), 3000, 125_000_000));
    let options = Options { segment_bytes: 4 << 20, ..Options::default() };
    (disk, JournalPosition { disk: throttled, path: "/data".into(), options }.open())
}

/// The 50th and 99th percentiles of the time to a confirm, in the second second of 10,000 messages a second.
fn confirm_times(waits_as_told: bool) -> [Duration; 2] {
    let (disk, mut opened) = on_cloud_volume();
    let (mut next, mut times) = (0, Vec::new());
    while next < 20_000 {
        disk.sleep(BETWEEN_MESSAGES.max(opened.store.journal.sync_delay() * u32::from(waits_as_told)));
        let due = next..disk.now().div_duration_f64(BETWEEN_MESSAGES) as u32;
        opened.publish(due.start.into()..due.end.into(), 100, "");
        next = due.end;
        times.extend(
            due.filter(|&number| number >= 10_000).map(|number| disk.now() - BETWEEN_MESSAGES * number),
        );
    }
    times.sort();
    [50, 99].map(|percent| times[times.len() * percent / 100])
}

#[test]
fn syncs_that_wait_as_they_are_told_stay_within_the_quota() {
    assert!(
        confirm_times(false)[1] > Duration::from_millis(50),
        "the quota should stall a journal that ignores it"
    );
    let [median, slow] = confirm_times(true);
    assert!(median < Duration::from_millis(1) && slow < 5 * median, "{median:?} {slow:?}");
}

#[test]
fn a_disk_without_a_quota_delays_no_sync() {
    let (disk, directory) = simulated(1);
    let mut opened = directory.open();
    for key in 0..1000 {
        opened.publish(key..key + 1, 100, "");
        assert_eq!(opened.store.journal.sync_delay(), Duration::ZERO);
        disk.sleep(BETWEEN_MESSAGES);
    }
}

#[test]
fn zeroing_gives_way_to_the_journal_only_once_a_spare_is_ready() {
    let disk = SimulatedDisk::new(1);
    let options = Options { segment_bytes: 1 << 20, spare_segments: 1, ..Options::default() };
    let time_to_prepare = |path: &str, options| {
        let mut opened = JournalPosition { disk: Arc::new(disk.clone()), path: path.into(), options }.open();
        opened.publish(0..1, 100, "");
        let began = disk.now();
        opened.store.maintenance.prepare().unwrap();
        disk.now() - began
    };
    assert_eq!(time_to_prepare("/one", options.clone()), Duration::ZERO);
    // Four writes of 256 KiB at 32 MB a second, of which the first does not wait.
    assert_eq!(time_to_prepare("/two", Options { spare_segments: 2, ..options }).as_millis(), 24);
}

/// The time that compaction waits beside a busy journal, when one body in so many is live.
fn compaction_time(live_one_in: usize) -> Duration {
    let (disk, directory) = simulated(1);
    let mut opened = directory.open();
    opened.fill(0..400, 2000);
    for _ in 0..2 {
        opened.store.maintenance.checkpoint(opened.store.journal.last_index(), b"").unwrap();
    }
    opened.store.maintenance.prepare().unwrap();
    disk.sleep(Duration::from_secs(10));
    opened.publish(400..401, 100, "");
    let (live, began): (RoaringTreemap, _) = ((0..400).step_by(live_one_in).collect(), disk.now());
    assert!(
        opened
            .store
            .maintenance
            .reclaim(SegmentSet::Journal, &live, &Streams::default(), 399)
            .unwrap()
            .bytes_copied
            > 0
    );
    disk.now() - began
}

#[test]
fn compaction_gives_way_to_the_journal_unless_the_directory_is_mostly_waste() {
    assert!(compaction_time(2) > Duration::ZERO);
    assert_eq!(compaction_time(20), Duration::ZERO);
}

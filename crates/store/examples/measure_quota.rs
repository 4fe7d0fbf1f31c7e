//! Measures the time to a confirm on a real disk behind a cloud volume's quota, with a journal thread and a
//! maintenance thread as a broker has them:
//! `cargo run --release -p leveret-store --example measure_quota -- PARENT_DIRECTORY`.

use std::error::Error;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use leveret_store::{
    Body, EntryIndex, Journal, Maintenance, Options, RealDisk, SegmentSet, Store, Streams, ThrottledDisk,
};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const OPERATIONS_PER_SECOND: u64 = 3000;
const BYTES_PER_SECOND: u64 = 125_000_000;
const BETWEEN_MESSAGES: Duration = Duration::from_micros(100);
const MESSAGES: u32 = 200_000;
const WARMUP_MESSAGES: usize = 10_000;
const CHECKPOINT_BYTES: u64 = 48 << 20;
/// One body in so many stays live, so that there is work for compaction.
const LIVE_ONE_IN: usize = 10;

enum Task {
    Prepare,
    Checkpoint(EntryIndex, u64),
}

fn main() -> Outcome {
    let parent = env::args().nth(1).ok_or("name a directory to measure in")?;
    for (name, spaces_syncs) in [("syncs back to back", false), ("syncs spaced", true)] {
        let directory = tempfile::tempdir_in(&parent)?;
        let disk = ThrottledDisk::new(Arc::new(RealDisk), OPERATIONS_PER_SECOND, BYTES_PER_SECOND);
        let Store { mut journal, maintenance, .. } =
            Store::open(Arc::new(disk), directory.path(), Options::default(), &mut |_| Ok(()))?;
        let (sender, tasks) = mpsc::sync_channel(1);
        let maintainer = thread::spawn(move || maintain(maintenance, &tasks));
        let mut times = publish(&mut journal, sender, spaces_syncs)?.split_off(WARMUP_MESSAGES);
        maintainer.join().map_err(|_| "maintenance panicked")??;
        times.sort();
        let [median, slow, slowest] = [500, 990, 999].map(|share| times[times.len() * share / 1000]);
        println!("{name}: median {median:.2?}, 99th percentile {slow:.2?}, 99.9th {slowest:.2?}");
    }
    Ok(())
}

/// Returns for each message the time from when it was due until it was synced.
fn publish(
    journal: &mut Journal,
    tasks: mpsc::SyncSender<Task>,
    spaces_syncs: bool,
) -> Outcome<Vec<Duration>> {
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let (start, mut next, mut checkpoint_at, mut times) = (Instant::now(), 0, CHECKPOINT_BYTES, Vec::new());
    while next < MESSAGES {
        thread::sleep((BETWEEN_MESSAGES * next).saturating_sub(start.elapsed()));
        let due = next..start.elapsed().div_duration_f64(BETWEEN_MESSAGES) as u32 + 1;
        let body = |key: u32| Body {
            key: key.into(),
            parts: [&noise[key as usize * 997 % 1_000_000..][..1024], &[]],
        };
        let index = journal.append(due.clone().map(body), b"records")?;
        journal.sync()?;
        let synced_at = start.elapsed();
        next = due.end;
        times.extend(due.map(|number| synced_at.saturating_sub(BETWEEN_MESSAGES * number)));
        if journal.bytes_written() >= checkpoint_at {
            if tasks.try_send(Task::Checkpoint(index, u64::from(next) - 1)).is_ok() {
                checkpoint_at += CHECKPOINT_BYTES;
            }
        } else if journal.wants_spare() {
            _ = tasks.try_send(Task::Prepare);
        }
        if spaces_syncs {
            thread::sleep(journal.sync_delay());
        }
    }
    Ok(times)
}

fn maintain(mut maintenance: Maintenance, tasks: &mpsc::Receiver<Task>) -> Outcome {
    for task in tasks {
        if let Task::Checkpoint(index, last_key) = task {
            maintenance.checkpoint(index, b"state")?;
            let live = (0..=last_key).step_by(LIVE_ONE_IN).collect();
            while maintenance.reclaim(SegmentSet::Journal, &live, &Streams::default(), last_key)?.more {}
        }
        maintenance.prepare()?;
    }
    Ok(())
}

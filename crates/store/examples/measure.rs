//! Measures the store on a real disk, with a journal thread and a maintenance thread as a broker has them:
//! `cargo run --release -p leveret-store --example measure -- PARENT_DIRECTORY`. It needs 4 GB there.

use std::error::Error;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{env, fs, thread};

use leveret_store::{Body, EntryIndex, Found, Maintenance, Options, RealDisk, SegmentSet, Store, Streams};
use roaring::RoaringTreemap;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const CHECKPOINT_BYTES: u64 = 48 << 20;

struct Load {
    name: &'static str,
    bodies: u64,
    body_bytes: usize,
    bodies_per_sync: u64,
    /// One body in so many stays live.
    live_one_in: usize,
}

fn main() -> Outcome {
    let parent = env::args().nth(1).ok_or("name a directory to measure in")?;
    let load = |name, bodies, body_bytes, bodies_per_sync, live_one_in| Load {
        name,
        bodies,
        body_bytes,
        bodies_per_sync,
        live_one_in,
    };
    for load in [
        load("lone publisher", 10_000, 1024, 1, 1000),
        load("full traffic", 5_000_000, 1024, 1000, 1000),
        load("short backlog", 1_000_000, 256, 4000, 1),
        load("long backlog", 10_000_000, 256, 4000, 1),
    ] {
        println!("{}: {} bodies of {} bytes", load.name, load.bodies, load.body_bytes);
        let directory = tempfile::tempdir_in(&parent)?;
        write(open(directory.path())?, directory.path(), &load)?;
        let mut store = open(directory.path())?;
        read(&mut store, load.bodies, 1000)?;
        if load.live_one_in == 1 {
            read(&mut store, load.bodies, 1)?;
        }
    }
    if let Ok(status) = fs::read_to_string("/proc/self/status") {
        status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|line| println!("{line}"));
    }
    Ok(())
}

fn open(path: &Path) -> Outcome<Store> {
    let start = Instant::now();
    let store = Store::open(Arc::new(RealDisk), path, Options::default(), &mut |_| Ok(()))?;
    println!("  open: {:.1?}, replaying {} MiB", start.elapsed(), store.recovery.bytes_replayed >> 20);
    Ok(store)
}

fn write(store: Store, path: &Path, load: &Load) -> Outcome {
    let Store { mut journal, maintenance, .. } = store;
    let content = vec![7; load.body_bytes];
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(1);
        let maintenance = scope.spawn(|| keep(maintenance, receiver, path, load.live_one_in));
        let (start, mut checkpointed) = (Instant::now(), 0);
        for first in (0..load.bodies).step_by(load.bodies_per_sync as usize) {
            let end = first + load.bodies_per_sync;
            let index =
                journal.append((first..end).map(|key| Body { key, parts: [&[], &content] }), &[0; 64])?;
            journal.sync()?;
            if journal.bytes_written() - checkpointed >= CHECKPOINT_BYTES {
                if sender.try_send(Some((index, end))).is_ok() {
                    checkpointed = journal.bytes_written();
                }
            } else if journal.wants_spare() {
                // A maintenance thread with a job waiting prepares spares after it anyway.
                _ = sender.try_send(None);
            }
        }
        println!("  write: {:.0} bodies a second", load.bodies as f64 / start.elapsed().as_secs_f64());
        drop(sender);
        maintenance.join().map_err(|_| "the maintenance thread panicked")?
    })
}

fn keep(
    mut maintenance: Maintenance,
    jobs: mpsc::Receiver<Option<(EntryIndex, u64)>>,
    path: &Path,
    one_in: usize,
) -> Outcome {
    let (mut live, mut known, mut peak) = (RoaringTreemap::new(), 0, (0, 0));
    for checkpoint in jobs {
        if let Some((index, end)) = checkpoint {
            match one_in {
                1 => _ = live.insert_range(known..end),
                _ => live.extend((known.next_multiple_of(one_in as u64)..end).step_by(one_in)),
            }
            known = end;
            let sizes: Vec<_> =
                fs::read_dir(path)?.flatten().filter_map(|file| file.metadata().ok()).collect();
            peak = peak.max((sizes.iter().map(fs::Metadata::len).sum(), sizes.len()));
            maintenance.checkpoint(index, &[0; 4096])?;
            while maintenance.reclaim(SegmentSet::Journal, &live, &Streams::default(), end - 1)?.more {}
        }
        maintenance.prepare()?;
    }
    println!("  directory before a checkpoint: at most {} MiB, in {} files", peak.0 >> 20, peak.1);
    Ok(())
}

fn read(store: &mut Store, bodies: u64, one_in: u64) -> Outcome {
    let (start, mut next) = (Instant::now(), 0);
    while next < bodies {
        let keys: Vec<_> = (next..bodies).step_by(one_in as usize).take(4096).collect();
        for (key, found) in store.reader.read(SegmentSet::Journal, &keys, 1 << 20)? {
            assert!(matches!(found, Found::Body(_)), "body {key} is {found:?}");
            next = key + one_in;
        }
    }
    println!(
        "  read 1 in {one_in}: {:.0} bodies a second",
        (bodies / one_in) as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}

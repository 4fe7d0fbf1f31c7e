//! Streams among queues: how often their bodies are written, what disk they take, and how they are read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use leveret_store::{
    Access, Disk, Error, Found, Image, Scrubbed, SegmentSet, SimulatedDisk, Store, Stream, Streams,
};
use roaring::{MultiOps, RoaringTreemap};

use crate::harness::{JournalPosition, Opened, SEGMENT_BYTES, as_bodies, body, simulated};
use crate::real_disk::real;

const SET: SegmentSet = SegmentSet::Journal;
const FOR_EVER: u64 = u64::MAX;
/// What the journal and its spares may take.
const ALLOWANCE: u64 = 16 * SEGMENT_BYTES;

/// What a broker would know: its streams, its queues' backlog, and the size of each body.
#[derive(Clone, Default)]
struct Broker {
    streams: BTreeMap<u64, RoaringTreemap>,
    truncated: RoaringTreemap,
    queued: RoaringTreemap,
    sizes: Vec<usize>,
    staged: Vec<(u64, Vec<u8>)>,
}

impl Broker {
    /// Without a stream, the body is dead at once.
    fn publish(&mut self, streams: &[u64], size: usize) -> u64 {
        let key = self.sizes.len() as u64;
        streams.iter().for_each(|stream| _ = self.streams.entry(*stream).or_default().insert(key));
        self.sizes.push(size);
        self.staged.push((key, body(key, size)));
        key
    }

    fn keep_newest(&mut self, stream: u64, count: u64) {
        let keys = self.streams.entry(stream).or_default();
        if keys.remove_range(..keys.select(keys.len().saturating_sub(count)).unwrap_or(u64::MAX)) > 0 {
            self.truncated.insert(stream);
        }
    }

    fn live(&self) -> RoaringTreemap {
        self.streams.values().union() | &self.queued
    }

    fn live_bytes(&self) -> u64 {
        self.live().iter().map(|key| self.sizes[key as usize] as u64).sum()
    }

    fn last_key(&self) -> u64 {
        self.sizes.len() as u64 - 1
    }

    fn write(&mut self, opened: &mut Opened) {
        // Two bodies fill a segment that the next round is to free.
        (0..2).for_each(|_| _ = self.publish(&[], 32_000));
        for bodies in std::mem::take(&mut self.staged).chunks(20) {
            opened.store.journal.append(as_bodies(bodies), b"").unwrap();
            opened.store.journal.sync().unwrap();
        }
        (0..2).for_each(|_| opened.checkpoint("state"));
    }

    fn reclaim(&self, store: &mut Store) -> Result<(), Error> {
        let stream = |(id, keys)| Stream { id, keys, is_truncated: self.truncated.contains(id) };
        let (live, streams) = (self.live(), Streams::from_iter(self.streams.clone().into_iter().map(stream)));
        for _ in 0..1000 {
            if !store.maintenance.reclaim(SET, &live, &streams, self.last_key())?.more {
                return Ok(());
            }
        }
        panic!("reclaiming never ends");
    }

    fn round(&mut self, opened: &mut Opened) {
        self.write(opened);
        self.reclaim(&mut opened.store).unwrap();
    }

    /// A round in which each of `streams` gets `count` bodies, in turn, among much that dies at once.
    fn round_of(&mut self, opened: &mut Opened, streams: &[u64], count: usize, size: usize) {
        for _ in 0..count {
            streams.iter().for_each(|stream| _ = self.publish(&[*stream], size));
            self.publish(&[], 2 * size * streams.len());
        }
        self.round(opened);
    }

    fn expect_keys(&self, opened: &mut Opened, keys: &RoaringTreemap) {
        let keys: Vec<_> = keys.iter().collect();
        let expected =
            keys.iter().map(|key| (*key, Found::Body(body(*key, self.sizes[*key as usize]).into())));
        assert!(opened.store.reader.read(SET, &keys, usize::MAX).unwrap().into_iter().eq(expected));
    }

    fn expect_all(&self, opened: &mut Opened) {
        self.expect_keys(opened, &self.live());
    }
}

/// Counts the frames of each key among the bytes that were written.
fn count_writes(disk: &SimulatedDisk, counts: &mut BTreeMap<u64, u32>) {
    let written = disk.take_written();
    // Tables and checkpoints have any length, so a frame may start at any offset.
    for bytes in written.windows(24).filter(|bytes| bytes[7] == 0 && bytes[15] != 0) {
        let key = u64::from_le_bytes(bytes[..8].try_into().unwrap());
        if key < 1 << 20 && bytes[8..] == body(key, 16) {
            *counts.entry(key).or_default() += 1;
        }
    }
}

fn stream_file_bytes(place: &JournalPosition) -> u64 {
    place.files("stream-").iter().map(|path| place.contents(path).len() as u64).sum()
}

#[test]
fn a_body_of_a_stream_is_written_twice_at_most() {
    let ((disk, place), mut broker, mut counts) = (simulated(1), Broker::default(), BTreeMap::new());
    let (mut opened, mut random, mut ever_in_streams) =
        (place.open(), fastrand::Rng::with_seed(1), Vec::new());
    let retentions = [FOR_EVER, FOR_EVER, 10, 30, 100, 300];
    disk.take_written();
    for round in 0..60 {
        for _ in 0..60 {
            let streams: Vec<_> = (0..6).filter(|stream| random.u64(..40) <= stream % 3 * 3).collect();
            let key = broker.publish(&streams, [104, 104, 800, 3000][random.usize(..4)]);
            match streams.is_empty() {
                // These stay in packed files, which compaction copies again and again.
                true => broker.queued.extend((random.u8(..10) == 0).then_some(key)),
                false => ever_in_streams.push(key),
            }
        }
        broker.queued = broker.queued.iter().filter(|_| random.u8(..20) > 0).collect();
        (0..).zip(retentions).for_each(|(stream, count)| broker.keep_newest(stream, count));
        broker.round(&mut opened);
        count_writes(&disk, &mut counts);
        if round % 20 == 19 {
            drop(opened);
            opened = place.open();
        }
    }
    assert_eq!(ever_in_streams.iter().filter_map(|key| counts.get(key)).max(), Some(&2));
    assert!(
        counts.values().any(|count| *count > 2),
        "the queues' bodies should show that copies are counted"
    );
    broker.expect_all(&mut opened);
}

#[test]
fn compaction_writes_little_but_the_bodies_of_a_busy_stream() {
    let ((disk, mut place), mut broker, mut written) = (simulated(1), Broker::default(), 0);
    place.options.segment_bytes = 1 << 20;
    let mut opened = place.open();
    for _ in 0..10 {
        (0..200).for_each(|number| _ = broker.publish(if number % 3 == 0 { &[1] } else { &[] }, 16_000));
        broker.write(&mut opened);
        disk.take_written();
        broker.reclaim(&mut opened.store).unwrap();
        written += disk.take_written().len() as u64;
    }
    assert!((85..=102).contains(&(100 * written / broker.live_bytes())), "{written}");
}

#[test]
fn a_stream_that_fills_its_segments_stays_in_them() {
    let ((_, place), mut broker) = (simulated(1), Broker::default());
    let mut opened = place.open();
    for _ in 0..20 {
        opened.fill(broker.sizes.len() as u64..broker.sizes.len() as u64 + 100, 2000);
        (0..100).for_each(|_| _ = broker.publish(&[1], 2000));
        broker.keep_newest(1, 550);
        opened.checkpoint("state");
        broker.reclaim(&mut opened.store).unwrap();
    }
    assert_eq!(place.files("stream-").len() + place.files("packed-").len(), 0);
    assert!(place.files("journal-").len() < 24);
}

#[test]
fn retention_and_deletion_give_the_disk_back() {
    let ((disk, place), mut broker) = (simulated(1), Broker::default());
    let mut opened = place.open();
    for _ in 0..60 {
        broker.publish(&[1], 104);
        broker.keep_newest(2, 200);
        broker.round_of(&mut opened, &[2, 3], 20, 1000);
        assert!(disk.used_bytes() < broker.live_bytes() * 3 / 2 + ALLOWANCE);
    }
    broker.streams.remove(&3);
    broker.keep_newest(2, 0);
    broker.round(&mut opened);
    // The slow stream has a block for each round.
    assert!(stream_file_bytes(&place) < 70 * 4096, "{:?}", place.files("stream-"));
    broker.expect_all(&mut opened);
    broker.streams.clear();
    broker.round(&mut opened);
    assert_eq!(place.files("stream-").len() + place.files("table-").len(), 0);
}

#[test]
fn slow_streams_share_few_files_and_those_that_keep_everything_do_not_pin_the_others() {
    let ((_, mut place), mut broker) = (simulated(1), Broker::default());
    place.options.segment_bytes = 256 << 10;
    let (mut opened, streams, mut sizes) = (place.open(), Vec::from_iter(0..200), Vec::new());
    for round in 0..120 {
        // At any time some stream that will keep everything is as young as the others.
        broker.publish(&[1000 + round / 10], 16);
        streams[1..].iter().for_each(|stream| broker.keep_newest(*stream, 8));
        broker.round_of(&mut opened, &streams, 1, 200);
        sizes.push(stream_file_bytes(&place));
    }
    // The last eighty rounds brought 3.2 MB. What is kept takes a block or two a round.
    assert!(sizes[119] < sizes[39] + 900_000, "{sizes:?}");
    assert!(place.files("stream-").len() < 25, "{:?}", place.files("stream-"));
    broker.expect_all(&mut opened);
}

#[test]
fn a_few_bodies_that_a_queue_shares_do_not_pin_the_files_of_a_stream() {
    let ((_, place), mut broker) = (simulated(1), Broker::default());
    let mut opened = place.open();
    for _ in 0..80 {
        let key = broker.publish(&[1], 1000);
        broker.queued.insert(key);
        broker.keep_newest(1, 100);
        broker.round_of(&mut opened, &[1], 20, 1000);
    }
    assert!(stream_file_bytes(&place) < 8 * SEGMENT_BYTES, "{:?}", place.files("stream-"));
    broker.expect_all(&mut opened);
}

#[test]
fn shared_files_are_copied_again_only_when_their_dead_bytes_exceed_the_room_that_is_left() {
    let ((disk, place), mut broker) = (simulated(1), Broker::default());
    let (mut opened, streams) = (place.open(), Vec::from_iter(0..50));
    (0..60).for_each(|_| broker.round_of(&mut opened, &streams, 1, 200));
    broker.streams.split_off(&1);
    disk.take_written();
    broker.reclaim(&mut opened.store).unwrap();
    assert_eq!(disk.take_written().len(), 0);

    let bytes = stream_file_bytes(&place);
    disk.set_capacity(disk.used_bytes() + bytes / 4);
    broker.reclaim(&mut opened.store).unwrap();
    assert!(stream_file_bytes(&place) < bytes * 3 / 4, "{:?}", place.files("stream-"));
    broker.expect_all(&mut opened);
}

#[test]
fn a_replay_reads_in_large_pieces_and_a_start_opens_no_stream_file() {
    let costs = |rounds| {
        let ((disk, mut place), mut broker) = (simulated(1), Broker::default());
        place.options.table_cache_bytes = 4000;
        let mut opened = place.open();
        for _ in 0..rounds {
            // The first stream's keys alternate between two groups, among those of others.
            for _ in 0..30 {
                [&[1][..], &[1, 2], &[3], &[4], &[5]]
                    .iter()
                    .for_each(|streams| _ = broker.publish(streams, 104));
                broker.publish(&[], 1000);
            }
            broker.round(&mut opened);
        }
        drop(opened);
        let before = disk.operations();
        let (mut opened, started) = (place.open(), disk.operations());
        broker.expect_keys(&mut opened, &broker.streams[&1]);
        (started - before, (disk.operations() - started) as f64 / broker.streams[&1].len() as f64)
    };
    let ((short_start, _), (long_start, operations_per_body)) = (costs(10), costs(40));
    assert!(long_start <= short_start + 10, "{short_start}, {long_start}");
    assert!(operations_per_body < 0.15, "{operations_per_body}");
}

#[test]
fn a_replay_goes_on_without_the_tables_of_other_groups() {
    let ((disk, mut place), mut broker) = (simulated(1), Broker::default());
    place.options.table_cache_bytes = 0;
    let (mut opened, streams) = (place.open(), Vec::from_iter(0..10));
    (0..8).for_each(|_| broker.round_of(&mut opened, &streams, 3, 600));
    let mut read = |position| {
        let before = disk.operations();
        for keys in broker.streams.values() {
            assert!(matches!(opened.read(SET, keys.select(position).unwrap()), Found::Body(_)));
        }
        disk.operations() - before
    };
    let (seek, next) = (read(7), read(8));
    assert!(next <= 10 * 5 && seek > 2 * next, "{seek}, {next}");
}

/// Two streams and a queue in files of every kind, with a round's bodies yet to be moved.
fn before_a_move() -> (SimulatedDisk, JournalPosition, Broker) {
    let ((disk, place), mut broker) = (simulated(1), Broker::default());
    let mut opened = place.open();
    for round in 0..4 {
        for _ in 0..4 {
            let queued = broker.publish(&[], 400);
            broker.queued.insert(queued);
            broker.publish(&[1], 1000);
            broker.publish(&[1, 2], 1000);
            broker.publish(&[], 20_000);
        }
        broker.write(&mut opened);
        if round < 3 {
            broker.reclaim(&mut opened.store).unwrap();
        }
    }
    opened.store.journal.write_sync_marker().unwrap();
    (disk, place, broker)
}

fn forked(disk: &SimulatedDisk, place: &JournalPosition) -> (SimulatedDisk, JournalPosition) {
    let disk = disk.fork();
    (disk.clone(), JournalPosition { disk: Arc::new(disk), ..place.clone() })
}

/// The number of bodies that the names of the stream files give.
fn bodies_in_stream_files(place: &JournalPosition) -> u64 {
    let count = |path: &Path| path.to_str()?.rsplit('-').nth(1)?.parse::<u64>().ok();
    place.files("stream-").iter().map(|path| count(path).unwrap()).sum()
}

#[test]
fn a_move_that_is_cut_short_anywhere_loses_and_repeats_nothing() {
    let (original, place, broker) = before_a_move();
    let (before, mut totals) = (bodies_in_stream_files(&place), Vec::new());
    for operations in 0.. {
        let (disk, place) = forked(&original, &place);
        let mut opened = place.open();
        disk.stop_after(operations);
        let is_done = broker.reclaim(&mut opened.store).is_ok();
        drop(opened);
        disk.power_cut();
        assert_eq!(place.inspect().findings.corruptions, [], "{operations}");
        let mut opened = place.open();
        broker.expect_all(&mut opened);
        broker.reclaim(&mut opened.store).unwrap();
        broker.expect_all(&mut opened);
        drop(opened);
        assert_eq!(place.inspect().findings.corruptions, [], "{operations}");
        totals.push(bodies_in_stream_files(&place));
        if is_done {
            break;
        }
    }
    assert!(
        totals.len() > 30 && totals.iter().all(|total| *total == totals[0] && *total > before),
        "{totals:?}"
    );
}

#[test]
fn an_image_keeps_its_moment_although_its_stream_files_grow() {
    let (disk, place, broker) = before_a_move();
    let (mut opened, before) = (place.open(), place.files("stream-"));
    let mut image = Image::take(place.disk.clone(), &place.path).unwrap();
    broker.reclaim(&mut opened.store).unwrap();
    assert!(place.files("stream-").iter().all(|path| !before.contains(path)));

    let copy = JournalPosition { path: "/copy".into(), ..place.clone() };
    disk.create_directory(&copy.path).unwrap();
    while let Some(chunk) = image.next_chunk().unwrap() {
        let file = disk.create(&copy.path.join(chunk.name), Access::Buffered).unwrap();
        file.allocate(chunk.file_bytes).unwrap();
        file.write_at(chunk.bytes, chunk.offset).unwrap();
    }
    let sizes = |path: &Path| (copy.contents(path).len().to_string(), path.to_str().unwrap().to_owned());
    assert!(copy.files("stream-").iter().map(|path| sizes(path)).all(|(size, name)| name.ends_with(&size)));
    broker.expect_all(&mut copy.open());
}

#[test]
fn a_repair_keeps_all_of_a_stream_file_but_the_damaged_body() {
    let (disk, place, mut broker) = before_a_move();
    let key = broker.streams[&2].select(1).unwrap();
    let (path, offset) = place.locate("stream-", &body(key, 16));
    disk.alter(&path, |bytes| bytes[offset] ^= 1).unwrap();
    let Found::Damaged(report) = place.open().read(SET, key) else { panic!("the damage went unnoticed") };
    assert!(report.contains(path.to_str().unwrap()), "{report}");

    let inspection = place.inspect();
    assert_eq!(Vec::from_iter(inspection.findings.corruptions.iter().map(|it| &it.path)), [&path]);
    assert_eq!(broker.live() - inspection.bodies(), RoaringTreemap::from([key]));
    broker.streams.values_mut().for_each(|keys| _ = keys.remove(key));
    inspection.repair("report", b"repaired", &broker.live(), std::iter::empty()).unwrap();
    assert_eq!(place.inspect().findings.corruptions, []);
    let mut opened = place.open();
    (0..2).for_each(|_| broker.round_of(&mut opened, &[1, 2], 4, 1000));
    broker.expect_all(&mut opened);
}

#[test]
fn a_check_notices_a_stream_file_that_is_cut_or_missing() {
    let (disk, place, broker) = before_a_move();
    let path = &place.files("stream-")[0];
    disk.alter(path, |bytes| bytes.truncate(bytes.len() - 4096)).unwrap();
    assert!(place.inspect().findings.corruptions[0].to_string().contains("cut short"));

    disk.remove(path).unwrap();
    let mut inspection = place.inspect();
    inspection.account_for(broker.live() - inspection.bodies());
    assert!(inspection.findings.corruptions[0].to_string().contains("missing"));
}

#[test]
fn healing_asks_only_for_the_bodies_of_the_damaged_file() {
    let (original, place, broker) = before_a_move();
    let is_old = |key: &u64| *key < broker.streams[&2].select(8).unwrap();
    for (kind, keys) in [("stream-", &broker.streams[&2]), ("packed-", &broker.queued)] {
        let (disk, place) = forked(&original, &place);
        let (path, _) = place.locate(kind, &body(keys.select(1).unwrap(), 16));
        let mut opened = place.open();
        let table = path.to_str().unwrap().replace(kind, "table-");
        disk.remove(&path).unwrap();
        disk.remove(Path::new(&table[.."/data/table-0000000000".len()])).unwrap();

        let maintenance = &mut opened.store.maintenance;
        let mut scrub =
            || std::iter::repeat_with(|| maintenance.scrub()).find(|it| !matches!(it, Scrubbed::Sound(_)));
        assert!(matches!(scrub(), Some(Scrubbed::Damaged(name)) if name.starts_with(kind)));
        let lost = maintenance.lost_keys(&broker.live(), broker.last_key()).unwrap();
        assert!(lost.iter().any(is_old) && lost.iter().all(|key| keys.contains(*key)), "{lost:?}");
        let bodies = lost.iter().map(|key| (*key, body(*key, broker.sizes[*key as usize]).into())).collect();
        assert!(maintenance.heal(&bodies).unwrap());
        broker.reclaim(&mut opened.store).unwrap();
        broker.expect_all(&mut opened);
        drop(opened);
        disk.power_cut();
        broker.expect_all(&mut place.open());
    }
}

#[test]
fn a_reader_finds_every_body_while_they_move_and_their_files_are_renamed() {
    let ((_parent, mut place), mut broker) = (real(), Broker::default());
    place.options.open_segments = 0;
    let mut opened = place.open();
    let mut reader = opened.store.entries.reader();
    let (synced, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                // Each round has three keys, of which the first is the stream's.
                let keys: Vec<_> = (0..synced.load(Ordering::SeqCst)).step_by(3).collect();
                for (key, found) in reader.read(SET, &keys, usize::MAX).unwrap() {
                    assert_eq!(found, Found::Body(body(key, 104).into()));
                }
            }
        });
        for _ in 0..60 {
            broker.publish(&[1], 104);
            broker.round(&mut opened);
            synced.store(broker.last_key(), Ordering::SeqCst);
        }
        is_done.store(true, Ordering::SeqCst);
    });
    assert!(!place.files("stream-").is_empty());
}

//! A store with small segments, and the few verbs that tests tell their stories in.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_store::{
    Body, Disk, Error, Found, Options, Recovered, SegmentSet, SimulatedDisk, Store, Stream, Streams,
};
use roaring::RoaringTreemap;

pub const SEGMENT_BYTES: u64 = 64 << 10;

pub fn small() -> Options {
    Options { segment_bytes: SEGMENT_BYTES, ..Options::default() }
}

/// The bytes that tests store under a key.
pub fn body(key: u64, size: usize) -> Vec<u8> {
    let mut bytes = key.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes().repeat(size.div_ceil(8));
    bytes.truncate(size);
    bytes
}

pub fn as_bodies(bodies: &[(u64, Vec<u8>)]) -> impl Iterator<Item = Body<'_>> {
    bodies.iter().map(|(key, bytes)| Body { key: *key, parts: bytes.split_at(bytes.len() / 3).into() })
}

pub fn bodies(keys: Range<u64>, size: usize) -> Vec<(u64, Vec<u8>)> {
    keys.map(|key| (key, body(key, size))).collect()
}

/// One stream that keeps everything.
pub fn one_stream(keys: impl Iterator<Item = u64>) -> Streams {
    Streams::from_iter([Stream { id: 1, keys: keys.collect(), is_truncated: false }])
}

/// A data directory on some disk.
#[derive(Clone)]
pub struct JournalPosition {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub options: Options,
}

pub fn simulated(seed: u64) -> (SimulatedDisk, JournalPosition) {
    let disk = SimulatedDisk::new(seed);
    (disk.clone(), JournalPosition { disk: Arc::new(disk), path: "/data".into(), options: small() })
}

impl JournalPosition {
    pub fn try_open(&self) -> Result<Opened, Error> {
        let (mut checkpoint, mut records) = (None, Vec::new());
        let store = Store::open(self.disk.clone(), &self.path, self.options.clone(), &mut |recovered| {
            match recovered {
                Recovered::Checkpoint(state) => checkpoint = Some(state.to_vec()),
                Recovered::Records(bytes) => records.push(bytes.to_vec()),
            }
            Ok(())
        })?;
        Ok(Opened { store, checkpoint, records })
    }

    pub fn open(&self) -> Opened {
        self.try_open().unwrap()
    }

    pub fn refusal(&self) -> Error {
        self.try_open().err().expect("the start should be refused")
    }

    /// The files whose names start so, in order.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let mut names = self.disk.list(&self.path).unwrap();
        names.sort();
        names.iter().filter(|name| name.starts_with(prefix)).map(|name| self.path.join(name)).collect()
    }

    pub fn contents(&self, path: &Path) -> Vec<u8> {
        let file = self.disk.open(path, leveret_store::Access::Buffered).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        bytes
    }

    pub fn snapshot(&self) -> Vec<(Vec<u8>, PathBuf)> {
        self.files("").into_iter().map(|path| (self.contents(&path), path)).collect()
    }

    /// The first file with this prefix that holds `needle`, and the offset there.
    pub fn locate(&self, prefix: &str, needle: &[u8]) -> (PathBuf, usize) {
        let search = |path: PathBuf| {
            let offset = self.contents(&path).windows(needle.len()).position(|window| window == needle)?;
            Some((path, offset))
        };
        self.files(prefix).into_iter().find_map(search).expect("some file should hold the bytes")
    }
}

pub struct Opened {
    pub store: Store,
    pub checkpoint: Option<Vec<u8>>,
    pub records: Vec<Vec<u8>>,
}

impl Opened {
    /// Appends and syncs one entry.
    pub fn publish(&mut self, keys: Range<u64>, size: usize, records: &str) {
        self.store.journal.append(as_bodies(&bodies(keys, size)), records.as_bytes()).unwrap();
        self.store.journal.sync().unwrap();
    }

    /// Publishes keys ten to an entry.
    pub fn fill(&mut self, keys: Range<u64>, size: usize) {
        for start in keys.clone().step_by(10) {
            self.publish(start..keys.end.min(start + 10), size, "fill");
        }
    }

    pub fn checkpoint(&mut self, state: &str) {
        self.store.maintenance.checkpoint(self.store.journal.last_index(), state.as_bytes()).unwrap();
    }

    pub fn reclaim(&mut self, set: SegmentSet, live: &RoaringTreemap, last_key: u64) {
        self.reclaim_with_streams(set, live, &Streams::default(), last_key);
    }

    pub fn reclaim_with_streams(
        &mut self,
        set: SegmentSet,
        live: &RoaringTreemap,
        streams: &Streams,
        last_key: u64,
    ) {
        let maintenance = &mut self.store.maintenance;
        let finished = (0..1000).any(|_| !maintenance.reclaim(set, live, streams, last_key).unwrap().more);
        assert!(finished, "reclaiming never ends");
    }

    /// Frees all that can be freed, as an idle broker does.
    pub fn tidy(&mut self, live: &RoaringTreemap, last_key: u64) {
        self.checkpoint("tidy");
        self.checkpoint("tidy");
        self.reclaim(SegmentSet::Journal, live, last_key);
    }

    pub fn read(&mut self, set: SegmentSet, key: u64) -> Found {
        self.store.reader.read(set, &[key], 0).unwrap().remove(0).1
    }

    pub fn expect_bodies(&mut self, set: SegmentSet, keys: impl IntoIterator<Item = u64>, size: usize) {
        let keys: Vec<_> = keys.into_iter().collect();
        let answers = self.store.reader.read(set, &keys, usize::MAX).unwrap();
        assert_eq!(answers.len(), keys.len());
        for (answer, key) in answers.into_iter().zip(keys) {
            assert_eq!(answer, (key, Found::Body(body(key, size).into())));
        }
    }

    pub fn replayed(&self) -> Vec<&str> {
        self.records.iter().map(|records| str::from_utf8(records).unwrap()).collect()
    }
}

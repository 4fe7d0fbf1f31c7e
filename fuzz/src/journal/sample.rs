//! A small data directory with every kind of file that a start reads. All in it follows from a number, so
//! that what comes back can be checked.

use std::path::Path;
use std::sync::LazyLock;

use leveret_store::{Access, Body, Disk, Error, Options, Row, SegmentSet, SimulatedDisk, Store, Streams};
use roaring::RoaringTreemap;

use super::seals::Seals;

pub const DIRECTORY: &str = "/data";
pub const ENTRIES: u64 = 20;
/// The keys of the bodies are below this.
pub const KEYS: u64 = 1 + ENTRIES * BODIES_IN_ENTRY;
pub const SCOPE: u64 = 7;
const BODIES_IN_ENTRY: u64 = 4;

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::write().unwrap());

pub struct Sample {
    pub files: Vec<File>,
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
    pub seals: Seals,
}

pub fn options() -> Options {
    Options { segment_bytes: 16 << 10, spare_segments: 0, ..Options::default() }
}

pub fn body(key: u64) -> Vec<u8> {
    vec![key as u8; (key * 7 % 40) as usize]
}

/// The records of an entry, and also the state of a checkpoint at it.
pub fn records(index: u64) -> Vec<u8> {
    format!("entry {index}").into()
}

pub fn row(owner: u64) -> Row<'static> {
    let (until, value) = (owner.is_multiple_of(2).then_some(owner), &b"row"[..owner as usize % 4]);
    Row { key: owner.wrapping_mul(0x9e37_79b9_7f4a_7c15), scope: SCOPE, owner, until, value }
}

fn checkpoint(store: &mut Store) -> Result<(), Error> {
    let at = store.journal.last_index();
    store.maintenance.checkpoint(at, &records(at.0))
}

/// The second checkpoint lets go of the segments that the older one needed.
pub fn tidy(store: &mut Store, live: &RoaringTreemap, last_key: u64) -> Result<(), Error> {
    (0..2).try_for_each(|_| checkpoint(store))?;
    for _ in 0..100 {
        if !store.maintenance.reclaim(SegmentSet::Journal, live, &Streams::default(), last_key)?.more {
            return Ok(());
        }
    }
    panic!("reclaiming never ends");
}

impl Sample {
    fn write() -> Result<Self, Error> {
        let disk = SimulatedDisk::new(0);
        let (mut store, _) = super::open(&disk)?;
        for (index, first) in (1..).zip((1..KEYS).step_by(BODIES_IN_ENTRY as usize)) {
            let end = first + BODIES_IN_ENTRY;
            let bodies: Vec<_> = (first..end).map(|key| (key, body(key))).collect();
            let bodies = bodies.iter().map(|(key, body)| Body { key: *key, parts: [body, &[]] });
            store.journal.append(bodies, &records(index))?;
            // Some writes have one entry, and the last ones two.
            if index < 17 || index % 2 == 0 {
                store.journal.sync()?;
            }
            match index {
                4 | 8 => store.index.add((end - 4 * BODIES_IN_ENTRY..end).map(row))?,
                16 => tidy(&mut store, &(1..end).step_by(3).collect(), end - 1)?,
                18 => {
                    checkpoint(&mut store)?;
                    store.maintenance.reclaim(
                        SegmentSet::Journal,
                        &(1..end).collect(),
                        &Streams::default(),
                        0,
                    )?;
                }
                _ => {}
            }
        }
        store.journal.write_sync_marker()?;
        store.maintenance.prepare()?;
        let mut names = disk.list(Path::new(DIRECTORY)).unwrap();
        names.sort();
        Ok(Self { files: names.into_iter().map(|name| File::read(&disk, name)).collect() })
    }
}

impl File {
    fn read(disk: &SimulatedDisk, name: String) -> Self {
        let file = disk.open(&Path::new(DIRECTORY).join(&name), Access::Buffered).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        Self { name, seals: Seals::find(&bytes), bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::SAMPLE;

    #[test]
    fn it_has_every_kind_of_file_that_a_start_reads() {
        let names: Vec<_> = SAMPLE.files.iter().map(|file| &file.name).collect();
        for kind in ["format", "journal", "packed", "table", "checkpoint", "index", "reached", "added"] {
            assert!(names.iter().any(|name| name.starts_with(kind)), "no {kind} among {names:?}");
        }
    }
}

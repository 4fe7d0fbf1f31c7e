//! A data directory with edits in its files, opened or repaired, and then put to use.
//!
//! After an *accident*, the store may refuse or lose, but all that it gives back must be what was written.
//! A *forgery* has its checksums put right, so that it reaches the code behind them. It can say anything,
//! but must cause no panic, and no allocation of a size that it merely claims.

mod edit;
mod repair;
mod sample;
mod seals;

use std::path::Path;
use std::sync::Arc;

use leveret_store::{Access, Disk, Error, Found, Recovered, SegmentSet, SimulatedDisk, Store};

use self::edit::Edit;
use self::sample::{DIRECTORY, KEYS, SAMPLE, SCOPE};

const MAX_EDITS: usize = 8;

pub fn check(input: &[u8]) {
    let Some((&mode, input)) = input.split_first() else { return };
    let is_forgery = mode % 2 == 1;
    let mut files = SAMPLE.files.clone();
    for edit in input.as_chunks().0.iter().take(MAX_EDITS) {
        Edit::read(*edit, is_forgery).apply(&mut files);
    }
    let disk = SimulatedDisk::new(1);
    disk.create_directory(Path::new(DIRECTORY)).unwrap();
    for mut file in files {
        if is_forgery {
            file.seals.renew(&mut file.bytes);
        }
        if let Ok(created) = disk.create(&Path::new(DIRECTORY).join(&file.name), Access::Buffered) {
            created.write_at(&file.bytes, 0).and_then(|()| created.sync()).unwrap();
        }
    }
    let exercise = if mode & 2 == 0 { exercise } else { repair::exercise };
    if let Err(error) = exercise(&disk, !is_forgery) {
        assert!(error.to_string().contains(DIRECTORY), "the error names no file: {error}");
    }
}

/// The checkpoint and the records that a start gives back.
fn open(disk: &SimulatedDisk) -> Result<(Store, Vec<Vec<u8>>), Error> {
    let mut found = Vec::new();
    let store = Store::open(Arc::new(disk.clone()), Path::new(DIRECTORY), sample::options(), &mut |it| {
        let (Recovered::Checkpoint(bytes) | Recovered::Records(bytes)) = it;
        found.push(bytes.to_vec());
        Ok(())
    })?;
    Ok((store, found))
}

fn exercise(disk: &SimulatedDisk, is_genuine: bool) -> Result<(), Error> {
    let (mut store, found) = open(disk)?;
    if is_genuine {
        let first = store.recovery.checkpoint.map_or(1, |index| index.0);
        let written: Vec<_> = (first..=store.journal.last_index().0).map(sample::records).collect();
        assert_eq!(found, written, "the entries are not an unbroken row");
    }
    read_everything(&mut store, is_genuine)?;

    store.journal.append([].into_iter(), b"new")?;
    store.journal.sync()?;
    drop(store);
    let reopened = open(disk);
    if is_genuine {
        let (_, again) = reopened.as_ref().expect("a directory that has opened opens again");
        assert_eq!(*again, [found, vec![b"new".to_vec()]].concat());
    }

    let (mut store, _) = reopened?;
    sample::tidy(&mut store, &(1..KEYS).step_by(9).collect(), KEYS)?;
    read_everything(&mut store, is_genuine)?;
    store.index.merge(u64::MAX, &(1..KEYS).step_by(9).collect(), KEYS, || true)?;
    read_rows(&store, is_genuine)
}

fn read_everything(store: &mut Store, is_genuine: bool) -> Result<(), Error> {
    let keys: Vec<_> = (0..=KEYS).collect();
    for (key, found) in store.reader.read(SegmentSet::Journal, &keys, usize::MAX)? {
        if let (Found::Body(body), true) = (found, is_genuine) {
            assert_eq!(body, sample::body(key));
        }
    }
    read_rows(store, is_genuine)
}

fn read_rows(store: &Store, is_genuine: bool) -> Result<(), Error> {
    let check = |row: leveret_store::Row<'_>| assert!(!is_genuine || row == sample::row(row.owner));
    store.index.find(&(1..KEYS).map(|owner| sample::row(owner).key).collect::<Vec<_>>(), check)?;
    store.index.scan(SCOPE, |row| {
        check(row);
        true
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let files = 0..SAMPLE.files.len() as u8;
    files
        .flat_map(|file| [0, 1, 2, 3].map(|mode| vec![mode, 0, file, 0, 24, 1, 0, 0, 0, 0, 0, 0, 0]))
        .collect()
}

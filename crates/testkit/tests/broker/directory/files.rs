//! The files of a data directory, apart from any disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_check::Checkup;
use leveret_store::{Access, Disk, SimulatedDisk};

use crate::harness::{DATA_DIRECTORY, Node};

/// From this crate's directory.
pub const KEPT: &str = "../engine/tests/kept";

#[derive(Clone, PartialEq)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

pub fn kept_directories(prefix: &str) -> Vec<PathBuf> {
    let kept = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(KEPT)).unwrap();
    let named =
        kept.map(Result::unwrap).filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let directories: Vec<_> = named.map(|entry| entry.path()).collect();
    assert!(!directories.is_empty());
    directories
}

pub fn check(disk: &SimulatedDisk) -> Checkup {
    Checkup::run(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), &mut |_, _| ()).unwrap()
}

impl Files {
    pub fn read(directory: &Path) -> Self {
        let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
        Self(
            entries.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())).collect(),
        )
    }

    pub fn on(disk: &SimulatedDisk) -> Self {
        let directory = Path::new(DATA_DIRECTORY);
        let read = |name: String| {
            let file = disk.open(&directory.join(&name), Access::Buffered).unwrap();
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_at(&mut bytes, 0).unwrap();
            (name, bytes)
        };
        Self(disk.list(directory).unwrap().into_iter().map(read).collect())
    }

    /// Replaces what the disk has.
    pub fn put_on(&self, disk: &SimulatedDisk) {
        let directory = Path::new(DATA_DIRECTORY);
        disk.create_directory(directory).unwrap();
        disk.list(directory).unwrap().iter().for_each(|name| disk.remove(&directory.join(name)).unwrap());
        for (name, bytes) in &self.0 {
            let file = disk.create(&directory.join(name), Access::Buffered).unwrap();
            file.write_at(bytes, 0).and_then(|()| file.sync()).unwrap();
        }
        disk.sync_directory(directory).unwrap();
    }

    pub fn disk(&self) -> SimulatedDisk {
        let disk = SimulatedDisk::new(0);
        self.put_on(&disk);
        disk
    }

    /// A broker that has started from them.
    pub fn start(&self) -> Node {
        let node = Node::start();
        node.restart_after(|disk| self.put_on(disk));
        node
    }
}

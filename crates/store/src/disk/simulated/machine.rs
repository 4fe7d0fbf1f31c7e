//! The state behind a simulated disk: names, files, locks, and the faults that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::contents::Contents;
use crate::buffer::{round_down, round_up};

pub(super) type Inode = u64;

/// One atomic change of a directory.
#[derive(Clone)]
pub(super) struct NameChange {
    pub remove: Option<PathBuf>,
    pub add: Option<(PathBuf, Inode)>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<PathBuf, Inode>) {
        if let Some(path) = &self.remove {
            names.remove(path);
        }
        names.extend(self.add.clone());
    }

    fn is_in(&self, directory: &Path) -> bool {
        let path = self.add.as_ref().map(|(path, _)| path).or(self.remove.as_ref());
        path.and_then(|path| path.parent()) == Some(directory)
    }
}

#[derive(Clone)]
pub(super) struct Machine {
    pub random: Rng,
    pub directories: BTreeSet<PathBuf>,
    pub locked: BTreeSet<PathBuf>,
    pub names: BTreeMap<PathBuf, Inode>,
    durable_names: BTreeMap<PathBuf, Inode>,
    unsynced_names: Vec<NameChange>,
    pub files: BTreeMap<Inode, Contents>,
    /// How often each file is open. An open file outlives its name.
    pub open: BTreeMap<Inode, usize>,
    /// How many of those handles have pinned it.
    pub pins: BTreeMap<Inode, usize>,
    next_inode: Inode,
    /// Rises with each power cut, which ends all handles and locks.
    pub boot: u64,
    pub now: Duration,
    pub operations: u64,
    pub bytes_read: u64,
    /// All that has been written, once a test has asked for it.
    pub written: Option<Vec<u8>>,
    pub stop_at: Option<u64>,
    pub fail_at: Option<u64>,
    pub capacity: u64,
    pub capacity_ends: Option<Duration>,
    pub direct_io: bool,
    pub ignores_file_syncs: bool,
    pub ignores_directory_syncs: bool,
    pub before_operation: fn(),
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            directories: BTreeSet::new(),
            locked: BTreeSet::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            files: BTreeMap::new(),
            open: BTreeMap::new(),
            pins: BTreeMap::new(),
            next_inode: 0,
            boot: 0,
            now: Duration::ZERO,
            operations: 0,
            bytes_read: 0,
            written: None,
            stop_at: None,
            fail_at: None,
            capacity: u64::MAX,
            capacity_ends: None,
            direct_io: true,
            ignores_file_syncs: false,
            ignores_directory_syncs: false,
            before_operation: || (),
        }
    }

    /// Locks the machine for an operation. The hook runs outside the lock, since it may use the disk.
    pub fn enter(machine: &Mutex<Self>) -> MutexGuard<'_, Self> {
        let hook = machine.lock().before_operation;
        hook();
        machine.lock()
    }

    pub fn is_stopped(&self) -> bool {
        self.stop_at.is_some_and(|at| self.operations > at)
    }

    /// Counts an operation, and fails it if a fault is due.
    pub fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        if self.is_stopped() {
            return Err(io::Error::other("the simulated machine has stopped"));
        }
        match self.fail_at.take_if(|at| self.operations > *at) {
            Some(_) => Err(io::Error::other("simulated I/O error")),
            None => Ok(()),
        }
    }

    pub fn inode(&self, path: &Path) -> io::Result<Inode> {
        self.names.get(path).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn contents(&mut self, inode: Inode) -> &mut Contents {
        self.files.entry(inode).or_default()
    }

    pub fn create(&mut self, path: &Path) -> Inode {
        self.next_inode += 1;
        self.change_names(NameChange { remove: None, add: Some((path.into(), self.next_inode)) });
        self.next_inode
    }

    pub fn change_names(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    pub fn sync_directory(&mut self, directory: &Path) {
        for change in self.unsynced_names.extract_if(.., |change| change.is_in(directory)) {
            change.apply(&mut self.durable_names);
        }
        self.drop_unreachable_files();
    }

    /// Without `to`, it is removed with its files.
    pub fn move_directory(&mut self, from: &Path, to: Option<&Path>) {
        let moved = |path: PathBuf| match path.strip_prefix(from) {
            Ok(inside) => to.map(|to| to.join(inside)),
            Err(_) => Some(path),
        };
        self.directories.remove(from);
        self.directories.extend(to.map(PathBuf::from));
        for names in [&mut self.names, &mut self.durable_names] {
            *names = std::mem::take(names)
                .into_iter()
                .filter_map(|(path, inode)| Some((moved(path)?, inode)))
                .collect();
        }
        for NameChange { remove, add } in &mut self.unsynced_names {
            *remove = remove.take().and_then(moved);
            *add = add.take().and_then(|(path, inode)| Some((moved(path)?, inode)));
        }
        self.drop_unreachable_files();
    }

    pub fn used_bytes(&self) -> u64 {
        let held: BTreeSet<_> = self.names.values().chain(self.open.keys()).collect();
        held.into_iter()
            .filter_map(|inode| self.files.get(inode))
            .map(|file| round_up(file.visible.len() as u64))
            .sum()
    }

    /// The size to which a file can grow towards `wanted`.
    pub fn room_for(&mut self, inode: Inode, wanted: usize) -> usize {
        let size = round_up(self.contents(inode).visible.len() as u64) as usize;
        if wanted <= size || self.capacity == u64::MAX {
            return wanted;
        }
        size + round_down(self.capacity.saturating_sub(self.used_bytes())).min((wanted - size) as u64)
            as usize
    }

    pub fn cut_power(&mut self) {
        for change in self.unsynced_names.drain(..) {
            if self.random.bool() {
                change.apply(&mut self.durable_names);
            }
        }
        // A file has one name, even when only the second of two renames survived.
        let mut named = BTreeSet::new();
        self.durable_names.retain(|_, inode| named.insert(*inode));
        self.names.clone_from(&self.durable_names);
        self.open.clear();
        self.pins.clear();
        self.locked.clear();
        self.drop_unreachable_files();
        for file in self.files.values_mut() {
            file.abandon_unsynced(&mut self.random);
            file.forget_cache();
        }
        self.boot += 1;
    }

    fn drop_unreachable_files(&mut self) {
        let unsynced = self.unsynced_names.iter().filter_map(|change| Some(&change.add.as_ref()?.1));
        let reachable: BTreeSet<_> =
            self.durable_names.values().chain(unsynced).chain(self.open.keys()).collect();
        self.files.retain(|inode, _| reachable.contains(inode));
    }
}

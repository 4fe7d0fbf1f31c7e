//! A disk in memory, whose faults follow from a seed.

mod contents;
mod file;
mod machine;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use self::file::SimulatedFile;
use self::machine::{Inode, Machine, NameChange};
use super::{Access, DirectoryLock, Disk, DiskFile};

/// A disk in memory, whose faults follow from a seed. Clones share one disk.
///
/// - At a power cut each unsynced write is kept, dropped or torn, in any order. Of a torn write any sectors
///   of 512 bytes arrive, and a sector that it would have changed may hold noise.
/// - Each unsynced creation, rename or removal is kept or dropped, whatever happens to the others.
/// - A failed write may have been done in part. A failed sync treats its writes as a power cut does, but
///   buffered reads go on showing them, and a second sync reports success.
/// - Synced data changes only through [`SimulatedDisk::alter`]. A directory is made, renamed or
///   removed for good at once.
/// - Its clock moves only by [`Disk::sleep`], which returns at once.
#[derive(Clone)]
pub struct SimulatedDisk {
    machine: Arc<Mutex<Machine>>,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self { machine: Arc::new(Mutex::new(Machine::new(seed))) }
    }

    /// A second disk in the same state, with its own future. No file may be open, and no directory locked.
    pub fn fork(&self) -> Self {
        Self { machine: Arc::new(Mutex::new(self.machine.lock().clone())) }
    }

    /// Calls `hook` before each operation, so that a test can let other work overtake the caller.
    pub fn before_each_operation(&self, hook: fn()) {
        self.machine.lock().before_operation = hook;
    }

    /// Lets `operations` more succeed, and fails all later ones, until [`Self::power_cut`] or [`Self::resume`].
    pub fn stop_after(&self, operations: u64) {
        let mut machine = self.machine.lock();
        machine.stop_at = Some(machine.operations + operations);
    }

    /// Whether the stop that [`Self::stop_after`] set has failed an operation.
    pub fn is_stopped(&self) -> bool {
        self.machine.lock().is_stopped()
    }

    /// Lets `operations` more succeed, and fails the next one with an I/O error.
    pub fn fail_after(&self, operations: u64) {
        let mut machine = self.machine.lock();
        machine.fail_at = Some(machine.operations + operations);
    }

    /// Cuts the power and brings it back. Open files and locks end, and so do stops and errors that were due.
    pub fn power_cut(&self) {
        self.machine.lock().cut_power();
        self.resume();
    }

    /// Ends stops and errors that were due, and keeps what is unsynced, as when only the process was killed.
    pub fn resume(&self) {
        let mut machine = self.machine.lock();
        (machine.stop_at, machine.fail_at) = (None, None);
    }

    /// Limits [`Self::used_bytes`].
    pub fn set_capacity(&self, bytes: u64) {
        self.machine.lock().capacity = bytes;
    }

    /// Leaves only so much room, until the disk's clock has gone on by `time`.
    pub fn fill_for(&self, free_bytes: u64, time: Duration) {
        let mut machine = self.machine.lock();
        (machine.capacity, machine.capacity_ends) =
            (machine.used_bytes() + free_bytes, Some(machine.now + time));
    }

    /// Makes this a file system without direct I/O.
    pub fn refuse_direct_io(&self) {
        self.machine.lock().direct_io = false;
    }

    /// Makes syncs of files do nothing, to show that a test notices.
    pub fn ignore_file_syncs(&self) {
        self.machine.lock().ignores_file_syncs = true;
    }

    /// Makes syncs of directories do nothing, to show that a test notices.
    pub fn ignore_directory_syncs(&self) {
        self.machine.lock().ignores_directory_syncs = true;
    }

    /// Damages a file: `change` may flip its bits or cut it.
    pub fn alter(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let mut machine = self.machine.lock();
        let inode = machine.inode(path)?;
        let contents = machine.contents(inode);
        contents.sync();
        change(&mut contents.durable);
        contents.forget_cache();
        Ok(())
    }

    /// The sum of all files' sizes in whole blocks, with those that are removed but still open.
    pub fn used_bytes(&self) -> u64 {
        self.machine.lock().used_bytes()
    }

    /// How many operations have been asked of the disk.
    pub fn operations(&self) -> u64 {
        self.machine.lock().operations
    }

    pub fn bytes_read(&self) -> u64 {
        self.machine.lock().bytes_read
    }

    /// The bytes of all writes since the last call, joined. Nothing is recorded before the first.
    pub fn take_written(&self) -> Vec<u8> {
        self.machine.lock().written.replace(Vec::new()).unwrap_or_default()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = Machine::enter(&self.machine);
        machine.operate()?;
        Ok(machine)
    }

    fn handle(&self, machine: &mut Machine, inode: Inode, access: Access) -> io::Result<Box<dyn DiskFile>> {
        if access == Access::Direct && !machine.direct_io {
            return Err(ErrorKind::InvalidInput.into());
        }
        if access == Access::Direct {
            machine.contents(inode).forget_cache();
        }
        *machine.open.entry(inode).or_default() += 1;
        let (machine, boot) = (self.machine.clone(), machine.boot);
        Ok(Box::new(SimulatedFile { machine, inode, boot, access, has_pinned: false.into() }))
    }
}

impl Disk for SimulatedDisk {
    fn now(&self) -> Duration {
        self.machine.lock().now
    }

    fn sleep(&self, time: Duration) {
        let mut machine = self.machine.lock();
        machine.now += time;
        if machine.capacity_ends.is_some_and(|end| end <= machine.now) {
            (machine.capacity, machine.capacity_ends) = (u64::MAX, None);
        }
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.operate()?.directories.extend(path.ancestors().map(PathBuf::from));
        Ok(())
    }

    fn lock_directory(&self, path: &Path) -> io::Result<Option<DirectoryLock>> {
        let mut machine = self.operate()?;
        if !machine.locked.insert(path.into()) {
            return Ok(None);
        }
        Ok(Some(Box::new(Lock { machine: self.machine.clone(), path: path.into(), boot: machine.boot })))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let machine = self.operate()?;
        let inside =
            machine.names.keys().chain(&machine.directories).filter(|name| name.parent() == Some(path));
        Ok(inside.filter_map(|name| Some(name.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.operate()?;
        if !machine.ignores_directory_syncs {
            machine.sync_directory(path);
        }
        Ok(())
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut machine = self.operate()?;
        if !path.parent().is_some_and(|parent| machine.directories.contains(parent)) {
            return Err(ErrorKind::NotFound.into());
        }
        let inode = match machine.inode(path) {
            Ok(inode) => {
                machine.contents(inode).resize(0);
                inode
            }
            Err(_) => machine.create(path),
        };
        self.handle(&mut machine, inode, access)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut machine = self.operate()?;
        let inode = machine.inode(path)?;
        self.handle(&mut machine, inode, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.operate()?;
        if machine.directories.contains(from) {
            machine.move_directory(from, Some(to));
            return Ok(());
        }
        let inode = machine.inode(from)?;
        machine.change_names(NameChange { remove: Some(from.into()), add: Some((to.into(), inode)) });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.operate()?;
        machine.inode(path)?;
        machine.change_names(NameChange { remove: Some(path.into()), add: None });
        Ok(())
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.operate()?;
        if !machine.directories.contains(path) {
            return Err(ErrorKind::NotFound.into());
        }
        machine.move_directory(path, None);
        Ok(())
    }

    fn free_bytes(&self, _path: &Path) -> io::Result<u64> {
        let machine = self.machine.lock();
        Ok(machine.capacity.saturating_sub(machine.used_bytes()))
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.machine.lock().random.u64(..))
    }
}

struct Lock {
    machine: Arc<Mutex<Machine>>,
    path: PathBuf,
    boot: u64,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut machine = self.machine.lock();
        if machine.boot == self.boot {
            machine.locked.remove(&self.path);
        }
    }
}

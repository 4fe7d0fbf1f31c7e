//! All that the store asks of a file system, so that a simulated one can stand in for the real one.

mod real;
mod simulated;
mod throttled;

use std::io;
use std::path::Path;
use std::time::Duration;

pub use real::RealDisk;
pub use simulated::SimulatedDisk;
pub use throttled::ThrottledDisk;

/// How a file's data travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Through the page cache.
    Buffered,
    /// Past the page cache. Offsets, lengths and memory addresses must be multiples of 4096. A file system
    /// without it fails with [`io::ErrorKind::InvalidInput`].
    Direct,
}

/// An empty file that is locked with its directory. On NFS, only the lock of a regular file reaches other hosts.
pub const LOCK_FILE: &str = "lock";

/// Holds a directory's lock until it is dropped.
pub type DirectoryLock = Box<dyn Send + Sync>;

/// A file system. A new, renamed or removed name survives a power cut only after [`Disk::sync_directory`].
pub trait Disk: Send + Sync {
    /// Creates a directory that only its owner can enter, and its parents. It may exist already.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// Returns `None` if someone else holds the lock.
    fn lock_directory(&self, path: &Path) -> io::Result<Option<DirectoryLock>>;
    /// Creates the directory's lock file, which may exist already. A disk that only one host can reach
    /// needs none, and returns false.
    fn create_lock_file(&self, _directory: &Path) -> io::Result<bool> {
        Ok(false)
    }
    /// The names in a directory, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Creates a file, or empties the one that is there, and opens it to read and write.
    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a file to read and write.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// As [`Disk::open`], but it needs no permission to write.
    fn open_to_read(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        self.open(path, access)
    }
    /// Renames a file or a directory in one step, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory with the files in it.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;
    /// The space that is left for an ordinary user on the file system of `path`.
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
    /// A number that no client can guess. It comes from the disk so that a simulation can seed it.
    fn random(&self) -> io::Result<u64>;
    /// A monotonic clock, by which work is paced. It comes from the disk so that a simulation need not wait.
    fn now(&self) -> Duration;
    fn sleep(&self, time: Duration);
}

/// An open file. Its data and its size survive a power cut only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    /// Fills `buffer`, unless the file ends first. Returns the number of bytes read.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`. A failure may leave any part of them written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Grows an empty file to `size` bytes of zeros, reserving their space if the file system can.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn sync(&self) -> io::Result<()>;
    /// Asks that the file's clean pages leave the page cache, so that reads show what the disk holds.
    fn forget_cache(&self) -> io::Result<()>;
    /// Asks the store, which may be in another process, not to reuse the file until this is dropped.
    fn pin(&self) -> io::Result<()>;
    /// Returns false if the file is pinned. Otherwise [`DiskFile::pin`] waits until this is dropped.
    fn try_block_pins(&self) -> io::Result<bool>;
}

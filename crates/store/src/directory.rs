//! The data directory and its files, with errors that name the operation and the path.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::buffer::{AlignedBuffer, BLOCK};
use crate::disk::{Access, DirectoryLock, Disk, DiskFile};
use crate::error::{Corruption, Error};
use crate::name::Name;
use crate::pacing::BackgroundPacer;

fn failure(operation: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { operation, path: path.into(), cause }
}

pub struct Directory {
    disk: Arc<dyn Disk>,
    pub path: PathBuf,
    /// How journal and packed segments are read and written. Mixing the two ways could show stale pages.
    pub access: Access,
    last_sequence: AtomicU64,
    sync_failed: AtomicBool,
    lock: Option<DirectoryLock>,
    background: Mutex<BackgroundPacer>,
}

impl Directory {
    pub fn at(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self {
            disk,
            path: path.into(),
            access: Access::Buffered,
            last_sequence: AtomicU64::new(0),
            sync_failed: AtomicBool::new(false),
            lock: None,
            background: Mutex::default(),
        }
    }

    /// Creates the directory, unless it exists.
    pub fn created(self) -> Result<Self, Error> {
        self.disk.create_directory(&self.path).map_err(failure("create the directory", &self.path))?;
        Ok(self)
    }

    pub fn locked(mut self) -> Result<Self, Error> {
        self.take_lock().map(|()| self)
    }

    /// Extends the lock to other hosts. It leaves a file, so it is only for a directory that is ours.
    pub fn add_lock_file(&mut self) -> Result<(), Error> {
        if self.disk.create_lock_file(&self.path).map_err(failure("create a lock in", &self.path))? {
            self.take_lock()?;
        }
        Ok(())
    }

    fn take_lock(&mut self) -> Result<(), Error> {
        self.lock = None;
        let lock = self.disk.lock_directory(&self.path).map_err(failure("lock", &self.path))?;
        self.lock = Some(lock.ok_or_else(|| Error::Locked { path: self.path.clone() })?);
        Ok(())
    }

    /// Turns direct I/O on if a trial read works: some file systems refuse only the read, not the open.
    pub fn try_direct_io(&mut self) -> Result<(), Error> {
        let mut block = AlignedBuffer::zeroed(BLOCK as usize);
        match self.open_to_read(Name::Format, Access::Direct).and_then(|file| file.read_at(&mut block, 0)) {
            Ok(_) => self.access = Access::Direct,
            Err(Error::Io { cause, .. })
                if matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn access_for(&self, segment: Name) -> Access {
        if matches!(segment, Name::Spill(_)) { Access::Buffered } else { self.access }
    }

    pub fn path_of(&self, name: impl Display) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub fn list(&self) -> Result<Vec<String>, Error> {
        self.disk.list(&self.path).map_err(failure("list", &self.path))
    }

    pub fn free_bytes(&self) -> Result<u64, Error> {
        self.disk.free_bytes(&self.path).map_err(failure("find the free space of", &self.path))
    }

    /// Picks the store's files from a listing. New files get sequence numbers above theirs.
    pub fn parse_listing(&self, listing: &[String]) -> BTreeSet<Name> {
        let names: BTreeSet<_> = listing.iter().filter_map(|name| Name::parse(name)).collect();
        let used = names.iter().map(|name| name.sequence()).max().unwrap_or(0);
        self.last_sequence.fetch_max(used, Ordering::Relaxed);
        names
    }

    pub fn corruption(&self, name: impl Display, offset: u64, problem: impl Into<String>) -> Corruption {
        Corruption { path: self.path_of(name), offset, problem: problem.into() }
    }

    pub fn damage(&self, name: impl Display, offset: u64, problem: impl Into<String>) -> Error {
        self.corruption(name, offset, problem).into()
    }

    pub fn next_sequence(&self) -> u64 {
        self.last_sequence.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn random(&self) -> Result<u64, Error> {
        self.disk.random().map_err(failure("draw a random salt for", &self.path))
    }

    pub fn now(&self) -> Duration {
        self.disk.now()
    }

    pub fn journal_wrote(&self, now: Duration, bytes: u64) {
        self.background.lock().journal_wrote(now, bytes);
    }

    /// Waits until background work may read or write so many bytes without getting in the journal's way.
    pub fn yield_to_journal(&self, bytes: u64) {
        let delay = self.background.lock().delay(self.now(), bytes);
        self.disk.sleep(delay);
    }

    pub fn create(&self, name: impl Display, access: Access) -> Result<File, Error> {
        let path = self.path_of(name);
        let file = self.disk.create(&path, access).map_err(failure("create", &path))?;
        Ok(File { file, path })
    }

    pub fn open(&self, name: Name, access: Access) -> Result<File, Error> {
        let path = self.path_of(name);
        let file = self.disk.open(&path, access).map_err(failure("open", &path))?;
        Ok(File { file, path })
    }

    pub fn open_to_read(&self, name: Name, access: Access) -> Result<File, Error> {
        let path = self.path_of(name);
        let file = self.disk.open_to_read(&path, access).map_err(failure("open", &path))?;
        Ok(File { file, path })
    }

    pub fn size_of(&self, name: Name) -> Result<u64, Error> {
        self.open_to_read(name, Access::Buffered)?.size()
    }

    pub fn read(&self, name: Name) -> Result<Vec<u8>, Error> {
        let file = self.open_to_read(name, Access::Buffered)?;
        let mut bytes = vec![0; file.size()? as usize];
        let count = file.read_at(&mut bytes, 0)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Creates a file and has `fill` write it. A failure leaves no file to take up space.
    pub fn write<T>(
        &self,
        name: impl Display + Copy,
        access: Access,
        fill: impl FnOnce(File) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // The first error is the one to report, and a start removes what is left.
        fill(self.create(name, access)?).inspect_err(|_| _ = self.remove(name))
    }

    /// Writes a file so that a power cut leaves all of it or no trace.
    pub fn write_atomically(&self, name: Name, parts: &[&[u8]]) -> Result<(), Error> {
        let partial = Name::Partial(name.sequence());
        self.write(partial, Access::Buffered, |file| {
            let mut offset = 0;
            for part in parts {
                file.write_at(part, offset)?;
                offset += part.len() as u64;
            }
            file.sync()?;
            self.rename(partial, name)
        })?;
        self.sync()
    }

    pub fn rename(&self, from: Name, to: impl Display) -> Result<(), Error> {
        let from = self.path_of(from);
        self.disk.rename(&from, &self.path_of(to)).map_err(failure("rename", &from))
    }

    /// `wanted`, with a number after it if some file has that name.
    pub fn unused_name(&self, wanted: &str) -> Result<String, Error> {
        let (listing, mut name, mut number) = (self.list()?, wanted.to_owned(), 1);
        while listing.contains(&name) {
            number += 1;
            name = format!("{wanted}.{number}");
        }
        Ok(name)
    }

    /// Gives a damaged file a name that the store leaves alone, and returns its new path.
    pub fn set_aside(&self, name: Name) -> Result<PathBuf, Error> {
        let kept = self.unused_name(&format!("damaged-{name}"))?;
        self.rename(name, &kept)?;
        Ok(self.path_of(kept))
    }

    /// A file that is not there counts as removed.
    pub fn remove(&self, name: impl Display) -> Result<(), Error> {
        let path = self.path_of(name);
        match self.disk.remove(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(failure("remove", &path)),
        }
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.check_usable()?;
        let result = self.disk.sync_directory(&self.path).map_err(failure("sync", &self.path));
        result.inspect_err(|_| self.sync_failed.store(true, Ordering::Relaxed))
    }

    /// After a failed sync nobody knows which names the disk holds, so nothing may be built on them.
    pub fn check_usable(&self) -> Result<(), Error> {
        if self.sync_failed.load(Ordering::Relaxed) {
            return Err(Error::Failed { path: self.path.clone() });
        }
        Ok(())
    }
}

pub struct File {
    file: Box<dyn DiskFile>,
    pub path: PathBuf,
}

impl File {
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Error> {
        self.file.read_at(buffer, offset).map_err(failure("read", &self.path))
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        self.file.write_at(bytes, offset).map_err(failure("write", &self.path))
    }

    pub fn allocate(&self, size: u64) -> Result<(), Error> {
        self.file.allocate(size).map_err(failure("reserve space for", &self.path))
    }

    pub fn size(&self) -> Result<u64, Error> {
        self.file.size().map_err(failure("find the size of", &self.path))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync().map_err(failure("sync", &self.path))
    }

    pub fn pin(&self) -> Result<(), Error> {
        self.file.pin().map_err(failure("lock", &self.path))
    }

    pub fn try_block_pins(&self) -> Result<bool, Error> {
        self.file.try_block_pins().map_err(failure("lock", &self.path))
    }

    pub fn corruption(&self, offset: u64, problem: impl Into<String>) -> Corruption {
        Corruption { path: self.path.clone(), offset, problem: problem.into() }
    }

    pub fn forget_cache(&self) -> Result<(), Error> {
        self.file.forget_cache().map_err(failure("drop the cached pages of", &self.path))
    }
}

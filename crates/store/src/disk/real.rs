//! The operating system's file system.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, retry_on_intr};

use super::{Access, DirectoryLock, Disk, DiskFile, LOCK_FILE};
use crate::buffer::BLOCK;

/// The operating system's file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_directory(parent))
    }

    fn lock_directory(&self, path: &Path) -> io::Result<Option<DirectoryLock>> {
        // Locking the directory itself leaves no file behind in one that is then refused.
        let directory = File::open(path)?;
        if !was_free(directory.try_lock())? {
            return Ok(None);
        }
        let path = path.join(LOCK_FILE);
        // NFS gives an exclusive lock only to a writer. A check may run where it cannot write.
        let opened = match open_options(Access::Buffered)?.open(&path) {
            Ok(file) => Ok((file.try_lock(), file)),
            Err(error)
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                File::open(&path).map(|file| (file.try_lock_shared(), file))
            }
            Err(error) => Err(error),
        };
        match opened {
            Ok((attempt, file)) => {
                Ok(if was_free(attempt)? { Some(Box::new((file, directory))) } else { None })
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Some(Box::new(directory)))
            }
            Err(error) => Err(error),
        }
    }

    fn create_lock_file(&self, directory: &Path) -> io::Result<bool> {
        open_options(Access::Buffered)?.create(true).open(directory.join(LOCK_FILE)).map(|_| true)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = open_options(access)?.create(true).truncate(true).open(path)?;
        Ok(Box::new(RealFile { file, access }))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(RealFile { file: open_options(access)?.open(path)?, access }))
    }

    fn open_to_read(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(RealFile { file: open_options(access)?.write(false).open(path)?, access }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let status = rustix::fs::statvfs(path)?;
        Ok(status.f_bavail.saturating_mul(status.f_frsize))
    }

    fn random(&self) -> io::Result<u64> {
        getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
    }

    fn now(&self) -> Duration {
        static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_READING.elapsed()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

fn was_free(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn open_options(access: Access) -> io::Result<OpenOptions> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    match access {
        Access::Buffered => {}
        #[cfg(target_os = "linux")]
        Access::Direct => _ = options.custom_flags(rustix::fs::OFlags::DIRECT.bits().cast_signed()),
        #[cfg(not(target_os = "linux"))]
        Access::Direct => return Err(ErrorKind::InvalidInput.into()),
    }
    Ok(options)
}

struct RealFile {
    file: File,
    access: Access,
}

impl DiskFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            // A direct read stops inside a block only at the end of the file, and may not go on from there.
            if self.access == Access::Direct && !(filled as u64).is_multiple_of(BLOCK) {
                break;
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match retry_on_intr(|| rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => self.file.set_len(size),
            result => Ok(result?),
        }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn forget_cache(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }

    fn pin(&self) -> io::Result<()> {
        self.file.lock_shared()
    }

    fn try_block_pins(&self) -> io::Result<bool> {
        was_free(self.file.try_lock())
    }
}

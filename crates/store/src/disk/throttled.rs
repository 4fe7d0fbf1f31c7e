//! Another disk behind a quota, as a cloud volume has one.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Access, DirectoryLock, Disk, DiskFile};

const PERIODS_PER_SECOND: u32 = 10;
/// A longer read or write counts as several operations.
const OPERATION_BYTES: usize = 256 << 10;

/// Another disk behind a quota, for tests and measurements.
///
/// As Linux's block throttling does, it allows a tenth of the quota in every 100 ms, and holds whatever goes beyond
/// that until the next period. Reads, writes and syncs share the quota, whether or not a cache would serve them.
pub struct ThrottledDisk(Arc<Throttle>);

struct Throttle {
    disk: Arc<dyn Disk>,
    per_period: Usage,
    /// The end of the latest period that is in use, and how much of it is.
    latest: Mutex<(Duration, Usage)>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    operations: u64,
    bytes: u64,
}

impl ThrottledDisk {
    pub fn new(disk: Arc<dyn Disk>, operations_per_second: u64, bytes_per_second: u64) -> Self {
        let [operations, bytes] =
            [operations_per_second, bytes_per_second].map(|rate| rate / u64::from(PERIODS_PER_SECOND));
        Self(Arc::new(Throttle { disk, per_period: Usage { operations, bytes }, latest: Mutex::default() }))
    }

    fn throttled(&self, file: Box<dyn DiskFile>) -> Box<dyn DiskFile> {
        Box::new(ThrottledFile { file, throttle: Arc::clone(&self.0) })
    }
}

impl Throttle {
    fn admit(&self, bytes: usize) {
        let (now, period) = (self.disk.now(), Duration::from_secs(1) / PERIODS_PER_SECOND);
        let mut latest = self.latest.lock();
        let (end, used) = &mut *latest;
        if *end <= now {
            (*end, *used) = (period * (now.div_duration_f64(period) as u32 + 1), Usage::default());
        }
        for start in (0..bytes.max(1)).step_by(OPERATION_BYTES) {
            if used.operations >= self.per_period.operations || used.bytes >= self.per_period.bytes {
                *end += period;
                *used = Usage { operations: 0, bytes: used.bytes.saturating_sub(self.per_period.bytes) };
            }
            used.operations += 1;
            used.bytes += (bytes - start).min(OPERATION_BYTES) as u64;
        }
        let delay = (*end - period).saturating_sub(now);
        drop(latest);
        self.disk.sleep(delay);
    }
}

impl Disk for ThrottledDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.0.disk.create_directory(path)
    }

    fn lock_directory(&self, path: &Path) -> io::Result<Option<DirectoryLock>> {
        self.0.disk.lock_directory(path)
    }

    fn create_lock_file(&self, directory: &Path) -> io::Result<bool> {
        self.0.disk.create_lock_file(directory)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.0.disk.list(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.0.admit(0);
        self.0.disk.sync_directory(path)
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.throttled(self.0.disk.create(path, access)?))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.throttled(self.0.disk.open(path, access)?))
    }

    fn open_to_read(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.throttled(self.0.disk.open_to_read(path, access)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.disk.rename(from, to)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.0.disk.remove_directory(path)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.disk.remove(path)
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        self.0.disk.free_bytes(path)
    }

    fn random(&self) -> io::Result<u64> {
        self.0.disk.random()
    }

    fn now(&self) -> Duration {
        self.0.disk.now()
    }

    fn sleep(&self, time: Duration) {
        self.0.disk.sleep(time);
    }
}

struct ThrottledFile {
    file: Box<dyn DiskFile>,
    throttle: Arc<Throttle>,
}

impl DiskFile for ThrottledFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.throttle.admit(buffer.len());
        self.file.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.throttle.admit(bytes.len());
        self.file.write_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.file.allocate(size)
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn sync(&self) -> io::Result<()> {
        self.throttle.admit(0);
        self.file.sync()
    }

    fn forget_cache(&self) -> io::Result<()> {
        self.file.forget_cache()
    }

    fn pin(&self) -> io::Result<()> {
        self.file.pin()
    }

    fn try_block_pins(&self) -> io::Result<bool> {
        self.file.try_block_pins()
    }
}

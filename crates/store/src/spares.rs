//! Files for the journal's next segments. A sync is quickest over blocks that were written before, as the
//! file system then has no metadata to commit: so dead segments are reused, and new ones may be zeroed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::buffer::{AlignedBuffer, BLOCK, round_down, round_up};
use crate::directory::{Directory, File};
use crate::entry::{HEADER_BYTES, Header, Kind};
use crate::error::Error;
use crate::name::Name;
use crate::options::Options;
use crate::segment::{OpenSegment, SegmentHeader};

/// This many spares are kept ready, even if new files must be created for it.
const MIN_READY: usize = 2;
/// Zeros are written in pieces this small, so that a sync does not wait long behind one.
const ZEROING_WRITE_BYTES: u64 = 256 << 10;

pub struct Spares {
    pool: Mutex<Pool>,
    segment_bytes: u64,
    limit: usize,
    /// Zeroing doubles the bytes written, which pays only while the journal's writes are small.
    writes_are_small: AtomicBool,
}

#[derive(Default)]
struct Pool {
    /// Spares that have a synced segment header and a durable journal name, in ascending order.
    ready: VecDeque<OpenSegment>,
    /// Files whose contents no longer matter.
    dead: Vec<Name>,
    /// The sequence of the journal's newest segment. It never goes back to a lower one.
    newest_taken: u64,
    /// Set while the journal initialises a segment itself, whose sequence is not yet known.
    journal_is_initialising: bool,
}

impl Spares {
    pub fn new(options: &Options) -> Self {
        Self {
            pool: Mutex::default(),
            segment_bytes: options.segment_bytes,
            limit: options.spare_segments,
            writes_are_small: AtomicBool::new(true),
        }
    }

    pub fn set_writes_are_small(&self, small: bool) {
        self.writes_are_small.store(small, Ordering::Relaxed);
    }

    pub fn is_short(&self) -> bool {
        self.pool.lock().ready.len() < MIN_READY.min(self.limit)
    }

    /// Without one, the journal will soon have to make its own, so maintenance must not give way to it.
    pub fn has_ready(&self) -> bool {
        !self.pool.lock().ready.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        let pool = self.pool.lock();
        (pool.ready.len() + pool.dead.len()) as u64 * self.segment_bytes
    }

    /// Keeps dead journal segments or old spares for reuse, and deletes those that are too many or ill-sized.
    pub fn recycle(&self, directory: &Directory, names: &[Name]) -> Result<(), Error> {
        let held = {
            let pool = self.pool.lock();
            pool.ready.len() + pool.dead.len()
        };
        let mut kept = Vec::new();
        for name in names {
            let file = match directory.open(*name, directory.access) {
                Err(error) if error.is_not_found() => continue,
                file => file?,
            };
            let fits = (self.segment_bytes..=2 * self.segment_bytes).contains(&file.size()?);
            // A backup can go on reading a file that is deleted, but not one that is written over.
            if held + kept.len() < self.limit && fits && file.try_block_pins()? {
                let spare = Name::Spare(directory.next_sequence());
                directory.rename(*name, spare)?;
                kept.push(spare);
            } else {
                directory.remove(name)?;
            }
        }
        // A file must not come back under its old name with a new segment header.
        if !kept.is_empty() {
            directory.sync()?;
        }
        self.pool.lock().dead.append(&mut kept);
        Ok(())
    }

    /// Runs `write`, and gives up one spare after another for as long as it finds the disk full.
    pub fn retry_freeing_spares<T>(
        &self,
        directory: &Directory,
        mut write: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            let error = match write() {
                Err(error) if error.is_disk_full() => error,
                result => return result,
            };
            let dead = self.pool.lock().dead.pop();
            let ready = || {
                let segment = self.pool.lock().ready.pop_back();
                Some(Name::Journal(segment?.segment_header.sequence))
            };
            directory.remove(dead.or_else(ready).ok_or(error)?)?;
        }
    }

    /// Makes every dead file ready, and new files if those are too few.
    pub fn prepare(&self, directory: &Directory) -> Result<(), Error> {
        self.prepare_all(directory, true)
    }

    /// As `prepare`, without taking any more space.
    pub fn prepare_dead(&self, directory: &Directory) -> Result<(), Error> {
        self.prepare_all(directory, false)
    }

    fn prepare_all(&self, directory: &Directory, may_create: bool) -> Result<(), Error> {
        // The loop is bounded: the journal may take spares as fast as they come, and maintenance has other
        // work too.
        for _ in 0..self.limit {
            let dead = self.pool.lock().dead.pop();
            let name = match dead {
                Some(name) => name,
                None if may_create && self.is_short() => {
                    create(directory, self.segment_bytes, |file| self.zero(directory, file))?
                }
                None => break,
            };
            let segment = initialise(directory, name)?;
            let sequence = segment.segment_header.sequence;
            let mut pool = self.pool.lock();
            if sequence > pool.newest_taken && !pool.journal_is_initialising {
                pool.ready.push_back(segment);
            } else {
                drop(pool);
                self.recycle(directory, &[Name::Journal(sequence)])?;
            }
        }
        Ok(())
    }

    /// Fills a new file with zeros, for as long as that pays.
    fn zero(&self, directory: &Directory, file: &File) -> Result<(), Error> {
        write_zeros_while(file, 0..self.segment_bytes, || {
            let pays = self.writes_are_small.load(Ordering::Relaxed);
            if pays && self.has_ready() {
                directory.yield_to_journal(ZEROING_WRITE_BYTES);
            }
            pays
        })
    }

    /// The journal's next segment. With none ready this makes one of `wanted_bytes`, or on a disk that is
    /// nearly full a smaller one, down to `needed_bytes`.
    pub fn take(
        &self,
        directory: &Directory,
        wanted_bytes: u64,
        needed_bytes: u64,
    ) -> Result<OpenSegment, Error> {
        let mut pool = self.pool.lock();
        if let Some(segment) = pool.ready.pop_front() {
            pool.newest_taken = segment.segment_header.sequence;
            return Ok(segment);
        }
        pool.journal_is_initialising = true;
        let dead = pool.dead.pop();
        drop(pool);
        let name = dead.map_or_else(|| create_what_fits(directory, wanted_bytes, needed_bytes), Ok)?;
        let segment = initialise(directory, name)?;
        let mut pool = self.pool.lock();
        (pool.newest_taken, pool.journal_is_initialising) = (segment.segment_header.sequence, false);
        Ok(segment)
    }
}

fn create_what_fits(directory: &Directory, wanted_bytes: u64, needed_bytes: u64) -> Result<Name, Error> {
    let mut size = wanted_bytes;
    loop {
        match create(directory, round_up(size.max(needed_bytes)), |_| Ok(())) {
            Err(error) if error.is_disk_full() && size > needed_bytes => size /= 4,
            result => return result,
        }
    }
}

fn create(
    directory: &Directory,
    size: u64,
    fill: impl FnOnce(&File) -> Result<(), Error>,
) -> Result<Name, Error> {
    let name = Name::Spare(directory.next_sequence());
    directory.write(name, directory.access, |file| {
        file.allocate(size)?;
        fill(&file)
    })?;
    Ok(name)
}

/// Both offsets are block boundaries.
pub fn write_zeros(file: &File, start: u64, end: u64) -> Result<(), Error> {
    write_zeros_while(file, start..end, || true)
}

/// Asks `goes_on` before each write.
fn write_zeros_while(file: &File, range: Range<u64>, mut goes_on: impl FnMut() -> bool) -> Result<(), Error> {
    let Range { start, end } = range;
    let zeros = AlignedBuffer::zeroed(ZEROING_WRITE_BYTES.min(end - start) as usize);
    range.step_by(ZEROING_WRITE_BYTES as usize).take_while(|_| goes_on()).try_for_each(|offset| {
        file.write_at(&zeros[..ZEROING_WRITE_BYTES.min(end - offset) as usize], offset)
    })
}

/// Turns a spare into an empty journal segment. The segment header is synced before the file gets its name,
/// so a journal segment with a bad segment header is damaged, never merely torn.
fn initialise(directory: &Directory, spare: Name) -> Result<OpenSegment, Error> {
    let write = || {
        let mut file = directory.open(spare, directory.access)?;
        let segment_header = SegmentHeader::new(directory, round_down(file.size()?))?;
        let mut blocks = segment_header.encode();
        blocks
            .extend(HEADER_BYTES)
            .copy_from_slice(&Header::new(Kind::Unused, 0, 0).encode(segment_header.salt));
        blocks.pad(BLOCK as usize);
        file.write_at(&blocks, 0)?;
        file.sync()?;
        let name = Name::Journal(segment_header.sequence);
        directory.rename(spare, name)?;
        file.path = directory.path_of(name);
        Ok(OpenSegment { file, segment_header, position: BLOCK })
    };
    let segment = write().inspect_err(|_: &Error| _ = directory.remove(spare))?;
    directory.sync()?;
    Ok(segment)
}

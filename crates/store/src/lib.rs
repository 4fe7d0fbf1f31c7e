//! Leveret's storage: one journal, its checkpoints, and the message bodies that it holds.
//!
//! The store knows no broker rule and starts no thread. [`Store::open`] recovers a directory and returns
//! four handles, each to be driven by one thread: the [`Journal`] appends and syncs, the [`Maintenance`] writes
//! checkpoints and frees space, the [`Reader`] fetches bodies, and the [`Spill`] takes transient bodies that
//! do not fit in memory. A fifth, the [`Index`], keeps rows by key and may be shared between threads.
//! An [`Inspection`] verifies and repairs a directory that is not in use, and [`back_up`] copies one that may be.
//! `docs/internals/format.md` describes the files, and `docs/internals/storage.md` the rules of writing and
//! recovery.

mod backup;
mod batch;
mod buffer;
mod catalogue;
mod checkpoint;
mod compaction;
mod cut;
mod directory;
mod disk;
mod encoding;
mod entries;
mod entry;
mod error;
mod finish_recovery;
mod format;
mod high_water;
mod image;
mod index;
mod inspection;
mod journal;
mod liveness;
mod maintenance;
mod meter;
mod name;
mod options;
mod pacing;
mod reader;
mod reclaim;
mod recovery;
mod replay;
mod restored;
mod scan;
mod scrub;
mod segment;
mod shared;
mod spares;
mod spill;
mod streams;
mod table;
mod table_file;
mod window;

pub use backup::{Copied, back_up};
pub use catalogue::SegmentSet;
pub use cut::{cut_after, set_aside_after};
pub use disk::{Access, DirectoryLock, Disk, DiskFile, RealDisk, SimulatedDisk, ThrottledDisk};
pub use entries::{Entries, Entry, JournalPosition};
pub use entry::{Body, EntryIndex};
pub use error::{Corruption, Error};
pub use image::{Chunk, Image, is_own_file, set_all_aside};
pub use index::{Index, Row};
pub use inspection::{Findings, Inspection, Repaired};
pub use journal::Journal;
pub use maintenance::Maintenance;
pub use meter::Progress;
pub use options::Options;
pub use reader::{Found, MAX_SHARING_BYTES, Reader, SHARING_KEYS};
pub use reclaim::Reclaimed;
pub use recovery::{Recovered, Recovery, Store};
pub use restored::{clear_restored, mark_restored};
pub use scrub::Scrubbed;
pub use spill::Spill;
pub use streams::{Stream, Streams};

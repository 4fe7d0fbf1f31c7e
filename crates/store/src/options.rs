//! The store's settings.

use crate::buffer::{BLOCK, round_up};

/// Settings for [`Store::open`](crate::Store::open). They may differ from one start to the next.
#[derive(Clone, Debug)]
pub struct Options {
    /// The size of a segment file. It is rounded up to whole blocks of 4 KiB, and to at least four.
    pub segment_bytes: u64,
    /// How many dead segments are kept for reuse. They should cover the journal between two checkpoints.
    pub spare_segments: usize,
    /// Memory for the tables of segments that were read lately. Stream files get half as much again.
    pub table_cache_bytes: usize,
    /// How many segments are kept open for reading, on each segment set and among the stream files.
    pub open_segments: usize,
    /// Whether to bypass the page cache where the file system allows it.
    pub direct_io: bool,
    /// Whether a torn tail is cut off. Otherwise the start fails with [`Error::TornTail`](crate::Error::TornTail).
    pub cuts_torn_tail: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 16 << 20,
            spare_segments: 5,
            table_cache_bytes: 4 << 20,
            open_segments: 16,
            direct_io: true,
            cuts_torn_tail: true,
        }
    }
}

impl Options {
    pub(crate) fn normalised(self) -> Self {
        Self { segment_bytes: round_up(self.segment_bytes.max(4 * BLOCK)), ..self }
    }
}

//! Stream files, where compaction puts the bodies of streams, so that it never has to copy them again.
//!
//! A stream file holds the bodies of one *group*, which are expected to die in order, and is deleted once all have.
//! Compaction appends to it, so slow streams make few files. The key ranges of stream files overlap each other and
//! those of packed files: only a file's table says which keys it has. After a crash two files may have the same body.

mod append;
mod grouping;
mod reclaim;
mod relocation;

use roaring::{MultiOps, RoaringTreemap};

pub(crate) use self::grouping::is_shared_group;
pub(crate) use self::reclaim::StreamFileReclaimer;
pub(crate) use self::relocation::{held_elsewhere, move_out_of_journal};

/// What the store must know of a stream.
#[derive(Clone, Debug)]
pub struct Stream {
    /// It stays the same from one start to the next.
    pub id: u64,
    /// Its live keys. A key may be in several streams.
    pub keys: RoaringTreemap,
    /// Whether retention has dropped any of its bodies yet.
    pub is_truncated: bool,
}

/// All streams, for [`Maintenance::reclaim`](crate::Maintenance::reclaim).
#[derive(Clone, Debug, Default)]
pub struct Streams {
    each: Vec<Stream>,
    all: RoaringTreemap,
}

impl FromIterator<Stream> for Streams {
    fn from_iter<I: IntoIterator<Item = Stream>>(streams: I) -> Self {
        let each: Vec<_> = streams.into_iter().collect();
        Self { all: each.iter().map(|stream| &stream.keys).union(), each }
    }
}

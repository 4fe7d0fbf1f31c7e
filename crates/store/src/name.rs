//! The names of the store's files. Any other name in the directory is left alone.

use std::fmt;

const UNFINISHED_BACKUP: &str = "unfinished-backup";
/// Numbers in names are at most this, so that counting on from one cannot overflow.
const MAX_COUNT: u64 = (1 << 63) - 1;
/// Likewise for adding up the sizes in names.
const MAX_STREAM_FILE_BYTES: u64 = 1 << 40;

/// Which bodies a segment holds: `count` of them, with keys in `start..end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keys {
    pub start: u64,
    pub end: u64,
    pub count: u64,
}

impl Keys {
    /// The keys of a segment without bodies, which sorts after the keys below `end`.
    pub fn none(end: u64) -> Self {
        Self { start: end, end, count: 0 }
    }
}

/// A run of the index holds the adds `first..=last`. It replaces every older one whose adds lie within its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunName {
    pub sequence: u64,
    pub first: u64,
    pub last: u64,
}

/// A stream file. Each append gives it a new name, with a new sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamName {
    pub sequence: u64,
    pub group: u64,
    pub keys: Keys,
    /// What lies beyond this size is an append that has not finished.
    pub bytes: u64,
}

/// What a high-water file counts: the journal's entries, or the index's adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HighWaterOf {
    Journal,
    Index,
}

/// Each file with data has a sequence number of its own, from one rising counter. A table has that of its segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Format,
    Journal(u64),
    /// A segment that compaction wrote. It replaces every older one whose keys lie within its own.
    Packed(u64, Keys),
    Stream(StreamName),
    Spill(u64),
    Table(u64),
    Checkpoint {
        sequence: u64,
        at: u64,
    },
    Run(RunName),
    /// A dead segment that waits for reuse.
    Spare(u64),
    /// A file that is being written, and gets its real name when it is whole.
    Partial(u64),
    HighWater(HighWaterOf, u64),
    /// Marks a backup until it is complete.
    UnfinishedBackup,
}

impl Name {
    pub fn sequence(self) -> u64 {
        match self {
            Self::Format | Self::HighWater(..) | Self::UnfinishedBackup => 0,
            Self::Journal(sequence)
            | Self::Packed(sequence, _)
            | Self::Stream(StreamName { sequence, .. })
            | Self::Spill(sequence)
            | Self::Table(sequence)
            | Self::Checkpoint { sequence, .. }
            | Self::Run(RunName { sequence, .. })
            | Self::Spare(sequence)
            | Self::Partial(sequence) => sequence,
        }
    }

    pub fn stream(self) -> Option<StreamName> {
        if let Self::Stream(name) = self { Some(name) } else { None }
    }

    /// Whether the file holds bodies that outlast a start, and so may have a table.
    pub fn is_durable_segment(self) -> bool {
        matches!(self, Self::Journal(_) | Self::Packed(..) | Self::Stream(_))
    }

    /// The part of a file of `size` bytes that counts under this name.
    pub fn valid_bytes(self, size: u64) -> u64 {
        self.stream().map_or(size, |name| name.bytes.min(size))
    }

    /// Whether no start reads the file.
    pub fn is_scratch(self) -> bool {
        matches!(self, Self::Spill(_) | Self::Spare(_) | Self::Partial(_))
    }

    pub fn parse(text: &str) -> Option<Self> {
        if text == UNFINISHED_BACKUP {
            return Some(Self::UnfinishedBackup);
        }
        let mut parts = text.split('-');
        let kind = parts.next()?;
        let numbers: Vec<u64> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let name = match (kind, numbers.as_slice()) {
            ("format", []) => Self::Format,
            ("journal", &[sequence]) => Self::Journal(sequence),
            ("packed", &[sequence, start, end, count]) => Self::Packed(sequence, Keys { start, end, count }),
            ("stream", &[sequence, group, start, end, count, bytes])
                if start < end && count.max(bytes) <= MAX_STREAM_FILE_BYTES =>
            {
                Self::Stream(StreamName { sequence, group, keys: Keys { start, end, count }, bytes })
            }
            ("spill", &[sequence]) => Self::Spill(sequence),
            ("table", &[sequence]) => Self::Table(sequence),
            ("checkpoint", &[sequence, at]) if at <= MAX_COUNT => Self::Checkpoint { sequence, at },
            ("index", &[sequence, first, last]) if (1..=last).contains(&first) && last <= MAX_COUNT => {
                Self::Run(RunName { sequence, first, last })
            }
            ("spare", &[sequence]) => Self::Spare(sequence),
            ("partial", &[sequence]) => Self::Partial(sequence),
            ("reached", &[index @ 1..=MAX_COUNT]) => Self::HighWater(HighWaterOf::Journal, index),
            ("added", &[add @ 1..=MAX_COUNT]) => Self::HighWater(HighWaterOf::Index, add),
            _ => return None,
        };
        (name.sequence() <= MAX_COUNT && name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Format => write!(formatter, "format"),
            Self::Journal(sequence) => write!(formatter, "journal-{sequence:010}"),
            Self::Packed(sequence, Keys { start, end, count }) => {
                write!(formatter, "packed-{sequence:010}-{start}-{end}-{count}")
            }
            Self::Stream(StreamName { sequence, group, keys: Keys { start, end, count }, bytes }) => {
                write!(formatter, "stream-{sequence:010}-{group}-{start}-{end}-{count}-{bytes}")
            }
            Self::Spill(sequence) => write!(formatter, "spill-{sequence:010}"),
            Self::Table(sequence) => write!(formatter, "table-{sequence:010}"),
            Self::Checkpoint { sequence, at } => write!(formatter, "checkpoint-{sequence:010}-{at}"),
            Self::Run(RunName { sequence, first, last }) => {
                write!(formatter, "index-{sequence:010}-{first}-{last}")
            }
            Self::Spare(sequence) => write!(formatter, "spare-{sequence:010}"),
            Self::Partial(sequence) => write!(formatter, "partial-{sequence:010}"),
            Self::HighWater(HighWaterOf::Journal, index) => write!(formatter, "reached-{index}"),
            Self::HighWater(HighWaterOf::Index, add) => write!(formatter, "added-{add}"),
            Self::UnfinishedBackup => formatter.write_str(UNFINISHED_BACKUP),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_spelling_is_ours() {
        let packed = Name::Packed(3, Keys { start: 1, end: u64::MAX, count: 2 });
        let keys = Keys { start: 5, end: 9, count: 2 };
        let stream = Name::Stream(StreamName { sequence: 6, group: 7, keys, bytes: 8192 });
        for name in [Name::Format, Name::Journal(1), packed, stream, Name::Checkpoint { sequence: 4, at: 0 }]
        {
            assert_eq!(Name::parse(&name.to_string()), Some(name));
        }
        for text in
            ["", "journal-1", "journal-0000000001.bak", "spare-+000000001", "torn-journal-0000000001-8"]
        {
            assert_eq!(Name::parse(text), None);
        }
    }
}

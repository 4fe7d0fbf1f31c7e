//! A row of the index, and its bytes. Each is written as it differs from the row before.
//!
//! ```text
//! row     a byte of flags, then those fields whose flag is set:
//!         1 key, u64;  2 scope, u64;  4 owner, a step;  8 until, a step;  16 a varint length and the value
//! step    a varint: the difference to the last such field, zigzag-encoded
//! ```

use crate::encoding::{Decoder, put_u64s, put_varint};

const NEW_KEY: u8 = 1;
const NEW_SCOPE: u8 = 2;
const NEW_OWNER: u8 = 4;
const CLOSED: u8 = 8;
const HAS_VALUE: u8 = 16;

/// A row of the [`Index`](super::Index). Rows with the same key, scope and owner are *versions* of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    /// A uniform hash.
    pub key: u64,
    /// A uniform hash.
    pub scope: u64,
    /// The key of a body.
    pub owner: u64,
    /// When a *closed* row expires, in milliseconds since the epoch. An *open* row lasts as long as its owner.
    pub until: Option<u64>,
    pub value: &'a [u8],
}

/// Key, scope and owner, which the versions of a row share. A run is sorted by this.
pub type RowId = (u64, u64, u64);

impl Row<'_> {
    pub(super) fn row_id(&self) -> RowId {
        (self.key, self.scope, self.owner)
    }
}

/// The fields last written or read. They are zero at the start of a page.
#[derive(Clone, Copy, Default)]
pub struct Codec {
    key: u64,
    scope: u64,
    owner: u64,
    until: u64,
}

impl Codec {
    #[inline(always)]
    pub fn put(&mut self, bytes: &mut Vec<u8>, row: Row<'_>) {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags = flag(NEW_KEY, row.key != self.key)
            | flag(NEW_SCOPE, row.scope != self.scope)
            | flag(NEW_OWNER, row.owner != self.owner)
            | flag(CLOSED, row.until.is_some())
            | flag(HAS_VALUE, !row.value.is_empty());
        bytes.push(flags);
        if flags & NEW_KEY != 0 {
            put_u64s(bytes, [row.key]);
        }
        if flags & NEW_SCOPE != 0 {
            put_u64s(bytes, [row.scope]);
        }
        if flags & NEW_OWNER != 0 {
            put_varint(bytes, step(self.owner, row.owner));
        }
        if let Some(until) = row.until {
            put_varint(bytes, step(self.until, until));
            self.until = until;
        }
        if flags & HAS_VALUE != 0 {
            put_varint(bytes, row.value.len() as u64);
            bytes.extend_from_slice(row.value);
        }
        (self.key, self.scope, self.owner) = row.row_id();
    }

    /// As `take`, for bytes that may be no row at all. Zeros would otherwise pass for endless repeats.
    pub fn take_plausible<'a>(&mut self, decoder: &mut Decoder<'a>) -> Option<Row<'a>> {
        decoder.0.first().filter(|flags| (1..2 * HAS_VALUE).contains(flags))?;
        self.take(decoder)
    }

    /// The value is the last of the bytes that this takes.
    #[inline(always)]
    pub fn take<'a>(&mut self, decoder: &mut Decoder<'a>) -> Option<Row<'a>> {
        let flags = *decoder.0.split_off_first()?;
        if flags & NEW_KEY != 0 {
            self.key = decoder.u64()?;
        }
        if flags & NEW_SCOPE != 0 {
            self.scope = decoder.u64()?;
        }
        if flags & NEW_OWNER != 0 {
            self.owner = after_step(self.owner, decoder.varint()?);
        }
        if flags & CLOSED != 0 {
            self.until = after_step(self.until, decoder.varint()?);
        }
        let length = if flags & HAS_VALUE != 0 { usize::try_from(decoder.varint()?).ok()? } else { 0 };
        let Self { key, scope, owner, until } = *self;
        Some(Row {
            key,
            scope,
            owner,
            until: (flags & CLOSED != 0).then_some(until),
            value: decoder.bytes(length)?,
        })
    }
}

fn step(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from).cast_signed();
    ((difference << 1) ^ (difference >> 63)).cast_unsigned()
}

fn after_step(from: u64, step: u64) -> u64 {
    from.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_rows_round_trip() {
        let numbers = [0, u64::MAX, 1, 1 << 63, 1 << 63, 0];
        let rows = numbers.map(|n| Row { key: n, scope: !n, owner: n, until: n.checked_sub(1), value: b"v" });
        let (mut codec, mut bytes) = (Codec::default(), Vec::new());
        rows.into_iter().for_each(|row| codec.put(&mut bytes, row));
        let (mut codec, mut decoder) = (Codec::default(), Decoder(&bytes));
        assert_eq!(std::iter::from_fn(|| codec.take(&mut decoder)).collect::<Vec<_>>(), rows);
    }
}

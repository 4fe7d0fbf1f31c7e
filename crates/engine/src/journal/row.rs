//! A row of the index, as the journal holds it.

use super::varint;

/// The rows with one key, scope and owner tell one history. It lasts while its owner is in a queue, and
/// then until the time that a later row gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    pub key: u64,
    pub scope: u64,
    /// The sequence number of a message.
    pub owner: u64,
    pub until: Option<u64>,
    /// For a deduplication key, what `Owner::with_row` writes. Format 1 has nothing there.
    pub value: &'a [u8],
}

impl<'a> Row<'a> {
    /// The key and the scope are little-endian. Varints follow: the owner, `until` or 0, the value's length.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.key.to_le_bytes());
        out.extend_from_slice(&self.scope.to_le_bytes());
        varint::write(out, self.owner);
        varint::write(out, self.until.map_or(0, |until| until.max(1)));
        varint::write(out, self.value.len() as u64);
        out.extend_from_slice(self.value);
    }

    pub(crate) fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut fixed = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        let (key, scope) = (fixed()?, fixed()?);
        let (owner, until) = (varint::read(bytes)?, Some(varint::read(bytes)?).filter(|&until| until > 0));
        let length = usize::try_from(varint::read(bytes)?).ok()?;
        Some(Self { key, scope, owner, until, value: bytes.split_off(..length)? })
    }

    pub(crate) fn all_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::read(&mut bytes))
    }
}

//! An encoded message on its way into transfers. The large pieces of its body stay where they are stored.

use std::ops::Range;

use bytes::Bytes;
use leveret_model::Outbound;

use crate::amqp10::Sections;

/// From this size on, a piece is shared. Below it, a copy costs less.
const SHARED_BYTES: usize = 8 << 10;

/// Where a message is written.
pub(crate) trait Sink {
    /// For appending.
    fn bytes(&mut self) -> &mut Vec<u8>;

    /// Appends a piece of the stored body.
    fn body(&mut self, piece: &[u8]);
}

impl Sink for Vec<u8> {
    #[inline]
    fn bytes(&mut self) -> &mut Vec<u8> {
        self
    }

    #[inline]
    fn body(&mut self, piece: &[u8]) {
        self.extend_from_slice(piece);
    }
}

#[derive(Clone, Debug)]
struct SharedPiece {
    /// Where it begins in the payload.
    start: usize,
    /// How many of the copied bytes come before it.
    after_copied: usize,
    in_owner: Range<usize>,
}

impl SharedPiece {
    fn end(&self) -> usize {
        self.start + self.in_owner.len()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Pieces {
    copied: Vec<u8>,
    shared: Vec<SharedPiece>,
}

impl Pieces {
    /// Begins another payload, which shares what lies in `owner`.
    #[inline]
    pub fn build<'a>(&'a mut self, owner: Option<&'a Bytes>) -> PayloadBuilder<'a> {
        self.copied.clear();
        self.shared.clear();
        PayloadBuilder { pieces: self, owner }
    }

    pub fn capacity(&self) -> usize {
        self.copied.capacity() + self.shared.capacity() * size_of::<SharedPiece>()
    }

    #[inline]
    fn len(&self) -> usize {
        self.copied.len() + self.shared.last().map_or(0, |last| last.end() - last.after_copied)
    }
}

pub(crate) struct PayloadBuilder<'a> {
    pieces: &'a mut Pieces,
    owner: Option<&'a Bytes>,
}

impl<'a> PayloadBuilder<'a> {
    #[inline]
    pub fn finish(self) -> Payload<'a> {
        Payload { owner: self.owner.filter(|_| !self.pieces.shared.is_empty()), pieces: self.pieces }
    }
}

impl Sink for PayloadBuilder<'_> {
    #[inline]
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.pieces.copied
    }

    #[inline]
    fn body(&mut self, piece: &[u8]) {
        let place_in = |owner: &Bytes| {
            let start = piece.as_ptr().addr().checked_sub(owner.as_ptr().addr())?;
            Some(start..start + piece.len()).filter(|range| range.end <= owner.len())
        };
        match self.owner.filter(|_| piece.len() >= SHARED_BYTES).and_then(place_in) {
            Some(in_owner) => {
                let (start, after_copied) = (self.pieces.len(), self.pieces.copied.len());
                self.pieces.shared.push(SharedPiece { start, after_copied, in_owner });
            }
            None => self.pieces.copied.extend_from_slice(piece),
        }
    }
}

/// The bytes of one delivery.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pieces: &'a Pieces,
    /// `None` if nothing is shared.
    owner: Option<&'a Bytes>,
}

impl<'a> Payload<'a> {
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "every message has a header")]
    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    /// Appends the part for one transfer. The range lies within the payload.
    #[inline]
    pub fn write(&self, range: Range<usize>, out: &mut Outbound) {
        match self.owner {
            None => out.frames().extend_from_slice(&self.pieces.copied[range]),
            Some(owner) => self.write_sharing(range, owner, out),
        }
    }

    fn write_sharing(&self, Range { start: mut at, end }: Range<usize>, owner: &Bytes, out: &mut Outbound) {
        let Pieces { copied, shared } = self.pieces;
        let first = shared.partition_point(|piece| piece.end() <= at);
        for piece in &shared[first..] {
            if at < piece.start && at < end {
                let (from, count) = (piece.after_copied - (piece.start - at), piece.start.min(end) - at);
                out.frames().extend_from_slice(&copied[from..][..count]);
                at += count;
            }
            if at == end {
                return;
            }
            let (from, count) = (piece.in_owner.start + (at - piece.start), piece.end().min(end) - at);
            if count >= SHARED_BYTES {
                out.share(owner.slice(from..from + count));
            } else {
                out.frames().extend_from_slice(&owner[from..][..count]);
            }
            at += count;
        }
        if at < end {
            let shared_bytes = self.len() - copied.len();
            out.frames().extend_from_slice(&copied[at - shared_bytes..end - shared_bytes]);
        }
    }

    /// Those before the body.
    #[inline]
    pub fn sections(&self) -> Sections<'a> {
        Sections::leading(&self.pieces.copied[..self.leading_bytes()])
    }

    /// At least the size of its [`Self::sections`], and at most a few KiB more.
    #[inline]
    pub fn leading_bytes(&self) -> usize {
        self.pieces.shared.first().map_or(self.pieces.copied.len(), |first| first.after_copied)
    }

    /// For a delivery that cannot be sent whole at once.
    pub fn keep(&self) -> KeptPayload {
        KeptPayload { pieces: self.pieces.clone(), owner: self.owner.cloned() }
    }
}

#[derive(Clone, Debug)]
pub struct KeptPayload {
    pieces: Pieces,
    owner: Option<Bytes>,
}

impl From<Vec<u8>> for KeptPayload {
    fn from(copied: Vec<u8>) -> Self {
        Self { pieces: Pieces { copied, shared: Vec::new() }, owner: None }
    }
}

impl KeptPayload {
    #[inline]
    pub fn payload(&self) -> Payload<'_> {
        Payload { pieces: &self.pieces, owner: self.owner.as_ref() }
    }
}

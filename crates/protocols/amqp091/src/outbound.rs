//! Frames on their way to a socket. Large bodies are shared, not copied.

use std::io::IoSlice;

use bytes::Bytes;

use crate::frame;

#[derive(Debug, Default)]
pub struct Outbound {
    frames: Vec<u8>,
    /// Pieces of bodies, each with the offset in `frames` at which it belongs.
    shared: Vec<(usize, Bytes)>,
    shared_bytes: usize,
}

impl Outbound {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { frames: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Where frames are appended.
    #[inline]
    pub fn frames(&mut self) -> &mut Vec<u8> {
        &mut self.frames
    }

    /// Appends body frames that refer to `body`.
    pub fn share_body(&mut self, channel: u16, body: &Bytes, frame_max: u32) {
        for piece in body.chunks(frame_max as usize - frame::OVERHEAD) {
            frame::write_prefix(&mut self.frames, frame::TYPE_BODY, channel, piece.len());
            self.shared.push((self.frames.len(), body.slice_ref(piece)));
            self.frames.push(frame::END);
        }
        self.shared_bytes += body.len();
    }

    /// Appends bytes without copying them.
    pub fn share(&mut self, bytes: Bytes) {
        self.shared_bytes += bytes.len();
        self.shared.push((self.frames.len(), bytes));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.frames.len() + self.shared_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn capacity(&self) -> usize {
        self.frames.capacity()
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.shared.clear();
        self.shared_bytes = 0;
    }

    /// The bytes in order, without the first `skip`.
    pub fn slices(&self, mut skip: usize) -> impl Iterator<Item = IoSlice<'_>> {
        let tail = &self.frames[self.shared.last().map_or(0, |(offset, _)| *offset)..];
        let mut start = 0;
        let pieces = self.shared.iter().flat_map(move |(offset, piece)| {
            [&self.frames[std::mem::replace(&mut start, *offset)..*offset], &piece[..]]
        });
        pieces.chain([tail]).filter_map(move |slice| {
            let skipped = skip.min(slice.len());
            skip -= skipped;
            (skipped < slice.len()).then(|| IoSlice::new(&slice[skipped..]))
        })
    }
}

//! Frames on their way to a socket. Large bodies are shared, not copied.

use std::io::IoSlice;

use bytes::Bytes;

#[derive(Debug, Default)]
pub struct Outbound {
    frames: Vec<u8>,
    /// Pieces of bodies, each with the offset in `frames` at which it belongs.
    shared: Vec<(usize, Bytes)>,
    shared_bytes: usize,
    /// The lengths at which a WebSocket's messages are to end, if it has asked for them.
    frame_ends: Option<Vec<usize>>,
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

    /// Appends bytes without copying them.
    pub fn share(&mut self, bytes: Bytes) {
        self.shared_bytes += bytes.len();
        self.shared.push((self.frames.len(), bytes));
    }

    /// For a protocol whose WebSocket clients expect each frame in a message of its own.
    #[inline]
    pub fn end_frame(&mut self) {
        let length = self.len();
        self.frame_ends.iter_mut().for_each(|ends| ends.push(length));
    }

    /// From now on, until `take_frame_ends`, `end_frame` is noted.
    pub fn note_frame_ends(&mut self) {
        self.frame_ends = Some(Vec::new());
    }

    pub fn take_frame_ends(&mut self) -> Vec<usize> {
        self.frame_ends.take().unwrap_or_default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.frames.len() + self.shared_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn capacity(&self) -> usize {
        self.frames.capacity()
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.shared.clear();
        self.shared_bytes = 0;
    }

    /// The bytes in order, in pieces of which some may be empty.
    pub fn into_pieces(self) -> impl Iterator<Item = Bytes> {
        let (frames, mut start) = (Bytes::from(self.frames), 0);
        let shared = self.shared.into_iter().chain([(frames.len(), Bytes::new())]);
        shared.flat_map(move |(offset, piece)| {
            [frames.slice(std::mem::replace(&mut start, offset)..offset), piece]
        })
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

//! Blocks, and memory that is aligned to them for direct I/O.

use std::ops::{Deref, DerefMut};

/// The unit of every journal write. It is a multiple of the sector size of any usual disk.
pub const BLOCK: u64 = 4096;

pub fn round_up(offset: u64) -> u64 {
    offset.next_multiple_of(BLOCK)
}

pub fn round_down(offset: u64) -> u64 {
    offset - offset % BLOCK
}

/// A growable buffer that starts on a block boundary in memory.
#[derive(Default)]
pub struct AlignedBuffer {
    memory: Vec<u8>,
    start: usize,
    length: usize,
}

impl AlignedBuffer {
    pub fn zeroed(length: usize) -> Self {
        let mut buffer = Self::default();
        buffer.set_length(length);
        buffer
    }

    pub fn capacity(&self) -> usize {
        self.memory.len().saturating_sub(BLOCK as usize)
    }

    /// Bytes that this adds hold whatever was there before.
    pub fn set_length(&mut self, length: usize) {
        if length > self.capacity() {
            self.grow(length);
        }
        self.length = length;
    }

    /// Adds `count` bytes, and returns them for the caller to fill.
    pub fn extend(&mut self, count: usize) -> &mut [u8] {
        let old = self.length;
        self.set_length(old + count);
        &mut self[old..]
    }

    /// Adds zeros up to a multiple of `unit`.
    pub fn pad(&mut self, unit: usize) {
        self.extend(self.length.next_multiple_of(unit) - self.length).fill(0);
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        // Zeroed pages cost no resident memory until they are used.
        let mut memory = vec![0; length.next_power_of_two() + BLOCK as usize];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK as usize;
        memory[start..start + self.length].copy_from_slice(self);
        (self.memory, self.start) = (memory, start);
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..self.start + self.length]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.start + self.length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_keeps_the_bytes_and_the_alignment() {
        let mut buffer = AlignedBuffer::default();
        for round in 0..100 {
            buffer.extend(999).fill(round);
            assert_eq!(buffer.as_ptr().addr() % BLOCK as usize, 0);
        }
        assert!(buffer.chunks(999).zip(0..).all(|(chunk, round)| chunk == [round; 999]));
    }
}

//! Reads an LZ4 frame: a header, blocks that each follow their size, and a size of zero. Integers are little-endian.
//!
//! `lz4_flex` has a reader for frames, but it clears a buffer of the largest size that a block may have. RabbitMQ's
//! Go client states 4 MiB there, for a batch of any size.

use std::io;

use lz4_flex::block::{DecompressError, decompress_into_with_dict};

const MAGIC: [u8; 4] = 0x184D_2204_u32.to_le_bytes();
const VERSION_BITS: u8 = 0xc0;
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const DICTIONARY: u8 = 0x01;
/// In a block's size: its bytes are not compressed.
const STORED: u32 = 1 << 31;
/// No byte of a block stands for more than this many.
const MAX_RATIO: usize = 255;

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> io::Result<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(|| io::Error::other("the frame is cut short"))
}

/// `None` if it holds more than `limit` bytes. It skips the checksums, since the journal has its own.
pub(crate) fn decompress_frame(limit: usize, mut frame: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let (magic, flags) = (take(&mut frame, MAGIC.len())?, take(&mut frame, 2)?[0]);
    if magic != MAGIC || flags & VERSION_BITS != VERSION_1 {
        return Err(io::Error::other("it does not begin as a frame does"));
    }
    if flags & DICTIONARY != 0 {
        return Err(io::Error::other("the frame needs a dictionary"));
    }
    let header_checksum_bytes = 1;
    take(&mut frame, if flags & CONTENT_SIZE == 0 { 0 } else { 8 } + header_checksum_bytes)?;

    let (mut out, mut filled) = (vec![0; limit.min(frame.len().saturating_mul(MAX_RATIO))], 0);
    loop {
        let size = take(&mut frame, 4)?.iter().rfold(0, |size, &byte| size << 8 | u32::from(byte));
        if size == 0 {
            out.truncate(filled);
            return Ok(Some(out));
        }
        let block = take(&mut frame, (size & !STORED) as usize)?;
        take(&mut frame, if flags & BLOCK_CHECKSUMS == 0 { 0 } else { 4 })?;
        let (earlier, room) = out.split_at_mut(filled);
        filled += if size & STORED == 0 {
            let dictionary = if flags & INDEPENDENT_BLOCKS == 0 { &*earlier } else { &[] };
            match decompress_into_with_dict(block, room, dictionary) {
                Err(DecompressError::OutputTooSmall { .. }) => return Ok(None),
                outcome => outcome.map_err(|cause| io::Error::other(cause.to_string()))?,
            }
        } else {
            let Some(room) = room.get_mut(..block.len()) else { return Ok(None) };
            room.copy_from_slice(block);
            block.len()
        };
    }
}

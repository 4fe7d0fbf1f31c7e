//! Unpacks a *sub-entry batch* of the stream protocol: messages, each after its length in 4 bytes, that a publisher
//! has joined and may have compressed.

use std::borrow::Cow;
use std::io::{self, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::lz4;

use leveret_model::MAX_BATCH_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch has the unknown compression {0}")]
    UnknownCompression(u8),
    #[error("the batch has {0} bytes once decompressed, and the limit is {MAX_BATCH_BYTES}")]
    TooLarge(u32),
    #[error("the batch decompresses to more than the {0} bytes that it states")]
    LargerThanStated(u32),
    #[error("the batch is not valid {format}: {cause}")]
    Corrupt { format: &'static str, cause: String },
    #[error("the batch does not hold exactly the {0} messages that it states")]
    WrongCount(u16),
}

/// Takes the fields of an `EntryContent::Batch`, and returns bytes that hold `count` [`messages`]. The work and the
/// memory are bounded by `uncompressed_bytes`.
pub fn unpack(
    compression: u8,
    count: u16,
    uncompressed_bytes: u32,
    data: &[u8],
) -> Result<Cow<'_, [u8]>, BatchError> {
    let unpacked: Cow<'_, [u8]> = if compression == 0 {
        data.into()
    } else {
        decompress(compression, uncompressed_bytes, data)?.into()
    };
    let mut rest = &unpacked[..];
    let is_whole = (0..count).all(|_| take_message(&mut rest).is_some()) && rest.is_empty();
    if is_whole { Ok(unpacked) } else { Err(BatchError::WrongCount(count)) }
}

/// The messages of a batch that is unpacked.
#[inline]
pub fn messages(mut unpacked: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_message(&mut unpacked))
}

#[inline]
fn take_message<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..length as usize)
}

/// RabbitMQ's clients write each format with its framing: one gzip member, Snappy's framing format, one LZ4 frame or
/// one Zstandard frame.
fn decompress(compression: u8, stated_bytes: u32, data: &[u8]) -> Result<Vec<u8>, BatchError> {
    if stated_bytes > MAX_BATCH_BYTES {
        return Err(BatchError::TooLarge(stated_bytes));
    }
    let limit = stated_bytes as usize;
    let (format, outcome) = match compression {
        1 => ("gzip", read_up_to(limit, flate2::bufread::GzDecoder::new(data))),
        2 => ("snappy", read_up_to(limit, snap::read::FrameDecoder::new(data))),
        3 => ("lz4", lz4::decompress_frame(limit, data)),
        4 => ("zstd", decompress_zstd(limit, data)),
        unknown => return Err(BatchError::UnknownCompression(unknown)),
    };
    outcome
        .map_err(|cause| BatchError::Corrupt { format, cause: cause.to_string() })?
        .filter(|bytes| bytes.len() <= limit)
        .ok_or(BatchError::LargerThanStated(stated_bytes))
}

/// `None` if there is more than `limit`.
fn read_up_to(limit: usize, decoder: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// `ruzstd`'s reader would decode a whole window, of up to 128 MiB, before it gave the first byte.
fn decompress_zstd(limit: usize, mut data: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut data).map_err(io::Error::other)?;
    let is_finished = decoder
        .decode_blocks(&mut data, BlockDecodingStrategy::UptoBytes(limit + 1))
        .map_err(io::Error::other)?;
    Ok(is_finished.then(|| decoder.collect().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::hex;

    const SAMPLE_BYTES: u32 = 3 * (4 + 40);
    /// Forty of `a`, of `b` and of `c`, through the compressors of RabbitMQ's clients: for Java 1.9.0 with both of
    /// its sets of codecs, for Go 1.8.3, and rstream 1.1.1 for Python.
    const SAMPLES: [(u8, &str); 9] = [
        (1, "1f8b08000000000000ff636060d04824123000d5261109406a93890400a2d269d584000000"),
        (1, "1f8b08000000000000ff626060d048241280d4261109406a93890400000000ffff010000ffffa2d269d584000000"),
        (1, "1f8b08000100000002ff636060d04824123000d5261109406a93890400a2d269d584000000"),
        (2, "ff060000734e61507059001d0000e2b1a07b84011000000028619a0100012c00629a0100012c00639a0100"),
        (3, "04224d186040821f0000005f0000002861010014002c001f62010014002c001f6301000f50636363636300000000"),
        (
            3,
            "04224d186440a7260000005f0000002861010014002c001f62010014002c001f63010008c0636363636363636363636363\
             00000000dfd1e435",
        ),
        (
            3,
            "04224d186470b92b0000005f0000002861010014002c001f620100140058001f63010002000200e06363636363636363636\
             36363636300000000dfd1e435",
        ),
        (4, "28b52ffd0058b4000078000000286100000028620000002863035405002208010000"),
        (4, "28b52ffd0468bc00007800000028610000002862000000286303540502220002010000ed991693"),
    ];

    #[test]
    fn what_the_clients_compress_is_unpacked() {
        for (compression, data) in SAMPLES.map(|(compression, data)| (compression, hex(data))) {
            let unpacked = unpack(compression, 3, SAMPLE_BYTES, &data).unwrap();
            assert_eq!(messages(&unpacked).collect::<Vec<_>>(), [[b'a'; 40], [b'b'; 40], [b'c'; 40]]);
            assert_eq!(unpack(0, 3, 0, &unpacked).unwrap(), unpacked);
        }
    }

    #[test]
    fn a_batch_is_held_to_what_it_states() {
        for (compression, data) in SAMPLES.map(|(compression, data)| (compression, hex(data))) {
            let error = |count, bytes| unpack(compression, count, bytes, &data).unwrap_err();
            for bytes in [0, 1, SAMPLE_BYTES - 1] {
                assert_eq!(error(3, bytes), BatchError::LargerThanStated(bytes));
            }
            assert_eq!(error(3, u32::MAX), BatchError::TooLarge(u32::MAX));
            assert_eq!(error(2, SAMPLE_BYTES), BatchError::WrongCount(2));
            assert_eq!(error(4, SAMPLE_BYTES), BatchError::WrongCount(4));
            assert!(unpack(compression, 3, SAMPLE_BYTES, &data[..data.len() - 9]).is_err());
            assert!(matches!(unpack(compression, 3, 200, &[7; 30]), Err(BatchError::Corrupt { .. })));
        }
        assert_eq!(unpack(5, 1, 1, b"x"), Err(BatchError::UnknownCompression(5)));
    }

    #[test]
    fn zstandard_stops_at_the_stated_size_whatever_its_window() {
        // A window of 128 MiB, and then blocks that each repeat one byte 128 Ki times. The bad block after them is
        // not reached.
        let frame = [hex("28b52ffd0088"), hex("02001061").repeat(100), hex("070000")].concat();
        assert_eq!(unpack(4, 1, 1000, &frame), Err(BatchError::LargerThanStated(1000)));
    }

    #[test]
    fn an_lz4_block_may_be_stored_or_refer_to_the_one_before() {
        // With the content's size and a checksum for each block. The second block repeats 8 bytes from 4 back.
        let blocks = "08000080 0000000d 61626364 ffffffff 05000000 040400 1021 ffffffff 00000000";
        let frame = |flags| hex(&format!("04224d18 {flags}40 1100000000000000 00 {blocks}"));
        assert_eq!(unpack(3, 1, 17, &frame("58")).unwrap()[4..], *b"abcdabcdabcd!");
        assert!(matches!(unpack(3, 1, 17, &frame("78")), Err(BatchError::Corrupt { .. })));
    }
}

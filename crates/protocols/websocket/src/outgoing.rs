//! A protocol's output, as WebSocket messages.

use bytes::Bytes;
use leveret_model::Outbound;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Data, OpCode};

/// Many clients limit the size of a message, so a stream is cut into messages of this size.
const STREAM_MESSAGE_BYTES: usize = 64 << 10;
/// A piece of this size or more is not copied.
const SHARED_BYTES: usize = 8 << 10;

/// What the ends of messages mean to the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Nothing, as in MQTT and AMQP. Messages in both directions must be binary.
    Stream,
    /// Each of its frames is sent as one message, as in STOMP. The client may send either type.
    Binary,
    /// The same, but as text wherever that is valid. A browser would close the connection for text that is not.
    Text,
}

pub(crate) fn write_header(opcode: OpCode, length: usize, out: &mut Vec<u8>) {
    let header = FrameHeader { opcode, ..FrameHeader::default() };
    header.format(length as u64, out).expect("a Vec takes any write");
}

/// Appends what `encode` writes to `out`, as messages. `expected_bytes` is roughly its size.
pub fn write_messages(
    framing: Framing,
    expected_bytes: usize,
    out: &mut Outbound,
    encode: impl FnOnce(&mut Outbound),
) {
    let mut encoded = Outbound::with_capacity(expected_bytes.min(STREAM_MESSAGE_BYTES));
    if framing != Framing::Stream {
        encoded.note_frame_ends();
    }
    encode(&mut encoded);
    let (mut ends, length) = (encoded.take_frame_ends(), encoded.len());
    if framing == Framing::Stream {
        ends.extend((STREAM_MESSAGE_BYTES..length).step_by(STREAM_MESSAGE_BYTES));
    }
    let (mut pieces, mut piece) = (encoded.into_pieces(), Bytes::new());
    let (mut position, mut message) = (0, Vec::new());
    for end in ends.into_iter().chain([length]) {
        let start = position;
        while position < end {
            if piece.is_empty() {
                piece = pieces.next().expect("the pieces add up to the length");
            }
            let part = piece.split_to(piece.len().min(end - position));
            position += part.len();
            message.push(part);
        }
        if end > start {
            let is_text = framing == Framing::Text && message.iter().all(|part| str::from_utf8(part).is_ok());
            write_header(
                OpCode::Data(if is_text { Data::Text } else { Data::Binary }),
                end - start,
                out.frames(),
            );
        }
        for part in message.drain(..) {
            if part.len() < SHARED_BYTES { out.frames().extend_from_slice(&part) } else { out.share(part) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(framing: Framing, encode: impl FnOnce(&mut Outbound)) -> Vec<u8> {
        let mut out = Outbound::default();
        write_messages(framing, 0, &mut out, encode);
        out.slices(0).flat_map(|slice| slice.to_vec()).collect()
    }

    #[test]
    fn each_frame_is_a_message_and_is_text_only_if_that_is_valid() {
        let encode = |out: &mut Outbound| {
            out.frames().push(b'a');
            out.share("é".into());
            out.end_frame();
            out.end_frame();
            out.frames().push(0xff);
            out.end_frame();
            out.frames().push(b'\n');
        };
        assert_eq!(written(Framing::Text, encode), b"\x81\x03a\xc3\xa9\x82\x01\xff\x81\x01\n");
        assert_eq!(written(Framing::Binary, encode), b"\x82\x03a\xc3\xa9\x82\x01\xff\x82\x01\n");
        assert_eq!(written(Framing::Stream, encode), b"\x82\x05a\xc3\xa9\xff\n");
        assert_eq!(written(Framing::Stream, |_| ()), b"");
    }

    #[test]
    fn a_long_stream_is_cut_into_messages() {
        let body = vec![7; STREAM_MESSAGE_BYTES + 200];
        let (first, second) = body.split_at(STREAM_MESSAGE_BYTES);
        let expected = [b"\x82\x7f\0\0\0\0\0\x01\0\0", first, b"\x82\x7e\0\xc8", second].concat();
        assert!(written(Framing::Stream, |out| out.share(body.clone().into())) == expected);
    }
}

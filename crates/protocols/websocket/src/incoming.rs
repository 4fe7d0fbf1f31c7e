//! A client's frames: their payload, and the control frames that answer them.

use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::outgoing::write_header;
use crate::{Framing, Settings};

const MAX_CONTROL_BYTES: u64 = 125;
/// Beyond this, older pings go unanswered, as the standard allows.
const MAX_REPLY_BYTES: usize = 2048;

const NORMAL: u16 = 1000;
const PROTOCOL_ERROR: u16 = 1002;
const UNSUPPORTED_DATA: u16 = 1003;
const TOO_LARGE: u16 = 1009;

/// Why no more frames are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    ClosedByClient,
    /// With the cause, for the log.
    Fault(&'static str),
}

#[derive(Debug)]
pub struct FrameReader {
    /// What is still to come of a data frame's payload.
    remaining_bytes: u64,
    /// Turned so that it begins at the next byte.
    mask: [u8; 4],
    is_within_message: bool,
    ending: Option<Ending>,
    close_code: u16,
    replies: Vec<u8>,
}

impl FrameReader {
    /// `response` is the handshake's, and the first of the replies.
    pub fn new(response: String) -> Self {
        Self {
            remaining_bytes: 0,
            mask: [0; 4],
            is_within_message: false,
            ending: None,
            close_code: NORMAL,
            replies: response.into(),
        }
    }

    /// Appends the data to `payload`, and returns how many bytes it has used. It leaves only the start of a header or of
    /// a control frame.
    pub fn read(&mut self, bytes: &[u8], settings: &Settings, payload: &mut Vec<u8>) -> usize {
        let mut rest = bytes;
        while self.ending.is_none() {
            let (data, after) = rest.split_at(self.remaining_bytes.min(rest.len() as u64) as usize);
            append_unmasked(data, &mut self.mask, payload);
            self.remaining_bytes -= data.len() as u64;
            match self.begin_frame(after, settings) {
                Ok(0) => return bytes.len() - after.len(),
                Ok(used) => rest = &after[used..],
                Err((code, ending)) => (self.close_code, self.ending) = (code, Some(ending)),
            }
        }
        bytes.len()
    }

    /// Reads a header, or all of a control frame. Returns 0 if that is unfinished.
    fn begin_frame(&mut self, bytes: &[u8], settings: &Settings) -> Result<usize, (u16, Ending)> {
        let fault = |code, cause| Err((code, Ending::Fault(cause)));
        let mut cursor = Cursor::new(bytes);
        let (header, length) = match FrameHeader::parse(&mut cursor) {
            Ok(Some(parsed)) => parsed,
            Ok(None) => return Ok(0),
            Err(_) => return fault(PROTOCOL_ERROR, "a WebSocket frame has an unknown opcode"),
        };
        let start = cursor.position() as usize;
        let Some(mut mask) = header.mask.filter(|_| !(header.rsv1 || header.rsv2 || header.rsv3)) else {
            return fault(PROTOCOL_ERROR, "a WebSocket frame has no mask, or a reserved bit");
        };
        match header.opcode {
            OpCode::Data(kind) if (kind == Data::Continue) != self.is_within_message => {
                fault(PROTOCOL_ERROR, "the fragments of a WebSocket message are out of order")
            }
            OpCode::Data(Data::Text) if settings.framing == Framing::Stream => fault(
                UNSUPPORTED_DATA,
                "this protocol needs binary WebSocket messages, and the client sent text",
            ),
            OpCode::Data(_) if length > settings.max_frame_bytes => {
                fault(TOO_LARGE, "a WebSocket frame is larger than ws_opts.max_frame_size")
            }
            OpCode::Data(_) => {
                (self.remaining_bytes, self.mask, self.is_within_message) = (length, mask, !header.is_final);
                Ok(start)
            }
            OpCode::Control(_) if length > MAX_CONTROL_BYTES || !header.is_final => {
                fault(PROTOCOL_ERROR, "a WebSocket control frame is too large, or a fragment")
            }
            OpCode::Control(kind) => {
                let Some(data) = bytes.get(start..start + length as usize) else { return Ok(0) };
                if kind == Control::Close {
                    return Err((NORMAL, Ending::ClosedByClient));
                }
                if kind == Control::Ping {
                    if self.replies.len() > MAX_REPLY_BYTES {
                        self.replies.clear();
                    }
                    write_header(OpCode::Control(Control::Pong), data.len(), &mut self.replies);
                    append_unmasked(data, &mut mask, &mut self.replies);
                }
                Ok(start + data.len())
            }
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Adds the closing frame to the replies. Nothing may be sent after it.
    pub fn close(&mut self) {
        write_header(OpCode::Control(Control::Close), size_of::<u16>(), &mut self.replies);
        self.replies.extend(self.close_code.to_be_bytes());
    }

    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    /// They may be sent between any two messages.
    pub fn take_replies(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.replies)
    }
}

fn append_unmasked(data: &[u8], mask: &mut [u8; 4], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(data);
    // Whole words, which the compiler turns into vector instructions.
    let (words, tail) = out[start..].as_chunks_mut::<4>();
    let key = u32::from_ne_bytes(*mask);
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ key).to_ne_bytes());
    tail.iter_mut().zip(*mask).for_each(|(byte, key)| *byte ^= key);
    mask.rotate_left(tail.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first_byte: u8, data: &[u8]) -> Vec<u8> {
        let mask = [1, 2, 4, 8];
        let length = match u8::try_from(data.len()) {
            Ok(length @ ..126) => vec![0x80 | length],
            _ => [&[0xfe][..], &(data.len() as u16).to_be_bytes()].concat(),
        };
        let masked: Vec<_> = data.iter().zip(mask.iter().cycle()).map(|(byte, key)| byte ^ key).collect();
        [&[first_byte][..], &length, &mask, &masked].concat()
    }

    /// Returns the payload too.
    fn read_in_pieces(bytes: &[u8], piece_bytes: usize) -> (FrameReader, Vec<u8>) {
        let settings = Settings {
            path: String::new(),
            subprotocols: &[],
            framing: Framing::Stream,
            max_frame_bytes: 300,
        };
        let (mut reader, mut unused, mut payload) = (FrameReader::new(String::new()), Vec::new(), Vec::new());
        for piece in bytes.chunks(piece_bytes) {
            unused.extend(piece);
            unused.drain(..reader.read(&unused, &settings, &mut payload));
        }
        (reader, payload)
    }

    #[test]
    fn fragments_join_and_a_ping_between_them_is_answered_however_they_arrive() {
        let long = [b'x'; 299];
        let frames = [
            frame(0x02, b"Hel"),
            frame(0x89, b"hi"),
            frame(0x00, b""),
            frame(0x80, b"lo"),
            frame(0x8a, b"?"),
            frame(0x82, &long),
        ];
        for piece_bytes in [1, 2, 3, 5, 7, 1000] {
            let (mut reader, payload) = read_in_pieces(&frames.concat(), piece_bytes);
            assert_eq!(payload, [&b"Hello"[..], &long].concat());
            assert_eq!((reader.ending(), reader.take_replies()), (None, b"\x8a\x02hi".to_vec()));
        }
    }

    #[test]
    fn nothing_is_read_after_a_close_or_a_fault() {
        for (bad, code) in [
            (frame(0x88, b""), NORMAL),
            (b"\x82\x01a".to_vec(), PROTOCOL_ERROR),
            (frame(0xc2, b"a"), PROTOCOL_ERROR),
            (frame(0x83, b"a"), PROTOCOL_ERROR),
            (frame(0x80, b"a"), PROTOCOL_ERROR),
            ([frame(0x02, b""), frame(0x82, b"a")].concat(), PROTOCOL_ERROR),
            (frame(0x09, b"a"), PROTOCOL_ERROR),
            (frame(0x89, &[0; 126]), PROTOCOL_ERROR),
            (frame(0x81, b"a"), UNSUPPORTED_DATA),
            (frame(0x82, &[0; 301]), TOO_LARGE),
        ] {
            let (mut reader, payload) =
                read_in_pieces(&[frame(0x82, b"in"), bad, frame(0x82, b"out")].concat(), 9);
            reader.close();
            assert_eq!(
                (&payload[..], reader.take_replies()),
                (&b"in"[..], [[0x88, 2], code.to_be_bytes()].concat())
            );
            assert_eq!(reader.ending() == Some(Ending::ClosedByClient), code == NORMAL);
        }
    }

    #[test]
    fn a_flood_of_pings_takes_bounded_memory_and_its_last_is_answered() {
        let flood = [frame(0x89, &[0; 125]).repeat(1000), frame(0x89, b"last")].concat();
        let replies = read_in_pieces(&flood, usize::MAX).0.take_replies();
        assert!(replies.len() < 2 * MAX_REPLY_BYTES && replies.ends_with(b"\x8a\x04last"));
    }
}

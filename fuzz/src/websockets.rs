//! A WebSocket's bytes give the same payload however they are split into reads, and so do the messages that are
//! written for that payload.

use leveret_model::Outbound;
use leveret_websocket::{Ending, FrameReader, Framing, Settings, read_handshake, write_messages};

const HANDSHAKE: &[u8] = b"GET /ws HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: x, mqtt\r\nSec-WebSocket-Version: 13\r\n\r\n";
/// A header, and all but one byte of a control frame.
const MAX_UNUSED_BYTES: usize = 14 + 124;

fn read(bytes: &[u8], piece_bytes: usize, settings: &Settings) -> (Vec<u8>, Option<Ending>, Vec<u8>) {
    let (mut reader, mut unused, mut payload) = (FrameReader::new(String::new()), Vec::new(), Vec::new());
    for piece in bytes.chunks(piece_bytes) {
        unused.extend(piece);
        unused.drain(..reader.read(&unused, settings, &mut payload));
        assert!(unused.len() <= MAX_UNUSED_BYTES);
    }
    reader.close();
    (payload, reader.ending(), reader.take_replies())
}

/// A server's frames as a client would send them, with a mask of zeros.
fn with_masks(mut frames: &[u8]) -> Vec<u8> {
    let mut masked = Vec::new();
    while let [first, second, rest @ ..] = frames {
        let (extended, rest) = rest.split_at([0, 2, 8][usize::from(second.saturating_sub(125))]);
        let digits = if extended.is_empty() { std::slice::from_ref(second) } else { extended };
        let (data, rest) =
            rest.split_at(digits.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)));
        assert!(*first == 0x82 || (*first == 0x81 && str::from_utf8(data).is_ok()));
        masked.extend([&[*first, second | 0x80], extended, &[0; 4], data].concat());
        frames = rest;
    }
    masked
}

/// The first byte chooses the framing and the size of a read.
pub fn check(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let framing = [Framing::Stream, Framing::Binary, Framing::Text][usize::from(choice) % 3];
    let settings =
        Settings { path: "/ws".into(), subprotocols: &["mqtt"], framing, max_frame_bytes: u64::MAX };
    if let Ok(Some(upgrade)) = read_handshake(bytes, &settings) {
        assert_eq!(upgrade.response.find("\r\n\r\n"), Some(upgrade.response.len() - 4));
    }

    let (whole, piece_bytes) = (read(bytes, usize::MAX, &settings), usize::from(choice) / 3 + 1);
    assert_eq!(read(bytes, piece_bytes, &settings), whole);

    let (payload, mut out) = (whole.0, Outbound::default());
    write_messages(framing, 0, &mut out, |encoded| {
        for frame in payload.chunks(4 * piece_bytes) {
            let (head, body) = frame.split_at(frame.len() / 2);
            encoded.frames().extend(head);
            encoded.share(body.to_vec().into());
            encoded.end_frame();
        }
    });
    let written: Vec<_> = out.into_pieces().flatten().collect();
    assert_eq!(read(&with_masks(&written), usize::MAX, &settings).0, payload);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let fragments = b"\x02\x83abcdHel\x89\x82abcdhi\x80\x82\0\0\0\0lo\x88\x82\0\0\0\0\x03\xe8";
    let long = [&b"\x81\xfe\x01\x2c\0\0\0\0"[..], "é".repeat(150).as_bytes()].concat();
    vec![[&[0], HANDSHAKE].concat(), [&[3], &fragments[..]].concat(), [&[254], &long[..]].concat()]
}

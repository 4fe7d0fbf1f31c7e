//! Frames: a type, a channel, a 32-bit length, the payload and an end marker.

use bytes::Bytes;
use leveret_model::Outbound;

pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x00\x00\x09\x01";
/// What old py-amqp opens with.
pub const PROTOCOL_HEADER_0_9: &[u8; 8] = b"AMQP\x01\x01\x00\x09";
pub const HEARTBEAT: &[u8; 8] = b"\x08\x00\x00\x00\x00\x00\x00\xce";
/// The bytes of a frame that are not payload.
pub const OVERHEAD: usize = 8;
/// The bytes of a content header frame that are not properties.
pub const CONTENT_HEADER_OVERHEAD: usize = OVERHEAD + 12;
/// The smallest `frame_max` that a peer may ask for.
pub const MIN_FRAME_MAX: u32 = 4096;

pub(crate) const PREFIX: usize = 7;
pub(crate) const END: u8 = 0xCE;
pub(crate) const BASIC_CLASS: u16 = 60;

pub const TYPE_METHOD: u8 = 1;
pub const TYPE_HEADER: u8 = 2;
pub const TYPE_BODY: u8 = 3;
pub const TYPE_HEARTBEAT: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: u8,
    pub channel: u16,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("type {kind}, all octets = <<>>: {{frame_too_large,{size},{max}}}")]
    TooLarge { kind: u8, size: usize, max: usize },
    #[error("type {kind}: {{invalid_frame_end_marker,{marker}}}")]
    BadEnd { kind: u8, marker: u8 },
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes`, or `None` if it has not all arrived.
    #[inline]
    pub fn parse(bytes: &'a [u8], frame_max: u32) -> Result<Option<Self>, FrameError> {
        let Some((&[kind, high, low, size @ ..], rest)) = bytes.split_first_chunk::<PREFIX>() else {
            return Ok(None);
        };
        let size = u32::from_be_bytes(size) as usize;
        // Like RabbitMQ, this forgives clients that take frame_max for the size of the payload.
        if size > frame_max as usize {
            return Err(FrameError::TooLarge { kind, size, max: frame_max as usize - OVERHEAD });
        }
        match rest.get(size) {
            None => Ok(None),
            Some(&END) => {
                Ok(Some(Self { kind, channel: u16::from_be_bytes([high, low]), payload: &rest[..size] }))
            }
            Some(&marker) => Err(FrameError::BadEnd { kind, marker }),
        }
    }

    #[inline]
    pub fn wire_size(&self) -> usize {
        self.payload.len() + OVERHEAD
    }
}

/// The size of the frame that `bytes` begin, once enough of it has come to tell.
pub fn announced_size(bytes: &[u8]) -> Option<usize> {
    let &[_, _, _, size @ ..] = bytes.first_chunk::<PREFIX>()?;
    Some((u32::from_be_bytes(size) as usize).saturating_add(OVERHEAD))
}

/// The payload of a content header frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub class: u16,
    pub body_size: u64,
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Option<Self> {
        let (&[high, low, _, _, size @ ..], properties) = payload.split_first_chunk::<12>()?;
        Some(Self { class: u16::from_be_bytes([high, low]), body_size: u64::from_be_bytes(size), properties })
    }
}

#[inline]
pub(crate) fn write_prefix(out: &mut Vec<u8>, kind: u8, channel: u16, payload_size: usize) {
    let ([high, low], [a, b, c, d]) = (channel.to_be_bytes(), (payload_size as u32).to_be_bytes());
    out.extend_from_slice(&[kind, high, low, a, b, c, d]);
}

#[inline]
pub fn write_content_header(out: &mut Vec<u8>, channel: u16, properties: &[u8], body_size: usize) {
    write_prefix(out, TYPE_HEADER, channel, CONTENT_HEADER_OVERHEAD - OVERHEAD + properties.len());
    out.extend_from_slice(&(u32::from(BASIC_CLASS) << 16).to_be_bytes());
    out.extend_from_slice(&(body_size as u64).to_be_bytes());
    out.extend_from_slice(properties);
    out.push(END);
}

/// Writes as many body frames as `frame_max` asks for, and none for an empty body.
#[inline]
pub fn write_body(out: &mut Vec<u8>, channel: u16, body: &[u8], frame_max: u32) {
    for piece in body.chunks(frame_max as usize - OVERHEAD) {
        write_prefix(out, TYPE_BODY, channel, piece.len());
        out.extend_from_slice(piece);
        out.push(END);
    }
}

/// As `write_body`, with frames that refer to `body`.
pub fn share_body(out: &mut Outbound, channel: u16, body: &Bytes, frame_max: u32) {
    for piece in body.chunks(frame_max as usize - OVERHEAD) {
        write_prefix(out.frames(), TYPE_BODY, channel, piece.len());
        out.share(body.slice_ref(piece));
        out.frames().push(END);
    }
}

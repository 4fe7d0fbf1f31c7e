//! Protocol headers and frames. A frame begins with its size in 4 bytes, the offset of its body in words of 4 bytes,
//! its type, and its channel in 2 bytes.

use leveret_convert::amqp10::{Value, Writer};

use super::composite::Composite;
use crate::fault::{FRAMING_ERROR, Fault};

pub(crate) const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\x00\x00";
pub(crate) const AMQP_HEADER: &[u8; 8] = b"AMQP\x00\x01\x00\x00";
pub(crate) const HEADER_BYTES: usize = 8;
pub(crate) const HEARTBEAT: &[u8] = &[0, 0, 0, 8, 2, 0, 0, 0];
/// Every peer takes frames of this size.
pub(crate) const MIN_FRAME_MAX: u32 = 512;
/// What any frame with an error needs beside the description.
const BYTES_BESIDE_DESCRIPTION: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameType {
    Amqp = 0,
    Sasl = 1,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<'a> {
    pub channel: u16,
    /// Empty in a heartbeat.
    pub body: &'a [u8],
}

/// The size of the frame with which the bytes begin, if they have its header.
#[inline]
pub(crate) fn announced_size(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|&[a, b, c, d, _, _, _, _]| u32::from_be_bytes([a, b, c, d]) as usize)
}

impl<'a> Frame<'a> {
    /// Takes one frame, if all of it is there.
    #[inline]
    pub fn take(bytes: &mut &'a [u8], expected: FrameType, max_bytes: usize) -> Result<Option<Self>, Fault> {
        let Some(size) = announced_size(bytes) else { return Ok(None) };
        let (body_start, channel) = (usize::from(bytes[4]) * 4, u16::from_be_bytes([bytes[6], bytes[7]]));
        if size > max_bytes {
            let description = format!("frame size ({size} bytes) > maximum frame size ({max_bytes} bytes)");
            return Err(Fault::new(FRAMING_ERROR, description));
        }
        if !(HEADER_BYTES..=size).contains(&body_start) || bytes[5] != expected as u8 {
            return Err(Fault::new(
                FRAMING_ERROR,
                format!("bad frame header {:02x?}", &bytes[..HEADER_BYTES]),
            ));
        }
        Ok(bytes.split_off(..size).map(|frame| Self { channel, body: &frame[body_start..] }))
    }
}

#[inline]
pub(crate) fn header(size: usize, kind: FrameType, channel: u16) -> [u8; HEADER_BYTES] {
    let ([a, b, c, d], [high, low]) = ((size as u32).to_be_bytes(), channel.to_be_bytes());
    [a, b, c, d, 2, kind as u8, high, low]
}

/// Where frames go, and how large the client lets them be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Channel {
    pub number: u16,
    pub frame_max: u32,
}

impl Channel {
    /// Appends a frame that has no payload.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, performative: Composite, fields: impl FnOnce(&mut Writer<'_>)) {
        let is_sasl =
            matches!(performative, Composite::SaslMechanisms | Composite::SaslInit | Composite::SaslOutcome);
        let (start, kind) = (out.len(), if is_sasl { FrameType::Sasl } else { FrameType::Amqp });
        out.extend_from_slice(&[0; HEADER_BYTES]);
        performative.write(&mut Writer::new(out), fields);
        let header = header(out.len() - start, kind, self.number);
        out[start..][..HEADER_BYTES].copy_from_slice(&header);
    }

    /// Writes a field for an error, whose description is cut to fit the frame.
    pub fn write_error(self, out: &mut Writer<'_>, fault: Option<&Fault>) {
        let Some(fault) = fault else { return out.value(Value::Null) };
        let length =
            fault.description.floor_char_boundary(self.frame_max as usize - BYTES_BESIDE_DESCRIPTION);
        Composite::Error.write(out, |error| {
            error.symbol(fault.condition.as_bytes());
            error.string(&fault.description.as_bytes()[..length]);
            if let Some(tag) = &fault.delivery_tag {
                error.map(|info| {
                    info.symbol(b"delivery-tag");
                    info.binary(tag);
                });
            }
        });
    }
}

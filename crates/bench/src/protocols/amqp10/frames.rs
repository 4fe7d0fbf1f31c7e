//! The frames of AMQP 1.0 that the generator uses, and the counts that a session keeps of them. A frame is its size in
//! 4 bytes, the offset of its body, a type and a channel. The body is a performative, and for a transfer a payload.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use leveret_convert::amqp10::{Descriptor, List, Value, Writer};

use super::FRAME_MAX;
use crate::checker::Fault;
use crate::client::{Decoder, Unread};

pub const FOREIGN: &str = "the peer does not speak AMQP 1.0";
pub const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\0\0";
pub const AMQP_HEADER: &[u8; 8] = b"AMQP\0\x01\0\0";
/// It only shows that the connection is alive.
pub const EMPTY_FRAME: [u8; 8] = [0, 0, 0, 8, 2, 0, 0, 0];

/// The codes of descriptors.
pub mod code {
    pub const OPEN: u64 = 0x10;
    pub const BEGIN: u64 = 0x11;
    pub const ATTACH: u64 = 0x12;
    pub const FLOW: u64 = 0x13;
    pub const TRANSFER: u64 = 0x14;
    pub const DISPOSITION: u64 = 0x15;
    pub const DETACH: u64 = 0x16;
    pub const END: u64 = 0x17;
    pub const CLOSE: u64 = 0x18;
    pub const ACCEPTED: u64 = 0x24;
    pub const REJECTED: u64 = 0x25;
    pub const SOURCE: u64 = 0x28;
    pub const TARGET: u64 = 0x29;
    pub const SASL_MECHANISMS: u64 = 0x40;
    pub const SASL_INIT: u64 = 0x41;
    pub const SASL_OUTCOME: u64 = 0x44;
}

pub fn write_frame(out: &mut Vec<u8>, performative: u64, fields: impl FnOnce(&mut Writer<'_>)) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 2, u8::from(performative == code::SASL_INIT), 0, 0]);
    Writer::new(out).describe(Descriptor::Code(performative)).fields(fields);
    let size = (out.len() - start) as u32;
    out[start..][..4].copy_from_slice(&size.to_be_bytes());
}

/// All of a transfer frame but its payload. Its numbers have a fixed width, so it is filled in and not encoded.
pub struct TransferHead([u8; Self::SIZE]);

impl TransferHead {
    pub const SIZE: usize = 33;

    /// The delivery's id is also its tag.
    #[inline(always)]
    pub fn new(handle: u32, id: u32, is_settled: bool) -> Self {
        let mut bytes = *b"SIZE\x02\0\0\0\0\x53\x14\xc0\x14\x06\x70HNDL\x70DLID\xa0\x04DTAG\x43\x42\x42";
        for (at, number) in [(15, handle), (20, id), (26, id)] {
            bytes[at..][..4].copy_from_slice(&number.to_be_bytes());
        }
        bytes[31] -= u8::from(is_settled);
        Self(bytes)
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, payload_size: usize, has_more: bool) {
        let mut bytes = self.0;
        bytes[..4].copy_from_slice(&((Self::SIZE + payload_size) as u32).to_be_bytes());
        bytes[32] -= u8::from(has_more);
        out.extend_from_slice(&bytes);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Frame<'a> {
    /// A whole message, from however many frames.
    Transfer {
        handle: u32,
        id: u32,
        message: &'a [u8],
    },
    /// With the delivery count that the link's sender may reach, if it is about a link.
    Flow(Option<(u32, u32)>),
    /// A disposition that accepts a range of deliveries.
    Accepted {
        first: u32,
        last: u32,
    },
    Other(u64, List<'a>),
}

impl Frame<'_> {
    #[cold]
    pub fn unexpected(&self) -> Error {
        match self {
            Self::Transfer { .. } => Fault::undue_message().into(),
            Self::Accepted { .. } => Fault("a confirm arrived when none was due".into()).into(),
            Self::Flow(_) => anyhow!("the broker sent an unexpected flow"),
            Self::Other(code, _) => anyhow!("the broker sent the unexpected performative {code:#x}"),
        }
    }
}

#[derive(Default)]
pub struct Amqp10Decoder {
    /// As agreed at the login.
    pub frame_max: u32,
    /// The broker's `idle-time-out`.
    pub idle_timeout_ms: Option<u32>,
    /// The id of the broker's next transfer frame.
    pub next_incoming_id: u32,
    /// The id of the first transfer frame that the broker's window has no room for.
    pub outgoing_limit: u32,
    /// The handle and the id of a delivery whose last frame has yet to come.
    partial: Option<(u32, u32)>,
    gathered: Vec<u8>,
}

impl Decoder for Amqp10Decoder {
    type Event<'a> = Frame<'a>;

    /// Whatever would end the run is an error.
    #[inline(always)]
    fn next_event<'a>(&'a mut self, mut unread: Unread<'a>) -> Result<Option<Frame<'a>>> {
        while let Some(header) = unread.bytes().first_chunk::<8>() {
            let size = u32::from_be_bytes([header[0], header[1], header[2], header[3]]);
            if size > FRAME_MAX {
                ensure!([SASL_HEADER, AMQP_HEADER].contains(&header), FOREIGN);
                unread.advance(header.len());
                continue;
            }
            let Some(frame) = unread.bytes().get(..size as usize) else { break };
            let mut body = frame.get(usize::from(header[4].max(2)) * 4..).context(FOREIGN)?;
            unread.advance(frame.len());
            if body.is_empty() {
                continue;
            }
            let (performative, fields) = match body {
                // Nearly every frame starts so, and the general way reads its list twice.
                [0, 0x53, code, rest @ ..] => {
                    body = rest;
                    let Ok(Value::List(fields)) = Value::read(&mut body) else { bail!(FOREIGN) };
                    (u64::from(*code), fields)
                }
                _ => Value::read(&mut body).ok().and_then(composite).context(FOREIGN)?,
            };
            if performative != code::TRANSFER {
                return self.control(performative, fields).map(Some);
            }
            self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
            let [handle, id, _tag, _format, _settled, more] = fields.fields();
            let (handle, has_more) = (uint(handle).context(FOREIGN)?, matches!(more, Value::Bool(true)));
            let id = match self.partial.take() {
                Some((link, id)) => {
                    ensure!(link == handle, "the broker mixes the frames of two messages");
                    id
                }
                None if has_more => {
                    self.gathered.clear();
                    uint(id).context(FOREIGN)?
                }
                None => {
                    return Ok(Some(Frame::Transfer {
                        handle,
                        id: uint(id).context(FOREIGN)?,
                        message: body,
                    }));
                }
            };
            self.gathered.extend_from_slice(body);
            if !has_more {
                return Ok(Some(Frame::Transfer { handle, id, message: &self.gathered }));
            }
            self.partial = Some((handle, id));
        }
        Ok(None)
    }
}

impl Amqp10Decoder {
    fn control<'a>(&mut self, performative: u64, fields: List<'a>) -> Result<Frame<'a>> {
        let values: [_; 7] = fields.fields();
        let number = |index: usize| uint(values[index]);
        match performative {
            code::DISPOSITION => {
                let first = number(1).context(FOREIGN)?;
                return match composite(values[4]) {
                    Some((code::ACCEPTED, _)) => {
                        Ok(Frame::Accepted { first, last: number(2).unwrap_or(first) })
                    }
                    Some((code::REJECTED, outcome)) => {
                        let [error] = outcome.fields();
                        bail!(Fault(format!("the broker rejected a publish: {}", describe(error))))
                    }
                    _ => bail!(Fault("the broker did not accept a publish".into())),
                };
            }
            // The generator's transfers and deliveries count from zero.
            code::FLOW => {
                self.outgoing_limit = number(0).unwrap_or(0).wrapping_add(window(number(1)));
                let limit = number(5).unwrap_or(0).wrapping_add(window(number(6)));
                return Ok(Frame::Flow(number(4).map(|handle| (handle, limit))));
            }
            code::OPEN => {
                self.frame_max = number(2).unwrap_or(u32::MAX).clamp(512, FRAME_MAX);
                self.idle_timeout_ms = number(4).filter(|&timeout| timeout > 0);
            }
            code::BEGIN => {
                (self.next_incoming_id, self.outgoing_limit) = (number(1).unwrap_or(0), window(number(2)))
            }
            code::DETACH => bail!("the broker detached a link: {}", describe(values[2])),
            code::END | code::CLOSE if values[0] != Value::Null => {
                bail!("the broker answered {}", describe(values[0]))
            }
            _ => {}
        }
        Ok(Frame::Other(performative, fields))
    }
}

/// Ids wrap around, so only a window of less than half their range can be told from one that is used up.
fn window(size: Option<u32>) -> u32 {
    size.unwrap_or(0).min(i32::MAX as u32)
}

/// How far `count` may still grow before it reaches `limit`.
#[inline(always)]
pub fn room(count: u32, limit: u32) -> u32 {
    limit.wrapping_sub(count).cast_signed().max(0) as u32
}

#[inline(always)]
pub fn uint(value: Value<'_>) -> Option<u32> {
    if let Value::UInt(number) = value { Some(number) } else { None }
}

/// The code and the fields of a composite type.
fn composite(value: Value<'_>) -> Option<(u64, List<'_>)> {
    let Value::Described(described) = value else { return None };
    let (Descriptor::Code(code), Value::List(fields)) = described.split() else { return None };
    Some((code, fields))
}

fn describe(error: Value<'_>) -> String {
    let Some((_, error)) = composite(error) else { return "no reason was given".into() };
    let texts = error.fields::<2>().map(|text| String::from_utf8_lossy(text.as_text().unwrap_or_default()));
    texts.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::tests::decode;

    fn frames(stream: &[u8]) -> Result<(Amqp10Decoder, Vec<String>)> {
        decode(stream, |frame: Frame<'_>| format!("{frame:?}"))
    }

    #[test]
    fn messages_are_the_same_however_the_stream_is_cut() {
        let mut stream = [*AMQP_HEADER, EMPTY_FRAME].concat();
        for (id, part, has_more) in [(7, "ab", true), (7, "c", false), (8, "d", false)] {
            TransferHead::new(3, id, false).write(&mut stream, part.len(), has_more);
            stream.extend(part.bytes());
        }
        write_frame(&mut stream, code::FLOW, |out| {
            [u32::MAX, 11, 0, 0, 2, 5, 100].into_iter().for_each(|number| out.value(Value::UInt(number)))
        });
        let expected = [
            Frame::Transfer { handle: 3, id: 7, message: b"abc" },
            Frame::Transfer { handle: 3, id: 8, message: b"d" },
            Frame::Flow(Some((2, 105))),
        ];
        let (decoder, frames) = frames(&stream).unwrap();
        assert_eq!(frames, expected.map(|frame| format!("{frame:?}")));
        assert_eq!((decoder.next_incoming_id, room(u32::MAX, decoder.outgoing_limit)), (3, 11));
    }

    #[test]
    fn a_release_is_a_fault_and_another_protocol_an_error() {
        let released = b"\0\0\0\x16\x02\0\0\0\0\x53\x15\xc0\x09\x05\x41\x43\x40\x41\0\x53\x26\x45";
        assert!(frames(released).is_err_and(|error| error.is::<Fault>()));
        for stream in [&b"AMQP\0\0\x09\x01"[..], b"HTTP/1.1 400", b"\0\0\0\0\0\0\0\0"] {
            assert!(frames(stream).is_err_and(|error| error.to_string() == FOREIGN));
        }
    }
}

//! The frames of RabbitMQ's stream protocol that the generator uses. It shares no code with Leveret's server, so that
//! a mistake in one shows against the other. A frame is its size in 4 bytes, a key, a version and its fields.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use leveret_convert::amqp10::{Body, Sections};
use leveret_model::EntryContent;
use leveret_model::codec::{LongString, Malformed, Reader, Writer};

use crate::checker::Fault;
use crate::client::{Decoder, Unread};

pub const FOREIGN: &str = "the peer does not speak the stream protocol";
/// In the key of an answer.
pub const RESPONSE: u16 = 0x8000;
const VERSION: u16 = 1;
/// A chunk may pass the negotiated size of a frame.
const LARGEST_FRAME: usize = 256 << 20;
/// What follows a chunk's header: the trailer's length, and that of a filter. Neither is sent.
const UNUSED_CHUNK_HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    DeclarePublisher = 0x01,
    Publish = 0x02,
    Subscribe = 0x07,
    Credit = 0x09,
    Unsubscribe = 0x0c,
    Create = 0x0d,
    Delete = 0x0e,
    PeerProperties = 0x11,
    SaslHandshake = 0x12,
    SaslAuthenticate = 0x13,
    Tune = 0x14,
    Open = 0x15,
    Close = 0x16,
}

const PUBLISH_CONFIRM: u16 = 0x03;
const PUBLISH_ERROR: u16 = 0x04;
const DELIVER: u16 = 0x08;
const METADATA_UPDATE: u16 = 0x10;
const HEARTBEAT: u16 = 0x17;
const TUNE: u16 = Key::Tune as u16;
const CLOSE: u16 = Key::Close as u16;
const CREDIT_REFUSED: u16 = RESPONSE | Key::Credit as u16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResponseCode(pub u16);

impl ResponseCode {
    pub const OK: Self = Self(1);
    pub const NO_STREAM: Self = Self(2);

    pub fn check(self) -> Result<()> {
        ensure!(self == Self::OK, "the broker answered {self}");
        Ok(())
    }
}

impl std::fmt::Display for ResponseCode {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let meaning = match self.0 {
            0x02 => "the stream does not exist",
            0x05 => "the stream exists already",
            0x06 => "the stream is not available on this node",
            0x07 => "no login with PLAIN",
            0x08 => "wrong user or password",
            0x0b => "the user may log in only from the broker's machine",
            0x0c => "no access to the virtual host",
            0x0e => "a frame is too large",
            0x0f => "internal error",
            0x10 => "access refused",
            0x11 => "precondition failed",
            _ => return write!(out, "code {}", self.0),
        };
        write!(out, "code {} ({meaning})", self.0)
    }
}

#[inline]
pub fn write_frame(out: &mut Vec<u8>, key: u16, fields: impl FnOnce(&mut Writer<'_>)) {
    let start = out.len();
    let mut writer = Writer::new(out);
    writer.write(0_u32);
    writer.write(key);
    writer.write(VERSION);
    fields(&mut writer);
    let size = (out.len() - start - 4) as u32;
    out[start..][..4].copy_from_slice(&size.to_be_bytes());
}

pub fn write_string(out: &mut Writer<'_>, text: &[u8]) {
    out.write(text.len() as u16);
    out.bytes(text);
}

pub fn write_pairs(out: &mut Writer<'_>, pairs: &[(&str, &str)]) {
    out.write(pairs.len() as u32);
    pairs.iter().flat_map(|&pair| <[_; 2]>::from(pair)).for_each(|text| write_string(out, text.as_bytes()));
}

#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    pub subscription: u8,
    pub timestamp_ms: i64,
    pub first_offset: u64,
    pub messages: u32,
    entries: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// Also returns the checksum that it states.
    fn read(fields: &mut Reader<'a>) -> Result<(Self, u32), Malformed> {
        let (subscription, _magic, kind, _entries): (u8, u8, u8, u16) =
            (fields.read()?, fields.read()?, fields.read()?, fields.read()?);
        let (messages, timestamp_ms, _epoch, first_offset): (u32, i64, u64, u64) =
            (fields.read()?, fields.read()?, fields.read()?, fields.read()?);
        let (checksum, size): (u32, u32) = (fields.read()?, fields.read()?);
        fields.take(UNUSED_CHUNK_HEADER_BYTES)?;
        // Other kinds hold stored offsets.
        let messages = if kind == 0 { messages } else { 0 };
        Ok((
            Self { subscription, timestamp_ms, first_offset, messages, entries: fields.take(size as usize)? },
            checksum,
        ))
    }

    /// The body of each message in turn.
    #[inline]
    pub fn bodies(self) -> impl Iterator<Item = Result<&'a [u8], Fault>> {
        let mut rest = self.entries;
        (0..self.messages).map(move |_| {
            let Some(EntryContent::Amqp10(message)) = EntryContent::read(&mut rest) else {
                return Err(corrupt());
            };
            // A reader of a replay must keep up with the broker, so what the generator writes is matched first.
            match message {
                [0, 0x53, 0x75, 0xa0, size, body @ ..] if usize::from(*size) == body.len() => Ok(body),
                _ => data_section(message),
            }
        })
    }
}

fn data_section(message: &[u8]) -> Result<&[u8], Fault> {
    match Sections::parse(message) {
        Ok(Sections { body: Body::Data(body), .. }) => Ok(body),
        _ => Err(corrupt()),
    }
}

#[cold]
fn corrupt() -> Fault {
    Fault("corrupt: a chunk has an entry that nobody sent".into())
}

#[derive(Clone, Copy, Debug)]
pub enum StreamEvent<'a> {
    /// `key` is that of the request.
    Response {
        key: u16,
        code: ResponseCode,
    },
    Tune {
        frame_max: u32,
    },
    /// The publishing ids.
    Confirms(&'a [[u8; 8]]),
    Chunk(Chunk<'a>),
}

impl<'a> StreamEvent<'a> {
    /// The size of the frame that `bytes` begin with, if it has all come.
    #[inline]
    pub fn frame_size(bytes: &[u8]) -> Result<Option<usize>> {
        let Some(size) = bytes.first_chunk().map(|size| 4 + u32::from_be_bytes(*size) as usize) else {
            return Ok(None);
        };
        ensure!(size <= LARGEST_FRAME, FOREIGN);
        Ok((size <= bytes.len()).then_some(size))
    }

    /// `None` for a heartbeat. Whatever would end the run is an error.
    pub fn parse(frame: &'a [u8]) -> Result<Option<Self>> {
        Self::read(&mut Reader::new(frame))
            .map_err(|error| if error.is::<Malformed>() { error.context(FOREIGN) } else { error })
    }

    fn read(fields: &mut Reader<'a>) -> Result<Option<Self>> {
        let (_size, key, _version): (u32, u16, u16) = (fields.read()?, fields.read()?, fields.read()?);
        Ok(Some(match key {
            DELIVER => {
                let (chunk, checksum) = Chunk::read(fields)?;
                let is_whole = crc32fast::hash(chunk.entries) == checksum;
                ensure!(
                    is_whole,
                    Fault(format!("corrupt: the chunk at offset {} fails its checksum", chunk.first_offset))
                );
                Self::Chunk(chunk)
            }
            PUBLISH_CONFIRM => {
                let (_publisher, count): (u8, u32) = (fields.read()?, fields.read()?);
                Self::Confirms(fields.take(8 * count as usize)?.as_chunks().0)
            }
            TUNE => Self::Tune { frame_max: fields.read()? },
            HEARTBEAT => return Ok(None),
            PUBLISH_ERROR => {
                let (_publisher, _count, id): (u8, u32, u64) =
                    (fields.read()?, fields.read()?, fields.read()?);
                bail!(Fault(format!("the broker refused publish {id} with {}", ResponseCode(fields.read()?))))
            }
            METADATA_UPDATE => {
                bail!("the broker has ended the use of a stream with {}", ResponseCode(fields.read()?))
            }
            CREDIT_REFUSED => bail!("the broker refused credit with {}", ResponseCode(fields.read()?)),
            CLOSE => {
                let (_correlation, code, length): (u32, u16, u16) =
                    (fields.read()?, fields.read()?, fields.read()?);
                let reason = String::from_utf8_lossy(fields.take(length.into()).unwrap_or_default());
                bail!("the broker closed the connection with {}: {reason}", ResponseCode(code))
            }
            _ => {
                let key = key
                    .checked_sub(RESPONSE)
                    .with_context(|| format!("the broker sent the unexpected command {key}"))?;
                let _correlation: u32 = fields.read()?;
                Self::Response { key, code: ResponseCode(fields.read()?) }
            }
        }))
    }

    #[cold]
    pub fn unexpected(&self) -> Error {
        match self {
            Self::Chunk(_) => Fault::undue_message().into(),
            Self::Confirms(_) => Fault("a confirm arrived when none was due".into()).into(),
            other => anyhow!("the broker sent an unexpected {other:?}"),
        }
    }
}

#[derive(Default)]
pub struct StreamDecoder {
    /// As agreed at the login.
    pub frame_max: u32,
}

impl Decoder for StreamDecoder {
    type Event<'a> = StreamEvent<'a>;

    #[inline]
    fn next_event<'a>(&'a mut self, mut unread: Unread<'a>) -> Result<Option<StreamEvent<'a>>> {
        while let Some(size) = StreamEvent::frame_size(unread.bytes())? {
            let frame = &unread.bytes()[..size];
            unread.advance(size);
            if let Some(event) = StreamEvent::parse(frame)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }
}

/// The fields of `SaslAuthenticate`.
pub fn write_plain_login(out: &mut Writer<'_>, user: &[u8], password: &[u8]) {
    write_string(out, b"PLAIN");
    out.write(LongString(&[&[][..], user, password].join(&0)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliver(entries: &[u8], messages: u32, checksum: u32) -> Vec<u8> {
        let mut frame = Vec::new();
        write_frame(&mut frame, DELIVER, |out| {
            out.bytes(&[4, 0x50, 0, 0, 2]);
            out.write(messages);
            [77_u64, 1, 900].into_iter().for_each(|field| out.write(field));
            [checksum, entries.len() as u32, 0, 0].into_iter().for_each(|field| out.write(field));
            out.bytes(entries);
        });
        frame
    }

    #[test]
    fn a_chunk_gives_its_bodies_unless_it_is_damaged() {
        let entries = b"\0\0\0\x06\0\x53\x75\xa0\x01a\0\0\0\x0a\0\x53\x70\x45\0\x53\x75\xa0\x01b";
        let frame = deliver(entries, 3, crc32fast::hash(entries));
        assert_eq!(StreamEvent::frame_size(&frame).unwrap(), Some(frame.len()));
        assert_eq!(StreamEvent::frame_size(&frame[..frame.len() - 1]).unwrap(), None);
        let Ok(Some(StreamEvent::Chunk(chunk))) = StreamEvent::parse(&frame) else { panic!("no chunk") };
        assert_eq!((chunk.subscription, chunk.timestamp_ms, chunk.first_offset), (4, 77, 900));
        assert_eq!(chunk.bodies().map(Result::ok).collect::<Vec<_>>(), [Some(&b"a"[..]), Some(b"b"), None]);
        assert!(StreamEvent::parse(&deliver(entries, 2, 0)).is_err_and(|error| error.is::<Fault>()));
    }

    #[test]
    fn another_protocol_is_an_error() {
        for bytes in [&b"AMQP\0\0\x09\x01"[..], b"HTTP/1.1 400"] {
            assert_eq!(StreamEvent::frame_size(bytes).unwrap_err().to_string(), FOREIGN);
        }
        assert_eq!(StreamEvent::parse(b"\0\0\0\x01\0").unwrap_err().to_string(), FOREIGN);
    }
}

//! Frames and their fields. Integers are big-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 4 | The size of the rest |
//! | 2 | The command's [`Key`], plus [`RESPONSE`] in a response |
//! | 2 | The command's version |
//! | the rest | Its fields. A request that has a response begins with a correlation id of 4 bytes |
//!
//! A string has a length of 2 bytes, and bytes and lists have one of 4. A length of all ones is null.

use bytes::BufMut;
use leveret_model::Malformed;
use leveret_model::codec::Reader;

pub const SIZE_BYTES: usize = 4;
pub const RESPONSE: u16 = 0x8000;
pub const HEARTBEAT: &[u8] = &[0, 0, 0, 4, 0, Key::Heartbeat as u8, 0, 1];
const NULL_STRING: u16 = u16::MAX;

macro_rules! keys {
    ($($name:ident = $number:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        pub enum Key {
            $($name = $number,)*
        }

        impl Key {
            /// Leaves [`RESPONSE`] out of account.
            pub fn of(number: u16) -> Option<Self> {
                match number & !RESPONSE {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

keys! {
    DeclarePublisher = 0x01,
    Publish = 0x02,
    PublishConfirm = 0x03,
    PublishError = 0x04,
    QueryPublisherSequence = 0x05,
    DeletePublisher = 0x06,
    Subscribe = 0x07,
    Deliver = 0x08,
    Credit = 0x09,
    StoreOffset = 0x0a,
    QueryOffset = 0x0b,
    Unsubscribe = 0x0c,
    Create = 0x0d,
    Delete = 0x0e,
    Metadata = 0x0f,
    MetadataUpdate = 0x10,
    PeerProperties = 0x11,
    SaslHandshake = 0x12,
    SaslAuthenticate = 0x13,
    Tune = 0x14,
    Open = 0x15,
    Close = 0x16,
    Heartbeat = 0x17,
    Route = 0x18,
    Partitions = 0x19,
    ConsumerUpdate = 0x1a,
    ExchangeCommandVersions = 0x1b,
    StreamStats = 0x1c,
    CreateSuperStream = 0x1d,
    DeleteSuperStream = 0x1e,
}

/// The response codes that Leveret sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Code {
    Ok = 0x01,
    StreamDoesNotExist = 0x02,
    SubscriptionExists = 0x03,
    SubscriptionDoesNotExist = 0x04,
    StreamExists = 0x05,
    StreamNotAvailable = 0x06,
    MechanismNotSupported = 0x07,
    AuthenticationFailure = 0x08,
    SaslError = 0x09,
    VirtualHostAccessFailure = 0x0c,
    UnknownFrame = 0x0d,
    FrameTooLarge = 0x0e,
    AccessRefused = 0x10,
    PreconditionFailed = 0x11,
    PublisherDoesNotExist = 0x12,
    NoOffset = 0x13,
    CannotChangeMechanism = 0x14,
    CannotChangeUser = 0x15,
}

/// The size of the frame that `bytes` begins with, if that much of it is there. It includes the size field.
#[inline]
pub fn announced_size(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|size| SIZE_BYTES.saturating_add(u32::from_be_bytes(*size) as usize))
}

/// `None` is the null string.
#[inline]
pub fn read_nullable_string<'a>(fields: &mut Reader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    match fields.read()? {
        NULL_STRING => Ok(None),
        length => fields.take(length.into()).map(Some),
    }
}

/// The null string is read as an empty one.
pub fn read_string<'a>(fields: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    read_nullable_string(fields).map(Option::unwrap_or_default)
}

/// Appends one frame. Its size is filled in when the writer is dropped.
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> FrameWriter<'a> {
    pub fn command(out: &'a mut Vec<u8>, key: Key, version: u16) -> Self {
        Self::new(out, key as u16, version)
    }

    pub fn response(out: &'a mut Vec<u8>, key: Key) -> Self {
        Self::new(out, key as u16 | RESPONSE, 1)
    }

    fn new(out: &'a mut Vec<u8>, key: u16, version: u16) -> Self {
        let start = out.len();
        let mut writer = Self { out, start };
        writer.u32(0).u16(key).u16(version);
        writer
    }

    pub fn u8(&mut self, number: u8) -> &mut Self {
        self.raw(&[number])
    }

    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    #[inline]
    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn code(&mut self, code: Code) -> &mut Self {
        self.u16(code as u16)
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    /// Cuts what does not fit a signed length, so that the frame stays well-formed for every client.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let text = text.as_ref();
        let length = text.len().min(i16::MAX as usize);
        self.u16(length as u16).raw(&text[..length])
    }

    #[inline]
    pub fn list<T>(
        &mut self,
        items: &[T],
        mut write: impl for<'w> FnMut(&'w mut Self, &T) -> &'w mut Self,
    ) -> &mut Self {
        self.u32(items.len() as u32);
        items.iter().for_each(|item| _ = write(self, item));
        self
    }

    pub fn strings(&mut self, texts: &[impl AsRef<[u8]>]) -> &mut Self {
        self.list(texts, |writer, text| writer.string(text))
    }

    pub fn properties(&mut self, properties: &[(&str, &str)]) -> &mut Self {
        self.list(properties, |writer, (name, value)| writer.string(name).string(value))
    }
}

impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        let size = self.out.len() - self.start - SIZE_BYTES;
        (&mut self.out[self.start..]).put_u32(size as u32);
    }
}

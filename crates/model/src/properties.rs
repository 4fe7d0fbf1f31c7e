//! The properties of a message: sixteen flags, then the value of each property whose flag is set.

use crate::codec::{LongString, Malformed, Reader, Writer};
use crate::table::{Table, TableBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties<'a> {
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    pub headers: Option<Table<'a>>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub expiration: Option<&'a [u8]>,
    pub message_id: Option<&'a [u8]>,
    pub timestamp: Option<u64>,
    pub kind: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    pub app_id: Option<&'a [u8]>,
    pub cluster_id: Option<&'a [u8]>,
}

const UNUSED_FLAGS: u16 = 0b11;
const USUAL_BYTES_BESIDE_HEADERS: usize = 128;

impl<'a> Properties<'a> {
    /// The `delivery_mode` of a message that is to survive a restart.
    pub const PERSISTENT: u8 = 2;

    /// Decodes and checks everything, the headers too.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let properties = Self::skim(bytes)?;
        if let Some(headers) = properties.headers {
            Table::parse(headers.as_bytes())?;
        }
        Ok(properties)
    }

    /// As `parse`, and quicker as it keeps nothing.
    pub fn check(bytes: &[u8]) -> Result<(), Malformed> {
        Properties::parse(bytes).map(drop)
    }

    /// For bytes that were parsed before: skips over the headers. Bad bytes give no properties.
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Self::skim(bytes).unwrap_or_default()
    }

    /// Inlined, so that each caller reads only the properties that it uses.
    #[inline(always)]
    pub(crate) fn skim(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let flags: u16 = reader.read()?;
        if flags & UNUSED_FLAGS != 0 {
            return Err(Malformed::UnknownProperty);
        }
        macro_rules! flagged {
            ($bit:literal) => {
                if flags & (1 << $bit) == 0 { None } else { Some(reader.read()?) }
            };
        }
        let properties = Self {
            content_type: flagged!(15),
            content_encoding: flagged!(14),
            headers: flagged!(13).map(|headers: LongString<'a>| Table::trusted(headers.0)),
            delivery_mode: flagged!(12),
            priority: flagged!(11),
            correlation_id: flagged!(10),
            reply_to: flagged!(9),
            expiration: flagged!(8),
            message_id: flagged!(7),
            timestamp: flagged!(6),
            kind: flagged!(5),
            user_id: flagged!(4),
            app_id: flagged!(3),
            cluster_id: flagged!(2),
        };
        reader.finish().map(|()| properties)
    }

    /// As `encode`, without the header of this name.
    pub fn encode_without(&self, header: &str) -> Vec<u8> {
        let others = |all: Table<'_>| all.entries().filter(|entry| entry.name != header.as_bytes()).collect();
        let headers: Option<TableBuf> = self.headers.map(others);
        Properties { headers: headers.as_ref().map(TableBuf::as_table), ..*self }.encode()
    }

    pub fn encode(&self) -> Vec<u8> {
        let room = USUAL_BYTES_BESIDE_HEADERS + self.headers.map_or(0, |headers| headers.as_bytes().len());
        let mut bytes = Vec::with_capacity(room);
        self.encode_into(&mut bytes);
        bytes
    }

    /// Replaces what `bytes` has.
    #[inline]
    pub fn encode_into(&self, bytes: &mut Vec<u8>) {
        let (mut flags, mut flag) = (0_u16, 1 << 15);
        bytes.clear();
        bytes.extend([0; 2]);
        let mut writer = Writer::new(bytes);
        macro_rules! put {
            ($($property:ident),*) => {$(
                if let Some(value) = self.$property {
                    flags |= flag;
                    writer.write(value);
                }
                flag >>= 1;
            )*};
        }
        put!(content_type, content_encoding, headers, delivery_mode, priority, correlation_id, reply_to);
        put!(expiration, message_id, timestamp, kind, user_id, app_id, cluster_id);
        debug_assert_eq!(flag & UNUSED_FLAGS, flag);
        bytes[..2].copy_from_slice(&flags.to_be_bytes());
    }
}

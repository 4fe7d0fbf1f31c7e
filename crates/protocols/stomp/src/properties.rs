//! From the headers of a SEND to the properties of AMQP 0-9-1.

use std::collections::HashSet;

use leveret_model::codec::{LongString, Writer};
use leveret_model::{Properties, Table};
use smallvec::SmallVec;

use crate::destination::MAX_NAME_BYTES;
use crate::error::ErrorFrame;
use crate::frame::{Frame, header_number, parse_flag};

pub(crate) const TRANSIENT: u8 = 1;
/// Up to so many headers, comparing each name with the others is quicker than hashing them.
const FEW_HEADERS: usize = 16;

/// The properties of one message after another.
#[derive(Debug, Default)]
pub(crate) struct PropertiesBuffer {
    headers: Vec<u8>,
    encoded: Vec<u8>,
}

impl PropertiesBuffer {
    /// Of a header that is repeated, the first counts. `reply_queue` replaces the `reply-to` header.
    #[inline]
    pub fn encode(
        &mut self,
        frame: &Frame<'_>,
        reply_queue: Option<&[u8]>,
        max_bytes: usize,
    ) -> Result<&[u8], ErrorFrame> {
        self.headers.clear();
        let mut headers = Writer::new(&mut self.headers);
        let mut properties = Properties { reply_to: reply_queue, ..Properties::default() };
        let (mut persistent, mut priority, mut timestamp) = (None, None, None);
        let mut seen = SeenNames::for_count(frame.headers().len());
        for (name, value) in frame.headers() {
            let property = match name {
                // These belong to the frame, and not to its message.
                b"destination" | b"content-length" | b"receipt" | b"transaction" => continue,
                b"message-id" => return Err(invalid("'message-id' is not allowed on 'SEND'.\n".into())),
                b"persistent" => &mut persistent,
                b"priority" => &mut priority,
                b"timestamp" => &mut timestamp,
                b"content-type" => &mut properties.content_type,
                b"content-encoding" => &mut properties.content_encoding,
                b"correlation-id" => &mut properties.correlation_id,
                b"reply-to" => &mut properties.reply_to,
                b"expiration" => &mut properties.expiration,
                b"amqp-message-id" => &mut properties.message_id,
                b"type" => &mut properties.kind,
                b"user-id" => &mut properties.user_id,
                b"app-id" => &mut properties.app_id,
                _ if name.len() > MAX_NAME_BYTES => return Err(too_long("A header's name")),
                _ => {
                    if seen.insert(name) {
                        headers.write(name);
                        headers.write(b'S');
                        headers.write(LongString(value));
                    }
                    continue;
                }
            };
            if property.get_or_insert(value).len() > MAX_NAME_BYTES {
                return Err(too_long(&format!("'{}'", leveret_model::text(name))));
            }
        }
        let mode = |is_persistent| if is_persistent { Properties::PERSISTENT } else { TRANSIENT };
        properties.delivery_mode = persistent.map(|value| mode(!says_no(value)));
        properties.priority = priority.map(|value| header_number("priority", value)).transpose()?;
        properties.timestamp = timestamp.map(|value| header_number("timestamp", value)).transpose()?;
        properties.headers = Some(Table::trusted(&self.headers));
        self.encoded.clear();
        properties.encode_into(&mut self.encoded);
        if self.encoded.len() > max_bytes {
            return Err(ErrorFrame::too_large("The message's headers are", max_bytes));
        }
        Ok(&self.encoded)
    }
}

/// Any other spelling counts as yes, since the opposite mistake would lose the message.
fn says_no(flag: &[u8]) -> bool {
    matches!(flag.trim_ascii(), b"" | b"0") || parse_flag(flag.trim_ascii()) == Some(false)
}

fn invalid(detail: String) -> ErrorFrame {
    ErrorFrame::new("Invalid header", detail)
}

fn too_long(subject: &str) -> ErrorFrame {
    invalid(format!("{subject} has more than {MAX_NAME_BYTES} bytes.\n"))
}

#[expect(clippy::large_enum_variant, reason = "it lives on the stack, to spare an allocation")]
enum SeenNames<'a> {
    Few(SmallVec<[&'a [u8]; FEW_HEADERS]>),
    Many(HashSet<&'a [u8]>),
}

impl<'a> SeenNames<'a> {
    #[inline]
    fn for_count(count: usize) -> Self {
        if count <= FEW_HEADERS { Self::Few(SmallVec::new()) } else { Self::Many(HashSet::new()) }
    }

    /// Returns whether it is new.
    #[inline]
    fn insert(&mut self, name: &'a [u8]) -> bool {
        match self {
            Self::Few(names) if names.contains(&name) => false,
            Self::Few(names) => {
                names.push(name);
                true
            }
            Self::Many(names) => names.insert(name),
        }
    }
}

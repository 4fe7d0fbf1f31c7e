//! From what a client of AMQP 1.0 sends to what the engine takes.

use leveret_model::{DEATHS, Format, Publish, RECEIPT_TO, STAMP_HEADER, Table, TableBuf, text};

use crate::amqp10::{Body, Malformed, Map, Section, Sections, Value};
use crate::field_table::push_entry;
use crate::names::{CC_ANNOTATION, DEATHS_ANNOTATION, EXCHANGE, ROUTING_KEY};
use crate::native;
use crate::to_amqp091::{Reader, data_sections, user_name, write_properties};

/// Sections that are this many times the limit of the view are refused before they are converted, which can multiply
/// their size.
const MAX_SECTIONS_PER_VIEW: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message is not AMQP 1.0: {0}")]
    Malformed(#[from] Malformed),
    #[error("message has no body")]
    NoBody,
    #[error(
        "the message's properties and annotations take more than the {0} bytes that a frame of AMQP 0-9-1 has room for"
    )]
    PropertiesTooLarge(usize),
    #[error("bad value for 'x-cc' message-annotation: expected a list of strings")]
    BadCc,
    #[error("the property '{0}' is not a string")]
    NotAString(&'static str),
    #[error("user_id property set to something that is not the name of a user")]
    BadUserId,
    #[error(
        "the annotation '{0}' is reserved: its key must be a symbol that begins with 'x-', of at most 255 bytes"
    )]
    ReservedAnnotation(String),
}

impl DecodeError {
    /// The symbol for the client's `error`.
    pub fn condition(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::NoBody => "amqp:decode-error",
            Self::PropertiesTooLarge(_) => "amqp:link:message-size-exceeded",
            Self::BadCc | Self::NotAString(_) | Self::ReservedAnnotation(_) => "amqp:invalid-field",
            Self::BadUserId => "amqp:unauthorized-access",
        }
    }
}

/// Makes the 0-9-1 view and the native part of one message after another, in the same buffers.
#[derive(Debug, Default)]
pub struct Amqp10Decoder {
    headers: Vec<u8>,
    properties: Vec<u8>,
    native: Vec<u8>,
    joined_data: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Decoded<'a> {
    pub to: Option<&'a [u8]>,
    pub subject: Option<&'a [u8]>,
    properties: &'a [u8],
    native: &'a [u8],
    body: &'a [u8],
    is_body_in_payload: bool,
}

impl Amqp10Decoder {
    /// `payload` is that of a delivery's transfers, which anybody may have made up.
    pub fn decode<'a>(
        &'a mut self,
        payload: &'a [u8],
        max_properties_bytes: usize,
    ) -> Result<Decoded<'a>, DecodeError> {
        let sections = Sections::parse(payload)?;
        let converted = [Section::MessageAnnotations, Section::Properties, Section::ApplicationProperties];
        let converted_bytes: usize = converted.into_iter().map(|it| sections.encoded(it).len()).sum();
        if converted_bytes / MAX_SECTIONS_PER_VIEW > max_properties_bytes {
            return Err(DecodeError::PropertiesTooLarge(max_properties_bytes));
        }
        sections.check_body_and_footer()?;
        // A key of another type could pass for one of the broker's, and some clients fail on it.
        let is_key = |key| matches!(key, Value::Symbol(_) | Value::ULong(_) | Value::String(_));
        if !sections.message_annotations.pairs().all(|(key, _)| is_key(key)) {
            return Err(Malformed::WrongType(Section::MessageAnnotations).into());
        }
        let carried = write_properties(&sections, Reader::Engine, &mut self.headers, &mut self.properties);
        if self.properties.len() > max_properties_bytes {
            return Err(DecodeError::PropertiesTooLarge(max_properties_bytes));
        }
        // The engine checks the view's `user_id`, so none may reach a consumer that the view lacks.
        if carried.user_id != Value::Null && user_name(carried.user_id).is_none() {
            return Err(DecodeError::BadUserId);
        }
        if carried.more_keys.is_some_and(|keys| !is_list_of_strings(keys)) {
            return Err(DecodeError::BadCc);
        }
        let (to, subject) = (string(carried.to, "to")?, string(carried.subject, "subject")?);
        let body = match sections.body {
            Body::Missing => return Err(DecodeError::NoBody),
            Body::Data(content) => content,
            Body::Encoded(_) => sections.body_and_footer,
            Body::SeveralData(encoded) => {
                self.joined_data.clear();
                data_sections(encoded).for_each(|(_, content)| self.joined_data.extend_from_slice(content));
                &self.joined_data
            }
        };
        let asks_for_receipt = Table::trusted(&self.headers).entry(RECEIPT_TO).is_some();
        native::write(&sections, &self.properties, asks_for_receipt, &mut self.native);
        // A queue's limits count only the body, so a footer or the heads of many sections must not hold much.
        if self.native.len() / (1 + MAX_SECTIONS_PER_VIEW) > max_properties_bytes {
            return Err(DecodeError::PropertiesTooLarge(max_properties_bytes));
        }
        let is_body_in_payload = payload.as_ptr_range().contains(&body.as_ptr());
        Ok(Decoded {
            to,
            subject,
            properties: &self.properties,
            native: &self.native,
            body,
            is_body_in_payload,
        })
    }

    /// The memory that its buffers take.
    pub fn capacity(&self) -> usize {
        [&self.headers, &self.properties, &self.native, &self.joined_data].map(Vec::capacity).iter().sum()
    }
}

impl<'a> Decoded<'a> {
    #[inline]
    pub fn publish(&self, exchange: &'a [u8], routing_key: &'a [u8]) -> Publish<'a> {
        let mut publish = Publish::new(exchange, routing_key, self.properties, self.body);
        (publish.envelope.format, publish.envelope.native) = (Format::Amqp10, self.native);
        publish
    }

    /// Whether the payload's buffer may be the envelope's `body_owner`.
    #[inline]
    pub fn is_body_in_payload(&self) -> bool {
        self.is_body_in_payload
    }
}

fn string<'a>(property: Value<'a>, name: &'static str) -> Result<Option<&'a [u8]>, DecodeError> {
    match property {
        Value::Null => Ok(None),
        _ => property.as_text().map(Some).ok_or(DecodeError::NotAString(name)),
    }
}

fn is_list_of_strings(keys: Value<'_>) -> bool {
    let is_string = |key| matches!(key, Value::String(_));
    match keys {
        Value::List(list) => list.values().all(is_string),
        Value::Array(array) => array.values().all(is_string),
        _ => false,
    }
}

/// The annotations of the outcome `modified`, as headers for `SessionRequest::Annotate`. Those that are the broker's
/// own are left out, since a client may well send back all that it got.
pub fn annotations_table(annotations: Map<'_>) -> Result<TableBuf, DecodeError> {
    const MAX_SHOWN_BYTES: usize = 64;
    const OWN: [&[u8]; 7] = [
        EXCHANGE,
        ROUTING_KEY,
        CC_ANNOTATION,
        DEATHS_ANNOTATION,
        DEATHS.as_bytes(),
        RECEIPT_TO.as_bytes(),
        STAMP_HEADER.as_bytes(),
    ];
    Value::Map(annotations).check()?;
    let mut headers = Vec::new();
    for (key, value) in annotations.pairs() {
        let name = key.as_text().unwrap_or_default();
        if !name.starts_with(b"x-") || name.len() > u8::MAX.into() {
            return Err(DecodeError::ReservedAnnotation(
                text(&name[..name.len().min(MAX_SHOWN_BYTES)]).into(),
            ));
        }
        if !OWN.contains(&name) {
            push_entry(&mut headers, name, value);
        }
    }
    Ok(Table::trusted(&headers).to_buf())
}

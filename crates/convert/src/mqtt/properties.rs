//! The properties of MQTT 5. Each is an id and a value of the type that goes with the id.

use super::wire::{Malformed, Reader, put_binary, put_varint};

pub const PAYLOAD_FORMAT: u8 = 0x01;
pub const MESSAGE_EXPIRY: u8 = 0x02;
pub const CONTENT_TYPE: u8 = 0x03;
pub const RESPONSE_TOPIC: u8 = 0x08;
pub const CORRELATION_DATA: u8 = 0x09;
pub const SUBSCRIPTION_ID: u8 = 0x0b;
pub const SESSION_EXPIRY: u8 = 0x11;
pub const ASSIGNED_CLIENT_ID: u8 = 0x12;
pub const AUTHENTICATION_METHOD: u8 = 0x15;
pub const AUTHENTICATION_DATA: u8 = 0x16;
pub const REQUEST_PROBLEM_INFORMATION: u8 = 0x17;
pub const WILL_DELAY: u8 = 0x18;
pub const REQUEST_RESPONSE_INFORMATION: u8 = 0x19;
pub const SERVER_REFERENCE: u8 = 0x1c;
pub const REASON_STRING: u8 = 0x1f;
pub const RECEIVE_MAXIMUM: u8 = 0x21;
pub const TOPIC_ALIAS_MAXIMUM: u8 = 0x22;
pub const TOPIC_ALIAS: u8 = 0x23;
pub const USER_PROPERTY: u8 = 0x26;
pub const MAXIMUM_PACKET_SIZE: u8 = 0x27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Number(u32),
    /// A string, or binary data.
    Bytes(&'a [u8]),
    Pair(&'a [u8], &'a [u8]),
}

#[derive(Clone, Copy, Debug)]
pub struct Property<'a> {
    pub id: u8,
    pub value: Value<'a>,
    /// The id and the value as they came.
    pub encoded: &'a [u8],
}

impl<'a> Property<'a> {
    /// It knows those that a client may send, and those that Leveret does.
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (start, id) = (reader.0, reader.byte()?);
        let value = match id {
            PAYLOAD_FORMAT | REQUEST_PROBLEM_INFORMATION | REQUEST_RESPONSE_INFORMATION => {
                Value::Number(reader.byte()?.into())
            }
            RECEIVE_MAXIMUM | TOPIC_ALIAS_MAXIMUM | TOPIC_ALIAS => Value::Number(reader.u16()?.into()),
            MESSAGE_EXPIRY | SESSION_EXPIRY | WILL_DELAY | MAXIMUM_PACKET_SIZE => {
                Value::Number(reader.u32()?)
            }
            SUBSCRIPTION_ID => Value::Number(reader.varint()?),
            CONTENT_TYPE
            | RESPONSE_TOPIC
            | ASSIGNED_CLIENT_ID
            | AUTHENTICATION_METHOD
            | SERVER_REFERENCE
            | REASON_STRING => Value::Bytes(reader.text()?),
            CORRELATION_DATA | AUTHENTICATION_DATA => Value::Bytes(reader.binary()?),
            USER_PROPERTY => Value::Pair(reader.text()?, reader.text()?),
            _ => return Err(Malformed::UnknownProperty(id)),
        };
        Ok(Self { id, value, encoded: &start[..start.len() - reader.0.len()] })
    }
}

/// A packet's properties, without their length. Should they be malformed, they seem to end at the fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PropertyList<'a>(pub &'a [u8]);

impl<'a> PropertyList<'a> {
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Property<'a>> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || if reader.0.is_empty() { None } else { Property::read(&mut reader).ok() })
    }

    #[inline]
    pub fn get(self, id: u8) -> Option<Value<'a>> {
        self.iter().find(|property| property.id == id).map(|property| property.value)
    }

    #[inline]
    pub fn number(self, id: u8) -> Option<u32> {
        if let Value::Number(number) = self.get(id)? { Some(number) } else { None }
    }

    pub fn bytes(self, id: u8) -> Option<&'a [u8]> {
        if let Value::Bytes(bytes) = self.get(id)? { Some(bytes) } else { None }
    }
}

/// A number is cut to the size of its property.
pub fn put(out: &mut Vec<u8>, id: u8, value: Value<'_>) {
    out.push(id);
    match (id, value) {
        (
            PAYLOAD_FORMAT | REQUEST_PROBLEM_INFORMATION | REQUEST_RESPONSE_INFORMATION,
            Value::Number(number),
        ) => {
            out.push(number as u8);
        }
        (RECEIVE_MAXIMUM | TOPIC_ALIAS_MAXIMUM | TOPIC_ALIAS, Value::Number(number)) => {
            out.extend_from_slice(&(number as u16).to_be_bytes());
        }
        (SUBSCRIPTION_ID, Value::Number(number)) => put_varint(out, number as usize),
        (_, Value::Number(number)) => out.extend_from_slice(&number.to_be_bytes()),
        (_, Value::Bytes(bytes)) => put_binary(out, bytes),
        (_, Value::Pair(name, value)) => {
            put_binary(out, name);
            put_binary(out, value);
        }
    }
}

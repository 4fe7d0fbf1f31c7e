//! The values that filters compare, and the fields of a message that they come from.

use std::cmp::Ordering;

use leveret_convert::amqp10::{Sections, Value};

/// The fields of the section `properties`, in their order.
const PROPERTY_NAMES: [&str; 13] = [
    "message-id",
    "user-id",
    "to",
    "subject",
    "reply-to",
    "correlation-id",
    "content-type",
    "content-encoding",
    "absolute-expiry-time",
    "creation-time",
    "group-id",
    "group-sequence",
    "reply-to-group-id",
];
const DEFAULT_PRIORITY: u8 = 4;

#[derive(Debug)]
pub(super) enum Field {
    Priority,
    /// Its place in the list.
    Property(usize),
    Application(Box<[u8]>),
}

impl Field {
    pub fn property(name: &[u8]) -> Option<Self> {
        PROPERTY_NAMES.iter().position(|known| known.as_bytes() == name).map(Self::Property)
    }

    /// `None` if the message lacks it, or it is not of a simple type.
    pub fn get<'a>(&self, message: &Sections<'a>) -> Option<Operand<&'a [u8]>> {
        match self {
            Self::Priority => match message.header.fields() {
                [_, Value::UByte(priority)] => Some(Operand::Integer(priority.into())),
                _ => Some(Operand::Integer(DEFAULT_PRIORITY.into())),
            },
            Self::Property(index) => Operand::of(message.properties.values().nth(*index)?),
            Self::Application(name) => Operand::of(message.application_properties.get(name)?),
        }
    }
}

/// Numbers of all widths are one, with timestamps and characters. So are strings, symbols and binaries.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operand<Bytes> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Bytes(Bytes),
    /// It compares as its bytes.
    Uuid([u8; 16]),
}

pub(super) type Literal = Operand<Box<[u8]>>;

impl<Bytes: AsRef<[u8]>> Operand<Bytes> {
    pub fn of<'a>(value: Value<'a>) -> Option<Self>
    where
        Bytes: From<&'a [u8]>,
    {
        Some(match value {
            Value::Bool(flag) => Self::Bool(flag),
            Value::UByte(number) => Self::Integer(number.into()),
            Value::UShort(number) => Self::Integer(number.into()),
            Value::UInt(number) | Value::Char(number) => Self::Integer(number.into()),
            Value::ULong(number) => Self::Integer(number.into()),
            Value::Byte(number) => Self::Integer(number.into()),
            Value::Short(number) => Self::Integer(number.into()),
            Value::Int(number) => Self::Integer(number.into()),
            Value::Long(number) | Value::Timestamp(number) => Self::Integer(number.into()),
            Value::Float(number) => Self::Float(number.into()),
            Value::Double(number) => Self::Float(number),
            Value::Uuid(bytes) => Self::Uuid(bytes),
            Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => Self::Bytes(bytes.into()),
            _ => return None,
        })
    }

    pub fn borrowed(&self) -> Operand<&[u8]> {
        match *self {
            Self::Bool(flag) => Operand::Bool(flag),
            Self::Integer(number) => Operand::Integer(number),
            Self::Float(number) => Operand::Float(number),
            Self::Bytes(ref bytes) => Operand::Bytes(bytes.as_ref()),
            Self::Uuid(bytes) => Operand::Uuid(bytes),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = *self { Some(flag) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes.as_ref()),
            Self::Uuid(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// `None` unless both are numbers or both are bytes.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(right)),
            (Self::Integer(_) | Self::Float(_), _) => self.as_float()?.partial_cmp(&other.as_float()?),
            _ => Some(self.as_bytes()?.cmp(other.as_bytes()?)),
        }
    }

    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left == right,
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }
}

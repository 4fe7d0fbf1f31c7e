//! A *composite* is a described list of fields. This has their descriptors, and the types of their fields.

use leveret_convert::amqp10::{Descriptor, List, Map, Value, Writer};

use crate::fault::{DECODE_ERROR, Fault};

macro_rules! composites {
    ($($variant:ident = $code:literal $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Composite {
            $($variant = $code,)*
        }

        impl Composite {
            #[inline]
            fn described_by(descriptor: Descriptor<'_>) -> Option<Self> {
                match descriptor {
                    $(Descriptor::Code($code) => Some(Self::$variant),)*
                    Descriptor::Code(_) => None,
                    Descriptor::Name(name) => match name.strip_prefix(b"amqp:")?.strip_suffix(b":list")? {
                        $($name => Some(Self::$variant),)*
                        _ => None,
                    },
                }
            }
        }
    };
}

composites! {
    Open = 0x10 b"open",
    Begin = 0x11 b"begin",
    Attach = 0x12 b"attach",
    Flow = 0x13 b"flow",
    Transfer = 0x14 b"transfer",
    Disposition = 0x15 b"disposition",
    Detach = 0x16 b"detach",
    End = 0x17 b"end",
    Close = 0x18 b"close",
    Error = 0x1d b"error",
    Received = 0x23 b"received",
    Accepted = 0x24 b"accepted",
    Rejected = 0x25 b"rejected",
    Released = 0x26 b"released",
    Modified = 0x27 b"modified",
    Source = 0x28 b"source",
    Target = 0x29 b"target",
    DeleteOnClose = 0x2b b"delete-on-close",
    Coordinator = 0x30 b"coordinator",
    Declare = 0x31 b"declare",
    Discharge = 0x32 b"discharge",
    Declared = 0x33 b"declared",
    TransactionalState = 0x34 b"transactional-state",
    SaslMechanisms = 0x40 b"sasl-mechanisms",
    SaslInit = 0x41 b"sasl-init",
    SaslOutcome = 0x44 b"sasl-outcome",
}

impl Composite {
    #[inline]
    pub fn of(value: Value<'_>) -> Option<(Self, List<'_>)> {
        let Value::Described(described) = value else { return None };
        let (descriptor, Value::List(fields)) = described.split() else { return None };
        Some((Self::described_by(descriptor)?, fields))
    }

    #[inline]
    pub fn write(self, out: &mut Writer<'_>, fields: impl FnOnce(&mut Writer<'_>)) {
        out.describe(Descriptor::Code(self as u64)).fields(fields);
    }
}

/// A type that a field can have.
pub(crate) trait Field<'a>: Sized {
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! fields {
    ($($type:ty: $pattern:pat => $result:expr,)*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline]
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let $pattern = value { Some($result) } else { None }
            }
        }
    )*};
}

fields! {
    bool: Value::Bool(flag) => flag,
    u8: Value::UByte(number) => number,
    u16: Value::UShort(number) => number,
    u32: Value::UInt(number) => number,
    u64: Value::ULong(number) => number,
    &'a [u8]: Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => bytes,
    Map<'a>: Value::Map(map) => map,
}

#[inline]
pub(crate) fn optional<'a, T: Field<'a>>(value: Value<'a>, name: &str) -> Result<Option<T>, Fault> {
    if let Value::Null = value { Ok(None) } else { required(value, name).map(Some) }
}

/// For a field whose default is false, zero or empty.
#[inline]
pub(crate) fn or_default<'a, T: Field<'a> + Default>(value: Value<'a>, name: &str) -> Result<T, Fault> {
    optional(value, name).map(Option::unwrap_or_default)
}

#[inline]
pub(crate) fn required<'a, T: Field<'a>>(value: Value<'a>, name: &str) -> Result<T, Fault> {
    T::from_value(value).ok_or_else(|| bad_field(name))
}

#[cold]
pub(crate) fn bad_field(name: &str) -> Fault {
    Fault::new(DECODE_ERROR, format!("the field '{name}' is missing, or has the wrong type"))
}

/// A field that may have several symbols has one, or an array of them.
pub(crate) fn has_symbol(field: Value<'_>, wanted: &str) -> bool {
    let is_wanted = |value: Value<'_>| value.as_text() == Some(wanted.as_bytes());
    if let Value::Array(array) = field { array.values().any(is_wanted) } else { is_wanted(field) }
}

pub(crate) fn write_symbols<'a>(out: &mut Writer<'_>, symbols: impl IntoIterator<Item = &'a str>) {
    out.array(|array| symbols.into_iter().for_each(|symbol| array.symbol(symbol.as_bytes())));
}

pub(crate) fn write_nulls(out: &mut Writer<'_>, count: usize) {
    (0..count).for_each(|_| out.value(Value::Null));
}

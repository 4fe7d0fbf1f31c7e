//! `amqp:properties-filter` and `amqp:application-properties-filter`: maps from a field to what it must have.

use leveret_convert::amqp10::{Map, Sections, Value};

use super::operand::{Field, Literal};

const MAX_FIELDS: usize = 16;

#[derive(Debug)]
enum Wanted {
    Present,
    Equal(Literal),
    Prefix(Box<[u8]>),
    Suffix(Box<[u8]>),
}

impl Wanted {
    fn of(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Present,
            Value::String([b'&', b'p', b':', prefix @ ..]) => Self::Prefix(prefix.into()),
            Value::String([b'&', b's', b':', suffix @ ..]) => Self::Suffix(suffix.into()),
            Value::String([b'&', escaped @ ..]) if escaped.starts_with(b"&") => {
                Self::Equal(Literal::Bytes(escaped.into()))
            }
            Value::String([b'&', ..]) => return None,
            _ => Self::Equal(Literal::of(value)?),
        })
    }
}

#[derive(Debug)]
pub(super) struct PropertyFilter(Vec<(Field, Wanted)>);

impl PropertyFilter {
    /// For the section `properties`. Each value must have its field's type.
    pub fn of_fields(map: Map<'_>) -> Option<Self> {
        Self::of(map, |key, value| {
            let Value::Symbol(name) = key else { return None };
            let has_type = matches!(
                (name, value),
                (
                    b"message-id" | b"correlation-id",
                    Value::ULong(_) | Value::Uuid(_) | Value::Binary(_) | Value::String(_)
                ) | (b"user-id", Value::Binary(_))
                    | (
                        b"to" | b"subject" | b"reply-to" | b"group-id" | b"reply-to-group-id",
                        Value::String(_)
                    )
                    | (b"content-type" | b"content-encoding", Value::Symbol(_))
                    | (b"absolute-expiry-time" | b"creation-time", Value::Timestamp(_))
                    | (b"group-sequence", Value::UInt(_))
            );
            Field::property(name).filter(|_| has_type)
        })
    }

    pub fn of_application(map: Map<'_>) -> Option<Self> {
        Self::of(map, |key, _| {
            if let Value::String(name) = key { Some(Field::Application(name.into())) } else { None }
        })
    }

    fn of(map: Map<'_>, field: impl Fn(Value<'_>, Value<'_>) -> Option<Field>) -> Option<Self> {
        let pairs = map.pairs().take(MAX_FIELDS + 1);
        let fields: Vec<_> =
            pairs.map(|(key, value)| field(key, value).zip(Wanted::of(value))).collect::<Option<_>>()?;
        (1..=MAX_FIELDS).contains(&fields.len()).then_some(Self(fields))
    }

    pub fn field_count(&self) -> usize {
        self.0.len()
    }

    pub fn matches(&self, message: &Sections<'_>) -> bool {
        self.0.iter().all(|(field, wanted)| {
            field.get(message).is_some_and(|found| match wanted {
                Wanted::Present => true,
                Wanted::Equal(literal) => found.equals(&literal.borrowed()),
                Wanted::Prefix(prefix) => found.as_bytes().is_some_and(|it| it.starts_with(prefix)),
                Wanted::Suffix(suffix) => found.as_bytes().is_some_and(|it| it.ends_with(suffix)),
            })
        })
    }
}

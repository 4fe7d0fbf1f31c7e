//! The value of `x-group-by`: where a queue finds each message's group. Checkpoints store it.

use std::borrow::Cow;

use leveret_model::{Envelope, Name, Value};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum GroupBy {
    #[n(0)]
    RoutingKey,
    #[n(1)]
    Header(#[n(0)] Name),
}

impl GroupBy {
    pub fn parse(value: Value<'_>) -> Option<Self> {
        match value.as_text()? {
            b"routing-key" => Some(Self::RoutingKey),
            text => text
                .strip_prefix(b"header:")
                .filter(|name| !name.is_empty())
                .map(|it| Self::Header(it.into())),
        }
    }

    /// `None` for a message of no group.
    #[inline]
    pub fn key<'a>(&self, envelope: &Envelope<'a>) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::RoutingKey => (!envelope.routing_key.is_empty()).then(|| envelope.routing_key.into()),
            Self::Header(name) => envelope.header_as_key(name),
        }
    }
}

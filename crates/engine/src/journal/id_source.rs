//! Where a queue finds the id by which its ledger and its receipts name a message.

use std::borrow::Cow;

use leveret_model::{Envelope, Name};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct IdSource {
    /// `x-ledger-header`, which comes before the `message_id` property.
    #[n(0)]
    pub ledger_header: Option<Name>,
    /// The header with the deduplication key, for a message that has nothing else.
    #[n(1)]
    pub key_header: Option<Name>,
}

impl IdSource {
    /// An id is at most as long as the property can be.
    #[inline]
    pub fn of<'a>(&self, message: &Envelope<'a>) -> Option<Cow<'a, [u8]>> {
        let header = |name: &Option<Name>| {
            message.header_as_key(name.as_ref()?).filter(|id| id.len() <= u8::MAX.into())
        };
        header(&self.ledger_header)
            .or_else(|| message.message_id().map(Cow::from))
            .or_else(|| header(&self.key_header))
    }
}

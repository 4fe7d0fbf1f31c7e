//! Where a deduplicating queue finds a message's key, and for how long it keeps that.

use std::borrow::Cow;

use leveret_model::{Envelope, Name, Table, Value};

use crate::catalog::arguments::duration;
use crate::catalog::arguments::queue::{
    DEDUPLICATION_HEADER, DEDUPLICATION_PLUGIN_SWITCH, DEDUPLICATION_PLUGIN_WINDOW, DEDUPLICATION_WINDOW,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Deduplication {
    /// Without one, the key is the `message_id`.
    pub header: Option<Name>,
    pub window_ms: u64,
}

impl Deduplication {
    pub(super) fn new(arguments: Table<'_>) -> Option<Self> {
        let ms = |name| arguments.get(name).and_then(duration::milliseconds);
        let (mut header, mut window_ms) =
            (arguments.get(DEDUPLICATION_HEADER).and_then(Value::as_text), ms(DEDUPLICATION_WINDOW));
        if arguments.get(DEDUPLICATION_PLUGIN_SWITCH) == Some(Value::Bool(true)) {
            (header, window_ms) = (
                header.or(Some(DEDUPLICATION_HEADER.as_bytes())),
                window_ms.or(ms(DEDUPLICATION_PLUGIN_WINDOW)),
            );
        }
        (header.is_some() || window_ms.is_some())
            .then(|| Self { header: header.map(Name::from), window_ms: window_ms.unwrap_or(0) })
    }

    #[inline]
    pub fn key_in<'a>(&self, envelope: &Envelope<'a>) -> Option<Cow<'a, [u8]>> {
        match &self.header {
            Some(name) => envelope.header_as_key(name),
            None => envelope.message_id().map(Cow::from),
        }
    }
}

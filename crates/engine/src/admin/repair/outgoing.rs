//! A message as a repair sends it on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use leveret_model::{
    ArrayBuf, DEATH_TRAIL, Edit, Envelope, Error, Format, MORE_KEYS, NSERVICEBUS_QUEUE, Properties, Publish,
    RECEIPT_REQUEST, RECEIPT_TO, REPAIRED, SPRING_EXCHANGE, STAMP_HEADER, STAMPS, Table, TableBuf,
    Undelivered, Value, WAITING_RETRY, parse_expiration,
};

use crate::enqueue::{death, firehose};
use crate::queue::failures;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

/// How the headers begin that Spring, MassTransit and NServiceBus add to a message that they give up, and those in
/// which they count its attempts.
const ERROR_HEADERS: [&str; 12] = [
    "x-exception-message",
    "x-exception-stacktrace",
    SPRING_EXCHANGE,
    SPRING_ROUTING_KEY,
    "MT-Fault-",
    "MT-Reason",
    "MT-Redelivery-Count",
    NSERVICEBUS_QUEUE,
    "NServiceBus.ExceptionInfo.",
    "NServiceBus.TimeOfFailure",
    "NServiceBus.Retries",
    "NServiceBus.FLRetries",
];
pub(super) const SPRING_ROUTING_KEY: &str = "x-original-routingKey";
const MAX_AUDITED_CHANGES: usize = 100;

pub(super) struct Outgoing<'a> {
    /// Without its properties and its annotations.
    rest: Envelope<'a>,
    properties: Cow<'a, [u8]>,
    annotations: TableBuf,
}

fn without_headers<'a>(message: &Envelope<'a>, is_dropped: impl Fn(&[u8]) -> bool) -> Cow<'a, [u8]> {
    if !message.headers().entries().any(|header| is_dropped(header.name)) {
        return message.properties.into();
    }
    let kept: TableBuf = message.headers().entries().filter(|header| !is_dropped(header.name)).collect();
    let headers = Some(kept.as_table()).filter(|headers| !headers.is_empty());
    Properties { headers, ..Properties::trusted(message.properties) }.encode().into()
}

fn without_annotations(annotations: &TableBuf, names: &[&str]) -> TableBuf {
    annotations
        .as_table()
        .entries()
        .filter(|it| names.iter().all(|name| name.as_bytes() != it.name))
        .collect()
}

impl<'a> Outgoing<'a> {
    /// As it is, with its history. Its time to live begins again.
    pub fn moved(kept: &Envelope<'a>) -> Self {
        let (mut annotations, mut ttl_ms) =
            (without_annotations(&Undelivered::removed_from(kept), &[REPAIRED]), kept.ttl_ms);
        if Undelivered::of(kept).is_some() {
            ttl_ms = Properties::trusted(kept.properties).expiration.and_then(|it| parse_expiration(it).ok());
        }
        // It goes on by an operator's doing, so a later death that brings it back to a queue is no circle.
        if kept.array_annotation(DEATH_TRAIL).is_some() {
            annotations = without_annotations(&annotations, &[DEATH_TRAIL])
                .with(DEATH_TRAIL, ArrayBuf::default().as_value());
        }
        Self {
            rest: Envelope { ttl_ms, copies_log2: 0, ..*kept },
            properties: kept.properties.into(),
            annotations,
        }
    }

    /// As `moved`, but a message of its own. The receipt, and the place of a retry, stay with the original.
    pub fn copied(kept: &Envelope<'a>) -> Self {
        let moved = Self::moved(kept);
        Self {
            rest: Envelope { owes_receipt: false, is_receipt: false, is_stamped: false, ..moved.rest },
            properties: without_headers(kept, |name| name == STAMP_HEADER.as_bytes()),
            annotations: without_annotations(&moved.annotations, &[STAMPS, WAITING_RETRY, RECEIPT_REQUEST]),
        }
    }

    /// As it was before it died in the queue `home`, since consumers count its history as failures. Any error
    /// headers are from an earlier queue, and tell it from that of another.
    pub fn before_death(kept: &Envelope<'a>, home: &[u8]) -> Self {
        let mut annotations = kept.lasting_annotations();
        failures::note_deaths(kept, home, &mut annotations);
        Self { properties: without_headers(kept, death::is_history), annotations, ..Self::moved(kept) }
    }

    /// As `before_death`, and without what a framework has added when it gave the message up.
    pub fn before_failure(kept: &Envelope<'a>, home: &[u8]) -> Self {
        let is_history = |name: &[u8]| {
            death::is_history(name) || ERROR_HEADERS.iter().any(|it| name.starts_with(it.as_bytes()))
        };
        Self { properties: without_headers(kept, is_history), ..Self::before_death(kept, home) }
    }

    #[must_use]
    pub fn addressed(mut self, exchange: &'a [u8], routing_key: &'a [u8]) -> Self {
        (self.rest.exchange, self.rest.routing_key) = (exchange, routing_key);
        self
    }

    /// For an exchange that the operator has chosen. The keys in `CC` were meant for another.
    #[must_use]
    pub fn published_to(mut self, exchange: &'a [u8], routing_key: Option<&'a [u8]>) -> Self {
        self.annotations = without_annotations(&self.annotations, &[MORE_KEYS]);
        let routing_key = routing_key.unwrap_or(self.rest.routing_key);
        self.addressed(exchange, routing_key)
    }

    /// Says how it has come, for the ledger of its new queue.
    pub fn note_repair(&mut self, action: &str, from: &str) {
        let repair = TableBuf::of([("action", Value::text(action)), ("from", Value::text(from))]);
        self.annotations.push(REPAIRED, Value::Table(repair.as_table()));
    }

    pub fn envelope(&self) -> Envelope<'_> {
        Envelope { properties: &self.properties, annotations: self.annotations.as_table(), ..self.rest }
    }
}

/// The message with the changes, if a publish by the caller could have made it so.
pub(super) fn edited<'a>(
    state: &State,
    cx: &Context,
    caller: &Caller,
    kept: &Envelope<'a>,
    Edit { properties, body }: &'a Edit,
) -> Result<Envelope<'a>, Error> {
    let body = body.as_deref().unwrap_or(kept.body);
    let parsed = cx.settings.check_message(kept.routing_key, properties, body)?;
    caller.permit_as_operator(&state.catalog, parsed.user_id)?;
    let Envelope { ttl_ms, priority, persistent, .. } = Publish::new(b"", b"", properties, body).envelope;
    let persistent = persistent || kept.persistent;
    // The native part would give some consumers the message as it was before.
    let (format, native) = (Format::Amqp091, &[][..]);
    let edited = Envelope {
        format,
        native,
        properties,
        body,
        body_owner: None,
        ttl_ms,
        priority,
        persistent,
        ..*kept
    };
    match [RECEIPT_TO, STAMP_HEADER]
        .iter()
        .find(|name| edited.headers().get(name) != kept.headers().get(name))
    {
        Some(name) => Err(Error::invalid(format!("the header {name} cannot be edited"))),
        None => Ok(edited),
    }
}

/// What the audit trail says of a message before and after an edit. It has no body and no header's value.
pub(super) fn describe_edit(kept: &Envelope<'_>, edited: &Envelope<'_>) -> (TableBuf, TableBuf) {
    let describe = |message: &Envelope<'_>| {
        TableBuf::of_present([
            ("message_id", message.message_id().map(Value::Text)),
            ("body_bytes", Some(Value::Integer(message.body.len() as i64))),
        ])
    };
    let [old, new] =
        [kept, edited].map(|message| firehose::as_table(Properties::trusted(message.properties)));
    let body = (kept.body != edited.body).then_some(&b"body"[..]);
    let properties = differences(old.as_table(), new.as_table()).filter(|name| *name != b"headers");
    let names = body.into_iter().chain(properties).chain(differences(kept.headers(), edited.headers()));
    let changed: ArrayBuf = names.take(MAX_AUDITED_CHANGES).map(Value::Text).collect();
    (describe(kept), describe(edited).with("changed", changed.as_value()))
}

/// The names of the entries that only one table has, or that have another value in the other.
fn differences<'a>(old: Table<'a>, new: Table<'a>) -> impl Iterator<Item = &'a [u8]> {
    let mut earlier: BTreeMap<_, _> = old.entries().map(|entry| (entry.name, entry.value)).collect();
    let changed: Vec<_> =
        new.entries().filter(|it| earlier.remove(it.name) != Some(it.value)).map(|it| it.name).collect();
    changed.into_iter().chain(earlier.into_keys())
}

//! A dead letter's history: writing it as an annotation, and reading from it where the message came from.

use std::borrow::Cow;

use leveret_model::{
    ArrayBuf, CC, DEATH_ATTEMPTS, DEATH_HISTORY, DEATH_TRAIL, DEATHS, DeathReason, EARLIER_FAILURES,
    Envelope, FAILED_SEQUENCES, FIRST_SEQUENCE, MORE_KEYS, MessageId, Properties, Table, TableBuf, Time,
    UNTRUSTED_DEATH, Value,
};

use crate::queue::failures;

const FIRST_DEATH: &str = "x-first-death-";
const LAST_DEATH: &str = "x-last-death-";
const TABLE_LENGTH_BYTES: usize = 4;

pub(crate) fn is_history(header: &[u8]) -> bool {
    header == DEATHS.as_bytes()
        || [FIRST_DEATH, LAST_DEATH].iter().any(|prefix| header.starts_with(prefix.as_bytes()))
}

pub(crate) fn latest_death<'a>(dead_letter: &Envelope<'a>) -> Option<Table<'a>> {
    dead_letter.header(DEATHS)?.as_array()?.values().next()?.as_table()
}

/// The queue in which a message's header says that it has just died, unless it only expired there.
pub(crate) fn failed_in<'a>(dead_letter: &Envelope<'a>) -> Option<&'a [u8]> {
    failures::failed_queue(latest_death(dead_letter)?)
}

/// One death of one message.
pub(crate) struct Death<'a> {
    pub message: Envelope<'a>,
    /// The headers that consumers have added in this queue.
    pub added: Table<'a>,
    pub id: MessageId,
    pub queue: &'a [u8],
    pub reason: DeathReason,
    pub time: Time,
    /// If the queue counts them.
    pub attempts: Option<u32>,
}

impl Death<'_> {
    /// Makes the dead letter for this exchange. Without a `routing_key`, it keeps the message's keys.
    pub fn with_dead_letter<T>(
        &self,
        exchange: &[u8],
        routing_key: Option<&[u8]>,
        max_bytes: usize,
        send: impl FnOnce(&Envelope<'_>) -> T,
    ) -> T {
        let keeps_keys = routing_key.is_none();
        let (properties, mut annotations) = (self.properties(keeps_keys), self.annotations(keeps_keys));
        let lacks_table = Properties::trusted(&properties).headers.is_none();
        let used_bytes = properties.len() + if lacks_table { TABLE_LENGTH_BYTES } else { 0 };
        if let Some(history) = self.history_within(max_bytes.saturating_sub(used_bytes)) {
            annotations.push(DEATH_HISTORY, Value::Table(history.as_table()));
        }
        send(&Envelope {
            exchange,
            routing_key: routing_key.unwrap_or(self.message.routing_key),
            properties: &properties,
            annotations: annotations.as_table(),
            ttl_ms: None,
            copies_log2: if self.is_automatic() { self.message.copies_log2 } else { 0 },
            ..self.message
        })
    }

    /// Whether no consumer has caused it.
    pub fn is_automatic(&self) -> bool {
        matches!(self.reason, DeathReason::Expired | DeathReason::MaxLength)
    }

    /// Whether the dead letter would circle, were it sent to this queue.
    pub fn has_left(&self, queue: &[u8]) -> bool {
        self.is_automatic()
            && self.message.array_annotation(DEATH_TRAIL).unwrap_or_default().texts().any(|it| it == queue)
    }

    /// What the broker has written before. A publisher's own `x-death` is no history.
    fn earlier(&self, header: &str) -> Option<Value<'_>> {
        self.message.array_annotation(DEATH_TRAIL).and_then(|_| self.message.header(header))
    }

    /// The entries of `x-death`, latest first. There is one for each queue and reason.
    fn entries(&self) -> Vec<TableBuf> {
        let (queue, reason) = (Value::Text(self.queue), Value::text(self.reason.name()));
        let earlier = self.earlier(DEATHS).and_then(Value::as_array).unwrap_or_default();
        let (same, others): (Vec<_>, Vec<_>) = (earlier.values().filter_map(Value::as_table))
            .partition(|death| death.get("queue") == Some(queue) && death.get("reason") == Some(reason));
        let latest = match same.first() {
            Some(death) => {
                let count = death.get("count").and_then(Value::as_integer).unwrap_or(0).saturating_add(1);
                let unchanged = death.entries().filter(|entry| entry.name != b"count");
                unchanged.collect::<TableBuf>().with("count", Value::Integer(count))
            }
            None => self.first_entry(),
        };
        std::iter::once(latest).chain(others.into_iter().map(Table::to_buf)).collect()
    }

    fn first_entry(&self) -> TableBuf {
        let copies = self.message.headers().get(CC).and_then(Value::as_array).unwrap_or_default();
        let keys: ArrayBuf =
            std::iter::once(self.message.routing_key).chain(copies.texts()).map(Value::Text).collect();
        let mut entry = TableBuf::default()
            .with("count", Value::Integer(1))
            .with("reason", Value::text(self.reason.name()))
            .with("queue", Value::Text(self.queue))
            .with("time", Value::Timestamp(self.time.0 / 1000))
            .with("exchange", Value::Text(self.message.exchange))
            .with("routing-keys", keys.as_value());
        if let Some(expiration) = Properties::trusted(self.message.properties).expiration {
            entry.push("original-expiration", Value::Text(expiration));
        }
        entry
    }

    /// Those that consumers have added, here and before earlier deaths, unless they are too long.
    fn added_headers(&self, max_bytes: usize) -> TableBuf {
        let earlier = self.message.death_headers().entries();
        let kept = earlier.filter(|it| !is_history(it.name) && self.added.entry(it.name).is_none());
        let all: TableBuf = kept.chain(self.added.entries()).collect();
        if all.as_table().as_bytes().len() <= max_bytes { all } else { TableBuf::default() }
    }

    /// `added_headers`, and those with the first death, the last, and all of them. It leaves out the oldest deaths until they fit.
    fn history_within(&self, max_bytes: usize) -> Option<TableBuf> {
        let (mut summaries, entries) = (self.added_headers(max_bytes / 2), self.entries());
        let reason = self.reason.name().as_bytes();
        for (part, latest) in [("queue", self.queue), ("reason", reason), ("exchange", self.message.exchange)]
        {
            let first = format!("{FIRST_DEATH}{part}");
            summaries.push(&first, self.earlier(&first).unwrap_or(Value::Text(latest)));
            summaries.push(format!("{LAST_DEATH}{part}"), Value::Text(latest));
        }
        let mut candidates = (1..=entries.len()).rev().map(|kept| {
            let deaths: ArrayBuf =
                entries[..kept].iter().map(|death| Value::Table(death.as_table())).collect();
            summaries.clone().with(DEATHS, deaths.as_value())
        });
        candidates.find(|headers| headers.as_table().as_bytes().len() <= max_bytes)
    }

    /// The publisher's bytes, unless they have something that does not hold for the dead letter.
    fn properties(&self, keeps_keys: bool) -> Cow<'_, [u8]> {
        let is_void = |name: &[u8]| {
            is_history(name) || (name == CC.as_bytes() && !keeps_keys) || self.added.entry(name).is_some()
        };
        let (original, headers) = (Properties::trusted(self.message.properties), self.message.headers());
        if original.expiration.is_none() && !headers.entries().any(|entry| is_void(entry.name)) {
            return self.message.properties.into();
        }
        let kept: TableBuf = headers.entries().filter(|entry| !is_void(entry.name)).collect();
        let headers = Some(kept.as_table()).filter(|headers| !headers.is_empty());
        Properties { expiration: None, headers, ..original }.encode().into()
    }

    /// A dead letter may not come back to a queue on its trail, or it would circle with no consumer's doing.
    fn annotations(&self, keeps_keys: bool) -> TableBuf {
        let mut trail = ArrayBuf::default();
        if self.is_automatic() {
            trail = self.message.array_annotation(DEATH_TRAIL).unwrap_or_default().values().collect();
            trail.push(Value::Text(self.queue));
        }
        let mut annotations = self.message.lasting_annotations().with(DEATH_TRAIL, trail.as_value());
        if let Some(keys) = self.message.array_annotation(MORE_KEYS).filter(|_| keeps_keys) {
            annotations.push(MORE_KEYS, Value::Array(keys));
        }
        self.note_failures(&mut annotations);
        if let Some(attempts) = self.attempts {
            annotations.push(DEATH_ATTEMPTS, Value::Integer(attempts.into()));
        }
        annotations
    }

    /// What deduplication needs to know of the dead letter's past.
    fn note_failures(&self, annotations: &mut TableBuf) {
        let (earlier, sequence) =
            (self.message.annotations, Value::Integer(self.id.sequence().cast_signed()));
        let carry_over = |name, annotations: &mut TableBuf| {
            earlier.get(name).into_iter().for_each(|it| annotations.push(name, it))
        };
        let is_first_death = self.message.array_annotation(DEATH_TRAIL).is_none();
        if self.reason != DeathReason::Expired {
            let failed = earlier.get(FAILED_SEQUENCES).and_then(Value::as_table).unwrap_or_default();
            let others = failed.entries().filter(|it| it.name != self.queue).take(failures::MAX_DEATHS - 1);
            let mut table = TableBuf::default().with(self.queue, sequence);
            others.for_each(|it| table.push(it.name, it.value));
            annotations.push(FAILED_SEQUENCES, Value::Table(table.as_table()));
        } else if is_first_death {
            annotations.push(FIRST_SEQUENCE, sequence);
        } else {
            carry_over(FIRST_SEQUENCE, annotations);
            carry_over(FAILED_SEQUENCES, annotations);
        }
        if is_first_death {
            failures::note_deaths(&self.message, self.queue, annotations);
        } else {
            carry_over(EARLIER_FAILURES, annotations);
        }
    }
}

/// The entries of `x-death`, latest first, unless they are from a publisher who could not have reached their queues.
pub(crate) fn trusted_deaths<'a>(dead_letter: &Envelope<'a>) -> impl Iterator<Item = Table<'a>> + use<'a> {
    let deaths =
        dead_letter.header(DEATHS).filter(|_| dead_letter.annotations.get(UNTRUSTED_DEATH).is_none());
    deaths.and_then(Value::as_array).unwrap_or_default().values().map_while(Value::as_table)
}

/// The queue that the message has last died in.
pub(crate) fn last_queue<'a>(dead_letter: &Envelope<'a>) -> Option<&'a [u8]> {
    trusted_deaths(dead_letter).next()?.get("queue")?.as_text().filter(|name| name.len() <= u8::MAX.into())
}

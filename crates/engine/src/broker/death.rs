//! A dead letter's history in `x-death`: writing it, and reading from it where the message came from.

use leveret_amqp091::{ArrayBuf, Properties, Table, TableBuf, Value, frame};

use super::publish::CC;
use crate::failures;
use crate::fate::DeathReason;
use crate::ids::{MessageId, Time};
use crate::message::{
    DEATH_ATTEMPTS, DEATH_TRAIL, DEATHS, EARLIER_FAILURES, Envelope, FAILED_SEQUENCES, FIRST_SEQUENCE,
    MORE_KEYS, UNTRUSTED_DEATH,
};

const FIRST_DEATH: &str = "x-first-death-";
const LAST_DEATH: &str = "x-last-death-";

fn is_history(header: &[u8]) -> bool {
    header == DEATHS.as_bytes()
        || [FIRST_DEATH, LAST_DEATH].iter().any(|prefix| header.starts_with(prefix.as_bytes()))
}

fn without_history(properties: Properties<'_>) -> Vec<u8> {
    let entries = properties.headers.unwrap_or_default().entries();
    let headers: TableBuf = entries.filter(|entry| !is_history(entry.name)).collect();
    let headers = Some(headers.as_table()).filter(|headers| !headers.is_empty());
    Properties { headers, ..properties }.encode()
}

fn latest_death<'a>(letter: &Envelope<'a>) -> Option<Table<'a>> {
    letter.headers().get(DEATHS)?.as_array()?.values().next()?.as_table()
}

/// The queue in which a message's header says that it has just died, unless it only expired there.
pub(super) fn failed_in<'a>(letter: &Envelope<'a>) -> Option<&'a [u8]> {
    failures::failed_queue(latest_death(letter)?)
}

/// One death of one message.
pub(super) struct Death<'a> {
    pub message: Envelope<'a>,
    pub id: MessageId,
    pub queue: &'a [u8],
    pub reason: DeathReason,
    pub time: Time,
    /// If the queue counts them.
    pub attempts: Option<u32>,
}

impl Death<'_> {
    /// Makes the letter for this exchange. Without a `routing_key`, it keeps the message's keys.
    pub fn with_letter<T>(
        &self,
        exchange: &[u8],
        routing_key: Option<&[u8]>,
        frame_max: u32,
        send: impl FnOnce(&Envelope<'_>) -> T,
    ) -> T {
        let keeps_keys = routing_key.is_none();
        let (properties, notes) = (self.properties(keeps_keys, frame_max), self.notes(keeps_keys));
        send(&Envelope {
            exchange,
            routing_key: routing_key.unwrap_or(self.message.routing_key),
            properties: &properties,
            notes: notes.as_table(),
            ttl_ms: None,
            copies_log2: if self.is_automatic() { self.message.copies_log2 } else { 0 },
            ..self.message
        })
    }

    /// Whether no consumer has caused it.
    pub fn is_automatic(&self) -> bool {
        matches!(self.reason, DeathReason::Expired | DeathReason::MaxLength)
    }

    /// Whether the letter would circle, were it sent to this queue.
    pub fn has_left(&self, queue: &[u8]) -> bool {
        self.is_automatic()
            && self.message.note(DEATH_TRAIL).unwrap_or_default().texts().any(|it| it == queue)
    }
    /// What the broker has written before. A publisher's own `x-death` is no history.
    fn earlier_headers(&self) -> Table<'_> {
        if self.message.note(DEATH_TRAIL).is_some() { self.message.headers() } else { Table::default() }
    }

    /// The entries of `x-death`, latest first. There is one for each queue and reason.
    fn history(&self) -> Vec<TableBuf> {
        let (queue, reason) = (Value::Text(self.queue), Value::text(self.reason.name()));
        let earlier = self.earlier_headers().get(DEATHS).and_then(Value::as_array).unwrap_or_default();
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

    /// The publisher's headers, and the summaries of the first and the last death.
    fn headers_beside_history(&self, keeps_keys: bool) -> TableBuf {
        let is_replaced = |name: &[u8]| is_history(name) || (name == CC.as_bytes() && !keeps_keys);
        let mut headers: TableBuf =
            self.message.headers().entries().filter(|entry| !is_replaced(entry.name)).collect();
        let reason = self.reason.name().as_bytes();
        for (part, latest) in [("queue", self.queue), ("reason", reason), ("exchange", self.message.exchange)]
        {
            let first = format!("{FIRST_DEATH}{part}");
            headers.push(&first, self.earlier_headers().get(&first).unwrap_or(Value::Text(latest)));
            headers.push(format!("{LAST_DEATH}{part}"), Value::Text(latest));
        }
        headers
    }

    /// Leaves out the oldest deaths, and in the end all, until the header frame fits.
    fn properties(&self, keeps_keys: bool, frame_max: u32) -> Vec<u8> {
        let original = Properties { expiration: None, ..Properties::trusted(self.message.properties) };
        let (headers, history) = (self.headers_beside_history(keeps_keys), self.history());
        let candidates = (1..=history.len()).rev().map(|kept| {
            let deaths: ArrayBuf =
                history[..kept].iter().map(|death| Value::Table(death.as_table())).collect();
            let headers = headers.clone().with(DEATHS, deaths.as_value());
            Properties { headers: Some(headers.as_table()), ..original }.encode()
        });
        let mut fitting =
            candidates.filter(|bytes| bytes.len() + frame::CONTENT_HEADER_OVERHEAD <= frame_max as usize);
        fitting.next().unwrap_or_else(|| without_history(original))
    }

    /// A letter may not come back to a queue on its trail, or it would circle with no consumer's doing.
    fn notes(&self, keeps_keys: bool) -> TableBuf {
        let mut trail = ArrayBuf::default();
        if self.is_automatic() {
            trail = self.message.note(DEATH_TRAIL).unwrap_or_default().values().collect();
            trail.push(Value::Text(self.queue));
        }
        let mut notes = self.message.lasting_notes().with(DEATH_TRAIL, trail.as_value());
        if let Some(keys) = self.message.note(MORE_KEYS).filter(|_| keeps_keys) {
            notes.push(MORE_KEYS, Value::Array(keys));
        }
        self.note_failures(&mut notes);
        if let Some(attempts) = self.attempts {
            notes.push(DEATH_ATTEMPTS, Value::Integer(attempts.into()));
        }
        notes
    }

    /// What deduplication needs to know of the letter's past.
    fn note_failures(&self, notes: &mut TableBuf) {
        let (earlier, sequence) = (self.message.notes, Value::Integer(self.id.sequence().cast_signed()));
        let carry_over =
            |name, notes: &mut TableBuf| earlier.get(name).into_iter().for_each(|it| notes.push(name, it));
        let is_first_death = self.message.note(DEATH_TRAIL).is_none();
        if self.reason != DeathReason::Expired {
            let failed = earlier.get(FAILED_SEQUENCES).and_then(Value::as_table).unwrap_or_default();
            let others = failed.entries().filter(|it| it.name != self.queue).take(failures::MAX_DEATHS - 1);
            let mut table = TableBuf::default().with(self.queue, sequence);
            others.for_each(|it| table.push(it.name, it.value));
            notes.push(FAILED_SEQUENCES, Value::Table(table.as_table()));
        } else if is_first_death {
            notes.push(FIRST_SEQUENCE, sequence);
        } else {
            carry_over(FIRST_SEQUENCE, notes);
            carry_over(FAILED_SEQUENCES, notes);
        }
        if is_first_death {
            failures::note_deaths(&self.message, self.queue, notes);
        } else {
            carry_over(EARLIER_FAILURES, notes);
        }
    }
}

/// A dead letter as it was before its latest death.
pub(super) struct Origin<'a> {
    pub queue: &'a [u8],
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// Without any history, since consumers count the deaths in it as failures.
    pub properties: Vec<u8>,
}

impl<'a> Origin<'a> {
    fn trusted_death(letter: &Envelope<'a>) -> Option<Table<'a>> {
        latest_death(letter).filter(|_| letter.notes.get(UNTRUSTED_DEATH).is_none())
    }

    pub fn queue_of(letter: &Envelope<'a>) -> Option<&'a [u8]> {
        Self::trusted_death(letter)?.get("queue")?.as_text().filter(|name| name.len() <= u8::MAX.into())
    }

    pub fn of(letter: &Envelope<'a>) -> Option<Self> {
        let latest = Self::trusted_death(letter)?;
        let is_short = |name: &&[u8]| name.len() <= u8::MAX.into();
        let name = |field| latest.get(field).and_then(Value::as_text).filter(is_short);
        let routing_key =
            latest.get("routing-keys").and_then(|keys| keys.as_array()?.texts().next()).filter(is_short);
        Some(Self {
            queue: Self::queue_of(letter)?,
            exchange: name("exchange").unwrap_or(letter.exchange),
            routing_key: routing_key.unwrap_or(letter.routing_key),
            properties: without_history(Properties::trusted(letter.properties)),
        })
    }
}

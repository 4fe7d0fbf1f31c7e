//! Storing one queue's messages in Leveret, each batch with its position.

use std::time::Duration;

use leveret_model::{MAX_MIGRATED_AT_ONCE, MigrationBatch, MigrationStep};

use super::context::{Context, Transfer};
use super::message::Taken;
use super::position::Position;
use crate::error::{Error, LENGTH_LIMIT_STATUS};
use crate::leveret::QueueMigration;
use crate::output::{note, say};

/// With a position, it fits the smallest request that Leveret takes.
pub(super) const BATCH_BYTES: usize = 640 << 10;
/// What CBOR adds to a message, at most.
const OVERHEAD_BYTES: usize = 32;
/// How much of one queue is in flight.
pub(super) const READING_BYTES: u64 = 8 << 20;
const FIRST_READING: usize = 32;
/// It leaves room for the reading after an interrupted one to be larger.
const LARGEST_READING: usize = MAX_MIGRATED_AT_ONCE - 96;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How many messages to read next. It grows from a few, since their sizes are not known beforehand.
pub(super) struct ReadingSize(usize);

impl Default for ReadingSize {
    fn default() -> Self {
        Self(FIRST_READING)
    }
}

impl ReadingSize {
    pub fn get(&self, transfer: &Transfer) -> usize {
        let listed = transfer.listed.borrow();
        self.0.min(Self::fitting(listed.messages(), listed.bytes()))
    }

    pub fn adapt(&mut self, count: usize, bytes: usize) {
        if count > 0 {
            self.0 = (self.0.max(count * 4)).min(Self::fitting(count as u64, bytes as u64));
        }
    }

    fn fitting(count: u64, bytes: u64) -> usize {
        let average = bytes.checked_div(count).unwrap_or(0).max(1);
        ((READING_BYTES / average) as usize).clamp(1, LARGEST_READING)
    }
}

/// Why Leveret does not take the next message.
pub(super) enum Refusal {
    /// It needs room for a body of this size.
    Full(u64),
    Invalid(String),
}

pub(super) struct Batches<'a> {
    pub cx: &'a Context,
    transfer: &'a Transfer,
    pub position: Position,
    saved: Position,
    /// As Leveret last answered.
    pub latest: QueueMigration,
    /// Until the first turn has dealt with what an earlier run, or a broken connection, has left.
    pub is_resumed: bool,
    /// The held messages up to this sequence number are next in order, and wait for room.
    pub due_through: Option<u64>,
}

/// Tries again for as long as Leveret is away, since giving up would give back what has been read.
async fn patiently<T>(
    cx: &Context,
    transfer: &Transfer,
    call: impl AsyncFn() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut is_noted = false;
    loop {
        match call().await {
            Err(error) if error.is_temporary() && !cx.is_stopping.get() => {
                if !std::mem::replace(&mut is_noted, true) {
                    note(format!("{}: {error}. Trying again.", transfer.name));
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

impl<'a> Batches<'a> {
    pub async fn claim(cx: &Context, transfer: &Transfer) -> Result<(), Error> {
        let claim = MigrationStep::Claim { source: cx.source.as_str().into(), run: cx.run };
        transfer.moved.set(cx.leveret.take(&transfer.name, &claim).await?.moved);
        transfer.is_claimed.set(true);
        Ok(())
    }

    pub async fn load(cx: &'a Context, transfer: &'a Transfer) -> Result<Self, Error> {
        let latest = cx.leveret.migration(&transfer.name).await?;
        let position = Position::of(&latest)?;
        transfer.moved.set(latest.moved);
        Ok(Self {
            cx,
            transfer,
            saved: position.clone(),
            position,
            latest,
            is_resumed: true,
            due_through: None,
        })
    }

    pub async fn refresh(&mut self) -> Result<(), Error> {
        self.latest = self.cx.leveret.migration(&self.transfer.name).await?;
        Ok(())
    }

    pub async fn take(&mut self, step: MigrationStep) -> Result<(), Error> {
        let (cx, transfer) = (self.cx, self.transfer);
        self.latest = patiently(cx, transfer, async || cx.leveret.take(&transfer.name, &step).await).await?;
        transfer.moved.set(self.latest.moved);
        Ok(())
    }

    /// Returns whether the queue had room for them all.
    pub async fn release(&mut self, through: u64) -> Result<bool, Error> {
        self.due_through = match self.take(MigrationStep::Release(through)).await {
            Err(error) if error.is_full() => self.refresh().await.map(|()| Some(through))?,
            outcome => outcome.map(|()| None)?,
        };
        Ok(self.due_through.is_none())
    }

    pub async fn save_if_changed(&mut self) -> Result<(), Error> {
        if self.position == self.saved { Ok(()) } else { self.save(Vec::new()).await }
    }

    pub async fn save(&mut self, possible_duplicates: Vec<String>) -> Result<(), Error> {
        self.send(&[], self.position.clone(), possible_duplicates).await
    }

    async fn send(
        &mut self,
        taken: &[Taken],
        position: Position,
        descriptions: Vec<String>,
    ) -> Result<(), Error> {
        let batch = MigrationBatch {
            run: self.cx.run,
            number: self.latest.batch + 1,
            messages: taken.iter().map(|it| it.message.clone()).collect(),
            position: position.encode(),
            possible_duplicates: descriptions.iter().map(|it| it.as_str().into()).collect(),
        };
        self.take(MigrationStep::Store(batch)).await?;
        descriptions
            .iter()
            .for_each(|it| say(format!("Possibly copied twice, in {}: {it}", self.transfer.name)));
        (self.saved, self.position) = (position.clone(), position);
        Ok(())
    }

    /// Stores them in order, and takes from `pending` what has been stored. `advance` makes the position that goes with
    /// each batch.
    pub async fn store(
        &mut self,
        pending: &mut Vec<Taken>,
        advance: impl Fn(&mut Position, &[Taken]),
    ) -> Result<Option<Refusal>, Error> {
        let mut most = MAX_MIGRATED_AT_ONCE;
        while let Some(first) = pending.first() {
            let (size, max_size) = (first.message.body.len() as u64, self.cx.max_message_size.get());
            if size > max_size && !first.message.is_stream_entry {
                let cause = format!("its {size} bytes are more than Leveret's max_message_size ({max_size})");
                return Ok(Some(Refusal::Invalid(format!("the message with {}: {cause}", first.describe()))));
            }
            let mut bytes = 0;
            let fits = |it: &&Taken| {
                bytes += it.bytes() + OVERHEAD_BYTES + if it.is_doubtful { 1024 } else { 0 };
                bytes <= BATCH_BYTES
            };
            let batch = &pending[..pending.iter().take(most).take_while(fits).count().max(1)];
            let mut position = Position {
                taken: self.position.taken + batch.iter().map(|it| it.message.count()).sum::<u64>(),
                ..self.position.clone()
            };
            advance(&mut position, batch);
            let numbered = batch.iter().zip(self.position.taken + 1..).filter(|(it, _)| it.is_doubtful);
            let descriptions =
                numbered.map(|(it, number)| format!("{} (moved as number {number})", it.describe()));
            match self.send(batch, position, descriptions.collect()).await {
                Ok(()) => drop(pending.drain(..batch.len())),
                Err(error) => match error.status() {
                    // The messages before the one that is refused can still go.
                    Some(400 | LENGTH_LIMIT_STATUS | 413) if batch.len() > 1 => most = batch.len() / 2,
                    Some(LENGTH_LIMIT_STATUS) => return Ok(Some(Refusal::Full(size))),
                    Some(400 | 413) => {
                        return Ok(Some(Refusal::Invalid(format!(
                            "the message with {}: {error}",
                            first.describe()
                        ))));
                    }
                    _ => return Err(error),
                },
            }
        }
        Ok(None)
    }
}

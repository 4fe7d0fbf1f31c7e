//! One turn of a classic or quorum queue: count, note the attempt, read, store, ack.

use std::time::{Duration, Instant};

use leveret_client::Connection;
use leveret_model::{DeliveryTag, MAX_MIGRATED_AT_ONCE, QueueType};

use super::batches::{BATCH_BYTES, Batches, ReadingSize, Refusal};
use super::context::{Status, Transfer};
use super::doubts::{Doubts, Verdict};
use super::message::Taken;
use super::position::Position;
use crate::error::Error;
use crate::rabbitmq::connections::Slot;
use crate::rabbitmq::reading::{Depth, Manner, Reading, ack_through, depth};

/// A consumer that has left may only be restarting. Its backlog stays this long, unless it turns up in Leveret.
pub(crate) const CONSUMER_GRACE: Duration = Duration::from_secs(30);
/// A queue takes messages back from an ended connection a moment after its lock is free.
const REQUEUE_TIME: Duration = Duration::from_secs(1);
/// A quorum queue counts a cancelled consumer until it has applied its acks, and does not say when that is.
const CANCEL_TIME: Duration = Duration::from_secs(5);
const CANCEL_INTERVAL: Duration = Duration::from_millis(5);
const ACKS_WRITTEN_AFTER: Duration = Duration::from_secs(60);

pub(super) struct QueueReader {
    doubts: Doubts,
    size: ReadingSize,
    /// When the connection of the last turn was opened.
    connected_at: Option<Instant>,
    consumed_at: Option<Instant>,
    read_at: Instant,
    /// The last turn has had a consumer, which RabbitMQ may still count.
    has_just_read: bool,
    /// The size of the message that did not fit.
    needed_bytes: u64,
}

/// How far one reading has come.
#[derive(Default)]
struct Progress {
    /// Those that are not stored yet.
    pending: Vec<Taken>,
    pending_bytes: usize,
    bytes: usize,
    first: Option<(DeliveryTag, String)>,
    skipped: usize,
    has_first_delivery: bool,
    refusal: Option<Refusal>,
}

impl QueueReader {
    pub fn new(transfer: &Transfer) -> Self {
        Self {
            doubts: Doubts::default(),
            size: ReadingSize::default(),
            connected_at: None,
            consumed_at: (transfer.listed.borrow().consumers() > Some(0)).then(Instant::now),
            read_at: Instant::now(),
            has_just_read: false,
            needed_bytes: 0,
        }
    }

    /// Also returns whether all that RabbitMQ had before the turn has now been delivered or moved.
    pub async fn turn(
        &mut self,
        transfer: &Transfer,
        slot: &mut Slot,
        batches: &mut Batches<'_>,
    ) -> Result<(Status, bool), Error> {
        slot.connection().await?;
        let is_new_connection = self.connected_at.replace(slot.opened_at()) != Some(slot.opened_at());
        if std::mem::take(&mut batches.is_resumed) || is_new_connection {
            self.doubts.after_break(&mut batches.position.unsettled);
            if batches.position.interruptions > 0 {
                tokio::time::sleep(REQUEUE_TIME.saturating_sub(slot.opened_at().elapsed())).await;
            }
        }
        let connection = slot.connection().await?;
        let found = self.depth_without_own_consumer(transfer, connection).await?;
        transfer.left.set(found.ready);
        batches.position.at_start.get_or_insert(found.ready);
        if found.consumers > 0 {
            self.consumed_at = Some(Instant::now());
            name_unacked(batches, "a consumer in RabbitMQ may have had them too").await?;
            // A single active consumer must also have finished the older messages.
            return Ok((
                Status::Consumed,
                found.ready == 0 && !transfer.listed.borrow().has_single_active_consumer(),
            ));
        } else if found.ready == 0 {
            self.doubts
                .queue_is_empty(&mut batches.position.unsettled, self.read_at.elapsed() > ACKS_WRITTEN_AFTER);
            (batches.position.interruptions, batches.position.given_back) = (0, 0);
            return Ok((Status::Empty, true));
        }
        let may_get_consumer = self.consumed_at.is_some_and(|at| at.elapsed() < CONSUMER_GRACE)
            || (transfer.listed.borrow().is_auto_delete() && batches.cx.spares_auto_delete.get());
        let may_run_out = transfer.is_delay_queue && self.consumed_at.is_none();
        if may_get_consumer || may_run_out || batches.latest.room.or(batches.latest.room_bytes).is_some() {
            batches.refresh().await?;
        }
        if (may_get_consumer || may_run_out) && batches.latest.consumers == 0 {
            return Ok(if may_run_out { (Status::RunningOut, true) } else { (Status::Consumed, false) });
        }
        let count = self.count_to_read(transfer, batches, found.ready);
        if count == 0 {
            return Ok((Status::Full, false));
        }
        check_delivery_limit(transfer, batches)?;
        let outcome = self.move_some(transfer, connection, batches, count, found.ready).await;
        if matches!(outcome, Ok((Status::Full, _))) {
            slot.close().await;
        }
        outcome
    }

    async fn depth_without_own_consumer(
        &mut self,
        transfer: &Transfer,
        connection: &mut Connection,
    ) -> Result<Depth, Error> {
        let may_be_counted = std::mem::take(&mut self.has_just_read)
            && transfer.listed.borrow().kind() == Some(QueueType::Quorum);
        loop {
            let found = depth(connection, &transfer.name.name).await?;
            if found.consumers != 1 || !may_be_counted || self.read_at.elapsed() > CANCEL_TIME {
                return Ok(found);
            }
            tokio::time::sleep(CANCEL_INTERVAL).await;
        }
    }

    fn count_to_read(&self, transfer: &Transfer, batches: &Batches<'_>, ready: u64) -> usize {
        let (latest, listed) = (&batches.latest, transfer.listed.borrow());
        let average_bytes =
            listed.bytes().checked_div(listed.messages()).unwrap_or(0).max(self.needed_bytes).max(1);
        let room_by_bytes = match latest.room_bytes {
            Some(bytes) if bytes < self.needed_bytes => 0,
            Some(bytes) => (bytes / average_bytes).max(1),
            None => u64::MAX,
        };
        // Reading past all that was given back settles the doubts about it in one turn.
        let size = self.size.get(transfer).max(batches.position.given_back + 1);
        let fitting = (size as u64).min(latest.room.unwrap_or(u64::MAX)).min(room_by_bytes);
        // What an interrupted reading has stored can be skipped only in the next one.
        let wanted = fitting.max(batches.position.unsettled.unacked_count() as u64);
        (wanted.min(ready) as usize).min(MAX_MIGRATED_AT_ONCE)
    }

    async fn move_some(
        &mut self,
        transfer: &Transfer,
        connection: &mut Connection,
        batches: &mut Batches<'_>,
        count: usize,
        ready: u64,
    ) -> Result<(Status, bool), Error> {
        let (interruptions, unacked) =
            (batches.position.interruptions, batches.position.unsettled.unacked.clone());
        self.doubts.begin_reading(&mut batches.position.unsettled);
        batches.position.interruptions += 1;
        batches.position.given_back = count.max(batches.position.given_back);
        batches.save(Vec::new()).await?;

        let progress = self.read_and_store(transfer, connection, batches, count, interruptions).await?;
        let (seen, stored) = (self.doubts.seen(), progress.stored(self.doubts.seen()));
        if let Some(unacked) = unacked.filter(|_| progress.skipped > 0 && self.doubts.misses_some()) {
            batches.save(vec![format!("{unacked}: some of them have left RabbitMQ in another way")]).await?;
        }
        let left = match progress.last_stored_tag(stored) {
            Some(tag) => ack_through(connection, &transfer.name.name, tag).await?.ready,
            None => ready,
        };
        self.doubts.end_reading(&mut batches.position.unsettled, stored);
        self.size.adapt(seen, progress.bytes);
        (self.read_at, self.has_just_read, self.needed_bytes) = (Instant::now(), true, 0);
        transfer.left.set(left + (seen - stored) as u64);
        let Some(refusal) = progress.refusal else {
            let position = &mut batches.position;
            let is_past_returns = progress.has_first_delivery || seen >= position.given_back || left == 0;
            (position.interruptions, position.given_back) =
                if is_past_returns { (0, 0) } else { (interruptions, position.given_back - seen) };
            // A newer message of a higher priority may have taken the place of an older one.
            let has_all = left == 0 || (seen as u64 >= ready && !self.doubts.has_priorities);
            return Ok((if left == 0 { Status::Empty } else { Status::Moving }, has_all));
        };
        // The message that is now first has been given back only once.
        batches.position.interruptions = if progress.has_first_delivery { 1 } else { interruptions + 1 };
        batches.save_if_changed().await?;
        match refusal {
            Refusal::Full(bytes) => self.needed_bytes = bytes,
            Refusal::Invalid(cause) => return Err(Error::Refused(cause)),
        }
        Ok((Status::Full, false))
    }

    /// After a refusal it still reads to the end, since the digests of what follows decide what can be skipped.
    async fn read_and_store(
        &mut self,
        transfer: &Transfer,
        connection: &mut Connection,
        batches: &mut Batches<'_>,
        count: usize,
        interruptions: u32,
    ) -> Result<Progress, Error> {
        let (manner, is_quorum) = {
            let listed = transfer.listed.borrow();
            (
                if listed.is_auto_delete() { Manner::Get } else { Manner::Consume },
                listed.kind() == Some(QueueType::Quorum),
            )
        };
        let (mut reading, mut progress) =
            (Reading::begin(connection, &transfer.name.name, manner, count).await?, Progress::default());
        while let Some(deliveries) = reading.next().await? {
            for delivery in &deliveries {
                let taken = if is_quorum {
                    Taken::of_quorum_queue(delivery, interruptions)
                } else {
                    Taken::of_classic_queue(delivery)
                };
                let verdict = self.doubts.judge(taken.digest(), delivery.redelivered);
                self.doubts.has_priorities = self.doubts.has_priorities || taken.has_priority();
                progress.add(taken, verdict);
            }
            if progress.pending_bytes >= BATCH_BYTES {
                self.store(batches, &mut progress).await?;
            }
        }
        self.store(batches, &mut progress).await?;
        // The last batch may have been stored before the reading had ended, or all may have been skipped.
        let stored = progress.stored(self.doubts.seen());
        if let Some((_, first)) = progress.first.as_ref().filter(|_| stored > 0) {
            self.doubts.note_stored(&mut batches.position.unsettled, stored, describe_reading(stored, first));
            batches.save_if_changed().await?;
        }
        Ok(progress)
    }

    async fn store(&self, batches: &mut Batches<'_>, progress: &mut Progress) -> Result<(), Error> {
        let Some((first_tag, first)) = progress.first.as_ref().filter(|_| progress.refusal.is_none()) else {
            return Ok(());
        };
        let note_stored = |position: &mut Position, batch: &[Taken]| {
            let count = batch.last().map_or(0, |last| (last.tag.0 - first_tag.0) as usize + 1);
            self.doubts.note_stored(&mut position.unsettled, count, describe_reading(count, first));
        };
        progress.refusal = batches.store(&mut progress.pending, note_stored).await?;
        progress.pending_bytes = 0;
        Ok(())
    }
}

impl Progress {
    fn add(&mut self, mut taken: Taken, verdict: Verdict) {
        self.first.get_or_insert_with(|| (taken.tag, taken.describe()));
        self.bytes += taken.bytes();
        if self.refusal.is_some() {
            return;
        }
        self.has_first_delivery |= !taken.message.redelivered;
        if verdict == Verdict::Stored {
            self.skipped += 1;
        } else {
            taken.is_doubtful = verdict == Verdict::MayBeStored;
            self.pending_bytes += taken.bytes();
            self.pending.push(taken);
        }
    }

    /// How many from the start of the reading Leveret has. Delivery tags are consecutive.
    fn stored(&self, seen: usize) -> usize {
        let refused = self.pending.first().zip(self.first.as_ref());
        refused.map_or(seen, |(refused, (first_tag, _))| (refused.tag.0 - first_tag.0) as usize)
    }

    fn last_stored_tag(&self, stored: usize) -> Option<DeliveryTag> {
        Some(DeliveryTag(self.first.as_ref()?.0.0 + (stored as u64).checked_sub(1)?))
    }
}

fn describe_reading(count: usize, first: &str) -> String {
    format!("{}, beginning with {first}", leveret_ctl::counted(count as u64, "message"))
}

/// For stored messages whose ack may not have reached RabbitMQ, and that may not come back to us.
async fn name_unacked(batches: &mut Batches<'_>, why: &str) -> Result<(), Error> {
    let Some(unacked) = batches.position.unsettled.unacked.clone() else { return Ok(()) };
    batches.position.unsettled.note_ack();
    batches.save(vec![format!("{unacked}: {why}")]).await
}

/// Each interrupted reading counts as a failed delivery. Half of the limit is left for applications' own failures.
fn check_delivery_limit(transfer: &Transfer, batches: &Batches<'_>) -> Result<(), Error> {
    let interruptions = batches.position.interruptions;
    match transfer.listed.borrow().delivery_limit() {
        Some(limit)
            if u64::from(interruptions) >= limit.div_ceil(2) && !batches.cx.ignores_delivery_limits =>
        {
            Err(Error::Refused(format!(
                "its delivery limit is {limit}, and its first messages may have been given back {interruptions} times. \
                 Another interruption could make RabbitMQ drop them. Raise the limit, or use --ignore-delivery-limits"
            )))
        }
        _ => Ok(()),
    }
}

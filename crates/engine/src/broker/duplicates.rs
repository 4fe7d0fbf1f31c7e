//! Keeping duplicates out of queues. A publish waits until the index has said whether it knows the key.

use leveret_amqp091::{Command, Method, Properties, TableBuf, Value};

use super::dispatch::SLICE;
use super::enqueue::Prospect;
use super::publish;
use super::{Broker, death};
use crate::connection::Wait;
use crate::failures;
use crate::ids::{ConnectionId, ExchangeId, QueueId};
use crate::lookups::KeyLookup;
use crate::message::{Envelope, FAILED_SEQUENCES, FIRST_SEQUENCE};
use crate::queue::deduplication::Duplicate;
use crate::receipt::{Receipt, ReceiptRequest};
use crate::stamp::{self, Stamps};
use crate::undelivered::{Origin, Reason, Undelivered};

impl Broker {
    /// As `prospect`, once the queues that hold the message's key have moved from `targets` to
    /// `duplicates`. `None` while the index is being asked.
    #[inline]
    pub(super) fn screened_prospect(&mut self, envelope: &Envelope<'_>) -> Option<Prospect> {
        let prospect = self.prospect(envelope);
        if !prospect.keeps_books {
            return Some(prospect);
        }
        self.screen(envelope).then(|| match self.duplicates.is_empty() {
            true => prospect,
            false => Prospect { keeps_books: true, ..self.prospect(envelope) },
        })
    }

    /// Returns false if some answer is still to come.
    pub(super) fn screen(&mut self, envelope: &Envelope<'_>) -> bool {
        let (mut is_known, mut own_checksum) = (true, None);
        let stamps = Stamps::of(envelope, self.storage.salt);
        let left = stamps.latest().filter(|it| it.is_new && !self.targets.contains(&it.queue));
        self.targets.retain(|id| {
            let queue = &self.state.queues[id];
            let holder = queue.holder_for(&mut self.storage, envelope, self.now);
            is_known &= holder.is_ok();
            let Ok(Some((first, owner))) = holder else { return true };
            // An error queue must have each queue's failure, also after an earlier one has been dealt with.
            if left.is_some_and(|stamp| stamp.is_set_aside_by(envelope, &queue.definition.name)) {
                let is_held = queue.holds_failure(&mut self.storage, envelope, self.now);
                is_known &= is_held.is_ok();
                if !matches!(is_held, Ok(true)) {
                    return true;
                }
            }
            let differs =
                |checksum| checksum != *own_checksum.get_or_insert_with(|| crc32fast::hash(envelope.body));
            let body_differs = owner.checksum.is_some_and(differs);
            let (original, published) = (owner.sequence, owner.first);
            self.duplicates.push((*id, Duplicate { first, original, published, body_differs }));
            false
        });
        if self.duplicates.iter().any(|(_, it)| failures::is_checksum(it.published)) {
            self.let_failure_in(envelope);
        }
        if envelope.is_stamped && !self.duplicates.is_empty() {
            self.let_retry_wait(envelope);
        }
        is_known
    }

    /// A message is no duplicate of one that has failed in other queues than it has. That is not so in a queue
    /// which it only passes on its way back to one that it has failed in.
    #[cold]
    fn let_failure_in(&mut self, message: &Envelope<'_>) {
        let (queues, salt) = (&self.state.queues, self.storage.salt);
        let names = &self.state.vhosts[&queues[&self.duplicates[0].0].definition.vhost].queues;
        let mut homes = failures::delivered_by(message, salt);
        homes.extend(failures::died_in(message).filter_map(|name| names.get(name)));
        homes.retain(|id| self.targets.contains(id) || self.duplicates.iter().any(|it| it.0 == *id));
        let differs = |(id, duplicate): &mut (QueueId, Duplicate)| {
            let (queue, holder) = (&queues[id], duplicate.published);
            homes.iter().all(|home| home == id)
                && queue.original_of(&self.storage, message).is_none()
                && failures::checksum(message, &queue.definition, salt)
                    .is_some_and(|it| failures::differ(it, holder))
        };
        self.targets.extend(self.duplicates.extract_if(.., differs).map(|(id, _)| id));
    }

    /// Retries from several queues may share a wait. Each is checked when it is back in its own queue.
    #[cold]
    fn let_retry_wait(&mut self, copy: &Envelope<'_>) {
        let holders: Vec<_> = self.duplicates.iter().map(|(id, _)| *id).collect();
        if let Some(wait) = self.wait_among(&holders, copy) {
            self.duplicates.retain(|(id, _)| *id != wait);
            self.targets.push(wait);
        }
    }

    /// As `screen`, for a dead letter, which is a duplicate in two cases. One that has only expired may have been
    /// sent twice through a queue that serves as a delay, unless it may be a retry whose consumer left out the
    /// stamp. And while one that has failed has waited to come back, its producer may have sent it again.
    pub(super) fn screen_letter(&mut self, letter: &Envelope<'_>) -> bool {
        let (published, homes) = (letter.noted_number(FIRST_SEQUENCE), self.returns_to(letter));
        if published.is_none() && homes.is_empty() {
            return true;
        }
        if !self.screen(letter) {
            return false;
        }
        let is_marked = stamp::is_celery_task(letter.headers())
            || Stamps::of(letter, self.storage.salt).latest().is_some();
        let is_no_duplicate = |(id, duplicate): &mut (QueueId, Duplicate)| match published {
            Some(published) => published > duplicate.original && !is_marked,
            None => homes.iter().any(|&(home, sequence)| home == *id && duplicate.original < sequence),
        };
        self.targets.extend(self.duplicates.extract_if(.., is_no_duplicate).map(|(id, _)| id));
        true
    }

    /// Those of `targets` in which the letter had failed before it waited for a TTL, with its sequence number there.
    fn returns_to(&self, letter: &Envelope<'_>) -> Vec<(QueueId, u64)> {
        let failed = letter.notes.get(FAILED_SEQUENCES).filter(|_| death::failed_in(letter).is_none());
        let Some(failed) = failed.and_then(Value::as_table) else { return Vec::new() };
        let sequence_in = |id: &QueueId| failed.get(&*self.state.queues[id].definition.name)?.as_integer();
        self.targets.iter().filter_map(|id| Some((*id, sequence_in(id)?.cast_unsigned()))).collect()
    }

    /// Asks the queues in `targets` for the keys of this queue's next letters, so that one lookup serves them all.
    pub(super) fn ask_for_keys_of_letters(&mut self, id: QueueId) {
        let queue = self.state.holder(id).expect("the caller has found the queue");
        let next: Vec<_> = queue.contents.leaving().ids().take(SLICE / self.targets.len()).collect();
        for id in next {
            let Some(message) = self.storage.bodies.get(id).cloned().filter(|_| !self.is_turn_over()) else {
                break;
            };
            self.meter.add_rewrite(message.envelope().properties);
            self.ask_targets_for_keys(&message.envelope());
        }
    }

    /// Accounts for the queues in `duplicates`. A message with another body than the first is kept as
    /// undelivered, once for all of them. Returns whether it was.
    pub(super) fn drop_duplicates(&mut self, envelope: &Envelope<'_>) -> bool {
        if let Some(&(queue, _)) =
            self.duplicates.first().filter(|_| envelope.is_stamped && self.targets.is_empty())
        {
            self.note_duplicate_copy(envelope, queue);
        }
        let (mut conflicts, mut vhost) = (Vec::new(), None);
        while let Some((id, duplicate)) = self.duplicates.pop() {
            let queue = self.state.queues.get_mut(&id).expect("routing finds only queues that exist");
            queue.counts.guarantees.duplicates += 1;
            if duplicate.body_differs && (envelope.persistent || queue.stores(envelope)) {
                queue.counts.guarantees.sent_to_undelivered += 1;
                conflicts.push(queue.definition.name.clone());
                vhost = Some(queue.definition.vhost);
            }
            if let Some(ledger) = &mut queue.ledger {
                ledger.duplicate(&mut self.storage, envelope, duplicate, self.now);
            }
            if let Some(request) = ReceiptRequest::of(envelope, self.now, 0) {
                let (message_id, duplicate) = (queue.rules.ids.of(envelope), Some(duplicate));
                let message_id = message_id.as_deref();
                let receipt = Receipt { message_id, outcome: "duplicate", duplicate, ..Receipt::default() };
                self.send_receipt_from(id, &request, receipt);
            }
        }
        let Some(vhost) = vhost else { return false };
        self.keep(
            vhost,
            envelope,
            &Undelivered { reason: Reason::Duplicate, origin: Origin::Queues(conflicts) },
        );
        true
    }

    /// Asks for the key of a publish behind one that waits, so that one lookup serves them all. Returns
    /// false at a command that may change where later ones go.
    #[inline(never)]
    pub(super) fn ask_ahead(&mut self, id: ConnectionId, command: Command<'_>) -> bool {
        let (publish, content) = match command {
            Command::Publish { publish, content, .. } => (publish, content),
            Command::Method { payload, .. } => {
                return matches!(Method::parse(payload), Ok(Method::BasicAck(_)));
            }
            Command::Fault { .. } => return false,
        };
        let Some(exchange) = self.find_exchange(self.clients.connections[&id].vhost, publish.exchange) else {
            return true;
        };
        let properties = Properties::trusted(content.properties);
        let notes = publish::more_keys(properties.headers, &self.settings.quotas).ok().flatten();
        if let Ok(envelope) = publish::envelope(publish, content, &properties) {
            let notes = notes.as_ref().map(TableBuf::as_table).unwrap_or_default();
            self.ask_for_keys(exchange, &Envelope { notes, ..envelope });
        }
        true
    }

    /// Routes the message, and asks the index for its key in each of its queues.
    pub(super) fn ask_for_keys(&mut self, exchange: ExchangeId, envelope: &Envelope<'_>) {
        self.route(exchange, envelope);
        self.ask_targets_for_keys(envelope);
    }

    fn ask_targets_for_keys(&mut self, envelope: &Envelope<'_>) {
        for target in &self.targets {
            _ = self.state.queues[target].holder_for(&mut self.storage, envelope, self.now);
        }
    }

    /// `looked_up` must follow.
    pub fn take_lookup(&mut self) -> Option<KeyLookup> {
        self.storage.lookups.take()
    }

    pub fn looked_up(&mut self, lookup: KeyLookup) {
        self.storage.lookups.answer(lookup, self.now);
        self.clients.resume(|_, wait| wait == Wait::Key);
        self.revisit_stalled();
    }

    /// Whether so many rows are in memory that a checkpoint is due.
    pub fn wants_checkpoint(&self) -> bool {
        self.storage.rows.is_worth_indexing()
    }

    /// The store has this much room left. As that runs out, whatever makes rows slows down, and then waits.
    /// Returns false if it must wait.
    pub fn set_disk_room(&mut self, bytes: u64) -> bool {
        let was_congested = self.storage.rows.is_congested();
        self.storage.rows.fit_into(bytes);
        if was_congested && !self.storage.rows.is_congested() {
            self.capacity_returned();
        }
        self.storage.rows.has_disk_room()
    }

    /// The index has the rows of the latest snapshot. The result is slow to drop, so that is best done
    /// after the core's lock has gone.
    pub fn indexed(&mut self) -> impl Sized + use<> {
        let released = self.storage.rows.release();
        released.iter().for_each(|generation| self.storage.lookups.absorb(generation));
        self.capacity_returned();
        released
    }
}

//! The copies that consumers publish of what they were delivered: to retry, to give up, or to pass it on.
//!
//! A copy in the same queue, or on a delayed way back to it, takes the place of its original, with its key and
//! its receipt. A copy with error headers in another queue makes the original's ack count as `set_aside`.

use leveret_amqp091::{TableBuf, Value};

use super::enqueue::Limits;
use super::{Broker, death};
use crate::definitions::Role;
use crate::fate::Outcome;
use crate::ids::{ChannelId, QueueId, VhostId};
use crate::ledger::Ending;
use crate::message::{Envelope, RECEIPT_REQUEST, STAMPS, WAITING_RETRY};
use crate::name::Name;
use crate::queue::outstanding::Copied;
use crate::receipt::{self, Receipt};
use crate::routing::round_trip;
use crate::stamp::{self, Stamp, Stamps};
use crate::undelivered::{Origin, Reason, Undelivered};

/// A copy that asks for a receipt elsewhere cannot take over its original's.
fn shares_receipt(original: &Stamp, copy: &Envelope<'_>) -> bool {
    let asked = receipt::address_of(copy);
    asked.is_empty() || original.receipt.as_ref().is_none_or(|request| *request.to == *asked)
}

/// The notes of `copy`, with these stamps and this request for a receipt in the place of its own.
fn notes_of_copy(copy: &Envelope<'_>, stamps: &str, request: Option<&[u8]>, is_waiting: bool) -> TableBuf {
    let is_replaced = |name: &[u8]| {
        name == STAMPS.as_bytes()
            || name == WAITING_RETRY.as_bytes()
            || (name == RECEIPT_REQUEST.as_bytes() && request.is_some())
    };
    let mut notes: TableBuf = copy.notes.entries().filter(|note| !is_replaced(note.name)).collect();
    notes.push(STAMPS, Value::text(stamps));
    request.into_iter().for_each(|request| notes.push(RECEIPT_REQUEST, Value::Bytes(request)));
    if is_waiting {
        notes.push(WAITING_RETRY, Value::Bool(true));
    }
    notes
}

impl Broker {
    /// The stamps for a publish that has the id of a message which its channel holds, and no stamp to say so.
    #[inline(never)]
    pub(super) fn stamps_of_held_original(&self, at: ChannelId, publish: &Envelope<'_>) -> Option<String> {
        let channel = &self.clients.connections[&at.connection].channels[&at.number];
        let mut stamps = Stamps::of(publish, self.storage.salt);
        // The channel may also hold the same message from another queue.
        if stamps.latest().is_some_and(|it| it.is_new && self.is_copy_of(it, publish, it.queue)) {
            return None;
        }
        let held = channel.stamping_queues().find_map(|id| {
            let queue = self.state.queues.get(&id)?;
            let (identity, has_id) = queue.identity(&self.storage, publish);
            let is_known = stamps.of_queue(id).is_some_and(|stamp| stamp.identity == identity);
            queue.outstanding.as_ref()?.held_by(at, identity).filter(|_| has_id && !is_known)
        })?;
        stamps.push(held.clone());
        Some(stamps.text(self.storage.salt))
    }

    /// Whether a client's publish is a copy of a stored message that it has just been delivered. Frameworks drop
    /// the delivery mode from such a copy, and it may be all that is left after the ack.
    #[inline(never)]
    pub(super) fn is_copy_of_stored(&self, publish: &Envelope<'_>) -> bool {
        let stamps = Stamps::of(publish, self.storage.salt);
        stamps
            .latest()
            .is_some_and(|it| it.is_new && it.message.is_stored() && self.is_copy_of(it, publish, it.queue))
    }

    /// Full queues in `targets` are about to refuse a publish whose channel has no confirms. If it is a consumer's
    /// copy, the consumer will ack the original all the same.
    #[cold]
    pub(super) fn keep_refused_copy(&mut self, vhost: VhostId, copy: &Envelope<'_>) {
        let queues = self.targets.iter().map(|id| &self.state.queues[id]);
        let full = queues.filter(|it| it.refuses_outright(copy.body.len() as u64));
        let refusers: Vec<_> = full.map(|queue| queue.definition.name.clone()).collect();
        if !refusers.is_empty() && self.is_copy_of_stored(copy) {
            self.keep(
                vhost,
                copy,
                &Undelivered { reason: Reason::CopyRefused, origin: Origin::Queues(refusers) },
            );
        }
    }

    /// A retry has left the place where it waited, and will not come back to its queue.
    #[cold]
    pub(super) fn end_waiting_retry(&mut self, copy: &Envelope<'_>, outcome: Outcome) {
        let stamps = Stamps::of(copy, self.storage.salt);
        if let Some(original) =
            stamps.latest().filter(|it| outcome.is_failure() && self.is_copy_of(it, copy, it.queue))
        {
            self.correct_outcome(original, copy, outcome, None);
        }
    }

    /// As `add_to_queues`, for a message with stamps.
    #[cold]
    pub(super) fn enqueue_copy(
        &mut self,
        targets: &[QueueId],
        copy: &Envelope<'_>,
        stored: bool,
        limits: Limits,
    ) {
        let takes = |id: &QueueId| {
            limits == Limits::Checked || !self.state.queues[id].refuses(1, copy.body.len() as u64)
        };
        let takers: Vec<_> = targets.iter().copied().filter(takes).collect();
        let mut stamps = Stamps::of(copy, self.storage.salt);
        let heir = self.heir_of_receipt(&stamps, copy, &takers);
        let copied = self.use_latest_stamp(&mut stamps, copy, &takers);
        let waits_in = match &copied {
            Some((_, Copied::RetriedLater(queue))) => Some(*queue),
            _ if copy.is_waiting_retry() => self.next_wait(&stamps, copy, targets, &takers),
            _ => None,
        };

        // Only the message that goes on as the retry may report on it, so the other queues get one of their own.
        let is_apart = |id: &QueueId| waits_in == Some(*id) || heir.as_ref().is_some_and(|it| it.0 == *id);
        let (apart, others): (Vec<_>, Vec<_>) = targets.iter().copied().partition(is_apart);
        let stamps = stamps.text(self.storage.salt);
        for id in &apart {
            let request = heir.as_ref().filter(|it| it.0 == *id).map(|it| &it.1[..]);
            let notes = notes_of_copy(copy, &stamps, request, waits_in == Some(*id));
            let owes_receipt = copy.owes_receipt || request.is_some();
            self.add_to_queues(
                &[*id],
                &Envelope { notes: notes.as_table(), owes_receipt, ..*copy },
                stored,
                limits,
            );
        }
        if !others.is_empty() {
            let notes = notes_of_copy(copy, &stamps, None, false);
            let copies_log2 = copy.copies_log2_in(1 + apart.len());
            self.add_to_queues(
                &others,
                &Envelope { notes: notes.as_table(), copies_log2, ..*copy },
                stored,
                limits,
            );
        }
        if let Some((original, copied)) = copied {
            self.tell_original(&original, copy, copied);
        }
    }

    /// The queue in which the copy takes over its original's request for a receipt, and that request. It is the
    /// queue that delivered the original or, for a dead letter that is re-driven, the one that it died in.
    fn heir_of_receipt(
        &self,
        stamps: &Stamps,
        copy: &Envelope<'_>,
        takers: &[QueueId],
    ) -> Option<(QueueId, Vec<u8>)> {
        let retry = stamps.iter().find(|it| takers.contains(&it.queue)).map(|it| (it, it.queue));
        let redrive = || {
            // One that has expired may only have waited there, and be sent to wait again.
            let died_in = death::failed_in(copy)?;
            let queue = takers.iter().find(|id| *self.state.queues[id].definition.name == *died_in)?;
            Some((stamps.latest().filter(|it| it.is_new)?, *queue))
        };
        let is_heir = |&(stamp, queue): &(&Stamp, QueueId)| {
            self.is_copy_of(stamp, copy, queue) && shares_receipt(stamp, copy)
        };
        let (stamp, queue) = retry.filter(is_heir).or_else(|| redrive().filter(is_heir))?;
        Some((queue, stamp.receipt.as_ref()?.encode()))
    }

    /// Whether a retry that has left the place where it waited, and has been routed, is back or still on its way.
    #[cold]
    pub(super) fn retry_goes_on(&self, retry: &Envelope<'_>) -> bool {
        let takes = |id: &QueueId| !self.state.queues[id].refuses_outright(retry.body.len() as u64);
        let takers: Vec<_> = self.targets.iter().copied().filter(takes).collect();
        let stamps = Stamps::of(retry, self.storage.salt);
        let is_back = |home: QueueId| takers.contains(&home) || self.duplicates.iter().any(|it| it.0 == home);
        stamps.latest().is_some_and(|it| is_back(it.queue))
            || (!takers.is_empty() && self.next_wait(&stamps, retry, &self.targets, &takers).is_some())
    }

    /// Where a retry that has left the place where it waited goes on waiting.
    fn next_wait(
        &self,
        stamps: &Stamps,
        retry: &Envelope<'_>,
        targets: &[QueueId],
        takers: &[QueueId],
    ) -> Option<QueueId> {
        let home = stamps.latest()?.queue;
        match *targets {
            _ if takers.contains(&home) => None,
            // Spares a chain of many waits a search at each. A queue that keeps letters is no wait.
            [only] => {
                let role = self.state.queues[&only].definition.role;
                (role != Role::Undelivered && !role.is_refuge()).then_some(only)
            }
            _ => self.way_back(takers, retry, home),
        }
    }

    pub(super) fn way_back(
        &self,
        targets: &[QueueId],
        copy: &Envelope<'_>,
        home: QueueId,
    ) -> Option<QueueId> {
        round_trip::way_back(&self.state, targets, copy, home, &self.settings.quotas, &self.meter)
    }

    /// The one of `targets` in which a consumer's copy would wait as a retry.
    pub(super) fn wait_among(&self, targets: &[QueueId], copy: &Envelope<'_>) -> Option<QueueId> {
        let home = Stamps::of(copy, self.storage.salt).latest()?.queue;
        self.way_back(targets, copy, home).filter(|&wait| wait != home)
    }

    /// The queue drops this copy as a duplicate. If it is an error queue, with a copy from an earlier
    /// delivery, the consumer has given up all the same.
    #[cold]
    pub(super) fn note_duplicate_copy(&mut self, copy: &Envelope<'_>, queue: QueueId) {
        let copied = self.use_latest_stamp(&mut Stamps::of(copy, self.storage.salt), copy, &[queue]);
        if let Some((original, copied @ Copied::SetAside(_))) = copied {
            self.tell_original(&original, copy, copied);
        }
    }

    /// Marks the latest stamp as used, if it is new. Returns it with what the copy means for that delivery.
    fn use_latest_stamp(
        &self,
        stamps: &mut Stamps,
        copy: &Envelope<'_>,
        takers: &[QueueId],
    ) -> Option<(Stamp, Copied)> {
        let (latest, &first) = stamps.latest_mut().filter(|stamp| stamp.is_new).zip(takers.first())?;
        latest.is_new = false;
        if !self.is_copy_of(latest, copy, first) {
            return None;
        }
        // Under another id it is a message of its own to the ledger and the producer.
        let takes_over =
            latest.id == self.state.queues[&latest.queue].id_checksum(copy) && shares_receipt(latest, copy);
        let name = &self.state.queues[&first].definition.name;
        let copied = if takers.contains(&latest.queue) {
            takes_over.then_some(Copied::Retried)
        } else if latest.is_set_aside_by(copy, name) || self.is_refused_retry(copy, latest.queue) {
            latest.error_route = Some(stamp::route_of(copy));
            Some(Copied::SetAside(name.clone()))
        } else {
            takes_over.then(|| self.way_back(takers, copy, latest.queue)).flatten().map(Copied::RetriedLater)
        };
        Some((latest.clone(), copied?))
    }

    /// Whether the copy is being kept as undelivered because `home`, or a wait on the way there, was full.
    fn is_refused_retry(&self, copy: &Envelope<'_>, home: QueueId) -> bool {
        let Some(Undelivered { reason: Reason::CopyRefused, origin: Origin::Queues(names) }) =
            Undelivered::of(copy)
        else {
            return false;
        };
        let queues = &self.state.vhosts[&self.state.queues[&home].definition.vhost].queues;
        let refusers: Vec<_> = names.iter().filter_map(|name| queues.get(name).copied()).collect();
        refusers == [home] || self.way_back(&refusers, copy, home).is_some()
    }

    /// Whether the message, which is on its way to `target`, is a copy of the delivery with this stamp.
    fn is_copy_of(&self, stamp: &Stamp, message: &Envelope<'_>, target: QueueId) -> bool {
        self.state.queues.get(&stamp.queue).is_some_and(|queue| {
            queue.definition.vhost == self.state.queues[&target].definition.vhost
                && queue.identity(&self.storage, message).0 == stamp.identity
        })
    }

    /// The ack may have come before the copy. What it reported is then corrected.
    fn tell_original(&mut self, original: &Stamp, copy: &Envelope<'_>, copied: Copied) {
        let queue = self.state.queues.get_mut(&original.queue).expect("the copy has been compared with it");
        let id = original.message;
        let is_held = queue.outstanding.as_mut().is_some_and(|it| it.note_copy(original, &copied));
        if is_held || queue.contents.locate(id).is_some() {
            return;
        }
        if queue.contents.leaving().fate_of(id).is_some() {
            return queue.amend_ack(&mut self.storage.log, id, copied);
        }
        // A retry in the queue has a history of its own, which replaces the original's.
        if copied != Copied::Retried {
            self.correct_outcome(original, copy, copied.outcome(), copied.error_queue());
        }
    }

    fn correct_outcome(
        &mut self,
        original: &Stamp,
        copy: &Envelope<'_>,
        outcome: Outcome,
        set_aside_in: Option<Name>,
    ) {
        let queue = self.state.queues.get_mut(&original.queue).expect("the copy has been compared with it");
        if outcome.is_failure() {
            queue.close_window(&mut self.storage, original.message, copy, self.now);
        }
        let message_id = queue.rules.ids.of(copy);
        if let Some((ledger, message_id)) = queue.ledger.as_mut().zip(message_id.as_deref()) {
            let ending = Ending { outcome, set_aside_in: set_aside_in.clone() };
            ledger.corrected(&mut self.storage, original.message, message_id, ending, self.now);
        }
        if let Some(request) = original.receipt.as_ref().filter(|_| outcome.is_final()) {
            let receipt = Receipt {
                message_id: message_id.as_deref(),
                outcome: outcome.name(),
                set_aside_in: set_aside_in.as_deref(),
                is_late: true,
                ..Receipt::default()
            };
            self.send_receipt_from(original.queue, request, receipt);
        }
    }
}

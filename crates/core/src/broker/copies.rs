//! The copies that consumers publish of what they were delivered: to retry, to give up, or to pass it on.
//!
//! A copy in the same queue, or on a delayed way back to it, takes the place of its original, with its key and
//! its receipt. A copy with error headers in another queue makes the original's ack count as `set_aside`.

use leveret_amqp::{TableBuf, Value};

use super::Broker;
use super::enqueue::Limits;
use crate::fate::Outcome;
use crate::ids::{ChannelId, QueueId, VhostId};
use crate::ledger::Ending;
use crate::message::{Envelope, RECEIPT_REQUEST, STAMPS, WAITING_RETRY};
use crate::name::Name;
use crate::queue::outstanding::Copied;
use crate::receipt::{self, Receipt, ReceiptRequest};
use crate::routing::round_trip;
use crate::stamp::{self, Stamp, Stamps};
use crate::undelivered::{Origin, Reason, Undelivered};

/// A copy that asks for a receipt elsewhere cannot take over its original's.
fn shares_receipt(original: &Stamp, copy: &Envelope<'_>) -> bool {
    let asked = receipt::address_of(copy);
    asked.is_empty() || original.receipt.as_ref().is_none_or(|request| *request.to == *asked)
}

impl Broker {
    /// The stamps for a publish that has the id of a message which its channel holds, and no stamp to say so.
    #[inline(never)]
    pub(super) fn stamps_of_held_original(&self, at: ChannelId, publish: &Envelope<'_>) -> Option<String> {
        let channel = &self.clients.connections[&at.connection].channels[&at.number];
        let mut stamps = Stamps::of(publish, self.storage.salt);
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
        let full = queues.filter(|it| it.refuses(1, copy.body.len() as u64) && !it.dead_letters_refusals());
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
        let is_retry = |it: &&Stamp| {
            takers.contains(&it.queue) && self.is_copy_of(it, copy, it.queue) && shares_receipt(it, copy)
        };
        let inherited =
            stamps.iter().find(is_retry).and_then(|it| it.receipt.as_ref()).map(ReceiptRequest::encode);
        let copied = self.use_latest_stamp(&mut stamps, copy, &takers);

        let is_back = stamps.latest().is_some_and(|latest| takers.contains(&latest.queue));
        let is_replaced = |name: &[u8]| {
            name == STAMPS.as_bytes()
                || (name == WAITING_RETRY.as_bytes() && is_back)
                || (name == RECEIPT_REQUEST.as_bytes() && inherited.is_some())
        };
        let mut notes: TableBuf = copy.notes.entries().filter(|note| !is_replaced(note.name)).collect();
        notes.push(STAMPS, Value::text(&stamps.text(self.storage.salt)));
        inherited.iter().for_each(|request| notes.push(RECEIPT_REQUEST, Value::Bytes(request)));
        if matches!(copied, Some((_, Copied::RetriedLater))) {
            notes.push(WAITING_RETRY, Value::Bool(true));
        }
        let owes_receipt = copy.owes_receipt || inherited.is_some();
        self.add_to_queues(
            targets,
            &Envelope { notes: notes.as_table(), owes_receipt, ..*copy },
            stored,
            limits,
        );
        if let Some((original, copied)) = copied {
            self.tell_original(&original, copy, copied);
        }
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
        let [own_name, name] = [latest.queue, first].map(|id| &self.state.queues[&id].definition.name);
        let is_refused_retry = || {
            Undelivered::of(copy).is_some_and(|it| {
                it.reason == Reason::CopyRefused && it.origin == Origin::Queues(vec![own_name.clone()])
            })
        };
        let copied = if takers.contains(&latest.queue) {
            takes_over.then_some(Copied::Retried)
        } else if latest.is_set_aside_by(copy, name) || is_refused_retry() {
            latest.error_route = Some(stamp::route_of(copy));
            Some(Copied::SetAside(name.clone()))
        } else {
            (takes_over
                && round_trip::leads_back(
                    &self.state,
                    takers,
                    copy,
                    latest.queue,
                    &self.settings.quotas,
                    &self.meter,
                ))
            .then_some(Copied::RetriedLater)
        };
        Some((latest.clone(), copied?))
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

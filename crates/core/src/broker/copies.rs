//! The copies that consumers publish of what they were delivered: to retry, to give up, or to pass it on.
//!
//! A copy in the same queue takes the place of its original, with its key and its receipt. A copy with error
//! headers in another queue makes the original's ack count as `set_aside`.

use leveret_amqp::{TableBuf, Value};

use super::Broker;
use super::enqueue::Limits;
use crate::fate::Outcome;
use crate::ids::{ChannelId, QueueId};
use crate::ledger::Ending;
use crate::message::{Envelope, RECEIPT_REQUEST, STAMPS};
use crate::name::Name;
use crate::queue::outstanding::Copied;
use crate::receipt::{self, Receipt, ReceiptRequest};
use crate::stamp::{self, Stamp, Stamps};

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

    /// As `enqueue_in`, for a message with stamps.
    #[cold]
    pub(super) fn enqueue_copy(
        &mut self,
        targets: &[QueueId],
        copy: &Envelope<'_>,
        stored: bool,
        limits: Limits,
    ) {
        let size = copy.body.len() as u64;
        let takes = |id: &QueueId| limits == Limits::Checked || !self.state.queues[id].refuses(1, size);
        let Some(first) = targets.iter().copied().find(takes) else {
            return self.add_to_queues(targets, copy, stored, limits);
        };
        let mut stamps = Stamps::of(copy, self.storage.salt);
        let is_target = |stamp: &&Stamp| targets.contains(&stamp.queue) && takes(&stamp.queue);
        let original = stamps.iter().filter(is_target).find(|stamp| self.is_copy_of(stamp, copy, first));
        // A copy that asks for a receipt of its own elsewhere does not stand in for its original's.
        let asked = copy.owes_receipt.then(|| receipt::address_of(copy)).filter(|to| !to.is_empty());
        let original =
            original.filter(|it| it.receipt.as_ref().zip(asked).is_none_or(|(it, to)| *it.to == *to));
        let original = original.cloned();
        let inherited = original.as_ref().and_then(|it| it.receipt.as_ref()).map(ReceiptRequest::encode);

        let set_aside = self.use_up_latest(&mut stamps, copy, targets, first);
        let is_replaced = |name: &[u8]| {
            name == STAMPS.as_bytes() || (name == RECEIPT_REQUEST.as_bytes() && inherited.is_some())
        };
        let mut notes: TableBuf = copy.notes.entries().filter(|note| !is_replaced(note.name)).collect();
        notes.push(STAMPS, Value::text(&stamps.text(self.storage.salt)));
        inherited.iter().for_each(|request| notes.push(RECEIPT_REQUEST, Value::Bytes(request)));
        let owes_receipt = copy.owes_receipt || inherited.is_some();
        self.add_to_queues(
            targets,
            &Envelope { notes: notes.as_table(), owes_receipt, ..*copy },
            stored,
            limits,
        );

        if let Some(original) = original {
            self.note_copy(&original, Copied::Retried);
        }
        if let Some(original) = set_aside {
            self.set_aside(&original, copy, self.state.queues[&first].definition.name.clone());
        }
    }

    /// The error queue drops this copy, since it has one from an earlier delivery. The consumer has given up
    /// all the same.
    #[cold]
    pub(super) fn note_duplicate_copy(&mut self, copy: &Envelope<'_>, queue: QueueId) {
        if let Some(original) =
            self.use_up_latest(&mut Stamps::of(copy, self.storage.salt), copy, &[queue], queue)
        {
            self.set_aside(&original, copy, self.state.queues[&queue].definition.name.clone());
        }
    }

    /// Marks the latest stamp as used, if it is new. Returns it if the copy sets that delivery aside.
    fn use_up_latest(
        &self,
        stamps: &mut Stamps,
        copy: &Envelope<'_>,
        targets: &[QueueId],
        taker: QueueId,
    ) -> Option<Stamp> {
        let latest = stamps.latest_mut().filter(|stamp| stamp.is_new)?;
        latest.is_new = false;
        let is_set_aside = !targets.contains(&latest.queue)
            && latest.is_set_aside_by(copy)
            && self.is_copy_of(latest, copy, taker);
        is_set_aside.then(|| {
            latest.error_route = Some(stamp::route_of(copy));
            latest.clone()
        })
    }

    /// Whether the message, which is on its way to `target`, is a copy of the delivery with this stamp.
    fn is_copy_of(&self, stamp: &Stamp, message: &Envelope<'_>, target: QueueId) -> bool {
        self.state.queues.get(&stamp.queue).is_some_and(|queue| {
            queue.definition.vhost == self.state.queues[&target].definition.vhost
                && queue.identity(&self.storage, message).0 == stamp.identity
        })
    }

    fn note_copy(&mut self, original: &Stamp, copied: Copied) -> bool {
        self.queue(original.queue).outstanding.as_mut().is_some_and(|it| it.note_copy(original, copied))
    }

    /// The ack may have overtaken the copy, on another connection. What it reported is then corrected.
    fn set_aside(&mut self, original: &Stamp, copy: &Envelope<'_>, error_queue: Name) {
        if self.note_copy(original, Copied::SetAside(error_queue.clone())) {
            return;
        }
        let queue = self.state.queues.get_mut(&original.queue).expect("the copy has been compared with it");
        let id = original.message;
        if queue.contents.locate(id).is_some() {
            return;
        }
        if queue.contents.leaving().fate_of(id).is_some() {
            return queue.amend_ack(&mut self.storage.log, id, error_queue);
        }
        let (message_id, outcome) = (queue.rules.ids.of(copy), Outcome::SetAside);
        if let Some((ledger, message_id)) = queue.ledger.as_mut().zip(message_id.as_deref()) {
            let ending = Ending { outcome, set_aside_in: Some(error_queue.clone()) };
            ledger.corrected(&mut self.storage, id, message_id, ending, self.now);
        }
        if let Some(request) = &original.receipt {
            let receipt = Receipt {
                message_id: message_id.as_deref(),
                outcome: outcome.name(),
                set_aside_in: Some(&error_queue),
                is_late: true,
                ..Receipt::default()
            };
            self.send_receipt_from(original.queue, request, receipt);
        }
    }
}

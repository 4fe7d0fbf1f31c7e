//! Sending receipts.

use leveret_amqp091::Properties;

use super::Broker;
use crate::ids::{QueueId, VhostId};
use crate::message::Envelope;
use crate::receipt::{self, Receipt, ReceiptRequest};
use crate::undelivered::{Reason, Undelivered};

const TYPE: &[u8] = b"leveret.receipt";

impl Broker {
    /// Whether the publish asks for a receipt that could not be given.
    #[inline]
    pub(super) fn lacks_receipt_queue(&self, vhost: VhostId, message: &Envelope<'_>) -> bool {
        message.owes_receipt && !self.state.vhosts[&vhost].queues.contains_key(receipt::address_of(message))
    }

    /// As `send_receipt`, for a message of this queue, which the receipt names.
    pub(super) fn send_receipt_from(&mut self, id: QueueId, request: &ReceiptRequest, receipt: Receipt<'_>) {
        let queue = self.state.holder(id).expect("the caller has found the queue");
        let (vhost, name) =
            (queue.definition.vhost, (!queue.holds_delays()).then(|| queue.definition.name.clone()));
        let is_sent = self.send_receipt(vhost, request, Receipt { queue: name.as_deref(), ..receipt });
        self.guarantee_counts(id).count_receipt(is_sent);
    }

    /// Puts the receipt in the open batch. Returns false if its queue is gone, and it is kept as undelivered.
    pub(super) fn send_receipt(
        &mut self,
        vhost: VhostId,
        request: &ReceiptRequest,
        receipt: Receipt<'_>,
    ) -> bool {
        let mut writer = std::mem::take(&mut self.receipt_writer);
        let properties = Properties {
            content_type: Some(b"application/json"),
            delivery_mode: Some(Properties::PERSISTENT),
            correlation_id: receipt.message_id,
            kind: Some(TYPE),
            ..Properties::default()
        };
        let envelope = Envelope {
            routing_key: &request.to,
            properties: &properties.encode(),
            body: writer.write(request, &receipt, self.now),
            persistent: true,
            is_receipt: true,
            ..Envelope::default()
        };
        let target = self.state.vhosts[&vhost].queues.get(&request.to).copied();
        match target {
            Some(target) => self.enqueue_regardless(target, &envelope),
            None => self.keep(vhost, &envelope, &Undelivered::at_exchange(Reason::NoReceiptQueue, b"")),
        }
        self.receipt_writer = writer;
        target.is_some()
    }
}

//! Direct reply-to: replies that go straight to the channel that asked, through no queue.

use leveret_amqp091::method::{BasicDeliver, QueueDeclare, QueueDeclareOk};
use leveret_amqp091::{Exception, Properties, ReplyCode};

use super::publish::without_header;
use super::{Broker, Handled};
use crate::connection::channel::ReplyConsumer;
use crate::ids::{BatchNumber, ChannelId, VhostId};
use crate::message::Envelope;
use crate::name::Name;
use crate::receipt::RECEIPT_TO;

pub(super) const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";
const ADDRESS_PREFIX: &str = "amq.rabbitmq.reply-to.";
/// A requester that has this much unread loses further replies, as there is no queue to keep them in.
const UNREAD_BYTES: usize = 64 << 20;

pub(super) fn is_pseudo_queue(name: &[u8]) -> bool {
    name == PSEUDO_QUEUE.as_bytes() || name.starts_with(ADDRESS_PREFIX.as_bytes())
}

#[inline]
pub(super) fn is_reply(envelope: &Envelope<'_>) -> bool {
    envelope.exchange.is_empty() && envelope.routing_key.starts_with(ADDRESS_PREFIX.as_bytes())
}

impl Broker {
    /// Declaring an address asks whether its requester is still there.
    pub(super) fn declare_pseudo_queue(&mut self, at: ChannelId, declare: QueueDeclare<'_>) -> Handled {
        let queue = declare.queue;
        if queue != PSEUDO_QUEUE.as_bytes() && self.requester(self.vhost_of(at), queue).is_none() {
            return Err(self.queue_resource(self.vhost_of(at), queue).not_found().into());
        }
        self.reply_unless(declare.no_wait, at, QueueDeclareOk { queue, message_count: 0, consumer_count: 1 });
        Ok(())
    }

    pub(super) fn consume_replies(&mut self, at: ChannelId, tag: Name, no_ack: bool) -> Handled {
        let channel = self.clients.channel(at);
        if channel.reply_consumer.is_some() {
            return Err(ReplyCode::PreconditionFailed.because("reply consumer already set").into());
        }
        if !no_ack {
            return Err(ReplyCode::PreconditionFailed.because("reply consumer cannot acknowledge").into());
        }
        let address = self.random.name(ADDRESS_PREFIX);
        self.reply_addresses.insert(address.clone(), at);
        channel.reply_consumer = Some(ReplyConsumer { tag, address });
        Ok(())
    }

    pub(super) fn cancel_reply_consumer(&mut self, at: ChannelId) {
        if let Some(consumer) = self.clients.channel(at).reply_consumer.take() {
            self.reply_addresses.remove(&consumer.address);
        }
    }

    pub(super) fn reply_address(&mut self, at: ChannelId) -> Result<Name, Exception> {
        let address =
            self.clients.channel(at).reply_consumer.as_ref().map(|consumer| consumer.address.clone());
        address.ok_or_else(|| ReplyCode::PreconditionFailed.because("fast reply consumer does not exist"))
    }

    fn requester(&self, vhost: VhostId, address: &[u8]) -> Option<ChannelId> {
        let requester = *self.reply_addresses.get(address)?;
        (self.vhost_of(requester) == vhost).then_some(requester)
    }

    /// Returns whether a requester got the reply.
    pub(super) fn deliver_reply(&mut self, vhost: VhostId, reply: &Envelope<'_>) -> bool {
        let Some(at) = self.requester(vhost, reply.routing_key) else { return false };
        if self.clients.connection(at.connection).outbox.unsent_bytes() > UNREAD_BYTES {
            return false;
        }
        let channel = self.clients.channel(at);
        let Some(tag) = channel.reply_consumer.as_ref().map(|consumer| consumer.tag.clone()) else {
            return false;
        };
        let deliver = BasicDeliver {
            consumer_tag: &tag,
            delivery_tag: channel.next_delivery_tag(),
            routing_key: reply.routing_key,
            ..BasicDeliver::default()
        };
        let visible =
            reply.owes_receipt.then(|| without_header(Properties::trusted(reply.properties), RECEIPT_TO));
        let reply = Envelope { properties: visible.as_deref().unwrap_or(reply.properties), ..*reply };
        self.clients.line(at).send_message(BatchNumber::default(), deliver, &reply);
        true
    }
}

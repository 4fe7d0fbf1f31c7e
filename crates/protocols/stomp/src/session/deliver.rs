//! Passing deliveries on to their subscriptions, and the end of a subscription by the broker.

use leveret_model::{Delivery, DeliveryTag, Name, Outbound, StreamDelivery, StreamRecipient};

use super::Session;
use crate::error::ErrorFrame;
use crate::message::{MessageWriter, Place, SliceWriter};
use crate::names::SubscriptionName;
use crate::requests::SESSION;
use crate::subscriptions::AckMode;

/// After an UNSUBSCRIBE or a closing error, the client could not ack a delivery. So it gets only those that need no ack,
/// which would be lost otherwise. The rest go back to their queues.
fn is_wanted(ack_mode: AckMode, can_ack: bool) -> bool {
    can_ack || ack_mode == AckMode::Auto
}

impl Session {
    #[inline]
    pub fn deliver<'d>(
        &mut self,
        consumer_tag: &[u8],
        deliveries: impl Iterator<Item = &'d Delivery> + Clone,
        is_closing: bool,
        out: &mut Outbound,
    ) {
        let ending = self.subscriptions.ending(consumer_tag);
        let Some(subscription) = ending.or_else(|| self.subscriptions.active(consumer_tag)) else { return };
        if subscription.ack_mode != AckMode::Auto {
            self.unacked.extend(subscription.number, deliveries.clone().map(|delivery| delivery.tag));
        }
        if is_wanted(subscription.ack_mode, !is_closing && ending.is_none()) {
            let topic_exchange = &self.settings.default_topic_exchange;
            let mut messages = MessageWriter { out, template: &subscription.template, topic_exchange };
            deliveries.for_each(|delivery| messages.deliver(delivery));
        }
    }

    pub fn deliver_slice(&mut self, delivery: &StreamDelivery, is_closing: bool, out: &mut Outbound) {
        let StreamRecipient::Consumer { ref tag, first_tag, redelivered } = delivery.recipient else {
            return;
        };
        let ending = self.subscriptions.ending(tag);
        let Some(subscription) = ending.or_else(|| self.subscriptions.active(tag)) else { return };
        let tags = first_tag.0..first_tag.0 + u64::from(delivery.slice.count);
        self.unacked.extend(subscription.number, tags.map(DeliveryTag));
        if is_wanted(subscription.ack_mode, !is_closing && ending.is_none()) {
            let topic_exchange = &self.settings.default_topic_exchange;
            let messages = MessageWriter { out, template: &subscription.template, topic_exchange };
            let next =
                Place { tag: first_tag, redelivered, stream_offset: Some(delivery.slice.first_offset) };
            let mut writer = SliceWriter { messages, next };
            leveret_convert::deliver_slice(SESSION, delivery, &mut self.open_batches, &mut writer);
        }
    }

    /// The queue or the permission is gone.
    pub fn on_cancelled(&mut self, consumer_tag: &Name, out: &mut Outbound) {
        // It has crossed an UNSUBSCRIBE, whose reply is still to come.
        if self.subscriptions.ending(consumer_tag).is_some() {
            return;
        }
        let Some(number) = self.subscriptions.remove_active(consumer_tag) else { return };
        self.unacked.end(number);
        self.open_batches.forget_consumer(SESSION, consumer_tag);
        let name = SubscriptionName::of_consumer(consumer_tag);
        let detail = format!(
            "The server has canceled a subscription.\nNo more messages will be delivered for {}.\n",
            name.describe()
        );
        let error = ErrorFrame::new("Server cancelled subscription", detail);
        error.with_header("subscription", Some(name.as_bytes())).write(self.version, out);
    }
}

//! The frames that tell a channel's client of the engine's events.

use leveret_model::{Delivery, Envelope, Error, ErrorKind, Message, Outbound, PublishOutcome, Reply};

use crate::exception::{Exception, ReplyCode};
use crate::frame;
use crate::method::{
    AccessRequest, AccessRequestOk, BasicAck, BasicCancelOk, BasicConsumeOk, BasicDeliver, BasicGetEmpty,
    BasicGetOk, BasicNack, BasicQos, BasicQosOk, BasicRecover, BasicRecoverOk, BasicReturn, ChannelClose,
    ChannelCloseOk, ChannelFlow, ChannelFlowOk, ChannelOpen, ChannelOpenOk, ConfirmSelect, ConfirmSelectOk,
    ConnectionClose, ConnectionCloseOk, ConnectionOpen, ConnectionOpenOk, ConnectionUpdateSecret,
    ConnectionUpdateSecretOk, ExchangeBind, ExchangeBindOk, ExchangeDeclare, ExchangeDeclareOk,
    ExchangeDelete, ExchangeDeleteOk, ExchangeUnbind, ExchangeUnbindOk, LinkClaim, LinkClaimOk, LinkSync,
    LinkSyncOk, MethodId, QueueBind, QueueBindOk, QueueDeclareOk, QueueDeleteOk, QueuePurge, QueuePurgeOk,
    QueueUnbind, QueueUnbindOk, TxCommit, TxCommitOk, TxRollback, TxRollbackOk, TxSelect, TxSelectOk,
    WriteMethod,
};

pub(crate) struct ChannelWriter<'a> {
    pub out: &'a mut Outbound,
    pub channel: u16,
    pub frame_max: u32,
}

fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// A topic of MQTT can be longer than a routing key. It is cut between characters, as clients decode it.
#[inline]
pub(crate) fn short_key(key: &[u8]) -> &[u8] {
    const MAX_BYTES: usize = u8::MAX as usize;
    if key.len() <= MAX_BYTES {
        return key;
    }
    let starts_character = |&at: &usize| key[at] & 0xc0 != 0x80;
    &key[..(MAX_BYTES - 3..=MAX_BYTES).rfind(starts_character).unwrap_or(MAX_BYTES)]
}

impl ChannelWriter<'_> {
    #[inline]
    pub fn on(self, channel: u16) -> Self {
        Self { channel, ..self }
    }

    #[inline]
    pub fn method(&mut self, method: impl WriteMethod) {
        method.write(self.out.frames(), self.channel);
    }

    #[inline]
    pub fn deliver(&mut self, consumer_tag: &[u8], delivery: &Delivery) {
        let message @ Envelope { exchange, routing_key, .. } = delivery.message.envelope();
        let routing_key = short_key(routing_key);
        let (delivery_tag, redelivered) = (delivery.tag.0, delivery.redelivered);
        self.method(BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key });
        self.delivered_content(delivery, &message);
    }

    pub fn confirm(&mut self, last: u64, count: u64, outcome: PublishOutcome) {
        if outcome.is_accepted() {
            self.method(BasicAck { delivery_tag: last, multiple: count > 1 });
        } else {
            self.method(BasicNack { delivery_tag: last, multiple: count > 1, requeue: false });
        }
    }

    pub fn returned(&mut self, message: &Message) {
        let (message @ Envelope { exchange, routing_key, .. }, code) =
            (message.envelope(), ReplyCode::NoRoute);
        self.method(BasicReturn {
            reply_code: code as u16,
            reply_text: code.name().as_bytes(),
            exchange,
            routing_key,
        });
        self.content(message.properties, &message);
    }

    /// Closes the channel, or on channel 0 the connection.
    pub fn close(&mut self, error: &Error, cause: MethodId) {
        // RabbitMQ blames no method for a limit on channels.
        let is_limit = cause == ChannelOpen::ID && error.kind == ErrorKind::NotAllowed;
        let MethodId { class: class_id, method: method_id } =
            if is_limit { MethodId::default() } else { cause };
        let exception = Exception::from(error.clone());
        let (reply_code, text) = (exception.code as u16, exception.reply_text());
        if self.channel == 0 {
            self.method(ConnectionClose { reply_code, reply_text: text.as_bytes(), class_id, method_id });
        } else {
            self.method(ChannelClose { reply_code, reply_text: text.as_bytes(), class_id, method_id });
        }
    }

    /// `to` is the method that is answered.
    pub fn reply(&mut self, to: MethodId, reply: &Reply) {
        match *reply {
            Reply::Queue { ref name, ready, consumers, .. } => {
                self.method(QueueDeclareOk {
                    queue: name,
                    message_count: wire_count(ready),
                    consumer_count: wire_count(consumers),
                });
            }
            Reply::Count(count) if to == QueuePurge::ID => {
                self.method(QueuePurgeOk { message_count: wire_count(count) })
            }
            Reply::Count(key) if to == LinkClaim::ID => self.method(LinkClaimOk { key }),
            Reply::Count(count) => self.method(QueueDeleteOk { message_count: wire_count(count) }),
            Reply::Subscribed { ref tag, .. } => self.method(BasicConsumeOk { consumer_tag: tag }),
            Reply::Cancelled(ref tag) => self.method(BasicCancelOk { consumer_tag: tag }),
            Reply::Message { ref delivery, remaining } => {
                let message @ Envelope { exchange, routing_key, .. } = delivery.message.envelope();
                let routing_key = short_key(routing_key);
                let (delivery_tag, redelivered, message_count) =
                    (delivery.tag.0, delivery.redelivered, wire_count(remaining));
                self.method(BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count });
                self.delivered_content(delivery, &message);
            }
            Reply::Empty => self.method(BasicGetEmpty::default()),
            Reply::Done
            | Reply::Greeting { .. }
            | Reply::LoginRefused
            | Reply::Stream(_)
            | Reply::QueueDescription(_)
            | Reply::Bindings(_)
            | Reply::Mqtt(_) => self.done(to),
        }
    }

    fn done(&mut self, to: MethodId) {
        match to {
            ConnectionOpen::ID => self.method(ConnectionOpenOk::default()),
            ConnectionUpdateSecret::ID => self.method(ConnectionUpdateSecretOk {}),
            ConnectionClose::ID => self.method(ConnectionCloseOk {}),
            ChannelOpen::ID => self.method(ChannelOpenOk::default()),
            ChannelFlow::ID => self.method(ChannelFlowOk { active: true }),
            ChannelClose::ID => self.method(ChannelCloseOk {}),
            AccessRequest::ID => self.method(AccessRequestOk { ticket: 1 }),
            ExchangeDeclare::ID => self.method(ExchangeDeclareOk {}),
            ExchangeDelete::ID => self.method(ExchangeDeleteOk {}),
            ExchangeBind::ID => self.method(ExchangeBindOk {}),
            ExchangeUnbind::ID => self.method(ExchangeUnbindOk {}),
            QueueBind::ID => self.method(QueueBindOk {}),
            QueueUnbind::ID => self.method(QueueUnbindOk {}),
            BasicQos::ID => self.method(BasicQosOk {}),
            BasicRecover::ID => self.method(BasicRecoverOk {}),
            ConfirmSelect::ID => self.method(ConfirmSelectOk {}),
            TxSelect::ID => self.method(TxSelectOk {}),
            TxCommit::ID => self.method(TxCommitOk {}),
            TxRollback::ID => self.method(TxRollbackOk {}),
            LinkSync::ID => self.method(LinkSyncOk {}),
            _ => unreachable!("no request of {to:?} asks for this reply"),
        }
    }

    #[inline]
    fn delivered_content(&mut self, delivery: &Delivery, message: &Envelope<'_>) {
        match &delivery.annotations {
            None => self.content(message.properties, message),
            Some(annotations) => {
                let max_bytes = self.frame_max as usize - frame::CONTENT_HEADER_OVERHEAD;
                self.content(&annotations.as_properties(message, max_bytes), message);
            }
        }
    }

    #[inline]
    pub fn content(&mut self, properties: &[u8], message: &Envelope<'_>) {
        frame::write_content_header(self.out.frames(), self.channel, properties, message.body.len());
        match message.large_body() {
            Some(body) => frame::share_body(self.out, self.channel, &body, self.frame_max),
            None => frame::write_body(self.out.frames(), self.channel, message.body, self.frame_max),
        }
    }
}

//! Every method of AMQP 0-9-1 and of RabbitMQ's and Leveret's extensions, as one table.

use leveret_model::codec::{LongString, Malformed, Reader, Writer};
use leveret_model::{Table, Token};

use crate::frame;

/// A class and a method within it. The default, 0 and 0, is what an error blames when no method caused it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

impl MethodId {
    pub const CONNECTION_CLASS: u16 = 10;

    /// The ids at the start of a method frame's payload, even if the rest is malformed.
    pub fn of(payload: &[u8]) -> Self {
        let mut reader = Reader::new(payload);
        Self { class: reader.read().unwrap_or(0), method: reader.read().unwrap_or(0) }
    }
}

/// A request carries the id of its method, by which its reply is chosen or its error is blamed.
impl From<MethodId> for Token {
    #[inline]
    fn from(id: MethodId) -> Self {
        Self(u32::from(id.class) << 16 | u32::from(id.method))
    }
}

impl From<Token> for MethodId {
    fn from(Token(bits): Token) -> Self {
        Self { class: (bits >> 16) as u16, method: bits as u16 }
    }
}

pub trait WriteMethod {
    const ID: MethodId;

    /// Appends the whole frame.
    fn write(&self, out: &mut Vec<u8>, channel: u16);
}

#[inline]
fn write_frame(out: &mut Vec<u8>, channel: u16, id: MethodId, fields: impl FnOnce(&mut Writer<'_>)) {
    frame::write_prefix(out, frame::TYPE_METHOD, channel, 0);
    let start = out.len();
    let mut writer = Writer::new(out);
    writer.write(Token::from(id).0);
    fields(&mut writer);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
    out.push(frame::END);
}

macro_rules! methods {
    ($(
        $name:ident $(<$life:lifetime>)? = ($class:literal, $method:literal, $text:literal)
        { $($field:ident: $kind:ty),* }
    )*) => {
        $(
            #[doc = $text]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name $(<$life>)? { $(pub $field: $kind),* }

            impl $(<$life>)? WriteMethod for $name $(<$life>)? {
                const ID: MethodId = MethodId { class: $class, method: $method };

                #[inline]
                fn write(&self, out: &mut Vec<u8>, channel: u16) {
                    write_frame(out, channel, Self::ID, |_writer| { $(_writer.write(self.$field);)* });
                }
            }
        )*

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Method<'a> { $($name($name $(<$life>)?)),* }

        impl<'a> Method<'a> {
            /// Decodes the payload of a method frame.
            #[inline]
            pub fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
                let mut reader = Reader::new(payload);
                let method = match (reader.read()?, reader.read()?) {
                    $(($class, $method) => Self::$name($name { $($field: reader.read()?),* }),)*
                    (class, method) => return Err(Malformed::UnknownMethod(class, method)),
                };
                reader.finish().map(|()| method)
            }

            pub fn id(&self) -> MethodId {
                match self { $(Self::$name(_) => MethodId { class: $class, method: $method }),* }
            }

            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => $text),* }
            }

            pub fn write(&self, out: &mut Vec<u8>, channel: u16) {
                match self { $(Self::$name(method) => method.write(out, channel)),* }
            }
        }
    };
}

methods! {
    ConnectionStart<'a> = (10, 10, "connection.start") {
        version_major: u8, version_minor: u8, server_properties: Table<'a>, mechanisms: LongString<'a>,
        locales: LongString<'a>
    }
    ConnectionStartOk<'a> = (10, 11, "connection.start-ok") {
        client_properties: Table<'a>, mechanism: &'a [u8], response: LongString<'a>, locale: &'a [u8]
    }
    ConnectionSecure<'a> = (10, 20, "connection.secure") { challenge: LongString<'a> }
    ConnectionSecureOk<'a> = (10, 21, "connection.secure-ok") { response: LongString<'a> }
    ConnectionTune = (10, 30, "connection.tune") { channel_max: u16, frame_max: u32, heartbeat: u16 }
    ConnectionTuneOk = (10, 31, "connection.tune-ok") { channel_max: u16, frame_max: u32, heartbeat: u16 }
    ConnectionOpen<'a> = (10, 40, "connection.open") {
        virtual_host: &'a [u8], capabilities: &'a [u8], insist: bool
    }
    ConnectionOpenOk<'a> = (10, 41, "connection.open-ok") { known_hosts: &'a [u8] }
    ConnectionClose<'a> = (10, 50, "connection.close") {
        reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16
    }
    ConnectionCloseOk = (10, 51, "connection.close-ok") {}
    ConnectionBlocked<'a> = (10, 60, "connection.blocked") { reason: &'a [u8] }
    ConnectionUnblocked = (10, 61, "connection.unblocked") {}
    ConnectionUpdateSecret<'a> = (10, 70, "connection.update-secret") {
        new_secret: LongString<'a>, reason: &'a [u8]
    }
    ConnectionUpdateSecretOk = (10, 71, "connection.update-secret-ok") {}

    ChannelOpen<'a> = (20, 10, "channel.open") { out_of_band: &'a [u8] }
    ChannelOpenOk<'a> = (20, 11, "channel.open-ok") { channel_id: LongString<'a> }
    ChannelFlow = (20, 20, "channel.flow") { active: bool }
    ChannelFlowOk = (20, 21, "channel.flow-ok") { active: bool }
    ChannelClose<'a> = (20, 40, "channel.close") {
        reply_code: u16, reply_text: &'a [u8], class_id: u16, method_id: u16
    }
    ChannelCloseOk = (20, 41, "channel.close-ok") {}

    AccessRequest<'a> = (30, 10, "access.request") { realm: &'a [u8], flags: u8 }
    AccessRequestOk = (30, 11, "access.request-ok") { ticket: u16 }

    ExchangeDeclare<'a> = (40, 10, "exchange.declare") {
        ticket: u16, exchange: &'a [u8], kind: &'a [u8], passive: bool, durable: bool, auto_delete: bool,
        internal: bool, no_wait: bool, arguments: Table<'a>
    }
    ExchangeDeclareOk = (40, 11, "exchange.declare-ok") {}
    ExchangeDelete<'a> = (40, 20, "exchange.delete") {
        ticket: u16, exchange: &'a [u8], if_unused: bool, no_wait: bool
    }
    ExchangeDeleteOk = (40, 21, "exchange.delete-ok") {}
    ExchangeBind<'a> = (40, 30, "exchange.bind") {
        ticket: u16, destination: &'a [u8], source: &'a [u8], routing_key: &'a [u8], no_wait: bool,
        arguments: Table<'a>
    }
    ExchangeBindOk = (40, 31, "exchange.bind-ok") {}
    ExchangeUnbind<'a> = (40, 40, "exchange.unbind") {
        ticket: u16, destination: &'a [u8], source: &'a [u8], routing_key: &'a [u8], no_wait: bool,
        arguments: Table<'a>
    }
    ExchangeUnbindOk = (40, 51, "exchange.unbind-ok") {}

    QueueDeclare<'a> = (50, 10, "queue.declare") {
        ticket: u16, queue: &'a [u8], passive: bool, durable: bool, exclusive: bool, auto_delete: bool,
        no_wait: bool, arguments: Table<'a>
    }
    QueueDeclareOk<'a> = (50, 11, "queue.declare-ok") {
        queue: &'a [u8], message_count: u32, consumer_count: u32
    }
    QueueBind<'a> = (50, 20, "queue.bind") {
        ticket: u16, queue: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8], no_wait: bool,
        arguments: Table<'a>
    }
    QueueBindOk = (50, 21, "queue.bind-ok") {}
    QueuePurge<'a> = (50, 30, "queue.purge") { ticket: u16, queue: &'a [u8], no_wait: bool }
    QueuePurgeOk = (50, 31, "queue.purge-ok") { message_count: u32 }
    QueueDelete<'a> = (50, 40, "queue.delete") {
        ticket: u16, queue: &'a [u8], if_unused: bool, if_empty: bool, no_wait: bool
    }
    QueueDeleteOk = (50, 41, "queue.delete-ok") { message_count: u32 }
    QueueUnbind<'a> = (50, 50, "queue.unbind") {
        ticket: u16, queue: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8], arguments: Table<'a>
    }
    QueueUnbindOk = (50, 51, "queue.unbind-ok") {}

    BasicQos = (60, 10, "basic.qos") { prefetch_size: u32, prefetch_count: u16, global: bool }
    BasicQosOk = (60, 11, "basic.qos-ok") {}
    BasicConsume<'a> = (60, 20, "basic.consume") {
        ticket: u16, queue: &'a [u8], consumer_tag: &'a [u8], no_local: bool, no_ack: bool, exclusive: bool,
        no_wait: bool, arguments: Table<'a>
    }
    BasicConsumeOk<'a> = (60, 21, "basic.consume-ok") { consumer_tag: &'a [u8] }
    BasicCancel<'a> = (60, 30, "basic.cancel") { consumer_tag: &'a [u8], no_wait: bool }
    BasicCancelOk<'a> = (60, 31, "basic.cancel-ok") { consumer_tag: &'a [u8] }
    BasicPublish<'a> = (60, 40, "basic.publish") {
        ticket: u16, exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool
    }
    BasicReturn<'a> = (60, 50, "basic.return") {
        reply_code: u16, reply_text: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8]
    }
    BasicDeliver<'a> = (60, 60, "basic.deliver") {
        consumer_tag: &'a [u8], delivery_tag: u64, redelivered: bool, exchange: &'a [u8],
        routing_key: &'a [u8]
    }
    BasicGet<'a> = (60, 70, "basic.get") { ticket: u16, queue: &'a [u8], no_ack: bool }
    BasicGetOk<'a> = (60, 71, "basic.get-ok") {
        delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8], message_count: u32
    }
    BasicGetEmpty<'a> = (60, 72, "basic.get-empty") { cluster_id: &'a [u8] }
    BasicAck = (60, 80, "basic.ack") { delivery_tag: u64, multiple: bool }
    BasicReject = (60, 90, "basic.reject") { delivery_tag: u64, requeue: bool }
    BasicRecoverAsync = (60, 100, "basic.recover-async") { requeue: bool }
    BasicRecover = (60, 110, "basic.recover") { requeue: bool }
    BasicRecoverOk = (60, 111, "basic.recover-ok") {}
    BasicNack = (60, 120, "basic.nack") { delivery_tag: u64, multiple: bool, requeue: bool }

    ConfirmSelect = (85, 10, "confirm.select") { no_wait: bool }
    ConfirmSelectOk = (85, 11, "confirm.select-ok") {}

    TxSelect = (90, 10, "tx.select") {}
    TxSelectOk = (90, 11, "tx.select-ok") {}
    TxCommit = (90, 20, "tx.commit") {}
    TxCommitOk = (90, 21, "tx.commit-ok") {}
    TxRollback = (90, 30, "tx.rollback") {}
    TxRollbackOk = (90, 31, "tx.rollback-ok") {}

    LinkClaim<'a> = (1000, 10, "link.claim") { name: &'a [u8] }
    LinkClaimOk = (1000, 11, "link.claim-ok") { key: u64 }
    LinkSourceId = (1000, 20, "link.source") { arrival_ms: u64, number: u64 }
    LinkOutcome = (1000, 30, "link.outcome") { last: u64, count: u64, code: u8 }
    LinkSync = (1000, 40, "link.sync") {}
    LinkSyncOk = (1000, 41, "link.sync-ok") {}
    LinkForget<'a> = (1000, 50, "link.forget") { ids: LongString<'a> }
}

impl<'a> BasicPublish<'a> {
    /// As `Method::parse`, for the one method that every message comes with.
    #[inline]
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(payload);
        reader.take(4)?;
        let publish = Self {
            ticket: reader.read()?,
            exchange: reader.read()?,
            routing_key: reader.read()?,
            mandatory: reader.read()?,
            immediate: reader.read()?,
        };
        reader.finish().map(|()| publish)
    }
}

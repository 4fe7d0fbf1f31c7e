use std::collections::BTreeSet;
use std::sync::LazyLock;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{self, AMQPClass};
use amq_protocol::types::{self, AMQPValue, FieldTable, ShortString};
use fastrand::Rng;
use leveret_amqp091::frame::Frame;
use leveret_amqp091::{LongString, Method, method};
use leveret_model::{Malformed, Table, TableBuf, Value};

use crate::second_opinion;

/// A random field, in our type and in theirs.
trait Sample: Sized {
    type Theirs;
    fn sample(random: &mut Rng) -> (Self, Self::Theirs);
}

macro_rules! plain_samples {
    ($($kind:ty = $make:expr),*) => {$(
        impl Sample for $kind {
            type Theirs = Self;
            fn sample(random: &mut Rng) -> (Self, Self) {
                let value = $make(random.u64(..));
                (value, value)
            }
        }
    )*};
}

plain_samples!(bool = |n| n & 1 == 1, u8 = |n| n as u8, u16 = |n| n as u16, u32 = |n| n as u32, u64 = |n| n);

fn text(random: &mut Rng, longest: usize) -> &'static str {
    static ALPHABETS: LazyLock<String> = LazyLock::new(|| ('a'..='z').cycle().take(1000).collect());
    &ALPHABETS[random.usize(..26)..][..[0, random.usize(..longest), longest][random.usize(..3)]]
}

impl Sample for &'static [u8] {
    type Theirs = ShortString;
    fn sample(random: &mut Rng) -> (Self, ShortString) {
        let text = text(random, 255);
        (text.as_bytes(), text.into())
    }
}

impl Sample for LongString<'static> {
    type Theirs = types::LongString;
    fn sample(random: &mut Rng) -> (Self, Self::Theirs) {
        let text = text(random, 900);
        (LongString(text.as_bytes()), text.into())
    }
}

impl Sample for Table<'static> {
    type Theirs = FieldTable;
    fn sample(random: &mut Rng) -> (Self, FieldTable) {
        static OURS: LazyLock<TableBuf> = LazyLock::new(|| TableBuf::default().with("n", Value::Integer(7)));
        let mut theirs = FieldTable::default();
        if random.bool() {
            return (Table::default(), theirs);
        }
        theirs.insert("n".into(), AMQPValue::LongLongInt(7));
        (OURS.as_table(), theirs)
    }
}

/// Reserved fields are left out: `amq-protocol` writes fixed values for them.
macro_rules! pairs {
    ($($class:ident in $module:ident { $($ours:ident = $theirs:ident($($field:ident)*))* })*) => {
        #[allow(unused_mut, clippy::field_reassign_with_default, clippy::default_constructed_unit_structs)]
        fn pairs(random: &mut Rng) -> Vec<(Method<'static>, AMQPClass)> {
            vec![$($({
                let (mut ours, mut theirs) = (method::$ours::default(), protocol::$module::$theirs::default());
                $(fill!(random, ours, theirs, $field);)*
                (Method::$ours(ours), AMQPClass::$class(protocol::$module::AMQPMethod::$theirs(theirs)))
            }),*),*]
        }
    };
}

macro_rules! fill {
    ($random:ident, $ours:ident, $theirs:ident, no_wait) => {
        ($ours.no_wait, $theirs.nowait) = bool::sample($random)
    };
    ($random:ident, $ours:ident, $theirs:ident, $field:ident) => {
        ($ours.$field, $theirs.$field) = Sample::sample($random)
    };
}

pairs! {
    Connection in connection {
        ConnectionStart = Start(version_major version_minor server_properties mechanisms locales)
        ConnectionStartOk = StartOk(client_properties mechanism response locale)
        ConnectionSecure = Secure(challenge)
        ConnectionSecureOk = SecureOk(response)
        ConnectionTune = Tune(channel_max frame_max heartbeat)
        ConnectionTuneOk = TuneOk(channel_max frame_max heartbeat)
        ConnectionOpen = Open(virtual_host)
        ConnectionOpenOk = OpenOk()
        ConnectionClose = Close(reply_code reply_text class_id method_id)
        ConnectionCloseOk = CloseOk()
        ConnectionBlocked = Blocked(reason)
        ConnectionUnblocked = Unblocked()
        ConnectionUpdateSecret = UpdateSecret(new_secret reason)
        ConnectionUpdateSecretOk = UpdateSecretOk()
    }
    Channel in channel {
        ChannelOpen = Open()
        ChannelOpenOk = OpenOk()
        ChannelFlow = Flow(active)
        ChannelFlowOk = FlowOk(active)
        ChannelClose = Close(reply_code reply_text class_id method_id)
        ChannelCloseOk = CloseOk()
    }
    Access in access {
        AccessRequest = Request(realm)
        AccessRequestOk = RequestOk()
    }
    Exchange in exchange {
        ExchangeDeclare = Declare(exchange kind passive durable auto_delete internal no_wait arguments)
        ExchangeDeclareOk = DeclareOk()
        ExchangeDelete = Delete(exchange if_unused no_wait)
        ExchangeDeleteOk = DeleteOk()
        ExchangeBind = Bind(destination source routing_key no_wait arguments)
        ExchangeBindOk = BindOk()
        ExchangeUnbind = Unbind(destination source routing_key no_wait arguments)
        ExchangeUnbindOk = UnbindOk()
    }
    Queue in queue {
        QueueDeclare = Declare(queue passive durable exclusive auto_delete no_wait arguments)
        QueueDeclareOk = DeclareOk(queue message_count consumer_count)
        QueueBind = Bind(queue exchange routing_key no_wait arguments)
        QueueBindOk = BindOk()
        QueuePurge = Purge(queue no_wait)
        QueuePurgeOk = PurgeOk(message_count)
        QueueDelete = Delete(queue if_unused if_empty no_wait)
        QueueDeleteOk = DeleteOk(message_count)
        QueueUnbind = Unbind(queue exchange routing_key arguments)
        QueueUnbindOk = UnbindOk()
    }
    Basic in basic {
        BasicQos = Qos(prefetch_count global)
        BasicQosOk = QosOk()
        BasicConsume = Consume(queue consumer_tag no_local no_ack exclusive no_wait arguments)
        BasicConsumeOk = ConsumeOk(consumer_tag)
        BasicCancel = Cancel(consumer_tag no_wait)
        BasicCancelOk = CancelOk(consumer_tag)
        BasicPublish = Publish(exchange routing_key mandatory immediate)
        BasicReturn = Return(reply_code reply_text exchange routing_key)
        BasicDeliver = Deliver(consumer_tag delivery_tag redelivered exchange routing_key)
        BasicGet = Get(queue no_ack)
        BasicGetOk = GetOk(delivery_tag redelivered exchange routing_key message_count)
        BasicGetEmpty = GetEmpty()
        BasicAck = Ack(delivery_tag multiple)
        BasicReject = Reject(delivery_tag requeue)
        BasicRecoverAsync = RecoverAsync(requeue)
        BasicRecover = Recover(requeue)
        BasicRecoverOk = RecoverOk()
        BasicNack = Nack(delivery_tag multiple requeue)
    }
    Confirm in confirm {
        ConfirmSelect = Select(no_wait)
        ConfirmSelectOk = SelectOk()
    }
    Tx in tx {
        TxSelect = Select()
        TxSelectOk = SelectOk()
        TxCommit = Commit()
        TxCommitOk = CommitOk()
        TxRollback = Rollback()
        TxRollbackOk = RollbackOk()
    }
}

/// The payload of one of each method, with random fields.
pub fn payloads(random: &mut Rng) -> Vec<Vec<u8>> {
    let payload = |(method, _): (Method<'_>, _)| {
        let mut bytes = Vec::new();
        method.write(&mut bytes, 1);
        Frame::parse(&bytes, u32::MAX).unwrap().unwrap().payload.to_vec()
    };
    pairs(random).into_iter().map(payload).collect()
}

#[test]
fn every_method_round_trips_and_agrees_with_amq_protocol() {
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        for (mut ours, theirs) in pairs(&mut random) {
            // The one reserved field whose fixed value is not zero.
            if let Method::AccessRequestOk(reply) = &mut ours {
                reply.ticket = 1;
            }
            let channel = if matches!(theirs, AMQPClass::Connection(_)) { 0 } else { random.u16(1..) };
            let mut bytes = Vec::new();
            ours.write(&mut bytes, channel);
            assert_eq!(bytes, second_opinion::frame(&AMQPFrame::Method(channel, theirs)), "{ours:?}");
            let frame = Frame::parse(&bytes, 4096).unwrap().unwrap();
            assert_eq!((frame.channel, frame.wire_size()), (channel, bytes.len()));
            assert_eq!(Method::parse(frame.payload), Ok(ours));
        }
    }
}

#[test]
fn the_pairs_cover_every_method_that_the_codec_knows() {
    let ids = (0..=255).flat_map(|class| (0..=255).map(move |method| [0, class, 0, method]));
    let known: BTreeSet<_> = ids
        .filter(|id| !matches!(Method::parse(id), Err(Malformed::UnknownMethod(..))))
        .map(Vec::from)
        .collect();
    assert_eq!(known, payloads(&mut Rng::with_seed(0)).iter().map(|payload| payload[..4].to_vec()).collect());
}

#[test]
fn a_method_with_too_few_or_too_many_bytes_is_refused() {
    for mut payload in payloads(&mut Rng::with_seed(1)) {
        for length in 0..payload.len() {
            assert_eq!(Method::parse(&payload[..length]), Err(Malformed::Truncated));
        }
        payload.push(0);
        assert_eq!(Method::parse(&payload), Err(Malformed::TrailingBytes));
    }
}

#[test]
fn an_overlong_short_string_is_cut_to_keep_the_frame_sound() {
    let mut bytes = Vec::new();
    Method::ConnectionBlocked(method::ConnectionBlocked { reason: &[b'x'; 300] }).write(&mut bytes, 0);
    let parsed = Method::parse(Frame::parse(&bytes, 4096).unwrap().unwrap().payload);
    assert_eq!(parsed, Ok(Method::ConnectionBlocked(method::ConnectionBlocked { reason: &[b'x'; 255] })));
}

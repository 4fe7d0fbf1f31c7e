//! The firehose: in a traced virtual host, a copy of each publish and delivery goes to `amq.rabbitmq.trace`.
//!
//! The copies are transient, and are left out while the disk is behind: tracing holds up no traffic.

use leveret_amqp091::{ArrayBuf, Properties, TableBuf, Value};

use super::Broker;
use super::access::Caller;
use super::enqueue::Limits;
use crate::ids::{ChannelId, QueueId};
use crate::message::{Envelope, MORE_KEYS, Message};
use crate::routing::built_in::TRACE_EXCHANGE;

/// A delivery that is yet to be traced.
#[derive(Debug)]
pub(super) struct TracedDelivery {
    pub at: ChannelId,
    pub queue: QueueId,
    pub message: Message,
    pub redelivered: bool,
}

fn as_table(properties: Properties<'_>) -> TableBuf {
    let (text, number) =
        (|it: Option<_>| it.map(Value::Text), |it: Option<u8>| it.map(|it| Value::Integer(it.into())));
    let entries = [
        ("content_type", text(properties.content_type)),
        ("content_encoding", text(properties.content_encoding)),
        ("headers", properties.headers.map(Value::Table)),
        ("delivery_mode", number(properties.delivery_mode)),
        ("priority", number(properties.priority)),
        ("correlation_id", text(properties.correlation_id)),
        ("reply_to", text(properties.reply_to)),
        ("expiration", text(properties.expiration)),
        ("message_id", text(properties.message_id)),
        ("timestamp", properties.timestamp.map(Value::Timestamp)),
        ("type", text(properties.kind)),
        ("user_id", text(properties.user_id)),
        ("app_id", text(properties.app_id)),
        ("cluster_id", text(properties.cluster_id)),
    ];
    let present = entries.into_iter().filter_map(|(name, value)| Some((name, value?)));
    present.fold(TableBuf::default(), |table, (name, value)| table.with(name, value))
}

impl Broker {
    /// The message has been routed to `targets`.
    #[cold]
    pub(super) fn trace_publish(&mut self, caller: &Caller, channel: u16, message: &Envelope<'_>) {
        let queues: ArrayBuf =
            self.targets.iter().map(|id| Value::Text(&self.state.queues[id].definition.name)).collect();
        let key = [b"publish.", message.exchange].concat();
        self.trace(
            caller,
            channel,
            &key,
            message,
            TableBuf::default().with("routed_queues", queues.as_value()),
        );
    }

    #[inline]
    pub(super) fn trace_deliveries(&mut self) {
        if self.traced_deliveries.is_empty() {
            return;
        }
        for TracedDelivery { at, queue, message, redelivered } in std::mem::take(&mut self.traced_deliveries)
        {
            let key = [b"deliver.", &*self.state.queues[&queue].definition.name].concat();
            let headers = TableBuf::default().with("redelivered", Value::Integer(redelivered.into()));
            self.trace(&self.caller(at), at.number, &key, &message.envelope(), headers);
        }
    }

    fn trace(&mut self, caller: &Caller, channel: u16, key: &[u8], message: &Envelope<'_>, more: TableBuf) {
        let vhost = &self.state.vhosts[&caller.vhost].definition;
        let is_wanted = vhost.tracing && message.exchange != TRACE_EXCHANGE.as_bytes();
        let Some(exchange) = self.find_exchange(vhost.id, TRACE_EXCHANGE.as_bytes()).filter(|_| is_wanted)
        else {
            return;
        };
        let more_keys = message.note(MORE_KEYS).unwrap_or_default().texts();
        let keys: ArrayBuf = std::iter::once(message.routing_key).chain(more_keys).map(Value::Text).collect();
        let connection = caller.connection.and_then(|id| self.connection_identity(id)).map(|it| it.name());
        let headers = more
            .with("exchange_name", Value::Text(message.exchange))
            .with("routing_keys", keys.as_value())
            .with("node", Value::text(&self.settings.node_name))
            .with("vhost", Value::Text(&vhost.name))
            .with("connection", Value::text(&connection.unwrap_or_default()))
            .with("channel", Value::Integer(channel.into()))
            .with("user", Value::Text(caller.user.as_deref().unwrap_or_default()));
        let original = as_table(Properties::trusted(message.properties));
        let encode = |headers: &TableBuf| {
            Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode()
        };
        let mut properties = encode(&headers.clone().with("properties", Value::Table(original.as_table())));
        if !self.fits_frame(&properties) {
            properties = encode(&headers);
        }
        let copy = Envelope {
            exchange: TRACE_EXCHANGE.as_bytes(),
            routing_key: &key[..key.len().min(u8::MAX.into())],
            properties: &properties,
            body: message.body,
            body_owner: message.body_owner,
            ..Envelope::default()
        };
        // A delivery can happen in the middle of a publish, whose targets must outlast this.
        let routed = (std::mem::take(&mut self.targets), std::mem::take(&mut self.duplicates));
        self.route(exchange, &copy);
        let stored = self.any_target_stores(&copy);
        if !self.is_congested(stored) && self.fits_frame(&properties) {
            self.enqueue(&copy, stored, Limits::Apply);
        }
        (self.targets, self.duplicates) = routed;
    }
}

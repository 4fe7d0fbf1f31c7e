//! One channel of a client.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use leveret_amqp091::method::*;
use leveret_amqp091::{LongString, frame};
use leveret_model::{Properties, TableBuf, Value};

use super::{Node, Received};

pub static TRANSIENT: LazyLock<Properties<'static>> = LazyLock::new(Properties::default);
pub static PERSISTENT: LazyLock<Properties<'static>> =
    LazyLock::new(|| Properties { delivery_mode: Some(Properties::PERSISTENT), ..Properties::default() });

/// The methods that the broker sends unasked.
const UNASKED: [&str; 7] = [
    "basic.deliver",
    "basic.ack",
    "basic.nack",
    "basic.return",
    "basic.cancel",
    "connection.blocked",
    "connection.unblocked",
];

pub fn arguments(entries: &[(&str, Value<'_>)]) -> TableBuf {
    entries.iter().fold(TableBuf::default(), |table, (name, value)| table.with(name, *value))
}

/// The arguments of a queue whose dead letters go straight to another, and `more`.
pub fn dead_letters_to<'a>(queue: &'a str, more: &[(&'a str, Value<'a>)]) -> Vec<(&'a str, Value<'a>)> {
    let target =
        [("x-dead-letter-exchange", Value::text("")), ("x-dead-letter-routing-key", Value::text(queue))];
    [&target, more].concat()
}

#[derive(Clone, Copy)]
pub struct Login<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub vhost: &'a str,
    pub peer: SocketAddr,
    pub frame_max: u32,
}

impl Default for Login<'_> {
    fn default() -> Self {
        let peer = (Ipv4Addr::LOCALHOST, 50_000).into();
        Self { user: "guest", password: "guest", vhost: "/", peer, frame_max: 128 << 10 }
    }
}

#[derive(Clone)]
pub struct Client {
    node: Node,
    socket: usize,
    pub channel: u16,
    frame_max: u32,
}

/// Frames in and out.
impl Client {
    pub(super) fn new(node: Node, socket: usize) -> Self {
        Self { node, socket, channel: 0, frame_max: frame::MIN_FRAME_MAX }
    }

    pub(super) fn log_in(self, login: Login<'_>) -> Result<Self, (u16, String)> {
        self.begin_login(login);
        self.end_login(login)
    }

    /// Sends the user and the password, and does not expect an answer yet.
    pub fn begin_login(&self, Login { user, password, .. }: Login<'_>) {
        let capabilities = ["consumer_cancel_notify", "connection.blocked", "authentication_failure_close"];
        let capabilities = arguments(&capabilities.map(|name| (name, Value::Bool(true))));
        assert_eq!(self.reply().name(), "connection.start");
        self.send(ConnectionStartOk {
            client_properties: arguments(&[("capabilities", Value::Table(capabilities.as_table()))])
                .as_table(),
            mechanism: b"PLAIN",
            response: LongString(format!("\0{user}\0{password}").as_bytes()),
            locale: b"en_US",
        });
    }

    pub fn end_login(self, login: Login<'_>) -> Result<Self, (u16, String)> {
        self.end_login_after(login, || ())
    }

    /// `meanwhile` runs once the virtual host has been asked for.
    pub fn end_login_after(self, login: Login<'_>, meanwhile: impl FnOnce()) -> Result<Self, (u16, String)> {
        let Login { vhost, frame_max, .. } = login;
        self.reply().refusal().map_or(Ok(()), Err)?;
        self.send(ConnectionTuneOk { frame_max, ..Default::default() });
        self.send(ConnectionOpen { virtual_host: vhost.as_bytes(), ..Default::default() });
        meanwhile();
        self.reply().refusal().map_or(Ok(()), Err)?;
        Ok(Self { frame_max, ..self }.open_channel(1))
    }

    /// The same connection, on another channel.
    pub fn on(&self, channel: u16) -> Self {
        Self { channel, ..self.clone() }
    }

    pub fn open_channel(&self, channel: u16) -> Self {
        let client = self.on(channel);
        client.call(ChannelOpen::default());
        client
    }

    /// Adds to what the broker will find in its next read.
    pub fn write_bytes(&self, bytes: &[u8]) {
        self.node.socket(self.socket).input.extend_from_slice(bytes);
    }

    pub fn write(&self, method: impl WriteMethod) {
        method.write(&mut self.node.socket(self.socket).input, self.channel);
    }

    pub fn write_message(&self, publish: BasicPublish<'_>, properties: &[u8], body: &[u8]) {
        self.write(publish);
        let out = &mut self.node.socket(self.socket).input;
        frame::write_content_header(out, self.channel, properties, body.len());
        frame::write_body(out, self.channel, body, self.frame_max);
    }

    pub fn send(&self, method: impl WriteMethod) {
        self.write(method);
        self.node.run();
    }

    #[track_caller]
    pub fn call(&self, method: impl WriteMethod) -> Received {
        self.try_call(method).expect("the broker should agree")
    }

    /// Fails with the code and the text of the close that answers the method.
    #[track_caller]
    pub fn try_call(&self, method: impl WriteMethod) -> Result<Received, (u16, String)> {
        self.send(method);
        let reply = self.reply();
        reply.refusal().map_or(Ok(reply), Err)
    }

    /// The next answer on this channel, or the close of the connection.
    #[track_caller]
    pub fn reply(&self) -> Received {
        let inbox = &mut self.node.socket(self.socket).inbox;
        let is_reply =
            |it: &Received| [0, self.channel].contains(&it.channel) && !UNASKED.contains(&it.name());
        let index = inbox.iter().position(is_reply).expect("the broker should have answered");
        inbox.remove(index).unwrap()
    }

    /// Takes what has come on this channel and is `wanted`.
    pub fn take(&self, wanted: impl Fn(&Received) -> bool) -> Vec<Received> {
        let inbox = &mut self.node.socket(self.socket).inbox;
        let (taken, left): (Vec<_>, _) =
            inbox.drain(..).partition(|it| it.channel == self.channel && wanted(it));
        *inbox = left.into();
        taken
    }

    /// Takes all that has come on this channel, and gives the methods' names.
    pub fn heard(&self) -> Vec<&'static str> {
        self.take(|_| true).iter().map(Received::name).collect()
    }

    pub fn set_reading(&self, is_read: bool) {
        self.node.socket(self.socket).is_read = is_read;
        self.node.run();
    }

    /// What has passed the gate while the client was not reading.
    pub fn unread_bytes(&self) -> usize {
        self.node.socket(self.socket).unread_bytes()
    }

    /// Whether the broker has stopped reading this connection.
    pub fn is_held_up(&self) -> bool {
        self.node.socket(self.socket).is_paused()
    }

    pub fn is_connected(&self) -> bool {
        self.node.socket(self.socket).id.is_some()
    }

    /// Closes the socket without a word.
    pub fn vanish(&self) {
        self.node.close_socket(self.socket);
        self.node.run();
    }
}

/// The usual things that clients do.
impl Client {
    /// Declares a durable queue.
    #[track_caller]
    pub fn declare(&self, queue: &str) {
        self.declare_with(queue, &[]);
    }

    #[track_caller]
    pub fn declare_with(&self, queue: &str, entries: &[(&str, Value<'_>)]) {
        let (queue, table) = (queue.as_bytes(), arguments(entries));
        self.call(QueueDeclare { queue, durable: true, arguments: table.as_table(), ..Default::default() });
    }

    #[track_caller]
    pub fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let [queue, exchange, routing_key] = [queue, exchange, key].map(str::as_bytes);
        self.call(QueueBind { queue, exchange, routing_key, ..Default::default() });
    }

    pub fn purge(&self, queue: &str) {
        self.call(QueuePurge { queue: queue.as_bytes(), ..Default::default() });
    }

    pub fn delete(&self, queue: &str) {
        self.call(QueueDelete { queue: queue.as_bytes(), ..Default::default() });
    }

    /// The number of ready messages.
    #[track_caller]
    pub fn count(&self, queue: &str) -> u32 {
        match self
            .call(QueueDeclare { queue: queue.as_bytes(), passive: true, ..Default::default() })
            .method()
        {
            Method::QueueDeclareOk(declare_ok) => declare_ok.message_count,
            other => panic!("expected queue.declare-ok, not {other:?}"),
        }
    }

    /// Publishes a persistent message straight to a queue.
    pub fn publish(&self, queue: &str, body: impl AsRef<[u8]>) {
        self.publish_all("", queue, *PERSISTENT, [body]);
    }

    /// Publishes without waiting between the messages.
    pub fn publish_all(
        &self,
        exchange: &str,
        key: &str,
        properties: Properties<'_>,
        bodies: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) {
        let publish =
            BasicPublish { exchange: exchange.as_bytes(), routing_key: key.as_bytes(), ..Default::default() };
        let properties = properties.encode();
        bodies.into_iter().for_each(|body| self.write_message(publish, &properties, body.as_ref()));
        self.node.run();
    }

    /// Starts a consumer that acks by hand. Its tag is the queue's name.
    #[track_caller]
    pub fn consume(&self, queue: &str) {
        let queue = queue.as_bytes();
        self.call(BasicConsume { queue, consumer_tag: queue, ..Default::default() });
    }

    pub fn set_prefetch(&self, prefetch_count: u16) {
        self.call(BasicQos { prefetch_count, ..Default::default() });
    }

    pub fn deliveries(&self) -> Vec<Received> {
        self.take(|received| received.name() == "basic.deliver")
    }

    /// Takes the deliveries, and gives their bodies.
    pub fn delivered(&self) -> Vec<String> {
        self.deliveries().iter().map(Received::text).collect()
    }

    /// The message stays unacked.
    #[track_caller]
    pub fn get(&self, queue: &str) -> Option<Received> {
        Some(self.call(BasicGet { queue: queue.as_bytes(), ..Default::default() }))
            .filter(Received::has_content)
    }

    /// Consumes and acks all that is ready, and gives the bodies.
    #[track_caller]
    pub fn drain(&self, queue: &str) -> Vec<String> {
        let (queue, consumer_tag) = (queue.as_bytes(), b"drain");
        self.call(BasicConsume { queue, consumer_tag, no_ack: true, ..Default::default() });
        self.call(BasicCancel { consumer_tag, no_wait: false });
        self.delivered()
    }

    pub fn ack(&self, delivery_tag: u64) {
        self.send(BasicAck { delivery_tag, multiple: false });
    }

    pub fn ack_all(&self) {
        self.send(BasicAck { delivery_tag: 0, multiple: true });
    }

    pub fn requeue(&self, delivery_tag: u64) {
        self.send(BasicReject { delivery_tag, requeue: true });
    }

    pub fn reject(&self, delivery_tag: u64) {
        self.send(BasicReject { delivery_tag, requeue: false });
    }
}

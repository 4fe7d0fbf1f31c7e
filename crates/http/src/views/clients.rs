//! Connections, channels and consumers.

use std::collections::BTreeMap;

use leveret_engine::{ConnectionView, ConsumerView, SessionView};
use leveret_model::{ConnectionIdentity, Protocol};
use leveret_node::{Handle, full_node_name};
use schemars::JsonSchema;
use serde::Serialize;

use super::streams::Cursor;
use super::{MessageStats, text};
use crate::Caller;
use crate::listing::listed_by;
use crate::rates::{Figures, Octets, Rates, Subject};
use crate::table::Fields;

listed_by!(name: Connection, Channel);
listed_by!(consumer_tag: Consumer);

#[derive(Serialize, JsonSchema)]
pub(crate) struct ConnectionDetails {
    name: String,
    peer_host: String,
    peer_port: u16,
}

impl From<&ConnectionIdentity> for ConnectionDetails {
    fn from(identity: &ConnectionIdentity) -> Self {
        Self {
            name: identity.name(),
            peer_host: identity.peer.ip().to_string(),
            peer_port: identity.peer.port(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Connection {
    name: String,
    node: String,
    vhost: String,
    user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_provided_name: Option<String>,
    /// `running`; `flow` while it waits for the disk; `blocking` or `blocked` under an alarm.
    state: &'static str,
    r#type: &'static str,
    /// Such as `AMQP 0-9-1`, `AMQP 1-0`, `MQTT 5-0`, `STOMP 1.2` or `stream`. `Web ` comes first for a WebSocket.
    protocol: String,
    /// Only in MQTT.
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
    /// Only in AMQP 1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    container_id: Option<String>,
    auth_mechanism: String,
    host: String,
    port: u16,
    peer_host: String,
    peer_port: u16,
    ssl: bool,
    ssl_protocol: Option<String>,
    ssl_cipher: Option<String>,
    peer_cert_subject: Option<String>,
    peer_cert_issuer: Option<String>,
    /// In milliseconds since the Unix epoch.
    connected_at: u64,
    /// The heartbeat, in seconds.
    timeout: u16,
    frame_max: u32,
    channel_max: u16,
    channels: usize,
    messages_unacknowledged: usize,
    /// Only in the stream protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriptions: Option<usize>,
    client_properties: Fields,
    send_pend: usize,
    #[serde(flatten)]
    octets: Figures<Octets>,
}

impl Connection {
    pub fn new(view: ConnectionView, nodes: &NodeNames, rates: &Rates) -> Self {
        let octets = rates.of(&[Subject::Connection(view.identity.id)], &view);
        let ConnectionDetails { name, peer_host, peer_port } = (&view.identity).into();
        let protocol = protocol_name(&view);
        let container_id = view.client_properties.table().get("container_id").map(|id| id.to_string());
        let container_id = container_id.filter(|_| view.identity.protocol == Protocol::Amqp10);
        let (identity, tls) = (view.identity, view.tls.as_ref());
        Self {
            name,
            node: nodes.of(&identity),
            vhost: identity.vhost.to_string(),
            user: identity.user.to_string(),
            user_provided_name: text(identity.client_name),
            state: view.state,
            r#type: "network",
            protocol,
            client_id: text(view.client_id),
            container_id,
            auth_mechanism: view.mechanism,
            host: identity.local.ip().to_string(),
            port: identity.local.port(),
            peer_host,
            peer_port,
            ssl: tls.is_some(),
            ssl_protocol: tls.map(|tls| tls.protocol.clone()),
            ssl_cipher: tls.map(|tls| tls.cipher.clone()),
            peer_cert_subject: tls.and_then(|tls| tls.peer_subject.clone()),
            peer_cert_issuer: tls.and_then(|tls| tls.peer_issuer.clone()),
            connected_at: view.connected_at.0,
            timeout: view.heartbeat_seconds,
            frame_max: view.frame_max,
            channel_max: view.channel_max,
            channels: view.channels,
            messages_unacknowledged: view.unacked,
            subscriptions: (identity.protocol == Protocol::Stream).then_some(view.subscriptions),
            client_properties: Fields(view.client_properties),
            send_pend: view.unsent_bytes,
            octets,
        }
    }
}

fn protocol_name(view: &ConnectionView) -> String {
    let web = if view.is_websocket { "Web " } else { "" };
    let name = match view.identity.protocol {
        Protocol::Amqp091 => "AMQP 0-9-1",
        Protocol::Stream => "stream",
        Protocol::Amqp10 => "AMQP 1-0",
        Protocol::Mqtt31 => "MQTT 3-1",
        Protocol::Mqtt311 => "MQTT 3-1-1",
        Protocol::Mqtt50 => "MQTT 5-0",
        Protocol::Stomp => return format!("{web}STOMP 1.{}", view.minor_version),
    };
    format!("{web}{name}")
}

pub(crate) fn channel_name(connection: &str, number: u16) -> String {
    format!("{connection} ({number})")
}

/// The connection's name and the number in a channel's name.
pub(crate) fn split_channel_name(name: &str) -> Option<(&str, u16)> {
    let (connection, number) = name.strip_suffix(')')?.rsplit_once(" (")?;
    Some((connection, number.parse().ok()?))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Channel {
    name: String,
    number: u16,
    node: String,
    vhost: String,
    user: String,
    /// That of its connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_provided_name: Option<String>,
    state: &'static str,
    connection_details: ConnectionDetails,
    confirm: bool,
    transactional: bool,
    prefetch_count: u16,
    global_prefetch_count: u16,
    consumer_count: usize,
    messages_unacknowledged: usize,
    messages_unconfirmed: u64,
    messages_uncommitted: usize,
    acks_uncommitted: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats>,
    /// Not in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_details: Option<Vec<Consumer>>,
}

impl Channel {
    pub fn new(view: SessionView, nodes: &NodeNames, rates: &Rates) -> Self {
        let connection_details = ConnectionDetails::from(&view.connection);
        Self {
            name: channel_name(&connection_details.name, view.id.number),
            number: view.id.number,
            node: nodes.of(&view.connection),
            vhost: view.connection.vhost.to_string(),
            user: view.connection.user.to_string(),
            user_provided_name: text(view.connection.client_name.clone()),
            state: view.state,
            connection_details,
            confirm: view.confirm,
            transactional: view.transactional,
            prefetch_count: view.prefetch,
            global_prefetch_count: view.global_prefetch,
            consumer_count: view.consumers.len(),
            messages_unacknowledged: view.unacked,
            messages_unconfirmed: view.unconfirmed,
            messages_uncommitted: view.uncommitted_messages,
            acks_uncommitted: view.uncommitted_acks,
            message_stats: MessageStats::new(
                rates,
                &[Subject::Channel(view.id)],
                view.publishes,
                view.deliveries,
            ),
            consumer_details: None,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Consumer {
    consumer_tag: String,
    queue: QueueName,
    channel_details: ChannelDetails,
    ack_required: bool,
    exclusive: bool,
    active: bool,
    /// `up`, `single_active` or `waiting`.
    activity_status: &'static str,
    prefetch_count: u16,
    messages_unacknowledged: u32,
    /// In milliseconds, or 0 for none.
    consumer_timeout: u64,
    arguments: Fields,
    /// Only for a consumer of a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<Cursor>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct QueueName {
    pub name: String,
    pub vhost: String,
}

#[derive(Serialize, JsonSchema)]
struct ChannelDetails {
    /// Empty in a protocol that has no channels.
    name: String,
    number: u16,
    node: String,
    user: String,
    connection_name: String,
    /// For a caller who may see the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_provided_name: Option<String>,
    peer_host: String,
    peer_port: u16,
}

impl Consumer {
    pub fn new(view: ConsumerView, nodes: &NodeNames, caller: &Caller) -> Self {
        let ConnectionDetails { name: connection_name, peer_host, peer_port } = (&view.connection).into();
        let (name, number) = if view.connection.protocol.has_channels() {
            (channel_name(&connection_name, view.channel), view.channel)
        } else {
            (String::new(), 0)
        };
        Self {
            consumer_tag: view.tag.to_string(),
            queue: QueueName { name: view.queue.to_string(), vhost: view.connection.vhost.to_string() },
            channel_details: ChannelDetails {
                name,
                number,
                node: nodes.of(&view.connection),
                user: view.connection.user.to_string(),
                connection_name,
                user_provided_name: caller.client_name(&view.connection),
                peer_host,
                peer_port,
            },
            ack_required: view.ack_required,
            exclusive: view.exclusive,
            active: view.active,
            activity_status: view.activity_status,
            prefetch_count: view.prefetch,
            messages_unacknowledged: view.unacked,
            consumer_timeout: view.timeout_ms.unwrap_or_default(),
            arguments: Fields(view.arguments),
            stream: view.cursor.map(Cursor::from),
        }
    }
}

/// Names the node that a client is connected to.
pub(crate) struct NodeNames {
    own: String,
    members: BTreeMap<u64, String>,
}

impl NodeNames {
    pub fn new(handle: &Handle) -> Self {
        let members = handle.cluster().map(|cluster| cluster.names_by_id()).unwrap_or_default();
        Self { own: handle.node_name().into(), members }
    }

    pub(super) fn of(&self, connection: &ConnectionIdentity) -> String {
        let member = connection.node.and_then(|id| self.members.get(&id));
        member.map_or_else(|| self.own.clone(), |name| full_node_name(name))
    }
}

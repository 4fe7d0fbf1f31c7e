//! Copies of what the engine knows of clients, to be shown once its lock is released.

use leveret_model::{
    Arguments, ConnectionIdentity, ConsumerId, Name, QueueId, SessionId, Time, TlsDetails, TopicSubscription,
};

use crate::queue::groups::head::GroupHead;
use crate::runtime::counts::{DeliveryCounts, PublishCounts};
use crate::stream::views::CursorView;

#[derive(Clone, Debug)]
pub struct ConnectionView {
    pub identity: ConnectionIdentity,
    /// `running`; `flow` while it waits for the disk; `blocking` or `blocked` under an alarm.
    pub state: &'static str,
    pub connected_at: Time,
    pub mechanism: String,
    pub client_properties: Arguments,
    pub tls: Option<TlsDetails>,
    pub heartbeat_seconds: u16,
    pub frame_max: u32,
    pub channel_max: u16,
    /// Of STOMP.
    pub minor_version: u8,
    pub is_websocket: bool,
    /// Of MQTT.
    pub client_id: Option<Name>,
    /// See `Protocol::has_channels`.
    pub channels: usize,
    pub unacked: usize,
    pub subscriptions: usize,
    /// Without heartbeats and TLS.
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub unsent_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct SessionView {
    pub id: SessionId,
    pub connection: ConnectionIdentity,
    pub state: &'static str,
    pub confirm: bool,
    pub transactional: bool,
    pub prefetch: u16,
    pub global_prefetch: u16,
    pub consumers: Vec<ConsumerId>,
    pub unacked: usize,
    pub unconfirmed: u64,
    pub uncommitted_messages: usize,
    pub uncommitted_acks: usize,
    pub publishes: PublishCounts,
    pub deliveries: DeliveryCounts,
}

#[derive(Clone, Debug)]
pub struct ConsumerView {
    pub id: ConsumerId,
    pub tag: Name,
    pub channel: u16,
    pub connection: ConnectionIdentity,
    pub queue: Name,
    pub ack_required: bool,
    pub exclusive: bool,
    pub prefetch: u16,
    pub unacked: u32,
    pub active: bool,
    /// `up`, `single_active` or `waiting`.
    pub activity_status: &'static str,
    /// The one in force, from whatever source.
    pub timeout_ms: Option<u64>,
    pub arguments: Arguments,
    /// If it has grants: how much of its credit it has used in all, and how much is left.
    pub granted: Option<(u64, u64)>,
    pub cursor: Option<CursorView>,
}

/// What one consumer, or the `Get`s of one session, have not settled.
#[derive(Clone, Debug)]
pub struct UnackedSummary {
    pub queue: QueueId,
    pub connection: ConnectionIdentity,
    pub channel: u16,
    pub consumer_tag: Option<Name>,
    pub count: u64,
    /// A prefetch limit keeps it from getting more.
    pub is_full: bool,
    pub since_last_delivery_ms: u64,
    /// The longest that it has held a message without renewing its lease.
    pub longest_hold_ms: u64,
    /// All that its session has acked, from any queue.
    pub channel_acks: u64,
    /// The deliveries that have used three quarters of their time, and what the first of them has left.
    pub near_timeout: u64,
    pub time_left_ms: u64,
    pub blocking_head: Option<GroupHead>,
}

/// The consumer that a webhook has on its queue.
#[derive(Clone, Debug)]
pub struct WebhookView {
    pub vhost: Name,
    pub name: Name,
    pub is_paused: bool,
    /// Another consumer is the queue's single active one.
    pub is_standing_by: bool,
    pub unacked: u32,
    /// Since it began to consume.
    pub deliveries: DeliveryCounts,
    /// The messages of its queue that wait for a retry.
    pub waiting: u64,
}

#[derive(Clone, Debug)]
pub struct MqttSessionView {
    pub vhost: Name,
    pub client_id: Name,
    pub user: Name,
    pub backend: Option<Name>,
    pub connection: Option<ConnectionIdentity>,
    pub expiry_seconds: u32,
    pub disconnected_at: Option<Time>,
    pub has_will: bool,
    pub subscriptions: Vec<TopicSubscription>,
    /// The QoS 2 packets that are under way, in both directions.
    pub packets: usize,
    /// Those of its own queues that exist.
    pub queues: Vec<Name>,
    pub ready: u64,
    pub unacked: u64,
}

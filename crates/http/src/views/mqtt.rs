//! MQTT's sessions and retained messages.

use leveret_engine::MqttSessionView;
use leveret_model::TopicSubscription;
use leveret_node::{Handle, Stopped};
use schemars::JsonSchema;
use serde::Serialize;

use super::clients::ConnectionDetails;
use crate::listing::listed_by;

listed_by!(client_id: MqttSession);

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct MqttTotals {
    /// With or without a connection.
    pub sessions: usize,
    pub retained_messages: usize,
    pub retained_bytes: usize,
    pub retained_max_bytes: usize,
}

impl MqttTotals {
    pub fn read(handle: &Handle) -> Result<Self, Stopped> {
        let (sessions, (retained_messages, retained_bytes)) =
            handle.read(|engine| (engine.mqtt().session_count(), engine.mqtt().retained_totals()))?;
        let retained_max_bytes = handle.config().mqtt.retained_max_bytes;
        Ok(Self { sessions, retained_messages, retained_bytes, retained_max_bytes })
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct MqttSession {
    client_id: String,
    vhost: String,
    /// The one who has connected last.
    user: String,
    connected: bool,
    connection_details: Option<ConnectionDetails>,
    /// In milliseconds since the Unix epoch.
    disconnected_at: Option<u64>,
    /// For how long it outlasts its connection. Null is for ever.
    expiry_seconds: Option<u32>,
    has_will: bool,
    subscriptions: Vec<MqttSubscription>,
    /// Its own, without those of shared subscriptions.
    queues: Vec<String>,
    messages_ready: u64,
    messages_unacknowledged: u64,
    /// The QoS 2 packets that are under way, in both directions.
    qos2_packets: usize,
}

#[derive(Serialize, JsonSchema)]
struct MqttSubscription {
    filter: String,
    qos: u8,
    no_local: bool,
    retain_as_published: bool,
    id: Option<u32>,
}

impl From<MqttSessionView> for MqttSession {
    fn from(view: MqttSessionView) -> Self {
        let subscription = |TopicSubscription { filter, qos, no_local, retain_as_published, id }| {
            MqttSubscription { filter: filter.to_string(), qos, no_local, retain_as_published, id }
        };
        Self {
            client_id: view.client_id.to_string(),
            vhost: view.vhost.to_string(),
            user: view.user.to_string(),
            connected: view.connection.is_some(),
            connection_details: view.connection.as_ref().map(ConnectionDetails::from),
            disconnected_at: view.disconnected_at.map(|time| time.0),
            expiry_seconds: Some(view.expiry_seconds).filter(|&seconds| seconds != u32::MAX),
            has_will: view.has_will,
            subscriptions: view.subscriptions.into_iter().map(subscription).collect(),
            queues: view.queues.iter().map(ToString::to_string).collect(),
            messages_ready: view.ready,
            messages_unacknowledged: view.unacked,
            qos2_packets: view.packets,
        }
    }
}

//! What the operator has chosen for the node.

use crate::definitions::QueueType;

#[derive(Clone)]
pub struct Settings {
    pub cluster_name: String,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    pub handshake_timeout_ms: u64,
    pub consumer_timeout_ms: Option<u64>,
    pub message_memory_bytes: usize,
    pub default_queue_type: QueueType,
    /// Users who may log in only from this machine.
    pub loopback_users: Vec<String>,
    /// What a new data directory starts with.
    pub default_vhost: String,
    pub default_user: String,
    pub default_password: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster_name: "leveret".into(),
            channel_max: 2047,
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            handshake_timeout_ms: 10_000,
            consumer_timeout_ms: Some(1_800_000),
            message_memory_bytes: 32 << 20,
            default_queue_type: QueueType::Classic,
            loopback_users: vec!["guest".into()],
            default_vhost: "/".into(),
            default_user: "guest".into(),
            default_password: "guest".into(),
        }
    }
}

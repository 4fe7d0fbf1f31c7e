//! The part of the configuration that the core needs.

use leveret_config::Config;
use leveret_core::{QueueType, Settings};

pub(crate) fn from_config(config: &Config) -> Settings {
    Settings {
        cluster_name: config.cluster_name.clone().unwrap_or_else(crate::machine::node_name),
        channel_max: config.channel_max,
        frame_max: config.frame_max,
        heartbeat_seconds: config.heartbeat_seconds,
        max_message_size: config.max_message_size,
        handshake_timeout_ms: config.handshake_timeout_ms,
        consumer_timeout_ms: config.consumer_timeout_ms,
        message_memory_bytes: config.message_memory_bytes.try_into().unwrap_or(usize::MAX),
        default_queue_type: match config.default_queue_type {
            leveret_config::QueueType::Classic => QueueType::Classic,
            leveret_config::QueueType::Quorum => QueueType::Quorum,
        },
        loopback_users: config.loopback_users.clone(),
        default_vhost: config.default_vhost.clone(),
        default_user: config.default_user.clone(),
        default_password: config.default_pass.expose().into(),
    }
}

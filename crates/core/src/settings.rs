//! What the operator has chosen for the node.

use crate::definitions::QueueType;
use crate::password::HashAlgorithm;
use crate::pattern::Pattern;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mechanism {
    #[default]
    Plain,
    AmqPlain,
    External,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::External => "EXTERNAL",
        }
    }
}

/// The virtual host and the user that a new data directory starts with.
#[derive(Clone)]
pub struct Furnishing {
    pub vhost: String,
    pub user: String,
    pub password: String,
    pub tags: Vec<String>,
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
}

impl Default for Furnishing {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            user: "guest".into(),
            password: "guest".into(),
            tags: vec!["administrator".into()],
            configure: Pattern::everything(),
            write: Pattern::everything(),
            read: Pattern::everything(),
        }
    }
}

#[derive(Clone)]
pub struct Settings {
    pub node_name: String,
    /// It is set at each start. A cluster that has never been given a name has the node's.
    pub cluster_name: Option<String>,
    /// The next start may be on a node of another name.
    pub is_clustered: bool,
    pub connection_max: Option<u32>,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    pub handshake_timeout_ms: u64,
    pub consumer_timeout_ms: Option<u64>,
    /// For exchanges without `x-on-unroutable`.
    pub nacks_unroutable: bool,
    pub message_memory_bytes: usize,
    /// For half-sent messages, open transactions and unsent output. It should hold four of the largest messages.
    pub client_memory_bytes: usize,
    pub default_queue_type: QueueType,
    /// Users who may log in only from this machine.
    pub loopback_users: Vec<String>,
    pub mechanisms: Vec<Mechanism>,
    pub password_hashing: HashAlgorithm,
    pub furnishing: Option<Furnishing>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_name: "leveret".into(),
            cluster_name: None,
            is_clustered: false,
            connection_max: None,
            channel_max: 2047,
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            handshake_timeout_ms: 10_000,
            consumer_timeout_ms: Some(1_800_000),
            nacks_unroutable: false,
            message_memory_bytes: 32 << 20,
            client_memory_bytes: 1 << 30,
            default_queue_type: QueueType::Classic,
            loopback_users: vec!["guest".into()],
            mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain],
            password_hashing: HashAlgorithm::default(),
            furnishing: Some(Furnishing::default()),
        }
    }
}

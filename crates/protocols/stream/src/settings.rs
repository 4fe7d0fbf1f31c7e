//! What the broker offers a client in the handshake, and the limits of its frames.

/// The largest frame before the engine has opened a virtual host for the client.
pub(crate) const HANDSHAKE_FRAME_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    External,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::External => "EXTERNAL",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    pub mechanisms: Vec<Mechanism>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frame_max: 1 << 20,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            mechanisms: vec![Mechanism::Plain],
        }
    }
}

impl Settings {
    /// RabbitMQ does not hold a client to `frame_max`, and rstream's batches go beyond it. So a publish may have
    /// that size and the largest message's together.
    pub(crate) fn max_publish_frame_bytes(&self) -> usize {
        self.max_message_size.saturating_add(self.frame_max.into()).try_into().unwrap_or(usize::MAX)
    }
}

/// Where a client is told to find this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

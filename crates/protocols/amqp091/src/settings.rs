//! What the broker offers a client in the handshake.

use crate::frame;
use crate::inbound::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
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

#[derive(Clone, Debug)]
pub struct Settings {
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    pub mechanisms: Vec<Mechanism>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            channel_max: 2047,
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain],
        }
    }
}

impl Settings {
    /// A message's properties must fit one frame.
    pub fn max_properties_bytes(&self) -> usize {
        self.frame_max as usize - frame::CONTENT_HEADER_OVERHEAD
    }

    /// Those that hold until the client has answered `connection.tune`.
    pub fn limits(&self) -> Limits {
        Limits { frame_max: self.frame_max, max_message_size: self.max_message_size }
    }
}

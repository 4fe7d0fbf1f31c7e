//! What the broker offers a client in the handshake, and the limits that it holds the client to.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Anonymous,
    External,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Anonymous => "ANONYMOUS",
            Self::External => "EXTERNAL",
        }
    }
}

/// The user whom a client without a login stands for.
#[derive(Clone)]
pub struct AnonymousLogin {
    pub user: String,
    pub password: String,
}

impl std::fmt::Debug for AnonymousLogin {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("AnonymousLogin").field("user", &self.user).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    /// Of a message's view for AMQP 0-9-1.
    pub max_properties_bytes: usize,
    pub session_max_per_connection: u16,
    pub link_max_per_session: u32,
    pub mechanisms: Vec<Mechanism>,
    /// Without one, ANONYMOUS is not offered.
    pub anonymous_login: Option<AnonymousLogin>,
    /// For a client whose host name does not begin with `vhost:`.
    pub default_vhost: String,
    /// The name of the node that has the socket.
    pub node: String,
    /// The server's property `product`.
    pub product: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            max_properties_bytes: (128 << 10) - 20,
            session_max_per_connection: 64,
            link_max_per_session: 256,
            mechanisms: vec![Mechanism::Plain, Mechanism::Anonymous],
            anonymous_login: Some(AnonymousLogin { user: "guest".into(), password: "guest".into() }),
            default_vhost: "/".into(),
            node: "leveret@localhost".into(),
            product: "Leveret".into(),
        }
    }
}

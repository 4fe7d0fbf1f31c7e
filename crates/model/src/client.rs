//! What a protocol tells the engine about a client.

use std::fmt;
use std::net::SocketAddr;

use crate::ids::ConnectionId;
use crate::name::{Arguments, Name};
use crate::specs::Actor;

#[derive(Clone, Debug)]
pub struct Login {
    pub user: Name,
    pub credentials: Credentials,
    /// The name of the SASL mechanism.
    pub mechanism: &'static str,
    /// The name that the client has given its connection.
    pub client_name: Option<Name>,
    pub client_properties: Arguments,
}

#[derive(Clone)]
pub enum Credentials {
    Password(Vec<u8>),
    /// TLS has verified a certificate that names the user.
    Certificate,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}

/// What the protocol has agreed with the client. The engine only shows it to operators.
#[derive(Clone, Copy, Debug, Default)]
pub struct Negotiated {
    pub heartbeat_seconds: u16,
    pub frame_max: u32,
    pub session_max: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsDetails {
    pub protocol: String,
    pub cipher: String,
    pub peer_subject: Option<String>,
    pub peer_issuer: Option<String>,
    /// The user that a verified certificate stands for in an EXTERNAL login.
    pub login_name: Option<String>,
}

/// A client within the broker's own process. It needs no login, and is not listed among the connections.
#[derive(Clone, Debug)]
pub struct LocalClient {
    pub kind: LocalKind,
    pub actor: Actor,
    pub vhost: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalKind {
    Http,
    /// Its deliveries have no ack timeout. Its failures get default retry delays if the queue has none.
    Webhook,
}

impl LocalKind {
    /// What the ledger calls the connection.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Webhook => "webhook",
        }
    }
}

/// What tells a connection from others, and who may see it.
#[derive(Clone, Debug)]
pub struct ConnectionIdentity {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub user: Name,
    pub vhost: Name,
    pub client_name: Option<Name>,
}

impl ConnectionIdentity {
    /// The name that RabbitMQ gives a connection.
    pub fn name(&self) -> String {
        format!("{} -> {}", self.peer, self.local)
    }
}

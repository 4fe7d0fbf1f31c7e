//! What a protocol tells the engine about a client.

use std::fmt;
use std::net::SocketAddr;

use minicbor::{Decode, Encode};

use crate::ids::ConnectionId;
use crate::name::{Arguments, Name};
use crate::specs::Actor;

/// The HTTP headers by which a reverse proxy shows that it passes on the request of somebody else.
pub const PROXY_HEADERS: [&str; 11] = [
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
    "x-forwarded-server",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "x-envoy-external-address",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Protocol {
    #[default]
    #[n(0)]
    Amqp091,
    #[n(1)]
    Stream,
    #[n(2)]
    Amqp10,
    #[n(3)]
    Mqtt31,
    #[n(4)]
    Mqtt311,
    #[n(5)]
    Mqtt50,
    #[n(6)]
    Stomp,
}

impl Protocol {
    pub const ALL: [Self; 7] =
        [Self::Amqp091, Self::Stream, Self::Amqp10, Self::Mqtt31, Self::Mqtt311, Self::Mqtt50, Self::Stomp];

    /// Whether operators know its sessions as channels. RabbitMQ serves STOMP through one.
    pub fn has_channels(self) -> bool {
        matches!(self, Self::Amqp091 | Self::Stomp)
    }

    pub fn is_mqtt(self) -> bool {
        matches!(self, Self::Mqtt31 | Self::Mqtt311 | Self::Mqtt50)
    }

    /// Whether its client hears how a publish has ended, given that the session has confirms. QoS 0 has no ack.
    #[inline]
    pub fn answers_publish(self, is_persistent: bool) -> bool {
        is_persistent || !self.is_mqtt()
    }

    /// Whether its client can be told of a refusal only by a close, after which it sends all unconfirmed messages again.
    pub fn resends_after_refusal(self) -> bool {
        matches!(self, Self::Mqtt31 | Self::Mqtt311)
    }

    /// Whether its sessions have confirms even if the client does not wait for them.
    pub fn confirms_unasked(self) -> bool {
        self == Self::Stomp
    }

    /// Whether its ack says that a message has reached no queue, though the publish was not mandatory.
    pub fn reports_unroutable(self) -> bool {
        self == Self::Mqtt50
    }

    /// Whether a message can be delivered again on the connection that still holds it.
    pub fn redelivers_in_session(self) -> bool {
        !self.is_mqtt()
    }

    /// Whether it can stop a client's publishes, and still take its acks.
    pub fn has_windows(self) -> bool {
        self == Self::Amqp10
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Login {
    #[n(0)]
    pub user: Name,
    #[n(1)]
    pub credentials: Credentials,
    /// The name of the SASL mechanism.
    #[n(2)]
    pub mechanism: String,
    /// The name that the client has given its connection.
    #[n(3)]
    pub client_name: Option<Name>,
    #[n(4)]
    pub client_properties: Arguments,
    /// The virtual host that an MQTT client's user name has in it.
    #[n(5)]
    pub vhost: Option<Name>,
    /// It comes over a WebSocket: through a reverse proxy, or from a page that `allow_origins` does not list.
    #[cbor(n(6), default)]
    pub counts_as_remote: bool,
}

impl Login {
    pub fn new(user: Name, credentials: Credentials, mechanism: &str) -> Self {
        let (client_name, client_properties, vhost, counts_as_remote) = Default::default();
        let mechanism = mechanism.into();
        Self { user, credentials, mechanism, client_name, client_properties, vhost, counts_as_remote }
    }

    pub(crate) fn bytes(&self) -> usize {
        let password =
            if let Credentials::Password(password) = &self.credentials { password.len() } else { 0 };
        self.user.len() + password + 2 * self.client_properties.len()
    }
}

#[derive(Clone, Encode, Decode)]
pub enum Credentials {
    #[n(0)]
    Password(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
    /// TLS has verified a certificate that names the user.
    #[n(1)]
    Certificate,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}

/// What the protocol has agreed with the client. The engine only shows it to operators.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Negotiated {
    #[n(0)]
    pub heartbeat_seconds: u16,
    #[n(1)]
    pub frame_max: u32,
    #[n(2)]
    pub session_max: u16,
    /// Of STOMP, whose version is agreed after its greeting.
    #[cbor(n(3), default)]
    pub minor_version: u8,
    #[cbor(n(4), default)]
    pub is_websocket: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TlsDetails {
    #[n(0)]
    pub protocol: String,
    #[n(1)]
    pub cipher: String,
    #[n(2)]
    pub peer_subject: Option<String>,
    #[n(3)]
    pub peer_issuer: Option<String>,
    /// The user that a verified certificate stands for in an EXTERNAL login.
    #[n(4)]
    pub login_name: Option<String>,
    /// The only id that the certificate's MQTT client may have. It is empty if the certificate names none.
    #[n(5)]
    pub client_id: Option<String>,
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
    /// One end of a shovel or a federation link.
    Link,
}

impl LocalKind {
    /// What the ledger calls the connection.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Webhook => "webhook",
            Self::Link => "link",
        }
    }
}

/// What tells a connection from others, and who may see it.
#[derive(Clone, Debug)]
pub struct ConnectionIdentity {
    pub id: ConnectionId,
    pub protocol: Protocol,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub user: Name,
    /// What has let the user in, unless it is one of the broker's own.
    pub backend: Option<Name>,
    pub vhost: Name,
    pub client_name: Option<Name>,
    /// In a cluster, the id of the node that has its socket.
    pub node: Option<u64>,
}

impl ConnectionIdentity {
    /// The name that RabbitMQ gives a connection.
    pub fn name(&self) -> String {
        Self::name_of(self.peer, self.local)
    }

    pub fn name_of(peer: SocketAddr, local: SocketAddr) -> String {
        format!("{peer} -> {local}")
    }
}

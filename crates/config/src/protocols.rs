//! The settings of AMQP 1.0, MQTT and STOMP, and of WebSockets for each.

use std::net::SocketAddr;

use crate::config::GUEST;
use crate::value::Value;
use crate::{CertificateLogin, InvalidValue, QueueType, Secret, SocketOptions, TlsListeners};

/// Where one protocol is served. It is off while it has no address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProtocolListeners {
    pub plain: Vec<SocketAddr>,
    pub tls: Option<TlsListeners>,
    pub socket_options: SocketOptions,
}

impl Default for ProtocolListeners {
    fn default() -> Self {
        // Devices and browsers come back by the thousand after an outage. Linux allows no more by default.
        let socket_options = SocketOptions { backlog: 4096, ..SocketOptions::default() };
        Self { plain: Vec::new(), tls: None, socket_options }
    }
}

impl ProtocolListeners {
    pub fn is_enabled(&self) -> bool {
        !self.plain.is_empty() || self.tls.is_some()
    }
}

/// Who a client is if it gives no login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultLogin {
    pub user: String,
    pub password: Secret,
}

impl Default for DefaultLogin {
    fn default() -> Self {
        Self { user: GUEST.into(), password: Secret::new(GUEST) }
    }
}

/// It shares the listeners of AMQP 0-9-1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amqp10 {
    pub session_max_per_connection: u16,
    pub link_max_per_session: u32,
    /// The server's property of that name.
    pub product: String,
    pub web: WebSockets,
}

impl Default for Amqp10 {
    fn default() -> Self {
        Self {
            session_max_per_connection: 64,
            link_max_per_session: 256,
            product: "Leveret".into(),
            web: WebSockets::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mqtt {
    /// Their TLS has the options of `amqp_tls`.
    pub listeners: ProtocolListeners,
    pub web: WebSockets,
    pub allow_anonymous: bool,
    pub ssl_cert_login: bool,
    /// The part of a certificate that its client's id must equal.
    pub certificate_client_id: Option<CertificateLogin>,
    pub disconnect_on_unauthorized: bool,
    pub vhost: String,
    pub exchange: String,
    pub prefetch: Option<u16>,
    /// `u32::MAX` is for ever.
    pub max_session_expiry_seconds: u32,
    pub topic_alias_maximum: u16,
    pub max_packet_bytes_unauthenticated: usize,
    /// `None` follows `max_message_size`.
    pub max_packet_bytes_authenticated: Option<usize>,
    pub durable_queue_type: QueueType,
    pub retained_max_bytes: usize,
}

impl Default for Mqtt {
    fn default() -> Self {
        Self {
            listeners: ProtocolListeners::default(),
            web: WebSockets::default(),
            allow_anonymous: true,
            ssl_cert_login: false,
            certificate_client_id: None,
            disconnect_on_unauthorized: true,
            vhost: "/".into(),
            exchange: "amq.topic".into(),
            prefetch: None,
            max_session_expiry_seconds: 86_400,
            topic_alias_maximum: 16,
            max_packet_bytes_unauthenticated: 64 << 10,
            max_packet_bytes_authenticated: None,
            durable_queue_type: QueueType::Classic,
            retained_max_bytes: 64 << 20,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stomp {
    /// Their TLS has the options of `amqp_tls`.
    pub listeners: ProtocolListeners,
    pub web: WebSockets,
    /// Whether a WebSocket's messages are binary even if they are valid text.
    pub has_binary_frames: bool,
    /// `None` leaves it to `Config::anonymous_login`.
    pub default_login: Option<DefaultLogin>,
    pub default_vhost: String,
    pub default_topic_exchange: String,
    pub default_nack_requeue: bool,
    pub ssl_cert_login: bool,
    pub implicit_connect: bool,
    pub hide_server_info: bool,
    pub max_frame_bytes: usize,
}

impl Default for Stomp {
    fn default() -> Self {
        Self {
            listeners: ProtocolListeners::default(),
            web: WebSockets::default(),
            has_binary_frames: false,
            default_login: None,
            default_vhost: "/".into(),
            default_topic_exchange: "amq.topic".into(),
            default_nack_requeue: true,
            ssl_cert_login: false,
            implicit_connect: false,
            hide_server_info: false,
            max_frame_bytes: 4 << 20,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebSockets {
    pub listeners: ProtocolListeners,
    /// Empty for the root, and otherwise with a slash at its start and none at its end.
    pub path: String,
    /// If there are any, pages of other origins are refused.
    pub allowed_origins: Vec<String>,
    /// `None` leaves it to the limits of the protocol within.
    pub max_frame_bytes: Option<u64>,
}

impl Default for WebSockets {
    fn default() -> Self {
        Self {
            listeners: ProtocolListeners::default(),
            path: "/ws".into(),
            allowed_origins: Vec::new(),
            max_frame_bytes: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct AnonymousDraft {
    pub login: DefaultLogin,
    is_off: bool,
}

impl AnonymousDraft {
    pub fn set_user(&mut self, value: &Value) -> Result<(), InvalidValue> {
        self.is_off = value.is_any_of(&["none"]);
        value.short_text().map(|user| self.login.user = user)
    }

    pub fn finish(self) -> Option<DefaultLogin> {
        (!self.is_off).then_some(self.login)
    }
}

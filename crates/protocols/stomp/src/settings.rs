//! What an operator can set. The names are those of RabbitMQ's `stomp.*` keys.

use std::fmt;

use leveret_model::{GUEST, Name};

#[derive(Clone, Debug)]
pub struct Settings {
    /// `default_user` and `default_pass`, or else `anonymous_login_user` and `anonymous_login_pass`. With `None`, a
    /// client must give a login or a certificate.
    pub default_login: Option<DefaultLogin>,
    pub default_vhost: Name,
    /// The exchange of `/topic` destinations.
    pub default_topic_exchange: Name,
    /// For a NACK without a `requeue` header.
    pub default_nack_requeue: bool,
    /// A client that gives no login is the user of its certificate.
    pub ssl_cert_login: bool,
    /// A client may leave out CONNECT.
    pub implicit_connect: bool,
    /// CONNECTED has no `server` header.
    pub hide_server_info: bool,
    /// The largest frame that a client may send, with its headers.
    pub max_frame_size: usize,
    /// The broker's own limit on a body.
    pub max_message_size: u64,
    /// The most that a message's headers may take as properties of AMQP 0-9-1, where they must fit one frame.
    pub max_properties_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_login: Some(DefaultLogin { user: GUEST.into(), password: GUEST.into() }),
            default_vhost: "/".into(),
            default_topic_exchange: "amq.topic".into(),
            default_nack_requeue: true,
            ssl_cert_login: false,
            implicit_connect: false,
            hide_server_info: false,
            max_frame_size: 4 << 20,
            max_message_size: 16 << 20,
            max_properties_bytes: (128 << 10) - 20,
        }
    }
}

/// Who a client is if it gives no login. It is checked as any other login is.
#[derive(Clone, PartialEq, Eq)]
pub struct DefaultLogin {
    pub user: Name,
    pub password: Vec<u8>,
}

impl fmt::Debug for DefaultLogin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DefaultLogin").field("user", &self.user).finish_non_exhaustive()
    }
}

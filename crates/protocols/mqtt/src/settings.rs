//! What an operator can set. The names are those of RabbitMQ's `mqtt.*` keys.

use std::fmt;

use leveret_convert::mqtt::{Converter, Incoming};
use leveret_model::{GUEST, Name, Publish};

use crate::packet::{Fault, Reason};

/// The largest packet that the protocol can express, with its fixed header.
pub const MAX_PACKET_BYTES: usize = (256 << 20) + 4;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `anonymous_login_user` and `anonymous_login_pass`. It is `None` without `allow_anonymous`.
    pub anonymous_login: Option<AnonymousLogin>,
    /// A client that gives no login is the user of its certificate.
    pub ssl_cert_login: bool,
    /// A publish or a subscription without permission closes the connection.
    pub disconnect_on_unauthorized: bool,
    /// The engine must have the same one.
    pub exchange: Name,
    /// `None` unless the operator has set it. Only then does it limit a client that states a Receive Maximum.
    pub prefetch: Option<u16>,
    /// `u32::MAX` is `infinity`.
    pub max_session_expiry_interval_seconds: u32,
    pub topic_alias_maximum: u16,
    pub max_packet_size_unauthenticated: usize,
    /// RabbitMQ's default is `max_message_size`.
    pub max_packet_size_authenticated: usize,
    /// The broker's own limit on a body.
    pub max_message_size: u64,
    /// The most that a message's properties may take in AMQP 0-9-1, where they must fit one frame.
    pub max_properties_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            anonymous_login: Some(AnonymousLogin { user: GUEST.into(), password: GUEST.into() }),
            ssl_cert_login: false,
            disconnect_on_unauthorized: true,
            exchange: "amq.topic".into(),
            prefetch: None,
            max_session_expiry_interval_seconds: 86_400,
            topic_alias_maximum: 16,
            max_packet_size_unauthenticated: 64 << 10,
            max_packet_size_authenticated: 16 << 20,
            max_message_size: 16 << 20,
            max_properties_bytes: (128 << 10) - 20,
        }
    }
}

impl Settings {
    pub(crate) fn session_expiry(&self, asked_seconds: u32) -> u32 {
        asked_seconds.min(self.max_session_expiry_interval_seconds)
    }

    /// The message as it is to be stored, if it is within the limits.
    #[inline]
    pub(crate) fn convert<'a>(
        &'a self,
        converter: &'a mut Converter,
        message: &Incoming<'a>,
    ) -> Result<Publish<'a>, Fault> {
        let (size, limit) = (message.payload.len(), self.max_message_size);
        if size as u64 > limit {
            let text = format!("message size {size} is larger than configured max size {limit}");
            return Err(Fault::new(Reason::PACKET_TOO_LARGE, text));
        }
        Ok(converter.publish(&self.exchange, message, self.max_properties_bytes)?)
    }
}

/// Who a client is if it gives no login. It is checked as any other login is.
#[derive(Clone, PartialEq, Eq)]
pub struct AnonymousLogin {
    pub user: Name,
    pub password: Vec<u8>,
}

impl fmt::Debug for AnonymousLogin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("AnonymousLogin").field("user", &self.user).finish_non_exhaustive()
    }
}

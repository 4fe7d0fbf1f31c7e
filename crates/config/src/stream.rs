//! The settings of the stream protocol.

use std::net::SocketAddr;

use crate::{SocketOptions, TlsListeners};

pub(crate) const STREAM_PORT: u16 = 5552;

/// The protocol is off while it has no listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    pub listeners: Vec<SocketAddr>,
    /// It has the options of `amqp_tls`.
    pub tls: Option<TlsListeners>,
    pub socket_options: SocketOptions,
    /// What clients are told to dial. `None` leaves it to the server.
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    pub advertised_tls_host: Option<String>,
    pub advertised_tls_port: Option<u16>,
    /// At least 4096.
    pub frame_max: u32,
    /// 0 proposes no heartbeats.
    pub heartbeat_seconds: u16,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            listeners: Vec::new(),
            tls: None,
            socket_options: SocketOptions::default(),
            advertised_host: None,
            advertised_port: None,
            advertised_tls_host: None,
            advertised_tls_port: None,
            frame_max: 1 << 20,
            heartbeat_seconds: 60,
        }
    }
}

impl Stream {
    pub fn is_enabled(&self) -> bool {
        !self.listeners.is_empty() || self.tls.is_some()
    }
}

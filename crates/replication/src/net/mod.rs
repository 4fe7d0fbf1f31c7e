//! How nodes talk: one port, on which each connection starts TLS, proves the secret and then carries requests.

mod addresses;
mod appends;
mod client;
mod ephemeral;
mod handshake;
mod messages;
mod service;
mod transport;
mod wire;

pub(crate) use self::client::{Network, PeerClient};
pub(crate) use self::handshake::Authenticator;
pub use self::handshake::PeerTls;
pub(crate) use self::messages::Request;
pub use self::messages::reencode_request;
pub(crate) use self::service::serve;
pub(crate) use self::transport::TlsTransport;
pub use self::transport::{OnAccept, PeerSocket, Transport};
pub(crate) use self::wire::{halves, invalid};

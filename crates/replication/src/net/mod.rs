//! How nodes talk: one port, on which each connection starts TLS, proves the secret and then carries requests.

mod client;
mod ephemeral;
mod handshake;
mod messages;
mod service;
mod wire;

pub(crate) use self::client::{Network, PeerClient};
pub(crate) use self::handshake::Authenticator;
pub use self::handshake::PeerTls;
pub(crate) use self::messages::Request;
pub use self::messages::{ClientTls, ProxiedClient};
pub(crate) use self::service::serve;
pub use self::wire::PeerSocket;

//! Certificates, keys and revocation lists in files, and the TLS of the connections that Leveret opens.
//! The listeners' side is in `node`.

mod client;
mod connector;
mod encrypted;
mod file;
mod verifier;

pub use client::{client_config, protocol_versions, provider, system_authorities};
pub use connector::Connector;
pub use file::{FileError, PemFile, certified_key};
pub use tokio_rustls::client::TlsStream;

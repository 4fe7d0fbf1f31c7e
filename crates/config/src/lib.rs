//! Leveret's configuration: files in the syntax of `rabbitmq.conf`, and environment variables,
//! read into one plain [`Config`]. Every key is a row of the table in `keys.rs`.

mod address;
mod cluster;
mod config;
mod draft;
mod environment;
mod error;
mod files;
mod interpolation;
mod keys;
mod listeners;
mod load;
mod lookup;
#[cfg(test)]
mod manual;
mod secret;
mod size;
mod syntax;
mod tls;
mod value;

pub use address::parse_address;
pub use cluster::{Cluster, FEWEST_NODES};
pub use config::{
    AuthMechanism, CertificateLogin, Config, Level, Limit, Log, PasswordHashing, Permissions, QueueType,
    SanType, SocketOptions,
};
pub use error::{Error, InvalidValue};
pub use load::{Loaded, load};
pub use secret::Secret;
pub use size::{parse_fraction, parse_ratio, parse_size};
pub use tls::{ClientCertificates, Tls, TlsListeners, TlsVersion};

//! Leveret's configuration: files in the syntax of `rabbitmq.conf`, and environment variables,
//! read into one plain [`Config`]. Every key is a row of the table in `keys.rs`.

mod address;
mod advanced;
mod auth;
mod client_tls;
mod cluster;
mod config;
mod draft;
mod duration;
mod env_file;
mod environment;
mod erlang;
mod error;
mod files;
mod formation;
mod http;
mod interpolation;
mod keys;
pub mod ldap;
mod listeners;
mod load;
mod lookup;
#[cfg(test)]
mod manual;
mod oauth2;
mod overrides;
mod password_rules;
mod plugins;
mod protocols;
mod quotas;
mod revocation;
mod secret;
mod single_sign_on;
mod size;
mod sources;
mod stream;
mod syntax;
mod tls;
mod value;
mod vhost_defaults;

pub use auth::{Auth, AuthCache, AuthHttp, BackendChoice, BackendKind, ChainEntry};
pub use client_tls::{BackendTls, ClientTls, ServerName};
pub use cluster::{Cluster, DnsDiscovery, FEWEST_NODES};
pub use config::{
    AuthMechanism, CertificateLogin, Config, Interceptors, Level, Limit, Log, OnUnroutable, PasswordHashing,
    Permissions, QueueType, SanType, SocketOptions,
};
pub use duration::parse_duration_ms;
pub use error::{Error, InvalidValue};
pub use http::{Cors, Metrics, MetricsAccess, lists_origin};
pub use load::{Loaded, find_data_dir, load};
pub use oauth2::{OAuth2, OAuthEndpoints, OAuthProvider, ResourceServer};
pub use overrides::ListenerOverride;
pub use password_rules::PasswordRules;
pub use plugins::{EnabledPlugins, PERMANENT_PLUGINS, PROTOCOL_PLUGINS, PluginSource, Plugins};
pub use protocols::{Amqp10, DefaultLogin, Mqtt, ProtocolListeners, Stomp, WebSockets};
pub use quotas::Quotas;
pub use revocation::{Revocation, RevocationCheck};
pub use secret::Secret;
pub use single_sign_on::{OAuthClient, SignOnOption, SingleSignOn};
pub use size::{parse_fraction, parse_ratio, parse_size};
pub use stream::Stream;
pub use tls::{ClientCertificates, Tls, TlsListeners, TlsVersion};
pub use vhost_defaults::{DefaultLimits, DefaultPolicy, DefaultUser, VhostDefaults};

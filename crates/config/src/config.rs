//! The settings that the broker runs with, and their defaults.

use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;

use crate::address::EVERY_INTERFACE;
use crate::{
    Amqp10, Auth, Cluster, Cors, DefaultLogin, Metrics, Mqtt, PasswordRules, Secret, Stomp, Stream,
    TlsListeners, VhostDefaults,
};

pub(crate) const AMQP_PORT: u16 = 5672;
pub(crate) const HTTP_PORT: u16 = 15672;
pub(crate) const HTTPS_PORT: u16 = 15671;
pub(crate) const PROMETHEUS_PORT: u16 = 15692;
pub(crate) const PROMETHEUS_TLS_PORT: u16 = 15691;
pub(crate) const GUEST: &str = "guest";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub data_dir: PathBuf,
    /// `None` on a single node.
    pub cluster: Option<Cluster>,
    pub plugins: crate::Plugins,

    /// In every listener, the address `[::]` stands for all interfaces, IPv4 ones included.
    pub amqp_listeners: Vec<SocketAddr>,
    pub amqp_tls: Option<TlsListeners>,
    pub amqp10: Amqp10,
    pub stream: Stream,
    pub mqtt: Mqtt,
    pub stomp: Stomp,
    /// No shovel declares its queues, unless its definition says so.
    pub shovels_are_predeclared: bool,
    pub backend_tls: crate::BackendTls,
    pub ldap: crate::ldap::Ldap,
    pub http_listener: Option<SocketAddr>,
    pub http_tls: Option<TlsListeners>,
    /// Headers for every management response. Names are in lower case, values in printable ASCII.
    pub http_headers: Vec<(&'static str, String)>,
    /// What the API's and the console's paths start with: nothing, or such as `/mq`.
    pub http_path_prefix: String,
    /// `None` leaves each route its own limit.
    pub http_max_body_bytes: Option<usize>,
    pub cors: Cors,
    /// Whether only the broker's owner may set and delete operator policies.
    pub locks_operator_policies: bool,
    /// How long a login to the console lasts.
    pub session_minutes: u32,
    /// Whether the management API refuses names and passwords.
    pub disables_basic_auth: bool,
    pub single_sign_on: Option<crate::SingleSignOn>,
    pub oauth2: crate::OAuth2,
    pub prometheus_listener: Option<SocketAddr>,
    pub prometheus_tls: Option<TlsListeners>,
    pub metrics: Metrics,
    /// For AMQP sockets.
    pub socket_options: SocketOptions,
    /// Who may send a PROXY header. If it is empty, any loopback or private address may.
    pub trusted_proxies: Vec<IpNet>,
    /// `None` leaves the number to the server.
    pub network_threads: Option<usize>,

    /// Messaging connections on this node. `None` is no limit.
    pub connection_max: Option<u32>,
    /// Never 0: "no limit" is read as 65535.
    pub channel_max: u16,
    /// At least 4096.
    pub frame_max: u32,
    /// 0 proposes no heartbeats.
    pub heartbeat_seconds: u16,
    pub max_message_size: u64,
    pub consumer_timeout_ms: Option<u64>,
    /// For exchanges without `x-on-unroutable`.
    pub on_unroutable: OnUnroutable,
    /// How long, and how much, `amq.leveret.undelivered` keeps in each virtual host.
    pub undelivered_ttl_ms: u64,
    pub undelivered_max_bytes: u64,
    pub audit_enabled: bool,
    pub audit_ttl_ms: u64,
    pub audit_max_bytes: u64,
    /// Without one, `amq.rabbitmq.event` is in the default virtual host, and binding to it takes a tag.
    pub event_exchange_vhost: Option<String>,
    pub handshake_timeout_ms: u64,
    pub tls_handshake_timeout_ms: u64,
    pub interceptors: Interceptors,
    /// Whether a quorum queue may be declared again as a classic one.
    pub relaxes_quorum_redeclaration: bool,
    /// `None` is no limit.
    pub channel_max_per_node: Option<u32>,
    /// `None` is no limit.
    pub vhost_max: Option<u32>,
    pub vhost_defaults: VhostDefaults,

    pub default_vhost: String,
    pub default_user: String,
    pub default_pass: Secret,
    pub default_user_tags: Vec<String>,
    pub default_permissions: Permissions,
    pub default_queue_type: QueueType,
    /// A JSON file, or a directory of them, to import at a start. With it, the default user and
    /// virtual host are not created.
    pub definitions_path: Option<PathBuf>,
    pub skips_unchanged_definitions: bool,
    pub cluster_name: Option<String>,
    /// The host in `RABBITMQ_NODENAME`, by which scripts may name this node.
    pub node_host: Option<String>,
    /// For the only pod of a StatefulSet: where the next pods would listen for other nodes, as `HOST:PORT`.
    pub later_pods: Vec<String>,

    pub auth: Auth,
    pub loopback_users: Vec<String>,
    /// Whether `guest` may also log in from the networks that the machine's interfaces are on.
    pub guest_from_local_networks: bool,
    /// Whether a user is confined as `guest` is, for as long as its password is `guest`.
    pub confines_default_password: bool,
    /// The users that a `loopback_users` line names, be it to confine or to free them.
    pub users_with_loopback_rule: Vec<String>,
    /// In the order in which they are offered. Never empty.
    pub auth_mechanisms: Vec<AuthMechanism>,
    /// `None` if every client must give a login.
    pub anonymous_login: Option<DefaultLogin>,
    pub certificate_login: CertificateLogin,
    pub password_hashing: PasswordHashing,
    pub password_rules: PasswordRules,

    /// The node's budget for message bodies in memory.
    pub message_memory_bytes: u64,
    /// The node's budget for what it holds on behalf of connections. `None` is half of the watermark.
    pub client_memory_bytes: Option<u64>,
    pub quotas: crate::Quotas,
    pub memory_high_watermark: Limit,
    pub disk_free_limit: Limit,
    /// Stands in for the detected memory in relative limits.
    pub total_memory_override_bytes: Option<u64>,

    pub log: Log,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: "./leveret-data".into(),
            cluster: None,
            plugins: crate::Plugins::default(),
            amqp_listeners: vec![SocketAddr::new(EVERY_INTERFACE, AMQP_PORT)],
            amqp_tls: None,
            amqp10: Amqp10::default(),
            stream: Stream::default(),
            mqtt: Mqtt::default(),
            stomp: Stomp::default(),
            shovels_are_predeclared: false,
            backend_tls: crate::BackendTls::default(),
            ldap: crate::ldap::Ldap::default(),
            http_listener: Some(SocketAddr::new(EVERY_INTERFACE, HTTP_PORT)),
            http_tls: None,
            http_headers: Vec::new(),
            http_path_prefix: String::new(),
            http_max_body_bytes: None,
            cors: Cors::default(),
            locks_operator_policies: false,
            session_minutes: 480,
            disables_basic_auth: false,
            single_sign_on: None,
            oauth2: crate::OAuth2::default(),
            prometheus_listener: Some(SocketAddr::new(EVERY_INTERFACE, PROMETHEUS_PORT)),
            prometheus_tls: None,
            metrics: Metrics::default(),
            socket_options: SocketOptions::default(),
            trusted_proxies: Vec::new(),
            network_threads: None,
            connection_max: None,
            channel_max: 2047,
            frame_max: 131_072,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            consumer_timeout_ms: Some(1_800_000),
            on_unroutable: OnUnroutable::Ack,
            undelivered_ttl_ms: 7 * 24 * 3_600_000,
            undelivered_max_bytes: 256 << 20,
            audit_enabled: true,
            audit_ttl_ms: 400 * 24 * 3_600_000,
            audit_max_bytes: 256 << 20,
            event_exchange_vhost: None,
            handshake_timeout_ms: 10_000,
            tls_handshake_timeout_ms: 5_000,
            interceptors: Interceptors::default(),
            relaxes_quorum_redeclaration: false,
            channel_max_per_node: None,
            vhost_max: None,
            vhost_defaults: VhostDefaults::default(),
            default_vhost: "/".into(),
            default_user: GUEST.into(),
            default_pass: Secret::new(GUEST),
            default_user_tags: vec!["administrator".into()],
            default_permissions: Permissions::default(),
            default_queue_type: QueueType::default(),
            definitions_path: None,
            skips_unchanged_definitions: true,
            cluster_name: None,
            node_host: None,
            later_pods: Vec::new(),
            auth: Auth::default(),
            loopback_users: vec![GUEST.into()],
            guest_from_local_networks: false,
            confines_default_password: true,
            users_with_loopback_rule: Vec::new(),
            auth_mechanisms: vec![AuthMechanism::Plain, AuthMechanism::AmqPlain, AuthMechanism::Anonymous],
            anonymous_login: Some(DefaultLogin::default()),
            certificate_login: CertificateLogin::default(),
            password_hashing: PasswordHashing::default(),
            password_rules: PasswordRules::default(),
            message_memory_bytes: 32 << 20,
            client_memory_bytes: None,
            quotas: crate::Quotas::default(),
            memory_high_watermark: Limit::Relative(0.6),
            disk_free_limit: Limit::Absolute(50_000_000),
            total_memory_override_bytes: None,
            log: Log::default(),
        }
    }
}

impl Config {
    /// The TLS listeners of all messaging protocols.
    pub fn messaging_tls(&self) -> impl Iterator<Item = &TlsListeners> {
        let (mqtt, stomp) = (&self.mqtt, &self.stomp);
        let others = [
            &mqtt.listeners,
            &stomp.listeners,
            &mqtt.web.listeners,
            &stomp.web.listeners,
            &self.amqp10.web.listeners,
        ];
        self.amqp_tls.iter().chain(&self.stream.tls).chain(others.into_iter().flat_map(|it| &it.tls))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketOptions {
    pub backlog: u32,
    pub nodelay: bool,
    pub keepalive: bool,
    /// `None` leaves the size to the kernel, which then tunes it for each connection.
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
    /// Whether each connection must begin with a header of the PROXY protocol.
    pub proxy_protocol: bool,
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self {
            backlog: 1024,
            nodelay: true,
            keepalive: false,
            send_buffer_bytes: None,
            receive_buffer_bytes: None,
            proxy_protocol: false,
        }
    }
}

/// What is added to each published message. One that is set says whether it overwrites the publisher's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interceptors {
    pub timestamp: Option<bool>,
    pub routing_node: Option<bool>,
}

/// Regular expressions, not yet compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permissions {
    pub configure: String,
    pub write: String,
    pub read: String,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { configure: ".*".into(), write: ".*".into(), read: ".*".into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnUnroutable {
    Ack,
    Nack,
    Drop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueType {
    #[default]
    Classic,
    Quorum,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthMechanism {
    Plain,
    AmqPlain,
    External,
    /// For AMQP 1.0 alone.
    Anonymous,
}

/// The part of a client's certificate that names it: as a user in an EXTERNAL login, or as an MQTT client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CertificateLogin {
    #[default]
    DistinguishedName,
    CommonName,
    /// `index` counts from 0, among the names of that type.
    SubjectAlternativeName {
        san_type: SanType,
        index: usize,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SanType {
    #[default]
    Dns,
    Ip,
    Email,
    Uri,
    OtherName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PasswordHashing {
    #[default]
    Sha256,
    Sha512,
    Md5,
}

/// The level at which an alarm goes off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// A multiple of the machine's memory. That holds for the disk's limit too.
    Relative(f64),
    /// In bytes.
    Absolute(u64),
}

impl Limit {
    pub fn bytes(self, total_memory_bytes: u64) -> u64 {
        match self {
            Self::Relative(ratio) => (total_memory_bytes as f64 * ratio) as u64,
            Self::Absolute(bytes) => bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub level: Level,
    pub json: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    Debug,
    #[default]
    Info,
    Warning,
    Error,
    None,
}

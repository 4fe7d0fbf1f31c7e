//! What the operator has chosen for the node.

use leveret_model::{
    Cluster, Error, FeatureLevel, HashAlgorithm, Pattern, Properties, QueueType, VhostDefinition,
    parse_expiration,
};

use crate::catalog::Catalog;
use crate::catalog::interceptors::Interceptors;
use crate::catalog::logins::UserDirectory;
use crate::catalog::loopback::LoopbackUsers;
use crate::catalog::password_rules::PasswordRules;
use crate::catalog::quotas::Quotas;
use crate::catalog::vhost_defaults::VhostDefaults;
use crate::routing::unroutable::OnUnroutable;

/// The virtual host and the user that a new data directory starts with.
#[derive(Clone)]
pub struct DefaultAccount {
    pub vhost: String,
    pub user: String,
    pub password: String,
    pub tags: Vec<String>,
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
}

impl Default for DefaultAccount {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            user: "guest".into(),
            password: "guest".into(),
            tags: vec!["administrator".into()],
            configure: Pattern::everything(),
            write: Pattern::everything(),
            read: Pattern::everything(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct AuditSettings {
    /// While it is off, the entries that exist still stay for their time.
    pub is_enabled: bool,
    pub ttl_ms: u64,
    pub max_bytes: u64,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self { is_enabled: true, ttl_ms: 400 * 24 * 3_600_000, max_bytes: 256 << 20 }
    }
}

/// Where `amq.rabbitmq.event` is, and who may bind to it.
#[derive(Clone, Debug)]
pub struct EventExchange {
    pub vhost: String,
    /// Its events are about all virtual hosts and users. So unless the operator has chosen the virtual host, a
    /// read permission is not enough, and binding takes the tag `monitoring` or `administrator`.
    pub needs_tag: bool,
}

#[derive(Clone, Debug)]
pub struct MqttSettings {
    /// For a client whose user name names none, and to which no global parameter applies.
    pub vhost: String,
    pub exchange: String,
    /// That of the queues of sessions that outlast their connections, for QoS 1 and 2.
    pub durable_queue_type: QueueType,
    /// For all virtual hosts together.
    pub retained_max_bytes: usize,
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            exchange: "amq.topic".into(),
            durable_queue_type: QueueType::Classic,
            retained_max_bytes: 64 << 20,
        }
    }
}

/// Where the broker's own accounts stand in the chain of auth backends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginOrder {
    InternalOnly,
    /// Its own users never wait for a backend.
    InternalFirst,
    BackendFirst,
}

#[derive(Clone)]
pub struct Settings {
    pub node_name: String,
    /// It is set at each start. A cluster that has never been given a name has the node's.
    pub cluster_name: Option<String>,
    /// The next start may be on a node of another name, with clients that have stayed connected. So connections
    /// and all that is transient are journalled too.
    pub is_clustered: bool,
    /// The level in force. In a cluster it rises with `Engine::raise_feature_level`.
    pub feature_level: FeatureLevel,
    pub connection_max: Option<u32>,
    /// The engine adds no header that would make properties longer than this, as no client could be sent them.
    pub max_properties_bytes: usize,
    pub max_message_size: u64,
    pub handshake_timeout_ms: u64,
    pub consumer_timeout_ms: Option<u64>,
    /// For exchanges without `x-on-unroutable`.
    pub on_unroutable: OnUnroutable,
    /// How long, and how much, `amq.leveret.undelivered` keeps in each virtual host.
    pub undelivered_ttl_ms: u64,
    pub undelivered_max_bytes: u64,
    pub audit: AuditSettings,
    pub event_exchange: EventExchange,
    pub mqtt: MqttSettings,
    pub message_memory_bytes: usize,
    /// For all that connections hold. It should have room for four of the largest messages.
    pub client_memory_bytes: usize,
    pub quotas: Quotas,
    pub default_queue_type: QueueType,
    /// Whether a quorum queue may be declared again as a classic one.
    pub relaxes_quorum_redeclaration: bool,
    pub interceptors: Interceptors,
    pub channel_max_per_node: Option<u32>,
    pub vhost_max: Option<u32>,
    pub vhost_defaults: VhostDefaults,
    pub loopback_users: LoopbackUsers,
    pub login_order: LoginOrder,
    pub password_hashing: HashAlgorithm,
    pub password_rules: PasswordRules,
    pub default_account: Option<DefaultAccount>,
}

impl Settings {
    pub(crate) fn directory<'a>(&'a self, catalog: &'a Catalog) -> UserDirectory<'a> {
        // A member of an earlier release would take an external user for its own user of that name.
        let admits_external = !self.is_clustered || self.feature_level >= FeatureLevel::SECOND;
        UserDirectory { users: catalog.users(), loopback_users: &self.loopback_users, admits_external }
    }

    pub(crate) fn name_of<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        cluster.name.as_ref().unwrap_or(&self.node_name)
    }

    /// What a protocol checks of a message that a client publishes, for one that comes in another way.
    pub fn check_message<'a>(
        &self,
        routing_key: &[u8],
        properties: &'a [u8],
        body: &[u8],
    ) -> Result<Properties<'a>, Error> {
        let (size, max, room) = (body.len() as u64, self.max_message_size, self.max_properties_bytes);
        Err(Error::invalid(match Properties::parse(properties) {
            _ if routing_key.len() > u8::MAX.into() => "the routing key is longer than 255 bytes".into(),
            _ if size > max => format!("message size {size} is larger than configured max size {max}"),
            _ if properties.len() > room => {
                format!("the properties do not fit a frame, which has room for {room} bytes")
            }
            Err(cause) => format!("invalid properties: {cause}"),
            Ok(parsed) => return parsed.expiration.map(parse_expiration).transpose().map(|_| parsed),
        }))
    }

    /// The type of a lasting queue that is declared without one.
    pub(crate) fn default_queue_type_in(&self, vhost: &VhostDefinition) -> QueueType {
        vhost.default_queue_type.unwrap_or(self.default_queue_type)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_name: "leveret".into(),
            cluster_name: None,
            is_clustered: false,
            feature_level: FeatureLevel::HIGHEST,
            connection_max: None,
            max_properties_bytes: (128 << 10) - 20,
            max_message_size: 16 << 20,
            handshake_timeout_ms: 10_000,
            consumer_timeout_ms: Some(1_800_000),
            on_unroutable: OnUnroutable::Keep,
            undelivered_ttl_ms: 7 * 24 * 3_600_000,
            undelivered_max_bytes: 256 << 20,
            audit: AuditSettings::default(),
            event_exchange: EventExchange { vhost: "/".into(), needs_tag: true },
            mqtt: MqttSettings::default(),
            message_memory_bytes: 32 << 20,
            client_memory_bytes: 1 << 30,
            quotas: Quotas::default(),
            default_queue_type: QueueType::Classic,
            relaxes_quorum_redeclaration: false,
            interceptors: Interceptors::default(),
            channel_max_per_node: None,
            vhost_max: None,
            vhost_defaults: VhostDefaults::default(),
            loopback_users: LoopbackUsers::default(),
            login_order: LoginOrder::InternalOnly,
            password_hashing: HashAlgorithm::default(),
            password_rules: PasswordRules::default(),
            default_account: Some(DefaultAccount::default()),
        }
    }
}

//! The part of the configuration that the engine and the gateway need.

use leveret_config::{Config, PasswordHashing};
use leveret_engine::{
    AuditSettings, DefaultAccount, EventExchange, Interceptors, LoopbackUsers, MqttSettings, OnUnroutable,
    PasswordRules, Quotas, Settings,
};
use leveret_model::{FeatureLevel, HashAlgorithm, Pattern, QueueType};

use crate::{Error, machine, services, vhost_defaults};

/// `client_memory` holds at least this many of the largest messages. With less, deliveries in flight could
/// leave no room to publish one.
const LARGEST_MESSAGES_IN_CLIENT_MEMORY: u64 = 4;

fn client_memory_bytes(config: &Config) -> u64 {
    let usual = || config.memory_high_watermark.bytes(machine::memory_bytes(config)) / 2;
    let largest = config.max_message_size + 2 * u64::from(config.frame_max);
    config.client_memory_bytes.unwrap_or_else(usual).max(LARGEST_MESSAGES_IN_CLIENT_MEMORY * largest)
}

fn pattern(key: &'static str, source: &str) -> Result<Pattern, Error> {
    Pattern::new(source).map_err(|refusal| Error::Setting { key, cause: refusal.reason })
}

fn password_rules(config: &Config) -> Result<PasswordRules, Error> {
    let rules = &config.password_rules;
    let pattern =
        rules.pattern.as_ref().map(|source| pattern("credential_validator.regexp", source)).transpose()?;
    Ok(PasswordRules { min_bytes: rules.min_bytes, pattern })
}

fn quotas(config: &Config) -> Quotas {
    /// A watermark of 0 is a way to block publishers, and must not keep clients from declaring.
    const LEAST_TOPOLOGY_BYTES: u64 = 32 << 20;
    let half_watermark = config.memory_high_watermark.bytes(machine::memory_bytes(config)) / 2;
    let given = config.quotas;
    Quotas {
        cluster_queue_limit: given.cluster_queue_limit,
        cluster_exchange_limit: given.cluster_exchange_limit,
        cluster_binding_limit: given.cluster_binding_limit,
        cluster_consumer_limit: given.cluster_consumer_limit,
        consumer_max_per_channel: given.consumer_max_per_channel,
        max_arguments: given.max_arguments,
        max_cc_keys: given.max_cc_keys,
        max_copies: given.max_copies,
        max_routing_steps: given.max_routing_steps,
        topology_memory_bytes: given
            .topology_memory_bytes
            .unwrap_or(half_watermark.max(LEAST_TOPOLOGY_BYTES)),
    }
}

fn default_account(config: &Config) -> Result<DefaultAccount, Error> {
    let name = |key, name: &String| match name.len() {
        1..=255 => Ok(name.clone()),
        _ => Err(Error::Setting { key, cause: "a name must have 1 to 255 bytes".into() }),
    };
    Ok(DefaultAccount {
        vhost: name("default_vhost", &config.default_vhost)?,
        user: name("default_user", &config.default_user)?,
        password: config.default_pass.expose().into(),
        tags: config.default_user_tags.clone(),
        configure: pattern("default_permissions.configure", &config.default_permissions.configure)?,
        write: pattern("default_permissions.write", &config.default_permissions.write)?,
        read: pattern("default_permissions.read", &config.default_permissions.read)?,
    })
}

pub(crate) fn loopback_users(config: &Config) -> LoopbackUsers {
    let guest_networks =
        if config.guest_from_local_networks { machine::local_networks() } else { Vec::new() };
    LoopbackUsers {
        names: config.loopback_users.clone(),
        guest_networks,
        confines_default_password: config.confines_default_password,
        with_own_rule: config.users_with_loopback_rule.clone(),
    }
}

fn queue_type(given: leveret_config::QueueType) -> QueueType {
    match given {
        leveret_config::QueueType::Classic => QueueType::Classic,
        leveret_config::QueueType::Quorum => QueueType::Quorum,
        leveret_config::QueueType::Stream => QueueType::Stream,
    }
}

pub(crate) fn gateway(config: &Config, cluster: &leveret_config::Cluster) -> leveret_gateway::Settings {
    leveret_gateway::Settings {
        failover_timeout_ms: cluster.failover_timeout.as_millis() as u64,
        handshake_timeout_ms: config.handshake_timeout_ms,
        memory_bytes: client_memory_bytes(config).try_into().unwrap_or(usize::MAX),
    }
}

pub(crate) fn from_config(
    config: &Config,
    loopback_users: &LoopbackUsers,
    feature_level: FeatureLevel,
) -> Result<Settings, Error> {
    Ok(Settings {
        node_name: machine::node_name(config),
        cluster_name: config.cluster_name.clone(),
        is_clustered: config.cluster.is_some(),
        feature_level,
        connection_max: config.connection_max,
        max_properties_bytes: services::max_properties_bytes(config),
        max_message_size: config.max_message_size,
        handshake_timeout_ms: config.handshake_timeout_ms,
        consumer_timeout_ms: config.consumer_timeout_ms,
        on_unroutable: match config.on_unroutable {
            leveret_config::OnUnroutable::Ack => OnUnroutable::Keep,
            leveret_config::OnUnroutable::Nack => OnUnroutable::Nack,
            leveret_config::OnUnroutable::Drop => OnUnroutable::Drop,
        },
        undelivered_ttl_ms: config.undelivered_ttl_ms,
        undelivered_max_bytes: config.undelivered_max_bytes,
        audit: AuditSettings {
            is_enabled: config.audit_enabled,
            ttl_ms: config.audit_ttl_ms,
            max_bytes: config.audit_max_bytes,
        },
        event_exchange: EventExchange {
            vhost: config.event_exchange_vhost.as_ref().unwrap_or(&config.default_vhost).clone(),
            needs_tag: config.event_exchange_vhost.is_none(),
        },
        message_memory_bytes: config.message_memory_bytes.try_into().unwrap_or(usize::MAX),
        client_memory_bytes: client_memory_bytes(config).try_into().unwrap_or(usize::MAX),
        quotas: quotas(config),
        default_queue_type: queue_type(config.default_queue_type),
        relaxes_quorum_redeclaration: config.relaxes_quorum_redeclaration,
        interceptors: Interceptors {
            timestamp: config.interceptors.timestamp,
            routing_node: config.interceptors.routing_node,
        },
        channel_max_per_node: config.channel_max_per_node,
        vhost_max: config.vhost_max,
        vhost_defaults: vhost_defaults::compile(&config.vhost_defaults)?,
        loopback_users: loopback_users.clone(),
        login_order: crate::logins::order(&config.auth.chain),
        password_hashing: match config.password_hashing {
            PasswordHashing::Sha256 => HashAlgorithm::Sha256,
            PasswordHashing::Sha512 => HashAlgorithm::Sha512,
            PasswordHashing::Md5 => HashAlgorithm::Md5,
        },
        password_rules: password_rules(config)?,
        default_account: config.definitions_path.is_none().then(|| default_account(config)).transpose()?,
        mqtt: MqttSettings {
            vhost: config.mqtt.vhost.clone(),
            exchange: config.mqtt.exchange.clone(),
            durable_queue_type: queue_type(config.mqtt.durable_queue_type),
            retained_max_bytes: config.mqtt.retained_max_bytes,
        },
    })
}

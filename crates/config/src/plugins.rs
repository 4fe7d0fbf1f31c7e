//! RabbitMQ's plugins whose work is built in, and its list of the enabled ones. That list only says which protocols
//! are served on their usual ports.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::address::EVERY_INTERFACE;
use crate::environment::{ENABLED_PLUGINS, ENABLED_PLUGINS_FILE, Environment, path_in};
use crate::files::Files;
use crate::listeners::{WEB_AMQP_PORT, WEB_MQTT_PORT, WEB_STOMP_PORT};
use crate::sources::Sources;
use crate::{Config, Error};

const FILE: &str = "enabled_plugins";
const ALL: &str = "ALL";

/// What these do is there whether or not they are enabled.
pub const PERMANENT_PLUGINS: &[&str] = &[
    "rabbitmq_amqp1_0",
    "rabbitmq_auth_backend_cache",
    "rabbitmq_auth_backend_http",
    "rabbitmq_auth_backend_ldap",
    "rabbitmq_auth_backend_oauth2",
    "rabbitmq_auth_mechanism_ssl",
    "rabbitmq_consistent_hash_exchange",
    "rabbitmq_delayed_message_exchange",
    "rabbitmq_event_exchange",
    "rabbitmq_exchange_federation",
    "rabbitmq_federation",
    "rabbitmq_federation_common",
    "rabbitmq_federation_management",
    "rabbitmq_federation_prometheus",
    "rabbitmq_management",
    "rabbitmq_management_agent",
    "rabbitmq_message_deduplication",
    "rabbitmq_peer_discovery_common",
    "rabbitmq_peer_discovery_k8s",
    "rabbitmq_prometheus",
    "rabbitmq_queue_federation",
    "rabbitmq_random_exchange",
    "rabbitmq_recent_history_exchange",
    "rabbitmq_sharding",
    "rabbitmq_shovel",
    "rabbitmq_shovel_management",
    "rabbitmq_shovel_prometheus",
    "rabbitmq_web_dispatch",
];

/// These open a protocol's port.
pub const PROTOCOL_PLUGINS: &[&str] = &[
    "rabbitmq_mqtt",
    "rabbitmq_stomp",
    "rabbitmq_stream",
    "rabbitmq_stream_management",
    "rabbitmq_web_amqp",
    "rabbitmq_web_mqtt",
    "rabbitmq_web_stomp",
];

/// Where the list of enabled plugins is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PluginSource {
    /// No directory of RabbitMQ's is in use, and no variable names a file.
    #[default]
    Nowhere,
    /// `RABBITMQ_ENABLED_PLUGINS`, and its value.
    Variable(String),
    /// It need not exist.
    File(PathBuf),
}

impl PluginSource {
    /// As a broker with this `--config` and this environment would find it.
    pub fn find(file: Option<&Path>, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self, Error> {
        Sources::read(file, environment).map(|sources| sources.plugins)
    }

    /// The variable wins over the file, even if it is empty. `directories` are RabbitMQ's.
    pub(crate) fn among(directories: &[PathBuf], environment: Environment) -> Self {
        if let Some(list) = ENABLED_PLUGINS.iter().find_map(|name| environment(name)) {
            return Self::Variable(list);
        }
        let mut files = directories.iter().map(|directory| directory.join(FILE));
        let beside = || files.clone().find(|file| file.exists()).or_else(|| files.next());
        path_in(ENABLED_PLUGINS_FILE, environment).or_else(beside).map_or(Self::Nowhere, Self::File)
    }

    pub fn read(&self) -> Result<EnabledPlugins, Error> {
        match self {
            Self::Variable(list) => Ok(EnabledPlugins::named_in(list)),
            Self::File(path) if path.exists() => {
                Files::default().read_text(path).map(|text| EnabledPlugins::named_in(&text))
            }
            _ => Ok(EnabledPlugins::default()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnabledPlugins(pub BTreeSet<String>);

impl EnabledPlugins {
    /// Reads names with commas between them, or an Erlang list such as `[a, 'b']. % comment`.
    fn named_in(text: &str) -> Self {
        let code = text.lines().filter_map(|line| line.split('%').next());
        let names = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
        Self(names.filter(|name| !name.is_empty()).map(String::from).collect())
    }

    pub fn as_file(&self) -> String {
        format!("[{}].\n", Vec::from_iter(self.0.iter().map(String::as_str)).join(","))
    }

    /// Whether RabbitMQ would start the plugin: it is listed, or a listed one needs it.
    pub fn start(&self, plugin: &str) -> bool {
        self.0.iter().any(|listed| Self::brings(listed, plugin))
    }

    /// Whether enabling `listed` starts `plugin`.
    pub fn brings(listed: &str, plugin: &str) -> bool {
        let listed = listed.strip_suffix("_examples").unwrap_or(listed);
        match (listed, plugin) {
            // The open edition has no AMQP over WebSockets.
            (ALL, _) => plugin != "rabbitmq_web_amqp",
            ("rabbitmq_web_mqtt", "rabbitmq_mqtt")
            | ("rabbitmq_web_stomp", "rabbitmq_stomp")
            | ("rabbitmq_stream_management", "rabbitmq_stream") => true,
            _ => listed == plugin,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plugins {
    pub source: PluginSource,
    /// The plugins whose plain listeners are set or turned off by keys, which win over the list.
    pub(crate) overruled: Vec<&'static str>,
}

impl Config {
    /// Gives each protocol its usual port if its plugin is enabled, and takes that away if not.
    pub fn apply_plugins(&mut self, enabled: &EnabledPlugins) {
        for (plugin, port, addresses) in [
            ("rabbitmq_mqtt", 1883, &mut self.mqtt.listeners.plain),
            ("rabbitmq_stomp", 61613, &mut self.stomp.listeners.plain),
            ("rabbitmq_stream", crate::stream::STREAM_PORT, &mut self.stream.listeners),
            ("rabbitmq_web_mqtt", WEB_MQTT_PORT, &mut self.mqtt.web.listeners.plain),
            ("rabbitmq_web_stomp", WEB_STOMP_PORT, &mut self.stomp.web.listeners.plain),
            ("rabbitmq_web_amqp", WEB_AMQP_PORT, &mut self.amqp10.web.listeners.plain),
        ] {
            if !self.plugins.overruled.contains(&plugin) {
                *addresses =
                    Vec::from_iter(enabled.start(plugin).then(|| SocketAddr::new(EVERY_INTERFACE, port)));
            }
        }
    }

    /// The plugins that RabbitMQ would need for the same listeners.
    pub fn protocol_plugins(&self) -> Vec<&'static str> {
        let Self { mqtt, stomp, amqp10, stream, .. } = self;
        let (has_web_mqtt, has_web_stomp) =
            (mqtt.web.listeners.is_enabled(), stomp.web.listeners.is_enabled());
        let plugins = [
            ("rabbitmq_mqtt", mqtt.listeners.is_enabled() || has_web_mqtt),
            ("rabbitmq_stomp", stomp.listeners.is_enabled() || has_web_stomp),
            ("rabbitmq_stream", stream.is_enabled()),
            ("rabbitmq_stream_management", stream.is_enabled()),
            ("rabbitmq_web_amqp", amqp10.web.listeners.is_enabled()),
            ("rabbitmq_web_mqtt", has_web_mqtt),
            ("rabbitmq_web_stomp", has_web_stomp),
        ];
        plugins.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect()
    }
}

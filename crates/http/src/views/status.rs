//! The state of the process, in the shape of `rabbitmqctl status --formatter json`.

use leveret_config::{Config, PluginSource};
use leveret_engine::Overview;
use leveret_node::{Alarms, NodeStats};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PRODUCT, PRODUCT_VERSION, RABBITMQ_VERSION};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Status {
    node: String,
    /// The host in `RABBITMQ_NODENAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    node_host: Option<String>,
    pid: u32,
    /// In seconds.
    uptime: u64,
    /// False after `stop_app`, which also leaves out `cluster_name` and `totals`.
    running: bool,
    /// Why a node in a cluster cannot serve clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
    is_under_maintenance: bool,
    product_name: &'static str,
    product_version: &'static str,
    rabbitmq_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_name: Option<String>,
    data_directory: String,
    alarms: Vec<Alarm>,
    memory: Memory,
    vm_memory_high_watermark_setting: Limit,
    vm_memory_high_watermark_limit: u64,
    disk_free: Option<u64>,
    disk_free_limit: u64,
    file_descriptors: Descriptors,
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<Counts>,
    listeners: Vec<Endpoint>,
    /// RabbitMQ's plugins whose work is built in and turned on.
    active_plugins: Vec<&'static str>,
    /// The file that lists the enabled plugins. Null if the node reads none.
    enabled_plugin_file: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Alarm {
    node: String,
    resource: &'static str,
}

impl Alarm {
    pub fn all(raised: Alarms, node: &str) -> Vec<Self> {
        raised.resources().map(|resource| Self { node: node.into(), resource }).collect()
    }
}

/// A multiple of the machine's memory, or bytes.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "AlarmLimit")]
pub(crate) enum Limit {
    Relative(f64),
    Absolute(u64),
}

impl From<leveret_config::Limit> for Limit {
    fn from(limit: leveret_config::Limit) -> Self {
        match limit {
            leveret_config::Limit::Relative(ratio) => Self::Relative(ratio),
            leveret_config::Limit::Absolute(bytes) => Self::Absolute(bytes),
        }
    }
}

impl From<Limit> for leveret_config::Limit {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Relative(ratio) => Self::Relative(ratio),
            Limit::Absolute(bytes) => Self::Absolute(bytes),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Memory {
    total: MemoryTotal,
}

#[derive(Serialize, JsonSchema)]
struct MemoryTotal {
    rss: u64,
}

#[derive(Serialize, JsonSchema)]
struct Descriptors {
    total_limit: u64,
    total_used: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Counts {
    connection_count: u64,
    queue_count: u64,
    virtual_host_count: usize,
}

impl From<Overview> for Counts {
    fn from(overview: Overview) -> Self {
        Self {
            connection_count: overview.totals.connections,
            queue_count: overview.totals.queues,
            virtual_host_count: overview.by_vhost.len(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Endpoint {
    node: String,
    interface: String,
    port: u16,
    protocol: &'static str,
    purpose: &'static str,
}

impl Status {
    pub fn new(
        node_stats: NodeStats,
        cluster_name: String,
        totals: Option<Counts>,
        refusal: Option<String>,
        config: &Config,
    ) -> Self {
        let NodeStats { node_name: node, resources, .. } = node_stats;
        let endpoint = |leveret_node::Listener { protocol, address }| Endpoint {
            node: node.clone(),
            interface: address.ip().to_string(),
            port: address.port(),
            protocol: protocol.name(),
            purpose: protocol.purpose(),
        };
        Self {
            node_host: config.node_host.clone(),
            pid: node_stats.pid,
            uptime: node_stats.uptime.as_secs(),
            running: node_stats.is_running,
            refusal,
            is_under_maintenance: node_stats.is_drained,
            product_name: PRODUCT,
            product_version: PRODUCT_VERSION,
            rabbitmq_version: RABBITMQ_VERSION,
            cluster_name: node_stats.is_running.then_some(cluster_name),
            data_directory: node_stats.data_dir.display().to_string(),
            alarms: Alarm::all(node_stats.alarms, &node),
            memory: Memory { total: MemoryTotal { rss: resources.resident_bytes } },
            vm_memory_high_watermark_setting: resources.memory_high_watermark.into(),
            vm_memory_high_watermark_limit: resources.memory_limit_bytes,
            disk_free: resources.disk_free_bytes,
            disk_free_limit: resources.disk_free_limit_bytes,
            file_descriptors: Descriptors {
                total_limit: node_stats.descriptor_limit,
                total_used: node_stats.open_descriptors,
            },
            totals,
            active_plugins: super::node::enabled_plugins(&node_stats.plugins),
            enabled_plugin_file: match &config.plugins.source {
                PluginSource::File(path) => {
                    std::path::absolute(path).ok().map(|path| path.display().to_string())
                }
                _ => None,
            },
            listeners: node_stats.listeners.into_iter().map(endpoint).collect(),
            node,
        }
    }
}

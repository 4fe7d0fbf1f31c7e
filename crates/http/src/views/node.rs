//! The broker as a whole, its node, and its virtual hosts.

use std::collections::BTreeMap;

use leveret_engine::{Churn, DiskCounts, Totals};
use leveret_model::ExchangeKind;
use leveret_node::{NodeStats, full_node_name};
use leveret_replication::{Endpoint, NodeStatus};
use schemars::JsonSchema;
use serde::Serialize;

use super::cluster::OtherNode;
use super::{MessageStats, PRODUCT, PRODUCT_VERSION, RABBITMQ_VERSION};
use crate::definitions::accounts as defined;
use crate::listing::Listed;
use crate::rates::{Churned, DiskTraffic, Figures, Lengths, Rates, Subject, Used};

#[derive(Serialize, JsonSchema)]
struct Software {
    product_name: &'static str,
    product_version: &'static str,
    /// The release of RabbitMQ whose API this is.
    rabbitmq_version: &'static str,
    /// Empty. Typed clients need the field.
    erlang_version: &'static str,
    /// Empty. Typed clients need the field.
    erlang_full_version: &'static str,
    rates_mode: &'static str,
    exchange_types: Vec<ExchangeType>,
}

#[derive(Serialize, JsonSchema)]
struct ExchangeType {
    name: &'static str,
    description: String,
    enabled: bool,
}

impl Software {
    fn new() -> Self {
        let is_for_users = |kind: &ExchangeKind| *kind != ExchangeKind::FederationUpstream;
        let describe = |kind: ExchangeKind| {
            let name = kind.name();
            ExchangeType { name, description: format!("The {name} exchange"), enabled: true }
        };
        Self {
            product_name: PRODUCT,
            product_version: PRODUCT_VERSION,
            rabbitmq_version: RABBITMQ_VERSION,
            erlang_version: "",
            erlang_full_version: "",
            rates_mode: "basic",
            exchange_types: ExchangeKind::ALL.into_iter().filter(is_for_users).map(describe).collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Overview {
    #[serde(flatten)]
    software: Software,
    management_version: &'static str,
    cluster_name: String,
    node: String,
    default_queue_type: &'static str,
    disable_stats: bool,
    enable_queue_totals: bool,
    is_op_policy_updating_enabled: bool,
    /// Always 0: counts do not lag.
    statistics_db_event_queue: u8,
    object_totals: ObjectTotals,
    queue_totals: Figures<Lengths>,
    /// The part of `queue_totals.messages_ready` that streams keep, and that waits for nobody.
    messages_in_streams: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<OverviewStats>,
    churn_rates: Figures<Churned>,
    /// Empty without the tag `monitoring`.
    listeners: Vec<Listener>,
}

#[derive(Serialize, JsonSchema)]
struct OverviewStats {
    #[serde(flatten)]
    messages: MessageStats,
    /// Of the whole broker, and so only for a caller who asks about all of it.
    #[serde(flatten)]
    disk: Option<Figures<DiskTraffic>>,
}

#[derive(Serialize, JsonSchema)]
struct ObjectTotals {
    connections: u64,
    channels: u64,
    consumers: u64,
    exchanges: u64,
    queues: u64,
}

#[derive(Serialize, JsonSchema)]
struct Listener {
    node: String,
    protocol: String,
    ip_address: String,
    port: u16,
    tls: bool,
}

impl Listener {
    fn of(NodeStatus { name, health, .. }: NodeStatus) -> impl Iterator<Item = Self> {
        health.into_iter().flat_map(|health| health.listeners).map(
            move |Endpoint { protocol, address, has_tls }| Self {
                node: full_node_name(&name),
                protocol,
                ip_address: address.ip().to_string(),
                port: address.port(),
                tls: has_tls,
            },
        )
    }
}

/// What one user may know of the broker.
pub(crate) struct VisibleState {
    pub cluster_name: String,
    pub default_queue_type: &'static str,
    pub may_set_operator_policies: bool,
    pub totals: Totals,
    /// What `totals` is the sum of.
    pub subjects: Vec<Subject>,
    pub churn: Churn,
    pub disk: Option<DiskCounts>,
    /// For their listeners.
    pub nodes: Vec<NodeStatus>,
}

impl Overview {
    pub fn new(visible_state: VisibleState, node: &str, rates: &Rates) -> Self {
        let Totals {
            connections,
            channels,
            consumers,
            exchanges,
            queues,
            ready,
            in_streams,
            unacked,
            waiting,
            traffic,
            ..
        } = visible_state.totals;
        Self {
            software: Software::new(),
            management_version: RABBITMQ_VERSION,
            cluster_name: visible_state.cluster_name,
            node: node.into(),
            default_queue_type: visible_state.default_queue_type,
            disable_stats: false,
            enable_queue_totals: false,
            is_op_policy_updating_enabled: visible_state.may_set_operator_policies,
            statistics_db_event_queue: 0,
            object_totals: ObjectTotals { connections, channels, consumers, exchanges, queues },
            messages_in_streams: in_streams.count,
            queue_totals: rates.of(&visible_state.subjects, [ready, unacked, waiting]),
            message_stats: MessageStats::new(
                rates,
                &visible_state.subjects,
                traffic.publishes(),
                traffic.deliveries(),
            )
            .map(|messages| OverviewStats {
                messages,
                disk: visible_state.disk.map(|disk| rates.of(&[Subject::Broker], disk)),
            }),
            churn_rates: rates.of(&[Subject::Broker], visible_state.churn),
            listeners: visible_state.nodes.into_iter().flat_map(Listener::of).collect(),
        }
    }
}

/// The node that does the work comes first.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum AnyNode {
    Leader(Box<Node>),
    Other(Box<OtherNode>),
}

impl Listed for AnyNode {
    fn name(&self) -> &str {
        match self {
            Self::Leader(node) => &node.name,
            Self::Other(node) => &node.name,
        }
    }
}

/// What `rabbitmqadmin` needs of every node that runs.
#[derive(Serialize, JsonSchema)]
pub(super) struct Runtime {
    /// RabbitMQ's plugins whose work is built in and turned on. Those of protocols are known only for the leader.
    enabled_plugins: Vec<&'static str>,
    /// Always 0: it counts Erlang processes.
    run_queue: u8,
    /// Always 0: it counts Erlang processes.
    proc_total: u8,
}

/// `of_protocols` are those of `NodeStats`.
pub(super) fn enabled_plugins(of_protocols: &[&'static str]) -> Vec<&'static str> {
    [leveret_config::PERMANENT_PLUGINS, of_protocols].concat()
}

impl Runtime {
    pub fn new(plugins_of_protocols: &[&'static str]) -> Self {
        let enabled_plugins = enabled_plugins(plugins_of_protocols);
        Self { enabled_plugins, run_queue: 0, proc_total: 0 }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Node {
    name: String,
    #[serde(flatten)]
    software: Software,
    r#type: &'static str,
    running: bool,
    being_drained: bool,
    partitions: Vec<String>,
    #[serde(flatten)]
    runtime: Runtime,
    os_pid: String,
    /// In milliseconds.
    uptime: u64,
    processors: usize,
    db_dir: String,
    mem_limit: u64,
    mem_alarm: bool,
    disk_free_limit: u64,
    disk_free_alarm: bool,
    fd_total: u64,
    #[serde(flatten)]
    used: Figures<Used>,
    #[serde(flatten)]
    churn: Figures<Churned>,
    /// By the journal, as are the syncs.
    io_write_bytes: u64,
    io_sync_count: u64,
    /// In milliseconds.
    io_sync_avg_time: f64,
}

impl Node {
    pub fn new(node_stats: &NodeStats, churn: Churn, rates: &Rates) -> Self {
        let syncs = node_stats.journal.sync_latency;
        Self {
            name: node_stats.node_name.clone(),
            software: Software::new(),
            r#type: "disc",
            running: node_stats.is_running,
            being_drained: node_stats.is_drained,
            partitions: Vec::new(),
            runtime: Runtime::new(&node_stats.plugins),
            os_pid: node_stats.pid.to_string(),
            uptime: node_stats.uptime.as_millis() as u64,
            processors: std::thread::available_parallelism().map_or(1, usize::from),
            db_dir: node_stats.data_dir.display().to_string(),
            mem_limit: node_stats.resources.memory_limit_bytes,
            mem_alarm: node_stats.alarms.memory,
            disk_free_limit: node_stats.resources.disk_free_limit_bytes,
            disk_free_alarm: node_stats.alarms.disk,
            fd_total: node_stats.descriptor_limit,
            used: rates.of(&[Subject::Broker], node_stats),
            churn: rates.of(&[Subject::Broker], churn),
            io_write_bytes: node_stats.journal.bytes,
            io_sync_count: syncs.count(),
            io_sync_avg_time: syncs.sum.as_secs_f64() * 1000.0 / syncs.count().max(1) as f64,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Vhost {
    #[serde(flatten)]
    definition: defined::Vhost,
    /// That of the user who asks, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    own_permission: Option<defined::Permission>,
    /// By node.
    cluster_state: BTreeMap<String, &'static str>,
    #[serde(flatten)]
    lengths: Figures<Lengths>,
    /// With the delayed and the undelivered ones: all that its deletion would remove.
    messages_in_all: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats>,
}

impl Vhost {
    pub fn new(
        definition: defined::Vhost,
        own_permission: Option<defined::Permission>,
        (subject, totals): (Subject, Totals),
        node: &str,
        rates: &Rates,
    ) -> Self {
        let (traffic, tallies) =
            (totals.traffic, [totals.ready, totals.unacked, totals.waiting, totals.delayed]);
        Self {
            definition,
            own_permission,
            messages_in_all: tallies.iter().map(|it| it.count).sum::<u64>() + totals.undelivered.messages,
            cluster_state: [(node.into(), "running")].into(),
            lengths: rates.of(&[subject], [totals.ready, totals.unacked, totals.waiting]),
            message_stats: MessageStats::new(rates, &[subject], traffic.publishes(), traffic.deliveries()),
        }
    }
}

impl Listed for Vhost {
    fn name(&self) -> &str {
        &self.definition.name
    }
}

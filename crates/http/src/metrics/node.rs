//! The metrics of the process and its machine.

use std::fmt;

use leveret_node::{Latencies, NodeStats};

use super::page::Kind::{Counter, Fraction, Gauge, Microseconds};
use super::page::{Buckets, Page};
use super::{Endpoint, Scrape};
use crate::views::RABBITMQ_VERSION;

/// Dashboards join nearly every query with these, so each endpoint has them.
pub(super) fn identity(page: &mut Page, scrape: &Scrape) -> fmt::Result {
    let endpoint = match scrape.endpoint {
        Endpoint::Aggregated => "aggregated",
        Endpoint::PerObject => "per-object",
        Endpoint::Detailed { .. } => "detailed",
    };
    let identity = [
        ("rabbitmq_node", scrape.node_stats.node_name.as_str()),
        ("rabbitmq_cluster", &scrape.identity.name),
        ("rabbitmq_cluster_permanent_id", &scrape.identity.id),
        ("rabbitmq_endpoint", endpoint),
    ];
    page.series(Gauge, "rabbitmq_identity_info", "The node and its cluster", [(identity, 1)])?;
    let build = [("rabbitmq_version", RABBITMQ_VERSION), ("leveret_version", env!("CARGO_PKG_VERSION"))];
    page.series(
        Gauge,
        "rabbitmq_build_info",
        "Leveret's version, and the RabbitMQ that it matches",
        [(build, 1)],
    )
}

pub(super) fn resources(page: &mut Page, node_stats: &NodeStats) -> fmt::Result {
    page.begin(&["node_coarse_metrics"]);
    let (resources, alarms) = (&node_stats.resources, node_stats.alarms);
    let lacks_descriptors = node_stats.open_descriptors >= node_stats.descriptors_for_clients();
    let uptime_ms = node_stats.uptime.as_millis() as u64;
    page.single(Fraction, "rabbitmq_erlang_uptime_seconds", "Age of the process", uptime_ms)?;
    if let Some(bytes) = resources.disk_free_bytes {
        page.single(
            Gauge,
            "rabbitmq_disk_space_available_bytes",
            "Free space for the data directory",
            bytes,
        )?;
    }
    [
        ("rabbitmq_process_resident_memory_bytes", "Memory in use", resources.resident_bytes),
        ("rabbitmq_resident_memory_limit_bytes", "Level of the memory alarm", resources.memory_limit_bytes),
        (
            "rabbitmq_disk_space_available_limit_bytes",
            "Level of the disk alarm",
            resources.disk_floor_bytes(),
        ),
        ("rabbitmq_process_open_fds", "Open descriptors", node_stats.open_descriptors),
        ("rabbitmq_process_max_fds", "Limit on descriptors", node_stats.descriptor_limit),
        ("rabbitmq_alarms_memory_used_watermark", "1 under the memory alarm", alarms.memory.into()),
        ("rabbitmq_alarms_free_disk_space_watermark", "1 under the disk alarm", alarms.disk.into()),
        (
            "rabbitmq_alarms_file_descriptor_limit",
            "1 with no descriptor left for clients",
            lacks_descriptors.into(),
        ),
    ]
    .into_iter()
    .try_for_each(|(name, help, value)| page.single(Gauge, name, help, value))?;
    let busy_micros = node_stats.lock_busy.as_micros() as u64;
    page.single(Microseconds, "leveret_engine_busy_seconds", "Time under the engine's lock", busy_micros)
}

pub(super) fn journal(page: &mut Page, node_stats: &NodeStats) -> fmt::Result {
    page.begin(&["node_persister_metrics"]);
    page.single(
        Counter,
        "leveret_journal_written_bytes",
        "Bytes written to the journal",
        node_stats.journal.bytes,
    )?;
    let Latencies { counts, sum } = &node_stats.journal.sync_latency;
    let buckets =
        Buckets { bounds: &Latencies::BOUNDS_MICROS, counts, sum: sum.as_micros() as u64, per_unit: 1e6 };
    page.histogram("leveret_sync_latency_seconds", "Time to write and sync the journal", [], buckets)
}

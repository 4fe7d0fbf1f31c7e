//! The process: its state, its start and stop, and the settings that can change while it runs.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::Method;
use leveret_node::ServedCertificate;
use leveret_replication::{ClusterHandle, LeaderRoute};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::status::{Counts, Limit, Status};
use crate::{Error, leader, lenient};

const LEADER_TIMEOUT: Duration = Duration::from_millis(500);

/// The cluster, if another node leads it and the request has not been proxied already.
fn other_leader(request: &Request) -> Option<ClusterHandle> {
    request
        .api
        .handle()
        .cluster()
        .filter(|cluster| !request.is_proxied && matches!(cluster.leader_route(), LeaderRoute::Remote { .. }))
}

pub(crate) async fn status(request: Request) -> Result<Whole<Status>, Error> {
    let handle = request.api.handle();
    let totals = match other_leader(&request) {
        // A probe of this node must not wait for a leader that has just died.
        Some(cluster) => {
            timeout(LEADER_TIMEOUT, leader::ask(&cluster, Method::GET, "/control/status", Bytes::new()))
                .await
                .ok()
                .and_then(|status| Counts::deserialize(&status.ok()?["totals"]).ok())
        }
        None => request.api.overview().await.ok().map(Counts::from),
    };
    let refusal = handle.refusal();
    Ok(Whole(Status::new(
        handle.node_stats(),
        handle.cluster_identity().name,
        totals,
        refusal,
        handle.config(),
    )))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Certificate {
    file: String,
    subject: String,
    issuer: String,
    /// In RFC 3339.
    valid_until: String,
}

pub(crate) async fn certificates(request: Request) -> Result<Whole<Vec<Certificate>>, Error> {
    let served = BTreeSet::from_iter(request.api.handle().served().certificates);
    let view = |ServedCertificate { file, subject, issuer, end, .. }| Certificate {
        file: file.display().to_string(),
        subject,
        issuer,
        valid_until: end,
    };
    Ok(Whole(served.into_iter().map(view).collect()))
}

pub(crate) async fn stop(request: Request) -> Result<Done, Error> {
    request.api.stop_app().await.map(|()| Done)
}

pub(crate) async fn start(request: Request) -> Result<Done, Error> {
    request.api.start_app().await.map(|()| Done)
}

pub(crate) async fn drain(request: Request) -> Result<Done, Error> {
    request.api.drain().await.map(|()| Done)
}

pub(crate) async fn revive(request: Request) -> Result<Done, Error> {
    request.api.revive().await.map(|()| Done)
}

pub(crate) async fn reload_plugins(request: Request) -> Result<Done, Error> {
    run_blocking(move || {
        let handle = request.api.handle();
        let enabled = handle.config().plugins.source.read().map_err(Error::bad_request)?;
        handle.apply_plugins(&enabled).map(|()| Done).map_err(Error::bad_request)
    })
    .await
}

pub(crate) async fn shut_down(request: Request) -> Result<Done, Error> {
    request.api.handle().request_shutdown();
    Ok(Done)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Settings {
    /// In milliseconds. Null is no timeout.
    consumer_timeout: Option<u64>,
    vm_memory_high_watermark: Limit,
    disk_free_limit: Limit,
}

pub(crate) async fn settings(request: Request) -> Result<Whole<Settings>, Error> {
    let handle = request.api.handle();
    let resources = handle.node_stats().resources;
    Ok(Whole(Settings {
        consumer_timeout: handle.consumer_timeout_ms(),
        vm_memory_high_watermark: resources.memory_high_watermark.into(),
        disk_free_limit: Limit::Absolute(resources.disk_free_limit_bytes),
    }))
}

/// What is left out stays as it is.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Adjustment {
    /// In milliseconds. Null is no timeout.
    #[serde(deserialize_with = "lenient::given")]
    consumer_timeout: Option<Option<NonZero<u64>>>,
    vm_memory_high_watermark: Option<Limit>,
    disk_free_limit: Option<Limit>,
}

pub(crate) async fn adjust(request: Request, adjustment: Adjustment) -> Result<Done, Error> {
    let Adjustment { consumer_timeout, vm_memory_high_watermark: memory, disk_free_limit: disk } = adjustment;
    if matches!(memory, Some(Limit::Relative(share)) if !(0.0..=1.0).contains(&share)) {
        return Err(Error::bad_request("a relative vm_memory_high_watermark must be from 0 to 1"));
    }
    if matches!(disk, Some(Limit::Relative(ratio)) if ratio < 0.0) {
        return Err(Error::bad_request("a relative disk_free_limit must be 0 or more"));
    }
    let handle = request.api.handle();
    if let Some(timeout_ms) = consumer_timeout {
        // It is the leader that times the consumers.
        if let Some(cluster) = other_leader(&request) {
            let body = json!({"consumer_timeout": timeout_ms}).to_string();
            leader::ask(&cluster, Method::PATCH, "/control/settings", body.into()).await?;
        }
        handle.set_consumer_timeout(timeout_ms.map(NonZero::get)).await;
    }
    if let Some(limit) = memory {
        handle.set_memory_high_watermark(limit.into());
    }
    if let Some(limit) = disk {
        handle.set_disk_free_limit(limit.into());
    }
    Ok(Done)
}

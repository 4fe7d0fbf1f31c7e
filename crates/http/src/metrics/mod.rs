//! Prometheus metrics. Those that RabbitMQ has too keep its names, so that its dashboards work.

mod access;
mod audit;
mod cluster;
mod exchanges;
mod findings;
mod guarantees;
mod links;
mod logins;
mod node;
mod page;
mod queues;
mod streams;
mod traffic;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::middleware::map_request_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use leveret_connectors::Attempts;
use leveret_engine::{AuditStatus, Overview};
use leveret_node::{CallCounts, ClusterIdentity, NodeStats};
use leveret_replication::Status;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::access::Admitted;
use self::exchanges::ExchangeSample;
use self::page::Page;
use self::queues::QueueSample;
use self::streams::StreamSample;
use crate::attention::Finding;
use crate::views::mqtt::MqttTotals;
use crate::{Api, Error, proxy};

/// A page of many queues is megabytes, and may need no login. Further scrapes wait their turn.
const PAGES_IN_MEMORY: usize = 4;

#[derive(Clone)]
struct Metrics {
    api: Api,
    places: Arc<Semaphore>,
}

#[derive(Debug)]
enum Endpoint {
    Aggregated,
    PerObject,
    /// With no virtual host, all are meant.
    Detailed {
        families: Vec<String>,
        vhosts: Vec<String>,
    },
}

/// A copy of all that one page shows.
#[derive(Debug)]
struct Scrape {
    endpoint: Endpoint,
    node_stats: NodeStats,
    identity: ClusterIdentity,
    cluster: Option<Status>,
    auth_backends: Vec<(&'static str, CallCounts)>,
    /// Only the leader of a cluster has one, so that sums over the nodes are right.
    engine: Option<EngineSample>,
}

#[derive(Debug)]
struct EngineSample {
    overview: Overview,
    index_bytes: u64,
    webhook_attempts: Arc<Attempts>,
    queues: Vec<QueueSample>,
    streams: Vec<StreamSample>,
    exchanges: Vec<ExchangeSample>,
    findings: Vec<Finding>,
    audit: AuditStatus,
    mqtt: MqttTotals,
    links: Vec<links::Link>,
}

/// Holds its permit until the last byte is sent.
struct Text {
    text: String,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

pub(crate) fn router(api: Api) -> Router {
    let leveret_config::Metrics { path, per_object, .. } = api.handle().config().metrics.clone();
    let main_page = get(move |State(metrics), request| {
        scrape(metrics, if per_object { Endpoint::PerObject } else { Endpoint::Aggregated }, request)
    });
    Router::new()
        .route(if path.is_empty() { "/" } else { &path }, main_page)
        .route(
            &format!("{path}/per-object"),
            get(|State(metrics), request| scrape(metrics, Endpoint::PerObject, request)),
        )
        .route(&format!("{path}/detailed"), get(detailed))
        .layer(map_request_with_state(api.clone(), proxy::remove_privilege))
        .with_state(Metrics { api, places: Arc::new(Semaphore::new(PAGES_IN_MEMORY)) })
}

async fn detailed(
    State(metrics): State<Metrics>,
    Query(query): Query<Vec<(String, String)>>,
    request: Parts,
) -> Result<Response, Error> {
    let all =
        |wanted| query.iter().filter(|(key, _)| key == wanted).map(|(_, value)| value.clone()).collect();
    let mut vhosts: Vec<String> = all("vhost");
    vhosts.sort_unstable();
    vhosts.dedup();
    scrape(metrics, Endpoint::Detailed { families: all("family"), vhosts }, request).await
}

async fn sample_engine(api: &Api, endpoint: &Endpoint) -> Result<EngineSample, Error> {
    let vhosts = if let Endpoint::Detailed { vhosts, .. } = endpoint { &vhosts[..] } else { &[] };
    let handle = api.handle();
    let queues = queues::sample(handle, vhosts).await?;
    let stream_ids = queues.iter().filter_map(|queue| queue.stream).collect();
    Ok(EngineSample {
        streams: streams::sample(api, stream_ids, endpoint).await?,
        queues,
        exchanges: match endpoint {
            Endpoint::Aggregated => Vec::new(),
            _ => exchanges::sample(api, vhosts).await?,
        },
        findings: findings::sample(api, endpoint).await?,
        audit: handle.read(|engine| engine.status().audit())?,
        mqtt: MqttTotals::read(handle)?,
        links: links::sample(api, vhosts),
        index_bytes: handle.index_bytes()?,
        overview: api.overview().await?,
        webhook_attempts: Arc::clone(&api.webhook_attempts),
    })
}

async fn scrape(
    Metrics { api, places }: Metrics,
    endpoint: Endpoint,
    mut request: Parts,
) -> Result<Response, Error> {
    let admitted = access::admit(&api, &endpoint, &mut request).await?;
    let place = places.acquire_owned().await.expect("the semaphore is never closed");
    let (handle, cluster) = (api.handle().clone(), api.handle().cluster());
    let engine = match admitted {
        Admitted::ToNode => None,
        Admitted::ToAll if cluster.is_some() => sample_engine(&api, &endpoint).await.ok(),
        Admitted::ToAll => Some(sample_engine(&api, &endpoint).await?),
    };
    let write = move || {
        let (node_stats, identity, cluster) =
            (handle.node_stats(), handle.cluster_identity(), cluster.map(|cluster| cluster.status()));
        let auth_backends = handle.auth_backend_counts();
        let scrape = Scrape { endpoint, node_stats, identity, cluster, auth_backends, engine };
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(scrape));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        Text { text, _place: place }
    };
    let text = tokio::task::spawn_blocking(write).await.map_err(|_| leveret_node::Stopped)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Bytes::from_owner(text))
        .into_response())
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page::new(encoder);
        node::identity(&mut page, self)?;
        if let Endpoint::Detailed { families, .. } = &self.endpoint {
            page.choose(families);
        }
        node::resources(&mut page, &self.node_stats)?;
        if let Some(status) = &self.cluster {
            cluster::view(&mut page, status)?;
            cluster::raft(&mut page, status, self.node_stats.journal.latest_sync)?;
        }
        logins::backends(&mut page, &self.auth_backends)?;
        findings::counts(&mut page, self)?;
        let Some(engine) = &self.engine else { return Ok(()) };
        node::journal(&mut page, &self.node_stats)?;
        audit::trail(&mut page, &engine.audit)?;
        traffic::objects(&mut page, &engine.overview)?;
        traffic::messages(&mut page, &engine.overview)?;
        traffic::mqtt(&mut page, &engine.mqtt)?;
        links::counts(&mut page, &engine.links)?;
        guarantees::totals(&mut page, engine)?;
        match self.endpoint {
            Endpoint::Aggregated => {
                queues::aggregated(&mut page, &engine.queues)?;
                streams::aggregated(&mut page, &engine.streams)
            }
            _ => {
                queues::each(&mut page, &engine.queues)?;
                streams::each(&mut page, &engine.streams)?;
                links::each(&mut page, &engine.links)?;
                exchanges::each(&mut page, &engine.exchanges)
            }
        }
    }
}

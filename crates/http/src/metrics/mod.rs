//! Prometheus metrics. Those that RabbitMQ has too keep its names, so that its dashboards work.

mod exchanges;
mod guarantees;
mod node;
mod page;
mod queues;
mod traffic;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use leveret_core::Overview;
use leveret_server::Vitals;
use leveret_webhook::Attempts;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::exchanges::ExchangeSample;
use self::page::Page;
use self::queues::QueueSample;
use crate::{Api, Error};

/// A page of many queues is megabytes, and needs no login. Further scrapes wait their turn.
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
    vitals: Vitals,
    cluster_name: String,
    cluster_id: String,
    overview: Overview,
    index_bytes: u64,
    webhook_attempts: Arc<Attempts>,
    queues: Vec<QueueSample>,
    exchanges: Vec<ExchangeSample>,
}

/// Keeps its place until the last byte is sent.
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
    Router::new()
        .route("/metrics", get(|State(metrics)| scrape(metrics, Endpoint::Aggregated)))
        .route("/metrics/per-object", get(|State(metrics)| scrape(metrics, Endpoint::PerObject)))
        .route("/metrics/detailed", get(detailed))
        .with_state(Metrics { api, places: Arc::new(Semaphore::new(PAGES_IN_MEMORY)) })
}

async fn detailed(
    State(metrics): State<Metrics>,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, Error> {
    let all =
        |wanted| query.iter().filter(|(key, _)| key == wanted).map(|(_, value)| value.clone()).collect();
    let mut vhosts: Vec<String> = all("vhost");
    vhosts.sort_unstable();
    vhosts.dedup();
    scrape(metrics, Endpoint::Detailed { families: all("family"), vhosts }).await
}

async fn scrape(Metrics { api, places }: Metrics, endpoint: Endpoint) -> Result<Response, Error> {
    let place = places.acquire_owned().await.expect("the semaphore is never closed");
    let vhosts = if let Endpoint::Detailed { vhosts, .. } = &endpoint { &vhosts[..] } else { &[] };
    let handle = api.handle().clone();
    let queues = queues::sample(&handle, vhosts).await?;
    let exchanges = match endpoint {
        Endpoint::Aggregated => Vec::new(),
        _ => exchanges::sample(&api, vhosts).await?,
    };
    let index_bytes = handle.index_bytes()?;
    let (overview, cluster_name, cluster_id) = handle
        .read(|broker| (broker.overview(), broker.cluster_name().into(), broker.cluster_id().into()))?;
    let write = move || {
        let scrape = Scrape {
            endpoint,
            vitals: handle.vitals(),
            cluster_name,
            cluster_id,
            overview,
            index_bytes,
            webhook_attempts: api.webhook_attempts,
            queues,
            exchanges,
        };
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(scrape));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        Text { text, _place: place }
    };
    let text = tokio::task::spawn_blocking(write).await.map_err(|_| leveret_server::Stopped)?;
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
        node::resources(&mut page, &self.vitals)?;
        node::journal(&mut page, &self.vitals)?;
        traffic::objects(&mut page, &self.overview)?;
        traffic::messages(&mut page, &self.overview)?;
        guarantees::totals(&mut page, self)?;
        match self.endpoint {
            Endpoint::Aggregated => queues::aggregated(&mut page, &self.queues),
            _ => {
                queues::each(&mut page, &self.queues)?;
                exchanges::each(&mut page, &self.exchanges)
            }
        }
    }
}

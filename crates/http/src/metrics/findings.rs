//! The console's findings as a metric, so that alerts need no thresholds of their own.

use std::collections::BTreeMap;
use std::fmt;

use leveret_node::Stopped;
use serde_json::json;

use super::page::Kind::Gauge;
use super::page::Page;
use super::{Endpoint, Scrape};
use crate::attention::{self, Finding};
use crate::{Api, Caller};

const FAMILY: &str = "findings";

/// Those of the exchanges and queues that the endpoint is about.
pub(super) async fn sample(api: &Api, endpoint: &Endpoint) -> Result<Vec<Finding>, Stopped> {
    let vhosts: Vec<_> = match endpoint {
        Endpoint::Detailed { families, .. } if families.iter().all(|it| it != FAMILY) => Vec::new(),
        Endpoint::Detailed { vhosts, .. } if !vhosts.is_empty() => {
            vhosts.iter().map(|it| Some(it.as_str())).collect()
        }
        _ => vec![None],
    };
    let mut findings = Vec::new();
    for vhost in vhosts {
        findings.extend(attention::in_vhosts(api, &Caller::owner(), vhost).await?);
    }
    Ok(findings)
}

/// Each node reports its own findings, and the leader all others, so that no two nodes report the same.
pub(super) fn counts(page: &mut Page, scrape: &Scrape) -> fmt::Result {
    let mut of_nodes = attention::of_node(&scrape.node_stats, true);
    of_nodes
        .extend(scrape.cluster.iter().filter(|_| scrape.engine.is_some()).flat_map(attention::of_cluster));
    let mut counts = BTreeMap::new();
    for finding in of_nodes.iter().chain(scrape.engine.iter().flat_map(|engine| &engine.findings)) {
        *counts.entry(labels(finding, &scrape.endpoint)).or_default() += 1;
    }
    page.begin(&[FAMILY]);
    page.series(Gauge, "leveret_findings", "What needs attention, as the console lists it", counts)
}

fn labels(finding: &Finding, endpoint: &Endpoint) -> Vec<(&'static str, String)> {
    // Read from the API's form, so that both have the same words.
    let fields = json!(finding);
    let field = |name| Some((name, fields.get(name)?.as_str()?.to_owned()));
    let mut labels: Vec<_> = ["kind", "severity", "resource"].into_iter().filter_map(field).collect();
    let Finding { vhost, name, trouble, .. } = finding;
    match endpoint {
        _ if vhost.is_empty() => labels.push(("node", name.clone())),
        Endpoint::Aggregated => {}
        _ if trouble.is_of_link() => labels.extend([("vhost", vhost.clone()), ("link", name.clone())]),
        _ if trouble.is_of_exchange() => {
            labels.extend([("vhost", vhost.clone()), ("exchange", super::exchanges::label(name))]);
        }
        _ => labels.extend([("vhost", vhost.clone()), ("queue", name.clone())]),
    }
    labels
}

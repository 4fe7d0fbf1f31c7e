//! How a link of federation is doing.

use leveret_links::{LinkKind, LinkName, State, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::shovels::link_timestamp;
use crate::listing::Listed;

#[derive(Serialize, JsonSchema)]
pub(crate) struct FederationLink {
    /// It stays the same for as long as the link has the same upstream and ends.
    id: String,
    vhost: String,
    node: String,
    /// `exchange` or `queue`. It says which of the next four fields are present.
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer_tag: Option<String>,
    upstream: String,
    /// Without its login and its query.
    uri: String,
    /// `starting`, `running` or `error`.
    status: &'static str,
    /// It is running, and its exchange or queue takes nothing.
    is_blocked: bool,
    /// Why it is down or blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Since when it has been so, in UTC.
    timestamp: String,
    /// The messages that it has brought, since its start on this node.
    forwarded: u64,
    /// The messages that it has got from the upstream, and not yet handed over.
    pending: u64,
    /// The messages that are ready in the upstream's queue. Null while that is out of reach.
    backlog: Option<u64>,
}

impl Listed for FederationLink {
    fn name(&self) -> &str {
        &self.upstream
    }
}

/// RabbitMQ has no status for a link that is blocked.
pub(crate) fn status_of(state: State) -> &'static str {
    match state {
        State::Starting => "starting",
        State::Running | State::Blocked => "running",
        State::Terminated => "error",
    }
}

impl FederationLink {
    pub fn new(link: LinkName, status: Status, node: &str) -> Self {
        let is_queue = link.kind == LinkKind::FederatedQueue;
        let [exchange, queue] =
            [!is_queue, is_queue].map(|is_it| is_it.then(|| (link.name.clone(), link.source.clone())));
        let ((exchange, upstream_exchange), (queue, upstream_queue)) = (exchange.unzip(), queue.unzip());
        Self {
            id: link.id(),
            vhost: link.vhost,
            node: node.into(),
            r#type: link.kind.name(),
            exchange,
            upstream_exchange,
            queue,
            upstream_queue,
            consumer_tag: is_queue.then_some(status.consumer_tag),
            upstream: link.upstream,
            uri: status.source_uri,
            status: status_of(status.state),
            is_blocked: status.state == State::Blocked,
            error: status.reason,
            timestamp: link_timestamp(status.state_since),
            forwarded: status.forwarded,
            pending: status.pending,
            backlog: status.backlog,
        }
    }
}

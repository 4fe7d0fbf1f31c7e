//! The nodes of a cluster: their roles, and an operator's changes to them.

use axum::http::StatusCode;
use leveret_node::short_node_name;
use leveret_replication::{ClusterHandle, Refusal};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;
use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::views::cluster::Cluster;

pub(crate) async fn show(request: Request) -> Result<Whole<Cluster>, Error> {
    let handle = request.api.handle();
    Ok(Whole(Cluster::new(handle.cluster_identity().name, handle.cluster_status())))
}

fn cluster(request: &Request) -> Result<ClusterHandle, Error> {
    request.api.handle().cluster().ok_or_else(|| Error::bad_request("this node is not in a cluster"))
}

pub(crate) async fn forget(request: Request) -> Result<Done, Error> {
    cluster(&request)?.forget(&short_node_name(request.segment("node"))).await?;
    Ok(Done)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Successor {
    /// Without it, whichever other node lacks least.
    node: Option<String>,
}

pub(crate) async fn hand_over(request: Request, successor: Successor) -> Result<Done, Error> {
    cluster(&request)?.hand_over(successor.node.as_deref().map(short_node_name).as_deref()).await?;
    Ok(Done)
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotLeader | Refusal::Unfinished(_) => Self::unavailable(refusal),
            Refusal::NoSuchNode(_) => Self::new(StatusCode::NOT_FOUND, "not_found", refusal),
            Refusal::TooFew
            | Refusal::NoMajorityLeft
            | Refusal::NoSuccessor
            | Refusal::Drained
            | Refusal::UnsupportedLevel(_) => Self::bad_request(refusal),
        }
    }
}

/// For what maintenance scripts ask of RabbitMQ's nodes, and what always holds here.
pub(crate) async fn nothing_to_do(request: Request) -> Result<Done, Error> {
    request.visible_vhost().map(|_| Done)
}

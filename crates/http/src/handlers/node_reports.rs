//! The smaller pages about one node, which monitoring agents read.

use leveret_engine::LoginCounts;
use leveret_node::full_node_name;
use leveret_replication::Health;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::reply::Whole;
use crate::request::Request;

/// That of the path's node. `None` if it is out of reach.
pub(super) fn health_of(request: &Request) -> Result<Option<Health>, Error> {
    let (name, status) = (request.segment("node"), request.api.handle().cluster_status());
    let is_named = |short: &String| {
        if name == request.node() { *short == status.seen_by } else { full_node_name(short) == name }
    };
    let node = status.nodes.iter().find(|node| is_named(&node.name)).ok_or_else(Error::not_found)?;
    Ok(node.health.clone().ok())
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct MemoryPage {
    memory: Breakdown,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Breakdown {
    NotAvailable,
    /// Leveret does not count memory by kind, so all is `other_system`.
    #[serde(untagged)]
    Bytes {
        strategy: &'static str,
        total: TotalBytes,
        other_system: u64,
    },
    #[serde(untagged)]
    Percent {
        total: u8,
        other_system: u8,
    },
}

/// RabbitMQ's three ways to measure it. Leveret has only the first, and gives that for each.
#[derive(Serialize, JsonSchema)]
struct TotalBytes {
    rss: u64,
    allocated: u64,
    erlang: u64,
}

pub(crate) async fn memory<const IS_RELATIVE: bool>(request: Request) -> Result<Whole<MemoryPage>, Error> {
    let memory = match health_of(&request)?.map(|health| health.resident_bytes) {
        None => Breakdown::NotAvailable,
        Some(_) if IS_RELATIVE => Breakdown::Percent { total: 100, other_system: 100 },
        Some(rss) => {
            let total = TotalBytes { rss, allocated: rss, erlang: rss };
            Breakdown::Bytes { strategy: "rss", total, other_system: rss }
        }
    };
    Ok(Whole(MemoryPage { memory }))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LoginAttempts {
    protocol: &'static str,
    auth_attempts: u64,
    auth_attempts_failed: u64,
    auth_attempts_succeeded: u64,
}

/// The leader checks the logins of a whole cluster, so the other nodes have none.
pub(crate) async fn logins(request: Request) -> Result<Whole<Vec<LoginAttempts>>, Error> {
    health_of(&request)?;
    let overview = request.api.overview().await?;
    let describe = |(protocol, LoginCounts { attempts, failed })| LoginAttempts {
        protocol,
        auth_attempts: attempts,
        auth_attempts_failed: failed,
        auth_attempts_succeeded: attempts - failed,
    };
    let all = [("amqp091", overview.amqp_logins), ("http", overview.http_logins)].map(describe);
    Ok(Whole(if request.segment("node") == request.node() { all.into() } else { Vec::new() }))
}

//! What load balancers and orchestrators probe.

use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_node::{Alarms, Protocol, ServedCertificate, full_node_name};
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::Serialize;

use super::node_reports;
use crate::Error;
use crate::error::Problem;
use crate::query::Query;
use crate::reply::{Outcome, Reply, Whole};
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::status::Alarm;

#[derive(Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
pub(crate) enum Health {
    Ok,
    Failed {
        reason: String,
        #[serde(flatten)]
        finding: Option<Finding>,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Finding {
    Alarms {
        alarms: Vec<Alarm>,
    },
    /// Always empty: all queues share one majority.
    Queues {
        queues: Vec<String>,
    },
    Port {
        missing: u16,
        ports: Vec<u16>,
    },
    Protocols {
        missing: Vec<String>,
        protocols: Vec<&'static str>,
    },
}

impl Health {
    fn of_alarms(by_node: Vec<(String, Alarms)>) -> Result<Self, Error> {
        let reason = by_node.iter().fold(Alarms::default(), |all, (_, raised)| all.or(*raised)).reason();
        let alarms = by_node.iter().flat_map(|(node, raised)| Alarm::all(*raised, node)).collect();
        Self::unless(reason.is_some(), reason.unwrap_or_default(), Some(Finding::Alarms { alarms }))
    }

    fn unless(has_failed: bool, reason: &str, finding: Option<Finding>) -> Result<Self, Error> {
        Ok(if has_failed { Self::Failed { reason: reason.into(), finding } } else { Self::Ok })
    }
}

impl Reply for Health {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        let [health, stopped] = [schemas.subschema_for::<Self>(), schemas.subschema_for::<Problem>()];
        let failure = json_schema!({"oneOf": [health, stopped]});
        vec![
            (StatusCode::OK, "The check passes.", Some(health)),
            (StatusCode::SERVICE_UNAVAILABLE, "The check fails, or the broker is stopped.", Some(failure)),
        ]
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        let status = if matches!(self, Self::Ok) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Ok((status, Whole(self).render(query)?).into_response())
    }
}

/// It passes if the engine can be reached, which it can only once everything has been recovered.
pub(crate) async fn running(request: Request) -> Result<Health, Error> {
    request.visible_vhost()?;
    request.read(|_| Health::Ok)
}

pub(crate) async fn alarms(request: Request) -> Result<Health, Error> {
    let status = request.api.handle().cluster_status();
    let reachable = status.nodes.iter().filter_map(|node| Some((&node.name, node.health.as_ref().ok()?)));
    Health::of_alarms(reachable.map(|(name, health)| (full_node_name(name), health.into())).collect())
}

pub(crate) async fn local_alarms(request: Request) -> Result<Health, Error> {
    Health::of_alarms(vec![(request.node().into(), request.api.handle().node_stats().alarms)])
}

pub(crate) async fn of_node(request: Request) -> Result<Health, Error> {
    match node_reports::health_of(&request)? {
        Some(health) => Health::of_alarms(vec![(request.segment("node").into(), (&health).into())]),
        None => Health::unless(true, "the node is out of reach", None),
    }
}

/// Members count even while they are down. This is a pod's startup probe, which must pass while another pod is away.
pub(crate) async fn cluster_is_complete(request: Request) -> Result<Health, Error> {
    let handle = request.api.handle();
    let wanted = handle.config().cluster.as_ref().map_or(1, |cluster| cluster.size());
    let members = handle.cluster_status().nodes.iter().filter(|node| node.role.votes()).count();
    Health::unless(members < wanted, &format!("the cluster has {members} of its {wanted} members"), None)
}

/// A StatefulSet with `OrderedReady` starts no pod until those before it are ready, so a pod that needs later ones for
/// a majority must count as ready.
pub(crate) async fn ready_for_ordered_start(request: Request) -> Result<Health, Error> {
    let handle = request.api.handle();
    if handle.is_drained() {
        return Health::unless(true, "this node is drained for maintenance", None);
    }
    let Some(refusal) = handle.refusal() else { return Ok(Health::Ok) };
    let status = handle.cluster_status();
    // Pods' names differ only in their numbers, so a longer name is a later one.
    let is_later = |name: &String| (name.len(), name) > (status.seen_by.len(), &status.seen_by);
    let awaits_later = status.nodes.iter().any(|node| is_later(&node.name) && node.health.is_err());
    Health::unless(!awaits_later, &refusal, None)
}

pub(crate) async fn quorum_critical(request: Request) -> Result<Health, Error> {
    let is_critical = request.api.handle().cluster().map(|cluster| cluster.status()).is_some_and(|status| {
        status.spare_voters() < 1
            && status.nodes.iter().any(|node| node.name == status.seen_by && node.role.votes())
    });
    Health::unless(
        is_critical,
        "the cluster has no majority without this node",
        Some(Finding::Queues { queues: Vec::new() }),
    )
}

pub(crate) async fn below_connection_limit(request: Request) -> Result<Health, Error> {
    let open = request.api.overview().await?.totals.connections;
    let is_full = request.api.handle().config().connection_max.is_some_and(|limit| open >= limit.into());
    Health::unless(is_full, "the node's connection limit is reached", None)
}

pub(crate) async fn port(request: Request) -> Result<Health, Error> {
    let port = request
        .segment("port")
        .parse()
        .map_err(|_| Error::bad_request("the port must be from 0 to 65535"))?;
    let ports: Vec<_> =
        request.api.handle().listeners().iter().map(|listener| listener.address.port()).collect();
    Health::unless(!ports.contains(&port), "No active listener", Some(Finding::Port { missing: port, ports }))
}

/// RabbitMQ takes many spellings of a name, which differ in their punctuation, or in `tls` for `ssl`.
fn is_called(protocol: Protocol, name: &str) -> bool {
    let others: &[&str] = match protocol {
        Protocol::Amqp => &["amqp091", "amqp10"],
        Protocol::AmqpTls => &["amqps"],
        Protocol::Mqtt => &["mqtt31", "mqtt311", "mqtt5", "mqtt50"],
        Protocol::MqttTls => &["mqtts"],
        Protocol::Stomp => &["stomp10", "stomp11", "stomp12"],
        Protocol::StompTls => &["stomps"],
        Protocol::WebAmqp => &["webamqp"],
        Protocol::WebAmqpTls => &["webamqpssl"],
        Protocol::WebMqtt => &["webmqtt"],
        Protocol::WebMqttTls => &["webmqttssl"],
        Protocol::WebStomp => &["webstomp"],
        Protocol::WebStompTls => &["webstompssl"],
        Protocol::Http => &["management", "httpapi", "ui"],
        Protocol::Prometheus => &["prometheus"],
        Protocol::Stream
        | Protocol::StreamTls
        | Protocol::Https
        | Protocol::PrometheusTls
        | Protocol::Clustering => &[],
    };
    let plain = name.to_ascii_lowercase().replace(['.', '-', '_', '/', '+'], "").replace("tls", "ssl");
    name.eq_ignore_ascii_case(protocol.name())
        || others.contains(&plain.as_str())
        || plain == protocol.name().replace('/', "")
}

pub(crate) async fn protocols(request: Request) -> Result<Health, Error> {
    let served: Vec<_> = request.api.handle().listeners().iter().map(|listener| listener.protocol).collect();
    let wanted = request.segment("protocols").split(',').map(str::trim);
    let missing: Vec<_> =
        wanted.filter(|name| !served.iter().any(|&it| is_called(it, name))).map(String::from).collect();
    let protocols = served.into_iter().map(Protocol::name).collect();
    Health::unless(!missing.is_empty(), "No active listener", Some(Finding::Protocols { missing, protocols }))
}

pub(crate) async fn certificates(request: Request) -> Result<Health, Error> {
    let count: u16 = request
        .segment("within")
        .parse()
        .map_err(|_| Error::bad_request("within must be from 0 to 65535"))?;
    let days = match request.segment("unit").to_ascii_lowercase().as_str() {
        "days" => 1,
        "weeks" => 7,
        "months" => 30,
        "years" => 365,
        _ => return Err(Error::bad_request("the unit must be days, weeks, months or years")),
    };
    let horizon = SystemTime::now() + Duration::from_secs(u64::from(count) * days * 86_400);
    run_blocking(move || {
        let config = request.api.handle().config();
        let listeners = config
            .messaging_tls()
            .chain(&config.http_tls)
            .chain(&config.prometheus_tls)
            .map(|listeners| &listeners.tls);
        let listeners = listeners.chain(config.cluster.iter().flat_map(|cluster| &cluster.tls));
        // The files count too, as the next start will serve them.
        let stored = listeners.map(ServedCertificate::all_in_files_of).collect::<Result<Vec<_>, _>>();
        let served = request.api.handle().served();
        let mut all = served.certificates.iter().chain(stored.iter().flatten().flatten());
        let ending = all.find(|it| it.valid_until < horizon).map(|it| {
            format!(
                "the certificate of {} from {} is valid only until {}",
                it.subject,
                it.file.display(),
                it.end
            )
        });
        // Lists last only days, so one that has yet to expire is no fault.
        let expired = served
            .expired_list()
            .map(|list| format!("the revocation list {list} has expired, and its clients are refused"));
        let fault = expired.or(ending).or(stored.err().map(|fault| fault.to_string()));
        Ok(fault.map_or(Health::Ok, |reason| Health::Failed { reason, finding: None }))
    })
    .await
}

//! What RabbitMQ's management API tells. Its counts are seconds old, and absent for a new queue.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leveret_ctl::{Client, Method, Route};
use leveret_model::QueueType;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Error;

/// What the connections of a migration call themselves.
pub(crate) const CONNECTION_NAME: &str = "leveret migrate";
/// Longer than RabbitMQ takes to count a queue's messages, and what its clients hold unacked.
pub(crate) const STATISTICS_AGE: Duration = Duration::from_secs(12);
const QUEUE_COLUMNS: &str = "vhost,name,type,durable,auto_delete,exclusive,arguments,effective_policy_definition,\
                             delivery_limit,consumers,messages,messages_dlx,message_bytes";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) struct QueueName {
    pub vhost: String,
    pub name: String,
}

impl fmt::Display for QueueName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vhost.as_str() {
            "/" => write!(out, "'{}'", self.name),
            vhost => write!(out, "'{}' in '{vhost}'", self.name),
        }
    }
}

/// A queue as either broker lists it. Its other fields vary in type between versions.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct ListedQueue {
    #[serde(flatten)]
    pub name: QueueName,
    #[serde(flatten)]
    fields: Value,
}

impl ListedQueue {
    pub fn type_name(&self) -> &str {
        self.fields["type"].as_str().unwrap_or("classic")
    }

    pub fn kind(&self) -> Option<QueueType> {
        QueueType::named(self.type_name().as_bytes())
    }

    pub fn is_stream(&self) -> bool {
        self.kind() == Some(QueueType::Stream)
    }

    pub fn is_durable(&self) -> bool {
        self.fields["durable"] == true
    }

    pub fn is_auto_delete(&self) -> bool {
        self.fields["auto_delete"] == true
    }

    pub fn is_exclusive(&self) -> bool {
        self.fields["exclusive"] == true
    }

    pub fn has_single_active_consumer(&self) -> bool {
        self.fields["arguments"]["x-single-active-consumer"] == true
    }

    pub fn consumers(&self) -> Option<u64> {
        self.fields["consumers"].as_u64()
    }

    /// The ready and the unacked, and dead letters that wait for their queue. For a stream, its offsets.
    pub fn messages(&self) -> u64 {
        self.fields["messages"].as_u64().unwrap_or(0).max(self.dead_letters())
    }

    /// Those that a quorum queue keeps until another queue has taken them.
    pub fn dead_letters(&self) -> u64 {
        self.fields["messages_dlx"].as_u64().unwrap_or(0)
    }

    /// Of the bodies. RabbitMQ does not tell it for a stream.
    pub fn bytes(&self) -> u64 {
        self.fields["message_bytes"].as_u64().unwrap_or(0)
    }

    /// The argument `x-KEY`, and the policy's `KEY`.
    fn settings(&self, key: &str) -> impl Iterator<Item = &Value> {
        let values =
            [&self.fields["arguments"][format!("x-{key}")], &self.fields["effective_policy_definition"][key]];
        values.into_iter().filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings(key).next().is_some()
    }

    /// The lower of the argument and the policy.
    pub fn limit(&self, key: &str) -> Option<u64> {
        self.settings(key).filter_map(Value::as_u64).min()
    }

    /// Older versions list only what is set, and have no default.
    pub fn delivery_limit(&self) -> Option<u64> {
        let listed = &self.fields["delivery_limit"];
        let limit = if listed.is_null() { self.limit("delivery-limit") } else { listed.as_u64() };
        limit.filter(|_| self.kind() == Some(QueueType::Quorum))
    }
}

#[derive(Debug, Deserialize)]
struct Listener {
    node: String,
    protocol: String,
    port: u16,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Overview {
    pub product_name: String,
    pub rabbitmq_version: String,
    pub cluster_name: String,
    node: String,
    /// Empty if RabbitMQ runs without statistics.
    listeners: Vec<Listener>,
    /// Only then: the protocols that it has listeners for.
    #[serde(skip)]
    protocols: Vec<String>,
}

impl Overview {
    pub fn has_stream_listener(&self) -> bool {
        let mut protocols = self.listeners.iter().map(|it| &it.protocol).chain(&self.protocols);
        protocols.any(|protocol| protocol.starts_with("stream"))
    }

    /// The node and the port of each, with and without TLS.
    pub fn amqp_listeners(&self) -> impl Iterator<Item = (&str, u16)> {
        self.listeners.iter().filter(|it| it.protocol.starts_with("amqp")).map(|it| (&*it.node, it.port))
    }

    /// On the node that has answered.
    pub fn port_of(&self, protocol: &str) -> Option<u16> {
        self.listeners.iter().find(|it| it.node == self.node && it.protocol == protocol).map(|it| it.port)
    }
}

#[derive(Debug)]
pub(crate) struct ConnectedClient {
    pub vhost: String,
    pub name: String,
    /// `None` while it is too new for RabbitMQ to tell whether it is one of ours.
    pub description: Option<String>,
}

/// What a stream remembers by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tracking {
    /// The last offset that each consumer has had.
    pub offsets: BTreeMap<String, u64>,
    pub sequences: BTreeMap<String, u64>,
}

/// The client blocks, so it gets a thread. An empty answer counts as `null`.
pub(crate) async fn call<T: DeserializeOwned>(
    client: &Arc<Client>,
    method: Method,
    route: Route,
    body: Vec<u8>,
) -> Result<T, leveret_ctl::Error> {
    let client = Arc::clone(client);
    let sent = tokio::task::spawn_blocking(move || client.send_bytes(method, &route, &body));
    let answer = sent.await.expect("nothing cancels the task")?;
    serde_json::from_slice(if answer.is_empty() { b"null" } else { &answer }).map_err(|cause| {
        // The parser's own text may quote the answer, which can hold passwords.
        leveret_ctl::Error::Answer(format!("unexpected content at column {}", cause.column()))
    })
}

pub(crate) fn queues_route() -> Route {
    Route::new(["queues"]).query("enable_queue_totals", "true").query("columns", QUEUE_COLUMNS)
}

pub(crate) struct Management(pub Arc<Client>);

impl Management {
    pub async fn get<T: DeserializeOwned>(&self, route: Route) -> Result<T, Error> {
        call(&self.0, Method::GET, route, Vec::new()).await.map_err(Error::Management)
    }

    pub async fn overview(&self) -> Result<Overview, Error> {
        let mut overview: Overview = self.get(Route::new(["overview"])).await?;
        if overview.listeners.is_empty() && !overview.rabbitmq_version.is_empty() {
            // Every node passes this check, whose answer names all its protocols.
            let check: Value =
                self.get(Route::new(["health", "checks", "protocol-listener", "clustering"])).await?;
            overview.protocols = Vec::deserialize(&check["protocols"]).unwrap_or_default();
        }
        Ok(overview)
    }

    async fn list(&self, kind: &str, columns: &str) -> Result<Vec<Value>, Error> {
        self.get(Route::new([kind]).query("columns", columns)).await
    }

    /// All but those of migrations. `own` is how many this run has to each virtual host.
    pub async fn clients(&self, mut own: HashMap<String, usize>) -> Result<Vec<ConnectedClient>, Error> {
        // The first list tells ours by their name, but is seconds old. The second is not, and has no names.
        let detailed = self.list("connections", "vhost,user,name,client_properties").await?;
        let current: Vec<Value> =
            self.get(Route::new(["connections"]).query("disable_stats", "true")).await?;
        let known: HashSet<_> = detailed.iter().map(|it| it["name"].as_str()).collect();
        let all = detailed.iter().chain(current.iter().filter(|it| !known.contains(&it["name"].as_str())));
        // A RabbitMQ without statistics gives the second list both times.
        let has_details = detailed.is_empty() || detailed.iter().any(|it| !it["client_properties"].is_null());
        if has_details {
            own.clear();
        }
        let client = |it: &Value| {
            let (vhost, given_name) =
                (it["vhost"].as_str()?, it["client_properties"]["connection_name"].as_str());
            if let Some(count @ 1..) = own.get_mut(vhost) {
                *count -= 1;
                return None;
            }
            let (name, user) = (given_name.or(it["name"].as_str())?, it["user"].as_str().unwrap_or_default());
            (name != CONNECTION_NAME).then(|| ConnectedClient {
                vhost: vhost.into(),
                name: name.into(),
                description: (!has_details || known.contains(&it["name"].as_str()))
                    .then(|| format!("{name} ({user})")),
            })
        };
        Ok(all.filter_map(client).collect())
    }

    /// The delayed exchanges in which messages wait, and how many.
    pub async fn delayed(&self) -> Result<Vec<(QueueName, u64)>, Error> {
        let listed = self.list("exchanges", "vhost,name,messages_delayed").await?;
        let waiting = |it: &Value| Some((QueueName::deserialize(it).ok()?, it["messages_delayed"].as_u64()?));
        Ok(listed.iter().filter_map(waiting).filter(|(_, count)| *count > 0).collect())
    }

    /// The plugins that run on any node. `None` if a node does not tell.
    pub async fn plugins(&self) -> Result<Option<Vec<String>>, Error> {
        let nodes = self.list("nodes", "applications").await?;
        let lists: Option<Vec<_>> = nodes.iter().map(|node| node["applications"].as_array()).collect();
        let names = |lists: Vec<&Vec<Value>>| {
            lists.into_iter().flatten().filter_map(|it| it["name"].as_str().map(String::from)).collect()
        };
        Ok(lists.map(names))
    }

    /// Empty without the plugin `rabbitmq_stream_management`. The status then depends on the virtual host's name.
    pub async fn tracking(&self, stream: &QueueName) -> Result<Tracking, Error> {
        let answer: Value = match self
            .get(Route::new(["stream", &stream.vhost, &stream.name, "tracking"]))
            .await
        {
            Err(error) if matches!(error.status(), Some(400 | 404 | 405)) => return Ok(Tracking::default()),
            answer => answer?,
        };
        let numbers = |field: &str| -> BTreeMap<_, _> {
            let entries = answer[field].as_object().into_iter().flatten();
            entries.filter_map(|(name, number)| Some((name.clone(), number.as_u64()?))).collect()
        };
        let mut sequences = numbers("writers");
        // RabbitMQ's own channels are writers too, under their process ids.
        sequences.retain(|name, _| !name.starts_with('<'));
        Ok(Tracking { offsets: numbers("offsets"), sequences })
    }
}

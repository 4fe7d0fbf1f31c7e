//! What a stream has beside what any queue has, and the clients of the stream protocol.

use std::collections::BTreeMap;

use leveret_engine::{ConsumerView, CursorView, PublisherView, StreamView};
use leveret_model::ConnectionIdentity;
use leveret_node::{Handle, full_node_name};
use schemars::JsonSchema;
use serde::Serialize;

use super::clients::{ConnectionDetails, NodeNames, QueueName};
use super::{Moment, text};
use crate::listing::{Listed, listed_by};
use crate::table::Fields;

listed_by!(name: StoredOffset);

/// The nodes that hold each queue: all of the cluster.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Replicas {
    pub leader: String,
    members: Vec<String>,
    online: Vec<String>,
}

impl Replicas {
    /// Only the leader answers for queues.
    pub fn new(handle: &Handle) -> Self {
        let leader = handle.node_name().to_owned();
        let (mut members, mut online) = (vec![leader.clone()], vec![leader.clone()]);
        for node in handle.cluster().map(|cluster| cluster.status()).iter().flat_map(|status| status.others())
        {
            members.push(full_node_name(&node.name));
            online.extend(node.health.is_ok().then(|| full_node_name(&node.name)));
        }
        Self { leader, members, online }
    }
}

/// Only for the type `stream`, whose `messages_ready` is all that it keeps.
#[derive(Serialize, JsonSchema)]
pub(super) struct StreamFields {
    #[serde(flatten)]
    replicas: Replicas,
    /// The consumers by the node that reads for them, which is the leader.
    readers: BTreeMap<String, usize>,
    /// The units that retention drops.
    segments: usize,
    stream: Stream,
}

/// Offsets and times are null while it has no message.
#[derive(Serialize, JsonSchema)]
struct Stream {
    first_offset: Option<u64>,
    last_offset: Option<u64>,
    /// The offset that the next message will get.
    next_offset: u64,
    first_at: Option<Moment>,
    last_at: Option<Moment>,
    bytes: u64,
    /// The retention in force, from whatever source. Null for no limit.
    max_bytes: Option<u64>,
    max_age_ms: Option<u64>,
}

impl StreamFields {
    pub fn new(view: &StreamView, consumers: usize, replicas: &Replicas) -> Self {
        let readers = |node: &String| (node.clone(), if *node == replicas.leader { consumers } else { 0 });
        Self {
            replicas: replicas.clone(),
            readers: replicas.members.iter().map(readers).collect(),
            segments: view.blocks,
            stream: Stream {
                first_offset: view.range.map(|range| range.first),
                last_offset: view.range.map(|range| range.last),
                next_offset: view.next_offset,
                first_at: view.times.map(|(first, _)| Moment(first)),
                last_at: view.times.map(|(_, last)| Moment(last)),
                bytes: view.bytes,
                max_bytes: view.max_bytes,
                max_age_ms: view.max_age_ms,
            },
        }
    }
}

/// How far a reader is behind the end of its stream.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamLag")]
pub(crate) struct Lag {
    /// The first offset that it has not had.
    next_offset: u64,
    /// The messages from there on that the stream has.
    lag: u64,
    /// An estimate.
    lag_bytes: u64,
    /// The oldest of those arrived at about this time, and not before it.
    behind_since: Option<Moment>,
    /// The messages that retention has dropped before it got them.
    missed: u64,
}

impl From<leveret_engine::Lag> for Lag {
    fn from(
        leveret_engine::Lag { next_offset, messages, bytes, since, missed }: leveret_engine::Lag,
    ) -> Self {
        Self { next_offset, lag: messages, lag_bytes: bytes, behind_since: since.map(Moment), missed }
    }
}

/// A subscription on standby has only a name, since it chooses its start when it is activated.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamCursor")]
pub(super) struct Cursor {
    /// The name under which it stores its offset.
    name: Option<String>,
    #[serde(flatten)]
    lag: Option<Lag>,
}

impl From<CursorView> for Cursor {
    fn from(view: CursorView) -> Self {
        Self { lag: view.has_position().then(|| view.lag.into()), name: text(view.name) }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct StoredOffset {
    pub name: String,
    /// How many consumers with this name are connected.
    pub consumers: usize,
    #[serde(flatten)]
    pub lag: Lag,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamClient")]
struct Client {
    #[serde(flatten)]
    connection: ConnectionDetails,
    node: String,
    user: String,
}

impl Client {
    fn new(identity: &ConnectionIdentity, nodes: &NodeNames) -> Self {
        Self { connection: identity.into(), node: nodes.of(identity), user: identity.user.to_string() }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamConsumer")]
pub(crate) struct Subscription {
    subscription_id: u8,
    queue: QueueName,
    connection_details: Client,
    active: bool,
    /// `up`, `single_active` or `waiting`.
    activity_status: &'static str,
    consumed: u64,
    /// How many more chunks it may get.
    credits: u32,
    /// The first offset of the chunk that it got last. 0 on standby.
    offset: u64,
    /// From there to the first offset of the stream's last chunk. `stream.lag` counts messages.
    offset_lag: u64,
    properties: Fields,
    /// The stream's position in the super stream that it has named.
    partition_index: Option<usize>,
    stream: Cursor,
}

impl Subscription {
    /// `None` for a consumer of another protocol.
    pub fn new(view: ConsumerView, nodes: &NodeNames) -> Option<Self> {
        let cursor = view.cursor?;
        let (offset, offset_lag) =
            if cursor.has_position() { (cursor.chunk_offset, cursor.chunk_lag) } else { (0, 0) };
        Some(Self {
            subscription_id: cursor.subscription?,
            queue: QueueName { name: view.queue.to_string(), vhost: view.connection.vhost.to_string() },
            connection_details: Client::new(&view.connection, nodes),
            active: view.active,
            activity_status: view.activity_status,
            consumed: cursor.delivered,
            credits: cursor.credit?,
            offset,
            offset_lag,
            properties: Fields(view.arguments),
            partition_index: cursor.partition,
            stream: cursor.into(),
        })
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamPublisher")]
pub(crate) struct Publisher {
    publisher_id: u8,
    /// Empty if it does not deduplicate.
    reference: String,
    queue: QueueName,
    connection_details: Client,
    published: u64,
    /// The same, since the answer waits until those messages are on disk.
    confirmed: u64,
    /// Always 0: `published` counts only what the stream has taken or has known as a duplicate.
    errored: u64,
}

impl Publisher {
    pub fn new(view: PublisherView, connection: &ConnectionIdentity, nodes: &NodeNames) -> Self {
        Self {
            publisher_id: view.number,
            reference: text(view.reference).unwrap_or_default(),
            queue: QueueName { name: view.stream.to_string(), vhost: connection.vhost.to_string() },
            connection_details: Client::new(connection, nodes),
            published: view.published,
            confirmed: view.published,
            errored: 0,
        }
    }
}

impl Listed for Subscription {
    fn name(&self) -> &str {
        &self.queue.name
    }
}

impl Listed for Publisher {
    fn name(&self) -> &str {
        &self.queue.name
    }
}

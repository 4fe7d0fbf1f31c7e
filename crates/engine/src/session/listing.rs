//! Showing connections, sessions and consumers to operators. Local clients are left out.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use leveret_model::{
    ConnectionId, ConnectionIdentity, ConsumerId, HeldBy, Map, MessageId, Name, Protocol, QueueId, Role,
    SessionId, Time, VhostId,
};

use super::backlog::Wait;
use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use super::consumer::Consumer;
use super::views::{ConnectionView, ConsumerView, SessionView, UnackedSummary, WebhookView};
use crate::catalog::spelling::is_named;
use crate::catalog::vhost::Vhost;
use crate::queue::Queue;
use crate::queue::consumers::ConsumerKind;
use crate::queue::groups::head::GroupHead;
use crate::runtime::Context;
use crate::runtime::counts::PublishCounts;
use crate::state::State;
use crate::state::connections::image::{Phase, StreamPublisher};
use crate::stream::views::{CursorView, PublisherView};

/// A consumer that holds a group's first message for this long is said to block the group.
const LONG_HOLD_MS: u64 = 30_000;

/// Lists come as ids, which are quick to copy, to be looked up a slice at a time. What has gone meanwhile gives
/// `None`.
#[derive(Clone, Copy)]
pub struct ClientsReader<'a> {
    clients: &'a Clients,
    state: &'a State,
    cx: &'a Context,
}

impl<'a> ClientsReader<'a> {
    pub(crate) fn new(clients: &'a Clients, state: &'a State, cx: &'a Context) -> Self {
        Self { clients, state, cx }
    }

    fn listed(self) -> impl Iterator<Item = &'a Connection> {
        self.clients
            .connections
            .values()
            .map(Box::as_ref)
            .filter(|it| it.phase == Phase::Open && !it.is_local())
    }

    fn find(self, id: ConnectionId) -> Option<(&'a Connection, ConnectionIdentity)> {
        let connection = self.clients.connections.get(&id)?;
        Some((connection, connection.identity(&self.state.catalog)?))
    }

    /// Whether a virtual host is the named one, or any if none is named.
    fn is_within(self, vhost: Option<&str>) -> impl Fn(VhostId) -> bool + use<> {
        let wanted = vhost.map(|name| self.state.catalog.vhost_named(name.as_bytes()).map(Vhost::id));
        move |id| wanted.is_none_or(|wanted| wanted == Some(id))
    }

    /// In one virtual host, or in all; oldest first.
    pub fn connection_ids(self, vhost: Option<&str>) -> Vec<ConnectionId> {
        let is_within = self.is_within(vhost);
        sorted(self.listed().filter(|it| is_within(it.vhost)).map(|it| it.id))
    }

    /// By `ConnectionIdentity::name`.
    pub fn connection_id(self, name: &str) -> Option<ConnectionId> {
        let (peer, local) = name.split_once(" -> ")?;
        let ends: (SocketAddr, SocketAddr) = (peer.parse().ok()?, local.parse().ok()?);
        let has_ends = |it: &&Connection| matches!(it.endpoint, Endpoint::Network { peer, local } if (peer, local) == ends);
        self.listed().filter(has_ends).map(|it| it.id).max()
    }

    pub fn connection_identity(self, id: ConnectionId) -> Option<ConnectionIdentity> {
        self.find(id).map(|(_, identity)| identity)
    }

    pub fn connection_view(self, id: ConnectionId) -> Option<ConnectionView> {
        let (connection, identity) = self.find(id)?;
        let details = &connection.details;
        Some(ConnectionView {
            identity,
            state: match () {
                () if connection.waits_for(Wait::Alarm) => "blocked",
                () if connection.waits_for(Wait::Capacity) => "flow",
                () if self.cx.alarms.reason.is_some() => "blocking",
                () => "running",
            },
            connected_at: details.connected_at,
            mechanism: details.mechanism.clone(),
            client_properties: details.client_properties.clone(),
            tls: details.tls.as_deref().cloned(),
            heartbeat_seconds: details.negotiated.heartbeat_seconds,
            frame_max: details.negotiated.frame_max,
            channel_max: details.negotiated.session_max,
            minor_version: details.negotiated.minor_version,
            is_websocket: details.negotiated.is_websocket,
            client_id: details.client_id.clone(),
            channels: if details.protocol.has_channels() { connection.sessions.len() } else { 0 },
            unacked: connection.sessions.values().map(|session| session.unacked.len()).sum(),
            subscriptions: connection.sessions.values().map(|session| session.subscriptions.len()).sum(),
            received_bytes: details.received_bytes,
            sent_bytes: details.sent_bytes,
            unsent_bytes: connection.outbox.unsent_bytes(),
        })
    }

    pub fn session_ids(self, connection: ConnectionId) -> Vec<SessionId> {
        let found = self.find(connection).filter(|(it, _)| lists_sessions(it));
        let numbers = found.into_iter().flat_map(|(it, _)| it.sessions.keys());
        sorted(numbers.map(|&number| SessionId { connection, number }))
    }

    pub fn session_view(self, id: SessionId) -> Option<SessionView> {
        let (connection, identity) = self.find(id.connection).filter(|(it, _)| lists_sessions(it))?;
        let session = connection.sessions.get(&id.number)?;
        let (transaction, unconfirmed) =
            (session.transaction(), session.unconfirmed(self.cx.storage.journal.committed()));
        Some(SessionView {
            id,
            connection: identity,
            state: if session.is_closed { "closing" } else { "running" },
            confirm: session.has_confirms(),
            transactional: transaction.is_some(),
            prefetch: session.consumer_credit.to_prefetch(),
            global_prefetch: session.credit.to_prefetch(),
            consumers: session.consumers.values().copied().collect(),
            unacked: session.unacked.len(),
            unconfirmed,
            uncommitted_messages: transaction.map_or(0, |it| it.publishes.len()),
            uncommitted_acks: transaction.map_or(0, |it| it.settlements.len()),
            publishes: PublishCounts {
                confirmed: session.publishes.confirmed - unconfirmed,
                ..session.publishes
            },
            deliveries: session.deliveries,
        })
    }

    /// In one virtual host, or in all; oldest first. Those of undelivered messages are left out.
    pub fn consumer_ids(self, vhost: Option<&str>) -> Vec<ConsumerId> {
        let is_within = self.is_within(vhost);
        let is_listed = |consumer: &Consumer| {
            let queue = self.state.queues[consumer.queue].definition();
            consumer.kind != ConsumerKind::Webhook
                && queue.role != Role::Undelivered
                && is_within(queue.vhost)
        };
        sorted(self.clients.consumers.iter().filter(|(_, consumer)| is_listed(consumer)).map(|(&id, _)| id))
    }

    pub fn consumers_of(self, queue: QueueId) -> impl Iterator<Item = ConsumerId> + use<'a> {
        let members =
            self.state.queues.get(queue).into_iter().flat_map(|queue| queue.consumers().members().iter());
        members.copied().filter(move |id| self.clients.consumers[id].kind != ConsumerKind::Webhook)
    }

    /// `None` for a webhook, whose name only administrators may see.
    pub(crate) fn consumer_tag(self, id: ConsumerId) -> Option<Name> {
        let consumer = &self.clients.consumers[&id];
        (consumer.kind != ConsumerKind::Webhook).then(|| consumer.tag.clone())
    }

    /// Whether the consumer is a webhook that is not paused.
    pub(crate) fn is_running_webhook(self, id: ConsumerId) -> bool {
        let Consumer { kind, session, .. } = &self.clients.consumers[&id];
        *kind == ConsumerKind::Webhook
            && self.clients.connections[&session.connection].sessions[&session.number].credit.0 > 0
    }

    /// Oldest first. A webhook that has just been changed may still have its old consumer too.
    pub fn webhook_views(self) -> Vec<WebhookView> {
        let webhooks = self.clients.consumers.iter().filter(|(_, it)| it.kind == ConsumerKind::Webhook);
        let view = |id: ConsumerId| {
            let Consumer { tag, session, queue, unsettled, .. } = &self.clients.consumers[&id];
            let queue = &self.state.queues[*queue];
            WebhookView {
                vhost: self.state.catalog[queue.vhost()].name().clone(),
                name: tag.clone(),
                is_paused: !self.is_running_webhook(id),
                is_standing_by: queue.consumers().active().is_some_and(|active| active != id),
                unacked: *unsettled,
                deliveries: self.clients.connections[&session.connection].sessions[&session.number]
                    .deliveries,
                waiting: queue.contents().idle().count - queue.contents().ready().count,
            }
        };
        sorted(webhooks.map(|(&id, _)| id)).into_iter().map(view).collect()
    }

    pub fn consumer_view(self, id: ConsumerId) -> Option<ConsumerView> {
        let consumer = self.clients.consumers.get(&id)?;
        let queue = &self.state.queues[consumer.queue];
        let cursor = queue.stream().map(|stream| CursorView::of(stream, id, consumer.subscription));
        let single_active = cursor.as_ref().filter(|it| it.is_single_active).map(|it| it.is_active);
        let (active, activity_status) = match single_active.or(queue.consumers().active().map(|it| it == id))
        {
            None => (true, "up"),
            Some(true) => (true, "single_active"),
            Some(false) => (false, "waiting"),
        };
        Some(ConsumerView {
            id,
            tag: consumer.tag.clone(),
            channel: consumer.session.number,
            connection: self.connection_identity(consumer.session.connection)?,
            queue: queue.name().clone(),
            ack_required: !consumer.no_ack,
            exclusive: queue.consumers().has_exclusive(),
            prefetch: consumer.credit.to_prefetch(),
            unacked: consumer.unsettled,
            active,
            activity_status,
            timeout_ms: consumer
                .timeout_ms
                .or(queue.rules().consumer_timeout_ms)
                .or(self.cx.settings.consumer_timeout_ms),
            arguments: consumer.arguments.clone(),
            granted: consumer.granted.map(|it| (it.used, it.grant.limit.saturating_sub(it.used))),
            cursor,
        })
    }

    /// The subscriptions of a connection of the stream protocol.
    pub fn subscription_ids(self, connection: ConnectionId) -> Vec<ConsumerId> {
        let sessions = self.find(connection).into_iter().flat_map(|(it, _)| it.sessions.values());
        sorted(sessions.flat_map(|session| session.subscriptions.values().copied()))
    }

    /// The consumers of a stream. Any other queue gives none.
    pub fn cursors_of(self, queue: QueueId) -> impl Iterator<Item = (ConsumerId, CursorView)> + use<'a> {
        self.state.queues.get(queue).and_then(Queue::stream).into_iter().flat_map(move |stream| {
            let view = move |id| (id, CursorView::of(stream, id, self.clients.consumers[&id].subscription));
            stream.readers.ids().copied().map(view)
        })
    }

    /// The publishers of a connection of the stream protocol.
    pub fn publisher_views(self, connection: ConnectionId) -> Vec<PublisherView> {
        let sessions = self.find(connection).into_iter().flat_map(|(it, _)| it.sessions.values());
        let view = |(&number, publisher): (_, &StreamPublisher)| {
            let (queue, reference) = (&self.state.queues[publisher.stream], publisher.reference.clone());
            let sequence = queue
                .stream()
                .zip(reference.as_ref())
                .and_then(|(it, name)| it.log.references().sequence(name));
            PublisherView {
                number,
                stream: queue.name().clone(),
                reference,
                sequence,
                published: publisher.published,
            }
        };
        sessions.flat_map(|session| &session.publishers).map(view).collect()
    }

    /// Whether the engine keeps requests of the connection that it has not begun.
    pub fn has_waiting_requests(self, id: ConnectionId) -> bool {
        self.clients.connections.get(&id).is_some_and(|connection| connection.backlog.is_some())
    }

    pub fn unacked_summaries(self, at: SessionId) -> Vec<UnackedSummary> {
        let Some((connection, identity)) = self.find(at.connection) else { return Vec::new() };
        let Some(session) = connection.sessions.get(&at.number) else { return Vec::new() };
        let (now, mut summaries) = (session.clock.read(connection.clock.read(self.cx.now)), BTreeMap::new());
        for delivery in session.unacked.iter() {
            let summary = summaries.entry((delivery.queue, delivery.consumer)).or_insert_with(|| {
                let consumer = delivery.consumer.and_then(|id| self.clients.consumers.get(&id));
                UnackedSummary {
                    queue: delivery.queue,
                    connection: identity.clone(),
                    channel: at.number,
                    consumer_tag: consumer.map(|consumer| consumer.tag.clone()),
                    count: 0,
                    is_full: consumer.is_some_and(|consumer| !consumer.has_credit() || !session.has_credit()),
                    since_last_delivery_ms: 0,
                    longest_hold_ms: 0,
                    channel_acks: session.deliveries.acknowledged,
                    near_timeout: 0,
                    time_left_ms: u64::MAX,
                    blocking_head: None,
                }
            });
            let (held_ms, left_ms) =
                (now.0.saturating_sub(delivery.delivered_at.0), delivery.deadline.0.saturating_sub(now.0));
            (summary.count, summary.since_last_delivery_ms) = (summary.count + 1, held_ms);
            let unrenewed_ms = now.0.saturating_sub(delivery.renewed_at.0);
            if !delivery.is_late {
                summary.longest_hold_ms = summary.longest_hold_ms.max(unrenewed_ms);
            }
            if delivery.deadline != Time::NEVER && left_ms <= unrenewed_ms / 3 {
                (summary.near_timeout, summary.time_left_ms) =
                    (summary.near_timeout + 1, summary.time_left_ms.min(left_ms));
            }
            if held_ms >= LONG_HOLD_MS && !delivery.is_late && summary.blocking_head.is_none() {
                let groups = self.state.queues.get(delivery.queue).and_then(Queue::groups);
                summary.blocking_head = GroupHead::of(groups, &self.cx.storage.cache, delivery.position.id);
            }
        }
        summaries.into_values().collect()
    }

    /// Who holds each of these messages of the queue. `ids` are sorted.
    pub(crate) fn holders(self, queue: QueueId, ids: &[MessageId]) -> Map<MessageId, HeldBy> {
        let mut holders = Map::default();
        for connection in self.listed().filter(|_| !ids.is_empty()) {
            for (&channel, session) in connection.sessions.iter() {
                let held = session.unsettled().filter(|it| it.queue == queue && !it.is_late);
                for delivery in held.filter(|it| ids.binary_search(&it.position.id).is_ok()) {
                    let consumer = delivery.consumer.and_then(|id| self.clients.consumers.get(&id));
                    let outer = session.clock.when(delivery.delivered_at, connection.clock.read(self.cx.now));
                    let (consumer_tag, since) =
                        (consumer.map(|it| it.tag.clone()), connection.clock.when(outer, self.cx.now));
                    let holder = self.connection_identity(connection.id).map(|connection| HeldBy {
                        connection,
                        channel,
                        consumer_tag,
                        since,
                    });
                    holders.extend(holder.map(|holder| (delivery.position.id, holder)));
                }
            }
        }
        holders
    }

    /// For each listed connection: its virtual host and its protocol, and for each of its sessions, what that has
    /// published and how many consumers it has.
    pub(crate) fn session_counts(
        self,
    ) -> impl Iterator<Item = (VhostId, Protocol, impl Iterator<Item = (PublishCounts, usize)>)> {
        self.listed().map(|it| {
            let sessions = it.sessions.values().map(|session| (session.publishes, session.consumers.len()));
            (it.vhost, it.details.protocol, sessions)
        })
    }

    /// Oldest first, with local clients and those that have logged in and are not yet open.
    pub(crate) fn all_connections(self, is_wanted: impl Fn(VhostId) -> bool) -> Vec<ConnectionId> {
        sorted(self.clients.connections.values().filter(|it| is_wanted(it.vhost)).map(|it| it.id))
    }

    /// Likewise, with those for which a backend has let in any spelling of the name.
    pub(crate) fn all_connections_of(self, user: &Name) -> Vec<ConnectionId> {
        let has_name =
            |it: &Connection| it.user.as_ref().is_some_and(|own| is_named(own, it.backend(), user));
        sorted(self.clients.connections.values().filter(|it| has_name(it)).map(|it| it.id))
    }
}

/// A connection of the stream protocol has a session too, which its client knows nothing of.
fn lists_sessions(connection: &Connection) -> bool {
    connection.details.protocol != Protocol::Stream
}

fn sorted<T: Ord>(ids: impl Iterator<Item = T>) -> Vec<T> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids
}

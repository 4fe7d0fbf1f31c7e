//! Seeing connections, channels and consumers, and closing connections. Only open ones are shown.

use std::net::SocketAddr;

use leveret_amqp091::ReplyCode;

use crate::broker::Broker;
use crate::connection::channel::Mode;
use crate::connection::{Connection, Phase, Wait};
use crate::ids::{ChannelId, ConnectionId, ConsumerId, QueueId};
use crate::views::{ChannelView, ConnectionIdentity, ConnectionView, ConsumerView};

impl Broker {
    fn open_connection_with(&self, id: ConnectionId) -> Option<&Connection> {
        self.clients.connections.get(&id).map(Box::as_ref).filter(|it| it.phase == Phase::Running)
    }

    fn connection_ids_where(&self, is_wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        let wanted = self.clients.connections.iter().filter(|(_, connection)| is_wanted(connection));
        let mut ids: Vec<_> = wanted.map(|(&id, _)| id).collect();
        ids.sort_unstable();
        ids
    }

    /// In one virtual host, or in all; oldest first.
    pub fn connection_ids(&self, vhost: Option<&str>) -> Vec<ConnectionId> {
        let wanted = vhost.map(|name| self.vhost(name).map(|vhost| vhost.id));
        self.connection_ids_where(|it| {
            it.phase == Phase::Running && wanted.is_none_or(|id| id == Some(it.vhost))
        })
    }

    /// By `ConnectionIdentity::name`.
    pub fn connection_id(&self, name: &str) -> Option<ConnectionId> {
        let (peer, local) = name.split_once(" -> ")?;
        let ends: (SocketAddr, SocketAddr) = (peer.parse().ok()?, local.parse().ok()?);
        self.connection_ids_where(|it| it.phase == Phase::Running && (it.peer, it.local) == ends).pop()
    }

    pub fn connection_identity(&self, id: ConnectionId) -> Option<ConnectionIdentity> {
        let Connection { peer, local, user, vhost, client_name, .. } = self.open_connection_with(id)?;
        Some(ConnectionIdentity {
            id,
            peer: *peer,
            local: *local,
            user: user.clone(),
            vhost: self.state.vhosts[vhost].definition.name.clone(),
            client_name: client_name.clone(),
        })
    }

    pub fn connection_view(&self, id: ConnectionId) -> Option<ConnectionView> {
        let connection = self.open_connection_with(id)?;
        Some(ConnectionView {
            identity: self.connection_identity(id)?,
            state: match connection.waits_for {
                Some(Wait::Alarm) => "blocked",
                Some(Wait::Capacity) => "flow",
                _ if self.alarm.is_some() => "blocking",
                _ => "running",
            },
            connected_at: connection.connected_at,
            mechanism: connection.mechanism.name(),
            client_properties: connection.client_properties.clone(),
            tls: connection.tls.as_deref().cloned(),
            heartbeat_seconds: connection.heartbeat_seconds,
            frame_max: connection.frame_max,
            channel_max: connection.channel_max,
            channels: connection.channels.len(),
            received_bytes: connection.received_bytes,
            sent_bytes: connection.sent_bytes,
            unsent_bytes: connection.outbox.unsent_bytes(),
        })
    }

    /// Returns whether it was open. The client is told the reason.
    pub fn close_connection(&mut self, id: ConnectionId, reason: &str) -> bool {
        let is_open = self.open_connection_with(id).is_some();
        if is_open {
            self.fail_connection(id, ReplyCode::ConnectionForced.because(reason));
        }
        is_open
    }

    /// Also those that have logged in and are not yet open.
    pub(super) fn close_connections_where(&mut self, is_doomed: impl Fn(&Connection) -> bool, reason: &str) {
        for id in self.connection_ids_where(is_doomed) {
            self.fail_connection(id, ReplyCode::ConnectionForced.because(reason));
        }
    }

    pub fn channel_ids(&self, connection: ConnectionId) -> Vec<ChannelId> {
        let numbers = self.open_connection_with(connection).into_iter().flat_map(|it| it.channels.keys());
        let mut ids: Vec<_> = numbers.map(|&number| ChannelId { connection, number }).collect();
        ids.sort_unstable();
        ids
    }

    pub fn channel_view(&self, id: ChannelId) -> Option<ChannelView> {
        let channel = self.open_connection_with(id.connection)?.channels.get(&id.number)?;
        let transaction =
            if let Mode::Transacted(transaction) = &channel.mode { Some(transaction) } else { None };
        let awaited = channel.awaited_confirms.iter().filter(|(batch, _)| *batch > self.durable());
        let unconfirmed = awaited.map(|(_, count)| count).sum();
        let mut publishes = channel.publishes;
        publishes.confirmed -= unconfirmed;
        Some(ChannelView {
            id,
            connection: self.connection_identity(id.connection)?,
            state: if matches!(channel.mode, Mode::Closing) { "closing" } else { "running" },
            confirm: matches!(channel.mode, Mode::Confirming { .. }),
            transactional: transaction.is_some(),
            prefetch: channel.prefetch,
            global_prefetch: channel.shared_prefetch,
            consumers: channel.consumers.values().copied().collect(),
            unacked: channel.held.len(),
            unconfirmed,
            uncommitted_messages: transaction.map_or(0, |it| it.publishes.len()),
            uncommitted_acks: transaction.map_or(0, |it| it.settlements.len()),
            publishes,
            deliveries: channel.deliveries,
        })
    }

    /// In one virtual host, or in all; oldest first.
    pub fn consumer_ids(&self, vhost: Option<&str>) -> Vec<ConsumerId> {
        let queues = self.vhosts_within(vhost).flat_map(|vhost| vhost.queues.values());
        let mut ids: Vec<_> = queues.flat_map(|&queue| self.consumers_of(queue)).collect();
        ids.sort_unstable();
        ids
    }

    pub fn consumers_of(&self, queue: QueueId) -> impl Iterator<Item = ConsumerId> {
        self.state.queues.get(&queue).into_iter().flat_map(|queue| queue.rota.members()).copied()
    }

    pub fn consumer_view(&self, id: ConsumerId) -> Option<ConsumerView> {
        let consumer = self.clients.consumers.get(&id)?;
        let queue = &self.state.queues[&consumer.queue];
        let (active, activity_status) = match queue.rota.active {
            None => (true, "up"),
            Some(active) if active == id => (true, "single_active"),
            Some(_) => (false, "waiting"),
        };
        Some(ConsumerView {
            id,
            tag: consumer.tag.clone(),
            channel: consumer.channel.number,
            connection: self.connection_identity(consumer.channel.connection)?,
            queue: queue.definition.name.clone(),
            ack_required: !consumer.no_ack,
            exclusive: queue.rota.has_exclusive,
            prefetch: consumer.prefetch,
            unacked: consumer.held,
            active,
            activity_status,
            timeout_ms: consumer
                .timeout_ms
                .or(queue.rules.consumer_timeout_ms)
                .or(self.settings.consumer_timeout_ms),
            arguments: consumer.arguments.clone(),
        })
    }
}

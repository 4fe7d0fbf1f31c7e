//! The clients' side of the core: connections, their channels and consumers, and the way out to them.

pub(crate) mod channel;
pub(crate) mod clearance;
pub(crate) mod clock;
pub(crate) mod held;
pub(crate) mod line;
pub(crate) mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use self::channel::{Channel, Consumer, Mode, Turn};
use self::clearance::Clearance;
use self::clock::Clock;
use self::line::Line;
use self::waiting::WaitingConsumers;
use crate::gate::{Gate, Outbox, Output};
use crate::ids::{BatchNumber, ChannelId, ConnectionId, ConsumerId, Map, QueueId, Time, VhostId};
use crate::ledger::Recipient;
use crate::name::{Arguments, Name};
use crate::settings::Mechanism;
use crate::views::TlsDetails;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Greeting,
    LoggingIn,
    Tuning,
    Opening,
    Running,
    /// The broker has sent `connection.close`, and drops all but the answer.
    Closing,
    Closed,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Greeting | Self::LoggingIn => "starting",
            Self::Tuning => "tuning",
            Self::Opening => "opening",
            Self::Running => "running",
            Self::Closing => "closing",
            Self::Closed => "closed",
        }
    }
}

/// What a connection's next command waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// The disk is behind, or other connections are with their output.
    Capacity,
    Alarm,
    /// A message is being read, or expired ones are being cleared away.
    Message,
    /// The index is being asked for a deduplication key.
    Key,
    /// The client does not read its replies.
    Reader,
    /// It has caused much work, and the other connections go first.
    Turn,
}

/// What the client has said that it understands or expects.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capabilities {
    pub cancel_notify: bool,
    pub blocked_notify: bool,
    /// Celery raises the prefetch of a consumer that is already running.
    pub qos_reaches_consumers: bool,
}

/// Publishes in a row that will be acked together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OwedAck {
    pub channel: u16,
    pub tag: u64,
    pub count: u64,
    pub stamp: BatchNumber,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub connected_at: Time,
    pub tls: Option<Box<TlsDetails>>,
    pub mechanism: Mechanism,
    pub client_properties: Arguments,
    pub clearance: Clearance,
    pub heartbeat_seconds: u16,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub phase: Phase,
    pub user: Name,
    pub vhost: VhostId,
    pub client_name: Option<Name>,
    pub capabilities: Capabilities,
    pub frame_max: u32,
    pub channel_max: u16,
    pub channels: Map<u16, Box<Channel>>,
    pub exclusive_queues: BTreeSet<QueueId>,
    pub outbox: Outbox,
    pub owed_ack: Option<OwedAck>,
    /// The consumers that wait for the socket to take what it was given.
    pub starved: WaitingConsumers,
    pub waits_for: Option<Wait>,
    /// Its key among the parked connections, while it waits.
    pub parked_as: u64,
    pub clock: Clock,
    /// What its socket's owner holds of its input.
    pub input_bytes: usize,
    /// What its channels, its consumers and its properties take.
    pub object_bytes: usize,
    pub last_heard: Time,
    /// It is closed for the memory that it holds, which is as good as free.
    pub is_shed: bool,
    /// Why it may not open a virtual host.
    pub refusal: Option<Box<str>>,
}

impl Connection {
    pub fn new(id: ConnectionId, peer: SocketAddr, local: SocketAddr, now: Time, frame_max: u32) -> Self {
        Self {
            peer,
            local,
            connected_at: now,
            tls: None,
            mechanism: Mechanism::default(),
            client_properties: Arguments::default(),
            clearance: Clearance::default(),
            heartbeat_seconds: 0,
            received_bytes: 0,
            sent_bytes: 0,
            phase: Phase::Greeting,
            user: Name::default(),
            vhost: VhostId::default(),
            client_name: None,
            capabilities: Capabilities::default(),
            frame_max,
            channel_max: 0,
            channels: Map::default(),
            exclusive_queues: BTreeSet::new(),
            outbox: Outbox::new(id),
            owed_ack: None,
            starved: WaitingConsumers::default(),
            parked_as: 0,
            object_bytes: 0,
            waits_for: None,
            clock: Clock::default(),
            input_bytes: 0,
            last_heard: now,
            is_shed: false,
            refusal: None,
        }
    }

    /// What its open transactions hold.
    pub fn staged_bytes(&self) -> usize {
        let staged =
            |mode: &Mode| if let Mode::Transacted(transaction) = mode { transaction.bytes } else { 0 };
        self.channels.values().map(|channel| staged(&channel.mode)).sum()
    }

    pub fn recipient(&self, consumer_tag: Name) -> Recipient {
        let connection = self.client_name.clone().unwrap_or_else(|| self.peer.to_string().as_str().into());
        Recipient { consumer_tag, connection, user: self.user.clone() }
    }
}

/// A consumer that has room for a message, with all that a delivery to it changes.
pub(crate) struct Seat<'a> {
    pub consumer: &'a mut Consumer,
    pub channel: &'a mut Channel,
    pub line: Line<'a>,
    pub clock: Clock,
}

/// What one user has open.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub connections: usize,
    pub channels: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Clients {
    pub connections: Map<ConnectionId, Box<Connection>>,
    pub consumers: Map<ConsumerId, Consumer>,
    pub gate: Gate,
    /// For the users who have a connection open.
    pub usage: Map<Name, Usage>,
    /// Outputs that report on nothing, and so need not pass the gate.
    pub signals: Vec<(ConnectionId, Output)>,
    /// The connections that wait, longest first.
    pub parked: BTreeMap<u64, ConnectionId>,
    /// The input and the open transactions of all connections.
    pub held_bytes: usize,
    /// The `object_bytes` of all connections.
    pub object_bytes: usize,
    pub last_id: u64,
    /// Rises with each delivery to a consumer, to tell who was served last.
    servings: u64,
}

impl Clients {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    #[inline]
    pub fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        self.connections.get_mut(&id).expect("a connection stays until it is disconnected")
    }

    pub fn add_object(&mut self, id: ConnectionId, bytes: usize) {
        self.connection(id).object_bytes += bytes;
        self.object_bytes += bytes;
    }

    pub fn remove_object(&mut self, id: ConnectionId, bytes: usize) {
        self.connection(id).object_bytes -= bytes;
        self.object_bytes -= bytes;
    }

    pub fn usage_of(&mut self, id: ConnectionId) -> &mut Usage {
        self.usage.entry(self.connections[&id].user.clone()).or_default()
    }

    #[inline]
    pub fn channel(&mut self, id: ChannelId) -> &mut Channel {
        self.connection(id.connection).channels.get_mut(&id.number).expect("the channel is open")
    }

    #[inline]
    pub fn line(&mut self, id: ChannelId) -> Line<'_> {
        let connection = self.connections.get_mut(&id.connection).expect("the connection is open");
        Line::new(&mut self.gate, &mut connection.outbox, id.number, connection.frame_max)
    }

    /// Returns `None` if the consumer has left or has no room. It is then out of line, and whatever it
    /// waits for knows to put it back.
    #[inline]
    pub fn seat(&mut self, id: ConsumerId) -> Option<Seat<'_>> {
        let consumer = self.consumers.get_mut(&id)?;
        let connection = self.connections.get_mut(&consumer.channel.connection)?;
        let channel = connection.channels.get_mut(&consumer.channel.number)?;
        if !consumer.has_room() {
            consumer.turn = Turn::Full;
        } else if !channel.has_room() {
            consumer.turn = Turn::Starved;
            channel.starved.insert(id, consumer);
        } else if !self.gate.has_room(&connection.outbox) {
            consumer.turn = Turn::Starved;
            connection.starved.insert(id, consumer);
        } else {
            self.servings += 1;
            consumer.last_served = self.servings;
            let line = Line::new(
                &mut self.gate,
                &mut connection.outbox,
                consumer.channel.number,
                connection.frame_max,
            );
            return Some(Seat { consumer, channel, line, clock: connection.clock });
        }
        None
    }

    pub fn park(&mut self, id: ConnectionId, wait: Wait, now: Time) {
        // A client that does not read has itself to blame.
        if wait != Wait::Reader {
            self.connection(id).clock.stop(now);
        }
        if self.connection(id).waits_for.replace(wait).is_none() {
            let key = self.parked.last_key_value().map_or(0, |(last, _)| last + 1);
            self.connection(id).parked_as = key;
            self.parked.insert(key, id);
        }
    }

    /// Lets the connections go on for which `is_over` says so.
    pub fn resume(&mut self, is_over: impl Fn(ConnectionId, Wait) -> bool) {
        self.parked.retain(|_, &mut id| {
            let Some(connection) = self.connections.get_mut(&id) else { return false };
            if connection.waits_for.take_if(|wait| is_over(id, *wait)).is_some() {
                self.signals.push((id, Output::Resume));
            }
            connection.waits_for.is_some()
        });
    }

    pub fn resume_one(&mut self, id: ConnectionId) {
        let connection = self.connection(id);
        if let Some(key) = connection.waits_for.take().map(|_| connection.parked_as) {
            self.parked.remove(&key);
            self.signals.push((id, Output::Resume));
        }
    }

    pub fn take_outputs(&mut self, durable: BatchNumber, mut emit: impl FnMut(ConnectionId, Output)) {
        self.signals.drain(..).for_each(|(id, output)| emit(id, output));
        self.gate.retain_waiting(|&id| {
            let connection = self.connections.get_mut(&id);
            connection.is_some_and(|it| Gate::release(&mut it.outbox, durable, |output| emit(id, output)))
        });
    }
}

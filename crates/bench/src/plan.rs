//! The shape of a load: who sends what, by which way, to whom.

use crate::protocols::Protocol;
use crate::queue_arguments::QueueArguments;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    /// Through the default exchange, to each queue in turn.
    Direct,
    /// As `Direct`, with random priorities.
    Priority,
    Fanout,
    /// Through wildcard bindings, with routing keys that match one binding each.
    Topic,
}

impl Routing {
    pub const HIGHEST_PRIORITY: u8 = 10;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirms {
    Off,
    /// Keeps this many unconfirmed on each connection.
    Window(u64),
    /// Sends this many, then waits for all of them.
    Batch(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Acks {
    Automatic,
    Every(u16),
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub protocol: Protocol,
    pub routing: Routing,
    pub queues: usize,
    pub queue_arguments: QueueArguments,
    pub producers: usize,
    pub consumers: usize,
    pub size: usize,
    pub persistent: bool,
    pub message_ids: bool,
    pub receipts: bool,
    pub keys: Option<u32>,
    pub confirms: Confirms,
    pub prefetch: u16,
    pub acks: Acks,
    /// The chunks that a subscription of the stream protocol may have on their way.
    pub credit: u16,
    /// The most that each producer may be ahead of the consumers.
    pub in_flight: u64,
    /// Messages from each producer. Without it, the run is timed.
    pub count: Option<u64>,
    /// Messages a second from each producer.
    pub rate: Option<u64>,
    /// An earlier run has left the messages in the stream.
    pub is_filled: bool,
}

impl Plan {
    /// Into how many queues each message goes.
    pub fn routed_copies(&self) -> usize {
        if self.routing == Routing::Fanout { self.queues } else { 1 }
    }

    pub fn has_streams(&self) -> bool {
        self.queue_arguments.get("x-queue-type") == Some("stream")
    }

    pub fn has_readers(&self) -> bool {
        self.has_streams() || self.protocol == Protocol::Mqtt
    }

    /// How many consumers get each message of a queue. Those of a stream or of an MQTT topic do not compete.
    pub fn readers(&self) -> usize {
        if self.has_readers() { (self.subscriptions() / self.queues).max(1) } else { 1 }
    }

    /// How many times each message is delivered.
    pub fn copies(&self) -> usize {
        self.routed_copies() * self.readers()
    }

    /// Subscription `n` joins consumer `n % consumers` to queue `n % queues`, so that none is left out.
    pub fn subscriptions(&self) -> usize {
        if self.consumers == 0 { 0 } else { self.consumers.max(self.queues) }
    }

    /// The number and the queue of each subscription of a consumer.
    pub fn subscriptions_of(&self, consumer: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
        (consumer..self.subscriptions()).step_by(self.consumers).map(|number| (number, number % self.queues))
    }

    /// What the queues group by, if they hand out the messages of a group one at a time.
    pub fn group_by(&self) -> Option<&str> {
        self.queue_arguments.get("x-group-by")
    }
}

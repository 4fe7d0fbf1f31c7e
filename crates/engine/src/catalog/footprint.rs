//! How many queues, exchanges and bindings there are, the memory that they take, and whether more fit.
//!
//! The sizes are upper estimates, which a test holds against the allocator. They include the copy that a
//! checkpoint makes.

use std::ops::{AddAssign, SubAssign};

use leveret_model::{Binding, ExchangeDefinition, QueueDefinition, Role};

use super::quotas::Quotas;

const QUEUE_BYTES: u64 = 3000;
const EXCHANGE_BYTES: u64 = 1500;
const BINDING_BYTES: u64 = 800;
/// A list of retry intervals takes four times the room of its text once it is parsed.
const QUEUE_ARGUMENT_COPIES: u64 = 6;
/// The definition, the routing index and the checkpoint each have one.
const COPIES: u64 = 3;
/// Under the memory alarm the topology may grow by this part of its limit, so that consumers can still
/// declare what they need to drain the queues.
const ALARM_DIVISOR: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// Those that clients can name.
    pub queues: u64,
    pub exchanges: u64,
    pub bindings: u64,
    pub bytes: u64,
}

impl Footprint {
    pub fn of_queue(queue: &QueueDefinition) -> Self {
        let variable =
            COPIES * queue.name.len() as u64 + QUEUE_ARGUMENT_COPIES * queue.arguments.len() as u64;
        let queues =
            matches!(queue.role, Role::Ordinary | Role::Fallback | Role::TemporaryFallback(_)).into();
        Self { queues, bytes: QUEUE_BYTES + variable, ..Self::default() }
    }

    pub fn of_exchange(exchange: &ExchangeDefinition) -> Self {
        let variable = exchange.name.len() as u64 + exchange.arguments.len() as u64;
        Self { exchanges: 1, bytes: EXCHANGE_BYTES + COPIES * variable, ..Self::default() }
    }

    pub fn of_binding(binding: &Binding) -> Self {
        let variable = binding.routing_key.len() as u64 + binding.arguments.len() as u64;
        Self { bindings: 1, bytes: BINDING_BYTES + COPIES * variable, ..Self::default() }
    }

    /// The limit that `more` would break, in RabbitMQ's words where it has that limit. `bytes_at_alarm` is
    /// the size when the memory alarm was set, if it is set.
    pub fn complaint(self, more: Self, quotas: &Quotas, bytes_at_alarm: Option<u64>) -> Option<String> {
        let broken = |limit: Option<u32>, present: u64, more: u64| {
            limit.filter(|&limit| more > 0 && present + more > limit.into())
        };
        if let Some(limit) = broken(quotas.cluster_queue_limit, self.queues, more.queues) {
            return Some(format!("queue limit in cluster ({limit}) is reached"));
        }
        if let Some(limit) = broken(quotas.cluster_exchange_limit, self.exchanges, more.exchanges) {
            return Some(format!("exchange limit of {limit} is reached"));
        }
        if let Some(limit) = broken(quotas.cluster_binding_limit, self.bindings, more.bindings) {
            return Some(format!("cluster_binding_limit ({limit}) is reached"));
        }
        let (limit, is_over) =
            (quotas.topology_memory_bytes, |limit| more.bytes > 0 && self.bytes + more.bytes > limit);
        if is_over(limit) {
            return Some(format!("topology_memory ({limit} bytes) is used up"));
        }
        let is_alarmed = bytes_at_alarm.is_some_and(|bytes| is_over(bytes + limit / ALARM_DIVISOR));
        is_alarmed.then(|| "the memory alarm is set".into())
    }
}

impl AddAssign for Footprint {
    fn add_assign(&mut self, other: Self) {
        self.queues += other.queues;
        self.exchanges += other.exchanges;
        self.bindings += other.bindings;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Footprint {
    fn sub_assign(&mut self, other: Self) {
        self.queues -= other.queues;
        self.exchanges -= other.exchanges;
        self.bindings -= other.bindings;
        self.bytes -= other.bytes;
    }
}

//! The limits on what clients can multiply. They refuse only what is new, so stored data always opens.

use leveret_model::Table;

/// `None` is no limit. Each field is named after its key in the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quotas {
    pub cluster_queue_limit: Option<u32>,
    pub cluster_exchange_limit: Option<u32>,
    pub cluster_binding_limit: Option<u32>,
    pub cluster_consumer_limit: Option<u32>,
    pub consumer_max_per_channel: Option<u32>,
    /// Entries in the arguments of a queue, an exchange, a binding or a consumer.
    pub max_arguments: u32,
    /// Keys in the `CC` and `BCC` headers of one message.
    pub max_cc_keys: u32,
    /// Queues that one message is routed to.
    pub max_copies: u32,
    pub max_routing_steps: u32,
    /// For queues, exchanges and bindings, as `Footprint` estimates them.
    pub topology_memory_bytes: u64,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            cluster_queue_limit: Some(250_000),
            cluster_exchange_limit: Some(250_000),
            cluster_binding_limit: Some(2_000_000),
            cluster_consumer_limit: Some(250_000),
            consumer_max_per_channel: Some(100_000),
            max_arguments: 1000,
            max_cc_keys: 10_000,
            max_copies: 250_000,
            max_routing_steps: 2_000_000,
            topology_memory_bytes: 4 << 30,
        }
    }
}

impl Quotas {
    /// The complaint about an argument table with too many entries.
    pub(crate) fn too_many_arguments(&self, arguments: Table<'_>) -> Option<String> {
        let limit = self.max_arguments;
        let is_over = arguments.entries().nth(limit as usize).is_some();
        is_over.then(|| format!("it has more arguments than max_arguments ({limit})"))
    }
}

/// The limit, if `count` leaves no room for one more.
pub(crate) fn quota_reached(limit: Option<u32>, count: usize) -> Option<u32> {
    limit.filter(|&limit| count >= limit as usize)
}

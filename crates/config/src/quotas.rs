//! The limits on what clients can multiply.

/// `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quotas {
    pub cluster_queue_limit: Option<u32>,
    pub cluster_exchange_limit: Option<u32>,
    pub cluster_binding_limit: Option<u32>,
    pub cluster_consumer_limit: Option<u32>,
    pub consumer_max_per_channel: Option<u32>,
    pub max_arguments: u32,
    pub max_cc_keys: u32,
    pub max_copies: u32,
    pub max_routing_steps: u32,
    /// `None` is half of the watermark.
    pub topology_memory_bytes: Option<u64>,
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
            topology_memory_bytes: None,
        }
    }
}

//! What is to be imported and moved, from one look at both brokers.

mod cluster_name;
pub(crate) mod definitions;
pub(crate) mod links;
pub(crate) mod queues;
pub(crate) mod report;
pub(crate) mod survey;

//! Federation: a link from each upstream that a policy chooses, to each exchange and queue that it matches.

mod bindings;
mod exchange;
mod headers;
mod link;
mod queue;
mod retirement;
mod supervisor;
mod upstream;

pub(crate) use supervisor::supervise;
pub use upstream::{UPSTREAM, UPSTREAM_SET, check};

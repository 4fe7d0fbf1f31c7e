//! Moving, copying, deleting, editing, replaying and exporting chosen messages.
//!
//! `selector` finds the messages, `outgoing` rewrites each for its way, `destination` and `failed_in` find its
//! queues, `source` sends it, and `job` goes through the slices.

mod destination;
pub(super) mod export;
mod failed_in;
pub(super) mod job;
mod outgoing;
mod pace;
mod report;
mod selector;
mod source;

pub(super) use report::warning_about;

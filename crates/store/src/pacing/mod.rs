//! Keeps the store within a disk's quota of operations and bytes.
//!
//! A disk with a quota takes what it allows at full speed, and then nothing until the next period begins. Linux's
//! periods, in a container or on a virtual machine's host, last 100 ms. Whatever uses the quota up early thus
//! stalls every confirm. So background work is spread out, and so are the journal's syncs once they show a quota.

mod background;
mod syncs;

pub use background::BackgroundPacer;
pub use syncs::{Rates, SyncPacer};

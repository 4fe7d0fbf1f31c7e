//! The core in virtual time, with real frames and the real store on a simulated disk.

mod accounts;
mod client_memory;
mod configured;
mod dead_letters;
mod directory;
mod flow;
mod gate;
mod guarantees;
pub mod harness;
mod limits;
mod model;
mod nonsense;
mod paging;
mod patterns;
mod policies;
mod protocol;
mod quorum;
mod restarts;
mod sessions;
mod timeouts;
mod transactions;

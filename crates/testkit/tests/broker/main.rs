//! The engine in virtual time, with real frames and the real store on a simulated disk.

mod accounts;
mod client_memory;
mod configured;
mod dead_letters;
mod directory;
mod flow;
mod gate;
mod guarantees;
pub mod harness;
mod jobs;
mod limits;
mod model;
mod nonsense;
mod paging;
mod patterns;
mod policies;
mod protocol;
mod quorum;
mod readmission;
mod restarts;
mod runs;
mod slices;
mod streams;
mod timeouts;
mod transactions;
mod waiting;

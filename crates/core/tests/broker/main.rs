//! The core in virtual time, with real frames and the real store on a simulated disk.

mod gate;
pub mod harness;

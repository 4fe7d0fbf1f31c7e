//! The store, tested through its public interface.

mod damage;
mod directory;
mod full_disk;
mod harness;
mod index;
mod index_model;
mod journal;
mod reading;
mod real_disk;
mod simulation;
mod space;

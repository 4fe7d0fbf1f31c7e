//! The store, tested through its public interface.

mod backup;
mod damage;
mod directory;
mod full_disk;
mod harness;
mod index;
mod index_model;
mod inspection;
mod journal;
mod quota;
mod reading;
mod real_disk;
mod replication;
mod scrub;
mod simulation;
mod space;
mod streams;

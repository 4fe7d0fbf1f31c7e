//! How a chore reaches the core.

use leveret_engine::{BatchNumber, Broker};

/// Whatever runs the core. Between any two calls, clients and other chores may change it.
pub trait Host {
    /// Has the core to itself for a moment, and then passes on what has come of that.
    fn with_core<T>(&self, act: impl FnOnce(&mut Broker) -> T) -> T;

    /// Waits until the journal has synced the batch. Returns false if it never will.
    fn await_durable(&self, batch: BatchNumber) -> bool;
}

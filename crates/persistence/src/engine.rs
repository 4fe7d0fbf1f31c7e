//! How disk work reaches the engine.

use leveret_engine::Engine;
use leveret_model::BatchNumber;

/// Gives access to the engine, which its owner keeps behind a lock. Between any two calls, clients and other
/// disk work may change the engine's state.
pub trait EngineAccess {
    /// Runs `act` under the engine's lock, and then passes on the outputs that it caused.
    fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T;

    /// Waits until the journal has synced the batch. Returns false if it never will.
    fn await_durable(&self, batch: BatchNumber) -> bool;
}

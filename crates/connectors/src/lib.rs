//! Webhooks: the broker consumes a queue and posts each message to a URL.
//!
//! The `supervisor` gives each parameter of the component `webhook` a `worker`, which consumes the queue
//! through a session and posts to its `endpoint`. Retries and dead letters are left to the engine.
//! Neither the secret nor the URL, which may hold a password or a token, is ever logged or quoted.

mod attempts;
mod endpoint;
mod health;
mod pause;
mod settings;
mod signature;
mod supervisor;
mod worker;

pub use attempts::Attempts;
pub use settings::{COMPONENT, Invalid, Settings};
pub use supervisor::supervise;

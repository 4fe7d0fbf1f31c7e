//! Webhooks: the broker consumes a queue and posts each message to a URL.
//!
//! The `supervisor` gives each parameter of the component `webhook` a `courier`, which borrows messages
//! from the core and hands them to its `endpoint`. Retries and dead letters are the core's business.
//! Neither the secret nor the URL, which may hold a password or a token, is ever logged or quoted.

mod attempts;
mod courier;
mod endpoint;
mod health;
mod pause;
mod settings;
mod signature;
mod supervisor;

pub use attempts::Attempts;
pub use settings::{COMPONENT, Invalid, Settings};
pub use supervisor::supervise;

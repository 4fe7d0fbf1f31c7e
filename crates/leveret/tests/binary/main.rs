//! The real binary, over real sockets, with a client that shares no code with it.

mod alarms;
mod ctl;
mod lifecycle;
mod listeners;
mod metrics;
pub mod support;
mod tls;

//! The real binary, over real sockets, with a client that shares no code with it.

mod lifecycle;
pub mod support;

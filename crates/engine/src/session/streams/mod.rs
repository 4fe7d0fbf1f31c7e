//! The clients' side of streams: the requests of the stream protocol, and the consumers of any protocol.

pub(super) mod consumers;
pub(super) mod deliver;
pub(super) mod publishers;
pub(super) mod requests;

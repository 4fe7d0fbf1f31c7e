//! The real binary, over real sockets, with a client that shares no code with it.

mod alarms;
mod api;
mod backups;
mod bad_frames;
mod bench;
mod closing;
mod cluster;
mod container;
mod ctl;
mod definitions;
mod durability;
mod full_disk;
mod installed;
mod lifecycle;
mod listeners;
mod metrics;
mod monitoring;
mod overload;
mod protocols;
mod proxies;
mod publishing;
mod streams;
pub mod support;
mod timeouts;
mod tls;
mod webhooks;

//! The clients' side of the engine: connections, their sessions and consumers, the requests that they make, and
//! the gate through which events go back.
//!
//! A network client, the HTTP API and a webhook all get here the same way, through `requests::submit`. So there
//! is one `publish`, one `checkout` and one `settle`, and every guarantee holds for each of them.

pub(crate) mod alarms;
mod annotate;
pub(crate) mod answers;
pub(crate) mod backlog;
pub(crate) mod checkout;
pub(crate) mod clients;
pub(crate) mod clock;
pub(crate) mod close;
pub(crate) mod connection;
pub(crate) mod consumer;
pub(crate) mod credit;
pub(crate) mod declare;
mod events;
pub(crate) mod execute;
pub(crate) mod expiry;
mod followers;
mod forwarded;
mod gate;
pub(crate) mod gateway_port;
pub(crate) mod grants;
pub(crate) mod image;
pub(crate) mod invariants;
mod journal_share;
pub(crate) mod leases;
mod links;
pub(crate) mod listing;
pub(crate) mod login;
mod look_ahead;
pub(crate) mod memory;
pub(crate) mod mqtt;
pub(crate) mod open;
pub(crate) mod output;
pub(crate) mod permission_cache;
mod publish;
mod publish_run;
pub(crate) mod reply_to;
pub(crate) mod requests;
pub(crate) mod resend;
pub(crate) mod restore;
pub(crate) mod serve;
pub(crate) mod session_state;
pub(crate) mod settle;
pub(crate) mod staging;
mod streams;
pub(crate) mod subscribe;
pub(crate) mod transaction;
pub(crate) mod unacked;
pub(crate) mod usage;
pub(crate) mod views;
pub(crate) mod waiting_consumers;
pub(crate) mod waitlist;

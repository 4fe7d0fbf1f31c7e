//! `leveret ctl`: the commands, flags, output and exit codes of `rabbitmqctl`, over the HTTP API.
//! Each command is a row of a table in `commands`. The top-level commands that follow messages are in
//! `messages`. They flatten [`Target`] into their arguments, and get a [`Client`] from it.

mod admin;
mod call;
mod cell;
mod client;
mod command;
mod command_line;
mod commands;
mod erlang;
mod failure;
mod iso_duration;
mod listing;
mod messages;
mod node_name;
mod password;
mod printer;
mod text;
mod tools;

pub use admin::run as run_admin;
pub use client::{Client, Error, Method, Route, Target};
pub use messages::{MessageCommand, counted, number, size, table};
pub use text::printable;
pub use tools::Tool;

//! `leveret ctl`: the commands, flags, output and exit codes of `rabbitmqctl`, over the HTTP API.
//! Each command is a row of a table in `commands`. Other commands that talk to a running broker flatten
//! [`Target`] into their arguments, and get a [`Client`] from it.

mod call;
mod cell;
mod client;
mod command;
mod command_line;
mod commands;
mod erlang;
mod failure;
mod listing;
mod password;
mod printer;
mod text;

pub use client::{Client, Error, Method, Route, Target};
pub use command_line::{command, run};
pub use text::printable;

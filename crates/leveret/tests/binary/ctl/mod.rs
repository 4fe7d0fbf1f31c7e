//! `leveret ctl` against a real broker.

mod accounts;
mod checks;
mod command_line;
mod node;
mod policies;
mod reaching;
mod streams;
mod tools;
mod topology;

use std::io::Write;
use std::process::Command;

use crate::support::{Broker, Run, ctl, leveret, over_http};

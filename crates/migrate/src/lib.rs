//! `leveret migrate`, which moves a running RabbitMQ's definitions and messages into Leveret.
//!
//! It keeps nothing of its own. Each queue's position is in Leveret, in the entry of the messages that it counts, so a
//! run can be killed at any moment. `docs/internals/migration.md` says why nothing is lost, reordered or doubled unseen.
//!
//! | Module | Does |
//! |---|---|
//! | `command` | The arguments, and the order of the phases |
//! | `supervisor`, `progress`, `comparison` | Watch both brokers until all is moved, and compare the counts |
//! | `plan` | Decides what to import and to move, and reports it |
//! | `transfer` | Moves one queue or stream |
//! | `rabbitmq`, `leveret` | Talk to the two brokers |

mod command;
mod comparison;
mod error;
mod handover;
mod leveret;
mod output;
mod plan;
mod progress;
mod rabbitmq;
mod supervisor;
mod transfer;

pub use command::{Arguments, run};

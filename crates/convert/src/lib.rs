//! Converts messages between AMQP 0-9-1 and AMQP 1.0, by the rules in `docs/conversions.md`, and unpacks the batches
//! of the stream protocol. There is no I/O here.

pub mod amqp10;
pub mod batch;
mod field_table;
mod lz4;
mod names;
mod open_batches;
mod slice_messages;
#[cfg(test)]
mod tests;
mod to_amqp091;
mod to_amqp10;
mod uuid;

pub use open_batches::OpenBatches;
pub use slice_messages::{SliceConsumer, deliver_slice};
pub use to_amqp10::write_amqp10;
pub use to_amqp091::{Amqp091Message, to_amqp091};

//! Converts messages between AMQP 0-9-1 and AMQP 1.0, by the rules in `docs/conversions.md`. There is no I/O here.

pub mod amqp10;
mod names;
mod to_amqp10;
mod uuid;

pub use to_amqp10::write_amqp10;

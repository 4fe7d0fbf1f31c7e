//! Converts messages between protocols, by the rules in `docs/conversions.md`, and unpacks the batches of the stream
//! protocol. There is no I/O here.

pub mod amqp10;
mod annotations;
pub mod batch;
mod decoder;
mod encoder;
mod field_table;
mod field_values;
mod ids;
mod json;
mod lz4;
pub mod mqtt;
mod names;
mod native;
mod open_batches;
mod payload;
mod short_text;
mod slice_messages;
#[cfg(test)]
mod tests;
mod to_amqp091;
mod to_amqp10;
mod uuid;

pub use decoder::{Amqp10Decoder, DecodeError, Decoded, annotations_table};
pub use encoder::Amqp10Encoder;
pub use field_table::arguments_table;
pub use field_values::write_table;
pub use json::arguments_from_json;
pub use open_batches::OpenBatches;
pub use payload::{KeptPayload, Payload};
pub use slice_messages::{SliceConsumer, deliver_slice};
pub use to_amqp10::write_amqp10;
pub use to_amqp091::{Amqp091Message, to_amqp091};

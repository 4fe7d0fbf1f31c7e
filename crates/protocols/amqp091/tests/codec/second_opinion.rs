//! Encodes with `amq-protocol`.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::types::FieldTable;
use amq_protocol::types::generation::gen_field_table;

pub fn frame(frame: &AMQPFrame) -> Vec<u8> {
    gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().write
}

/// The entries, without the length before them.
pub fn table(table: &FieldTable) -> Vec<u8> {
    gen_field_table(table)(WriteContext::from(Vec::new())).unwrap().write.split_off(4)
}

//! The AMQP 0-9-1 wire format, as RabbitMQ speaks it.
//!
//! Decoding borrows from the read buffer and allocates nothing. Properties and tables stay bytes, so
//! that a message leaves exactly as it came.

mod exception;
mod field;
pub mod frame;
mod inbound;
pub mod method;
mod outbound;
mod properties;
mod table;

pub use exception::{Exception, ReplyCode};
pub use field::{LongString, Malformed};
pub use inbound::{Command, Commands, Content, Limits, Splitter};
pub use method::{Method, MethodId, WriteMethod};
pub use outbound::Outbound;
pub use properties::Properties;
pub use table::{Array, ArrayBuf, Entry, MAX_TABLE_DEPTH, Table, TableBuf, Value};

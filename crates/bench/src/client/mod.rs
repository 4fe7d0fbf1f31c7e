//! Just enough of a client: one channel on each connection, with batched reads and writes.

mod calls;
mod connection;
mod inbox;
mod stream;

pub use connection::Connection;
pub use inbox::{Delivery, Event};

pub const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 << 10;

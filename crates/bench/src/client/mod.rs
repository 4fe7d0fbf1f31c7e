//! Just enough of a client, with batched reads and writes. It speaks AMQP 0-9-1, with one channel on each
//! connection, or the stream protocol.

mod calls;
mod connection;
mod inbox;
mod socket;
mod stream_calls;
pub mod stream_frames;

pub use connection::Connection;
pub use inbox::{Delivery, Event};
pub use stream_calls::Start;
pub use stream_frames::StreamEvent;

pub const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 << 10;

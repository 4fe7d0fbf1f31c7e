//! The server's side of a WebSocket (RFC 6455) that carries a messaging protocol, without I/O.
//!
//! What a client sends is one stream of bytes, wherever its frames and messages end. So no frame is gathered, and the
//! limits are those of the protocol within. That, and the buffers that it keeps for each connection, is why only the
//! frame header and the accept key are `tungstenite`'s.

mod handshake;
mod incoming;
mod outgoing;

pub use handshake::{Refusal, Upgrade, read_handshake};
pub use incoming::{Ending, FrameReader};
pub use outgoing::{Framing, write_messages};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Empty for the root, and otherwise with a slash at its start and none at its end.
    pub path: String,
    /// The first of these that the client offers is chosen.
    pub subprotocols: &'static [&'static str],
    pub framing: Framing,
    pub max_frame_bytes: u64,
}

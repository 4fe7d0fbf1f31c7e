//! Sockets in memory, and seeds, for tests that drive the core. The simulation itself is in `tests`.

mod received;
mod seeds;
mod socket;

pub use received::Received;
pub use seeds::for_each_seed;
pub use socket::Socket;

//! Sockets in memory, an operator's shorthands, and seeds, for tests that drive the engine. `tests/broker` has
//! the tests in virtual time, and `tests/simulation` those under seeded faults.

pub mod amqp10;
mod local;
mod one_connection;
mod operator;
mod protocol_socket;
mod received;
mod seeds;
mod socket;

pub use local::LocalSession;
pub use one_connection::OneConnection;
pub use operator::Operator;
pub use protocol_socket::ProtocolSocket;
pub use received::Received;
pub use seeds::for_each_seed;
pub use socket::Socket;

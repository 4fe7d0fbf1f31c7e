//! The verbs that tests tell their stories in. Each returns once the broker has nothing left to do.

mod bodies;
mod client;
mod machine;
mod node;
mod received;
mod seeds;
mod socket;

pub use leveret_amqp::method::*;
pub use leveret_amqp::{Properties, TableBuf, Value};
pub use leveret_core::Settings;

pub use self::bodies::{numbered, numbers, padded};
pub use self::client::{Client, Login, PERSISTENT, TRANSIENT, arguments, dead_letters_to};
pub use self::node::Node;
pub use self::received::Received;
pub use self::seeds::for_each_seed;

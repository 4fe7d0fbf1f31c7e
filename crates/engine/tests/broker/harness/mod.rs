//! The verbs that tests tell their stories in. Each returns once the broker has nothing left to do.

mod bodies;
mod client;
mod machine;
mod node;

pub use leveret_amqp091::method::*;
pub use leveret_amqp091::{Properties, TableBuf, Value};
pub use leveret_engine::Settings;
pub use leveret_testkit::{Received, for_each_seed};

pub use self::bodies::{numbered, numbers, padded};
pub use self::client::{Client, Login, PERSISTENT, TRANSIENT, arguments, dead_letters_to};
pub use self::machine::DATA_DIRECTORY;
pub use self::node::Node;

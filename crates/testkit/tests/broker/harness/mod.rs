//! The verbs that tests are written in. Each returns once the broker has nothing left to do.

mod bodies;
mod client;
mod direct;
mod local;
mod machine;
mod migration;
mod node;
mod streams;

pub use leveret_amqp091::method::*;
pub use leveret_engine::Settings;
pub use leveret_model::{Properties, TableBuf, Value};
pub use leveret_testkit::{Operator, Received, for_each_seed};

pub use self::bodies::{numbered, numbers, padded};
pub use self::client::{Client, Login, PERSISTENT, TRANSIENT, arguments, dead_letters_to};
pub use self::direct::{Direct, clean, durable, mqtt_message, stored_publish, will};
pub use self::machine::DATA_DIRECTORY;
pub use self::migration::{MigrationRun, migrated};
pub use self::node::{Node, cancel_delayed, first_page, replay_of};
pub use self::streams::{STREAM, StreamClient, chunk_of, offsets, stream_contents};

//! The arguments that an exchange knows.

use leveret_model::{Error, Table};

use super::{Accepts, Argument, Redeclared};

pub(crate) const HASH_HEADER: &str = "hash-header";
pub(crate) const HASH_PROPERTY: &str = "hash-property";
const PROPERTIES: &[&str] = &["correlation_id", "message_id", "timestamp"];
pub(crate) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
pub(crate) const ON_UNROUTABLE: &str = "x-on-unroutable";

pub(crate) const EXCHANGE_ARGUMENTS: &[Argument] = &[
    Argument { name: ALTERNATE_EXCHANGE, accepts: Accepts::ExchangeName, redeclared: Redeclared::Compared },
    Argument {
        name: ON_UNROUTABLE,
        accepts: Accepts::OneOf(&["ack", "nack", "drop"], "\"expected ack, nack or drop\""),
        redeclared: Redeclared::Compared,
    },
    Argument { name: HASH_HEADER, accepts: Accepts::Text, redeclared: Redeclared::Ignored },
    Argument {
        name: HASH_PROPERTY,
        accepts: Accepts::OneOf(PROPERTIES, "unsupported_property"),
        redeclared: Redeclared::Ignored,
    },
];

pub(crate) fn check_hash_arguments(arguments: Table<'_>) -> Result<(), Error> {
    if arguments.get(HASH_HEADER).is_some() && arguments.get(HASH_PROPERTY).is_some() {
        return Err(Error::invalid("hash-header and hash-property are mutually exclusive"));
    }
    Ok(())
}

//! The names of queues and exchanges: the rules for them, and how errors show them.

use std::fmt;

use leveret_model::{DestinationKind, Error, ErrorKind, Name, text};

pub(crate) const RESERVED_PREFIX: &[u8] = b"amq.";

/// Shows as `queue 'orders' in vhost '/'`, as in RabbitMQ.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource<'a> {
    kind: DestinationKind,
    name: &'a [u8],
    vhost: &'a Name,
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} '{}' in vhost '{}'", self.kind.name(), text(self.name), self.vhost)
    }
}

impl<'a> Resource<'a> {
    pub(super) fn new(kind: DestinationKind, name: &'a [u8], vhost: &'a Name) -> Self {
        Self { kind, name, vhost }
    }

    pub fn kind(self) -> DestinationKind {
        self.kind
    }

    pub fn name(self) -> &'a [u8] {
        self.name
    }

    pub fn not_found(self) -> Error {
        ErrorKind::NotFound.because(format!("no {self}"))
    }

    pub fn unmet(self, condition: &str) -> Error {
        Error::invalid(format!("{self} {condition}"))
    }

    pub fn locked(self) -> Error {
        ErrorKind::Locked.because(format!(
            "cannot obtain exclusive access to locked {self}. It could be originally declared on another \
             connection or the exclusive property value does not match that of the original declaration."
        ))
    }

    pub fn check_unreserved(self) -> Result<(), Error> {
        if !self.name.starts_with(RESERVED_PREFIX) {
            return Ok(());
        }
        let (kind, name) = (self.kind.name(), text(self.name));
        Err(ErrorKind::AccessRefused
            .because(format!("{kind} name '{name}' contains reserved prefix 'amq.*'")))
    }
}

/// A queue's or exchange's name as RabbitMQ takes it: text, without line breaks.
pub(crate) fn clean_name(name: &Name) -> Result<Name, Error> {
    let text =
        str::from_utf8(name).map_err(|_| ErrorKind::Malformed.because("Malformed UTF-8 in shortstr"))?;
    Ok(if text.contains(['\r', '\n']) {
        text.replace(['\r', '\n'], "").as_str().into()
    } else {
        name.clone()
    })
}

pub(crate) fn check_not_default(exchange: &[u8]) -> Result<(), Error> {
    if exchange.is_empty() {
        return Err(ErrorKind::AccessRefused.because("operation not permitted on the default exchange"));
    }
    Ok(())
}

/// Names and binding keys have at most 255 bytes, so that every protocol can carry them.
pub(crate) fn check_short(what: &str, text: &[u8]) -> Result<(), Error> {
    if text.len() > usize::from(u8::MAX) {
        return Err(Error::invalid(format!("the {what} is longer than 255 bytes")));
    }
    Ok(())
}

pub(crate) fn check_name(kind: &str, name: &[u8]) -> Result<(), Error> {
    if name.is_empty() {
        return Err(Error::invalid(format!("the name of the {kind} is empty")));
    }
    check_short(&format!("name of the {kind}"), name)
}

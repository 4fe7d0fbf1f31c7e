//! The limits of users and virtual hosts, as operators set them.

use leveret_model::{Error, Limits};

pub(super) fn check_limits(limits: &Limits, known: [&str; 2]) -> Result<(), Error> {
    match limits.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(Error::invalid(format!("there is no limit '{name}', only {}", known.join(" and "))))
        }
        None => Ok(()),
    }
}

/// Without a value, the limit is cleared.
pub(super) fn with_limit(mut limits: Limits, name: &str, value: Option<i64>) -> Limits {
    match value {
        Some(value) => limits.insert(name.into(), value),
        None => limits.remove(name),
    };
    limits
}

//! What operators do and see. A refusal is an `Exception`, as on AMQP:
//!
//! | Code | Meaning |
//! |---|---|
//! | `NotFound` | Something that is named does not exist |
//! | `AccessRefused` | A permission is lacking, or a name is reserved |
//! | `NotAllowed` | The virtual host is protected from deletion |
//! | `ResourceError` | An alarm blocks publishing |
//! | any other | The request is bad |
//!
//! Long lists come as ids, which are quick to copy, to be looked up a slice at a time. What has gone
//! meanwhile gives `None`.

mod cancel;
mod clients;
mod fetch;
mod forecast;
mod history;
mod import;
mod listings;
mod loans;
mod overrides;
mod overview;
mod parameters;
mod peek;
mod policies;
mod policy_losses;
mod publication;
mod replay;
mod revocation;
mod symptoms;
mod topology;
mod trial;
mod users;
mod vhosts;
mod walk;

use leveret_amqp091::{Exception, ReplyCode};

pub use self::cancel::Cancellation;
pub use self::fetch::{Fetch, FetchMode, FetchedMessage};
pub use self::forecast::{Effect, Forecast, Proposal};
pub use self::loans::Loan;
pub use self::overrides::{QueueSettings, SettingSource};
pub use self::peek::{Holder, Peek, PeekedMessage};
pub use self::publication::{Publication, Published};
pub use self::replay::Replay;
pub use self::symptoms::{GroupHead, Holding, Struggler, Symptoms};
pub use self::trial::{Hop, Trial};
pub use self::walk::{Progress, Source};
use crate::accounts::Limits;
use crate::name::text;

fn invalid(reason: impl Into<String>) -> Exception {
    ReplyCode::PreconditionFailed.because(reason)
}

fn missing(kind: &str, name: &[u8]) -> Exception {
    ReplyCode::NotFound.because(format!("no {kind} '{}'", text(name)))
}

/// AMQP carries names and routing keys in at most 255 bytes.
fn check_short(what: &str, text: &[u8]) -> Result<(), Exception> {
    if text.len() > usize::from(u8::MAX) {
        return Err(invalid(format!("the {what} is longer than 255 bytes")));
    }
    Ok(())
}

fn check_name(kind: &str, name: &[u8]) -> Result<(), Exception> {
    if name.is_empty() {
        return Err(invalid(format!("the name of the {kind} is empty")));
    }
    check_short(&format!("name of the {kind}"), name)
}

fn check_limits(limits: &Limits, known: [&str; 2]) -> Result<(), Exception> {
    match limits.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(invalid(format!("there is no limit '{name}', only {}", known.join(" and ")))),
        None => Ok(()),
    }
}

fn with_limit(mut limits: Limits, name: &str, value: Option<i64>) -> Option<Limits> {
    match value {
        Some(value) => limits.insert(name.into(), value),
        None => limits.remove(name),
    };
    Some(limits)
}

/// Sets the field if a value is given.
fn update<T: Clone>(field: &mut T, given: &Option<T>) {
    if let Some(value) = given {
        field.clone_from(value);
    }
}

//! `x-federation-upstream`: a fanout that a downstream declares on its upstream. It passes on no message that has
//! made too many hops, or has been at that downstream before.

use leveret_model::federation::{DOWNSTREAM_NAME, DOWNSTREAM_VHOST, MAX_HOPS, Site};
use leveret_model::{Envelope, Error, Name, Table, Value};

use super::budget::{Budget, OverLimit};

pub(crate) fn check(arguments: Table<'_>) -> Result<(), Error> {
    match arguments.get(MAX_HOPS) {
        Some(Value::Integer(_)) => Ok(()),
        Some(_) => Err(Error::invalid(format!("Argument {MAX_HOPS} must be of type long"))),
        None => Err(Error::invalid(format!("Argument {MAX_HOPS} missing"))),
    }
}

#[derive(Debug)]
pub(super) struct Downstream {
    cluster: Name,
    vhost: Name,
    max_hops: i64,
}

impl Downstream {
    pub fn new(arguments: Table<'_>) -> Self {
        let name = |key| arguments.get(key).and_then(Value::as_text).unwrap_or_default().into();
        let max_hops = arguments.get(MAX_HOPS).and_then(Value::as_integer).unwrap_or(1);
        Self { cluster: name(DOWNSTREAM_NAME), vhost: name(DOWNSTREAM_VHOST), max_hops }
    }

    pub fn takes(&self, envelope: &Envelope<'_>, budget: &mut Budget) -> Result<bool, OverLimit> {
        budget.spend_on_entries(envelope.properties)?;
        let site = Site { cluster: &self.cluster, vhost: &self.vhost };
        Ok(site.may_receive(envelope.headers(), self.max_hops))
    }
}

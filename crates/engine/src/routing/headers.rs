//! Bindings of a headers exchange: the arguments that a message's headers must match.

use leveret_model::{Envelope, Error, Table, Value, text};

use super::budget::{Budget, OverLimit};

const MATCH: &str = "x-match";

pub(crate) fn check(arguments: Table<'_>) -> Result<(), Error> {
    let Some(entry) = arguments.entry(MATCH) else { return Ok(()) };
    Err(Error::invalid(match entry.value {
        Value::Text(b"all" | b"any" | b"all-with-x" | b"any-with-x") => return Ok(()),
        Value::Text(other) => format!(
            "Invalid x-match field value <<\"{}\">>; expected all, any, all-with-x, or any-with-x",
            text(other)
        ),
        other => {
            format!("Invalid x-match field type {} (value {other}); expected longstr", entry.type_name())
        }
    }))
}

/// A message's headers, sorted by name so that each condition costs one search.
pub(super) struct Headers<'a>(Vec<(&'a [u8], Value<'a>)>);

impl<'a> Headers<'a> {
    pub fn new(message: &Envelope<'a>, budget: &mut Budget) -> Result<Self, OverLimit> {
        let (own, deaths) = (message.headers(), message.death_headers());
        budget.spend_on_entries(own.as_bytes())?;
        let mut entries: Vec<_> =
            own.entries().chain(deaths.entries()).map(|entry| (entry.name, entry.value)).collect();
        entries.sort_by_key(|&(name, _)| name);
        Ok(Self(entries))
    }

    /// The first of that name, as the sort is stable.
    fn get(&self, name: &[u8]) -> Option<Value<'a>> {
        let &(found, value) = self.0.get(self.0.partition_point(|&(other, _)| other < name))?;
        (found == name).then_some(value)
    }
}

/// What a binding's `x-match` says.
#[derive(Clone, Copy, Debug)]
pub(super) struct MatchMode {
    needs_all: bool,
    counts_x_names: bool,
}

impl MatchMode {
    pub fn of(arguments: Table<'_>) -> Self {
        let mode = arguments.get(MATCH).and_then(Value::as_text).unwrap_or(b"all");
        Self { needs_all: !mode.starts_with(b"any"), counts_x_names: mode.ends_with(b"-with-x") }
    }

    pub fn matches(
        self,
        arguments: Table<'_>,
        headers: &Headers<'_>,
        budget: &mut Budget,
    ) -> Result<bool, OverLimit> {
        for condition in arguments.entries() {
            budget.spend_on(condition.name)?;
            if condition.name == MATCH.as_bytes()
                || (!self.counts_x_names && condition.name.starts_with(b"x-"))
            {
                continue;
            }
            let value = headers.get(condition.name);
            if value.is_some() {
                budget.spend_on(condition.as_bytes())?;
            }
            let is_met =
                value.is_some_and(|value| condition.value == Value::Void || condition.value == value);
            if is_met != self.needs_all {
                return Ok(is_met);
            }
        }
        Ok(self.needs_all)
    }
}

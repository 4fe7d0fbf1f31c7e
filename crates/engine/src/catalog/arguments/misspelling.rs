//! Arguments that look like a known one, and are not. AMQP accepts any argument, so these have no effect.

use leveret_model::{Name, QueueType, Table, text};

use super::exchange::EXCHANGE_ARGUMENTS;
use super::{Argument, known_to};

/// How many arguments of a declaration are looked at.
const MAX_CHECKED: usize = 32;
const MAX_EDITS: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misspelling {
    pub given: Name,
    pub meant: &'static str,
}

/// Letter case, separators and the leading `x-` do not count.
fn normalised(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let name = name.strip_prefix("x-").or_else(|| name.strip_prefix("x_")).unwrap_or(&name);
    name.chars().filter(|dead_letter| dead_letter.is_alphanumeric()).collect()
}

impl Misspelling {
    pub fn in_queue(kind: QueueType, arguments: Table<'_>) -> Vec<Self> {
        Self::among(known_to(kind), arguments)
    }

    pub fn in_exchange(arguments: Table<'_>) -> Vec<Self> {
        Self::among(EXCHANGE_ARGUMENTS, arguments)
    }

    fn among(known: &[Argument], arguments: Table<'_>) -> Vec<Self> {
        let unknown =
            arguments.entries().filter(|it| known.iter().all(|known| known.name.as_bytes() != it.name));
        let misspelt = unknown.take(MAX_CHECKED).filter_map(|entry| {
            let given = normalised(&text(entry.name));
            let close = known.iter().filter_map(|known| {
                let name = normalised(known.name);
                let edits = (name.len().abs_diff(given.len()) <= MAX_EDITS)
                    .then(|| strsim::osa_distance(&given, &name));
                Some((edits.filter(|&edits| edits <= MAX_EDITS)?, known.name))
            });
            Some(Self { given: entry.name.into(), meant: close.min()?.1 })
        });
        misspelt.collect()
    }
}

//! The messages that a stream's consumers have passed over, which operators must hear of after those have gone.

use leveret_model::{Name, Time};

/// Misses that are further apart than this are counted separately.
const APART_MS: u64 = 3_600_000;

/// The latest misses of a stream's consumers, all together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misses {
    pub messages: u64,
    /// The name of the last consumer that had one.
    pub name: Option<Name>,
    pub at: Time,
}

impl Misses {
    pub(crate) fn after(earlier: Option<Self>, messages: u64, name: Option<Name>, now: Time) -> Self {
        let before = earlier.filter(|it| it.at.plus_ms(APART_MS) > now).map_or(0, |it| it.messages);
        Self { messages: before.saturating_add(messages), name, at: now }
    }
}

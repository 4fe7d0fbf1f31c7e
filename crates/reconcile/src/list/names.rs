//! What a column's name says about it. Letter case, spaces and punctuation do not count.

use super::cell::has_digit;

const ID_WORDS: [&str; 8] = ["id", "ids", "uuid", "guid", "key", "ref", "reference", "identifier"];

/// From the least certain to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    /// `order_id` or `reference`: an id, but perhaps of something else.
    SomeId,
    Id,
    MessageId,
}

impl Name {
    pub fn of(cell: &str) -> Option<Self> {
        if has_digit(cell) {
            return None;
        }
        match folded(cell).as_str() {
            "messageid" | "messageids" | "msgid" => Some(Self::MessageId),
            "id" | "ids" => Some(Self::Id),
            _ => {
                // A hyphen is no break between words here: `no-such-id` is more likely an id than a header.
                let last_word = cell.rsplit(['_', ' ', '.']).next().unwrap_or(cell).to_lowercase();
                let is_id = ID_WORDS.contains(&last_word.as_str()) || ends_in_camel_case_id(cell);
                is_id.then_some(Self::SomeId)
            }
        }
    }
}

fn ends_in_camel_case_id(cell: &str) -> bool {
    let stem = cell.strip_suffix("Id").or_else(|| cell.strip_suffix("ID"));
    stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
}

pub(super) fn is_same(cell: &str, wanted: &str) -> bool {
    let name = folded(wanted);
    cell == wanted || (!name.is_empty() && folded(cell) == name)
}

/// A byte that could not be decoded is kept, since it may be a letter: `订单ID` must not pass for `ID`.
fn folded(name: &str) -> String {
    let counts = |character: &char| character.is_alphanumeric() || *character == char::REPLACEMENT_CHARACTER;
    name.chars().filter(counts).flat_map(char::to_lowercase).collect()
}

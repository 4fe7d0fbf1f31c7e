//! Lists, periods and comparisons, through the crate's exports.

mod comparisons;
mod lists;
mod periods;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

fn at(text: &str) -> OffsetDateTime {
    OffsetDateTime::parse(text, &Rfc3339).unwrap()
}

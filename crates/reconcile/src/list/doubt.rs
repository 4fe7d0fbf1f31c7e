//! Lines at either end of a list that may be prose, though no known name gives them away.

use super::ListError;
use super::cell::{has_digit, has_space};
use super::error::excerpt;

/// Each such text, with the error that it is unless the ledger knows it.
pub(super) fn find(ids: &[(String, usize)], has_header: bool) -> Vec<(String, ListError)> {
    let (mut above, below) = odd_ends(ids, has_space);
    let between = &ids[above..ids.len() - below];
    let words = odd_ends(between, |id| !has_digit(id)).0;
    if words * 2 <= between.len() {
        above += words;
    }
    let headers = ids[..if has_header { 0 } else { above }]
        .iter()
        .map(|(id, line)| (id.clone(), ListError::MaybeHeader { line: *line, text: excerpt(id) }));
    let footers = ids[ids.len() - below..]
        .iter()
        .map(|(id, line)| (id.clone(), ListError::MaybeFooter { line: *line, text: excerpt(id) }));
    headers.chain(footers).collect()
}

/// How many lines are odd at the start and at the end, if there are others between and none of those is.
fn odd_ends(ids: &[(String, usize)], is_odd: impl Fn(&str) -> bool) -> (usize, usize) {
    let is_usual = |(id, _): &(String, usize)| !is_odd(id);
    match (ids.iter().position(is_usual), ids.iter().rposition(is_usual)) {
        (Some(0), Some(last)) if last + 1 == ids.len() => (0, 0),
        (Some(first), Some(last)) if ids[first..last].iter().all(is_usual) => (first, ids.len() - 1 - last),
        _ => (0, 0),
    }
}

//! Bodies that tests can tell apart at any size.

use std::ops::Range;

/// The text, and blanks up to `size` bytes. `Received::text` gives the text back.
pub fn padded(text: impl ToString, size: usize) -> Vec<u8> {
    let mut body = text.to_string().into_bytes();
    body.append(&mut vec![b' '; size.saturating_sub(body.len())]);
    body
}

pub fn numbered(numbers: Range<u32>, size: usize) -> impl Iterator<Item = Vec<u8>> {
    numbers.map(move |number| padded(number, size))
}

/// The texts of `numbered` bodies.
pub fn numbers(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|number| number.to_string()).collect()
}

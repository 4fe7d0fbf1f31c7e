//! A UUID as text, in the form `urn:uuid:550e8400-e29b-41d4-a716-446655440000`.

use crate::short_text::{ShortText, hex_digits};

const PREFIX: &[u8] = b"urn:uuid:";
/// The bytes of a UUID before which its text has a hyphen.
const GROUP_STARTS: [usize; 4] = [4, 6, 8, 10];

pub(crate) fn from_urn(text: &[u8]) -> Option<[u8; 16]> {
    let (mut rest, mut uuid) = (text.strip_prefix(PREFIX)?, [0; 16]);
    let digit = |letter: u8| char::from(letter).to_digit(16).map(|digit| digit as u8);
    for (index, byte) in uuid.iter_mut().enumerate() {
        if GROUP_STARTS.contains(&index) {
            rest = rest.strip_prefix(b"-")?;
        }
        let digits = rest.split_off(..2)?;
        *byte = digit(digits[0])? << 4 | digit(digits[1])?;
    }
    rest.is_empty().then_some(uuid)
}

pub(crate) fn to_urn(uuid: [u8; 16]) -> ShortText {
    let mut text = ShortText::from_slice(PREFIX);
    for (index, byte) in uuid.into_iter().enumerate() {
        if GROUP_STARTS.contains(&index) {
            text.push(b'-');
        }
        text.extend(hex_digits(byte));
    }
    text
}

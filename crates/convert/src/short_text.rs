//! Text that is made for one message, such as an id or an address. At its usual length it needs no allocation.

use smallvec::SmallVec;

pub(crate) type ShortText = SmallVec<[u8; 96]>;

#[inline]
pub(crate) fn decimal(number: impl Into<i128>) -> ShortText {
    let number = number.into();
    // No type of AMQP has more than 64 bits.
    let (mut rest, mut text) = (number.unsigned_abs() as u64, ShortText::new());
    while rest > 0 || text.is_empty() {
        text.push(b'0' + (rest % 10) as u8);
        rest /= 10;
    }
    if number < 0 {
        text.push(b'-');
    }
    text.reverse();
    text
}

#[inline]
pub(crate) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

//! The part of BER that LDAP uses (RFC 4511, 5.1): tags of one byte, and definite lengths.
//!
//! A DER parser would not do, since Active Directory writes every length in four bytes.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const OCTETS: u8 = 0x04;
pub const ENUMERATED: u8 = 0x0a;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

const LONG_FORM: u8 = 0x80;
const MAX_LENGTH_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

pub fn element(tag: u8, contents: &[u8]) -> Vec<u8> {
    let length = contents.len().to_be_bytes();
    let length = &length[length.iter().take_while(|byte| **byte == 0).count()..];
    match u8::try_from(contents.len()) {
        Ok(short) if short < LONG_FORM => [&[tag, short], contents].concat(),
        _ => [&[tag, LONG_FORM | length.len() as u8], length, contents].concat(),
    }
}

pub fn number(tag: u8, value: u32) -> Vec<u8> {
    let bytes = u64::from(value).to_be_bytes();
    // One bit more than the value has, for the sign.
    element(tag, &bytes[7 - (u32::BITS - value.leading_zeros()) as usize / 8..])
}

/// How many more bytes a length has that begins with `first`.
pub fn further_length_bytes(first: u8) -> Result<usize, Malformed> {
    match first.checked_sub(LONG_FORM).map(usize::from) {
        None => Ok(0),
        Some(count @ 1..=MAX_LENGTH_BYTES) => Ok(count),
        Some(_) => Err(Malformed),
    }
}

pub fn length(first: u8, further: &[u8]) -> usize {
    if further.is_empty() { first.into() } else { unsigned(further) as usize }
}

fn unsigned(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |value, byte| value << 8 | u32::from(*byte))
}

/// Elements that follow each other.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The tag and the contents of the next.
    pub fn any(&mut self) -> Result<(u8, &'a [u8]), Malformed> {
        let [tag, first, rest @ ..] = self.0 else { return Err(Malformed) };
        let (further, rest) = rest.split_at_checked(further_length_bytes(*first)?).ok_or(Malformed)?;
        let contents;
        (contents, self.0) = rest.split_at_checked(length(*first, further)).ok_or(Malformed)?;
        Ok((*tag, contents))
    }

    pub fn take(&mut self, expected: u8) -> Result<&'a [u8], Malformed> {
        let (tag, contents) = self.any()?;
        if tag == expected { Ok(contents) } else { Err(Malformed) }
    }

    /// LDAP has none below 0, or above 31 bits.
    pub fn number(&mut self, tag: u8) -> Result<u32, Malformed> {
        match self.take(tag)? {
            bytes @ [0..0x80, ..] if bytes.len() <= 4 => Ok(unsigned(bytes)),
            _ => Err(Malformed),
        }
    }

    /// The contents of all that are left.
    pub fn all(mut self, tag: u8) -> impl Iterator<Item = Result<&'a [u8], Malformed>> {
        std::iter::from_fn(move || (!self.0.is_empty()).then(|| self.take(tag).inspect_err(|_| self.0 = &[])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lengths_come_back_as_they_were_written() {
        assert_eq!(
            [0, 127, 128].map(|value| number(INTEGER, value)),
            [&[2, 1, 0][..], &[2, 1, 127], &[2, 2, 0, 128]]
        );
        for value in [0, 127, 128, 255, 256, 32_768, 70_000] {
            assert_eq!(Reader(&number(INTEGER, value)).number(INTEGER), Ok(value));
            let contents = vec![7; value as usize];
            assert_eq!(Reader(&element(OCTETS, &contents)).take(OCTETS), Ok(&contents[..]));
        }
    }

    #[test]
    fn a_length_may_be_longer_than_it_needs_to_be_but_not_indefinite() {
        assert_eq!(Reader(&[OCTETS, 0x84, 0, 0, 0, 1, 9]).take(OCTETS), Ok(&[9][..]));
        assert_eq!(Reader(&[OCTETS, 0x80, 9, 0, 0]).take(OCTETS), Err(Malformed));
        assert_eq!(Reader(&[OCTETS, 0x84, 255, 255, 255, 255, 9]).take(OCTETS), Err(Malformed));
    }
}

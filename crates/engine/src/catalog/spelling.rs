//! Which user names a backend may take for one.
//!
//! A directory ignores letter case, width, spaces and invisible characters (RFC 4518), and some ignore accents. So a
//! restriction on a name must hold for all its spellings. The comparison is generous, and must never grant anything.

use leveret_model::Name;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

fn folded(name: &str) -> impl Iterator<Item = char> {
    // Lower case alone would keep `ß` from `ss`.
    let cased = name.nfkd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    cased.filter(|&it| it.is_ascii_graphic() || (it.is_alphanumeric() && !is_combining_mark(it)))
}

/// Whether an operator who names `user` means the one called `own`, whom `backend` may have let in under any spelling.
pub fn is_named(own: &[u8], backend: Option<&Name>, user: &[u8]) -> bool {
    if backend.is_some() { are_alike(own, user) } else { own == user }
}

pub(crate) fn are_alike(one: &[u8], other: &[u8]) -> bool {
    let texts = str::from_utf8(one).ok().zip(str::from_utf8(other).ok());
    one == other || texts.is_some_and(|(one, other)| folded(one).eq(folded(other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_name_are_alike_and_other_names_are_not() {
        let is_ann = |name: &str| are_alike(name.as_bytes(), b"ann weiss");
        for name in ["Ann Weiß", "ａnn  WEIẞ", "a\u{ad}nn weiss\u{200b}", "änn\u{a0}weiss"] {
            assert!(is_ann(name), "{name}");
        }
        for name in ["anne weiss", "ann.weiss", "ann weiss2", ""] {
            assert!(!is_ann(name), "{name}");
        }
    }
}

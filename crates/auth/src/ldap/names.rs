//! Distinguished names (RFC 4514).

/// Makes `value` one attribute's value, whatever it holds.
pub fn escape(value: &str) -> String {
    let mut escaped = String::new();
    for (at, letter) in value.char_indices() {
        let is_outer_space = letter == ' ' && (at == 0 || at + 1 == value.len());
        if is_outer_space || letter.is_ascii_control() || "\"#+,;<=>\\".contains(letter) {
            escaped += &format!("\\{:02X}", u32::from(letter));
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same for all spellings of a name, which may differ in letter case, in escapes and in spaces around separators.
pub fn normalize(name: &str) -> String {
    let (mut normal, mut piece, mut is_value) = (String::new(), Vec::new(), false);
    let finish = |piece: &[u8]| escape(&String::from_utf8_lossy(piece).trim().to_lowercase());
    let mut rest = name.as_bytes();
    while let [byte, after @ ..] = rest {
        rest = after;
        match (byte, after) {
            (b'\\', [high, low, after @ ..]) if let Some(escaped) = from_hex(*high, *low) => {
                piece.push(escaped);
                rest = after;
            }
            (b'\\', [escaped, after @ ..]) => {
                piece.push(*escaped);
                rest = after;
            }
            (b'=', _) if is_value => piece.push(*byte),
            (b'=' | b',' | b'+', _) => {
                normal += &finish(&std::mem::take(&mut piece));
                normal.push(char::from(*byte));
                is_value = *byte == b'=';
            }
            _ => piece.push(*byte),
        }
    }
    normal + &finish(&piece)
}

fn from_hex(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_value_stays_one_value() {
        assert_eq!(escape(" a,ou=b+c\\\0é "), r"\20a\2Cou\3Db\2Bc\5C\00é\20");
        assert_ne!(normalize(&format!("cn={},dc=x", escape("a,ou=b"))), normalize("cn=a,ou=b,dc=x"));
    }

    #[test]
    fn spellings_of_one_name_are_equal() {
        assert_eq!(normalize(r"CN=Hare\, Zo\C3\8B=1, DC = x"), normalize(r"cn=hare\2c zoë\3d1,dc=X"));
    }
}

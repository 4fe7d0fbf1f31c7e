//! From bytes to text whose lines all end in `\n`.

use super::ListError;

const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

pub(super) fn decode(bytes: &[u8]) -> Result<String, ListError> {
    if WORKBOOKS.iter().any(|signature| bytes.starts_with(signature)) {
        return Err(ListError::Workbook);
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of = |character| text.split('\n').take_while(|line| !line.contains(character)).count() + 1;
    if text.contains('\0') {
        return Err(ListError::Binary(line_of('\0')));
    }
    if malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER);
        return Err(ListError::Encoding { line, encoding: encoding.name() });
    }
    Ok(text)
}

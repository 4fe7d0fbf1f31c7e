//! From bytes to text whose lines all end in `\n`.

use super::ListError;

const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

pub(super) struct Decoded {
    pub text: String,
    /// The encoding that some bytes do not fit. Each of those is U+FFFD in the text, and no separator is lost.
    broken_encoding: Option<&'static str>,
}

impl Decoded {
    /// Excel's plain CSV is in the system's code page, which the file does not name. That matters only in an id.
    pub fn check_ids(&self, ids: &[(String, usize)]) -> Result<(), ListError> {
        let Some(encoding) = self.broken_encoding else { return Ok(()) };
        let broken = ids.iter().find(|(id, _)| id.contains(char::REPLACEMENT_CHARACTER));
        broken.map_or(Ok(()), |&(_, line)| Err(ListError::Encoding { line, encoding }))
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded, ListError> {
    if WORKBOOKS.iter().any(|signature| bytes.starts_with(signature)) {
        return Err(ListError::Workbook);
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if let Some((before, _)) = text.split_once('\0') {
        return Err(ListError::Binary(before.split('\n').count()));
    }
    Ok(Decoded { text, broken_encoding: malformed.then(|| encoding.name()) })
}

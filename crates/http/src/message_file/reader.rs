//! Reading a file of messages as it arrives. An object may also span several lines, as after `jq`, or share one,
//! as after `curl -d`.

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use leveret_model::ImportedMessage;
use serde_json::Value;

use super::line;
use crate::Error;

const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    /// A byte-order mark names the encoding: Windows PowerShell writes UTF-16.
    decoder: Decoder,
    queue: String,
    max_message_bytes: usize,
    /// What has not been parsed yet, and the line in which it begins.
    text: String,
    line: u64,
    /// A long message is parsed again only when twice as much of it has come.
    parse_at_bytes: usize,
}

fn line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let ends_line = |(index, &byte): (usize, &u8)| {
        byte == b'\n' || (byte == b'\r' && bytes.get(index + 1) != Some(&b'\n'))
    };
    bytes.iter().enumerate().filter(|&byte| ends_line(byte)).count() as u64
}

fn in_line(line: u64, error: Error) -> Error {
    error.within(format_args!("line {line}"))
}

impl Reader {
    pub fn new(queue: &str, max_message_bytes: usize) -> Self {
        let (decoder, text) = (UTF_8.new_decoder(), String::new());
        Self { decoder, queue: queue.into(), max_message_bytes, text, line: 1, parse_at_bytes: BATCH_BYTES }
    }

    /// Takes the next bytes, or `None` at the end. Returns whether `parse` is due.
    pub fn add(&mut self, bytes: Option<&[u8]>) -> Result<bool, Error> {
        let (is_last, bytes) = (bytes.is_none(), bytes.unwrap_or_default());
        self.text.reserve(
            self.decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(usize::MAX),
        );
        if self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last).0
            != DecoderResult::InputEmpty
        {
            let error =
                Error::bad_request(format_args!("the text is not valid {}", self.decoder.encoding().name()));
            return Err(in_line(self.line + line_ends(&self.text), error));
        }
        Ok(is_last || self.text.len() >= self.parse_at_bytes)
    }

    /// The messages that are complete.
    pub fn parse(&mut self, is_last: bool) -> Result<Vec<ImportedMessage>, Error> {
        let (mut messages, mut rest) = (Vec::new(), self.text.as_str());
        loop {
            // Files that were joined keep their byte-order marks.
            let mut start = rest.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']);
            if start.is_empty() && rest.ends_with('\r') {
                start = &rest[rest.len() - 1..];
            }
            self.line += line_ends(&rest[..rest.len() - start.len()]);
            rest = start;
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            match values.next() {
                Some(Ok(json)) => messages
                    .push(line::read(json, self.line, &self.queue).map_err(|it| in_line(self.line, it))?),
                Some(Err(error)) if is_last || !error.is_eof() => {
                    let cause = error.to_string();
                    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
                    return Err(in_line(
                        self.line,
                        Error::bad_request(format_args!("not valid JSON: {cause}")),
                    ));
                }
                _ => break,
            }
            self.line += line_ends(&rest[..values.byte_offset()]);
            rest = &rest[values.byte_offset()..];
        }
        if rest.len() > self.max_message_bytes {
            let error =
                Error::bad_request(format_args!("it is longer than {} bytes", self.max_message_bytes));
            return Err(in_line(self.line, error));
        }
        self.parse_at_bytes = BATCH_BYTES.max(2 * rest.len());
        self.text = rest.into();
        Ok(messages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line and the body of each message. It is parsed after every byte.
    fn read(file: &[u8]) -> Result<Vec<(u64, String)>, String> {
        let (mut reader, mut messages) = (Reader::new("q", 100), Vec::new());
        for bytes in file.chunks(1).map(Some).chain([None]) {
            let parsed = reader.add(bytes).and_then(|_| reader.parse(bytes.is_none()));
            messages.extend(parsed.map_err(|error| error.to_string())?);
        }
        Ok(messages.into_iter().map(|it| (it.line, String::from_utf8(it.body).unwrap())).collect())
    }

    #[test]
    fn marks_line_ends_and_layout_change_nothing() {
        let text = "\u{feff}{\"payload\": \"é\"}\r\n\r\n{\r\n  \"payload\": \"b\"\r\n}{\"payload\": \"c\"}\r{\"payload\": \"d\"}";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [text.as_bytes(), &wide] {
            assert_eq!(
                read(file).unwrap(),
                [(1, "é".into()), (3, "b".into()), (5, "c".into()), (6, "d".into())]
            );
        }
    }

    #[test]
    fn a_refusal_names_the_line_and_the_cause() {
        let long = format!("{{\"payload\": \"{}\"}}", "x".repeat(200));
        for (second, cause) in [
            (&b"{\"payload\": \"cut"[..], "not valid JSON"),
            (b"{\"payload\": \"a\",\n{\"payload\": \"b\"}", "not valid JSON"),
            (b"{\"payload\": \"\xe9\"}", "not valid UTF-8"),
            (b"{\"body\": \"a\"}", "unknown field `body`"),
            (b"{\"payload\": 1}", "payload must be text, not 1"),
            (b"{\"payload\": \"\", \"properties\": {\"priority\": 3.0}}", "priority must be a whole number"),
            (b"{}", "missing field `payload`"),
            (b"[{\"payload\": \"a\"}]", "no list"),
            (b"{\"payload\": \"!\", \"payload_encoding\": \"base64\"}", "not base64"),
            (b"{\"payload\": \"a\", \"payload_bytes\": 9}", "payload_bytes says 9"),
            (long.as_bytes(), "longer than 100 bytes"),
        ] {
            let refusal = read(&[b"{\"payload\": \"fine\"}\n", second].concat()).unwrap_err();
            assert!(refusal.starts_with("line 2: ") && refusal.contains(cause), "{refusal}");
        }
    }
}

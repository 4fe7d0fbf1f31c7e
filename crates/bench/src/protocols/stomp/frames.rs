//! The frames of STOMP that the generator uses. It shares no code with Leveret's server, so that a mistake in one shows
//! against the other. A frame is a command and its headers, one on each line, then an empty line, a body and a zero.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use memchr::{memchr, memchr_iter};

use crate::checker::Fault;
use crate::client::{Decoder, Unread};
use crate::protocols::parse_number;

const FOREIGN: &str = "the peer does not speak STOMP";

/// A frame up to its body.
pub fn write_head(out: &mut Vec<u8>, command: &str, headers: &[(&str, &str)]) {
    out.extend_from_slice(command.as_bytes());
    for (name, value) in headers {
        out.push(b'\n');
        write_escaped(out, name);
        out.push(b':');
        write_escaped(out, value);
    }
    out.extend_from_slice(b"\n\n");
}

fn write_escaped(out: &mut Vec<u8>, text: &str) {
    for byte in text.bytes() {
        match byte {
            b'\\' => out.extend_from_slice(br"\\"),
            b':' => out.extend_from_slice(br"\c"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            plain => out.push(plain),
        }
    }
}

/// Values are as they came, with their escapes. A header that is missing is empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    Connected,
    Message { subscription: &'a [u8], ack: &'a [u8], body: &'a [u8] },
    Receipt(&'a [u8]),
}

impl Frame<'_> {
    #[cold]
    pub fn unexpected(&self) -> Error {
        match self {
            Self::Message { .. } => Fault::undue_message().into(),
            Self::Receipt(_) => Fault("a receipt arrived when none was due".into()).into(),
            Self::Connected => anyhow!("the broker sent an unexpected CONNECTED"),
        }
    }
}

/// Of a header that is repeated, the first counts.
#[derive(Default)]
struct Headers<'a> {
    subscription: Option<&'a [u8]>,
    ack: Option<&'a [u8]>,
    receipt_id: Option<&'a [u8]>,
    content_length: Option<&'a [u8]>,
    message: Option<&'a [u8]>,
}

impl<'a> Headers<'a> {
    #[inline(always)]
    fn add(&mut self, line: &'a [u8]) {
        match line.first() {
            Some(b's') => self.subscription = self.subscription.or(line.strip_prefix(b"subscription:")),
            Some(b'a') => self.ack = self.ack.or(line.strip_prefix(b"ack:")),
            Some(b'r') => self.receipt_id = self.receipt_id.or(line.strip_prefix(b"receipt-id:")),
            Some(b'c') => self.content_length = self.content_length.or(line.strip_prefix(b"content-length:")),
            Some(b'm') => self.message = self.message.or(line.strip_prefix(b"message:")),
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct StompDecoder;

impl Decoder for StompDecoder {
    type Event<'a> = Frame<'a>;

    /// An ERROR frame is an error.
    #[inline(always)]
    fn next_event<'a>(&'a mut self, mut unread: Unread<'a>) -> Result<Option<Frame<'a>>> {
        while let [b'\n' | b'\r', ..] = unread.bytes() {
            unread.advance(1);
        }
        let bytes = unread.bytes();
        ensure!(matches!(bytes, [] | [b'M' | b'R' | b'C' | b'E', ..]), FOREIGN);
        let Some((command, headers, rest)) = read_head(bytes) else { return Ok(None) };
        let length = match headers.content_length {
            Some(digits) => Some(parse_number(digits, 10).context(FOREIGN)? as usize),
            None if rest.first() == Some(&0) => Some(0),
            None => memchr(0, rest),
        };
        let Some((body, [end, rest @ ..])) = length.and_then(|length| rest.split_at_checked(length)) else {
            return Ok(None);
        };
        ensure!(*end == 0, "the broker sent a body longer than its content-length");
        unread.advance(bytes.len() - rest.len());
        Ok(Some(match command {
            b"MESSAGE" => Frame::Message {
                subscription: headers.subscription.unwrap_or_default(),
                ack: headers.ack.unwrap_or_default(),
                body,
            },
            b"RECEIPT" => Frame::Receipt(headers.receipt_id.unwrap_or_default()),
            b"CONNECTED" => Frame::Connected,
            b"ERROR" => {
                let [message, detail] =
                    [headers.message.unwrap_or_default(), body].map(String::from_utf8_lossy);
                bail!("the broker answered {message}: {}", detail.trim())
            }
            _ => bail!(FOREIGN),
        }))
    }
}

/// The command, the headers and what follows them, once they have all come.
#[inline(always)]
fn read_head(bytes: &[u8]) -> Option<(&[u8], Headers<'_>, &[u8])> {
    let (mut start, mut command, mut headers) = (0, None, Headers::default());
    for end in memchr_iter(b'\n', bytes) {
        let line = &bytes[start..end];
        start = end + 1;
        match (command, line.strip_suffix(b"\r").unwrap_or(line)) {
            (None, line) => command = Some(line),
            (Some(command), []) => return Some((command, headers, &bytes[start..])),
            (Some(_), line) => headers.add(line),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::tests::decode;

    #[test]
    fn frames_are_the_same_however_the_stream_is_cut() {
        let stream = b"CONNECTED\r\nversion:1.2\r\n\r\n\0\r\n\nRECEIPT\nreceipt-id:7\n\n\0\
                       MESSAGE\nack:a\\cb\nack:no\nsubscription:3\ncontent-length:4\n\n\n\n\0x\0\nMESSAGE\n\nplain\0";
        let expected = [
            Frame::Connected,
            Frame::Receipt(b"7"),
            Frame::Message { subscription: b"3", ack: br"a\cb", body: b"\n\n\0x" },
            Frame::Message { subscription: b"", ack: b"", body: b"plain" },
        ];
        let (_, frames) = decode::<StompDecoder>(stream, |frame| format!("{frame:?}")).unwrap();
        assert_eq!(frames, expected.map(|frame| format!("{frame:?}")));
    }

    #[test]
    fn refusals_and_other_protocols_are_errors() {
        for (stream, complaint) in [
            (&b"ERROR\nmessage:Bad CONNECT\n\nAccess refused\n\0"[..], "Bad CONNECT: Access refused"),
            (b"MESSAGE\ncontent-length:1\n\nab\0", "longer than"),
            (b"MESSAGE\ncontent-length:-1\n\n\0", FOREIGN),
            (b"AMQP\0\0\x09\x01", FOREIGN),
        ] {
            let error = decode::<StompDecoder>(stream, |_| String::new()).err().unwrap();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
}

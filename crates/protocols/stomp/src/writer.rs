//! Writing the broker's frames. No text that goes through here can end its line or its frame.

use leveret_model::{Envelope, Outbound};

use crate::version::Version;

/// RabbitMQ puts a line feed after each frame's NUL, and clients that read by lines need it.
const FRAME_END: &[u8] = b"\0\n";
/// STOMP has no escape for a NUL.
const NUL_REPLACEMENT: &[u8] = "\u{FFFD}".as_bytes();

#[must_use]
pub(crate) struct FrameWriter<'a> {
    out: &'a mut Outbound,
    version: Version,
}

impl<'a> FrameWriter<'a> {
    /// `start` is the command's line, and any header lines that are already escaped.
    #[inline]
    pub fn begin(out: &'a mut Outbound, version: Version, start: &[u8]) -> Self {
        out.frames().extend_from_slice(start);
        Self { out, version }
    }

    #[inline]
    pub fn header(&mut self, name: &'static str, value: impl AsRef<[u8]>) {
        self.raw(name.as_bytes());
        self.raw(b":");
        self.escaped(value.as_ref());
        self.raw(b"\n");
    }

    #[inline]
    pub fn number(&mut self, name: &'static str, number: impl itoa::Integer) {
        self.header(name, itoa::Buffer::new().format(number));
    }

    /// For a name that a publisher has chosen.
    #[inline]
    pub fn custom_header(&mut self, name: &[u8], value: &[u8]) {
        // Even in version 1.0, a colon in a name must not be taken for the name's end.
        let names_as = if name.contains(&b':') { Version::V1_2 } else { self.version };
        escape(name, names_as, self.out.frames());
        self.raw(b":");
        self.escaped(value);
        self.raw(b"\n");
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.out.frames().extend_from_slice(bytes);
    }

    /// A part of a header's value.
    #[inline]
    pub fn escaped(&mut self, text: &[u8]) {
        escape(text, self.version, self.out.frames());
    }

    #[inline]
    pub fn end(self) {
        self.end_with(&Envelope::default());
    }

    #[inline]
    pub fn end_with(mut self, message: &Envelope<'_>) {
        if !message.body.is_empty() {
            self.number("content-length", message.body.len());
        }
        self.raw(b"\n");
        match message.large_body() {
            Some(body) => self.out.share(body),
            None => self.raw(message.body),
        }
        self.raw(FRAME_END);
        self.out.end_frame();
    }
}

/// Version 1.0 has no escapes, but its clients get `\n` and `\r` all the same, as the line would end otherwise.
#[inline]
pub(crate) fn escape(mut text: &[u8], version: Version, out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, 0 | b'\n' | b'\r' | b':' | b'\\')) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            0 => NUL_REPLACEMENT,
            b'\n' => br"\n",
            b'\r' => br"\r",
            _ if version == Version::V1_0 => &text[at..=at],
            b':' => br"\c",
            _ => br"\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

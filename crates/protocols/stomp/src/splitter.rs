//! Finding where frames end. It remembers how far it has searched, so a frame that trickles in is searched once.

use memchr::{memchr, memchr2};

use crate::error::ErrorFrame;
use crate::frame::{Escapes, Frame, HeadBuffer, parse_number};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub escapes: Escapes,
    pub max_head_bytes: usize,
    pub max_frame_bytes: usize,
}

/// What is known of the unfinished frame.
#[derive(Debug, Default)]
pub(crate) struct Splitter {
    searched_bytes: usize,
    head_bytes: Option<usize>,
    /// With the NUL, if the frame has a `content-length`.
    frame_bytes: Option<usize>,
}

/// The heartbeats and the padding at the start of `bytes`.
#[inline]
pub(crate) fn padding_bytes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| matches!(byte, b'\n' | b'\r' | 0)).count()
}

impl Splitter {
    pub fn frame_bytes(&self) -> Option<usize> {
        self.frame_bytes
    }

    /// `bytes` begins with a frame, and with all that the last call had of it. Returns it with its size, if it is whole.
    #[inline]
    pub fn next<'a>(
        &mut self,
        bytes: &'a [u8],
        rules: Rules,
        buffer: &'a mut HeadBuffer,
    ) -> Result<Option<(Frame<'a>, usize)>, ErrorFrame> {
        let is_head_new = self.head_bytes.is_none();
        let Some(head_bytes) = self.find_head(bytes, rules)? else { return Ok(None) };
        if !is_head_new && self.find_end(bytes, rules)?.is_none() {
            return Ok(None);
        }
        let frame = Frame::of_head(&bytes[..head_bytes], rules.escapes, buffer)?;
        // Some clients copy a message's headers into their ACK, so as in RabbitMQ only a SEND's length counts.
        if let (b"SEND", Some(length)) = (frame.command, frame.header("content-length")) {
            let length: usize = parse_number(length)
                .ok_or_else(|| ErrorFrame::malformed("'content-length' is not a number of bytes"))?;
            self.frame_bytes = Some(length.saturating_add(head_bytes + 1));
        }
        let Some(end) = self.find_end(bytes, rules)? else { return Ok(None) };
        *self = Self::default();
        let mut frame = frame;
        frame.body = &bytes[head_bytes..end - 1];
        Ok(Some((frame, end)))
    }

    #[inline]
    fn find_head(&mut self, bytes: &[u8], rules: Rules) -> Result<Option<usize>, ErrorFrame> {
        let max_bytes = rules.max_head_bytes.min(rules.max_frame_bytes);
        let allowed = &bytes[..bytes.len().min(max_bytes)];
        while self.head_bytes.is_none() {
            let Some(found) = memchr2(b'\n', 0, &allowed[self.searched_bytes..]) else {
                self.searched_bytes = allowed.len();
                if allowed.len() == max_bytes {
                    return Err(ErrorFrame::too_large("The frame's headers are", max_bytes));
                }
                break;
            };
            self.searched_bytes += found + 1;
            match allowed[..self.searched_bytes] {
                // A relay in front of the broker would take it for the frame's end.
                [.., 0] => return Err(ErrorFrame::malformed("The frame has a NUL before its headers end")),
                [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => self.head_bytes = Some(self.searched_bytes),
                _ => {}
            }
        }
        Ok(self.head_bytes)
    }

    /// The frame's size, once its NUL is there.
    #[inline]
    fn find_end(&mut self, bytes: &[u8], rules: Rules) -> Result<Option<usize>, ErrorFrame> {
        let too_large = || ErrorFrame::too_large("The frame is", rules.max_frame_bytes);
        match self.frame_bytes {
            Some(size) if size > rules.max_frame_bytes => Err(too_large()),
            Some(size) => match bytes.get(size - 1) {
                Some(1..) => Err(ErrorFrame::malformed("No NUL follows the body's 'content-length' bytes")),
                nul => Ok(nul.map(|_| size)),
            },
            None => {
                let allowed = &bytes[..bytes.len().min(rules.max_frame_bytes)];
                let found = memchr(0, &allowed[self.searched_bytes..]);
                self.searched_bytes = found.map_or(allowed.len(), |found| self.searched_bytes + found);
                match found {
                    None if allowed.len() == rules.max_frame_bytes => Err(too_large()),
                    _ => Ok(found.map(|_| self.searched_bytes + 1)),
                }
            }
        }
    }
}

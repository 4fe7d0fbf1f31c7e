//! ERROR frames, in RabbitMQ's words where it has the same error.

use leveret_model::{Envelope, Error, ErrorKind, Name, Outbound, PublishOutcome, text};

use crate::version::Version;
use crate::writer::FrameWriter;

/// It is boxed, so that the results on the way of a message stay small.
#[derive(Debug)]
pub(crate) struct ErrorFrame(Box<Parts>);

#[derive(Debug)]
struct Parts {
    message: &'static str,
    detail: String,
    /// `receipt-id` or `subscription`.
    header: Option<(&'static str, Name)>,
    closes: bool,
}

impl ErrorFrame {
    /// As in RabbitMQ, the connection stays open.
    #[cold]
    pub fn new(message: &'static str, detail: impl Into<String>) -> Self {
        Self(Box::new(Parts { message, detail: detail.into(), header: None, closes: false }))
    }

    pub fn closing(mut self) -> Self {
        self.0.closes = true;
        self
    }

    pub fn with_header(mut self, name: &'static str, value: Option<&[u8]>) -> Self {
        self.0.header = value.map(|value| (name, value.into()));
        self
    }

    /// `receipt` is that of the frame at fault.
    pub fn instead_of(self, receipt: Option<&[u8]>) -> Self {
        self.with_header("receipt-id", receipt)
    }

    #[cold]
    pub fn malformed(detail: impl Into<String>) -> Self {
        Self::new("Malformed frame", detail).closing()
    }

    #[cold]
    pub fn too_large(subject: &str, max_bytes: usize) -> Self {
        Self::new("Frame too large", format!("{subject} over the limit of {max_bytes} bytes")).closing()
    }

    #[cold]
    pub fn bad_value(name: &str, value: &[u8], expected: &str) -> Self {
        Self::new("Processing error", format!("'{name}' must be {expected}, and not '{}'", text(value)))
    }

    /// It closes the connection, or a later receipt would seem to vouch for the message.
    #[cold]
    pub fn refusal(outcome: PublishOutcome) -> Self {
        let detail = match outcome {
            PublishOutcome::QueueFull => "A queue is full, and has not taken the message",
            PublishOutcome::NoReceiptQueue => "The queue that 'x-receipt-to' names does not exist",
            _ => "The message has reached no queue",
        };
        Self::new("Message refused", detail).closing()
    }

    #[cold]
    pub fn of_engine(error: &Error) -> Self {
        let name = match error.kind {
            ErrorKind::AccessRefused => "access_refused",
            ErrorKind::NotFound => "not_found",
            ErrorKind::Locked => "resource_locked",
            ErrorKind::PreconditionFailed => "precondition_failed",
            ErrorKind::Forced => "connection_forced",
            ErrorKind::Malformed => "frame_error",
            ErrorKind::InvalidCommand => "command_invalid",
            ErrorKind::InvalidSession => "channel_error",
            ErrorKind::UnexpectedInput => "unexpected_frame",
            ErrorKind::ResourceExhausted => "resource_error",
            ErrorKind::NotAllowed => "not_allowed",
            ErrorKind::NotImplemented => "not_implemented",
        };
        Self::new(name, format!("{} - {error}", name.to_uppercase())).closing()
    }

    pub fn closes(&self) -> bool {
        self.0.closes
    }

    /// What the log says. It leaves out the detail of a malformed frame, which could quote a passcode.
    pub fn cause(&self) -> String {
        const MAX_CHARACTERS: usize = 300;
        let Parts { message, detail, .. } = &*self.0;
        if *message == "Malformed frame" {
            return "malformed STOMP frame".into();
        }
        format!("{message}: {}", detail.trim_end().chars().take(MAX_CHARACTERS).collect::<String>())
    }

    pub fn bytes(&self) -> usize {
        size_of::<Parts>() + self.0.detail.len() + self.0.header.as_ref().map_or(0, |header| header.1.len())
    }

    pub fn write(&self, version: Version, out: &mut Outbound) {
        let mut frame = FrameWriter::begin(out, version, b"ERROR\n");
        frame.header("message", self.0.message);
        frame.header("content-type", "text/plain");
        frame.header("version", Version::SUPPORTED);
        if let Some((name, value)) = &self.0.header {
            frame.header(name, &**value);
        }
        frame.end_with(&Envelope { body: self.0.detail.as_bytes(), ..Envelope::default() });
    }
}

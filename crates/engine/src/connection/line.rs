//! The way to one channel of a client. All frames are written here, through the gate.

use leveret_amqp091::{WriteMethod, frame};

use crate::gate::{Gate, Outbox};
use crate::ids::BatchNumber;
use crate::message::Envelope;

pub(crate) struct Line<'a> {
    gate: &'a mut Gate,
    outbox: &'a mut Outbox,
    channel: u16,
    frame_max: u32,
}

impl<'a> Line<'a> {
    #[inline]
    pub fn new(gate: &'a mut Gate, outbox: &'a mut Outbox, channel: u16, frame_max: u32) -> Self {
        Self { gate, outbox, channel, frame_max }
    }

    pub fn fits_header(&self, properties: &[u8]) -> bool {
        properties.len() + frame::CONTENT_HEADER_OVERHEAD <= self.frame_max as usize
    }

    pub fn send(&mut self, stamp: BatchNumber, method: impl WriteMethod) {
        self.gate.write(self.outbox, stamp, |out| method.write(out.frames(), self.channel));
    }

    #[inline]
    pub fn send_message(&mut self, stamp: BatchNumber, method: impl WriteMethod, message: &Envelope<'_>) {
        self.gate.write(self.outbox, stamp, |out| {
            method.write(out.frames(), self.channel);
            frame::write_content_header(out.frames(), self.channel, message.properties, message.body.len());
            match message.large_body() {
                Some(body) => out.share_body(self.channel, &body, self.frame_max),
                None => frame::write_body(out.frames(), self.channel, message.body, self.frame_max),
            }
        });
    }

    /// Has the socket closed after what has been sent.
    pub fn hang_up(&mut self) {
        self.gate.close(self.outbox);
    }
}

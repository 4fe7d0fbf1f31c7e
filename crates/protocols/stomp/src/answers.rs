//! The receipts and errors that wait for the engine. It answers in the order of the requests, so they leave in the order
//! of their frames.

use std::collections::VecDeque;

use leveret_model::{Outbound, PublishOutcome, Token};
use smallvec::SmallVec;

use crate::error::ErrorFrame;
use crate::requests::{FrameNumber, PUBLISH};
use crate::version::Version;
use crate::writer::FrameWriter;

/// The room that is kept while nothing waits, so that a client that waits for each receipt costs no allocation.
const IDLE_CAPACITY: usize = 4;

/// It has room for a UUID.
pub(crate) type ReceiptId = SmallVec<[u8; 36]>;

#[derive(Debug)]
enum Answer {
    /// With `needs_queue`, the message counts as refused if it reaches none.
    Confirmed {
        frame: FrameNumber,
        number: u64,
        needs_queue: bool,
        id: ReceiptId,
    },
    Receipt(FrameNumber, ReceiptId),
    Error(FrameNumber, ErrorFrame),
}

impl Answer {
    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Confirmed { id, .. } | Self::Receipt(_, id) => usize::from(id.spilled()) * id.len(),
            Self::Error(_, error) => error.bytes(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Answers {
    waiting: VecDeque<Answer>,
    heap_bytes: usize,
    /// The session's publishes so far, and how many of them are confirmed.
    published: u64,
    confirmed: u64,
}

pub(crate) fn write_receipt(id: &[u8], version: Version, out: &mut Outbound) {
    let mut frame = FrameWriter::begin(out, version, b"RECEIPT\n");
    frame.header("receipt-id", id);
    frame.end();
}

impl Answers {
    /// Called for each publish outside a transaction.
    #[inline]
    pub fn await_confirm(&mut self, frame: FrameNumber, receipt: Option<&[u8]>, needs_queue: bool) {
        self.published += 1;
        if let Some(id) = receipt {
            self.push(Answer::Confirmed {
                frame,
                number: self.published,
                needs_queue,
                id: ReceiptId::from_slice(id),
            });
        }
    }

    /// Returns whether there is a receipt, and so whether the frame needs a reply.
    pub fn await_reply(&mut self, frame: FrameNumber, receipt: Option<&[u8]>) -> bool {
        receipt.inspect(|id| self.push(Answer::Receipt(frame, ReceiptId::from_slice(id)))).is_some()
    }

    pub fn fail_at_reply(&mut self, frame: FrameNumber, error: ErrorFrame) {
        self.push(Answer::Error(frame, error));
    }

    #[inline]
    fn push(&mut self, answer: Answer) {
        self.heap_bytes += answer.heap_bytes();
        self.waiting.push_back(answer);
    }

    #[inline]
    fn pop_if(&mut self, is_due: impl FnOnce(&Answer) -> bool) -> Option<Answer> {
        let answer = self.waiting.pop_front_if(|answer| is_due(answer))?;
        self.heap_bytes -= answer.heap_bytes();
        Some(answer)
    }

    /// Fails at the first message that was refused.
    pub fn on_confirm(
        &mut self,
        last: u64,
        outcome: PublishOutcome,
        version: Version,
        out: &mut Outbound,
    ) -> Result<(), ErrorFrame> {
        if !outcome.is_accepted() {
            return Err(ErrorFrame::refusal(outcome).instead_of(self.receipt_at_fault(PUBLISH)));
        }
        self.confirmed = last;
        let is_due = |answer: &Answer| matches!(answer, Answer::Confirmed { number, .. } if *number <= last);
        while let Some(Answer::Confirmed { needs_queue, id, .. }) = self.pop_if(is_due) {
            if needs_queue && outcome == PublishOutcome::Unroutable {
                return Err(ErrorFrame::refusal(outcome).instead_of(Some(&id)));
            }
            write_receipt(&id, version, out);
        }
        Ok(())
    }

    pub fn on_reply(&mut self, frame: FrameNumber, version: Version, out: &mut Outbound) {
        let is_due =
            |answer: &Answer| matches!(answer, Answer::Receipt(of, _) | Answer::Error(of, _) if *of == frame);
        while let Some(answer) = self.pop_if(is_due) {
            match answer {
                Answer::Confirmed { id, .. } | Answer::Receipt(_, id) => write_receipt(&id, version, out),
                Answer::Error(_, error) => error.write(version, out),
            }
        }
    }

    /// What the frame whose request has failed has asked for. All frames before it have been answered.
    pub fn receipt_at_fault(&self, token: Token) -> Option<&[u8]> {
        // A COMMIT's own receipt comes after those of its SENDs.
        let at_fault = self.waiting.iter().map_while(|answer| match answer {
            Answer::Confirmed { number, id, .. } if token == PUBLISH && *number == self.confirmed + 1 => {
                Some(id)
            }
            Answer::Confirmed { frame, id, .. } | Answer::Receipt(frame, id)
                if FrameNumber::of(token) == Some(*frame) =>
            {
                Some(id)
            }
            _ => None,
        });
        at_fault.last().map(|id| &id[..])
    }

    pub fn shrink(&mut self) {
        if self.waiting.len() <= self.waiting.capacity() / 8 {
            self.waiting.shrink_to(IDLE_CAPACITY.max(2 * self.waiting.len()));
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.waiting.len() * size_of::<Answer>() + self.heap_bytes
    }
}

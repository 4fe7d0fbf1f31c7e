//! The publishing ids that wait for their chunk's outcome, and the frames that report it.

use std::collections::VecDeque;

use leveret_model::PublishOutcome;

use crate::frame::{Code, FrameWriter, Key};

/// A confirm's or an error's frame without its list's items.
const FIXED_BYTES: usize = 13;
const ID_BYTES: usize = 8;
const CODE_BYTES: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Unconfirmed {
    /// Each chunk's publisher and ids. The engine answers them in this order.
    chunks: VecDeque<(u8, Vec<u64>)>,
    ids: usize,
}

impl Unconfirmed {
    pub fn push(&mut self, publisher: u8, publishing_ids: Vec<u64>) {
        self.ids += publishing_ids.len();
        self.chunks.push_back((publisher, publishing_ids));
    }

    pub fn held_bytes(&self) -> usize {
        self.ids * ID_BYTES + self.chunks.len() * size_of::<(u8, Vec<u64>)>()
    }

    /// Reports the outcome of the oldest `count` chunks.
    pub fn settle(&mut self, count: u64, outcome: PublishOutcome, frame_max: u32, out: &mut Vec<u8>) {
        let error = match outcome {
            PublishOutcome::Routed | PublishOutcome::Duplicate { .. } => None,
            PublishOutcome::NoPublisher => Some(Code::PublisherDoesNotExist),
            PublishOutcome::Unroutable | PublishOutcome::RefusedAsUnroutable => {
                Some(Code::StreamNotAvailable)
            }
            PublishOutcome::QueueFull | PublishOutcome::NoReceiptQueue | PublishOutcome::Refused => {
                Some(Code::PreconditionFailed)
            }
        };
        let count = self.chunks.len().min(count.try_into().unwrap_or(usize::MAX));
        for (publisher, ids) in self.chunks.drain(..count) {
            self.ids -= ids.len();
            if let Some(code) = error {
                write_errors(out, publisher, &Vec::from_iter(ids.iter().map(|&id| (id, code))), frame_max);
                continue;
            }
            for ids in ids.chunks(items_in_frame(frame_max, ID_BYTES)) {
                FrameWriter::command(out, Key::PublishConfirm, 1)
                    .u8(publisher)
                    .list(ids, |it, &id| it.u64(id));
            }
        }
        if self.chunks.is_empty() {
            self.chunks.shrink_to(16);
        }
    }
}

pub(crate) fn write_errors(out: &mut Vec<u8>, publisher: u8, errors: &[(u64, Code)], frame_max: u32) {
    for errors in errors.chunks(items_in_frame(frame_max, ID_BYTES + CODE_BYTES)) {
        FrameWriter::command(out, Key::PublishError, 1)
            .u8(publisher)
            .list(errors, |it, &(id, code)| it.u64(id).code(code));
    }
}

fn items_in_frame(frame_max: u32, item_bytes: usize) -> usize {
    ((frame_max as usize).saturating_sub(FIXED_BYTES) / item_bytes).max(1)
}

//! A client's link that sends.

use std::collections::VecDeque;

use leveret_convert::amqp10::Value;

use super::{ClientEvent, SendOutcome, Session, has_room};
use crate::wire::composite::Composite;
use crate::wire::frame::{self, FrameType, HEADER_BYTES};
use crate::wire::performative::{Disposition, Flow};
use crate::wire::state::Outcome;

/// What a transfer frame takes beside its payload, at most.
const TRANSFER_BYTES: usize = 64;

/// The low bits of a message's count are its delivery id and the link's delivery count.
#[derive(Default)]
pub(super) struct Sender {
    waiting: VecDeque<Vec<u8>>,
    /// How much of the first has been sent.
    sent_bytes: usize,
    sent: u64,
    /// The delivery count that the credit lets it reach.
    limit: u32,
}

impl Sender {
    pub fn send(&mut self, payload: Vec<u8>, session: &mut Session, out: &mut Vec<u8>) {
        self.waiting.push_back(payload);
        self.write_transfers(session, out);
    }

    pub fn on_flow(&mut self, flow: Flow, session: &mut Session, out: &mut Vec<u8>) {
        if let Some(credit) = flow.handle.and(flow.link_credit) {
            self.limit = flow.delivery_count.wrapping_add(credit.min(i32::MAX as u32));
        }
        self.write_transfers(session, out);
    }

    fn write_transfers(&mut self, session: &mut Session, out: &mut Vec<u8>) {
        while let Some(payload) = self.waiting.front()
            && has_room(session.next_outgoing_id, session.outgoing_limit)
            && (self.sent_bytes > 0 || has_room(self.sent as u32, self.limit))
        {
            let rest = &payload[self.sent_bytes..];
            let piece = &rest[..rest.len().min(session.channel.frame_max as usize - TRANSFER_BYTES)];
            let (start, has_more, id) = (out.len(), piece.len() < rest.len(), self.sent as u32);
            session.channel.write(out, Composite::Transfer, |fields| {
                let tag = id.to_be_bytes();
                let values = [
                    Value::UInt(0),
                    Value::UInt(id),
                    Value::Binary(&tag),
                    Value::UInt(0),
                    Value::Bool(false),
                ];
                values.into_iter().chain([Value::Bool(has_more)]).for_each(|value| fields.value(value));
            });
            out.extend_from_slice(piece);
            let header = frame::header(out.len() - start, FrameType::Amqp, session.channel.number);
            out[start..][..HEADER_BYTES].copy_from_slice(&header);
            session.next_outgoing_id = session.next_outgoing_id.wrapping_add(1);
            self.sent_bytes += piece.len();
            if !has_more {
                (self.sent_bytes, self.sent) = (0, self.sent + 1);
                self.waiting.pop_front();
            }
        }
    }

    pub fn on_disposition(&self, disposition: &Disposition<'_>) -> Option<ClientEvent> {
        let outcome = match disposition.state.outcome {
            Some(Outcome::Accepted) => SendOutcome::Accepted,
            Some(Outcome::Released) => SendOutcome::Released,
            None if !disposition.is_settled => return None,
            _ => SendOutcome::Refused,
        };
        // The latest message that has this id. One that was never sent gives none.
        let number_of =
            |id: u32| self.sent.checked_sub((self.sent as u32).wrapping_sub(id).wrapping_sub(1).into());
        Some(ClientEvent::Settled(number_of(disposition.first)?..=number_of(disposition.last)?, outcome))
    }
}

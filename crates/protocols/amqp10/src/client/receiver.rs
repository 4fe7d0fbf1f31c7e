//! A client's link that receives. Each accepted delivery gives credit for another.

use std::collections::BTreeMap;

use leveret_convert::amqp10::Value;
use leveret_model::TagRange;

use super::{ClientEvent, Session};
use crate::fault::{DECODE_ERROR, Fault};
use crate::wire::composite::{Composite, bad_field};
use crate::wire::performative::Transfer;
use crate::wire::state::{Outcome, Report};

/// The most that any broker may be configured to take.
const MAX_MESSAGE_BYTES: usize = 512 << 20;

pub(super) struct Receiver {
    max_unsettled: u32,
    delivery_count: u32,
    received: u64,
    /// Delivery ids by their numbers.
    unsettled: BTreeMap<u64, u32>,
    /// The id and the beginning of a delivery whose last frame has not come.
    partial: Option<(u32, Vec<u8>)>,
}

impl Receiver {
    pub fn new(max_unsettled: u32) -> Self {
        Self { max_unsettled, delivery_count: 0, received: 0, unsettled: BTreeMap::new(), partial: None }
    }

    pub fn begin(&mut self, initial_delivery_count: u32, session: &Session, out: &mut Vec<u8>) {
        self.delivery_count = initial_delivery_count;
        self.write_flow(session, out);
    }

    fn write_flow(&self, session: &Session, out: &mut Vec<u8>) {
        let credit = self.max_unsettled.saturating_sub(self.unsettled.len() as u32);
        session.channel.write(out, Composite::Flow, |fields| {
            session.write_counts(fields);
            [0, self.delivery_count, credit].into_iter().for_each(|number| fields.value(Value::UInt(number)));
        });
    }

    pub fn on_transfer(&mut self, transfer: &Transfer<'_>) -> Result<Option<ClientEvent>, Fault> {
        let (id, mut payload) = match self.partial.take() {
            Some(partial) => partial,
            None => (transfer.delivery_id.ok_or_else(|| bad_field("delivery-id"))?, Vec::new()),
        };
        if payload.len() + transfer.payload.len() > MAX_MESSAGE_BYTES {
            return Err(Fault::new(DECODE_ERROR, "a message has more than 512 MiB"));
        }
        payload.extend_from_slice(transfer.payload);
        if transfer.has_more && !transfer.is_aborted {
            self.partial = Some((id, payload));
            return Ok(None);
        }
        self.delivery_count = self.delivery_count.wrapping_add(1);
        Ok((!transfer.is_aborted).then(|| {
            self.received += 1;
            self.unsettled.insert(self.received, id);
            ClientEvent::Delivery { number: self.received, payload }
        }))
    }

    pub fn accept(&mut self, range: TagRange, session: &Session, out: &mut Vec<u8>) {
        self.settle(range, &Outcome::Accepted, session, out);
        self.write_flow(session, out);
    }

    /// It takes its credit back first, or they would come again.
    pub fn release_all(&mut self, session: &Session, out: &mut Vec<u8>) {
        self.max_unsettled = 0;
        self.write_flow(session, out);
        self.settle(TagRange::All, &Outcome::Released, session, out);
    }

    fn settle(&mut self, range: TagRange, outcome: &Outcome, session: &Session, out: &mut Vec<u8>) {
        let numbers = match range {
            TagRange::One(tag) => tag.0..=tag.0,
            TagRange::Through(tag) => 0..=tag.0,
            TagRange::All => 0..=u64::MAX,
        };
        let mut reports: Vec<Report> = Vec::new();
        for (_, id) in self.unsettled.extract_if(numbers, |_, _| true) {
            let report = Report { is_receiver: true, ..Report::to_receiver(id, outcome.clone()) };
            if !reports.last_mut().is_some_and(|last| last.absorb(&report)) {
                reports.push(report);
            }
        }
        reports.iter().for_each(|report| report.write(session.channel, out));
    }
}

//! A session's transfers and flows, within the client's window.
//!
//! While that window is shut, transfers wait here. So do the flows of their links, which must not overtake them.

use std::collections::VecDeque;

use leveret_convert::amqp10::Value;
use leveret_convert::{KeptPayload, Payload};
use leveret_model::{DeliveryTag, Disposition, Outbound};

use super::unsettled::Unsettled;
use crate::fault::{Fault, WINDOW_VIOLATION};
use crate::link::LinkId;
use crate::wire::composite::{Composite, write_nulls};
use crate::wire::frame::{self, Channel, FrameType, HEADER_BYTES};
use crate::wire::performative::{Begin, Flow};

/// Link credit limits a client long before this does, and each flow renews it. Some clients read it with a sign.
const INCOMING_WINDOW: u32 = i32::MAX as u32;
const OUTGOING_WINDOW: u32 = i32::MAX as u32;
/// A frame's header, and a transfer with fields of fixed widths.
const TRANSFER_BYTES: usize = HEADER_BYTES + 29;

/// An alarm shuts the window, which stops the client's transfers and lets its other frames through.
fn incoming_window(is_blocked: bool) -> u32 {
    if is_blocked { 0 } else { INCOMING_WINDOW }
}

/// What a flow says of a link.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LinkFlow {
    pub handle: u32,
    pub delivery_count: u32,
    pub credit: u32,
    pub available: Option<u32>,
    pub is_drained: bool,
}

/// A delivery, and how far it has been written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sending {
    link: LinkId,
    handle: u32,
    /// `None` if the engine does not hold it.
    tag: Option<DeliveryTag>,
    is_settled: bool,
    /// It gets one with its first frame, since clients allow no gaps.
    id: Option<u64>,
    written_bytes: usize,
}

impl Sending {
    #[inline]
    pub fn new(link: LinkId, handle: u32, tag: Option<DeliveryTag>, is_settled: bool) -> Self {
        Self { link, handle, tag, is_settled, id: None, written_bytes: 0 }
    }
}

#[derive(Debug)]
enum Held {
    Transfer(Sending, KeptPayload),
    Flow(LinkId, LinkFlow),
}

impl Held {
    fn bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Transfer(_, kept) = self { kept.payload().len() } else { 0 }
    }
}

#[derive(Debug)]
pub(super) struct Outbox {
    pub channel: Channel,
    next_incoming_id: u32,
    /// What the client has last been told, once the `begin` is written.
    incoming_window: Option<u32>,
    next_outgoing_id: u32,
    /// How many more frames with transfers the client takes.
    window: u32,
    next_delivery_id: u64,
    held: VecDeque<Held>,
    held_bytes: usize,
}

impl Outbox {
    pub fn new(channel: Channel, begin: &Begin) -> Self {
        Self {
            channel,
            next_incoming_id: begin.next_outgoing_id,
            incoming_window: None,
            next_outgoing_id: 0,
            window: begin.incoming_window,
            next_delivery_id: 0,
            held: VecDeque::new(),
            held_bytes: 0,
        }
    }

    pub fn write_begin(&mut self, client_channel: u16, handle_max: u32, is_blocked: bool, out: &mut Vec<u8>) {
        let window = *self.incoming_window.insert(incoming_window(is_blocked));
        self.channel.write(out, Composite::Begin, |fields| {
            fields.value(Value::UShort(client_channel));
            [0, window, OUTGOING_WINDOW, handle_max].into_iter().for_each(|it| fields.value(Value::UInt(it)));
        });
    }

    #[inline]
    pub fn count_incoming_transfer(&mut self) {
        self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
    }

    pub fn on_flow(&mut self, flow: &Flow) -> Result<(), Fault> {
        let (seen, next) = (flow.next_incoming_id, self.next_outgoing_id);
        let unseen = next.wrapping_sub(seen);
        if unseen.cast_signed() < 0 {
            let description = format!("next-incoming-id from FLOW ({seen}) leads next-outgoing-id ({next})");
            return Err(Fault::new(WINDOW_VIOLATION, description));
        }
        self.window = flow.incoming_window.saturating_sub(unseen);
        Ok(())
    }

    /// The ids of a disposition as they count here. `None` if it is backwards, or begins in the future.
    #[inline]
    pub fn delivery_ids(&self, first: u32, last: u32) -> Option<(u64, u64)> {
        let start =
            self.next_delivery_id.checked_sub((self.next_delivery_id as u32).wrapping_sub(first).into())?;
        Some((start, start + u64::try_from(last.wrapping_sub(first).cast_signed()).ok()?))
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn can_write_held(&self) -> bool {
        self.held.front().is_some_and(|held| self.window > 0 || matches!(held, Held::Flow(..)))
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    fn hold(&mut self, held: Held) {
        self.held_bytes += held.bytes();
        self.held.push_back(held);
    }

    #[inline]
    pub fn send(
        &mut self,
        mut sending: Sending,
        payload: Payload<'_>,
        unsettled: &mut Unsettled,
        out: &mut Outbound,
    ) {
        if self.is_holding() || !self.write_transfers(&mut sending, payload, unsettled, out) {
            self.hold(Held::Transfer(sending, payload.keep()));
        }
    }

    pub fn send_flow(&mut self, link: LinkId, flow: LinkFlow, out: &mut Outbound) {
        if self.is_holding() {
            self.hold(Held::Flow(link, flow))
        } else {
            self.write_flow(Some(flow), out.frames())
        }
    }

    pub fn write_held(&mut self, unsettled: &mut Unsettled, out: &mut Outbound) {
        while let Some(mut held) = self.held.pop_front() {
            match &mut held {
                Held::Flow(_, flow) => self.write_flow(Some(*flow), out.frames()),
                Held::Transfer(sending, kept) => {
                    if !self.write_transfers(sending, kept.payload(), unsettled, out) {
                        return self.held.push_front(held);
                    }
                }
            }
            self.held_bytes -= held.bytes();
        }
        self.held = VecDeque::new();
    }

    /// Drops what waits for the link, and releases those of its messages that the client is not to settle.
    pub fn release_link(&mut self, link: LinkId, unsettled: &mut Unsettled) {
        self.held.retain(|held| {
            let (Held::Flow(owner, _) | Held::Transfer(Sending { link: owner, .. }, _)) = *held;
            if owner != link {
                return true;
            }
            if let Held::Transfer(Sending { tag: Some(tag), id, is_settled, .. }, _) = *held
                && (is_settled || id.is_none())
            {
                unsettled.settle(tag, Disposition::Released);
            }
            self.held_bytes -= held.bytes();
            false
        });
    }

    pub fn drop_held(&mut self) {
        (self.held, self.held_bytes) = (VecDeque::new(), 0);
    }

    /// Returns whether the window had room for all its frames.
    #[inline]
    fn write_transfers(
        &mut self,
        sending: &mut Sending,
        payload: Payload<'_>,
        unsettled: &mut Unsettled,
        out: &mut Outbound,
    ) -> bool {
        let (length, room) = (payload.len(), self.channel.frame_max as usize - TRANSFER_BYTES);
        while self.window > 0 {
            let id = *sending.id.get_or_insert_with(|| {
                if let Some(tag) = sending.tag.filter(|_| !sending.is_settled) {
                    unsettled.await_client(self.next_delivery_id, tag, sending.link);
                }
                self.next_delivery_id += 1;
                self.next_delivery_id - 1
            });
            let part = sending.written_bytes..length.min(sending.written_bytes.saturating_add(room));
            sending.written_bytes = part.end;
            self.write_transfer(sending, id, part.len(), part.end < length, out.frames());
            payload.write(part, out);
            self.window -= 1;
            self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
            if sending.written_bytes == length {
                if let Some(tag) = sending.tag.filter(|_| sending.is_settled) {
                    unsettled.settle(tag, Disposition::Accepted);
                }
                return true;
            }
        }
        false
    }

    /// The delivery-tag is the engine's, so a client can renew the delivery's lease by it.
    #[inline]
    fn write_transfer(
        &self,
        sending: &Sending,
        id: u64,
        payload_bytes: usize,
        has_more: bool,
        out: &mut Vec<u8>,
    ) {
        const UINT: u8 = 0x70;
        let flag = |is_set| if is_set { 0x41 } else { 0x42 };
        out.reserve(TRANSFER_BYTES);
        out.extend_from_slice(&frame::header(
            TRANSFER_BYTES + payload_bytes,
            FrameType::Amqp,
            self.channel.number,
        ));
        // A descriptor, and a list of 24 bytes and 6 fields.
        out.extend_from_slice(&[0x00, 0x53, Composite::Transfer as u8, 0xc0, 24, 6, UINT]);
        out.extend_from_slice(&sending.handle.to_be_bytes());
        out.push(UINT);
        out.extend_from_slice(&(id as u32).to_be_bytes());
        out.extend_from_slice(&[0xa0, 8]);
        out.extend_from_slice(&sending.tag.map_or(id, |tag| tag.0).to_be_bytes());
        out.extend_from_slice(&[0x43, flag(sending.is_settled), flag(has_more)]);
    }

    pub fn set_blocked(&mut self, is_blocked: bool, out: &mut Vec<u8>) {
        if self.incoming_window.is_some_and(|window| window != incoming_window(is_blocked)) {
            self.incoming_window = Some(incoming_window(is_blocked));
            self.write_flow(None, out);
        }
    }

    pub fn write_flow(&self, link: Option<LinkFlow>, out: &mut Vec<u8>) {
        let window = self.incoming_window.unwrap_or_default();
        self.channel.write(out, Composite::Flow, |fields| {
            for field in [self.next_incoming_id, window, self.next_outgoing_id, OUTGOING_WINDOW] {
                fields.value(Value::UInt(field));
            }
            let Some(link) = link else { return };
            [link.handle, link.delivery_count, link.credit]
                .into_iter()
                .for_each(|it| fields.value(Value::UInt(it)));
            match link.available {
                Some(available) => fields.value(Value::UInt(available)),
                None => write_nulls(fields, 1),
            }
            if link.is_drained {
                fields.value(Value::Bool(true));
            }
        });
    }
}

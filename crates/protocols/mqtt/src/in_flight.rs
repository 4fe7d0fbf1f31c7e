//! The packet ids of the broker's publishes, and how far each has got.
//!
//! In a durable session, each step of QoS 2 is journalled before the client can act on it:
//!
//! | Durable first | Then | Or else, after a crash |
//! |---|---|---|
//! | `Packet::Sent` | PUBLISH | The message would come again under another id, and count as new |
//! | `Packet::Released`, with the ack | PUBREL | The message would come again after the client has forgotten its id |
//! | `Packet::Completed` | The id is used again | A PUBREL would be sent for the wrong message |

use leveret_model::{DeliveryTag, Disposition, Map, MessageId, Packet};

use crate::packet::{Ack, Reason};
use crate::requests::{Purpose, Requests};
use crate::unsettled::{IDLE_CAPACITY, Unsettled};

/// In each direction. It is half of the ids, so that a free one is always near.
pub(crate) const MAX_IN_FLIGHT: u16 = 1 << 15;
/// With those that are reserved, or are not yet free again.
const MAX_IDS_IN_USE: usize = 3 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// The id belongs to a message that has not been written on this connection yet.
    Reserved,
    AwaitsPubAck(DeliveryTag),
    AwaitsPubRec(DeliveryTag),
    AwaitsPubComp,
    /// `Packet::Completed` is not durable yet.
    Completing,
}

#[derive(Debug, Default)]
pub(crate) struct InFlight {
    steps: Map<u16, Step>,
    /// The ids under which an earlier connection has sent messages that have not come again yet.
    earlier: Map<MessageId, u16>,
    /// How many count towards the client's Receive Maximum.
    count: usize,
    /// Where the search for a free id goes on.
    last_spare: u16,
    pub unsettled: Unsettled,
}

impl InFlight {
    pub fn restore_sent(&mut self, packet_id: u16, message: MessageId) {
        self.steps.insert(packet_id, Step::Reserved);
        self.earlier.insert(message, packet_id);
    }

    pub fn restore_released(&mut self, packet_id: u16) {
        self.count += usize::from(self.steps.insert(packet_id, Step::AwaitsPubComp).is_none());
    }

    /// The id under which the client may already have the message.
    #[inline]
    pub fn take_earlier_id(&mut self, message: MessageId) -> Option<u16> {
        if self.earlier.is_empty() { None } else { self.earlier.remove(&message) }
    }

    #[inline]
    pub fn has_room(&self, window: u16) -> bool {
        self.count < window.into() && self.steps.len() < MAX_IDS_IN_USE
    }

    /// Takes room for the message, and gives its id. That follows from the message if it can, so that a redelivery
    /// with QoS 1 has the id of the first delivery, though none is journalled.
    #[inline]
    pub fn reserve(&mut self, message: MessageId, earlier_id: Option<u16>) -> u16 {
        self.count += 1;
        let mut id = earlier_id.unwrap_or((message.sequence() % u64::from(u16::MAX)) as u16 + 1);
        while earlier_id.is_none() && self.steps.contains_key(&id) {
            self.last_spare = self.last_spare % u16::MAX + 1;
            id = self.last_spare;
        }
        self.steps.insert(id, Step::Reserved);
        id
    }

    #[inline]
    pub fn on_written(&mut self, packet_id: u16, qos: u8, tag: DeliveryTag) {
        self.steps
            .insert(packet_id, if qos == 1 { Step::AwaitsPubAck(tag) } else { Step::AwaitsPubRec(tag) });
    }

    /// Ends the flight of a message that the client has refused, or cannot take.
    pub fn abandon(
        &mut self,
        packet_id: u16,
        (tag, disposition): (DeliveryTag, Disposition),
        is_journalled: bool,
        requests: &mut Requests,
    ) {
        self.unsettled.settle(tag, disposition, requests);
        self.finish(packet_id, is_journalled, requests);
    }

    #[inline]
    pub fn on_puback(&mut self, Ack { packet_id, reason }: Ack, requests: &mut Requests) {
        if let Some(&Step::AwaitsPubAck(tag)) = self.steps.get(&packet_id) {
            let disposition = if reason.is_failure() { Disposition::Rejected } else { Disposition::Accepted };
            self.unsettled.settle(tag, disposition, requests);
            self.finish(packet_id, false, requests);
        }
    }

    pub fn on_pubrec(&mut self, Ack { packet_id, reason }: Ack, is_durable: bool, requests: &mut Requests) {
        let release = Purpose::PubRel(packet_id, Reason::SUCCESS);
        match self.steps.get(&packet_id) {
            Some(&Step::AwaitsPubRec(tag)) if reason.is_failure() => {
                self.abandon(packet_id, (tag, Disposition::Rejected), is_durable, requests)
            }
            Some(&Step::AwaitsPubRec(tag)) => {
                self.steps.insert(packet_id, Step::AwaitsPubComp);
                if is_durable {
                    self.unsettled.remove(tag);
                    requests.set_packet(release, packet_id, Packet::Released, Some(tag));
                } else {
                    self.unsettled.settle(tag, Disposition::Accepted, requests);
                    requests.echo(release);
                }
            }
            _ if reason.is_failure() => {}
            Some(Step::AwaitsPubComp) => requests.echo(release),
            // A PUBREL now would make the client take the PUBLISH that is still to come for a new message.
            Some(Step::Reserved) => {}
            _ => requests.echo(Purpose::PubRel(packet_id, Reason::PACKET_ID_NOT_FOUND)),
        }
    }

    pub fn on_pubcomp(&mut self, packet_id: u16, is_durable: bool, requests: &mut Requests) {
        if self.steps.get(&packet_id) == Some(&Step::AwaitsPubComp) {
            self.finish(packet_id, is_durable, requests);
        }
    }

    #[inline]
    fn finish(&mut self, packet_id: u16, is_journalled: bool, requests: &mut Requests) {
        self.count -= 1;
        if is_journalled {
            self.steps.insert(packet_id, Step::Completing);
            requests.set_packet(Purpose::Completed(packet_id), packet_id, Packet::Completed, None);
        } else {
            self.free(packet_id);
        }
    }

    #[inline]
    pub fn free(&mut self, packet_id: u16) {
        self.steps.remove(&packet_id);
        if self.steps.is_empty() && self.steps.capacity() > 2 * IDLE_CAPACITY {
            (self.steps, self.earlier) = Default::default();
        }
    }

    pub fn held_bytes(&self) -> usize {
        let steps = (self.steps.len() + self.earlier.len()) * size_of::<(u16, Step)>();
        steps + self.unsettled.held_bytes()
    }
}

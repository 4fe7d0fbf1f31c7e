//! The client's publishes, from their packets to their acks.
//!
//! An ack is written only for the engine's confirm, so it means that the message is synced, and acks keep their order.

use std::collections::VecDeque;

use bytes::BytesMut;
use leveret_convert::mqtt::properties::TOPIC_ALIAS;
use leveret_convert::mqtt::{Converter, Incoming};
use leveret_model::{
    Error, InputList, MqttRequest, Packet, PublishOutcome, RequestHeader, SessionRequest, Set, StoredPublish,
    Time,
};

use crate::aliases::ClientAliases;
use crate::handshake::Terms;
use crate::in_flight::MAX_IN_FLIGHT;
use crate::packet::{Fault, PublishPacket, Reason, Writer, kind};
use crate::requests::{Purpose, Requests};
use crate::settings::Settings;
use crate::unsettled::IDLE_CAPACITY;

/// What the publishes of one read share.
pub(crate) struct Read<'a> {
    pub inputs: &'a mut InputList,
    pub now: Time,
    pub converter: Converter,
}

/// A publish that is owed an ack.
#[derive(Clone, Copy, Debug)]
struct Unconfirmed {
    /// Among all the session's publishes, from 1.
    number: u64,
    packet_id: u16,
    qos: u8,
}

#[derive(Debug, Default)]
pub(crate) struct Publishes {
    count: u64,
    unconfirmed: VecDeque<Unconfirmed>,
    /// The ids of QoS 2 whose PUBREL has not come.
    received: Set<u16>,
    /// The ids of QoS 2 whose last publish was refused. A duplicate that came before the refusal is refused too.
    refused: Set<u16>,
    /// Why the next confirm refuses its publish.
    refusal: Option<Box<Error>>,
    aliases: ClientAliases,
}

impl Publishes {
    /// For an id that an earlier connection of the session has left.
    pub fn restore_received(&mut self, packet_id: u16) {
        self.received.insert(packet_id);
    }

    #[inline]
    pub fn on_publish(
        &mut self,
        PublishPacket { packet_id, message }: PublishPacket<'_>,
        (settings, terms): (&Settings, &Terms),
        read: &mut Read<'_>,
        requests: &mut Requests,
    ) -> Result<(), Fault> {
        let topic = match message.properties.number(TOPIC_ALIAS) {
            Some(alias) => self.aliases.resolve(alias, message.topic, settings.topic_alias_maximum)?,
            None if message.topic.is_empty() => return Err(Fault::protocol("a PUBLISH has no topic")),
            None => message.topic,
        };
        let message @ Incoming { qos, retain, .. } = Incoming { topic, ..message };
        let publish = settings.convert(&mut read.converter, &message)?;
        if qos == 2 && !self.received.insert(packet_id) {
            requests.echo(Purpose::Duplicate(packet_id));
            return Ok(());
        }
        if qos == 2 && terms.is_v5 && self.received.len() > MAX_IN_FLIGHT.into() {
            let text = format!("more than {MAX_IN_FLIGHT} publishes wait for their PUBREL");
            return Err(Fault::new(Reason::RECEIVE_MAXIMUM_EXCEEDED, text));
        }
        requests.flush(read.inputs);
        let header =
            RequestHeader { fails_alone: !settings.disconnect_on_unauthorized, ..Purpose::Publish.header() };
        let journalled_id = (qos == 2 && terms.is_durable).then_some(packet_id);
        if retain || journalled_id.is_some() {
            let request = MqttRequest::Publish {
                publish: StoredPublish::new(&publish, &mut BytesMut::new()),
                retained_topic: retain.then(|| topic.into()),
                packet_id: journalled_id,
            };
            read.inputs.push_to_session(header, SessionRequest::Mqtt(request.into()));
        } else {
            read.inputs.publish(header, &publish, read.now);
        }
        self.count += 1;
        if qos > 0 {
            self.unconfirmed.push_back(Unconfirmed { number: self.count, packet_id, qos });
        }
        Ok(())
    }

    /// After the PUBCOMP the client uses the id for another message, so a restart must not bring the id back.
    pub fn on_pubrel(&mut self, packet_id: u16, terms: &Terms, requests: &mut Requests) {
        let done = Purpose::PubComp(packet_id, Reason::SUCCESS);
        if !self.received.remove(&packet_id) {
            requests.echo(Purpose::PubComp(packet_id, Reason::PACKET_ID_NOT_FOUND));
        } else if terms.is_durable {
            requests.set_packet(done, packet_id, Packet::Forgotten, None);
        } else {
            requests.echo(done);
        }
        if self.received.is_empty() {
            self.received.shrink_to(IDLE_CAPACITY);
        }
    }

    pub fn on_refused(&mut self, error: &Error) {
        self.refusal = Some(error.clone().into());
    }

    /// Acks the publishes up to the number `last`.
    #[inline]
    pub fn on_confirm(
        &mut self,
        last: u64,
        outcome: PublishOutcome,
        writer: &mut Writer<'_>,
    ) -> Result<(), Fault> {
        let refusal = self.refusal.take();
        let (reason, text) = reason_for(outcome, refusal.as_deref());
        while let Some(Unconfirmed { packet_id, qos, .. }) =
            self.unconfirmed.pop_front_if(|it| it.number <= last)
        {
            // An earlier version has no way to refuse. Its client sends the message again on its next connection.
            if reason.is_failure() && !writer.peer.is_v5() {
                return Err(Fault::new(reason, format!("a publish was refused: {text}")));
            }
            if qos == 2 && reason.is_failure() {
                self.received.remove(&packet_id);
                self.refused.insert(packet_id);
            } else if qos == 2 {
                self.refused.remove(&packet_id);
            }
            writer.ack(if qos == 1 { kind::PUBACK } else { kind::PUBREC }, packet_id, reason, text);
        }
        if self.unconfirmed.is_empty() {
            self.unconfirmed.shrink_to(IDLE_CAPACITY);
        }
        Ok(())
    }

    /// The first copy has had its answer by now.
    pub fn answer_duplicate(&self, packet_id: u16, writer: &mut Writer<'_>) {
        let is_refused = self.refused.contains(&packet_id);
        writer.ack(
            kind::PUBREC,
            packet_id,
            if is_refused { Reason::UNSPECIFIED_ERROR } else { Reason::SUCCESS },
            "",
        );
    }

    pub fn held_bytes(&self) -> usize {
        let ids = (self.received.len() + self.refused.len()) * size_of::<u32>();
        self.unconfirmed.len() * size_of::<Unconfirmed>() + ids + self.aliases.held_bytes()
    }
}

#[inline]
fn reason_for(outcome: PublishOutcome, refusal: Option<&Error>) -> (Reason, &str) {
    let text = match (outcome, refusal) {
        (PublishOutcome::Routed | PublishOutcome::Duplicate { .. }, _) => return (Reason::SUCCESS, ""),
        (PublishOutcome::Unroutable, _) => return (Reason::NO_MATCHING_SUBSCRIBERS, ""),
        (PublishOutcome::Refused, Some(error)) => return (Reason::of_refusal(error), &error.reason),
        (PublishOutcome::QueueFull, _) => "a queue is full",
        (PublishOutcome::RefusedAsUnroutable, _) => "the exchange refuses messages that reach no queue",
        (PublishOutcome::NoReceiptQueue, _) => "the queue for the receipt does not exist",
        (PublishOutcome::Refused | PublishOutcome::NoPublisher, _) => "the broker has not taken the message",
    };
    (Reason::IMPLEMENTATION_SPECIFIC_ERROR, text)
}

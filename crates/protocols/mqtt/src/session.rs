//! A connection after its CONNECT. It gives each packet and each event to the part that it concerns.

use leveret_model::{
    ConnectionRequest, Delivery, Error, MqttReply, MqttRequest, Name, Packet, PublishOutcome, Reply,
};

use crate::deliveries::{Deliveries, Output};
use crate::handshake::{Terms, connack_properties};
use crate::packet::{ClientPacket, Fault, Reason, Writer, kind};
use crate::publishes::{Publishes, Read};
use crate::requests::{Purpose, Requests};
use crate::settings::Settings;
use crate::subscribing::Subscribing;
use crate::subscriptions::{Source, Subscriptions};

/// A part that is boxed exists only once it is used, as most connections are idle and use few.
#[derive(Debug, Default)]
pub(crate) struct Session {
    pub terms: Terms,
    pub requests: Requests,
    /// It has, or has had, a subscription with No Local, so its messages carry its client id.
    uses_no_local: bool,
    subscriptions: Subscriptions,
    subscribing: Option<Box<Subscribing>>,
    publishes: Option<Box<Publishes>>,
    deliveries: Option<Box<Deliveries>>,
}

impl Session {
    #[inline]
    pub fn on_packet(
        &mut self,
        packet: ClientPacket<'_>,
        settings: &Settings,
        read: &mut Read<'_>,
    ) -> Result<(), Fault> {
        let Self { terms, requests, .. } = self;
        match packet {
            ClientPacket::Publish(mut publish) => {
                publish.message.publisher = self.uses_no_local.then_some(&terms.client_id);
                let publishes = self.publishes.get_or_insert_default();
                publishes.on_publish(publish, (settings, terms), read, requests)?;
            }
            ClientPacket::PubRel(ack) => {
                self.publishes.get_or_insert_default().on_pubrel(ack.packet_id, terms, requests);
            }
            ClientPacket::PubAck(ack) => made(&mut self.deliveries, terms).in_flight.on_puback(ack, requests),
            ClientPacket::PubRec(ack) => {
                made(&mut self.deliveries, terms).in_flight.on_pubrec(ack, terms.is_durable, requests);
            }
            ClientPacket::PubComp(ack) => {
                made(&mut self.deliveries, terms).in_flight.on_pubcomp(
                    ack.packet_id,
                    terms.is_durable,
                    requests,
                );
            }
            ClientPacket::Subscribe(packet_id, all) => {
                self.uses_no_local |= all.iter().any(|it| it.subscription.no_local);
                self.subscribing.get_or_insert_default().subscribe(packet_id, all, requests);
            }
            ClientPacket::Unsubscribe(packet_id, filters) => {
                self.subscribing.get_or_insert_default().unsubscribe(packet_id, filters, requests);
            }
            ClientPacket::PingReq => requests.echo(Purpose::Ping),
            ClientPacket::Disconnect { reason, expiry_seconds } => {
                if terms.asked_expiry_seconds == 0 && expiry_seconds.is_some_and(|seconds| seconds > 0) {
                    return Err(Fault::protocol(
                        "DISCONNECT cannot give an expiry to a session that has none",
                    ));
                }
                let expiry_seconds = expiry_seconds.map(|seconds| settings.session_expiry(seconds));
                let keeps_will = reason != Reason::SUCCESS;
                requests.send_mqtt(Purpose::None, MqttRequest::Disconnect { expiry_seconds, keeps_will });
                requests.send_to_connection(Purpose::None, ConnectionRequest::Close);
            }
        }
        Ok(())
    }

    /// After the packets of a read. Only an event lets the connection write, so this asks for one if it needs to.
    #[inline]
    pub fn end_read(&mut self) {
        if self.deliveries.as_ref().is_some_and(|it| it.can_resume(&self.terms)) {
            self.requests.echo(Purpose::Resume);
        }
    }

    #[inline]
    pub fn source_of(&self, consumer_tag: &Name) -> Source {
        self.subscriptions.source_of(consumer_tag)
    }

    #[inline]
    pub fn on_delivery(&mut self, delivery: &Delivery, source: Source, output: &mut Output<'_>) {
        let Self { terms, requests, subscriptions, subscribing, deliveries, .. } = self;
        subscribing.iter_mut().for_each(|subscribing| subscribing.resume_retained(requests));
        made(deliveries, terms).on_delivery((delivery, source), (subscriptions, terms), requests, output);
    }

    #[inline]
    pub fn on_confirm(
        &mut self,
        last: u64,
        outcome: PublishOutcome,
        writer: &mut Writer<'_>,
    ) -> Result<(), Fault> {
        self.publishes.get_or_insert_default().on_confirm(last, outcome, writer)
    }

    pub fn on_reply(
        &mut self,
        purpose: Purpose,
        reply: Result<&Reply, &Error>,
        settings: &Settings,
        output: &mut Output<'_>,
    ) -> Result<(), Fault> {
        let writer = &mut output.writer;
        match (purpose, reply) {
            (Purpose::Filter | Purpose::SendRetained, _) => {
                let unauthorized = self.on_subscribing_reply(purpose, reply, writer);
                return unauthorized.filter(|_| settings.disconnect_on_unauthorized).map_or(Ok(()), Err);
            }
            (Purpose::Publish, Err(error)) => self.publishes.get_or_insert_default().on_refused(error),
            (Purpose::Ping, _) => writer.pingresp(),
            (Purpose::Duplicate(id), _) => {
                self.publishes.get_or_insert_default().answer_duplicate(id, writer)
            }
            (Purpose::PubRel(id, reason), _) => writer.ack(kind::PUBREL, id, reason, ""),
            (Purpose::PubComp(id, reason), _) => writer.ack(kind::PUBCOMP, id, reason, ""),
            (Purpose::Sent | Purpose::Completed(_) | Purpose::Resume, _) => {
                let deliveries = made(&mut self.deliveries, &self.terms);
                match purpose {
                    Purpose::Sent => deliveries.on_journalled(),
                    Purpose::Completed(id) => deliveries.in_flight.free(id),
                    _ => {}
                }
                deliveries.resume(&self.terms, &mut self.requests, output);
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the CONNACK, and takes up what earlier connections have left unfinished.
    pub fn on_connected(
        &mut self,
        reply: &MqttReply,
        settings: &Settings,
        writer: &mut Writer<'_>,
    ) -> Result<(), Fault> {
        let MqttReply::Connected { client_id, is_session_present, subscriptions, packets } = reply else {
            return Ok(());
        };
        let assigned_id = self.terms.client_id.is_empty().then_some(&**client_id);
        if !writer.connack(*is_session_present, &connack_properties(settings, &self.terms, assigned_id)) {
            return Err(Fault::new(
                Reason::PACKET_TOO_LARGE,
                "the client's Maximum Packet Size is too small for CONNACK",
            ));
        }
        self.terms.client_id = client_id.clone();
        self.uses_no_local |= subscriptions.iter().any(|it| it.no_local);
        self.subscriptions = Subscriptions::of(subscriptions);
        for &(id, packet) in packets {
            match packet {
                Packet::Received => self.publishes.get_or_insert_default().restore_received(id),
                Packet::Sent(message) => {
                    made(&mut self.deliveries, &self.terms).in_flight.restore_sent(id, message)
                }
                Packet::Released => {
                    made(&mut self.deliveries, &self.terms).in_flight.restore_released(id);
                    writer.ack(kind::PUBREL, id, Reason::SUCCESS, "");
                }
                Packet::Forgotten | Packet::Completed => {}
            }
        }
        Ok(())
    }

    fn on_subscribing_reply(
        &mut self,
        purpose: Purpose,
        reply: Result<&Reply, &Error>,
        writer: &mut Writer<'_>,
    ) -> Option<Fault> {
        let (subscribing, requests) = (self.subscribing.as_mut()?, &mut self.requests);
        let fault = if purpose == Purpose::Filter {
            let existed = reply.map(|reply| matches!(reply, Reply::Count(1..)));
            subscribing.on_reply(existed, &mut self.subscriptions, requests, writer)
        } else {
            let reply = if let Ok(Reply::Mqtt(reply)) = reply { Some(&**reply) } else { None };
            subscribing.on_retained_sent(reply, requests);
            None
        };
        self.subscribing.take_if(|it| it.is_idle());
        fault
    }

    pub fn held_bytes(&self) -> usize {
        self.subscriptions.held_bytes()
            + self.subscribing.as_ref().map_or(0, |it| it.held_bytes())
            + self.publishes.as_ref().map_or(0, |it| it.held_bytes())
            + self.deliveries.as_ref().map_or(0, |it| it.held_bytes())
    }
}

#[inline]
fn made<'a>(deliveries: &'a mut Option<Box<Deliveries>>, terms: &Terms) -> &'a mut Deliveries {
    deliveries.get_or_insert_with(|| Deliveries::new(terms).into())
}

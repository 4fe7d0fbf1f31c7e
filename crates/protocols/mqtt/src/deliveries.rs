//! From the engine's deliveries to PUBLISH packets.
//!
//! A delivery is usually written at once. It waits while its packet id is not durable, or the client has no room for
//! it, and then so do all behind it that need settling.

use std::collections::VecDeque;

use leveret_convert::mqtt::properties::{self as property, Value};
use leveret_convert::mqtt::{Outgoing, is_topic_name};
use leveret_model::{Delivery, Disposition, Packet, RETAINED_FOR, Time};

use crate::aliases::BrokerAliases;
use crate::handshake::Terms;
use crate::in_flight::InFlight;
use crate::packet::{PublishHeader, Writer};
use crate::requests::{Purpose, Requests};
use crate::subscriptions::{Options, Source, Subscriptions};

/// What the deliveries of one list of events share.
pub(crate) struct Output<'a> {
    pub writer: Writer<'a>,
    pub now: Time,
    /// A buffer for one packet's properties.
    pub properties: Vec<u8>,
}

#[derive(Debug)]
struct Waiting {
    delivery: Delivery,
    options: Options,
    /// Before it has room, only that of an earlier connection.
    packet_id: Option<u16>,
    /// Its `Packet::Sent` has been asked for.
    awaits_journal: bool,
}

impl Waiting {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.delivery.bytes()
    }
}

#[derive(Debug)]
pub(crate) struct Deliveries {
    pub in_flight: InFlight,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    /// How many of the first that wait have room, and a packet id if they need one.
    admitted: usize,
    /// The replies to `Packet::Sent` whose deliveries are not written yet.
    journalled: usize,
    aliases: Option<Box<BrokerAliases>>,
}

impl Deliveries {
    pub fn new(terms: &Terms) -> Self {
        Self {
            in_flight: InFlight::default(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            admitted: 0,
            journalled: 0,
            aliases: (terms.alias_maximum > 0).then(|| BrokerAliases::new(terms.alias_maximum).into()),
        }
    }

    #[inline]
    pub fn on_delivery(
        &mut self,
        (delivery, source): (&Delivery, Source),
        (subscriptions, terms): (&Subscriptions, &Terms),
        requests: &mut Requests,
        output: &mut Output<'_>,
    ) {
        let message = Outgoing::of(delivery);
        let mut options = subscriptions.options_for(&message, source, &terms.client_id);
        let earlier_id = matches!(source, Source::Qos1)
            .then(|| self.in_flight.take_earlier_id(delivery.message_id))
            .flatten();
        if earlier_id.is_some() {
            // Its exchange of packets has begun, and is finished whatever has become of its subscription.
            options.get_or_insert_with(|| Options { topic: message.topic(), ..Options::default() }).qos = 2;
        }
        // With QoS 0 a message comes at most once. A shared one that another member has not acked is new to this one.
        let is_handed_on = matches!(source, Source::Shared(_)) && message.qos() > 0;
        let options = options.filter(|it| it.qos > 0 || !delivery.redelivered || is_handed_on);
        if !subscriptions.needs_settling(source) {
            if let Some(options) = options.filter(|it| is_topic_name(&it.topic)) {
                self.write((delivery, &message, &options), 0, terms, output);
            }
            return;
        }
        self.in_flight.unsettled.push(delivery.tag);
        match options {
            None => self.in_flight.unsettled.settle(delivery.tag, Disposition::Accepted, requests),
            Some(options) if !is_topic_name(&options.topic) => {
                self.in_flight.unsettled.settle(delivery.tag, unsendable(&message), requests);
            }
            Some(options) if self.can_send_at_once(options.qos, terms) => {
                let id = (options.qos > 0).then(|| self.in_flight.reserve(delivery.message_id, earlier_id));
                self.send((delivery, &message, &options), id, terms, requests, output);
            }
            Some(options) => {
                let waiting = Waiting {
                    delivery: delivery.clone(),
                    options,
                    packet_id: earlier_id,
                    awaits_journal: false,
                };
                self.waiting_bytes += waiting.bytes();
                self.waiting.push_back(waiting);
                self.resume(terms, requests, output);
            }
        }
    }

    #[inline]
    fn can_send_at_once(&self, qos: u8, terms: &Terms) -> bool {
        self.waiting.is_empty()
            && (qos == 0 || self.in_flight.has_room(terms.window))
            && !(qos == 2 && terms.is_durable)
    }

    /// Whether a delivery waits for room that there is now.
    #[inline]
    pub fn can_resume(&self, terms: &Terms) -> bool {
        let next = self.waiting.get(self.admitted);
        next.is_some_and(|next| next.options.qos == 0 || self.in_flight.has_room(terms.window))
    }

    /// A `Packet::Sent` is durable.
    pub fn on_journalled(&mut self) {
        self.journalled += 1;
    }

    /// Takes the deliveries that wait as far as they can go.
    pub fn resume(&mut self, terms: &Terms, requests: &mut Requests, output: &mut Output<'_>) {
        loop {
            if self.can_resume(terms) {
                self.admit_next(terms, requests);
            } else if let Some(next) = self
                .waiting
                .pop_front_if(|it| self.admitted > 0 && (!it.awaits_journal || self.journalled > 0))
            {
                self.admitted -= 1;
                self.journalled -= usize::from(next.awaits_journal);
                self.waiting_bytes -= next.bytes();
                let Waiting { delivery, options, packet_id, .. } = &next;
                self.send((delivery, &Outgoing::of(delivery), options), *packet_id, terms, requests, output);
            } else {
                break;
            }
        }
        if self.waiting.is_empty() {
            self.waiting.shrink_to_fit();
        }
    }

    fn admit_next(&mut self, terms: &Terms, requests: &mut Requests) {
        let next = &mut self.waiting[self.admitted];
        self.admitted += 1;
        if next.options.qos > 0 {
            let (message_id, earlier_id) = (next.delivery.message_id, next.packet_id);
            let id = *next.packet_id.insert(self.in_flight.reserve(message_id, earlier_id));
            next.awaits_journal = next.options.qos == 2 && terms.is_durable && earlier_id.is_none();
            if next.awaits_journal {
                requests.set_packet(Purpose::Sent, id, Packet::Sent(message_id), None);
            }
        }
    }

    /// For a delivery that needs settling. One that is too large for the client leaves its queue as undeliverable.
    #[inline]
    fn send(
        &mut self,
        (delivery, message, options): (&Delivery, &Outgoing<'_>, &Options),
        packet_id: Option<u16>,
        terms: &Terms,
        requests: &mut Requests,
        output: &mut Output<'_>,
    ) {
        let (is_written, tag) =
            (self.write((delivery, message, options), packet_id.unwrap_or(0), terms, output), delivery.tag);
        match (packet_id, is_written) {
            (Some(id), true) => self.in_flight.on_written(id, options.qos, tag),
            (Some(id), false) => self.in_flight.abandon(
                id,
                (tag, unsendable(message)),
                options.qos == 2 && terms.is_durable,
                requests,
            ),
            (None, true) => self.in_flight.unsettled.settle(tag, Disposition::Accepted, requests),
            (None, false) => self.in_flight.unsettled.settle(tag, unsendable(message), requests),
        }
    }

    /// Returns whether the client could take it.
    #[inline]
    fn write(
        &mut self,
        (delivery, message, options): (&Delivery, &Outgoing<'_>, &Options),
        packet_id: u16,
        terms: &Terms,
        Output { writer, now, properties }: &mut Output<'_>,
    ) -> bool {
        properties.clear();
        if writer.peer.is_v5() {
            message.write_properties(&terms.exchange, *now, properties);
            for &id in &options.subscription_ids {
                property::put(properties, property::SUBSCRIPTION_ID, Value::Number(id));
            }
        }
        let Options { ref topic, qos, retain, .. } = *options;
        let is_duplicate = delivery.redelivered && qos > 0;
        let header = PublishHeader { topic, qos, retain, is_duplicate, packet_id, properties: &[] };
        let plain_bytes = properties.len();
        if let Some(aliases) = &mut self.aliases
            && let known = aliases.get(topic)
            && let Some(alias) = known.or_else(|| aliases.next())
        {
            property::put(properties, property::TOPIC_ALIAS, Value::Number(alias.into()));
            let topic = if known.is_some() { &[][..] } else { topic };
            if writer.publish(&PublishHeader { topic, properties, ..header }, &message.envelope) {
                if known.is_none() {
                    aliases.set(topic, alias);
                }
                return true;
            }
        }
        writer.publish(&PublishHeader { properties: &properties[..plain_bytes], ..header }, &message.envelope)
    }

    pub fn held_bytes(&self) -> usize {
        self.waiting_bytes
            + self.in_flight.held_bytes()
            + self.aliases.as_ref().map_or(0, |it| it.held_bytes())
    }
}

/// The copy of a retained message is not lost, and each new subscription would bring another.
#[cold]
fn unsendable(message: &Outgoing<'_>) -> Disposition {
    let is_retained_copy = message.envelope.annotations.get(RETAINED_FOR).is_some();
    if is_retained_copy { Disposition::Accepted } else { Disposition::Undeliverable }
}

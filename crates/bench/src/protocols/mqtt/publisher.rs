//! Publishes, and reads PUBACKs. Packet ids count up with the messages' numbers, and wrap around.

use std::ops::Range;

use anyhow::Result;

use super::connection::Lifetime;
use super::packets::{PUBLISH, Packet, Version, write_header, write_properties, write_string};
use super::{Connection, qos, topic};
use crate::checker::Confirmations;
use crate::client::Transport;
use crate::message::{Envelope, Messages, Stamp};
use crate::plan::{Confirms, Plan};
use crate::protocols::{Publisher, unwrap_number};
use crate::session::Session;

/// Zero is not an id.
const PACKET_IDS: u64 = u16::MAX as u64;

/// A PUBLISH up to its payload, with room for a packet id at QoS 1.
pub fn envelope(session: &Session, plan: &Plan, queue: usize) -> Envelope {
    let (mut fields, mut packet) = (Vec::new(), Vec::new());
    write_string(&mut fields, topic(session, queue).as_bytes());
    if qos(plan) == 1 {
        fields.extend([0; 2]);
    }
    write_properties(&mut fields, session.mqtt_version, &[]);
    write_header(&mut packet, PUBLISH | qos(plan) << 1, fields.len() + plan.size);
    Envelope::new([packet, fields].concat())
}

pub struct MqttPublisher {
    connection: Connection,
    producer: u32,
    /// At QoS 1, how far before the end of the envelope the packet id starts.
    id_from_end: Option<usize>,
    /// The most unconfirmed messages that the broker allows.
    window: u64,
    sent: u64,
    confirmed: u64,
}

impl MqttPublisher {
    pub fn connect(session: &Session, plan: &Plan, producer: u32) -> Result<Self> {
        let client_id = session.part("producer").queue(producer as usize);
        let connection = Connection::open(session, &client_id, Lifetime::Connection)?;
        let window = connection.decoder.receive_maximum.map_or(PACKET_IDS, u64::from);
        if producer == 0 && matches!(plan.confirms, Confirms::Window(wanted) if wanted > window) {
            eprintln!("The broker allows only {window} unconfirmed messages, so that is the window.");
        }
        let id_from_end = (qos(plan) == 1).then_some(2 + usize::from(session.mqtt_version == Version::V5));
        Ok(Self { connection, producer, id_from_end, window, sent: 0, confirmed: 0 })
    }
}

impl Publisher for MqttPublisher {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64> {
        let out = &mut self.connection.transport.out;
        self.sent = self.id_from_end.map_or(numbers.end, |_| numbers.end.min(self.confirmed + self.window));
        for number in numbers.start..self.sent {
            let stamp = Stamp { producer: self.producer, number };
            messages.write_envelope(out, stamp);
            if let Some(at) = self.id_from_end.map(|distance| out.len() - distance) {
                out[at..][..2].copy_from_slice(&((number % PACKET_IDS + 1) as u16).to_be_bytes());
            }
            messages.bodies.write(out, stamp);
        }
        Ok(self.sent)
    }

    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()> {
        while let Some(packet) = self.connection.next_event()? {
            let Packet::PubAck { id: id @ 1.. } = packet else { return Err(packet.unexpected()) };
            confirmations.confirm(unwrap_number(u64::from(id) - 1, PACKET_IDS, self.sent))?;
            self.confirmed += 1;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

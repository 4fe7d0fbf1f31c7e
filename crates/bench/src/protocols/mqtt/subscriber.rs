//! One consuming connection, with a subscription to each of its topics. Every delivery at QoS 1 has its own PUBACK.

use anyhow::{Result, ensure};

use super::connection::Lifetime;
use super::packets::{
    PUBACK, Packet, Reason, SUBSCRIBE, Version, write_packet, write_properties, write_string,
};
use super::{Connection, client_id, qos, topic};
use crate::checker::{Deliveries, Fault, Unacked};
use crate::client::Transport;
use crate::plan::Plan;
use crate::protocols::Subscriber;
use crate::session::Session;

pub struct MqttSubscriber {
    pub connection: Connection,
    /// Sorted, each with the number of its subscription.
    topics: Vec<(Vec<u8>, usize)>,
    qos: u8,
    unacked: Unacked,
}

impl MqttSubscriber {
    fn connect(session: &Session, plan: &Plan, index: usize) -> Result<Self> {
        let lifetime = if plan.persistent { Lifetime::Durable } else { Lifetime::Connection };
        // Version 3.1.1 has no way to ask for a prefetch.
        let prefetch = if session.mqtt_version == Version::V5 { plan.prefetch } else { 0 };
        let mut topics: Vec<_> = plan
            .subscriptions_of(index)
            .map(|(number, queue)| (topic(session, queue).into(), number))
            .collect();
        topics.sort();
        Ok(Self {
            connection: Connection::request(session, &client_id(session, index), lifetime, prefetch)?,
            topics,
            qos: qos(plan),
            unacked: Unacked::new(plan.acks, prefetch.into()),
        })
    }

    /// Sends its login and its subscriptions, and waits for neither.
    pub fn request(session: &Session, plan: &Plan, index: usize) -> Result<Self> {
        let (mut subscriber, packet_id) = (Self::connect(session, plan, index)?, [0, 1]);
        let mut fields = packet_id.to_vec();
        write_properties(&mut fields, session.mqtt_version, &[]);
        for (topic, _) in &subscriber.topics {
            write_string(&mut fields, topic);
            fields.push(subscriber.qos);
        }
        write_packet(&mut subscriber.transport().out, SUBSCRIBE, &fields);
        subscriber.transport().flush()?;
        Ok(subscriber)
    }

    pub fn await_subscriptions(&mut self, session: &Session) -> Result<()> {
        self.connection.await_login(session)?;
        self.connection.wait(|packet| {
            let Packet::SubAck { codes } = packet else { return Err(packet.unexpected()) };
            codes.iter().try_for_each(|&code| {
                ensure!(code < 0x80, "the broker refused a subscription with {}", Reason(code));
                ensure!(code == self.qos, "the broker granted QoS {code} in place of {}", self.qos);
                Ok(())
            })
        })
    }

    /// Takes up a durable session. Its backlog follows the login at once, so the login then waits for the first flush.
    pub fn resume(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let mut subscriber = Self::connect(session, plan, index)?;
        ensure!(has_backlog || subscriber.connection.await_login(session)?, lost_session());
        Ok(subscriber)
    }
}

impl Subscriber for MqttSubscriber {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()> {
        while let Some(packet) = self.connection.next_event()? {
            let (topic, id, payload) = match packet {
                Packet::Publish { topic, id, payload } => (topic, id, payload),
                Packet::ConnAck { has_session: true } => continue,
                Packet::ConnAck { has_session: false } => return Err(lost_session().into()),
                other => return Err(other.unexpected()),
            };
            let found = self.topics.binary_search_by(|(known, _)| known[..].cmp(topic));
            deliveries.accept(found.map_or(usize::MAX, |at| self.topics[at].1), payload)?;
            ensure!(
                u8::from(id.is_some()) == self.qos,
                Fault("a delivery has another QoS than was granted".into())
            );
            self.unacked.add();
            if let Some([high, low]) = id.map(u16::to_be_bytes) {
                self.connection.transport.out.extend_from_slice(&[PUBACK, 2, high, low]);
            }
        }
        self.unacked.take();
        Ok(self.unacked.check_prefetch()?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

fn lost_session() -> Fault {
    Fault("lost: the broker has no session of a consumer".into())
}

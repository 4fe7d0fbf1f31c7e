//! Clients that use what MQTT and AMQP 1.0 keep in the engine. Each sends messages to itself, and must get each once,
//! in order.

use std::collections::VecDeque;

use bytes::BytesMut;
use leveret_model::{
    Arguments, DeliveryTag, Disposition, Grant, MqttConnect, MqttRequest, Packet, Publish, QueueDeclaration,
    QueueRef, SessionRequest, StoredPublish, Subscription, TopicSubscription, Transaction, Will,
};

use crate::client::{Connection, Heard, body, key_of};
use crate::promises::Key;

const MAX_UNANSWERED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkRole {
    /// Has an MQTT session. Its will goes to its own topic, so it would notice if a new leader published that.
    Device,
    /// Grants and drains credit, and publishes and acks in whole transactions.
    Receiver,
}

#[derive(Default)]
pub struct LinkClient {
    published: u64,
    unanswered: VecDeque<Key>,
    held: Vec<DeliveryTag>,
    limit: u64,
    used: u64,
    is_draining: bool,
}

fn own_name(connection: u64) -> String {
    format!("link-{connection}")
}

fn message(exchange: &str, key: Key) -> StoredPublish {
    let (name, body) = (own_name(key.0), body(key));
    StoredPublish::new(
        &Publish::new(exchange.as_bytes(), name.as_bytes(), &[0, 0], &body),
        &mut BytesMut::new(),
    )
}

fn mqtt(request: MqttRequest) -> SessionRequest {
    SessionRequest::Mqtt(request.into())
}

impl LinkClient {
    pub fn set_up(role: LinkRole, connection: u64) -> Vec<SessionRequest> {
        let name: leveret_model::Name = own_name(connection).as_str().into();
        if role == LinkRole::Device {
            let will = Will {
                message: message("amq.topic", (connection, 0)).message,
                retained_topic: None,
                delay_seconds: 0,
            };
            let connect = MqttConnect {
                client_id: name.clone(),
                clean_start: true,
                expiry_seconds: 0,
                will: Some(will.into()),
            };
            let subscription = TopicSubscription { filter: name, qos: 2, ..Default::default() };
            return vec![mqtt(MqttRequest::Connect(connect)), mqtt(MqttRequest::Subscribe(subscription))];
        }
        let declaration = QueueDeclaration { name: name.clone(), exclusive: true, ..Default::default() };
        let (queue, tag, arguments) = (QueueRef::LastDeclared, Some(name), Arguments::default());
        let subscription =
            Subscription { queue, tag, no_ack: false, exclusive: false, arguments, has_grants: true };
        vec![SessionRequest::DeclareQueue(declaration.into()), SessionRequest::Subscribe(subscription.into())]
    }

    pub fn is_done(&self) -> bool {
        self.unanswered.is_empty() && self.held.is_empty() && !self.is_draining
    }

    /// The requests that it makes now.
    pub fn act(&mut self, role: LinkRole, connection: &Connection, is_ending: bool) -> Vec<SessionRequest> {
        let name = own_name(connection.number);
        let key =
            (!is_ending && self.unanswered.len() < MAX_UNANSWERED && fastrand::u8(..20) == 0).then(|| {
                self.published += 1;
                (connection.number, self.published)
            });
        self.unanswered.extend(key);
        if role == LinkRole::Device {
            let publish = key.map(|key| MqttRequest::Publish {
                publish: message("amq.topic", key),
                retained_topic: Some("device".into()),
                packet_id: Some(key.1 as u16),
            });
            let release = |tag: DeliveryTag| MqttRequest::SetPacket {
                packet_id: tag.0 as u16,
                packet: Packet::Released,
                settled: Some(tag),
            };
            return publish.into_iter().chain(self.held.drain(..).map(release)).map(mqtt).collect();
        }
        let mut requests = Vec::new();
        if key.is_some() || (is_ending && !self.held.is_empty()) {
            let settlements =
                self.held.drain(..).map(|tag| (crate::client::SESSION, tag, Disposition::Accepted)).collect();
            let publishes = key.map(|key| message("", key)).into_iter().collect();
            requests.push(SessionRequest::CommitWhole(
                Transaction { publishes, settlements, ..Default::default() }.into(),
            ));
        }
        if self.used == self.limit
            && !self.is_draining
            && !self.unanswered.is_empty()
            && fastrand::u8(..20) == 0
        {
            (self.limit, self.is_draining) = (self.limit + fastrand::u64(1..5), fastrand::bool());
            requests.push(SessionRequest::Grant(
                name.as_str().into(),
                Grant { limit: self.limit, drains: self.is_draining },
            ));
        }
        requests
    }

    pub fn hear(&mut self, role: LinkRole, heard: Heard) {
        match heard {
            Heard::Delivery(delivery) => {
                let key = key_of(delivery.message.envelope().body);
                assert_eq!(
                    self.unanswered.pop_front(),
                    Some(key),
                    "a message is lost or doubled, or a will is early"
                );
                self.held.push(delivery.tag);
                self.used += 1;
                assert!(role == LinkRole::Device || self.used <= self.limit, "a delivery has no credit");
            }
            Heard::Drained(used) => {
                assert!(
                    std::mem::take(&mut self.is_draining) && used == self.limit,
                    "a drain is doubled or miscounted"
                );
                self.used = used;
            }
            _ => {}
        }
    }
}

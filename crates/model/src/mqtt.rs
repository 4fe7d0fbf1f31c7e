//! What an MQTT client asks of the engine beside publishing and settling: its session, which can outlast its
//! connection, and retained messages. Field numbers never change.
//!
//! A subscription is a binding to one of the session's queues. The engine declares those and consumes from them, so
//! their messages come as `Event::Deliver`, under these consumer tags:
//!
//! | Tag | Has the messages for | Settling |
//! |---|---|---|
//! | [`QOS0_CONSUMER`] | The subscriptions with QoS 0 | None |
//! | [`QOS1_CONSUMER`] | Those with QoS 1 or 2 | Each delivery needs it, whatever its message's QoS |
//! | A shared subscription's whole filter | That subscription | As for its QoS |

use minicbor::{Decode, Encode};

use crate::ids::{DeliveryTag, MessageId};
use crate::message::Message;
use crate::name::Name;
use crate::publish::StoredPublish;

pub const QOS0_CONSUMER: &str = "qos0";
pub const QOS1_CONSUMER: &str = "qos1";
/// The annotation of a retained message's copy, with the filter of the new subscription that it is for.
pub const RETAINED_FOR: &str = "retained";

const SHARE_PREFIX: &[u8] = b"$share/";

/// All but `Connect` fail unless that has come before them in their session.
#[derive(Clone, Debug, Encode, Decode)]
pub enum MqttRequest {
    /// The reply is `MqttReply::Connected`, and deliveries follow it. An earlier connection with the client id is closed
    /// with `ErrorKind::Locked`.
    #[n(0)]
    Connect(#[n(0)] MqttConnect),
    /// Replaces the subscription with the same filter. The reply is `Reply::Count`, with 1 if there was one.
    #[n(1)]
    Subscribe(#[n(0)] TopicSubscription),
    /// The reply is `Reply::Count`, with 1 if there was a subscription with this filter.
    #[n(2)]
    Unsubscribe(#[n(0)] Name),
    /// Puts copies of some of the retained messages that match a subscription into its queue, beginning after a topic.
    /// The reply is `MqttReply::RetainedSent` or `RetainedDeferred`.
    #[n(3)]
    SendRetained {
        #[n(0)]
        filter: Name,
        #[n(1)]
        after: Option<Name>,
    },
    /// Counts as a publish, and is answered as one, once all of it is durable. The rest is done in the same entry of the
    /// journal. A refused publish notes no packet, and a duplicate is not retained.
    #[n(4)]
    Publish {
        #[n(0)]
        publish: StoredPublish,
        /// It becomes this topic's retained message. An empty body deletes that instead.
        #[n(1)]
        retained_topic: Option<Name>,
        /// Noted as `Packet::Received`.
        #[n(2)]
        packet_id: Option<u16>,
    },
    /// Notes how far a QoS 2 packet has got, and accepts the delivery `settled` in the same entry. The reply is
    /// `Reply::Done`, once that is durable.
    #[n(5)]
    SetPacket {
        #[n(0)]
        packet_id: u16,
        #[n(1)]
        packet: Packet,
        #[n(2)]
        settled: Option<DeliveryTag>,
    },
    /// Says what is to happen when the connection ends.
    #[n(6)]
    Disconnect {
        /// Replaces the one from `Connect`.
        #[n(0)]
        expiry_seconds: Option<u32>,
        #[n(1)]
        keeps_will: bool,
    },
}

impl MqttRequest {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let length = |name: &Option<Name>| name.as_ref().map_or(0, |name| name.len());
        size_of::<Self>()
            + match self {
                Self::Connect(connect) => {
                    connect.client_id.len() + connect.will.as_deref().map_or(0, Will::bytes)
                }
                Self::Subscribe(TopicSubscription { filter, .. }) | Self::Unsubscribe(filter) => filter.len(),
                Self::SendRetained { filter, after } => filter.len() + length(after),
                Self::Publish { publish, retained_topic, .. } => {
                    publish.message.encoded_len() + length(retained_topic)
                }
                Self::SetPacket { .. } | Self::Disconnect { .. } => 0,
            }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct MqttConnect {
    /// If it is empty, the engine generates one.
    #[n(0)]
    pub client_id: Name,
    #[n(1)]
    pub clean_start: bool,
    /// For how long the session outlasts its connection. `u32::MAX` is for ever.
    #[n(2)]
    pub expiry_seconds: u32,
    #[n(3)]
    pub will: Option<Box<Will>>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Will {
    #[n(0)]
    pub message: Message,
    #[n(1)]
    pub retained_topic: Option<Name>,
    #[n(2)]
    pub delay_seconds: u32,
}

impl Will {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.message.encoded_len() + self.retained_topic.as_ref().map_or(0, |it| it.len())
    }
}

/// The engine acts on the filter and the QoS, and keeps the rest for the protocol.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct TopicSubscription {
    /// A valid one, as the client has sent it.
    #[n(0)]
    pub filter: Name,
    #[n(1)]
    pub qos: u8,
    #[n(2)]
    pub no_local: bool,
    #[n(3)]
    pub retain_as_published: bool,
    #[n(4)]
    pub id: Option<u32>,
}

/// The steps of QoS 2 that a session remembers. The client's packet ids and the broker's are apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Packet {
    /// The client's PUBLISH has been taken, so another with its id is a duplicate.
    #[n(0)]
    Received,
    /// The client's PUBREL has freed the id.
    #[n(1)]
    Forgotten,
    /// This message is sent under the id, now and after any reconnection.
    #[n(2)]
    Sent(#[n(0)] MessageId),
    /// The client has the message, and is to be sent PUBREL.
    #[n(3)]
    Released,
    /// The client's PUBCOMP has freed the id.
    #[n(4)]
    Completed,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum MqttReply {
    #[n(0)]
    Connected {
        #[n(0)]
        client_id: Name,
        #[n(1)]
        is_session_present: bool,
        #[n(2)]
        subscriptions: Vec<TopicSubscription>,
        /// Each is `Received`, `Sent` or `Released`. A sent message that has left its queue meanwhile is `Released`.
        #[n(3)]
        packets: Vec<(u16, Packet)>,
    },
    /// With a topic, there may be more after it.
    #[n(1)]
    RetainedSent(#[n(0)] Option<Name>),
    /// The queue has messages to deliver first. Ask again after a delivery.
    #[n(2)]
    RetainedDeferred,
}

impl MqttReply {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Connected { client_id, subscriptions, packets, .. } => {
                    let filters = subscriptions.iter().map(|it| size_of_val(it) + it.filter.len());
                    client_id.len() + filters.sum::<usize>() + size_of_val(&packets[..])
                }
                Self::RetainedDeferred => 0,
                Self::RetainedSent(topic) => topic.as_ref().map_or(0, |topic| topic.len()),
            }
    }
}

/// The group and the filter of `$share/GROUP/FILTER`.
pub fn split_shared_filter(filter: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = filter.strip_prefix(SHARE_PREFIX)?;
    let slash = rest.iter().position(|&byte| byte == b'/')?;
    Some((&rest[..slash], &rest[slash + 1..]))
}

/// A topic or a filter as RabbitMQ routes and permits it: `/` becomes `.`, and `+` becomes `*`.
pub fn topic_routing_key(topic: &[u8]) -> Vec<u8> {
    let convert = |&byte| match byte {
        b'/' => b'.',
        b'+' => b'*',
        other => other,
    };
    topic.iter().map(convert).collect()
}

/// As `topic_routing_key`, but a `.` becomes `/`, so that each level stays one word. Subscriptions are bound by this
/// key, and a topic with dots has it among its [further keys](crate::MORE_KEYS).
pub fn topic_binding_key(topic: &[u8]) -> Vec<u8> {
    let mut key = topic_routing_key(topic);
    key.iter_mut().zip(topic).filter(|(_, given)| **given == b'.').for_each(|(byte, _)| *byte = b'/');
    key
}

/// MQTT's own rule, in which a wildcard at the start passes over topics that begin with `$`.
pub fn topic_matches(filter: &[u8], topic: &[u8]) -> bool {
    if topic.starts_with(b"$") && matches!(filter.first(), Some(b'+' | b'#')) {
        return false;
    }
    let mut levels = topic.split(|&byte| byte == b'/');
    for wanted in filter.split(|&byte| byte == b'/') {
        if wanted == b"#" {
            return true;
        }
        if !levels.next().is_some_and(|level| wanted == b"+" || wanted == level) {
            return false;
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_as_the_standard_says() {
        for (filter, topic, matches) in [
            ("sport/#", "sport", true),
            ("sport/#", "sport/tennis/player", true),
            ("sport/+", "sport", false),
            ("sport/+", "sport/", true),
            ("+/+", "/finance", true),
            ("+", "/finance", false),
            ("#", "$SYS/load", false),
            ("+/load", "$SYS/load", false),
            ("$SYS/#", "$SYS/load", true),
            ("+/c", "a.b/c", true),
            ("a/b/c", "a.b/c", false),
        ] {
            assert_eq!(topic_matches(filter.as_bytes(), topic.as_bytes()), matches, "{filter} {topic}");
        }
    }

    #[test]
    fn a_dot_stays_within_its_level_only_in_the_binding_key() {
        assert_eq!(topic_routing_key(b"v1.0/+/#"), b"v1.0.*.#");
        assert_eq!(topic_binding_key(b"v1.0/+/#"), b"v1/0.*.#");
    }
}

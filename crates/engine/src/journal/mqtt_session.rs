//! An MQTT client's session as the journal and the checkpoints have it. Field numbers never change.

use std::collections::BTreeMap;

use leveret_model::{MessageId, Name, Packet, Time, TopicSubscription, Will};
use minicbor::{Decode, Encode};

/// Upper estimates, with the entries in the tables that list them.
const SESSION_BYTES: usize = 400;
const SUBSCRIPTION_BYTES: usize = 100;
const PACKET_BYTES: usize = 32;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum MqttSessionChange {
    /// It begins the session, if there is none.
    #[n(0)]
    Connected(#[n(0)] Terms),
    #[n(1)]
    ExpirySet(#[n(0)] u32),
    #[n(2)]
    WillCleared,
    #[n(3)]
    Disconnected(#[n(0)] Time),
    #[n(4)]
    Deleted,
    #[n(5)]
    Subscribed(#[n(0)] TopicSubscription),
    #[n(6)]
    Unsubscribed(#[n(0)] Name),
    #[n(7)]
    PacketSet(#[n(0)] u16, #[n(1)] Packet),
}

/// What each connection sets anew.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Terms {
    #[n(0)]
    pub user: Name,
    #[n(1)]
    pub expiry_seconds: u32,
    #[n(2)]
    pub will: Option<Box<Will>>,
    /// The user's rights came from a backend and end with its connection, so the will's check at the start must do.
    #[cbor(n(3), default)]
    pub has_external_rights: bool,
    /// What has let the user in, unless it is one of the broker's own.
    #[n(4)]
    pub backend: Option<Name>,
    /// Its queues may have messages of a subscription that has ended.
    #[cbor(n(5), default)]
    pub has_leftovers: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MqttSession {
    pub terms: Terms,
    pub disconnected_at: Option<Time>,
    /// Sorted by filter. Most sessions have one or two, for which a map would take ten times the memory.
    subscriptions: Vec<TopicSubscription>,
    filter_bytes: usize,
    /// By whether the broker has chosen the id, and the id.
    packets: BTreeMap<(bool, u16), Packet>,
}

impl MqttSession {
    pub fn subscriptions(&self) -> &[TopicSubscription] {
        &self.subscriptions
    }

    pub fn subscription(&self, filter: &[u8]) -> Option<&TopicSubscription> {
        self.search(filter).ok().map(|index| &self.subscriptions[index])
    }

    fn search(&self, filter: &[u8]) -> Result<usize, usize> {
        self.subscriptions.binary_search_by(|subscription| (*subscription.filter).cmp(filter))
    }

    pub fn packets(&self) -> impl ExactSizeIterator<Item = (u16, Packet)> {
        self.packets.iter().map(|(&(_, id), &packet)| (id, packet))
    }

    pub fn sent_messages(&self) -> impl Iterator<Item = (u16, MessageId)> {
        self.packets()
            .filter_map(|(id, packet)| if let Packet::Sent(it) = packet { Some((id, it)) } else { None })
    }

    pub fn expires_at(&self) -> Option<Time> {
        let seconds = Some(self.terms.expiry_seconds).filter(|&seconds| seconds != u32::MAX)?;
        Some(self.disconnected_at?.plus_ms(1000 * u64::from(seconds)))
    }

    /// When its will is to be published, or else when it expires.
    pub fn due_at(&self) -> Option<Time> {
        let delay_ms = self.terms.will.as_ref().map(|will| 1000 * u64::from(will.delay_seconds));
        let will_at = self.disconnected_at.zip(delay_ms).map(|(at, ms)| at.plus_ms(ms));
        will_at.into_iter().chain(self.expires_at()).min()
    }

    /// Roughly the memory that it takes, without its client id.
    pub fn bytes(&self) -> usize {
        SESSION_BYTES
            + self.terms.will.as_deref().map_or(0, Will::bytes)
            + (SUBSCRIPTION_BYTES * self.subscriptions.len() + self.filter_bytes)
            + PACKET_BYTES * self.packets.len()
    }

    /// `Deleted` is for its owner to carry out.
    pub fn apply(&mut self, change: MqttSessionChange) {
        match change {
            MqttSessionChange::Connected(terms) => (self.terms, self.disconnected_at) = (terms, None),
            MqttSessionChange::ExpirySet(seconds) => self.terms.expiry_seconds = seconds,
            MqttSessionChange::WillCleared => self.terms.will = None,
            MqttSessionChange::Disconnected(at) => self.disconnected_at = Some(at),
            MqttSessionChange::Deleted => {}
            MqttSessionChange::Subscribed(new) => match self.search(&new.filter) {
                Ok(index) => self.subscriptions[index] = new,
                Err(index) => {
                    self.filter_bytes += new.filter.len();
                    if self.subscriptions.is_empty() {
                        self.subscriptions.reserve_exact(1);
                    }
                    self.subscriptions.insert(index, new);
                }
            },
            MqttSessionChange::Unsubscribed(filter) => {
                if let Ok(index) = self.search(&filter) {
                    self.filter_bytes -= self.subscriptions.remove(index).filter.len();
                }
            }
            MqttSessionChange::PacketSet(id, packet) => {
                let key = (!matches!(packet, Packet::Received | Packet::Forgotten), id);
                match packet {
                    Packet::Forgotten | Packet::Completed => self.packets.remove(&key),
                    _ => self.packets.insert(key, packet),
                };
            }
        }
    }

    /// The changes that rebuild it.
    pub fn as_changes(&self) -> impl Iterator<Item = MqttSessionChange> {
        let connected = [MqttSessionChange::Connected(self.terms.clone())].into_iter();
        connected
            .chain(self.subscriptions.iter().cloned().map(MqttSessionChange::Subscribed))
            .chain(self.packets().map(|(id, packet)| MqttSessionChange::PacketSet(id, packet)))
            .chain(self.disconnected_at.map(MqttSessionChange::Disconnected))
    }
}

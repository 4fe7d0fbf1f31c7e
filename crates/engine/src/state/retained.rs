//! MQTT's retained messages. They stay in memory, and are a part of each checkpoint, so they have a limit in bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use leveret_model::{Message, Name, Time, VhostId};

use crate::journal::record::Change;

/// An upper estimate for one, beside its topic and its message.
const OVERHEAD_BYTES: usize = 200;

/// A virtual host and a topic.
pub(crate) type Topic = (VhostId, Name);

#[derive(Debug, Default)]
pub(crate) struct Retained {
    messages: BTreeMap<Topic, Message>,
    expiries: BTreeSet<(Time, Topic)>,
    bytes: usize,
}

pub(crate) fn expires_at(message: &Message) -> Option<Time> {
    message.envelope().ttl_ms.map(|ttl_ms| message.arrival().plus_ms(ttl_ms))
}

fn bytes_of(topic: &Topic, message_bytes: usize) -> usize {
    OVERHEAD_BYTES + topic.1.len() + message_bytes
}

impl Retained {
    pub fn contains(&self, topic: &Topic) -> bool {
        self.messages.contains_key(topic)
    }

    /// In the order of their topics, to the end of the virtual host.
    pub fn from(&self, vhost: VhostId, start: Bound<Name>) -> impl Iterator<Item = (&Name, &Message)> {
        let all = self.messages.range((start.map(|topic| (vhost, topic)), Bound::Unbounded));
        all.take_while(move |(topic, _)| topic.0 == vhost).map(|(topic, message)| (&topic.1, message))
    }

    pub fn first_expiry(&self) -> Option<&(Time, Topic)> {
        self.expiries.first()
    }

    pub fn count(&self) -> usize {
        self.messages.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the topic may get a message of this size. One that is no larger than the present one always fits.
    pub fn has_room(&self, topic: &Topic, message_bytes: usize, max_bytes: usize) -> bool {
        let present = self.messages.get(topic).map_or(0, |message| bytes_of(topic, message.encoded_len()));
        self.bytes - present + bytes_of(topic, message_bytes) <= max_bytes.max(self.bytes)
    }

    pub fn set(&mut self, topic: Topic, message: Option<Message>) {
        if let Some(old) = self.messages.remove(&topic) {
            self.bytes -= bytes_of(&topic, old.encoded_len());
            expires_at(&old).map(|at| self.expiries.remove(&(at, topic.clone())));
        }
        if let Some(new) = message {
            self.bytes += bytes_of(&topic, new.encoded_len());
            self.expiries.extend(expires_at(&new).map(|at| (at, topic.clone())));
            self.messages.insert(topic, new);
        }
    }

    pub fn forget_vhost(&mut self, vhost: VhostId) {
        let topics = self.from(vhost, Bound::Included(Name::default())).map(|(topic, _)| topic.clone());
        topics.collect::<Vec<_>>().into_iter().for_each(|topic| self.set((vhost, topic), None));
    }

    /// The changes that rebuild it as it is now. They can be taken outside the engine's lock.
    pub fn as_changes(&self) -> impl Iterator<Item = Change> + Send + use<> {
        let all: Vec<_> =
            self.messages.iter().map(|(topic, message)| (topic.clone(), message.clone())).collect();
        all.into_iter().map(|((vhost, topic), message)| Change::Retained(vhost, topic, Some(message)))
    }
}

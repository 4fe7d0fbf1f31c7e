//! A connection's subscriptions, by their consumer tags.
//!
//! A client may use an id again right after its UNSUBSCRIBE, while deliveries for the old subscription are still on their
//! way. So one that is ending stays until the engine has answered.

use std::collections::{BTreeMap, VecDeque};

use leveret_model::Name;

use crate::error::ErrorFrame;
use crate::message::Template;

/// No two subscriptions of a connection have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubscriptionNumber(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckMode {
    Auto,
    Client,
    ClientIndividual,
}

impl AckMode {
    pub fn of_header(value: Option<&[u8]>) -> Result<Self, ErrorFrame> {
        match value {
            None | Some(b"auto") => Ok(Self::Auto),
            Some(b"client") => Ok(Self::Client),
            Some(b"client-individual") => Ok(Self::ClientIndividual),
            Some(other) => Err(ErrorFrame::bad_value("ack", other, "auto, client or client-individual")),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Source {
    /// With its routing key, from which a durable subscription's queue is named.
    Topic(Name),
    /// With the name of its queue, once the engine has given one.
    TempQueue(Option<Name>),
    Other,
}

#[derive(Debug)]
pub(crate) struct Subscription {
    pub number: SubscriptionNumber,
    pub ack_mode: AckMode,
    pub source: Source,
    pub template: Template,
}

impl Subscription {
    /// Roughly, with its tag and its names.
    fn bytes(&self) -> usize {
        4 * size_of::<Self>() + 2 * self.template.bytes()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    active: BTreeMap<Name, Box<Subscription>>,
    /// The oldest first.
    ending: BTreeMap<Name, VecDeque<Box<Subscription>>>,
    last_number: SubscriptionNumber,
    bytes: usize,
}

impl Subscriptions {
    /// The one that the client's frames mean.
    #[inline]
    pub fn active(&self, tag: &[u8]) -> Option<&Subscription> {
        self.active.get(tag).map(|it| &**it)
    }

    /// The one that the engine's events mean, if the client has ended it.
    #[inline]
    pub fn ending(&self, tag: &[u8]) -> Option<&Subscription> {
        self.ending.get(tag)?.front().map(|it| &**it)
    }

    /// No active one has the tag.
    pub fn add(&mut self, tag: Name, ack_mode: AckMode, source: Source, template: Template) {
        self.last_number.0 += 1;
        let subscription = Subscription { number: self.last_number, ack_mode, source, template };
        self.bytes += subscription.bytes();
        self.active.insert(tag, Box::new(subscription));
    }

    pub fn name_temp_queue(&mut self, tag: &[u8], queue: Name) {
        if let Some(subscription) = self.active.get_mut(tag) {
            subscription.source = Source::TempQueue(Some(queue));
        }
    }

    pub fn begin_to_end(&mut self, tag: &Name) {
        if let Some(subscription) = self.active.remove(tag) {
            self.ending.entry(tag.clone()).or_default().push_back(subscription);
        }
    }

    /// The engine has answered the oldest UNSUBSCRIBE for the tag.
    pub fn remove_ending(&mut self, tag: &[u8]) -> Option<SubscriptionNumber> {
        let ending = self.ending.get_mut(tag)?;
        let subscription = ending.pop_front();
        if ending.is_empty() {
            self.ending.remove(tag);
        }
        subscription.map(|it| self.forget(&it))
    }

    pub fn remove_active(&mut self, tag: &[u8]) -> Option<SubscriptionNumber> {
        self.active.remove(tag).map(|it| self.forget(&it))
    }

    fn forget(&mut self, subscription: &Subscription) -> SubscriptionNumber {
        self.bytes -= subscription.bytes();
        subscription.number
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}

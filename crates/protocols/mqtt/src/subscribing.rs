//! SUBSCRIBE and UNSUBSCRIBE, from their packets to their acks, and the retained messages that follow.
//!
//! The table of subscriptions changes at the engine's reply, so each delivery meets the table that has caused it.

use std::collections::VecDeque;

use leveret_model::{Error, MqttReply, MqttRequest, Name};

use crate::packet::{Fault, Reason, Requested, RetainHandling, Writer, kind};
use crate::requests::{Purpose, Requests};
use crate::subscriptions::Subscriptions;

/// What a filter takes here beside its text.
const FILTER_BYTES: usize = 96;

#[derive(Debug)]
enum Change {
    Subscribe(Requested),
    Unsubscribe(Name),
}

/// The changes that wait for the engine's replies, which come in their order.
#[derive(Debug, Default)]
pub(crate) struct Subscribing {
    /// The last of a packet has the packet's id.
    changes: VecDeque<(Change, Option<u16>)>,
    /// For the first packet that is unanswered: the outcomes so far, and why the first failure has failed.
    reasons: Vec<Reason>,
    complaint: String,
    /// The filters whose retained messages have been asked for, each with the topic after which they begin.
    retained: VecDeque<(Name, Option<Name>)>,
    /// Those for which the queue had no room. They are asked for again, one by one, as its messages come.
    deferred: VecDeque<(Name, Option<Name>)>,
    bytes: usize,
}

impl Subscribing {
    pub fn is_idle(&self) -> bool {
        self.changes.is_empty() && self.retained.is_empty() && self.deferred.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }

    pub fn subscribe(&mut self, packet_id: u16, all: Vec<Requested>, requests: &mut Requests) {
        for requested in &all {
            requests.send_mqtt(Purpose::Filter, MqttRequest::Subscribe(requested.subscription.clone()));
        }
        // After all of them, so that the SUBACK comes first.
        for requested in all.iter().filter(|it| it.retain_handling == RetainHandling::Always) {
            self.send_retained(requested.subscription.filter.clone(), None, requests);
        }
        self.await_replies(packet_id, all.into_iter().map(Change::Subscribe));
    }

    pub fn unsubscribe(&mut self, packet_id: u16, filters: Vec<Name>, requests: &mut Requests) {
        for filter in &filters {
            requests.send_mqtt(Purpose::Filter, MqttRequest::Unsubscribe(filter.clone()));
        }
        self.await_replies(packet_id, filters.into_iter().map(Change::Unsubscribe));
    }

    fn await_replies(&mut self, packet_id: u16, changes: impl ExactSizeIterator<Item = Change>) {
        let count = changes.len();
        for (change, number) in changes.zip(1..) {
            self.bytes += bytes_of(change.filter());
            self.changes.push_back((change, (number == count).then_some(packet_id)));
        }
    }

    fn send_retained(&mut self, filter: Name, after: Option<Name>, requests: &mut Requests) {
        self.bytes += bytes_of(&filter);
        self.retained.push_back((filter.clone(), after.clone()));
        requests.send_mqtt(Purpose::SendRetained, MqttRequest::SendRetained { filter, after });
    }

    pub fn on_retained_sent(&mut self, reply: Option<&MqttReply>, requests: &mut Requests) {
        let Some((filter, after)) = self.retained.pop_front() else { return };
        if matches!(reply, Some(MqttReply::RetainedDeferred)) {
            return self.deferred.push_front((filter, after));
        }
        self.bytes -= bytes_of(&filter);
        match reply {
            Some(MqttReply::RetainedSent(Some(last))) => {
                self.send_retained(filter, Some(last.clone()), requests)
            }
            _ => self.resume_retained(requests),
        }
    }

    pub fn resume_retained(&mut self, requests: &mut Requests) {
        if let Some((filter, after)) = self.deferred.pop_front_if(|_| self.retained.is_empty()) {
            self.bytes -= bytes_of(&filter);
            self.send_retained(filter, after, requests);
        }
    }

    /// `outcome` says whether there was a subscription with the filter. Once a SUBACK has told the client that it lacks
    /// a permission, this gives the fault for that.
    pub fn on_reply(
        &mut self,
        outcome: Result<bool, &Error>,
        subscriptions: &mut Subscriptions,
        requests: &mut Requests,
        writer: &mut Writer<'_>,
    ) -> Option<Fault> {
        let (change, last_of) = self.changes.pop_front()?;
        self.bytes -= bytes_of(change.filter());
        let kind = if matches!(change, Change::Subscribe(_)) { kind::SUBACK } else { kind::UNSUBACK };
        let reason = match (change, outcome) {
            (_, Err(error)) => {
                if self.complaint.is_empty() {
                    self.complaint.clone_from(&error.reason);
                }
                Reason::of_refusal(error)
            }
            (Change::Subscribe(Requested { subscription, retain_handling }), Ok(existed)) => {
                if retain_handling == RetainHandling::IfNew && !existed {
                    self.send_retained(subscription.filter.clone(), None, requests);
                }
                let granted = Reason(subscription.qos);
                subscriptions.insert(subscription);
                granted
            }
            (Change::Unsubscribe(filter), Ok(existed)) => {
                subscriptions.remove(&filter);
                if existed { Reason::SUCCESS } else { Reason::NO_SUBSCRIPTION_EXISTED }
            }
        };
        self.reasons.push(reason);
        let packet_id = last_of?;
        let (reasons, complaint) = (std::mem::take(&mut self.reasons), std::mem::take(&mut self.complaint));
        writer.filter_ack(kind, packet_id, &reasons, &complaint);
        (kind == kind::SUBACK && reasons.contains(&Reason::NOT_AUTHORIZED))
            .then(|| Fault::new(Reason::NOT_AUTHORIZED, complaint))
    }
}

impl Change {
    fn filter(&self) -> &Name {
        match self {
            Self::Subscribe(requested) => &requested.subscription.filter,
            Self::Unsubscribe(filter) => filter,
        }
    }
}

fn bytes_of(filter: &Name) -> usize {
    FILTER_BYTES + filter.len()
}

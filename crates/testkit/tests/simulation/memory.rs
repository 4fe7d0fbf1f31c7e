//! What the clients know, from what they have sent and what they have been told. It holds no rule of the broker.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::lanes::{Lane, Place, Route};
use crate::message::{Message, Number, Sender, number_in};
use crate::mqtt::Devices;
use crate::streams::StreamMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    No,
    /// It was asked for, and no answer came.
    Maybe,
    Yes,
}

/// A publish or a transaction: its messages arrive in all their queues, or none does.
#[derive(Clone, Copy, Debug)]
pub struct Sending(usize);

/// A message in one lane.
#[derive(Clone, Debug)]
pub struct Copy {
    pub lane: Lane,
    /// Whether a client has settled, purged or cancelled it, outside a transaction.
    pub is_gone: Fact,
    /// For each queue of the lane, the turn in which a consumer first got it from there.
    pub heard_in_turn: [Option<u64>; 3],
    /// Whether one has got it from there without the flag `redelivered`.
    pub was_heard_as_new: [bool; 3],
    /// Whether a client has ever settled it, even if that came to nothing.
    pub was_settled: bool,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub message: Message,
    pub sending: Sending,
    /// `None` if it has no known place in any order.
    pub sender: Option<Sender>,
    /// The copy that was acked in the same transaction.
    pub cause: Option<(Number, Lane)>,
    /// Whether another producer may send it again, which would part it from its transaction.
    pub may_be_repeated: bool,
    pub copies: Vec<Copy>,
}

#[derive(Clone)]
pub struct Memory {
    /// By number.
    pub records: Vec<Record>,
    arrivals: Vec<Fact>,
    /// The operator's definitions after each change, from the last that is known to be durable.
    pub definitions: VecDeque<(u64, String)>,
    /// Rises each time that the gate lets outputs pass. Clients hear those of one turn in any order.
    pub turn: u64,
    /// The last turn before the last fault.
    pub turn_at_fault: u64,
    pub streams: StreamMemory,
    pub devices: Devices,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            devices: Devices::default(),
            records: Vec::new(),
            arrivals: Vec::new(),
            definitions: [(0, String::new())].into(),
            turn: 0,
            turn_at_fault: 0,
            streams: StreamMemory::default(),
        }
    }
}

impl Memory {
    pub fn note_fault(&mut self) {
        self.turn_at_fault = self.turn;
    }

    pub fn begin_sending(&mut self, has_arrived: Fact) -> Sending {
        self.arrivals.push(has_arrived);
        Sending(self.arrivals.len() - 1)
    }

    pub fn has_arrived(&self, sending: Sending) -> Fact {
        self.arrivals[sending.0]
    }

    pub fn set_arrived(&mut self, sending: Sending, fact: Fact) {
        self.arrivals[sending.0] = fact;
    }

    pub fn refuse(&mut self, sending: Sending) {
        promise!(self.has_arrived(sending) != Fact::Yes, "{sending:?} is refused, though it has arrived");
        self.set_arrived(sending, Fact::No);
    }

    pub fn compose(
        &mut self,
        route: Route,
        sending: Sending,
        sender: Option<Sender>,
        random: &mut Rng,
    ) -> &mut Record {
        let message = Message::new(self.records.len(), route, random);
        let copy = |&lane| Copy {
            lane,
            is_gone: if message.may_vanish_from(lane) { Fact::Maybe } else { Fact::No },
            heard_in_turn: [None; 3],
            was_heard_as_new: [false; 3],
            was_settled: false,
        };
        let copies = route.lanes.iter().map(copy).collect();
        self.records.push_mut(Record { message, sending, sender, cause: None, may_be_repeated: true, copies })
    }

    pub fn copy(&mut self, number: Number, lane: Lane) -> &mut Copy {
        let copy = self.records[number].copies.iter_mut().find(|copy| copy.lane == lane);
        promise!(copy.is_some(), "message {number} is in {lane:?}, where it was not sent");
        copy.unwrap()
    }

    pub fn note_gone(&mut self, number: Number, lane: Lane, fact: Fact) {
        let copy = self.copy(number, lane);
        (copy.is_gone, copy.was_settled) = (fact.max(copy.is_gone), true);
    }

    /// The numbers of the messages that were sent to this lane and no other.
    pub fn sent_to(&self, lane: Lane) -> Vec<Number> {
        let messages = self.records.iter().map(|record| &record.message);
        messages.filter(|message| message.route.lanes == [lane]).map(|message| message.number).collect()
    }

    /// The broker has shown this message, or a trace of it.
    pub fn witness(&mut self, number: Number) {
        promise!(number < self.records.len(), "message {number} is invented");
        let Record { message, sending, .. } = &self.records[number];
        let has_arrived = &mut self.arrivals[sending.0];
        promise!(
            *has_arrived != Fact::No,
            "message {number} is there, though it was refused, undone or absent"
        );
        // A transient message does not wait for the disk, so it says nothing of its transaction.
        if message.is_persistent {
            *has_arrived = Fact::Yes;
        }
    }

    pub fn recognise(&mut self, properties: &[u8], body: &[u8]) -> Number {
        let number = number_in(body).unwrap_or(Number::MAX);
        self.witness(number);
        promise!(self.records[number].message.matches(properties, body), "message {number} is altered");
        number
    }

    /// Checks a message that is being delivered from this place, or that would be.
    pub fn check_offer(&mut self, number: Number, place: Place, is_redelivered: bool) {
        let turn = self.turn;
        let is_past = |heard: Option<u64>| heard.is_some_and(|heard| heard < turn);
        // Within one run a first delivery can wait behind its connection's replies until a second has overtaken it.
        let turn_at_fault = self.turn_at_fault;
        let copy = self.copy(number, place.lane);
        let was_heard = copy.was_heard_as_new[place.stage]
            || copy.heard_in_turn[place.stage].is_some_and(|heard| heard <= turn_at_fault);
        let Record { message, sender, .. } = &self.records[number];
        // A replay or a copy makes a new arrival. So does a second release of a transient message, which waits for no sync.
        let may_be_new = matches!(place.lane, Lane::Jobs | Lane::Broken | Lane::Retried)
            || (place.lane == Lane::Later && !message.is_persistent);
        promise!(is_redelivered || !was_heard || may_be_new, "message {number} is back in {place:?} as new");

        if place == Place::home(Lane::Work) && sender.is_some() {
            let overtaker = self.records[number + 1..].iter().find(|later| {
                (later.sender, later.message.group(), later.copies[0].lane)
                    == (*sender, message.group(), Lane::Work)
                    && is_past(later.copies[0].heard_in_turn[0])
            });
            let overtaker = overtaker.map(|record| record.message.number);
            promise!(overtaker.is_none(), "message {number} was overtaken in its group by {overtaker:?}");
        }
    }

    pub fn hear(&mut self, number: Number, place: Place, is_redelivered: bool) {
        self.check_offer(number, place, is_redelivered);
        let turn = self.turn;
        let copy = self.copy(number, place.lane);
        copy.heard_in_turn[place.stage].get_or_insert(turn);
        copy.was_heard_as_new[place.stage] |= !is_redelivered;
    }
}

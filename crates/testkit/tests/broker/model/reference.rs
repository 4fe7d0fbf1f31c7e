//! What the queues should hold, in the plainest terms.

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct Shape {
    pub name: &'static str,
    pub durable: bool,
    pub max_priority: u8,
    pub dead_letters_to: Option<&'static str>,
    /// Whether it is bound to `amq.fanout`.
    pub gets_broadcasts: bool,
}

const PLAIN: Shape =
    Shape { name: "plain", durable: true, max_priority: 0, dead_letters_to: None, gets_broadcasts: true };

pub const QUEUES: [Shape; 5] = [
    PLAIN,
    Shape { name: "urgent", max_priority: 3, ..PLAIN },
    Shape { name: "work", max_priority: 1, dead_letters_to: Some("failed"), ..PLAIN },
    Shape { name: "failed", gets_broadcasts: false, ..PLAIN },
    Shape { name: "scratch", durable: false, ..PLAIN },
];

pub fn shape(queue: &str) -> &'static Shape {
    QUEUES.iter().find(|shape| shape.name == queue).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub number: u64,
    pub priority: u8,
    pub persistent: bool,
}

impl Message {
    /// Every byte depends on the number. One body in seven is large enough to be shared.
    pub fn body(self) -> Vec<u8> {
        let repeats = if self.number.is_multiple_of(7) { 6000 } else { self.number * 37 % 300 + 1 };
        format!("{} ", self.number).repeat(repeats as usize).into()
    }
}

/// Places sort in the order of delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub queue: &'static str,
    level: Reverse<u8>,
    arrival: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Ack,
    Requeue,
    Reject,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// To one queue, or to all that get broadcasts.
    Publish(Option<&'static str>, Message),
    Settle(Place, Disposition),
    Purge(&'static str),
}

/// The numbers of the ready messages, each with its queue, in the order of delivery.
pub type Listing = Vec<(&'static str, u64)>;

#[derive(Clone, Default)]
pub struct Reference {
    ready: BTreeMap<Place, Message>,
    unacked: BTreeMap<Place, Message>,
    arrivals: u64,
}

impl Reference {
    /// All of them happen as one.
    pub fn apply(&mut self, effects: &[Effect]) {
        let mut letters = BTreeMap::new();
        for &effect in effects {
            match effect {
                Effect::Publish(Some(queue), message) => self.add(queue, message),
                Effect::Publish(None, message) => {
                    QUEUES.iter().filter(|it| it.gets_broadcasts).for_each(|it| self.add(it.name, message));
                }
                Effect::Settle(place, disposition) => {
                    let message = self.unacked.remove(&place).unwrap();
                    match (disposition, shape(place.queue).dead_letters_to) {
                        (Disposition::Requeue, _) => drop(self.ready.insert(place, message)),
                        (Disposition::Reject, Some(target)) => {
                            letters.insert(place.arrival, (target, message));
                        }
                        _ => {}
                    }
                }
                Effect::Purge(queue) => self.ready.retain(|place, _| place.queue != queue),
            }
        }
        letters.into_values().for_each(|(target, message)| self.add(target, message));
    }

    fn add(&mut self, queue: &'static str, message: Message) {
        self.arrivals += 1;
        let level = Reverse(message.priority.min(shape(queue).max_priority));
        self.ready.insert(Place { queue, level, arrival: self.arrivals }, message);
    }

    pub fn ready(&self, queue: &str) -> impl Iterator<Item = (Place, Message)> {
        self.ready.iter().filter(move |(place, _)| place.queue == queue).map(|(place, it)| (*place, *it))
    }

    pub fn hold(&mut self, place: Place) {
        self.unacked.insert(place, self.ready.remove(&place).unwrap());
    }

    #[must_use]
    pub fn after_restart(&self) -> Self {
        let all = self.ready.iter().chain(&self.unacked).map(|(place, message)| (*place, *message));
        let ready = all.filter(|(place, message)| message.persistent && shape(place.queue).durable).collect();
        Self { ready, unacked: BTreeMap::new(), arrivals: self.arrivals }
    }

    pub fn listing(&self) -> Listing {
        QUEUES.iter().flat_map(|it| self.ready(it.name)).map(|(place, it)| (place.queue, it.number)).collect()
    }
}

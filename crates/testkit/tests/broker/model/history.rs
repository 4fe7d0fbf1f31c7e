//! One random history: the broker, the reference beside it, and the comparisons between the two.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::looks::number_in;
use super::reference::{Effect, Listing, Place, QUEUES, Reference, shape};
use crate::harness::*;

const CLIENTS: usize = 4;

pub struct Actor {
    pub client: Client,
    /// The effects that a commit would have, if it uses transactions. Otherwise it uses confirms.
    pub staged: Option<Vec<Effect>>,
    pub held: BTreeMap<u64, Place>,
    /// The deliveries that its open transaction settles.
    pub settling: BTreeMap<u64, Place>,
    pub consumes: BTreeSet<&'static str>,
    /// For each publish or commit, the moment that its answer promises to keep.
    pub promises: Vec<usize>,
    answers: usize,
}

impl Actor {
    pub fn new(node: &Node, random: &mut Rng) -> Self {
        let (client, staged) = (node.connect(), (random.u8(0..3) == 0).then(Vec::new));
        if staged.is_some() {
            client.call(TxSelect {});
        } else {
            client.call(ConfirmSelect::default());
        }
        client.set_prefetch(random.u16(0..8));
        let (held, settling, consumes, promises) = Default::default();
        Self { client, staged, held, settling, consumes, promises, answers: 0 }
    }
}

pub struct History {
    pub node: Node,
    pub random: Rng,
    pub reference: Reference,
    pub actors: Vec<Actor>,
    pub last_number: u64,
    /// What a restart would find at each moment since the disk became slow. Empty while it is quick.
    moments: Vec<Reference>,
    /// The latest of those moments that a confirm or a commit has promised to keep.
    promised: usize,
    delivered: BTreeSet<(&'static str, u64)>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let message_memory_bytes = [0, 40 << 10, 1 << 20][random.usize(..3)];
        let node = Node::seeded(seed, Settings { message_memory_bytes, ..Settings::default() });
        let (reference, actors, moments, delivered) = Default::default();
        let mut history =
            Self { node, random, reference, actors, last_number: 0, moments, promised: 0, delivered };
        history.recover(&[Reference::default()]);
        history
    }

    /// While the disk is slow, deliveries may be seen long after they were made.
    pub fn is_disk_slow(&self) -> bool {
        !self.moments.is_empty()
    }

    /// Returns the moment that this makes.
    pub fn apply(&mut self, effects: &[Effect]) -> usize {
        self.reference.apply(effects);
        if self.is_disk_slow() {
            self.moments.push(self.reference.after_restart());
        }
        self.moments.len().saturating_sub(1)
    }

    pub fn slow_disk(&mut self) {
        self.node.set_syncing(false);
        (self.moments, self.promised) = (vec![self.reference.after_restart()], 0);
    }

    pub fn quick_disk(&mut self) {
        self.node.set_syncing(true);
        self.observe();
        self.moments.clear();
    }

    /// Checks all that the clients have been sent.
    pub fn observe(&mut self) {
        let before = (!self.is_disk_slow()).then(|| self.reference.clone());
        let mut taken = Vec::new();
        for index in 0..self.actors.len() {
            for received in self.actors[index].client.take(|_| true) {
                let actor = &mut self.actors[index];
                let answers = match received.method() {
                    Method::BasicDeliver(deliver) => {
                        let queue = shape(str::from_utf8(deliver.consumer_tag).unwrap()).name;
                        taken.push((index, self.take(index, queue, &received)));
                        continue;
                    }
                    Method::BasicAck(ack) if ack.multiple => ack.delivery_tag as usize,
                    Method::BasicAck(ack) if ack.delivery_tag as usize == actor.answers + 1 => {
                        actor.answers + 1
                    }
                    Method::TxCommitOk(_) => actor.answers + 1,
                    _ => panic!("unexpected {received:?}"),
                };
                assert!(answers > actor.answers, "a confirm has come twice");
                self.promised =
                    actor.promises[actor.answers..answers].iter().copied().fold(self.promised, usize::max);
                actor.answers = answers;
            }
        }
        let Some(before) = before else { return };
        assert!(
            self.actors.iter().all(|actor| actor.answers == actor.promises.len()),
            "an answer is missing"
        );
        for queue in QUEUES.map(|shape| shape.name) {
            let mut taken: Vec<_> = taken.iter().filter(|(_, place)| place.queue == queue).collect();
            assert!(taken.is_sorted(), "a client's deliveries are out of order");
            taken.sort_by_key(|(_, place)| *place);
            let heads = before.ready(queue).map(|(place, _)| place).take(taken.len());
            assert!(heads.eq(taken.iter().map(|(_, place)| *place)), "a message of {queue} was passed over");
        }
    }

    /// Checks a delivery, and notes that the actor holds it.
    pub fn take(&mut self, actor: usize, queue: &'static str, delivery: &Received) -> Place {
        let place = self.check(queue, delivery);
        self.reference.hold(place);
        self.actors[actor].held.insert(delivery.tag(), place);
        place
    }

    fn check(&mut self, queue: &'static str, delivery: &Received) -> Place {
        let number = number_in(&delivery.body);
        let found = self.reference.ready(queue).find(|(_, message)| message.number == number);
        let (place, message) = found.unwrap_or_else(|| panic!("message {number} is not ready in {queue}"));
        let priority = Properties::parse(&delivery.properties).unwrap().priority;
        assert!(delivery.body == message.body() && priority == Some(message.priority), "{number} is altered");
        let is_new = self.delivered.insert((queue, number));
        assert!(is_new || delivery.redelivered(), "message {number} of {queue} has come twice as new");
        place
    }

    /// After a restart the queues must be as they were at one moment, and at none before a promise.
    pub fn expect_recovery(&mut self) {
        if self.is_disk_slow() {
            let moments = std::mem::take(&mut self.moments);
            self.recover(&moments[self.promised..]);
        } else {
            self.recover(&[self.reference.after_restart()]);
        }
    }

    fn recover(&mut self, moments: &[Reference]) {
        let (inspector, mut deliveries) = (self.node.connect(), Vec::new());
        for shape in &QUEUES {
            let mut entries = vec![("x-max-priority", Value::Integer(shape.max_priority.into()))];
            entries.extend(shape.dead_letters_to.into_iter().flat_map(|target| dead_letters_to(target, &[])));
            let (queue, table) = (shape.name.as_bytes(), arguments(&entries));
            inspector.call(QueueDeclare {
                queue,
                durable: shape.durable,
                arguments: table.as_table(),
                ..Default::default()
            });
            if shape.gets_broadcasts {
                inspector.bind(shape.name, "amq.fanout", "");
            }
            inspector.consume(shape.name);
            deliveries.extend(inspector.deliveries().into_iter().map(|delivery| (shape.name, delivery)));
        }
        inspector.vanish();
        let found: Listing = deliveries.iter().map(|(queue, it)| (*queue, number_in(&it.body))).collect();
        let moment = moments.iter().rfind(|moment| moment.listing() == found).unwrap_or(&moments[0]);
        assert_eq!(found, moment.listing(), "the queues are as at no moment since the last promise");
        self.reference = moment.clone();
        for (queue, delivery) in &deliveries {
            self.check(queue, delivery);
        }
        self.actors = (0..CLIENTS).map(|_| Actor::new(&self.node, &mut self.random)).collect();
    }
}

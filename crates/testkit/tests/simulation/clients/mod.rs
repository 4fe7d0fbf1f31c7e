//! The clients of one run, and the network's thread between them and the core.

pub mod definitions;
mod link;
mod operator;
mod producer;
mod transactions;
mod worker;

use fastrand::Rng;
use leveret_engine::{Broker, UNDELIVERED};
use leveret_testkit::Received;

use self::link::Link;
use self::operator::Operator;
use self::producer::{Producer, TransactedProducer};
use self::worker::{Manner, Worker};
use crate::lanes::{Lane, Place, VHOST};
use crate::memory::Memory;
use crate::message::Sender;
use crate::process::Process;
use crate::world::World;

/// The owner of one connection. It never waits for an answer, so it runs ahead of the disk.
trait Client {
    fn act(&mut self, link: &mut Link, memory: &mut Memory, random: &mut Rng);
    fn hear(&mut self, link: &mut Link, memory: &mut Memory, received: &Received);
}

#[derive(Clone, Copy)]
enum Role {
    Producer(Sender),
    Worker(Place, Manner),
}

/// A client that connects when it first acts, and again when it has lost its connection.
struct Seat {
    role: Role,
    connected: Option<(Link, Box<dyn Client>)>,
}

impl Seat {
    fn connect(role: Role, broker: &mut Broker) -> (Link, Box<dyn Client>) {
        let mut link = Link::open(broker);
        let client: Box<dyn Client> = match role {
            Role::Producer(Sender::Transacted) => Box::new(TransactedProducer::new(&mut link)),
            Role::Producer(sender) => Box::new(Producer::new(&mut link, sender)),
            Role::Worker(place, manner) => Box::new(Worker::new(&mut link, place, manner)),
        };
        (link, client)
    }
}

pub struct Clients {
    seats: Vec<Seat>,
    operator: Operator,
}

impl Clients {
    /// Each run has only some consumers, so that backlogs build up and are worked off.
    pub fn chosen(random: &mut Rng) -> Self {
        let senders = [Sender::Confirmed, Sender::SecondConfirmed, Sender::Transacted];
        let mut roles = Vec::from(senders.map(Role::Producer));
        let is_consumed = |place: &Place| {
            !matches!(place.lane, Lane::Scratch | Lane::Hooks | Lane::Results)
                && !place.queue().ends_with(".dead")
                && place.queue() != UNDELIVERED
        };
        let places: Vec<_> = Place::all().filter(is_consumed).collect();
        for _ in 0..random.usize(..7) {
            let place = match random.u8(..9) {
                0..3 => Place::home(Lane::Work),
                3 => Place::home(Lane::Broken),
                4 => Place::home(Lane::Retried),
                _ => places[random.usize(..places.len())],
            };
            roles.push(Role::Worker(place, Manner::chosen(place, random)));
        }
        Self {
            seats: roles.into_iter().map(|role| Seat { role, connected: None }).collect(),
            operator: Operator::default(),
        }
    }

    pub fn draining(broker: &mut Broker) -> Self {
        let mut seats = Vec::new();
        for place in Place::all().filter(|place| place.lane != Lane::Results) {
            if broker.queue_id(VHOST, place.queue()).is_some() {
                let role = Role::Worker(place, Manner::Draining);
                seats.push(Seat { role, connected: Some(Seat::connect(role, broker)) });
            }
        }
        Self { seats, operator: Operator::default() }
    }

    /// One of them does one thing.
    pub fn act(&mut self, process: &Process, world: &World) {
        let (broker, memory) = (&mut *process.broker.borrow_mut(), &mut *world.memory.borrow_mut());
        let mut random = world.random();
        let chosen = random.usize(..=self.seats.len());
        let Some(seat) = self.seats.get_mut(chosen) else {
            return self.operator.act(broker, memory, &mut random);
        };
        let (link, client) = seat.connected.get_or_insert_with(|| Seat::connect(seat.role, broker));
        match random.u8(..40) {
            0 => link.socket.close(broker),
            _ => client.act(link, memory, &mut random),
        }
    }

    /// Passes commands in, and what the gate lets through out. Returns whether any client heard anything.
    pub fn exchange(&mut self, process: &Process, world: &World) -> bool {
        let mut connected: Vec<_> =
            self.seats.iter_mut().filter_map(|seat| seat.connected.as_mut()).collect();
        let mut broker = process.broker.borrow_mut();
        broker.set_time(world.now.get());
        connected.iter_mut().for_each(|(link, _)| _ = link.socket.offer(&mut broker));
        drop(broker);
        process.work();

        let (broker, memory) = (&mut *process.broker.borrow_mut(), &mut *world.memory.borrow_mut());
        broker.take_outputs(|id, output| {
            if let Some((link, _)) = connected.iter_mut().find(|(link, _)| link.socket.id == Some(id)) {
                link.socket.take(output);
            }
        });
        memory.turn += 1;
        let mut has_news = false;
        for (link, client) in connected {
            link.socket.flush(broker);
            while let Some(received) = link.socket.inbox.pop_front() {
                has_news = true;
                world.count("clients heard", received.name());
                client.hear(link, memory, &received);
                if let Some((code, text)) = received.refusal() {
                    assert!(
                        ["timed out", "is full", "timeout"].iter().any(|it| text.contains(it)),
                        "{code} {text}"
                    );
                    link.socket.close(broker);
                }
            }
        }
        self.operator.listen(broker, memory);
        for seat in &mut self.seats {
            seat.connected.take_if(|(link, _)| link.socket.id.is_none());
        }
        // What the clients have just set off must be done before the core is audited.
        broker.work();
        has_news
    }
}

//! The clients of one run, and the network's thread between them and the engine.

mod connection;
pub mod definitions;
mod mqtt;
mod operator;
mod producer;
mod streams;
mod transactions;
mod worker;

use fastrand::Rng;
use leveret_engine::Engine;
use leveret_model::UNDELIVERED;
use leveret_testkit::Received;

use self::connection::Connection;
use self::mqtt::DeviceConnections;
use self::operator::Operator;
use self::producer::{Producer, TransactedProducer};
use self::streams::{Appender, StreamUser};
use self::worker::{Manner, Worker};
use crate::lanes::{Lane, Place, VHOST};
use crate::memory::Memory;
use crate::message::Sender;
use crate::process::Process;
use crate::world::{Population, World};

/// The owner of one connection. It never waits for an answer, so it runs ahead of the disk.
trait Client {
    fn act(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng);
    fn hear(&mut self, connection: &mut Connection, memory: &mut Memory, received: &Received);
}

#[derive(Clone, Copy)]
enum Role {
    Producer(Sender),
    Worker(Place, Manner),
    StreamUser,
}

/// A client that connects when it first acts, and again when it has lost its connection.
struct Slot {
    role: Role,
    connected: Option<(Connection, Box<dyn Client>)>,
}

impl Slot {
    fn connect(role: Role, engine: &mut Engine) -> (Connection, Box<dyn Client>) {
        let mut connection = Connection::open(engine);
        let client: Box<dyn Client> = match role {
            Role::Producer(Sender::Transacted) => Box::new(TransactedProducer::new(&mut connection)),
            Role::Producer(sender) => Box::new(Producer::new(&mut connection, sender)),
            Role::Worker(place, manner) => Box::new(Worker::new(&mut connection, place, manner)),
            Role::StreamUser => Box::new(StreamUser::new(&mut connection)),
        };
        (connection, client)
    }
}

pub struct Clients {
    slots: Vec<Slot>,
    operator: Operator,
    /// It connects when it first acts.
    appender: Option<Appender>,
    devices: DeviceConnections,
}

impl Clients {
    /// Each run has only some consumers, so that backlogs build up and are worked off.
    pub fn chosen(random: &mut Rng) -> Self {
        let senders = [Sender::Confirmed, Sender::SecondConfirmed, Sender::Transacted];
        let mut roles = Vec::from(senders.map(Role::Producer));
        roles.extend(std::iter::repeat_n(Role::StreamUser, random.usize(..3)));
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
            slots: roles.into_iter().map(|role| Slot { role, connected: None }).collect(),
            operator: Operator::default(),
            appender: None,
            devices: DeviceConnections::default(),
        }
    }

    pub fn draining(engine: &mut Engine, memory: &Memory) -> Self {
        let mut slots = Vec::new();
        for place in Place::all().filter(|place| place.lane != Lane::Results) {
            if engine.topology().queue_id(VHOST, place.queue()).is_some() {
                let role = Role::Worker(place, Manner::Draining);
                slots.push(Slot { role, connected: Some(Slot::connect(role, engine)) });
            }
        }
        let mut devices = DeviceConnections::default();
        devices.connect_all(engine, &memory.devices);
        Self { slots, operator: Operator::default(), appender: None, devices }
    }

    /// One of them does one thing.
    pub fn act(&mut self, process: &Process, world: &World) {
        let (engine, memory) = (&mut *process.engine.borrow_mut(), &mut *world.memory.borrow_mut());
        let mut random = world.random();
        if world.population == Population::OnlyMqtt || random.u8(..8) == 0 {
            return self.devices.act(engine, &mut memory.devices, &mut random);
        }
        if random.u8(..16) == 0 {
            return self
                .appender
                .get_or_insert_with(|| Appender::new(engine, &memory.streams))
                .act(engine, &mut random);
        }
        let chosen = random.usize(..=self.slots.len());
        let Some(slot) = self.slots.get_mut(chosen) else {
            return self.operator.act(engine, memory, &mut random);
        };
        let (connection, client) = slot.connected.get_or_insert_with(|| Slot::connect(slot.role, engine));
        match random.u8(..40) {
            0 => connection.socket.close(engine),
            _ => client.act(connection, memory, &mut random),
        }
    }

    /// Passes requests in, and what the gate lets through out. Returns whether any client heard anything.
    pub fn exchange(&mut self, process: &Process, world: &World) -> bool {
        let mut connected: Vec<_> =
            self.slots.iter_mut().filter_map(|slot| slot.connected.as_mut()).collect();
        let mut engine = process.engine.borrow_mut();
        engine.set_time(world.now.get());
        connected.iter_mut().for_each(|(connection, _)| _ = connection.socket.submit(&mut engine));
        self.devices.submit(&mut engine);
        drop(engine);
        process.work();

        let (engine, memory) = (&mut *process.engine.borrow_mut(), &mut *world.memory.borrow_mut());
        engine.take_outputs(|id, output| {
            if let Some((connection, _)) =
                connected.iter_mut().find(|(connection, _)| connection.socket.id == Some(id))
            {
                connection.socket.take(output);
            } else if let Some(appender) = self.appender.as_mut().filter(|it| it.session.id == id) {
                appender.session.take(output);
            } else if let Some(output) = self.devices.take(id, output) {
                self.operator.take(id, output);
            }
        });
        memory.turn += 1;
        let mut has_news = self.devices.listen(engine, &mut memory.devices, &mut world.random());
        for (connection, client) in connected {
            connection.socket.flush(engine);
            while let Some(received) = connection.socket.inbox.pop_front() {
                has_news = true;
                world.count("clients heard", received.name());
                client.hear(connection, memory, &received);
                if let Some((code, text)) = received.refusal() {
                    assert!(
                        ["timed out", "is full", "timeout"].iter().any(|it| text.contains(it)),
                        "{code} {text}"
                    );
                    connection.socket.close(engine);
                }
            }
        }
        self.operator.listen(engine, memory);
        self.appender.iter_mut().for_each(|appender| appender.listen(engine, &mut memory.streams));
        for slot in &mut self.slots {
            slot.connected.take_if(|(connection, _)| connection.socket.id.is_none());
        }
        // What the clients have just set off must be done before the invariants are checked.
        engine.work();
        has_news
    }
}

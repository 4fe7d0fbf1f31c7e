//! The users of the management API, and a webhook. Like the API, they hear an answer once its batch is durable.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_engine::{Engine, Execution};
use leveret_model::{
    Actor, BatchNumber, Command, ConnectionId, Credit, CreditScope, DeliveryTag, Disposition, Event, Flow,
    LocalKind, MessageHolder, Operation, Output, Publish, PublishOutcome, QueueRef, Repair, RepairAction,
    Request, RequestHeader, Selection, SessionRequest, Subscription, TagRange, Target, UNDELIVERED,
};
use leveret_testkit::LocalSession;

use super::definitions;
use super::producer::any_route;
use crate::lanes::{self, DELAYS, Lane, Place, VHOST};
use crate::memory::{Fact, Memory, Sending};
use crate::message::Number;

#[derive(Default)]
pub struct Operator {
    /// The serial numbers of the changes of definitions that have had no answer.
    changes: VecDeque<(BatchNumber, u64)>,
    /// Each waits for its confirm.
    publishes: Vec<(LocalSession, Sending)>,
    webhook: Option<Webhook>,
}

impl Operator {
    pub fn act(&mut self, engine: &mut Engine, memory: &mut Memory, random: &mut Rng) {
        match random.u8(..20) {
            0..5 => self.define(engine, memory, random),
            5 => self.publish(engine, memory, random),
            6..8 => self.webhook.get_or_insert_with(|| Webhook::subscribe(engine)).ask_for(engine, 2),
            8..10 => self.webhook.iter_mut().for_each(|webhook| webhook.settle(engine, memory, random)),
            10 => repair(engine, lanes::replay(Lane::Jobs.queues()[1]), random),
            11 => repair(engine, lanes::replay(UNDELIVERED), random),
            12 => lanes::restore_routes(engine),
            13..15 => lanes::break_a_route(engine, random),
            15..17 => repair(engine, move_of_jobs(random), random),
            17..19 => lanes::set_paused(engine, random.choice(Lane::ALL).unwrap(), random.u8(..3) == 0),
            _ => cancel_a_delay(engine, memory),
        }
    }

    fn define(&mut self, engine: &mut Engine, memory: &mut Memory, random: &mut Rng) {
        definitions::change(engine, random);
        let serial = memory.definitions.back().map_or(0, |(serial, _)| serial + 1);
        memory.definitions.push_back((serial, definitions::describe(engine)));
        self.changes.push_back((engine.disk().await_all(), serial));
    }

    fn publish(&mut self, engine: &mut Engine, memory: &mut Memory, random: &mut Rng) {
        let sending = memory.begin_sending(Fact::No);
        let message = &memory.compose(any_route(random), sending, None, random).message;
        let properties = message.with_properties(|properties| properties.encode());
        let (exchange, key) = (message.route.exchange.as_bytes(), message.route.key.as_bytes());
        let publish = Publish { mandatory: true, ..Publish::new(exchange, key, &properties, &message.body) };
        let session = LocalSession::open(engine, LocalKind::Http, Actor::Operator, VHOST).unwrap();
        session.send(engine, Operation::Session(SessionRequest::EnableConfirms));
        let request = Request { header: RequestHeader::default(), operation: Operation::Publish(publish) };
        // The API gives up at an alarm, and then the message must never arrive.
        if engine.submit(session.id, &mut [request.into()], 0) == Flow::Blocked {
            return engine.disconnect(session.id, None);
        }
        memory.set_arrived(sending, Fact::Maybe);
        self.publishes.push((session, sending));
    }

    pub fn take(&mut self, id: ConnectionId, output: Output) {
        let publishers = self.publishes.iter_mut().map(|(session, _)| session);
        let mut sessions = publishers.chain(self.webhook.as_mut().map(|webhook| &mut webhook.session));
        if let Some(session) = sessions.find(|session| session.id == id) {
            session.take(output);
        }
    }

    pub fn listen(&mut self, engine: &mut Engine, memory: &mut Memory) {
        while let Some((_, serial)) =
            self.changes.pop_front_if(|(batch, _)| *batch <= engine.status().durable())
        {
            memory.definitions.retain(|(other, _)| *other >= serial);
        }
        self.publishes.retain_mut(|(session, sending)| {
            session.flush(engine);
            match session.events.drain(..).find_map(confirmed) {
                None => return true,
                Some(PublishOutcome::Routed) => memory.set_arrived(*sending, Fact::Yes),
                // A producer has sent it too, while this publish waited for its key.
                Some(PublishOutcome::Duplicate { .. }) => memory.set_arrived(*sending, Fact::Yes),
                Some(_) => memory.refuse(*sending),
            }
            engine.disconnect(session.id, None);
            false
        });
        self.webhook.iter_mut().for_each(|webhook| webhook.listen(engine, memory));
        for job in engine.take_finished() {
            job.answer.unwrap();
        }
    }
}

fn confirmed(event: Event) -> Option<PublishOutcome> {
    match event {
        Event::Confirm { outcome, .. } => Some(outcome),
        Event::Returned { .. } | Event::Blocked(_) | Event::Unblocked => None,
        _ => panic!("a publish is answered with {event:?}"),
    }
}

struct Webhook {
    session: LocalSession,
    /// Its requests that are under way.
    posted: Vec<(Number, DeliveryTag)>,
}

impl Webhook {
    fn subscribe(engine: &mut Engine) -> Self {
        let session = LocalSession::open(engine, LocalKind::Webhook, Actor::Operator, VHOST).unwrap();
        let webhook = Self { session, posted: Vec::new() };
        webhook.ask_for(engine, 0);
        let subscription = Subscription {
            queue: QueueRef::Named(Lane::Hooks.queues()[0].into()),
            tag: Some("hook".into()),
            no_ack: false,
            exclusive: false,
            arguments: Default::default(),
            has_grants: false,
        };
        webhook.send(engine, SessionRequest::Subscribe(subscription.into()));
        webhook
    }

    fn send(&self, engine: &mut Engine, request: SessionRequest) {
        self.session.send(engine, Operation::Session(request));
    }

    /// Gives credit for `count` deliveries beside those that it has posted.
    fn ask_for(&self, engine: &mut Engine, count: u32) {
        let credit = Credit(self.posted.len() as u32 + count);
        self.send(engine, SessionRequest::SetCredit(CreditScope::Session, credit));
    }

    fn settle(&mut self, engine: &mut Engine, memory: &mut Memory, random: &mut Rng) {
        let posted = std::mem::take(&mut self.posted);
        self.ask_for(engine, random.u32(..2));
        for (number, tag) in posted {
            let disposition = match random.u8(..9) {
                0 => Disposition::Released,
                1..4 => Disposition::Failed,
                _ => Disposition::Accepted,
            };
            if disposition == Disposition::Accepted {
                memory.note_gone(number, Lane::Hooks, Fact::Maybe);
            }
            self.send(engine, SessionRequest::Settle(TagRange::One(tag), disposition));
        }
    }

    fn listen(&mut self, engine: &mut Engine, memory: &mut Memory) {
        self.session.flush(engine);
        for event in self.session.events.drain(..) {
            let Event::Deliver { delivery, .. } = event else { panic!("the webhook is told {event:?}") };
            let envelope = delivery.message.envelope();
            let number = memory.recognise(envelope.properties, envelope.body);
            // A webhook's endpoint is not told whether it has had a message before.
            memory.hear(number, Place::home(Lane::Hooks), true);
            self.posted.push((number, delivery.tag));
        }
    }
}

/// Of the dead letters back to the queue, or of its own messages to its back. With a rate it takes many steps, and
/// faults come between them.
fn move_of_jobs(random: &mut Rng) -> Command {
    let (queues, per_second) = (Lane::Jobs.queues(), random.bool().then(|| random.u64(1..200)));
    let action = RepairAction::Move(Target::queue(queues[0]));
    Command::Repair(
        Repair { per_second, ..Repair::new(VHOST, random.choice(queues).unwrap(), action) }.into(),
    )
}

/// One that takes several steps may get only its first, as if its client had gone.
fn repair(engine: &mut Engine, command: Command, random: &mut Rng) {
    match engine.execute(Actor::Operator, command) {
        Execution::Done(answer) => drop(answer.unwrap()),
        Execution::Started(id) if random.bool() => engine.cancel(id),
        Execution::Started(_) => {}
    }
}

/// It gets only its first step, so that it is known whether the message may be gone.
fn cancel_a_delay(engine: &mut Engine, memory: &mut Memory) {
    let Some(&number) = memory.sent_to(Lane::Later).last() else { return };
    let selection = Selection { ids: Some(vec![number.to_string()]), ..Selection::default() };
    let holder = MessageHolder::Exchange(DELAYS.into());
    let cancel = Repair { holder, selection, ..Repair::new(VHOST, "", RepairAction::Delete) };
    let before = delayed_count(engine);
    match engine.execute(Actor::Operator, Command::Repair(cancel.into())) {
        Execution::Done(answer) => drop(answer.unwrap()),
        Execution::Started(id) => engine.cancel(id),
    }
    if delayed_count(engine) < before {
        memory.note_gone(number, Lane::Later, Fact::Maybe);
    }
}

fn delayed_count(engine: &Engine) -> Option<u64> {
    let id = engine.topology().exchange_id(VHOST, DELAYS)?;
    Some(engine.topology().exchange_view(id)?.delayed.count)
}

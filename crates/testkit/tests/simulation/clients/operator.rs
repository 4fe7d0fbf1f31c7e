//! The users of the management API, and a webhook. Like the API, they answer once their batch is durable.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_engine::{
    Actor, BatchNumber, Broker, Cancellation, Loan, Publication, Published, Replay, UNDELIVERED,
};

use super::definitions;
use super::producer::any_route;
use crate::lanes::{self, DELAYS, Lane, Place, VHOST};
use crate::memory::{Fact, Memory, Sending};
use crate::message::Number;

enum Answer {
    Defined(u64),
    Published(Sending),
    Lent(Vec<Loan>),
}

#[derive(Default)]
pub struct Operator {
    at_gate: VecDeque<(BatchNumber, Answer)>,
    /// The webhook's requests that are under way.
    posted: Vec<(Number, Loan)>,
}

impl Operator {
    /// A request that takes several calls gets only its first, as if its client had gone.
    pub fn act(&mut self, broker: &mut Broker, memory: &mut Memory, random: &mut Rng) {
        let answer = match random.u8(..16) {
            0..5 => Some(define(broker, memory, random)),
            5 => publish(broker, memory, random),
            6..8 => Some(Answer::Lent(broker.lend(VHOST, Lane::Hooks.queues()[0], "hook", 2).unwrap())),
            8..10 => return self.settle_loans(broker, memory, random),
            10 => return replay(broker, Lane::Jobs.queues()[1]),
            11 => return replay(broker, UNDELIVERED),
            12 => return lanes::mend_routes(broker),
            13..15 => return lanes::break_a_route(broker, random),
            _ => return cancel_a_delay(broker, memory),
        };
        self.at_gate.extend(answer.map(|answer| (broker.await_all(), answer)));
    }

    fn settle_loans(&mut self, broker: &mut Broker, memory: &mut Memory, random: &mut Rng) {
        for (number, loan) in self.posted.drain(..) {
            let is_taken = random.u8(..3) > 0;
            if is_taken {
                memory.note_gone(number, Lane::Hooks, Fact::Maybe);
            }
            broker.settle_loan(loan, is_taken);
        }
    }

    pub fn listen(&mut self, broker: &Broker, memory: &mut Memory) {
        while let Some((_, answer)) = self.at_gate.pop_front_if(|(batch, _)| *batch <= broker.durable()) {
            match answer {
                Answer::Defined(serial) => memory.definitions.retain(|(other, _)| *other >= serial),
                Answer::Published(sending) => memory.set_arrived(sending, Fact::Yes),
                Answer::Lent(loans) => self.posted.extend(loans.into_iter().map(|loan| {
                    let envelope = loan.message.envelope();
                    let number = memory.recognise(envelope.properties, envelope.body);
                    // A webhook is not told whether it has had a message before.
                    memory.hear(number, Place::home(Lane::Hooks), true);
                    (number, loan)
                })),
            }
        }
    }
}

fn define(broker: &mut Broker, memory: &mut Memory, random: &mut Rng) -> Answer {
    definitions::change(broker, random);
    let serial = memory.definitions.back().map_or(0, |(serial, _)| serial + 1);
    memory.definitions.push_back((serial, definitions::describe(broker)));
    Answer::Defined(serial)
}

fn publish(broker: &mut Broker, memory: &mut Memory, random: &mut Rng) -> Option<Answer> {
    let sending = memory.begin_sending(Fact::No);
    let message = &memory.compose(any_route(random), sending, None, random).message;
    let (exchange, routing_key, body) = (message.route.exchange, message.route.key, &*message.body);
    let published = message.with_properties(|properties| {
        broker.publish_as(
            Actor::Operator,
            &Publication { vhost: VHOST, exchange, routing_key, properties, body },
        )
    });
    matches!(published, Ok(Published::Routed)).then(|| {
        memory.set_arrived(sending, Fact::Maybe);
        Answer::Published(sending)
    })
}

fn replay(broker: &mut Broker, queue: &str) {
    _ = broker.replay(Actor::Operator, &mut Replay::new(VHOST, queue)).unwrap();
}

fn cancel_a_delay(broker: &mut Broker, memory: &mut Memory) {
    let Some(&number) = memory.sent_to(Lane::Later).last() else { return };
    let mut cancellation = Cancellation::new(VHOST, DELAYS, Some(number.to_string()));
    _ = broker.cancel_delayed(Actor::Operator, &mut cancellation).unwrap();
    if cancellation.cancelled > 0 {
        memory.note_gone(number, Lane::Later, Fact::Maybe);
    }
}

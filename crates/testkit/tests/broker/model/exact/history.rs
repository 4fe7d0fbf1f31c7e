//! One random history: the broker, the reference beside it, and the following of what clients are sent.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_model::MessageHolder;
use leveret_model::MessageState;

use super::super::looks::{number_in, peek};
use super::channel::Channel;
use super::comparison::identity;
use super::message::{DELAYS, Message, TOPICS};
use super::queue::Queue;
use super::reference::{FALLBACKS, Letter, Reference};
use super::rules::{FAILED, Rules, WORK_QUEUES};
use crate::harness::*;

const CHANNELS: usize = 3;

pub struct History {
    pub node: Node,
    pub random: Rng,
    pub reference: Reference,
    pub channels: Vec<Channel>,
    /// It declares, purges and deletes.
    pub operator: Client,
    /// By number.
    pub sent: Vec<Message>,
    /// A peek reads bodies back, so some histories do with few.
    pub steps_per_comparison: u8,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let message_memory_bytes = [0, 20 << 10, 1 << 20][random.usize(..3)];
        let node = Node::seeded(seed, Settings { message_memory_bytes, ..Settings::default() });
        let (operator, mut reference) = (node.connect(), Reference::default());
        (reference.now, reference.nacks_unroutable) = (node.now().0, random.bool());
        let on_unroutable = if reference.nacks_unroutable { "nack" } else { "ack" };
        for (exchange, kind, argument, value) in [
            (TOPICS, "topic", "x-on-unroutable", on_unroutable),
            (DELAYS, "x-delayed-message", "x-delayed-type", "topic"),
        ] {
            operator.call(ExchangeDeclare {
                exchange: exchange.as_bytes(),
                kind: kind.as_bytes(),
                durable: true,
                arguments: arguments(&[(argument, Value::text(value))]).as_table(),
                ..Default::default()
            });
        }
        operator.declare_with("receipts", &[("x-max-length", Value::Integer(1))]);
        let channels = (0..CHANNELS).map(|_| Channel::open(&node, &mut random)).collect();
        let steps_per_comparison = random.choice([1, 4, 20]).unwrap();
        let rules = Rules::random_for_dead_letters(&mut random);
        let mut history =
            Self { node, random, reference, channels, operator, sent: Vec::new(), steps_per_comparison };
        history.declare(FAILED, rules);
        WORK_QUEUES.into_iter().for_each(|name| history.declare_work_queue(name));
        history
    }

    fn declare(&mut self, name: &'static str, rules: Rules) {
        let (queue, table) = (name.as_bytes(), rules.table("x-"));
        let arguments = table.as_table();
        self.operator.call(QueueDeclare { queue, durable: true, arguments, ..Default::default() });
        self.reference.queues.insert(name, Queue { rules, ..Queue::default() });
    }

    pub fn declare_work_queue(&mut self, name: &'static str) {
        let rules = Rules::random(&mut self.random);
        // Receipts guard any other queue until it is empty, and a release may race with its last expiry.
        let takes_delayed = rules.uses_a_guarantee();
        self.declare(name, rules);
        self.reference.queue(name).takes_delayed = takes_delayed;
        for exchange in [TOPICS].into_iter().chain(takes_delayed.then_some(DELAYS)) {
            self.operator.bind(name, exchange, &format!("{name}.*"));
            self.operator.bind(name, exchange, "all.*");
        }
    }

    /// Both sides have been told of an action. Lets the reference see to the consequences.
    pub fn follow(&mut self) {
        self.node.run();
        self.reference.catch_up(|name, number| {
            let found =
                MessageState::ALL.map(|state| peek(&self.node, &MessageHolder::Queue(name.into()), state));
            found.iter().flatten().any(|it| identity(it).0 == number)
        });
        self.follow_deliveries();
        self.follow_letters();
        for channel in &mut self.channels {
            let heard = channel.client.take(|_| true);
            let codes: Vec<_> = heard.iter().map(|it| it.refusal().map(|(code, _)| code)).collect();
            assert_eq!(codes, Vec::from_iter(channel.has_failed.then_some(Some(406))), "{heard:?}");
            if channel.has_failed {
                channel.client.vanish();
                *channel = Channel::open(&self.node, &mut self.random);
            }
        }
        for name in WORK_QUEUES {
            let next = self.reference.queues[name].deliverable().next();
            let has_room = self.channels.iter().any(|channel| channel.has_room_for(name));
            assert!(next.is_none() || !has_room, "{name} keeps {next:?} from a free consumer");
        }
    }

    /// There must be an order of the channels' deliveries in which each was its queue's next message.
    fn follow_deliveries(&mut self) {
        let Self { reference, channels, .. } = self;
        let mut inboxes: Vec<VecDeque<_>> = channels.iter().map(|it| it.client.deliveries().into()).collect();
        let choices = if std::mem::take(&mut reference.is_order_open) { usize::MAX } else { 1 };
        while inboxes.iter().any(|inbox| !inbox.is_empty()) {
            let rightful = inboxes.iter().enumerate().find_map(|(index, inbox)| {
                let Method::BasicDeliver(deliver) = inbox.front()?.method() else { return None };
                let name = WORK_QUEUES.into_iter().find(|name| name.as_bytes() == deliver.consumer_tag)?;
                let mut next = reference.queues[name].deliverable().take(choices);
                Some((index, name, next.find(|it| it.message.number == number_in(&inbox[0].body))?.serial))
            });
            let (index, name, stay) = rightful.unwrap_or_else(|| panic!("out of turn: {inboxes:?}"));
            channels[index].receive(reference, name, stay, &inboxes[index].pop_front().unwrap());
        }
    }

    fn follow_letters(&mut self) {
        if self.reference.letters.is_empty() {
            return;
        }
        let holders = [FAILED].into_iter().chain(FALLBACKS).map(|name| MessageHolder::Queue(name.into()));
        let found = holders.flat_map(|holder| peek(&self.node, &holder, MessageState::Ready));
        let order: Vec<_> = found.map(|it| identity(&it)).collect();
        let position = |letter: &Letter| {
            order.iter().position(|found| *found == (letter.message.number, Some(letter.died_in.into())))
        };
        self.reference.letters.sort_by_key(|letter| position(letter).unwrap_or(usize::MAX));
        let in_failed = peek(&self.node, &MessageHolder::Queue(FAILED.into()), MessageState::Ready).len();
        self.reference.bury_letters(|letter| position(letter).map(|position| position < in_failed));
    }

    pub fn reconnect(&mut self, index: usize) {
        self.channels[index].client.vanish();
        self.channels[index].close(&mut self.reference);
        self.channels[index] = Channel::open(&self.node, &mut self.random);
    }
}

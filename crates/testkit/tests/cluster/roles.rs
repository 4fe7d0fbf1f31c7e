//! What the clients do on their connections. None sends anything again, and no queue deduplicates.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_gateway::Gateway;
use leveret_model::{
    Arguments, BindingRequest, Credit, CreditScope, DIRECT_REPLY_TO, Delivery, DeliveryTag, Disposition,
    ExchangeDeclaration, MessageId, Name, Properties, QueueDeclaration, QueueRef, Reply, SessionRequest,
    Subscription, TagRange, Time,
};

use crate::client::{Connection, Heard, Outgoing, key_of};
use crate::links::{LinkClient, LinkRole};
use crate::promises::{Key, Promises};
use crate::streams::{self, LOG, StreamClient, StreamRole};

/// It is transient, as are some of its queues, which in a cluster must make no difference.
const EXCHANGE: &str = "all";
const WORK: &str = "work";
const PUSHED: &str = "pushed";
pub const KEPT: &str = "kept";
const REQUESTS: &str = "requests";
pub const CONSUMED: [&str; 3] = [WORK, PUSHED, REQUESTS];
const MAX_UNANSWERED: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Declares all, and does nothing more.
    Installer,
    Publisher,
    /// Holds work for a while, and acks or requeues it. It also gets, cancels and reopens its session.
    Worker,
    /// Publishes and acks in transactions, which stay open for a while.
    Transactor,
    /// Consumes without acks.
    Listener,
    /// Has its replies sent to its direct reply-to address, or to its exclusive queue.
    Requester,
    Server,
    /// Declares a queue, sends a message through it and deletes it, all without waiting.
    Passer,
    /// Reads the queue that is kept to the end. It acks nothing, so another can read it again.
    Reader,
    Stream(StreamRole),
    Link(LinkRole),
}

pub struct Client {
    pub role: Role,
    pub connection: Connection,
    pub has_set_up: bool,
    published: u64,
    /// Each publish that is not confirmed, and whether it must be returned first.
    unconfirmed: VecDeque<(Key, bool)>,
    held: BTreeMap<DeliveryTag, Key>,
    /// The highest number of each publisher that has come as new.
    newest: BTreeMap<u64, u64>,
    /// The open transaction's messages and acks, and the messages of the one being committed.
    staged: (Vec<Key>, Vec<(DeliveryTag, Key)>),
    committing: Vec<Key>,
    is_reopening: bool,
    unanswered: BTreeSet<Key>,
    replies_due: Vec<(DeliveryTag, Key, Vec<u8>)>,
    pub read: BTreeMap<MessageId, Key>,
    stream: StreamClient,
    link: LinkClient,
}

/// What a client acts with.
pub struct Turn<'a> {
    pub gateway: &'a mut Gateway,
    pub promises: &'a mut Promises,
    pub now: Time,
    /// The history is ending, so clients only finish what they have begun.
    pub is_ending: bool,
}

fn subscription(queue: &str, no_ack: bool) -> SessionRequest {
    let (queue, tag) = (QueueRef::Named(queue.into()), Some(queue.into()));
    SessionRequest::Subscribe(
        Subscription {
            queue,
            tag,
            no_ack,
            exclusive: false,
            arguments: Arguments::default(),
            has_grants: false,
        }
        .into(),
    )
}

fn declaration(name: &str, durable: bool, exclusive: bool) -> SessionRequest {
    SessionRequest::DeclareQueue(
        QueueDeclaration { name: name.into(), durable, exclusive, ..Default::default() }.into(),
    )
}

fn settlement(tag: DeliveryTag, disposition: Disposition) -> SessionRequest {
    SessionRequest::Settle(TagRange::One(tag), disposition)
}

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

impl Client {
    pub fn new(role: Role, connection: Connection) -> Self {
        let (has_set_up, published, unconfirmed, held, newest, staged) = Default::default();
        let (committing, is_reopening, unanswered, replies_due, read) = Default::default();
        Self {
            role,
            connection,
            has_set_up,
            published,
            unconfirmed,
            held,
            newest,
            staged,
            committing,
            is_reopening,
            unanswered,
            replies_due,
            read,
            stream: StreamClient::default(),
            link: LinkClient::default(),
        }
    }

    fn own_queue(&self) -> String {
        format!("replies-{}", self.connection.number)
    }

    fn set_up(&self) -> Vec<SessionRequest> {
        let prefetch = SessionRequest::SetCredit(CreditScope::NewConsumers, Credit(5));
        let own = match self.role {
            Role::Installer => {
                let exchange = ExchangeDeclaration {
                    name: EXCHANGE.into(),
                    kind: "fanout".into(),
                    ..Default::default()
                };
                let bind = |queue: &str| {
                    SessionRequest::Bind(
                        BindingRequest {
                            source: EXCHANGE.into(),
                            destination: Some(Name::from(queue)),
                            ..Default::default()
                        }
                        .into(),
                    )
                };
                let queues = [(WORK, true), (PUSHED, true), (KEPT, false), (REQUESTS, false)]
                    .map(|(name, durable)| declaration(name, durable, false));
                [SessionRequest::DeclareExchange(exchange.into())]
                    .into_iter()
                    .chain(queues)
                    .chain([streams::declaration()])
                    .chain([WORK, PUSHED, KEPT, LOG].map(bind))
                    .collect()
            }
            Role::Publisher => vec![SessionRequest::EnableConfirms],
            Role::Worker => vec![prefetch, subscription(WORK, false)],
            Role::Transactor => vec![SessionRequest::EnableTransactions, prefetch, subscription(WORK, false)],
            Role::Listener => vec![subscription(PUSHED, true)],
            Role::Requester => vec![
                declaration(&self.own_queue(), false, true),
                subscription(&self.own_queue(), true),
                subscription(DIRECT_REPLY_TO, true),
            ],
            Role::Passer => Vec::new(),
            Role::Stream(role) => StreamClient::set_up(role, self.connection.number),
            Role::Link(role) => LinkClient::set_up(role, self.connection.number),
            Role::Server => vec![prefetch, subscription(REQUESTS, false)],
            Role::Reader => vec![subscription(KEPT, false)],
        };
        [SessionRequest::Open].into_iter().chain(own).collect()
    }

    /// Whether it waits for nothing.
    pub fn is_done(&self) -> bool {
        let is_settled =
            self.held.is_empty() && self.replies_due.is_empty() && self.staged == Default::default();
        self.has_set_up
            && self.connection.is_idle()
            && self.unconfirmed.is_empty()
            && self.unanswered.is_empty()
            && is_settled
            && self.stream.is_done()
            && self.link.is_done()
    }

    fn next_keys(&mut self, count: u64) -> Vec<Key> {
        self.published += count;
        (self.published - count + 1..=self.published).map(|number| (self.connection.number, number)).collect()
    }

    fn ask(&mut self, turn: &mut Turn<'_>, request: SessionRequest) {
        self.connection.ask(turn.gateway, request);
    }

    fn send(&mut self, turn: &mut Turn<'_>, exchange: &'static str, routing_key: &[u8], keys: Vec<Key>) {
        let outgoing = Outgoing {
            exchange,
            routing_key: routing_key.into(),
            reply_to: None,
            keys,
            is_mandatory: self.role == Role::Publisher,
        };
        self.connection.publish(turn.gateway, &outgoing, turn.now);
    }

    pub fn act(&mut self, turn: &mut Turn<'_>) {
        if !self.connection.is_idle() || self.connection.closure.is_some() {
            return;
        }
        if !std::mem::replace(&mut self.has_set_up, true) {
            return self.set_up().into_iter().for_each(|request| self.ask(turn, request));
        }
        match self.role {
            Role::Publisher if !turn.is_ending && self.unconfirmed.len() < MAX_UNANSWERED && one_in(20) => {
                self.publish(turn)
            }
            Role::Worker => self.work(turn),
            Role::Stream(role) => self.stream.act(role, &mut self.connection, turn),
            Role::Link(role) => {
                let requests = self.link.act(role, &self.connection, turn.is_ending);
                requests.into_iter().for_each(|request| self.ask(turn, request));
            }
            Role::Transactor if one_in(12) => self.transact(turn),
            Role::Requester if !turn.is_ending && self.unanswered.len() < MAX_UNANSWERED && one_in(25) => {
                let (keys, address) =
                    (self.next_keys(1), if one_in(2) { self.own_queue() } else { DIRECT_REPLY_TO.into() });
                self.unanswered.extend(&keys);
                let request = Outgoing {
                    exchange: "",
                    routing_key: REQUESTS.into(),
                    reply_to: Some(address.into()),
                    keys,
                    is_mandatory: false,
                };
                self.connection.publish(turn.gateway, &request, turn.now);
            }
            Role::Passer if !turn.is_ending && one_in(10) => {
                let (name, keys) = (self.own_queue(), self.next_keys(1));
                self.unanswered.extend(&keys);
                self.ask(turn, declaration(&name, false, true));
                self.send(turn, "", name.as_bytes(), keys);
                self.ask(
                    turn,
                    SessionRequest::Get { queue: QueueRef::Named(name.as_str().into()), no_ack: one_in(2) },
                );
                self.ask(
                    turn,
                    SessionRequest::DeleteQueue(QueueRef::Named(name.as_str().into()), Default::default()),
                );
            }
            Role::Server => {
                for (tag, key, address) in std::mem::take(&mut self.replies_due) {
                    self.send(turn, "", &address, vec![key]);
                    self.ask(turn, settlement(tag, Disposition::Accepted));
                }
            }
            _ => {}
        }
    }

    fn publish(&mut self, turn: &mut Turn<'_>) {
        if one_in(10) {
            self.unconfirmed.push_back(((0, 0), true));
            return self.send(turn, "", b"nowhere", vec![(0, 0)]);
        }
        let keys = self.next_keys(if one_in(6) { fastrand::u64(2..7) } else { 1 });
        self.unconfirmed.extend(keys.iter().map(|&key| (key, false)));
        self.send(turn, EXCHANGE, b"", keys);
    }

    fn work(&mut self, turn: &mut Turn<'_>) {
        let number = self.connection.number;
        if std::mem::take(&mut self.is_reopening) {
            self.connection.forget_tags();
            self.has_set_up = false;
        } else if turn.is_ending || !one_in(40) {
            // The oldest is often left for last, so that some are held through whole faults.
            let chosen = if turn.is_ending || one_in(30) {
                self.held.first_key_value()
            } else {
                self.held.iter().nth(1)
            };
            let Some((&tag, &key)) = chosen.filter(|_| one_in(2)) else { return };
            self.held.remove(&tag);
            if !turn.is_ending && one_in(10) {
                turn.promises.gave_back(key, number);
                self.ask(turn, settlement(tag, Disposition::Failed));
            } else {
                turn.promises.acked(key);
                self.ask(turn, settlement(tag, Disposition::Accepted));
            }
        } else if one_in(12) {
            std::mem::take(&mut self.held).into_values().for_each(|key| turn.promises.gave_back(key, number));
            self.is_reopening = true;
            self.ask(turn, SessionRequest::Close);
        } else if one_in(6) {
            self.ask(turn, SessionRequest::Cancel(WORK.into()));
            self.ask(turn, subscription(WORK, false));
        } else {
            self.ask(turn, SessionRequest::Get { queue: QueueRef::Named(WORK.into()), no_ack: false });
        }
    }

    fn transact(&mut self, turn: &mut Turn<'_>) {
        if let Some((tag, key)) = self.held.pop_first() {
            self.staged.1.push((tag, key));
            self.ask(turn, settlement(tag, Disposition::Accepted));
        }
        if !turn.is_ending && one_in(3) {
            let keys = self.next_keys(fastrand::u64(1..6));
            keys.iter().for_each(|&key| turn.promises.staged(key));
            self.staged.0.extend(&keys);
            self.send(turn, EXCHANGE, b"", keys);
        } else if !turn.is_ending && one_in(20) {
            self.held.extend(std::mem::take(&mut self.staged).1);
            self.ask(turn, SessionRequest::Rollback);
        } else if self.staged != Default::default() && (turn.is_ending || one_in(4)) {
            let (keys, acks) = std::mem::take(&mut self.staged);
            acks.into_iter().for_each(|(_, key)| turn.promises.acked(key));
            turn.promises.committing(&keys);
            self.committing = keys;
            self.ask(turn, SessionRequest::Commit);
        } else if one_in(10) {
            // A request that is not part of the transaction must not be carried out again with it.
            self.ask(turn, SessionRequest::FindQueue(QueueRef::Named(WORK.into())));
        }
    }

    pub fn hear(&mut self, heard: Heard, promises: &mut Promises) {
        if let Role::Stream(role) = self.role {
            return self.stream.hear(role, heard, &mut promises.streams);
        }
        if let Role::Link(role) = self.role {
            return self.link.hear(role, heard);
        }
        match heard {
            Heard::Drained(_) => panic!("a client without grants has heard of a drain"),
            Heard::Slice(_) | Heard::Activated => panic!("a client of queues has heard of a stream"),
            Heard::Reply(Reply::Done) => self.committing.drain(..).for_each(|key| promises.confirmed(key)),
            Heard::Reply(Reply::Empty) => {
                assert_ne!(self.role, Role::Passer, "a message is lost with its queue")
            }
            Heard::Reply(_) => {}
            Heard::Returned(key) => {
                let oldest = self.unconfirmed.front_mut().filter(|oldest| **oldest == (key, true));
                oldest.expect("a return is doubled or reordered").1 = false;
            }
            Heard::Confirm => {
                let (key, must_be_returned) = self.unconfirmed.pop_front().expect("a confirm is doubled");
                assert!(!must_be_returned, "a return is lost");
                if key != (0, 0) {
                    promises.confirmed(key);
                }
            }
            Heard::Delivery(delivery) => self.take(&delivery, promises),
        }
    }

    fn take(
        &mut self,
        &Delivery { tag, message_id, ref message, redelivered, .. }: &Delivery,
        promises: &mut Promises,
    ) {
        let (key, number) = (key_of(message.envelope().body), self.connection.number);
        if self.role != Role::Requester && !redelivered {
            assert!(self.newest.insert(key.0, key.1) < Some(key.1), "{key:?} is doubled or reordered");
        }
        match self.role {
            Role::Worker | Role::Transactor if self.is_reopening => {}
            Role::Worker | Role::Transactor => {
                promises.took_work(key, number, redelivered);
                self.held.insert(tag, key);
            }
            Role::Passer => assert!(self.unanswered.remove(&key), "{key:?} is doubled"),
            Role::Listener => promises.took_pushed(key),
            Role::Requester => {
                assert!(!redelivered && key.0 == number, "the reply {key:?} is not what was sent");
                assert!(
                    self.unanswered.remove(&key) || promises.has_lost_server,
                    "the reply {key:?} is doubled"
                );
            }
            Role::Server => {
                let address = Properties::trusted(message.envelope().properties).reply_to.unwrap().into();
                self.replies_due.push((tag, key, address));
            }
            Role::Reader => assert_eq!(self.read.insert(message_id, key), None),
            Role::Installer | Role::Publisher | Role::Stream(_) | Role::Link(_) => {
                panic!("{key:?} is delivered to nobody's consumer")
            }
        }
    }

    /// Its connection is gone, or may be.
    pub fn doubt(&self, promises: &mut Promises) {
        promises.doubt(self.connection.number);
        promises.may_lack_pushed |= self.role == Role::Listener;
        promises.has_lost_server |= self.role == Role::Server;
    }
}

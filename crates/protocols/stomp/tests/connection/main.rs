//! The state machine alone: frames in and requests out, events in and frames out. The tests play the engine.

mod allocations;
mod consuming;
mod framing;
mod handshake;
mod sending;
mod transactions;

use std::sync::Arc;

use bytes::BytesMut;
use leveret_model::{
    ConnectionRequest, Delivery, DeliveryTag, Event, Input, InputList, Message, MessageId, Operation,
    Outbound, ProtocolConnection, Publish, PublishOutcome, QueueRef, Reply, Request, RequestHeader,
    SessionRequest, TagRange, Time, text,
};
use leveret_stomp::{Connection, Settings};

/// A request that borrows nothing.
#[derive(Debug)]
enum Asked {
    Publish(Message),
    Session(SessionRequest),
    Connection(ConnectionRequest),
}

struct Client {
    connection: Connection,
    unused: Vec<u8>,
    /// Those since the last frames or events.
    requests: Vec<(RequestHeader, Asked)>,
    session: String,
}

impl Client {
    fn new(settings: Settings) -> Self {
        let connection = Connection::new(Arc::new(settings), false);
        Self { connection, unused: Vec::new(), requests: Vec::new(), session: String::new() }
    }

    fn of_version(version: &str) -> Self {
        let mut client = Self::new(Settings::default());
        client.send(format!("CONNECT\naccept-version:{version}\n\n\0"));
        let connected = client.answer();
        client.session = connected.lines().find_map(|line| line.strip_prefix("session:")).unwrap().into();
        client
    }

    fn connected() -> Self {
        Self::of_version("1.2")
    }

    /// Gives the bytes as one read, and returns the requests in short.
    fn send(&mut self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        let mut inputs = InputList::default();
        self.unused.extend_from_slice(bytes.as_ref());
        let used = self.connection.decode(&self.unused, Time(1), &mut inputs);
        self.unused.drain(..used);
        self.collect(inputs);
        self.asked()
    }

    fn collect(&mut self, mut inputs: InputList) {
        let own = |Request { header, operation }: Request<'_>| match operation {
            Operation::Publish(it) => {
                (header, Asked::Publish(Message::new(&it.envelope, Time(1), &mut BytesMut::new())))
            }
            Operation::Session(request) => (header, Asked::Session(request)),
            Operation::Connection(request) => (header, Asked::Connection(request)),
        };
        let of_input = |input| match input {
            Input::Request(request) => vec![own(request)],
            Input::Run(run) => run.requests().map(own).collect(),
        };
        self.requests = inputs.take().into_iter().flat_map(of_input).collect();
    }

    fn asked(&self) -> Vec<String> {
        self.requests.iter().map(|(_, asked)| in_short(asked)).collect()
    }

    fn published(&self) -> Message {
        let found = self.requests.iter().find_map(|(_, asked)| match asked {
            Asked::Publish(message) => Some(message.clone()),
            _ => None,
        });
        found.expect("a publish")
    }

    /// Returns what the client reads. `asked` then has the follow-ups.
    fn tell(&mut self, events: &[Event]) -> String {
        let (mut out, mut inputs) = (Outbound::default(), InputList::default());
        self.connection.encode(events, Time(1), &mut out);
        if self.connection.has_follow_ups() {
            self.connection.take_follow_ups(Time(1), &mut inputs);
        }
        assert!(!self.connection.has_follow_ups());
        self.collect(inputs);
        text(&out.slices(0).flat_map(|slice| slice.to_vec()).collect::<Vec<_>>()).into()
    }

    /// What an engine that agrees to everything says to the latest requests, without confirms.
    fn replies(&self) -> Vec<Event> {
        let reply_to = |(header, asked): &(RequestHeader, Asked)| {
            let &RequestHeader { session, token, wants_reply, .. } = header;
            let reply = match asked {
                Asked::Connection(ConnectionRequest::Abort(error)) => {
                    return Some(Event::ConnectionClosed { token, error: error.clone() });
                }
                Asked::Session(SessionRequest::Cancel(tag)) => Reply::Cancelled(tag.clone()),
                Asked::Session(SessionRequest::DeclareQueue(queue)) => {
                    let name = if queue.name.is_empty() { "amq.gen-1".into() } else { queue.name.clone() };
                    Reply::Queue { name, ready: 0, consumers: 0, is_new: true }
                }
                _ => Reply::Done,
            };
            wants_reply.then_some(Event::Reply { session, token, reply })
        };
        self.requests.iter().filter_map(reply_to).collect()
    }

    fn answer(&mut self) -> String {
        self.tell(&self.replies())
    }

    /// The `message` header of the ERROR that these bytes get, and whether it closes the connection.
    fn error_for(&mut self, bytes: impl AsRef<[u8]>) -> (String, bool) {
        let closes = self.send(bytes).last().is_some_and(|request| request == "abort");
        let frames = self.answer();
        let message =
            frames.strip_prefix("ERROR\nmessage:").unwrap_or_else(|| panic!("no error: {frames:?}"));
        (message.lines().next().unwrap().into(), closes)
    }

    fn subscribe(&mut self, id: &str, ack: &str) {
        self.send(format!("SUBSCRIBE\nid:{id}\ndestination:/amq/queue/q\nack:{ack}\n\n\0"));
    }

    /// An ACK or a NACK of version 1.2. `more` is header lines.
    fn settlement(&self, command: &str, id: &str, tag: u64, more: &str) -> String {
        format!("{command}\nid:T_{id}@@{}@@{tag}\n{more}\n\0", self.session)
    }

    fn ack(&self, id: &str, tag: u64) -> String {
        self.settlement("ACK", id, tag, "")
    }
}

fn in_short(asked: &Asked) -> String {
    let named = |queue: &QueueRef| match queue {
        QueueRef::Named(name) => name.to_string(),
        QueueRef::LastDeclared => "the last".into(),
    };
    match asked {
        Asked::Publish(message) => {
            let it = message.envelope();
            format!("publish {}/{} {}", text(it.exchange), text(it.routing_key), text(it.body))
        }
        Asked::Session(SessionRequest::DeclareQueue(queue)) => format!("declare {}", queue.name),
        Asked::Session(SessionRequest::EnsureQueue(queue)) => format!("ensure {}", queue.name),
        Asked::Session(SessionRequest::DeleteQueue(queue, _)) => format!("delete {}", named(queue)),
        Asked::Session(SessionRequest::Bind(it)) => format!("bind {}/{}", it.source, it.routing_key),
        Asked::Session(SessionRequest::Subscribe(it)) => format!("subscribe {}", named(&it.queue)),
        Asked::Session(SessionRequest::SetCredit(_, credit)) => format!("prefetch {}", credit.to_prefetch()),
        Asked::Session(SessionRequest::Settle(TagRange::One(tag), how)) => format!("{how:?} {}", tag.0),
        Asked::Session(SessionRequest::Settle(TagRange::Through(tag), how)) => format!("{how:?} ..{}", tag.0),
        Asked::Session(SessionRequest::CommitWhole(whole)) => {
            let publishes = whole.publishes.iter().map(|it| text(it.message.envelope().body).into_owned());
            let settlements = whole.settlements.iter().map(|(_, tag, how)| format!("{how:?} {}", tag.0));
            format!("commit {}", publishes.chain(settlements).collect::<Vec<_>>().join(", "))
        }
        Asked::Connection(ConnectionRequest::LogIn(it)) => format!("log in {} by {}", it.user, it.mechanism),
        Asked::Connection(ConnectionRequest::Open { vhost, .. }) => format!("open {vhost}"),
        Asked::Session(other) => variant(other),
        Asked::Connection(other) => variant(other),
    }
}

fn variant(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").split('(').next().unwrap().to_lowercase()
}

fn confirm(last: u64, count: u64, outcome: PublishOutcome) -> Event {
    Event::Confirm { session: 1, last, count, outcome }
}

fn delivery_of(id: &str, tag: u64, message: Message) -> Event {
    let (tag, message_id) = (DeliveryTag(tag), MessageId(tag));
    let delivery = Delivery { tag, message_id, message, redelivered: false, annotations: None };
    Event::Deliver { session: 1, consumer_tag: Some(format!("T_{id}").as_str().into()), delivery }
}

fn message_with(properties: &[u8]) -> Message {
    Message::new(&Publish::new(b"", b"q", properties, b"body").envelope, Time(1), &mut BytesMut::new())
}

fn delivery(id: &str, tag: u64) -> Event {
    delivery_of(id, tag, message_with(&[0, 0]))
}

fn receipts(ids: &[&str]) -> String {
    ids.iter().map(|id| format!("RECEIPT\nreceipt-id:{id}\n\n\0\n")).collect()
}

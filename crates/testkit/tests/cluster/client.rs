//! One connection to a node's gateway, as any client has it. It checks that each request gets one reply, in order.

use std::collections::VecDeque;

use leveret_gateway::Gateway;
use leveret_model::{
    ConnectionId, ConnectionRequest, Credentials, Delivery, ErrorKind, Event, Flow, Input, Login,
    MqttRequest, Negotiated, Operation, Properties, Publish, PublishRun, Reply, Request, RequestHeader,
    SessionRequest, StreamDelivery, StreamRecipient, StreamRequest, Time, Token,
};

use crate::promises::{ConnectionNumber, Key};

pub const SESSION: u16 = 1;

pub struct Outgoing {
    pub exchange: &'static str,
    pub routing_key: Vec<u8>,
    pub reply_to: Option<Vec<u8>>,
    pub keys: Vec<Key>,
    pub is_mandatory: bool,
}

/// What a client's own part is told.
pub enum Heard {
    Reply(Reply),
    Delivery(Delivery),
    /// For the next publish in turn.
    Confirm,
    Returned(Key),
    Slice(Box<StreamDelivery>),
    /// It is to become the single active consumer.
    Activated,
    /// With the credit that is now used.
    Drained(u64),
}

pub struct Connection {
    pub number: ConnectionNumber,
    pub node: usize,
    pub run: u64,
    pub id: ConnectionId,
    pub flow: Flow,
    /// Why the broker has closed it.
    pub closure: Option<String>,
    last_token: u32,
    awaited: VecDeque<Token>,
    last_tag: u64,
    confirmed: u64,
}

/// The rest of a body follows from its key, so that any change to it shows.
pub fn body((publisher, number): Key) -> Vec<u8> {
    format!("{publisher} {number} {}", "x".repeat((number * 37 % 300) as usize)).into_bytes()
}

pub fn key_of(bytes: &[u8]) -> Key {
    let mut numbers = str::from_utf8(bytes).unwrap().split(' ').map(|word| word.parse().unwrap());
    let key = (numbers.next().unwrap(), numbers.next().unwrap());
    assert_eq!(bytes, body(key), "a message is altered");
    key
}

impl Connection {
    /// The handshake's replies are checked here, and not passed on.
    pub fn open(gateway: &mut Gateway, number: ConnectionNumber, node: usize, run: u64) -> Self {
        let id = gateway.accept(([127, 0, 0, 1], number as u16).into(), ([127, 0, 0, 1], 5672).into(), None);
        let (flow, closure, last_token, awaited, last_tag, confirmed) = Default::default();
        let mut connection =
            Self { number, node, run, id, flow, closure, last_token, awaited, last_tag, confirmed };
        let login = Login::new("guest".into(), Credentials::Password(b"guest".into()), "PLAIN");
        let open = ConnectionRequest::Open { vhost: "/".into(), negotiated: Negotiated::default() };
        for request in
            [ConnectionRequest::Greet(None, Default::default()), ConnectionRequest::LogIn(login.into()), open]
        {
            connection.awaited.push_back(Token(0));
            let header = RequestHeader { wants_reply: true, ..RequestHeader::default() };
            connection.submit(gateway, Request { header, operation: Operation::Connection(request) }.into());
        }
        connection
    }

    fn submit(&mut self, gateway: &mut Gateway, input: Input<'_>) {
        self.flow = gateway.submit(self.id, vec![input], 0);
    }

    /// Whether all its requests have been answered, and it may send more.
    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty() && self.flow == Flow::Open
    }

    pub fn ask(&mut self, gateway: &mut Gateway, request: SessionRequest) {
        let wants_reply = match &request {
            SessionRequest::Stream(request) => !matches!(
                **request,
                StreamRequest::Append { .. }
                    | StreamRequest::Credit { .. }
                    | StreamRequest::ConsumerUpdated { .. }
            ),
            SessionRequest::Mqtt(request) => !matches!(**request, MqttRequest::Publish { .. }),
            request => !matches!(request, SessionRequest::Settle(..) | SessionRequest::Grant(..)),
        };
        self.last_token += 1;
        self.awaited.extend(wants_reply.then_some(Token(self.last_token)));
        let header = RequestHeader {
            session: SESSION,
            token: Token(self.last_token),
            wants_reply,
            fails_alone: false,
        };
        self.submit(gateway, Request { header, operation: Operation::Session(request) }.into());
    }

    /// Tags begin again with the next session.
    pub fn forget_tags(&mut self) {
        self.last_tag = 0;
    }

    pub fn publish(&mut self, gateway: &mut Gateway, outgoing: &Outgoing, now: Time) {
        let (delivery_mode, reply_to) =
            (fastrand::bool().then_some(Properties::PERSISTENT), outgoing.reply_to.as_deref());
        let properties = Properties { delivery_mode, reply_to, ..Properties::default() }.encode();
        let bodies: Vec<_> = outgoing.keys.iter().copied().map(body).collect();
        let publish = |body| Publish {
            mandatory: outgoing.is_mandatory,
            ..Publish::new(outgoing.exchange.as_bytes(), &outgoing.routing_key, &properties, body)
        };
        let header = RequestHeader { session: SESSION, ..RequestHeader::default() };
        if bodies.len() >= PublishRun::MIN_WORTHWHILE {
            let contents = bodies.iter().map(|body| (&properties[..], &body[..]));
            return self.submit(
                gateway,
                Input::Run(PublishRun::gather(header, &publish(&bodies[0]), contents, now).unwrap()),
            );
        }
        for body in &bodies {
            self.submit(gateway, Request { header, operation: Operation::Publish(publish(body)) }.into());
        }
    }

    pub fn hear(&mut self, event: Event) -> Vec<Heard> {
        match event {
            Event::Reply { token, reply, .. } => {
                assert_eq!(self.awaited.pop_front(), Some(token), "a reply is lost, doubled or reordered");
                match reply {
                    _ if token == Token(0) => Vec::new(),
                    Reply::Message { delivery, .. } => self.delivered(delivery),
                    reply => vec![Heard::Reply(reply)],
                }
            }
            Event::Deliver { delivery, .. } => self.delivered(delivery),
            Event::StreamDelivery { delivery, .. } => {
                if let StreamRecipient::Consumer { first_tag, .. } = delivery.recipient {
                    assert_eq!(first_tag.0, self.last_tag + 1, "a delivery is skipped or doubled");
                    self.last_tag += u64::from(delivery.slice.count);
                }
                vec![Heard::Slice(delivery)]
            }
            Event::ConsumerUpdate { is_active: true, .. } => vec![Heard::Activated],
            Event::Credit { used, is_drained: true, .. } => vec![Heard::Drained(used)],
            Event::Confirm { last, count, outcome, .. } => {
                self.confirmed += count;
                assert!(
                    outcome.is_accepted() && last == self.confirmed,
                    "a confirm is lost, doubled or reordered"
                );
                (0..count).map(|_| Heard::Confirm).collect()
            }
            Event::Returned { message, .. } => vec![Heard::Returned(key_of(message.envelope().body))],
            Event::ConnectionClosed { error, .. } if error.kind == ErrorKind::Forced => {
                self.closure = Some(error.reason);
                Vec::new()
            }
            other => panic!("connection {} has noticed: {other:?}", self.number),
        }
    }

    fn delivered(&mut self, delivery: Delivery) -> Vec<Heard> {
        self.last_tag += 1;
        assert_eq!(delivery.tag.0, self.last_tag, "a delivery is skipped or doubled");
        vec![Heard::Delivery(delivery)]
    }
}

//! The state machine alone. The tests play both the client and the engine.

mod bad_frames;
mod deliveries;
mod handshake;
mod publishing;
mod requests;

use std::sync::Arc;

use leveret_model::{
    ConnectionRequest, Event, Input, Operation, Reply, Request, SessionRequest, StreamRequest, Time,
};
use leveret_stream::frame::{self, FrameWriter, Key};
use leveret_stream::{Connection, Endpoint, Settings};

const NOW: Time = Time(0x0102);
const CORRELATION_ID: u32 = 77;

/// One frame of a client's.
fn command(
    key: Key,
    fields: impl for<'a, 'b> FnOnce(&'a mut FrameWriter<'b>) -> &'a mut FrameWriter<'b>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields(&mut FrameWriter::command(&mut bytes, key, 1));
    bytes
}

/// As `command`, with a correlation id.
fn call(
    key: Key,
    fields: impl for<'a, 'b> FnOnce(&'a mut FrameWriter<'b>) -> &'a mut FrameWriter<'b>,
) -> Vec<u8> {
    command(key, |it| fields(it.u32(CORRELATION_ID)))
}

/// What the broker answers to a `call`, spelt out without the codec.
fn response(key: u8, rest: &[u8]) -> Vec<u8> {
    framed(&[&[0x80, key, 0, 1, 0, 0, 0, CORRELATION_ID as u8], rest].concat())
}

fn framed(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

fn authenticate(mechanism: &str, secret: &[u8]) -> Vec<u8> {
    call(Key::SaslAuthenticate, |it| it.string(mechanism).u32(secret.len() as u32).raw(secret))
}

fn split(mut bytes: &[u8]) -> Vec<&[u8]> {
    std::iter::from_fn(|| bytes.split_off(..frame::announced_size(bytes)?)).collect()
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

struct Client(Connection);

impl Client {
    fn connect(settings: Settings) -> Self {
        Self(Connection::new(Arc::new(settings), Endpoint { host: "mq".into(), port: 5552 }))
    }

    /// It has been told the mechanisms.
    fn greeted(self) -> Self {
        let mut client = self;
        let properties = call(Key::PeerProperties, |it| it.properties(&[("connection_name", "orders")]));
        client.ask(&properties, Reply::Greeting { cluster_name: "east".into() });
        client.ask(&call(Key::SaslHandshake, |it| it), Reply::Done);
        client
    }

    fn tuned(settings: Settings, frame_max: u32) -> Self {
        let mut client = Self::connect(settings).greeted();
        client.ask(&authenticate("PLAIN", b"\0ann\0secret"), Reply::Done);
        assert!(client.send(&command(Key::Tune, |it| it.u32(frame_max).u32(5))).is_empty());
        client
    }

    fn opened(mut self) -> Self {
        self.ask(&call(Key::Open, |it| it.string("/")), Reply::Done);
        self
    }

    fn open() -> Self {
        Self::tuned(Settings::default(), 0).opened()
    }

    /// The engine's requests for whole frames, without those that open the session.
    fn send(&mut self, bytes: &[u8]) -> Vec<Request<'static>> {
        let (used, inputs) = self.0.decode(bytes, NOW);
        assert_eq!(used, bytes.len());
        let request = |input| match input {
            Input::Request(Request {
                operation: Operation::Session(SessionRequest::Open | SessionRequest::EnableConfirms),
                ..
            }) => None,
            Input::Request(request) => Some(request),
            Input::Run(_) => panic!("runs are for AMQP"),
        };
        inputs.into_iter().filter_map(request).collect()
    }

    fn send_one(&mut self, bytes: &[u8]) -> Request<'static> {
        let [request] = self.send(bytes).try_into().unwrap();
        request
    }

    /// What the client gets for the event.
    fn tell(&mut self, event: Event) -> Vec<u8> {
        let mut out = Vec::new();
        self.0.encode(&[event], &mut out);
        out
    }

    fn reply(&mut self, to: &Request<'_>, reply: Reply) -> Vec<u8> {
        assert!(to.header.wants_reply);
        self.tell(Event::Reply { session: to.header.session, token: to.header.token, reply })
    }

    fn ask(&mut self, bytes: &[u8], reply: Reply) -> Vec<u8> {
        let request = self.send_one(bytes);
        self.reply(&request, reply)
    }
}

fn to_connection<'a>(request: &'a Request<'_>) -> &'a ConnectionRequest {
    let Operation::Connection(request) = &request.operation else { panic!("{request:?}") };
    request
}

fn to_stream<'a>(request: &'a Request<'_>) -> &'a StreamRequest {
    let Operation::Session(SessionRequest::Stream(request)) = &request.operation else {
        panic!("{request:?}")
    };
    request
}

//! The bytes of a STOMP socket, from its start and after a CONNECT of each version. However the reads cut them, the
//! same messages must be published, and the client must get the same frames. Each message is delivered back, and so
//! is one whose properties are the input itself. No text in them may make a header or a frame of its own.
//!
//! An input is the sizes of four reads, which repeat, and then the bytes.

use std::sync::Arc;

use bytes::BytesMut;
use leveret_model::{
    ConnectionRequest, Delivery, DeliveryTag, Envelope, Event, Input, InputList, Message, MessageId, Name,
    Operation, Outbound, Properties, ProtocolConnection, PublishOutcome, Reply, Request, SessionRequest,
    TableBuf, TagRange, Time, Value,
};
use leveret_stomp::{Connection, Settings};

const MAX_FRAME_BYTES: usize = 3000;
const MAX_PROPERTIES_BYTES: usize = 600;
/// It stands for the connection's random name, in the input and in the output.
const SESSION: &[u8] = b"session-0000000000000000000000";
const OPENING_DELIVERIES: u64 = 4;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    frames: Vec<Vec<u8>>,
    published: Vec<Vec<u8>>,
}

/// A connection, and an engine that agrees to everything.
struct Run {
    connection: Connection,
    outcome: Outcome,
    session: Vec<u8>,
    confirmed: u64,
    unacked: Vec<u64>,
}

pub fn check(input: &[u8]) {
    let Some((read_sizes, bytes)) = input.split_first_chunk::<4>() else { return };
    let read_sizes = read_sizes.map(|size| usize::from(size) + 1);
    for version in [None, Some("1.0"), Some("1.1"), Some("1.2")] {
        let (cut, whole) = (serve(version, bytes, read_sizes), serve(version, bytes, [usize::MAX; 4]));
        assert_eq!(cut, whole);
        if let Some(version) = version {
            let published = whole.published.into_iter().filter_map(|it| Message::decode(it.into()));
            let foreign = Envelope { routing_key: bytes, properties: bytes, ..Envelope::default() };
            let foreign =
                Properties::check(bytes).map(|()| Message::new(&foreign, Time(1), &mut BytesMut::new()));
            let mut run = Run::new(Some(version));
            published.chain(foreign).for_each(|message| run.deliver(message));
        }
    }
}

fn serve(version: Option<&str>, bytes: &[u8], read_sizes: [usize; 4]) -> Outcome {
    let mut run = Run::new(version);
    let bytes = replaced(bytes, SESSION, &run.session);
    let (mut rest, mut unused, mut sizes) = (&bytes[..], Vec::new(), read_sizes.iter().cycle());
    while !rest.is_empty() {
        unused.extend_from_slice(rest.split_off(..rest.len().min(*sizes.next().unwrap())).unwrap());
        unused.drain(..run.read(&unused));
        assert!(unused.len() < MAX_FRAME_BYTES, "more than a frame is left over");
        assert!(run.connection.awaited_bytes(&unused).is_none_or(|bytes| bytes > unused.len()));
    }
    run.outcome
}

fn replaced(mut bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    while let [first, after_first @ ..] = bytes {
        let after = bytes.strip_prefix(from);
        result.extend_from_slice(if after.is_some() { to } else { std::slice::from_ref(first) });
        bytes = after.unwrap_or(after_first);
    }
    result
}

impl Run {
    /// With a version, it is connected, and holds deliveries of the subscriptions `a` and `b`.
    fn new(version: Option<&str>) -> Self {
        let settings = Settings {
            max_frame_size: MAX_FRAME_BYTES,
            max_properties_bytes: MAX_PROPERTIES_BYTES,
            implicit_connect: true,
            ..Settings::default()
        };
        let connection = Connection::new(Arc::new(settings), false);
        let mut run = Self {
            connection,
            outcome: Outcome::default(),
            session: SESSION.into(),
            confirmed: 0,
            unacked: Vec::new(),
        };
        let Some(version) = version else { return run };
        run.read(format!("CONNECT\naccept-version:{version}\n\n\0").as_bytes());
        run.read(b"SUBSCRIBE\nid:a\ndestination:q\nack:client\n\n\0");
        run.read(b"SUBSCRIBE\nid:b\ndestination:q\nack:client-individual\n\n\0");
        let empty = Envelope { properties: &[0, 0], ..Envelope::default() };
        (0..OPENING_DELIVERIES)
            .for_each(|_| run.deliver(Message::new(&empty, Time(1), &mut BytesMut::new())));
        run
    }

    fn read(&mut self, bytes: &[u8]) -> usize {
        let mut inputs = InputList::default();
        let used = self.connection.decode(bytes, Time(1), &mut inputs);
        loop {
            for input in inputs.take() {
                match input {
                    Input::Request(request) => self.answer(request),
                    Input::Run(run) => run.requests().for_each(|request| self.answer(request)),
                }
            }
            inputs.clear();
            if !self.connection.has_follow_ups() {
                assert!(self.connection.wants_input(), "it waits for nothing");
                return used;
            }
            self.connection.take_follow_ups(Time(1), &mut inputs);
        }
    }

    fn answer(&mut self, Request { header, operation }: Request<'_>) {
        let (session, token, mut reply) = (header.session, header.token, Reply::Done);
        match operation {
            Operation::Publish(publish) => {
                self.publish(&publish.envelope);
                self.confirmed += 1;
                self.tell(Event::Confirm {
                    session,
                    last: self.confirmed,
                    count: 1,
                    outcome: PublishOutcome::Routed,
                });
            }
            Operation::Session(SessionRequest::Settle(range, _)) => self.settle(range),
            Operation::Session(SessionRequest::CommitWhole(whole)) => {
                whole.publishes.iter().for_each(|it| self.publish(&it.message.envelope()));
                whole.settlements.iter().for_each(|&(_, tag, _)| self.settle(TagRange::One(tag)));
            }
            Operation::Session(SessionRequest::DeclareQueue(_)) => {
                reply = Reply::Queue { name: "amq.gen-1".into(), ready: 0, consumers: 0, is_new: true };
            }
            Operation::Session(SessionRequest::Cancel(tag)) => reply = Reply::Cancelled(tag),
            Operation::Connection(ConnectionRequest::Abort(error)) => {
                self.tell(Event::ConnectionClosed { token, error });
            }
            _ => {}
        }
        if header.wants_reply {
            self.tell(Event::Reply { session, token, reply });
        }
    }

    fn publish(&mut self, message: &Envelope<'_>) {
        assert!(
            Properties::check(message.properties).is_ok() && message.properties.len() <= MAX_PROPERTIES_BYTES
        );
        assert!(message.exchange.len().max(message.routing_key.len()) <= 255);
        let stored = Message::new(message, Time(1), &mut BytesMut::new()).parts().concat();
        self.outcome.published.push(replaced(&stored, &self.session, SESSION));
    }

    /// The real engine would close the session for a tag that it does not hold.
    fn settle(&mut self, range: TagRange) {
        let (TagRange::One(tag) | TagRange::Through(tag)) = range else { panic!("it settles all") };
        let last = self.unacked.iter().position(|&held| held == tag.0).expect("the tag is not held");
        self.unacked.drain(if range == TagRange::One(tag) { last } else { 0 }..=last);
    }

    fn deliver(&mut self, message: Message) {
        let (tag, body) = (self.unacked.last().map_or(1, |last| last + 1), message.envelope().body.to_vec());
        self.unacked.push(tag);
        let consumer_tag = Some(Name::from(if tag % 2 == 1 { "T_a" } else { "T_b" }));
        let delivery = Delivery {
            tag: DeliveryTag(tag),
            message_id: MessageId(tag),
            message,
            redelivered: false,
            annotations: None,
        };
        self.tell(Event::Deliver { session: 1, consumer_tag, delivery });
        let (headers, found) = split(self.outcome.frames.last().unwrap());
        assert_eq!(found, replaced(&body, &self.session, SESSION));
        for name in ["subscription:", "destination:", "message-id:", "redelivered:"] {
            assert_eq!(headers.iter().filter(|line| line.starts_with(name.as_bytes())).count(), 1);
        }
    }

    fn tell(&mut self, event: Event) {
        let mut out = Outbound::default();
        out.note_frame_ends();
        self.connection.encode(&[event], Time(1), &mut out);
        let (bytes, mut start) = (out.slices(0).flat_map(|slice| slice.to_vec()).collect::<Vec<u8>>(), 0);
        for end in out.take_frame_ends() {
            let frame = &bytes[std::mem::replace(&mut start, end)..end];
            if let Some(name) = split(frame).0.iter().find_map(|line| line.strip_prefix(b"session:"))
                && frame.starts_with(b"CONNECTED\n")
            {
                self.session = name.into();
            }
            self.outcome.frames.push(replaced(frame, &self.session, SESSION));
        }
        assert_eq!(start, bytes.len(), "a frame has no end");
    }
}

/// The header lines and the body of exactly one frame, as the simplest client would read it.
fn split(frame: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let head_bytes = frame.windows(2).position(|pair| pair == b"\n\n").unwrap();
    let (head, body) = (&frame[..head_bytes], frame[head_bytes + 2..].strip_suffix(b"\0\n").unwrap());
    assert!(!head.contains(&0) && !head.contains(&b'\r'));
    let headers: Vec<_> = head.split(|&byte| byte == b'\n').skip(1).collect();
    assert!(headers.iter().all(|line| line.iter().position(|&byte| byte == b':') > Some(0)));
    let lengths: Vec<_> = headers.iter().filter_map(|line| line.strip_prefix(b"content-length:")).collect();
    assert_eq!(lengths, Vec::from_iter((!body.is_empty()).then_some(body.len().to_string().as_bytes())));
    (headers, body)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let session = String::from_utf8_lossy(SESSION);
    let naming = |id, tag| format!("id:T_{id}@@{session}@@{tag}\nmessage-id:T_{id}@@{session}@@{tag}\n");
    let (a, b) = (naming("a", 3), naming("b", 4));
    let frames = [
        "STOMP\r\naccept-version:1.1,1.2\r\nlogin:a\\cb\r\npasscode:\\x\r\nheart-beat:1,2\r\n\r\n\0\nDISCONNECT\nreceipt:1\n\n\0".into(),
        "SEND\ndestination:/exchange/x/k%2F\na\\c:\\n\\\\\npriority:1\npersistent:true\ncontent-length:3\nreceipt:1\n\na\0b\0\
         SEND\ndestination:/queue/q\nx-max-length:1\nreply-to:/temp-queue/t\ntimestamp:1\n\nbody\0"
            .into(),
        format!("SEND\ndestination:/reply-queue/r\n\n{}\0", "long ".repeat(250)),
        "SUBSCRIBE\nid:c\ndestination:/topic/t\ndurable:true\nprefetch-count:1\nx-stream-offset:offset=1\n\
         x-stream-filter:a,b\nreceipt:1\n\n\0UNSUBSCRIBE\nid:c\ndurable:true\n\n\0UNSUBSCRIBE\nid:a\n\n\0"
            .into(),
        format!("ACK\n{b}receipt:1\n\n\0NACK\n{a}requeue:false\n\n\0"),
        format!(
            "BEGIN\ntransaction:t\n\n\0SEND\ndestination:/amq/queue/q\ntransaction:t\nreceipt:1\n\n\0\
             ACK\n{a}transaction:t\n\n\0UNSUBSCRIBE\nid:a\n\n\0COMMIT\ntransaction:t\n\n\0ABORT\ntransaction:t\n\n\0"
        ),
    ];
    let headers = TableBuf::of([("destination", Value::text("a\n\nb\0"))]);
    let properties =
        Properties { headers: Some(headers.as_table()), reply_to: Some(b"\r\n"), ..Properties::default() };
    let inputs = frames.into_iter().map(String::into_bytes).chain([properties.encode()]);
    inputs.map(|bytes| [&[0, 9, 2, 200], &bytes[..]].concat()).collect()
}

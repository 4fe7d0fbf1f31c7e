//! A connection against a scripted engine. The packets are written out, so that no code of the crate's reads them.

mod bad_packets;
mod delivering;
mod handshake;
mod matching;
mod publishing;

use bytes::BytesMut;
use leveret_convert::mqtt::{Converter, Incoming};
use leveret_model::{
    Delivery, DeliveryTag, Envelope, Event, Input, InputList, Message, MessageId, MqttReply, MqttRequest,
    Operation, Outbound, Packet, ProtocolConnection, Reply, Request, RequestHeader, SessionRequest, Time,
    TopicSubscription,
};
use leveret_mqtt::{Connection, Settings};

const NOW: Time = Time(1);
/// The property of a CONNECT for a session that outlasts it.
const DURABLE: &[u8] = b"\x11\0\0\0\x3c";

fn packet(first_byte: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    assert!(body.len() < 128);
    [&[first_byte, body.len() as u8], &body[..]].concat()
}

fn connect_v5(properties: &[u8]) -> Vec<u8> {
    packet(0x10, &[b"\0\x04MQTT\x05\0\0\x3c", &[properties.len() as u8], properties, b"\0\x02me"])
}

fn connect_v311() -> Vec<u8> {
    packet(0x10, &[b"\0\x04MQTT\x04\x02\0\x3c\0\x02me"])
}

fn subscription(filter: &str, qos: u8) -> TopicSubscription {
    TopicSubscription { filter: filter.into(), qos, ..TopicSubscription::default() }
}

fn stored(envelope: &Envelope<'_>) -> Message {
    Message::new(envelope, NOW, &mut BytesMut::new())
}

fn message(topic: &str, qos: u8, payload: &[u8]) -> Message {
    let message = Incoming { topic: topic.as_bytes(), qos, payload, ..Incoming::default() };
    stored(&Converter::default().publish(b"amq.topic", &message, 1000).unwrap().envelope)
}

/// The packet id that follows from this message's id is `number`.
fn message_id(number: u64) -> MessageId {
    MessageId::new(number - 1, true)
}

fn deliver(consumer: &str, number: u64, message: Message) -> Event {
    let (tag, message_id) = (DeliveryTag(number), message_id(number));
    let delivery = Delivery { tag, message_id, message, redelivered: false, annotations: None };
    Event::Deliver { session: 1, consumer_tag: Some(consumer.into()), delivery }
}

struct Peer {
    connection: Connection,
    /// In short, since they were last looked at.
    requests: Vec<String>,
    /// The requests that have had no reply yet.
    awaited: Vec<RequestHeader>,
    last_header: RequestHeader,
}

impl Peer {
    fn new(settings: Settings) -> Self {
        let connection = Connection::new(settings.into(), false);
        Self { connection, requests: Vec::new(), awaited: Vec::new(), last_header: RequestHeader::default() }
    }

    fn connected(connect: &[u8], subscriptions: &[TopicSubscription]) -> Self {
        let mut peer = Self::new(Settings::default());
        peer.send(connect);
        peer.accept(subscriptions, &[]);
        peer.requests.clear();
        peer
    }

    /// Answers the handshake. Returns what the client gets.
    fn accept(&mut self, subscriptions: &[TopicSubscription], packets: &[(u16, Packet)]) -> Vec<u8> {
        assert_eq!([self.reply(), self.reply()], [b""; 2]);
        let (subscriptions, packets) = (subscriptions.to_vec(), packets.to_vec());
        let is_session_present = !subscriptions.is_empty() || !packets.is_empty();
        let connected =
            MqttReply::Connected { client_id: "me".into(), is_session_present, subscriptions, packets };
        self.reply_with(Reply::Mqtt(connected.into()))
    }

    fn send(&mut self, bytes: &[u8]) -> usize {
        let mut inputs = InputList::default();
        let used = self.connection.decode(bytes, NOW, &mut inputs);
        self.note(inputs);
        used
    }

    /// Returns what the client gets.
    fn hear(&mut self, events: &[Event]) -> Vec<u8> {
        let (mut out, mut inputs) = (Outbound::default(), InputList::default());
        self.connection.encode(events, NOW, &mut out);
        if self.connection.has_follow_ups() {
            self.connection.take_follow_ups(NOW, &mut inputs);
        }
        self.note(inputs);
        out.slices(0).flat_map(|slice| slice.to_vec()).collect()
    }

    fn reply_with(&mut self, reply: Reply) -> Vec<u8> {
        let RequestHeader { session, token, .. } = self.awaited.remove(0);
        self.hear(&[Event::Reply { session, token, reply }])
    }

    fn reply(&mut self) -> Vec<u8> {
        self.reply_with(Reply::Done)
    }

    /// The engine carries out the last request, which is an `Abort`.
    fn abort(&mut self) -> Vec<u8> {
        assert!(self.requests.last().is_some_and(|last| last.starts_with("Abort")), "{:?}", self.requests);
        let error = leveret_model::ErrorKind::Malformed.because("");
        self.hear(&[Event::ConnectionClosed { token: self.last_header.token, error }])
    }

    fn asked(&mut self) -> Vec<String> {
        std::mem::take(&mut self.requests)
    }

    fn note(&mut self, mut inputs: InputList) {
        let mut note = |Request { header, operation }: Request<'_>| {
            self.requests.push(describe(&operation));
            self.awaited.extend(header.wants_reply.then_some(header));
            self.last_header = header;
        };
        for input in inputs.take() {
            match input {
                Input::Request(request) => note(request),
                Input::Run(run) => run.requests().for_each(&mut note),
            }
        }
    }
}

fn describe(operation: &Operation<'_>) -> String {
    let publish = |it: Envelope<'_>| format!("Publish {}", String::from_utf8_lossy(it.routing_key));
    match operation {
        Operation::Publish(it) => publish(it.envelope),
        Operation::Session(SessionRequest::Mqtt(request)) => match &**request {
            MqttRequest::Publish { publish: it, retained_topic, packet_id } => {
                format!("{} {retained_topic:?} {packet_id:?}", publish(it.message.envelope()))
            }
            MqttRequest::SetPacket { packet_id, packet, settled } => {
                format!("{packet:?} {packet_id} {:?}", settled.map(|tag| tag.0))
            }
            other => format!("{other:?}"),
        },
        Operation::Session(SessionRequest::Settle(range, disposition)) => {
            format!("{disposition:?} {range:?}").replace("(DeliveryTag", "").replace("))", ")")
        }
        Operation::Session(request) => format!("{request:?}"),
        Operation::Connection(request) => format!("{request:?}"),
    }
}

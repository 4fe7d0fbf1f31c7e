//! Builds what a client might send, and feeds it to a splitter as a socket would.

use fastrand::Rng;
use leveret_amqp091::method::{BasicAck, BasicPublish};
use leveret_amqp091::{Command, Commands, Limits, ReplyCode, Splitter, WriteMethod, frame};
use leveret_model::{Properties, TableBuf, Value};

pub const LIMITS: Limits = Limits { frame_max: 4096, max_message_size: 10_000 };

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Method { channel: u16, payload: Vec<u8> },
    Publish { channel: u16, routing_key: Vec<u8>, properties: Vec<u8>, body: Vec<u8> },
    Fault { channel: u16, code: ReplyCode },
}

pub fn raw(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

pub fn method(channel: u16, method: &impl WriteMethod) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.write(&mut bytes, channel);
    bytes
}

pub fn header(channel: u16, properties: &[u8], body_size: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::write_content_header(&mut bytes, channel, properties, body_size);
    bytes
}

pub fn ack(channel: u16, delivery_tag: u64) -> (Vec<u8>, Seen) {
    let bytes = method(channel, &BasicAck { delivery_tag, multiple: false });
    let payload = bytes[7..bytes.len() - 1].to_vec();
    (bytes, Seen::Method { channel, payload })
}

/// The frames of one command, last first, each with what the splitter gives once it has that frame.
fn command(random: &mut Rng, channel: u16) -> Vec<(Vec<u8>, Option<Seen>)> {
    if random.u8(..4) == 0 {
        let (bytes, seen) = ack(channel, random.u64(..));
        return vec![(bytes, Some(seen))];
    }
    let routing_key = random.u32(..).to_string().into_bytes();
    let headers = TableBuf::default().with("n", Value::Integer(random.i64(..)));
    let properties = Properties { headers: random.bool().then(|| headers.as_table()), ..Default::default() };
    let properties = properties.encode();
    let mut body = vec![0; [0, 1, 20, 20, 300, 300, 4088, 4089, 10_000, 10_001][random.usize(..10)]];
    random.fill(&mut body);
    let mut frames = vec![
        (method(channel, &BasicPublish { routing_key: &routing_key, ..Default::default() }), None),
        (header(channel, &properties, body.len()), None),
    ];
    let piece_size = if random.bool() { 4088 } else { body.len() / 3 + 1 };
    frames.extend(body.chunks(piece_size).map(|piece| (raw(frame::TYPE_BODY, channel, piece), None)));
    if body.len() as u64 > LIMITS.max_message_size {
        frames[1].1 = Some(Seen::Fault { channel, code: ReplyCode::PreconditionFailed });
    } else {
        frames.last_mut().unwrap().1 = Some(Seen::Publish { channel, routing_key, properties, body });
    }
    frames.reverse();
    frames
}

/// A sound stream on three interleaved channels, with heartbeats and oversize messages, and its commands.
pub fn random_stream(random: &mut Rng, frames: usize) -> (Vec<u8>, Vec<Seen>) {
    let (mut bytes, mut expected, mut channel) = (Vec::new(), Vec::new(), 1);
    let mut pending = [const { Vec::new() }; 4];
    for _ in 0..frames {
        match random.u8(..12) {
            0 => bytes.extend(frame::HEARTBEAT),
            1..4 => channel = random.u16(1..4),
            _ => {}
        }
        let frames = &mut pending[usize::from(channel)];
        if frames.is_empty() {
            *frames = command(random, channel);
        }
        let (frame, seen) = frames.pop().unwrap();
        bytes.extend(frame);
        expected.extend(seen);
    }
    (bytes, expected)
}

pub fn split(mut stream: &[u8], mut read_size: impl FnMut() -> usize) -> Vec<Seen> {
    let (mut splitter, mut commands) = (Splitter::new(LIMITS), Commands::default());
    let (mut buffer, mut seen) = (Vec::new(), Vec::new());
    while !stream.is_empty() {
        buffer.extend_from_slice(stream.split_off(..read_size().min(stream.len())).unwrap());
        let used = splitter.split(&buffer, &mut commands);
        seen.extend(commands.iter(&buffer).map(to_seen));
        buffer.drain(..used);
    }
    let fatal = matches!(seen.last(), Some(Seen::Fault { code, .. }) if code.closes_connection());
    assert_eq!(splitter.has_failed(), fatal);
    seen
}

fn to_seen(command: Command<'_>) -> Seen {
    match command {
        Command::Method { channel, payload } => Seen::Method { channel, payload: payload.to_vec() },
        Command::Fault { channel, exception } => Seen::Fault { channel, code: exception.code },
        Command::Publish { channel, publish, content } => {
            assert!(content.shared_body.is_none_or(|shared| shared == content.body));
            assert!(Properties::parse(content.properties).is_ok());
            let (properties, body) = (content.properties.to_vec(), content.body.to_vec());
            Seen::Publish { channel, routing_key: publish.routing_key.to_vec(), properties, body }
        }
    }
}

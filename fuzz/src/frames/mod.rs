//! The bytes of a socket. They must give the same commands however the reads cut them, and each command
//! must survive being written and read again. Then a broker gets them.
//!
//! An input is the sizes of four reads, which repeat, and then the stream.

mod broker;

use leveret_amqp091::frame::{self, Frame};
use leveret_amqp091::method::{BasicAck, BasicConsume, BasicPublish, QueueDeclare};
use leveret_amqp091::{Command, Commands, Limits, Method, Splitter, WriteMethod};
use leveret_model::Properties;

use crate::tables;

/// Small, so that short inputs reach them.
const LIMITS: Limits = Limits { frame_max: 256, max_message_size: 600 };

#[derive(Debug, PartialEq)]
enum Seen {
    /// The command, written again as frames.
    Command(Vec<u8>),
    Fault(u16, String),
}

pub fn check(input: &[u8]) {
    let Some((read_sizes, stream)) = input.split_first_chunk::<4>() else { return };
    let read_sizes = read_sizes.map(|size| usize::from(size) + 1);
    let whole = split(stream, LIMITS, [usize::MAX; 4]);
    assert_eq!(split(stream, LIMITS, read_sizes), whole);
    for seen in whole {
        if let Seen::Command(frames) = &seen {
            assert_eq!(split(frames, LIMITS, [usize::MAX; 4]), [seen]);
        }
    }
    // A length that is out of step with its payload would keep most mutations from the method's parser.
    check_method(stream);
    broker::check(stream, read_sizes);
}

fn split(mut stream: &[u8], limits: Limits, read_sizes: [usize; 4]) -> Vec<Seen> {
    let (mut splitter, mut commands) = (Splitter::new(limits), Commands::default());
    let (mut buffer, mut seen) = (Vec::new(), Vec::new());
    for size in read_sizes.into_iter().cycle() {
        let Some(read) = stream.split_off(..size.min(stream.len())).filter(|it| !it.is_empty()) else {
            break;
        };
        buffer.extend_from_slice(read);
        let used = splitter.split(&buffer, &mut commands);
        seen.extend(commands.iter(&buffer).map(examine));
        commands.clear();
        buffer.drain(..used);
        assert!(buffer.len() < limits.frame_max as usize + frame::OVERHEAD, "more than a frame is left over");
    }
    seen
}

fn examine(command: Command<'_>) -> Seen {
    let mut frames = Vec::new();
    match command {
        Command::Fault { channel, exception } => return Seen::Fault(channel, format!("{exception:?}")),
        Command::Method { channel, payload } => {
            check_method(payload);
            frames = method_frame(channel, payload);
        }
        Command::Publish { channel, publish, content } => {
            assert!(content.body.len() as u64 <= LIMITS.max_message_size);
            assert!(content.shared_body.is_none_or(|shared| shared == content.body));
            assert_eq!(Properties::parse(content.properties).unwrap().encode(), content.properties);
            write_message(&mut frames, channel, publish, content.properties, content.body);
        }
    }
    Seen::Command(frames)
}

fn check_method(payload: &[u8]) {
    let Ok(method) = Method::parse(payload) else { return };
    let mut written = Vec::new();
    method.write(&mut written, 1);
    let again = Frame::parse(&written, u32::MAX).unwrap().unwrap().payload;
    assert_eq!((Method::parse(again), again.len()), (Ok(method), payload.len()));
}

fn method_frame(channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = (payload.len() as u32).to_be_bytes();
    [&[frame::TYPE_METHOD][..], &channel.to_be_bytes(), &size, payload, &[0xCE]].concat()
}

fn write_message(out: &mut Vec<u8>, channel: u16, publish: BasicPublish<'_>, properties: &[u8], body: &[u8]) {
    publish.write(out, channel);
    frame::write_content_header(out, channel, properties, body.len());
    frame::write_body(out, channel, body, LIMITS.frame_max);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let table = tables::sample();
    let properties = Properties { headers: Some(table.as_table()), ..Properties::default() }.encode();
    let publish = BasicPublish { routing_key: b"payments", ..BasicPublish::default() };
    let messages = [0, 20, 500, 700].map(|size| {
        let mut stream = frame::HEARTBEAT.to_vec();
        write_message(&mut stream, 1, publish, &properties, &vec![b'x'; size]);
        QueueDeclare { arguments: table.as_table(), ..QueueDeclare::default() }.write(&mut stream, 2);
        stream
    });
    let methods = bare_methods().flat_map(|payload| [method_frame(1, &payload), payload]);
    let streams = methods.chain(messages).chain([broker::handshake(), round_trip()]);
    streams.map(|stream| [&[0, 6, 40, 200], &stream[..]].concat()).collect()
}

/// A payload for each method. Zeros are a sound value for every field, so one of these lengths fits each.
fn bare_methods() -> impl Iterator<Item = Vec<u8>> {
    let ids = (10..=90).flat_map(|class| (10..=120).map(move |method| [0, class, 0, method]));
    ids.filter_map(|id| {
        (0..24).map(|size| [&id[..], &vec![0; size]].concat()).find(|payload| Method::parse(payload).is_ok())
    })
}

/// A message is published, consumed and acked.
fn round_trip() -> Vec<u8> {
    let (mut stream, queue) = (Vec::new(), b"q");
    QueueDeclare { queue, durable: true, ..QueueDeclare::default() }.write(&mut stream, 1);
    BasicConsume { queue, ..BasicConsume::default() }.write(&mut stream, 2);
    let publish = BasicPublish { routing_key: queue, ..BasicPublish::default() };
    write_message(&mut stream, 1, publish, &Properties::default().encode(), b"body");
    BasicAck { delivery_tag: 0, multiple: true }.write(&mut stream, 2);
    stream
}

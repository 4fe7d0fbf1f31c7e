//! The bytes of a socket of the stream protocol, from its start and after its handshake. However the reads cut them,
//! the client must get the same answers, in whole frames, and the same entries must be appended.
//!
//! An input is the sizes of four reads, which repeat, and then the bytes.

use std::sync::Arc;

use leveret_model::{
    ChunkEntries, ChunkPosition, ConnectionRequest, EntryContent, Event, Input, Message, MessageId,
    Operation, PublishOutcome, Reply, Request, SessionRequest, StreamDelivery, StreamRecipient,
    StreamRequest, StreamSlice, Time,
};
use leveret_stream::frame::{self, FrameWriter, Key};
use leveret_stream::{Connection, Endpoint, Settings};

const MAX_MESSAGE_SIZE: u64 = 200;
/// No frame may be larger before the handshake is over, and the limits here allow no larger one after it.
const MAX_FRAME_BYTES: u32 = 16 << 10;

/// What does not depend on where chunks end.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    responses: Vec<u8>,
    /// With their publishers.
    entries: Vec<(u8, String)>,
    confirmed_ids: usize,
}

pub fn check(input: &[u8]) {
    let Some((read_sizes, bytes)) = input.split_first_chunk::<4>() else { return };
    let read_sizes = read_sizes.map(|size| usize::from(size) + 1);
    for opening in [Vec::new(), handshake()] {
        assert_eq!(serve(&opening, bytes, read_sizes), serve(&opening, bytes, [usize::MAX; 4]));
    }
}

fn serve(opening: &[u8], mut bytes: &[u8], read_sizes: [usize; 4]) -> Outcome {
    let frame_max = MAX_FRAME_BYTES - MAX_MESSAGE_SIZE as u32;
    let settings = Settings { frame_max, max_message_size: MAX_MESSAGE_SIZE, ..Settings::default() };
    let mut connection = Connection::new(Arc::new(settings), Endpoint { host: "mq".into(), port: 1 });
    let (mut buffer, mut outcome, mut sizes) =
        (opening.to_vec(), Outcome::default(), read_sizes.iter().cycle());
    loop {
        let (used, inputs) = connection.decode(&buffer, Time(1));
        buffer.drain(..used);
        assert!(buffer.len() < MAX_FRAME_BYTES as usize, "more than a frame is left over");
        for input in inputs {
            let Input::Request(request) = input else { panic!("runs are for AMQP") };
            answer(&mut connection, request, &mut outcome);
        }
        if bytes.is_empty() {
            break;
        }
        buffer.extend_from_slice(bytes.split_off(..bytes.len().min(*sizes.next().unwrap())).unwrap());
    }
    assert_eq!(connection.held_bytes(), 0, "something has had no answer");
    assert_eq!(outcome.confirmed_ids, outcome.entries.len());
    frames(&outcome.responses);
    outcome.entries.sort_by_key(|(publisher, _)| *publisher);
    outcome
}

/// Plays an engine that agrees to everything.
fn answer(connection: &mut Connection, Request { header, operation }: Request<'_>, outcome: &mut Outcome) {
    let (session, token) = (header.session, header.token);
    let event = match operation {
        Operation::Connection(ConnectionRequest::Fail(error) | ConnectionRequest::Abort(error)) => {
            // The reason can name a limit, which depends on how far the handshake had got when the frame came.
            Event::ConnectionClosed { token, error: error.kind.because("") }
        }
        Operation::Connection(ConnectionRequest::Greet(..)) => {
            Event::Reply { session, token, reply: Reply::Greeting { cluster_name: String::new() } }
        }
        Operation::Session(SessionRequest::Stream(request)) if !header.wants_reply => {
            if let StreamRequest::Append { publisher, chunk, sequences } = *request {
                append(connection, publisher, chunk, &sequences, outcome);
            }
            return;
        }
        _ if header.wants_reply => Event::Reply { session, token, reply: Reply::Done },
        _ => return,
    };
    connection.encode(&[event], &mut outcome.responses);
}

fn append(
    connection: &mut Connection,
    publisher: u8,
    chunk: Message,
    sequences: &[u64],
    outcome: &mut Outcome,
) {
    let (envelope, start) = (chunk.envelope(), ChunkPosition::default());
    let entries: Vec<_> = ChunkEntries::of(&envelope, start).collect();
    let count = envelope.message_count();
    assert!(count > 0 && count == entries.iter().map(|entry| entry.content.count()).sum::<u32>());
    assert!(sequences.is_empty() || sequences.len() == entries.len());
    outcome.entries.extend(entries.iter().map(|entry| (publisher, format!("{entry:?}"))));

    let mut confirms = Vec::new();
    connection.encode(
        &[Event::Confirm { session: 1, last: 0, count: 1, outcome: PublishOutcome::Routed }],
        &mut confirms,
    );
    outcome.confirmed_ids += frames(&confirms).iter().map(|frame| (frame.len() - 13) / 8).sum::<usize>();

    let slice = StreamSlice { chunk: chunk.clone(), first_offset: 0, start, skip: 0, count, bytes: 0 };
    let recipient = StreamRecipient::Subscription { number: 0, last_chunk: 0, continues: false };
    let (delivery, mut sent) =
        (StreamDelivery { recipient, chunk_id: MessageId(1), slice }.into(), Vec::new());
    connection.encode(&[Event::StreamDelivery { session: 1, delivery }], &mut sent);
    assert!(frames(&sent).len() == 1 && sent.ends_with(envelope.body));
}

fn frames(mut bytes: &[u8]) -> Vec<&[u8]> {
    let frames = std::iter::from_fn(|| bytes.split_off(..frame::announced_size(bytes)?)).collect();
    assert!(bytes.is_empty(), "a frame is cut short");
    frames
}

fn handshake() -> Vec<u8> {
    let mut bytes = Vec::new();
    FrameWriter::command(&mut bytes, Key::PeerProperties, 1).u32(1).properties(&[("connection_name", "a")]);
    FrameWriter::command(&mut bytes, Key::SaslHandshake, 1).u32(2);
    FrameWriter::command(&mut bytes, Key::SaslAuthenticate, 1).u32(3).string("PLAIN").u32(4).raw(b"\0a\0b");
    FrameWriter::command(&mut bytes, Key::Tune, 1).u32(100).u32(60);
    FrameWriter::command(&mut bytes, Key::Open, 1).u32(4).string("/");
    bytes
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (mut publishes, mut requests, mut batch) = (Vec::new(), Vec::new(), Vec::new());
    EntryContent::Batch { compression: 0, count: 2, uncompressed_bytes: 8, data: &[0; 8] }.write(&mut batch);
    FrameWriter::command(&mut publishes, Key::DeclarePublisher, 1).u32(1).u8(1).string("app").string("s");
    FrameWriter::command(&mut publishes, Key::Publish, 1).u8(1).u32(2).u64(1).u32(1).u8(7).u64(2).raw(&batch);
    FrameWriter::command(&mut publishes, Key::Publish, 2).u8(2).u32(1).u64(3).string("eu").u32(0);

    let arguments = [("max-age", "1D"), ("max-length-bytes", "9")];
    FrameWriter::command(&mut requests, Key::Create, 1).u32(1).string("s").properties(&arguments);
    FrameWriter::command(&mut requests, Key::CreateSuperStream, 1)
        .u32(2)
        .string("s")
        .strings(&["a"])
        .strings(&["0"])
        .u32(0);
    FrameWriter::command(&mut requests, Key::Subscribe, 1)
        .u32(3)
        .u8(1)
        .string("s")
        .u16(4)
        .u64(9)
        .u16(1)
        .u32(0);
    FrameWriter::command(&mut requests, Key::Credit, 1).u8(1).u16(1);
    FrameWriter::command(&mut requests, Key::StoreOffset, 1).string("app").string("s").u64(1);
    FrameWriter::command(&mut requests, Key::Metadata, 1).u32(4).strings(&["s"]);
    FrameWriter::command(&mut requests, Key::ExchangeCommandVersions, 1).u32(5).u32(1).u16(8).u16(1).u16(2);
    FrameWriter::response(&mut requests, Key::ConsumerUpdate).u32(1).u16(1).u16(1);
    FrameWriter::command(&mut requests, Key::Close, 1).u32(6).u16(1).string("OK");
    [handshake(), publishes, requests].map(|bytes| [&[0, 9, 2, 40], &bytes[..]].concat()).into()
}

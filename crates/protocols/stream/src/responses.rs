//! The responses to a client's requests. Each has all its fields even when it refuses, because Go's client reads
//! fields without regard to the frame's size.

use leveret_model::{ErrorKind, Name, OffsetRange, Reply, StreamRefusal, StreamReply};

use crate::frame::{Code, FrameWriter, Key};
use crate::handshake;
use crate::requests::CallId;
use crate::settings::{Endpoint, Settings};

/// The commands that clients may send, with their highest versions. rstream looks for `Publish` in the second place.
const COMMAND_VERSIONS: [(Key, u16); 19] = [
    (Key::DeclarePublisher, 1),
    (Key::Publish, 2),
    (Key::QueryPublisherSequence, 1),
    (Key::DeletePublisher, 1),
    (Key::Subscribe, 1),
    (Key::Credit, 1),
    (Key::StoreOffset, 1),
    (Key::QueryOffset, 1),
    (Key::Unsubscribe, 1),
    (Key::Create, 1),
    (Key::Delete, 1),
    (Key::Metadata, 1),
    (Key::Close, 1),
    (Key::Heartbeat, 1),
    (Key::Route, 1),
    (Key::Partitions, 1),
    (Key::StreamStats, 1),
    (Key::CreateSuperStream, 1),
    (Key::DeleteSuperStream, 1),
];
/// How `Metadata` refers to this node, and to none.
const THIS_NODE: u16 = 0;
const NO_NODE: u16 = u16::MAX;
/// A statistic of an empty stream: -1.
const NO_OFFSET: u64 = u64::MAX;

pub(crate) fn code_of(reply: &Reply) -> Code {
    match reply {
        Reply::LoginRefused => Code::AuthenticationFailure,
        Reply::Stream(StreamReply::Refused(refusal)) => match refusal {
            StreamRefusal::Error(error) if error.kind == ErrorKind::NotFound => Code::StreamDoesNotExist,
            StreamRefusal::Error(error) if error.kind == ErrorKind::AccessRefused => Code::AccessRefused,
            StreamRefusal::Error(_) => Code::PreconditionFailed,
            StreamRefusal::StreamExists => Code::StreamExists,
            StreamRefusal::SubscriptionExists => Code::SubscriptionExists,
            StreamRefusal::NoSubscription => Code::SubscriptionDoesNotExist,
            StreamRefusal::NoPublisher => Code::PublisherDoesNotExist,
            StreamRefusal::NoOffset => Code::NoOffset,
        },
        _ => Code::Ok,
    }
}

pub(crate) struct Responder<'a> {
    pub settings: &'a Settings,
    pub endpoint: &'a Endpoint,
}

impl Responder<'_> {
    pub fn write(&self, out: &mut Vec<u8>, call: CallId, code: Code, reply: &Reply) {
        let mut frame = FrameWriter::response(out, call.key);
        frame.u32(call.correlation_id);
        if call.key != Key::Metadata {
            frame.code(code);
        }
        match (call.key, reply) {
            (Key::PeerProperties, Reply::Greeting { cluster_name }) => {
                handshake::write_server_properties(&mut frame, cluster_name);
            }
            (Key::SaslHandshake, _) => {
                _ = frame.list(&self.settings.mechanisms, |it, way| it.string(way.name()))
            }
            (Key::Open, _) if code == Code::Ok => {
                let port = self.endpoint.port.to_string();
                frame.properties(&[("advertised_host", &self.endpoint.host), ("advertised_port", &port)]);
            }
            (Key::ExchangeCommandVersions, _) => {
                frame.list(&COMMAND_VERSIONS, |it, &(key, highest)| it.u16(key as u16).u16(1).u16(highest));
            }
            (Key::Metadata, Reply::Stream(StreamReply::Found(found))) => self.metadata(&mut frame, found),
            (Key::Metadata, _) => self.metadata(&mut frame, &[]),
            (Key::StreamStats, Reply::Stream(StreamReply::Range(range))) => statistics(&mut frame, *range),
            (Key::Route | Key::Partitions, Reply::Stream(StreamReply::Names(names))) => {
                frame.list(names, |it, name| it.string(&**name));
            }
            (Key::QueryOffset | Key::QueryPublisherSequence, Reply::Stream(StreamReply::Number(number))) => {
                frame.u64(*number);
            }
            (Key::QueryOffset | Key::QueryPublisherSequence, _) => _ = frame.u64(0),
            (Key::PeerProperties | Key::Open | Key::StreamStats | Key::Route | Key::Partitions, _) => {
                frame.u32(0);
            }
            _ => {}
        }
    }

    /// Any node serves any stream, so this one calls itself the leader, and the client stays with it.
    fn metadata(&self, frame: &mut FrameWriter<'_>, found: &[(Name, bool)]) {
        let nodes: &[_] = if found.iter().any(|&(_, exists)| exists) { &[self.endpoint] } else { &[] };
        frame.list(nodes, |it, node| it.u16(THIS_NODE).string(&node.host).u32(node.port.into()));
        frame.list(found, |it, (stream, exists)| {
            let (code, leader) =
                if *exists { (Code::Ok, THIS_NODE) } else { (Code::StreamDoesNotExist, NO_NODE) };
            let replica_count = 0;
            it.string(&**stream).code(code).u16(leader).u32(replica_count)
        });
    }
}

/// The protocol calls a chunk's first offset its id. Clients see only committed chunks here.
fn statistics(frame: &mut FrameWriter<'_>, range: Option<OffsetRange>) {
    let OffsetRange { first, last_chunk, last } =
        range.unwrap_or(OffsetRange { first: NO_OFFSET, last_chunk: NO_OFFSET, last: NO_OFFSET });
    let figures = [
        ("committed_chunk_id", last_chunk),
        ("committed_offset", last),
        ("first_chunk_id", first),
        ("last_chunk_id", last_chunk),
    ];
    frame.list(&figures, |it, &(name, offset)| it.string(name).u64(offset));
}

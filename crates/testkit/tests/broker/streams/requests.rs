//! The requests of the stream protocol.

use leveret_model::{
    Actor, ChunkBuilder, Command, EntryContent, ErrorKind, OffsetSpec, Password, Pattern, Permission,
    PublishOutcome, ReadStream, StreamPage, StreamRefusal, StreamReply, StreamRequest, Time, UserSpec,
};

use super::*;

fn with_publisher(name: Option<&str>) -> (Node, StreamClient) {
    let node = Node::start();
    let client = StreamClient::new(&node);
    client.create("log");
    client.declare_publisher(1, "log", name).unwrap();
    (node, client)
}

fn kind<T: std::fmt::Debug>(outcome: Result<T, StreamRefusal>) -> ErrorKind {
    let Err(StreamRefusal::Error(error)) = outcome else { panic!("expected an error, not {outcome:?}") };
    error.kind
}

#[test]
fn an_entry_at_or_below_its_publishers_sequence_is_confirmed_and_dropped_also_after_a_crash() {
    let (node, client) = with_publisher(Some("orders"));
    assert_eq!(client.append(1, chunk_of(&["a", "b"]), &[0, 5]), Some(PublishOutcome::Routed));
    node.power_cut();
    let client = StreamClient::new(&node);
    client.declare_publisher(1, "log", Some("orders")).unwrap();
    assert_eq!(client.append(1, chunk_of(&["b"]), &[5]), Some(PublishOutcome::Routed));
    client.append(1, chunk_of(&["old", "c", "c", "early", "d"]), &[4, 7, 7, 6, 8]);
    let kept: Vec<_> = stream_contents(&node, "/", "log").into_iter().map(|(_, text)| text).collect();
    assert_eq!(kept, ["a", "b", "c", "d"]);
    let query = StreamRequest::QuerySequence { reference: "orders".into(), stream: "log".into() };
    assert_eq!(client.ask(query), Ok(Some(StreamReply::Number(8))));
}

#[test]
fn the_confirm_of_a_duplicate_waits_for_the_sync_of_the_first_copy() {
    let (node, client) = with_publisher(Some("orders"));
    node.set_syncing(false);
    assert_eq!([(); 2].map(|()| client.append(1, chunk_of(&["a"]), &[1])), [None, None]);
    node.sync();
    assert!(!client.confirmed().is_empty());
}

#[test]
fn an_append_waits_for_an_alarm_to_end() {
    let (node, client) = with_publisher(None);
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    assert_eq!(client.append(1, chunk_of(&["a"]), &[]), None);
    node.call(|broker| broker.set_alarm(None));
    assert_eq!(client.confirmed(), [PublishOutcome::Routed]);
}

#[test]
fn each_credit_brings_a_slice_of_whole_entries() {
    let (_node, client) = with_publisher(None);
    let mut builder = ChunkBuilder::default();
    builder.push(EntryContent::Amqp10(b"a"), Some(b"eu"));
    builder
        .push(EntryContent::Batch { compression: 0, count: 3, uncompressed_bytes: 5, data: b"batch" }, None);
    builder.push(EntryContent::Amqp10(b"b"), Some(b"eu"));
    client.append(1, builder.finish(b"", b"", Time(0)), &[]);
    client.append(1, chunk_of(&["c"]), &[]);
    client.subscribe((0, "log"), (OffsetSpec::Offset(2), 1), &[]).unwrap();
    assert_eq!(client.heard(), ["1:batch 4:b"]);
    client.ask(StreamRequest::Credit { subscription: 0, credit: 5 }).unwrap();
    assert_eq!(client.heard(), ["5:c"]);
    client.subscribe((1, "log"), (OffsetSpec::First, 5), &[("filter.0", "eu")]).unwrap();
    assert_eq!(client.heard(), ["0:a", "4:b"]);
}

#[test]
fn a_refusal_leaves_the_session_as_it_was() {
    let (node, client) = with_publisher(Some("orders"));
    node.connect().declare("queue");
    let create = |stream: &str| {
        client.ask(StreamRequest::Create { stream: stream.into(), arguments: Default::default() })
    };
    assert_eq!(create("log"), Err(StreamRefusal::StreamExists));
    for name in ["", "amq.log", "queue"] {
        assert_eq!(kind(create(name)), leveret_model::Error::invalid("").kind, "{name}");
    }
    assert_eq!(kind(client.ask(StreamRequest::Delete("queue".into()))), ErrorKind::NotFound);
    assert_eq!(kind(client.declare_publisher(2, "queue", None)), ErrorKind::NotFound);
    assert!(client.declare_publisher(1, "log", None).is_err());
    assert!(client.declare_publisher(2, "log", Some("orders")).is_err());
    assert_eq!(client.append(2, chunk_of(&["a"]), &[]), Some(PublishOutcome::NoPublisher));
    assert_eq!(client.ask(StreamRequest::Unsubscribe(0)), Err(StreamRefusal::NoSubscription));
    client.subscribe((0, "log"), (OffsetSpec::Next, 1), &[]).unwrap();
    assert_eq!(
        client.subscribe((0, "log"), (OffsetSpec::Next, 1), &[]),
        Err(StreamRefusal::SubscriptionExists)
    );
    client.append(1, chunk_of(&["a"]), &[1]);
    assert_eq!(client.heard(), ["0:a"]);
}

#[test]
fn a_stored_offset_survives_a_crash_and_takes_no_offset_itself() {
    let (node, client) = with_publisher(None);
    assert_eq!(client.stored_offset("log", "billing"), None);
    client
        .ask(StreamRequest::StoreOffset { reference: "billing".into(), stream: "log".into(), offset: 0 })
        .unwrap();
    client.append(1, chunk_of(&["a"]), &[]);
    node.power_cut();
    assert_eq!(StreamClient::new(&node).stored_offset("log", "billing"), Some(0));
    assert_eq!(stream_contents(&node, "/", "log"), [(0, "a".into())]);
}

#[test]
fn a_session_hears_once_that_its_stream_is_gone() {
    let (node, client) = with_publisher(None);
    (0..2).for_each(|number| client.subscribe((number, "log"), (OffsetSpec::Next, 1), &[]).unwrap());
    node.connect().delete("log");
    assert_eq!(client.heard(), ["log is gone"]);
    client.create("log");
    assert_eq!(client.append(1, chunk_of(&["a"]), &[]), Some(PublishOutcome::NoPublisher));
    assert_eq!(client.ask(StreamRequest::Unsubscribe(0)), Err(StreamRefusal::NoSubscription));
}

#[test]
fn each_request_needs_its_permission() {
    let (node, _) = with_publisher(None);
    let password = Some(Password::Plain("a long enough secret".into(), None));
    node.call(|it| it.put_user(&UserSpec { name: "app".into(), password, tags: None, limits: None }))
        .unwrap();
    let [configure, write, read] = ["^$"; 3].map(|pattern| Pattern::new(pattern).unwrap());
    let permission = Permission { vhost: "/".into(), user: "app".into(), configure, write, read };
    node.call(|it| it.put_permission(&permission)).unwrap();
    let client = StreamClient::of(&node, Actor::User("app".into()), "/");
    let (reference, stream) = (leveret_model::Name::from("name"), leveret_model::Name::from("log"));
    for request in [
        StreamRequest::Create { stream: "new".into(), arguments: Default::default() },
        StreamRequest::Delete(stream.clone()),
        StreamRequest::Range(stream.clone()),
        StreamRequest::DeclarePublisher { publisher: 0, reference: None, stream: stream.clone() },
        StreamRequest::QuerySequence { reference: reference.clone(), stream: stream.clone() },
        StreamRequest::QueryOffset { reference: reference.clone(), stream: stream.clone() },
        StreamRequest::StoreOffset { reference, stream, offset: 0 },
    ] {
        assert_eq!(kind(client.ask(request)), ErrorKind::AccessRefused);
    }
    assert_eq!(kind(client.subscribe((0, "log"), (OffsetSpec::First, 1), &[])), ErrorKind::AccessRefused);
}

#[test]
fn small_chunks_that_came_within_one_sync_share_a_credit() {
    let (node, client) = with_publisher(None);
    let (publisher, large) = (node.connect(), "x".repeat(100_000));
    for bodies in [["a", "b", "c"], ["d", "e", &large]] {
        publisher.publish_all("", "log", *PERSISTENT, bodies);
    }
    client.subscribe((0, "log"), (OffsetSpec::First, 2), &[]).unwrap();
    assert_eq!(client.heard(), ["0:a +", "1:b +", "2:c", "3:d +", "4:e"]);
}

#[test]
fn a_slice_of_single_messages_counts_its_batches_as_they_will_be_decompressed() {
    let (node, client) = with_publisher(None);
    let batch = EntryContent::Batch { compression: 4, count: 2, uncompressed_bytes: 600_000, data: b"tiny" };
    let mut builder = ChunkBuilder::default();
    (0..5).for_each(|_| builder.push(batch, None));
    client.append(1, builder.finish(b"", b"", Time(0)), &[]);
    let (vhost, stream) = ("/".into(), "log".into());
    let read = ReadStream { vhost, stream, start: OffsetSpec::First, limit: 9, max_bytes: usize::MAX };
    let page: StreamPage = node.execute(Actor::Operator, Command::ReadStream(read)).unwrap();
    let slices: Vec<_> = page.slices.iter().map(|slice| (slice.count, slice.bytes / 1000)).collect();
    assert_eq!(slices, [(4, 1200), (4, 1200), (1, 300)]);
}

//! Publishes become chunks, and the chunks' outcomes become confirms.

use leveret_model::{ChunkEntries, ChunkPosition, EntryContent, PublishOutcome};

use crate::*;

fn publish_entries(publisher: u8, entries: &[(u64, EntryContent<'_>)]) -> Vec<u8> {
    command(Key::Publish, |it| {
        it.u8(publisher).list(entries, |it, (id, content)| {
            let mut bytes = Vec::new();
            content.write(&mut bytes);
            it.u64(*id).raw(&bytes)
        })
    })
}

fn publish(publisher: u8, ids: impl IntoIterator<Item = u64>, body: &[u8]) -> Vec<u8> {
    publish_entries(publisher, &Vec::from_iter(ids.into_iter().map(|id| (id, EntryContent::Amqp10(body)))))
}

fn declare(client: &mut Client, publisher: u8, reference: &str, stream: &str) {
    client.ask(
        &call(Key::DeclarePublisher, |it| it.u8(publisher).string(reference).string(stream)),
        Reply::Done,
    );
}

/// The publisher, the number of messages and the sequences of each `Append`.
fn appends(requests: &[Request<'_>]) -> Vec<(u8, u32, Vec<u64>)> {
    let append = |request| match to_stream(request) {
        StreamRequest::Append { publisher, chunk, sequences } => {
            (*publisher, chunk.envelope().message_count(), sequences.clone())
        }
        other => panic!("{other:?}"),
    };
    requests.iter().map(append).collect()
}

fn settle(client: &mut Client, count: u64, outcome: PublishOutcome) -> Vec<u8> {
    client.tell(Event::Confirm { session: 1, last: count, count, outcome })
}

#[test]
fn a_publishers_frames_of_one_read_are_joined_unless_another_writes_to_its_stream() {
    let mut client = Client::open();
    declare(&mut client, 1, "app", "a");
    declare(&mut client, 2, "", "b");
    declare(&mut client, 3, "", "b");
    let frames = [(1, 10), (2, 1), (1, 11), (2, 2), (3, 1), (2, 3), (1, 12)];
    let requests = client.send(&frames.map(|(publisher, id)| publish(publisher, [id], b"m")).concat());
    assert_eq!(
        appends(&requests),
        [(2, 2, vec![]), (3, 1, vec![]), (2, 1, vec![]), (1, 3, vec![10, 11, 12])]
    );
}

#[test]
fn a_request_comes_after_the_publishes_before_it() {
    let frames = [publish(1, [1], b"m"), call(Key::DeletePublisher, |it| it.u8(1)), publish(1, [2], b"m")];
    let requests = Client::open().send(&frames.concat());
    assert_eq!(requests.len(), 3);
    assert!(matches!(to_stream(&requests[1]), StreamRequest::DeletePublisher(1)));
}

#[test]
fn a_chunk_ends_at_128_kib_and_a_larger_message_has_its_own() {
    let frames = [publish(1, 0..25, &[0; 8188]), publish(1, [25], &vec![0; 2 << 20]), publish(1, [26], b"")];
    let counts = appends(&Client::open().send(&frames.concat())).into_iter().map(|(_, count, _)| count);
    assert_eq!(Vec::from_iter(counts), [16, 9, 1, 1]);
}

#[test]
fn filter_values_and_batches_are_kept() {
    let batch = EntryContent::Batch { compression: 1, count: 3, uncompressed_bytes: 30, data: b"zip" };
    let mut frames = publish_entries(1, &[(1, batch)]);
    FrameWriter::command(&mut frames, Key::Publish, 2)
        .raw(&[1, 0, 0, 0, 2])
        .u64(2)
        .raw(b"\0\x02eu\0\0\0\x01a")
        .u64(3)
        .raw(b"\xff\xff\0\0\0\x01b");
    let request = Client::open().send_one(&frames);
    let StreamRequest::Append { chunk, .. } = to_stream(&request) else { panic!() };
    let entries = ChunkEntries::of(&chunk.envelope(), ChunkPosition::default());
    assert_eq!(
        Vec::from_iter(entries.map(|entry| (entry.content, entry.filter_value()))),
        [(batch, None), (EntryContent::Amqp10(b"a"), Some(&b"eu"[..])), (EntryContent::Amqp10(b"b"), None)]
    );
}

#[test]
fn each_id_is_confirmed_or_refused_with_its_chunk() {
    let mut client = Client::open();
    client.send(&publish(1, [7, 5], b"m"));
    client.send(&publish(2, [9], b"m"));
    assert!(client.0.held_bytes() > 0);
    let confirm = command(Key::PublishConfirm, |it| it.u8(1).u32(2).u64(7).u64(5));
    assert_eq!(settle(&mut client, 1, PublishOutcome::Routed), confirm);
    let error = command(Key::PublishError, |it| it.u8(2).u32(1).u64(9).u16(0x12));
    assert_eq!(settle(&mut client, 1, PublishOutcome::NoPublisher), error);
    assert_eq!(client.0.held_bytes(), 0);
}

#[test]
fn confirms_keep_to_the_clients_frame_max() {
    let mut client = Client::tuned(Settings::default(), 813).opened();
    let growing_chunks = client.send(&publish(1, 0..250, b"")).len();
    settle(&mut client, growing_chunks as u64, PublishOutcome::Routed);
    client.send(&publish(1, 0..250, b""));
    let confirms = settle(&mut client, 1, PublishOutcome::Routed);
    assert_eq!(Vec::from_iter(split(&confirms).iter().map(|frame| frame.len())), [813, 813, 413]);
}

#[test]
fn an_entry_that_is_too_large_or_miscounts_its_messages_is_refused_alone() {
    let mut client = Client::tuned(Settings { max_message_size: 10, ..Settings::default() }, 0).opened();
    let batch = |compression, count, uncompressed_bytes, data| EntryContent::Batch {
        compression,
        count,
        uncompressed_bytes,
        data,
    };
    let entries = [
        (1, EntryContent::Amqp10(&[0; 11])),
        (2, EntryContent::Amqp10(&[0; 10])),
        (3, batch(1, 1, 11, b"zip")),
        (4, batch(1, 3, 10, b"zip")),
        (5, batch(1, 0, 10, b"zip")),
        (6, batch(0, 2, 8, b"\0\0\0\x04four")),
        (7, batch(0, 2, 8, &[0; 8])),
    ];
    let requests = client.send(&publish_entries(1, &entries));
    let refused = [(1, 0x0e), (3, 0x0e), (4, 0x11), (5, 0x11), (6, 0x11)];
    let errors =
        command(Key::PublishError, |it| it.u8(1).list(&refused, |it, &(id, code)| it.u64(id).u16(code)));
    assert_eq!(client.reply(&requests[0], Reply::Done), errors);
    assert_eq!(appends(&requests[1..]), [(1, 3, vec![])]);
}

#[test]
fn a_connections_chunks_begin_small_and_grow() {
    let mut client = Client::open();
    let mut counts =
        || Vec::from_iter(appends(&client.send(&publish(1, 0..200, b"m"))).iter().map(|it| it.1));
    assert_eq!([counts(), counts(), counts()], [vec![32, 64, 104], vec![128, 72], vec![200]]);
}

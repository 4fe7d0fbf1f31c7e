//! Requests about streams, and their responses.

use leveret_model::{Error, OffsetRange, OffsetSpec, StreamRefusal, StreamReply, TableBuf, Value};

use crate::*;

fn refused(refusal: impl Into<StreamRefusal>) -> Reply {
    Reply::Stream(StreamReply::Refused(refusal.into()))
}

#[test]
fn a_new_streams_arguments_get_their_names_and_types() {
    let given = [("max-age", "7D"), ("max-length-bytes", "1000"), ("unknown", "1")];
    let request = Client::open().send_one(&call(Key::Create, |it| it.string("s").properties(&given)));
    let StreamRequest::Create { arguments, .. } = to_stream(&request) else { panic!() };
    let expected =
        TableBuf::of([("x-max-length-bytes", Value::Integer(1000)), ("x-max-age", Value::text("7D"))]);
    assert_eq!(*arguments, expected.as_table().into());
}

#[test]
fn a_bad_argument_fails_only_its_request() {
    let mut client = Client::open();
    for (key, frame) in [
        (0x0d, call(Key::Create, |it| it.string("s").properties(&[("max-length-bytes", "much")]))),
        (0x0d, call(Key::Create, |it| it.string("amq.s").u32(0))),
        (0x0d, call(Key::Create, |it| it.string("").u32(0))),
        (0x1d, call(Key::CreateSuperStream, |it| it.string("s").strings(&["a", "b"]).strings(&["0"]).u32(0))),
    ] {
        assert_eq!(client.ask(&frame, Reply::Done), response(key, &[0, 0x11]));
    }
}

#[test]
fn a_subscription_can_start_anywhere() {
    for (fields, expected) in [
        (&[0, 1][..], OffsetSpec::First),
        (&[0, 2], OffsetSpec::Last),
        (&[0, 3], OffsetSpec::Next),
        (&[0, 4, 0, 0, 0, 0, 0, 0, 1, 0], OffsetSpec::Offset(256)),
        (&[0, 5, 0, 0, 0, 0, 0, 0, 0, 9], OffsetSpec::Time(Time(9))),
        (&[0, 5, 0xff, 0, 0, 0, 0, 0, 0, 9], OffsetSpec::Time(Time(0))),
    ] {
        let request =
            Client::open().send_one(&call(Key::Subscribe, |it| it.u8(3).string("s").raw(fields).u16(10)));
        let StreamRequest::Subscribe { subscription: 3, start, credit: 10, .. } = to_stream(&request) else {
            panic!()
        };
        assert_eq!(*start, expected);
    }
}

#[test]
fn a_refusal_has_all_the_fields_of_its_response() {
    let mut client = Client::open();
    let query = call(Key::QueryOffset, |it| it.string("app").string("s"));
    assert_eq!(
        client.ask(&query, refused(StreamRefusal::NoOffset)),
        response(0x0b, &[0, 0x13, 0, 0, 0, 0, 0, 0, 0, 0])
    );
    assert_eq!(
        client.ask(&query, Reply::Stream(StreamReply::Number(5))),
        response(0x0b, &[0, 1, 0, 0, 0, 0, 0, 0, 0, 5])
    );
    for key in [Key::Partitions, Key::StreamStats] {
        let answer = client.ask(&call(key, |it| it.string("s")), refused(Error::missing("stream", b"s")));
        assert_eq!(answer, response(key as u8, &[0, 2, 0, 0, 0, 0]));
    }
}

#[test]
fn metadata_names_this_node_as_the_leader() {
    let found = Reply::Stream(StreamReply::Found(vec![("a".into(), true), ("b".into(), false)]));
    let nodes = b"\0\0\0\x01\0\0\0\x02mq\0\0\x15\xb0";
    let streams = b"\0\0\0\x02\0\x01a\0\x01\0\0\0\0\0\0\0\x01b\0\x02\xff\xff\0\0\0\0";
    let answer = Client::open().ask(&call(Key::Metadata, |it| it.strings(&["a", "b"])), found);
    assert_eq!(answer, response(0x0f, &[&nodes[..], streams].concat()));
    let update = Client::open().tell(Event::StreamGone { session: 1, stream: "a".into() });
    assert_eq!(update, framed(b"\0\x10\0\x01\0\x06\0\x01a"));
}

#[test]
fn an_empty_streams_offsets_are_minus_one() {
    let statistics = |range| {
        Client::open()
            .ask(&call(Key::StreamStats, |it| it.string("s")), Reply::Stream(StreamReply::Range(range)))
    };
    assert!(contains(&statistics(None), b"first_chunk_id\xff\xff\xff\xff\xff\xff\xff\xff"));
    let filled = statistics(Some(OffsetRange { first: 1, last_chunk: 2, last: 3 }));
    assert!(contains(&filled, b"first_chunk_id\0\0\0\0\0\0\0\x01"));
    assert!(contains(&filled, b"committed_chunk_id\0\0\0\0\0\0\0\x02"));
}

#[test]
fn credit_has_a_response_only_if_it_is_refused_and_a_stored_offset_has_none() {
    let (mut client, credit) = (Client::open(), command(Key::Credit, |it| it.u8(9).u16(1)));
    assert_eq!(client.ask(&credit, Reply::Done), b"");
    assert_eq!(
        client.ask(&credit, refused(StreamRefusal::NoSubscription)),
        framed(&[0x80, 9, 0, 1, 0, 4, 9])
    );
    let token =
        client.send_one(&command(Key::StoreOffset, |it| it.string("app").string("s").u64(4))).header.token;
    assert_eq!(
        client.tell(Event::Reply { session: 1, token, reply: refused(Error::missing("stream", b"s")) }),
        b""
    );
    assert_eq!(client.0.held_bytes(), 0);
}

#[test]
fn only_the_answer_to_the_latest_consumer_update_counts_and_only_once() {
    let mut client = Client::open();
    let mut update = || client.tell(Event::ConsumerUpdate { session: 1, subscription: 4, is_active: true });
    let (old, new) = (update(), update());
    assert_eq!((&new[4..8], &new[12..]), (&[0, 0x1a, 0, 1][..], &[4, 1][..]));
    // As from rstream, with an offset that the type does not call for.
    let answer =
        |update: &[u8]| framed(&[&[0x80, 0x1a, 0, 1], &update[8..12], &[0, 1, 0, 1], &[0; 8]].concat());
    let request = client.send_one(&[answer(&old), answer(&new), answer(&new)].concat());
    assert!(matches!(
        to_stream(&request),
        StreamRequest::ConsumerUpdated { subscription: 4, start: Some(OffsetSpec::First) }
    ));
}

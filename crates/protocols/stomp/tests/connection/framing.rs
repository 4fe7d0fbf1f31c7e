use leveret_model::{Properties, TableBuf, Value};

use super::*;

const FRAMES: &[u8] = b"\r\n\0SEND\r\ndestination:/topic/a\r\n\r\none\0\n\nSEND\ndestination:/topic/b\\c\n\
    content-length:3\n\na\0b\0SEND\ndestination:/topic/c\ndestination:/topic/second\n\n\0";

#[test]
fn frames_mean_the_same_however_the_reads_cut_them() {
    let expected = ["publish amq.topic/a one", "publish amq.topic/b: a\0b", "publish amq.topic/c "];
    for size in 1..=FRAMES.len() {
        let mut client = Client::connected();
        let asked: Vec<_> = FRAMES.chunks(size).flat_map(|read| client.send(read)).collect();
        assert_eq!(asked, expected, "reads of {size}");
    }
}

#[test]
fn a_long_frame_without_a_length_is_not_left_to_be_copied_for_each_read() {
    let mut client = Client::connected();
    client.send("SEND\ndestination:/topic/t\n\n");
    for _ in 0..100 {
        client.send([b'x'; 1000]);
    }
    assert!(client.unused.is_empty() && client.connection.held_bytes() > 100_000);
    client.send("\0SEND\ncontent-length:9\n\n");
    assert_eq!(client.published().envelope().body.len(), 100_000);
    assert_eq!(client.connection.held_bytes(), 0);
    assert_eq!(client.connection.awaited_bytes(&client.unused), Some(client.unused.len() + 10));
}

#[test]
fn what_cannot_be_framed_closes_the_connection() {
    let endless_body = format!("SEND\n\n{}", "x".repeat(4 << 20));
    let endless_header = format!("SEND\na:{}", "x".repeat(300_000));
    let large_headers = format!("SEND\ndestination:q\na:{}\n\n\0", "x".repeat(140_000));
    let cases = [
        ("SEND\nno colon\n\n\0", "Malformed frame"),
        ("SEND\n:no name\n\n\0", "Malformed frame"),
        ("SEND\na:\\t\n\n\0", "Malformed frame"),
        ("SEND\na:\\\n\n\0", "Malformed frame"),
        ("SEND\na:b\0", "Malformed frame"),
        ("SEND\ncontent-length:-1\n\n\0", "Malformed frame"),
        ("SEND\ncontent-length:1\n\nab\0", "Malformed frame"),
        ("SEND\ncontent-length:18446744073709551615\n\n", "Frame too large"),
        (&endless_body, "Frame too large"),
        (&endless_header, "Frame too large"),
        (&large_headers, "Frame too large"),
    ];
    for (frame, message) in cases {
        let mut client = Client::connected();
        assert_eq!(client.error_for(frame), (message.into(), true), "{:?}", &frame[..frame.len().min(40)]);
        assert!(client.unused.is_empty() && client.connection.held_bytes() == 0);
    }
}

fn frame_for(version: &str, properties: Properties<'_>) -> String {
    let mut client = Client::of_version(version);
    client.subscribe("s", "auto");
    let frame = client.tell(&[delivery_of("s", 1, message_with(&properties.encode()))]);
    frame.split_once("redelivered:false\n").unwrap().1.into()
}

#[test]
fn each_version_has_its_escapes_and_none_lets_a_text_end_its_line() {
    let headers = TableBuf::of([("a:b", Value::text("c:d\\e\r\n\0"))]);
    let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() };
    let rest = "\ncontent-length:4\n\nbody\0\n";
    assert_eq!(frame_for("1.0", properties), format!(r"a\cb:c:d\e\r\n{}{rest}", '\u{FFFD}'));
    for version in ["1.1", "1.2"] {
        assert_eq!(frame_for(version, properties), format!(r"a\cb:c\cd\\e\r\n{}{rest}", '\u{FFFD}'));
    }
}

#[test]
fn a_header_that_could_pass_for_the_brokers_is_left_out() {
    let names = ["destination", "ack", "content-length", "user-id ", "type", "x-receipt-to", "", "app-id"];
    let headers = TableBuf::of(names.map(|name| (name, Value::Bool(true))));
    let properties =
        Properties { headers: Some(headers.as_table()), kind: Some(b"t"), ..Properties::default() };
    assert_eq!(frame_for("1.2", properties), "app-id:true\ntype:t\ncontent-length:4\n\nbody\0\n");
}

#[test]
fn each_frame_is_marked_for_a_websocket() {
    let (mut client, mut out) = (Client::connected(), Outbound::default());
    client.subscribe("s", "auto");
    out.note_frame_ends();
    client.connection.encode(&[delivery("s", 1), delivery("s", 2)], Time(1), &mut out);
    assert_eq!(out.take_frame_ends(), [out.len() / 2, out.len()]);
}

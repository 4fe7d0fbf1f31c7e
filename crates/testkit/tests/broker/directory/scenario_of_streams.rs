//! What streams have added to the scenario: chunks of each format, retention, a stored offset and a sequence.

use leveret_model::{Actor, StreamReply, StreamRequest};

use super::scenario::{VHOSTS, connect};
use crate::harness::*;

pub fn tell_in(node: &Node, vhost: &str) {
    let client = connect(node, vhost);
    let limits =
        ["x-max-length-bytes", "x-stream-max-segment-size-bytes"].map(|it| (it, Value::Integer(1000)));
    client.declare_with("log", &[STREAM, limits[0], limits[1]]);
    client.publish("log", padded("dropped", 1000));
    client.publish("log", padded("single", 1000));
    client.publish_all("", "log", *PERSISTENT, ["run"; 4]);
    let native = StreamClient::of(node, Actor::Operator, vhost);
    native
        .ask(StreamRequest::StoreOffset { reference: "billing".into(), stream: "log".into(), offset: 3 })
        .unwrap();
    native.declare_publisher(0, "log", Some("orders")).unwrap();
    native.append(0, chunk_of(&["native"]), &[7]).unwrap();
    if vhost == VHOSTS[0] {
        // Dead bodies around its chunks have compaction move those to a stream file.
        client.declare("passing");
        client.publish_all("", "passing", *PERSISTENT, numbered(0..40, 5000));
        client.delete("passing");
    }
}

pub fn expect(node: &Node) {
    for vhost in VHOSTS {
        let texts = ["single", "run", "run", "run", "run", "native"].map(String::from);
        assert_eq!(stream_contents(node, vhost, "log"), (1..).zip(texts).collect::<Vec<_>>());
        let native = StreamClient::of(node, Actor::Operator, vhost);
        assert_eq!(native.stored_offset("log", "billing"), Some(3));
        let query = StreamRequest::QuerySequence { reference: "orders".into(), stream: "log".into() };
        assert_eq!(native.ask(query), Ok(Some(StreamReply::Number(7))));
    }
}

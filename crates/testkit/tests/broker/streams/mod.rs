//! Streams, for clients of AMQP 0-9-1 and through the requests of the stream protocol.

mod declaring;
mod files;
mod groups;
mod named;
mod reading;
mod requests;
mod retention;

use leveret_engine::{CursorView, StreamView};

use crate::harness::*;

const FIRST: (&str, Value<'_>) = ("x-stream-offset", Value::Text(b"first"));

/// A broker with the stream `log`, which has these arguments too.
fn with_stream(node: Node, entries: &[(&str, Value<'_>)]) -> (Node, Client) {
    let client = node.connect();
    client.declare_with("log", &[&[STREAM], entries].concat());
    (node, client)
}

fn view(node: &Node) -> StreamView {
    let view = node.act(|it| it.topology().queue_view(it.topology().queue_id("/", "log")?));
    view.unwrap().stream.unwrap()
}

/// That of the oldest consumer.
fn cursor(node: &Node) -> CursorView {
    node.act(|it| it.clients().consumer_view(it.clients().consumer_ids(None)[0])).unwrap().cursor.unwrap()
}

fn texts(deliveries: &[Received]) -> Vec<String> {
    deliveries.iter().map(Received::text).collect()
}

//! What a client can multiply has a limit, and below the limit costs no more than the job.

mod consumers;
mod hostile;
mod memory;
mod routing;
mod topology;

use leveret_engine::Quotas;
use leveret_model::ArrayBuf;

use crate::harness::*;

fn node_with(quotas: Quotas) -> Node {
    Node::with(Settings { quotas, ..Settings::default() })
}

fn steps(node: &Node) -> u64 {
    node.act(|broker| broker.status().steps_taken())
}

/// The work that `act` causes.
fn cost(node: &Node, act: impl FnOnce()) -> u64 {
    let before = steps(node);
    act();
    steps(node) - before
}

fn queue(name: &str) -> QueueDeclare<'_> {
    QueueDeclare { queue: name.as_bytes(), durable: true, no_wait: true, ..Default::default() }
}

pub fn exchange<'a>(name: &'a str, kind: &'a str) -> ExchangeDeclare<'a> {
    let (exchange, kind) = (name.as_bytes(), kind.as_bytes());
    ExchangeDeclare { exchange, kind, durable: true, no_wait: true, ..Default::default() }
}

fn binding<'a>(queue: &'a str, exchange: &'a str, key: &'a str) -> QueueBind<'a> {
    let [queue, exchange, routing_key] = [queue, exchange, key].map(str::as_bytes);
    QueueBind { queue, exchange, routing_key, no_wait: true, ..Default::default() }
}

fn exchange_binding<'a>(source: &'a str, destination: &'a str, key: &'a str) -> ExchangeBind<'a> {
    let [source, destination, routing_key] = [source, destination, key].map(str::as_bytes);
    ExchangeBind { source, destination, routing_key, no_wait: true, ..Default::default() }
}

fn consumer(queue: &str) -> BasicConsume<'_> {
    BasicConsume { queue: queue.as_bytes(), no_wait: true, ..Default::default() }
}

/// A table with so many different names.
fn entries(count: usize) -> TableBuf {
    (0..count).fold(TableBuf::default(), |table, number| table.with(number.to_string(), Value::Void))
}

fn cc(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> TableBuf {
    let mut array = ArrayBuf::default();
    keys.into_iter().for_each(|key| array.push(Value::Text(key.as_ref())));
    TableBuf::default().with("CC", array.as_value())
}

fn publish_with(client: &Client, exchange: &str, key: &str, headers: &TableBuf) {
    client.publish_all(
        exchange,
        key,
        Properties { headers: Some(headers.as_table()), ..*PERSISTENT },
        ["body"],
    );
}

/// The broker has closed the channel or the connection, for what the client wrote last.
#[track_caller]
fn expect_refusal(client: &Client, code: u16, words: &str) {
    let refusal = client.reply().refusal().expect("it should be a close");
    assert!(refusal.0 == code && refusal.1.contains(words), "{refusal:?}");
}

//! A session that waits for the disk holds up no other session of its connection.

use leveret_model::{LocalKind, VhostSpec};

use crate::harness::*;

/// The body of the message in `cold` is only on disk, and nothing is read until paging is turned on again.
fn with_a_cold_message() -> (Node, Client, Client) {
    let node = Node::start();
    let client = node.connect();
    client.declare("cold");
    client.declare("hot");
    client.publish("cold", "from disk");
    node.restart();
    node.set_paging(false);
    let first = node.connect();
    let second = first.open_channel(2);
    (node, first, second)
}

fn get_cold(client: &Client) {
    client.send(BasicGet { queue: b"cold", ..Default::default() });
}

#[test]
fn a_paged_get_holds_up_only_its_own_channel() {
    let (node, first, second) = with_a_cold_message();
    second.consume("hot");
    get_cold(&first);
    first.publish("hot", "behind the get");
    second.publish("hot", "beside the get");
    assert_eq!(second.delivered(), ["beside the get"]);
    second.ack(1);
    assert_eq!((first.heard(), first.is_held_up()), (vec![], false));

    node.set_paging(true);
    assert_eq!(first.reply().text(), "from disk");
    assert_eq!(second.delivered(), ["behind the get"]);
    second.vanish();
    assert_eq!(node.connect().drain("hot"), ["behind the get"]);
}

#[test]
fn a_key_lookup_holds_up_only_its_own_channel() {
    let node = Node::start();
    let send = |client: &Client, id: &str| {
        let properties = Properties { message_id: Some(id.as_bytes()), ..*PERSISTENT };
        client.publish_all("", "orders", properties, [id]);
    };
    let client = node.connect();
    client.declare_with("orders", &[("x-deduplication-window", Value::text("1h"))]);
    client.declare("hot");
    send(&client, "old");
    node.restart();
    node.set_paging(false);
    let first = node.connect();
    let second = first.open_channel(2);
    first.call(ConfirmSelect::default());
    ["old", "new"].into_iter().for_each(|id| send(&first, id));
    second.publish("hot", "beside the lookup");
    assert_eq!(second.drain("hot"), ["beside the lookup"]);
    assert_eq!(first.heard(), Vec::<&str>::new());

    node.set_paging(true);
    assert!(first.take(|_| true).iter().all(|it| it.name() == "basic.ack"));
    assert_eq!(second.drain("orders"), ["old", "new"]);
}

#[test]
fn a_connection_closes_only_after_what_its_channels_have_waiting() {
    let (node, first, _) = with_a_cold_message();
    get_cold(&first);
    first.publish("hot", "before the close");
    first.on(0).send(ConnectionClose::default());
    assert!(first.is_connected());

    node.set_paging(true);
    assert_eq!(first.on(0).heard(), ["connection.close-ok"]);
    let client = node.connect();
    assert_eq!(client.drain("hot"), ["before the close"]);
    assert_eq!(client.drain("cold"), ["from disk"]);
}

#[test]
fn a_channel_that_is_closed_while_it_waits_can_be_opened_again() {
    let (node, first, _) = with_a_cold_message();
    get_cold(&first);
    first.send(ChannelClose::default());
    node.set_paging(true);
    assert_eq!(first.heard(), ["basic.get-ok", "channel.close-ok"]);
    assert!(first.open_channel(1).get("cold").unwrap().redelivered());
}

#[test]
fn a_channel_that_both_sides_close_at_once_can_be_opened_again() {
    let (node, first, _) = with_a_cold_message();
    get_cold(&first);
    first.write(BasicGet { queue: b"missing", ..Default::default() });
    first.send(ChannelClose::default());
    node.set_paging(true);
    assert_eq!(first.heard(), ["basic.get-ok", "channel.close", "channel.close-ok"]);
    first.send(ChannelCloseOk {});
    assert_eq!(first.open_channel(1).drain("cold"), ["from disk"]);
}

#[test]
fn a_connection_is_not_read_once_a_waiting_channel_has_sent_much() {
    let (node, first, _) = with_a_cold_message();
    get_cold(&first);
    first.publish_all("", "hot", *PERSISTENT, numbered(0..200, 10_000));
    assert!(first.is_held_up());
    node.set_paging(true);
    assert_eq!((first.is_held_up(), node.connect().count("hot")), (false, 200));
}

#[test]
fn the_firehose_shows_local_sessions_too() {
    let node = Node::start();
    let client = node.connect();
    client.declare("work");
    client.declare("log");
    client.bind("log", "amq.rabbitmq.trace", "#");
    let traced = VhostSpec { name: "/".into(), tracing: Some(true), ..VhostSpec::default() };
    node.call(|broker| broker.put_vhost(&traced)).unwrap();
    let (http, webhook) = (node.open_local(LocalKind::Http), node.open_local(LocalKind::Webhook));
    for body in ["got", "pushed"] {
        http.publish("work", *PERSISTENT, body);
    }
    http.get("work");
    webhook.consume("work");
    assert_eq!(client.drain("log"), ["got", "pushed", "got", "pushed"]);
}

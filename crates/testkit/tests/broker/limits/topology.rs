//! The limits on queues, exchanges and bindings.

use leveret_model::{BindingSpec, Definitions, DestinationKind, QueueSpec};

use super::*;

#[track_caller]
fn refuses(node: &Node, method: impl WriteMethod, words: &str) {
    let client = node.connect();
    client.send(method);
    expect_refusal(&client, 406, words);
}

#[test]
fn each_count_refuses_what_is_new_and_stored_data_beyond_it_opens() {
    let node = Node::start();
    let client = node.connect();
    client.send(exchange("events", "topic"));
    for name in ["a", "b", "c"] {
        client.declare(name);
        client.bind(name, "events", "#");
    }
    node.configure(|settings| {
        settings.quotas.cluster_queue_limit = Some(2);
        settings.quotas.cluster_exchange_limit = Some(8);
        settings.quotas.cluster_binding_limit = Some(2);
    });
    node.restart();
    refuses(&node, queue("d"), "cannot declare queue 'd': queue limit in cluster (2) is reached");
    let words = "cannot declare exchange 'more' in vhost '/': exchange limit of 8 is reached";
    refuses(&node, exchange("more", "direct"), words);
    refuses(&node, binding("a", "events", "other"), "cluster_binding_limit (2) is reached");
    refuses(&node, exchange_binding("events", "amq.direct", ""), "cluster_binding_limit (2) is reached");

    let client = node.connect();
    client.send(exchange("events", "topic"));
    client.declare("a");
    client.bind("a", "events", "#");
    client.publish_all("events", "key", *PERSISTENT, ["kept"]);
    assert_eq!(["a", "b", "c"].map(|name| client.count(name)), [1, 1, 1]);
    ["b", "c"].into_iter().for_each(|name| client.delete(name));
    client.declare("d");
    client.bind("d", "events", "#");
}

#[test]
fn no_argument_table_may_have_over_a_thousand_entries() {
    let (node, most, more) = (Node::start(), entries(1000), entries(1001));
    let (client, arguments, words) =
        (node.connect(), more.as_table(), "more arguments than max_arguments (1000)");
    client.declare("jobs");
    client.call(QueueBind {
        arguments: most.as_table(),
        no_wait: false,
        ..binding("jobs", "amq.headers", "")
    });
    refuses(&node, QueueBind { arguments, ..binding("jobs", "amq.headers", "") }, words);
    refuses(&node, QueueDeclare { arguments, ..queue("new") }, words);
    refuses(&node, ExchangeDeclare { arguments, ..exchange("new", "direct") }, words);
    refuses(&node, BasicConsume { arguments, ..consumer("jobs") }, words);
}

#[test]
fn long_arguments_use_up_the_memory_and_consumers_still_drain() {
    let node = node_with(Quotas { topology_memory_bytes: 1 << 20, ..Quotas::default() });
    let (client, padding) = (node.connect(), arguments(&[("padding", Value::Bytes(&[0; 50_000]))]));
    client.declare("jobs");
    client.publish("jobs", "waiting");
    for key in numbers(0..30) {
        client.send(QueueBind { arguments: padding.as_table(), ..binding("jobs", "amq.direct", &key) });
    }
    expect_refusal(&client, 406, "topology_memory (1048576 bytes) is used up");
    node.configure(|settings| settings.quotas.topology_memory_bytes = 1000);
    node.restart();
    assert_eq!(node.connect().drain("jobs"), ["waiting"]);
}

#[test]
fn under_the_memory_alarm_there_is_room_for_only_a_little_more() {
    let node = node_with(Quotas { topology_memory_bytes: 16 << 20, ..Quotas::default() });
    let (client, bytes) = (node.connect(), || node.act(|broker| broker.status().topology_bytes()));
    let before = bytes();
    node.call(|broker| broker.set_memory_alarm(true));
    numbers(0..1000).iter().for_each(|name| client.write(queue(name)));
    node.call(|broker| broker.set_memory_alarm(true));
    expect_refusal(&client, 406, "the memory alarm is set");
    assert!((1_000_000..=1 << 20).contains(&(bytes() - before)));
    node.call(|broker| broker.set_memory_alarm(false));
    node.connect().declare("999");
}

#[test]
fn an_import_is_refused_whole_and_only_for_what_it_adds() {
    let node = node_with(Quotas { cluster_binding_limit: Some(2), ..Quotas::default() });
    let import = |queue: &str, keys: &[&str]| {
        let bind = |key: &&str| BindingSpec {
            vhost: "/".into(),
            source: "amq.direct".into(),
            destination: queue.into(),
            destination_kind: DestinationKind::Queue,
            routing_key: (*key).into(),
            arguments: Default::default(),
        };
        let queues =
            vec![QueueSpec { vhost: "/".into(), name: queue.into(), durable: true, ..Default::default() }];
        let definitions =
            Definitions { queues, bindings: keys.iter().map(bind).collect(), ..Default::default() };
        node.call(|broker| broker.import(&definitions)).map(drop).map_err(|refusal| refusal.reason)
    };
    assert_eq!([import("a", &["1", "2"]), import("a", &["1", "2"])], [Ok(()), Ok(())]);
    assert_eq!(
        import("b", &["1"]).unwrap_err(),
        "cannot import the definitions: cluster_binding_limit (2) is reached"
    );
    assert_eq!(node.act(|broker| broker.topology().queue_id("/", "b")), None);
}

#[test]
fn a_long_chain_of_exchanges_is_routed_and_deletes_itself() {
    let (node, names) = (Node::start(), numbers(0..20_000));
    let (client, empty) = (node.connect(), node.act(|broker| broker.status().topology_bytes()));
    client.declare("end");
    names
        .iter()
        .for_each(|name| client.write(ExchangeDeclare { auto_delete: true, ..exchange(name, "fanout") }));
    names.windows(2).for_each(|pair| client.write(exchange_binding(&pair[0], &pair[1], "")));
    client.write(binding("end", "19999", ""));
    client.publish_all("0", "", *TRANSIENT, ["through"]);
    assert_eq!(client.drain("end"), ["through"]);
    client.delete("end");
    assert_eq!(node.act(|broker| broker.status().topology_bytes()), empty);
}

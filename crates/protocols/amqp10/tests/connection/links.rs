use leveret_model::{Conditions, ProtocolConnection};

use super::*;

fn dynamic(kind: &str, capability: &str) -> Data {
    Data::composite(kind).with(4, true).with(if kind == "source" { 10 } else { 6 }, Data::symbol(capability))
}

fn queue_of(terminus: &Data) -> String {
    terminus.at(0).text().strip_prefix("/queues/").unwrap().into()
}

#[test]
fn a_refused_link_takes_early_credit_and_transfers_without_harm() {
    let mut client = Client::new();
    let receiver = [attach_receiver(0, source("/queues/none")), flow(0, 0, 10)];
    assert_eq!(client.send(receiver), ["attach 0", "detach 0 amqp:not-found"]);
    assert_eq!([5, 6].map(|terminus| client.frames[0].performative.at(terminus)), [&Data::Null; 2]);
    let sender =
        [attach_sender(1, target("/exchanges/none")).frame(0, &[]), transfer(1, 0).frame(0, &text("a"))];
    assert_eq!(client.send_bytes(&sender.concat()), ["attach 1", "detach 1 amqp:not-found"]);
    assert_eq!(client.send([flow(0, 0, 10), detach(0), detach(1)]), NOTHING);
    assert_eq!(client.send([attach_receiver(0, source("/queues/q"))]), ["attach 0"]);
}

#[test]
fn attaches_are_answered_in_order_though_a_handle_is_used_again_at_once() {
    let mut client = Client::new();
    let frames =
        [attach_receiver(0, source("/topic/a")), detach(0), attach_sender(0, Data::composite("target"))];
    assert_eq!(client.send(frames), ["attach 0", "detach 0", "attach 0", "flow 0 count=0 credit=16384"]);
    assert_eq!(client.broker.engine.topology().queue_ids(None).len(), 1);
}

#[test]
fn misuse_of_a_handle_ends_only_its_session() {
    let attach = |handle| attach_receiver(handle, source("/queues/q"));
    for (frame, condition) in [
        (attach(0), "amqp:session:handle-in-use"),
        (attach(256), "amqp:connection:framing-error"),
        (flow(7, 0, 1), "amqp:session:unattached-handle"),
        (transfer(0, 0), "amqp:illegal-state"),
        (session_flow(5, 1), "amqp:session:window-violation"),
    ] {
        let mut client = Client::new();
        client.attach(attach(0));
        assert_eq!(client.send([frame, attach(1)]), [format!("end {condition}")]);
        assert_eq!(client.send([Data::composite("end"), begin(1)]), ["begin"]);
    }
}

#[test]
fn an_address_of_version_1_declares_a_durable_queue_or_takes_one_as_it_is() {
    let mut client = Client::new();
    client.declare("short", &[("x-max-length", leveret_model::Value::Integer(1))]);
    client.attach(attach_sender(0, target("short")));
    client.attach(attach_receiver(1, source("/queue/new")));
    let topology = client.broker.engine.topology();
    assert!(topology.queue_view(topology.queue_id("/", "new").unwrap()).unwrap().definition.durable);
    assert_eq!(client.send([attach_sender(2, target("amq.mine"))])[1], "detach 2 amqp:unauthorized-access");
}

#[test]
fn a_temporary_queue_goes_with_its_link_or_its_session() {
    let mut client = Client::new();
    let first = queue_of(client.attach(attach_receiver(0, dynamic("source", "temporary-queue"))).at(5));
    let second = queue_of(client.attach(attach_sender(1, dynamic("target", "temporary-queue"))).at(6));
    assert_eq!(client.publish(1, &text("a")), ["disposition 0 accepted"]);
    assert_eq!(client.send([detach(0)]), ["detach 0"]);
    assert_eq!([client.counts(&first), client.counts(&second)], [None, Some((1, 0))]);
    assert_eq!(client.send([attach_receiver(2, source("/topic/a")), Data::composite("end")]), ["end"]);
    assert_eq!(client.broker.engine.topology().queue_ids(None).len(), 1);
    assert_eq!(client.broker.protocol.held_bytes(), 0);
}

#[test]
fn a_temporary_topic_has_one_address_for_both_ends() {
    let mut client = Client::new();
    let address = client.attach(attach_sender(0, dynamic("target", "temporary-topic"))).at(6).at(0).text();
    for handle in [1, 2] {
        client.attach(attach_receiver(handle, source(&address).with(10, Data::symbol("temporary-topic"))));
        client.send([flow(handle, 0, 1)]);
    }
    client.attach(attach_sender(3, Data::composite("target")));
    let lines = client.publish(3, &message(properties().with(2, &*address), "news"));
    assert_eq!(lines.iter().filter(|line| line.ends_with("news")).count(), 2, "{lines:?}");
}

#[test]
fn each_volatile_queue_has_an_address_and_its_replies_wait_for_credit() {
    let mut client = Client::new();
    let attach = |handle| settled(attach_receiver(handle, dynamic("source", "rabbitmq:volatile-queue")));
    let addresses = [0, 1].map(|handle| client.attach(attach(handle)).at(5).at(0).text());
    assert!(addresses[0] != addresses[1] && addresses[0].starts_with("/queues/amq.rabbitmq.reply-to."));
    client.attach(attach_sender(2, target(&addresses[1])));
    assert_eq!(client.publish(2, &text("reply")), ["disposition 0 accepted"]);
    assert_eq!(client.send([flow(0, 0, 1), flow(1, 0, 1)]), ["transfer 1 id=0 settled reply"]);
    assert_eq!(client.send([flow(0, 0, 3).with(8, true)]), ["flow 0 count=3 credit=0 drained"]);
    assert_eq!(client.send([detach(1)]), ["detach 1"]);
    assert_eq!(client.publish(2, &text("late")), ["disposition 1 released"]);
}

#[test]
fn what_could_only_give_the_wrong_messages_is_refused() {
    let filter =
        |kind| Data::map(Data::Symbol, [("sql-filter", Data::described(Data::symbol(kind), "a = 1"))]);
    for refused in [
        source("/queues/q").with(7, filter("apache.org:selector-filter:string")),
        source("/queues/q").with(7, filter("amqp:sql-filter")),
        source("/queues/q").with(6, Data::symbol("copy")),
        source("/topic/a").with(1, 2).with(2, Data::symbol("never")),
    ] {
        assert_eq!(
            Client::new().send([attach_receiver(0, refused)]),
            ["attach 0", "detach 0 amqp:not-implemented"]
        );
    }
}

#[test]
fn the_links_of_a_deleted_queue_are_detached() {
    let mut client = Client::new();
    client.attach(attach_receiver(0, source("/queues/q")));
    client.attach(attach_sender(1, target("/queues/q")));
    client.broker.engine.remove_queue(Actor::Operator, "/", "q", Conditions::default()).unwrap();
    assert_eq!(client.send([]), ["detach 0 amqp:resource-deleted"]);
    assert_eq!(client.publish(1, &text("a")), ["detach 1 amqp:resource-deleted"]);
}

#[test]
fn what_a_link_keeps_of_its_attach_counts_as_its_clients_memory_until_it_is_detached() {
    let mut client = Client::new();
    let held = |client: &Client| leveret_model::ProtocolConnection::held_bytes(&client.broker.protocol);
    let before = held(&client);
    client.attach(attach_sender(0, target("/queues/q")).with(0, "n".repeat(100_000).as_str()));
    assert!(held(&client) > before + 100_000);
    client.send([detach(0)]);
    assert!(held(&client) < before + 1000);
}

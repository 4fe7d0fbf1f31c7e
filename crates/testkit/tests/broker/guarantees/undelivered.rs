//! What was confirmed never vanishes unasked: it is kept in `amq.leveret.undelivered`.

use leveret_model::{Password, Permission, TopicPermission, UndeliveredOrigin, UserSpec};

use super::*;

const DAY_MS: u64 = 86_400_000;
const FULL: [(&str, Value<'_>); 2] =
    [("x-max-length", Value::Integer(0)), ("x-overflow", Value::Text(b"reject-publish"))];

fn start() -> (Node, Client) {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    (node, client)
}

#[test]
fn an_unroutable_publish_is_on_disk_before_its_ack() {
    let (node, client) = start();
    client.call(ConfirmSelect::default());
    node.set_syncing(false);
    send(&client, "typo", "m");
    assert_eq!(client.heard(), [""; 0]);
    node.sync();
    assert_eq!(client.heard(), ["basic.ack"]);
    node.power_cut();
    let kept = peek_ready(&node, UNDELIVERED);
    let envelope = kept[0].message.envelope();
    assert_eq!((envelope.routing_key, envelope.body), (&b"typo"[..], &b"m"[..]));
    assert_eq!(Undelivered::of(&envelope).unwrap().origin, UndeliveredOrigin::Exchange("".into()));
}

#[test]
fn what_is_returned_nacked_transient_or_unwanted_is_not_kept() {
    let (node, client) = start();
    declare_exchange(&client, "strict", "direct", &[("x-on-unroutable", text("nack"))]);
    declare_exchange(&client, "lossy", "direct", &[("x-on-unroutable", text("drop"))]);
    send_with(&client, "strict", "typo", "no confirms", &[]);
    client.call(ConfirmSelect::default());
    let publish = BasicPublish { routing_key: b"typo", mandatory: true, ..Default::default() };
    client.write_message(publish, &PERSISTENT.encode(), b"returned");
    send_with(&client, "strict", "typo", "nacked", &[]);
    send_with(&client, "lossy", "typo", "unwanted", &[]);
    client.publish_all("", "typo", *TRANSIENT, ["transient"]);
    let transacted = client.open_channel(2);
    transacted.call(TxSelect {});
    send(&transacted, "typo", "committed");
    transacted.call(TxCommit {});
    assert_eq!(undelivered(&node), ["unroutable no confirms", "unroutable committed"]);
}

#[test]
fn a_replay_routes_a_message_as_it_first_came() {
    let (node, client) = start();
    let copies = leveret_model::ArrayBuf::from_iter([text("blind")]);
    let headers = arguments(&[("BCC", copies.as_value()), ("x-receipt-to", text("receipts"))]);
    let properties =
        Properties { headers: Some(headers.as_table()), expiration: Some(b"1000"), ..*PERSISTENT };
    client.declare("receipts");
    client.publish_all("amq.direct", "order", properties, ["m"]);
    send(&client, "still missing", "stays");
    node.advance(5000);
    crowd_memory(&client);
    for key in ["order", "blind"] {
        client.declare(key);
        client.bind(key, "amq.direct", key);
    }
    let replay = replay_all(&node, UNDELIVERED);
    assert_eq!((replay.done, replay.by_queue.len()), (1, 2));
    assert_eq!(replay.skipped, [("queue 'still missing' does not exist".into(), 1)].into());
    assert_eq!(client.drain("order"), ["m"]);
    node.advance(1000);
    let outcome = |body: &String| serde_json::from_str::<serde_json::Value>(body).unwrap()["outcome"].clone();
    assert_eq!(
        client.drain("receipts").iter().map(outcome).collect::<Vec<_>>(),
        ["unroutable", "acked", "expired"]
    );
    assert_eq!(undelivered(&node), ["unroutable stays"]);
}

#[test]
fn a_replay_needs_the_topic_permission_for_each_key() {
    let (node, client) = start();
    let copies = leveret_model::ArrayBuf::from_iter([text("theirs")]);
    send_with(&client, "amq.topic", "mine", "m", &[("BCC", copies.as_value())]);
    client.declare("all");
    client.bind("all", "amq.topic", "#");
    let permission = TopicPermission::new("/", "guest", "amq.topic", "^mine$", ".*").unwrap();
    node.call(|broker| broker.put_topic_permission(&permission)).unwrap();
    let replay: RepairOutcome =
        node.execute(Actor::User("guest".into()), Command::Repair(replay_of(UNDELIVERED).into())).unwrap();
    assert!(replay.skipped.keys().any(|reason| reason.contains("topic 'theirs'")), "{replay:?}");
    assert_eq!(undelivered(&node), ["unroutable m"]);
}

#[test]
fn a_plain_queues_dead_letter_with_no_place_is_kept_and_replayed_to_that_queue() {
    let (node, client) = start();
    client.declare_with("full", &FULL);
    client.declare_with("absent", &[("x-dead-letter-exchange", text("missing"))]);
    client.declare_with("no route", &dead_letters_to("missing", &[]));
    client.declare_with("refused", &dead_letters_to("full", &[]));
    client.declare("sibling");
    for queue in ["absent", "no route", "refused"] {
        [queue, "sibling"].into_iter().for_each(|bound| client.bind(bound, "amq.direct", queue));
        send_with(&client, "amq.direct", queue, queue, &[]);
        client.reject(client.get(queue).unwrap().tag());
    }
    node.power_cut();
    let expected =
        ["dead_letter_unroutable absent", "dead_letter_unroutable no route", "dead_letter_refused refused"];
    assert_eq!(undelivered(&node), expected);
    assert_eq!(replay_all(&node, UNDELIVERED).done, 3);
    let client = node.connect();
    assert_eq!(["absent", "no route", "refused", "sibling"].map(|queue| client.count(queue)), [1, 1, 1, 3]);
    assert_eq!(client.get("absent").unwrap().header("x-death"), None);
}

#[test]
fn a_dead_letter_that_would_circle_is_kept_unless_its_exchange_drops() {
    let (node, client) = start();
    declare_exchange(&client, "lossy", "fanout", &[("x-on-unroutable", text("drop"))]);
    let ttl = ("x-message-ttl", Value::Integer(10));
    client.declare_with("circle", &dead_letters_to("circle", &[ttl]));
    client.declare_with("unwanted", &[ttl, ("x-dead-letter-exchange", text("lossy"))]);
    client.declare_with("expiring", &[ttl]);
    ["circle", "unwanted", "expiring"].into_iter().for_each(|queue| send(&client, queue, queue));
    node.advance(100);
    assert_eq!(undelivered(&node), ["dead_letter_unroutable circle"]);
}

#[test]
fn a_message_at_its_delivery_limit_is_kept_without_a_dead_letter_exchange() {
    let (node, client) = start();
    client.declare_with("quorum", &[("x-queue-type", text("quorum"))]);
    client.declare_with("limited", &[("x-delivery-limit", Value::Integer(0))]);
    client.publish_all("", "quorum", *TRANSIENT, ["lost 21 times"]);
    for _ in 0..21 {
        let worker = node.connect();
        worker.get("quorum").unwrap();
        worker.vanish();
    }
    ["requeued", "rejected"].into_iter().for_each(|id| send(&client, "limited", id));
    client.requeue(client.get("limited").unwrap().tag());
    client.reject(client.get("limited").unwrap().tag());
    assert_eq!(undelivered(&node), ["delivery_limit lost 21 times", "delivery_limit requeued"]);
}

#[test]
fn a_delayed_message_is_kept_without_a_route_or_without_its_exchange() {
    let (node, client) = start();
    let declare =
        || declare_exchange(&client, "later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
    declare();
    for (id, delay) in [("due", 10), ("waiting", 60_000)] {
        send_with(&client, "later", "", id, &[("x-delay", Value::Integer(delay))]);
    }
    node.advance(10);
    crowd_memory(&client);
    client.call(ExchangeDelete { exchange: b"later", ..Default::default() });
    assert_eq!(undelivered(&node), ["unroutable due", "exchange_deleted waiting"]);

    declare();
    client.declare("orders");
    client.bind("orders", "later", "");
    assert_eq!(replay_all(&node, UNDELIVERED).done, 2);
    assert_eq!(client.drain("orders"), ["due"]);
    node.advance(60_000);
    assert_eq!(client.drain("orders"), ["waiting"]);
}

#[test]
fn a_receipt_whose_queue_is_gone_is_kept() {
    let (node, client) = start();
    ["orders", "receipts"].into_iter().for_each(|queue| client.declare(queue));
    send_with(&client, "", "orders", "m", &[("x-receipt-to", text("receipts"))]);
    client.delete("receipts");
    client.drain("orders");
    assert!(undelivered(&node)[0].starts_with(r#"no_receipt_queue {"message_id":"m""#));
    client.declare("receipts");
    replay_all(&node, UNDELIVERED);
    assert_eq!((client.count("receipts"), undelivered(&node).len()), (1, 0));
}

#[test]
fn only_administrators_read_it_and_no_listing_has_it() {
    let (node, client) = start();
    send(&client, UNDELIVERED, "m");
    let queue = UNDELIVERED.as_bytes();
    let app = || log_in_as_app(&node, ".*");
    let refusals = [
        app().try_call(BasicGet { queue, ..Default::default() }),
        app().try_call(BasicConsume { queue, ..Default::default() }),
        app().try_call(QueuePurge { queue, ..Default::default() }),
        app().try_call(QueueDeclare { queue, passive: true, ..Default::default() }),
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().0), [403; 4]);
    assert!(!node.act(|broker| broker.catalog().may_read(&Actor::User("app".into()), "/", UNDELIVERED)));
    let bind = QueueBind { queue, exchange: b"amq.fanout", ..Default::default() };
    assert_eq!(node.connect().try_call(bind).unwrap_err().0, 404);
    client.delete(UNDELIVERED);

    let totals = node.act(|broker| broker.status().overview().totals);
    assert_eq!((totals.queues, totals.ready.count, totals.undelivered.messages), (0, 0, 1));
    assert_eq!(node.act(|broker| broker.topology().queue_ids(None)), []);
    assert_eq!(client.get(UNDELIVERED).unwrap().header("x-undelivered-reason"), Some(text("unroutable")));
}

#[test]
fn it_keeps_seven_days() {
    let (node, client) = start();
    send(&client, "typo", "old");
    node.advance(DAY_MS);
    send(&client, "typo", "new");
    node.restart();
    set_policy(&node, &[("max-length", Value::Integer(0))]);
    node.advance(6 * DAY_MS - 1);
    assert_eq!(undelivered(&node).len(), 2);
    node.advance(1);
    assert_eq!(undelivered(&node), ["unroutable new"]);
    assert_eq!(node.act(|broker| broker.status().overview().totals.undelivered.dropped), 1);
}

#[test]
fn the_source_that_holds_the_most_loses_its_oldest_first() {
    let settings = Settings { message_memory_bytes: 64 << 10, ..Settings::default() };
    let node = Node::with(Settings { undelivered_max_bytes: 1 << 20, ..settings });
    let client = node.connect();
    send(&client, "paymnets", "payment");
    send_with(&client, "amq.direct", "typo", "order", &[]);
    client.publish_all("", "telemetry", *PERSISTENT, numbered(0..200, 3840));
    node.checkpoint();
    client.publish_all("", "telemetry", *PERSISTENT, numbered(200..300, 3840));
    node.power_cut();
    node.connect().publish_all("", "telemetry", *PERSISTENT, numbered(300..1000, 3840));

    // Each takes 4 KiB, and the other two take a little of the room.
    let newest = (745..1000).map(|number| format!("unroutable {number}"));
    let expected: Vec<_> =
        ["unroutable payment".into(), "unroutable order".into()].into_iter().chain(newest).collect();
    assert_eq!(undelivered(&node), expected);
    node.connect().purge(UNDELIVERED);
    assert_eq!(node.act(|broker| broker.status().overview().totals.undelivered.bytes), 0);
}

#[test]
fn countless_routing_keys_leave_an_exchange_its_share() {
    let node = Node::with(Settings { undelivered_max_bytes: 1 << 20, ..Settings::default() });
    let client = node.connect();
    for number in 0..1200 {
        client.publish(&format!("reply-{number}"), padded(number, 1000));
        (number == 300).then(|| send_with(&client, "amq.topic", "typo", "payment", &[]));
    }
    assert!(undelivered(&node).contains(&"unroutable payment".into()));
}

#[test]
fn headers_and_countless_sources_count_towards_its_size() {
    let node = Node::with(Settings { undelivered_max_bytes: 1 << 20, ..Settings::default() });
    let (client, padding) = (node.connect(), "x".repeat(4000));
    for number in 0..1000 {
        send_with(&client, "", &format!("reply-{number}"), "m", &[("padding", text(&padding))]);
    }
    let kept: usize = peek_ready(&node, UNDELIVERED).iter().map(|it| it.message.parts()[0].len()).sum();
    assert!((500_000..=1 << 20).contains(&kept), "{kept}");
}

#[test]
fn queues_that_dead_letter_to_each_other_make_a_bounded_number_of_copies() {
    for queues in [3, 12, 100] {
        let (node, client) = start();
        for name in (0..queues).map(|number| format!("q{number}")) {
            let entries =
                [("x-message-ttl", Value::Integer(0)), ("x-dead-letter-exchange", text("amq.fanout"))];
            client.declare_with(&name, &entries);
            client.bind(&name, "amq.fanout", "");
        }
        send_with(&client, "amq.fanout", "", "m", &[]);
        node.advance(1000);
        let totals = node.act(|broker| broker.status().overview().totals);
        let arrivals = totals.traffic.by_queue_type[0].published;
        assert!(arrivals <= (queues * queues).max(15), "{arrivals} arrivals in {queues} queues");
        assert!((1..=queues.max(6)).contains(&totals.undelivered.messages), "{:?}", totals.undelivered);
        assert_eq!(totals.ready.count, 0);
    }
}

#[test]
fn under_an_alarm_only_the_letters_with_few_copies_go_on() {
    let (node, client) = start();
    let ttl = ("x-message-ttl", Value::Integer(10));
    ["sink", "few sink"].into_iter().for_each(|queue| client.declare(queue));
    for number in 0..10 {
        let (expiring, plain) = (format!("expiring {number}"), format!("plain {number}"));
        client.declare_with(&expiring, &dead_letters_to("sink", &[ttl]));
        client.bind(&expiring, "amq.direct", "many");
        client.declare(&plain);
        client.bind(&plain, "amq.fanout", "");
    }
    client.declare_with("spreading", &[ttl, ("x-dead-letter-exchange", text("amq.fanout"))]);
    client.declare_with("few", &dead_letters_to("few sink", &[ttl]));
    send_with(&client, "amq.direct", "many", "m", &[]);
    ["spreading", "few"].into_iter().for_each(|queue| send(&client, queue, "m"));
    let counts = || ["sink", "plain 0", "few sink"].map(|queue| client.count(queue));

    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    node.advance(100);
    assert_eq!(counts(), [0, 0, 1]);
    node.call(|broker| broker.set_alarm(None));
    assert_eq!(counts(), [10, 1, 1]);
}

#[test]
fn an_administrator_who_loses_the_tag_stops_consuming_it() {
    let (node, client) = start();
    client.consume(UNDELIVERED);
    let demoted = UserSpec { name: "guest".into(), tags: Some(Vec::new()), ..UserSpec::default() };
    node.call(|broker| broker.put_user(&demoted)).unwrap();
    send(&client, "typo", "m");
    assert_eq!(client.heard(), ["basic.cancel"]);
}

#[test]
fn a_chain_of_expiring_queues_ends_after_a_hundred() {
    let (node, client) = start();
    for number in 0..120 {
        let next = format!("q{}", number + 1);
        client.declare_with(
            &format!("q{number}"),
            &dead_letters_to(&next, &[("x-message-ttl", Value::Integer(0))]),
        );
    }
    client.declare("q120");
    send(&client, "q20", "a hundred");
    send(&client, "q19", "one more");
    node.advance(1000);
    assert_eq!(client.drain("q120"), ["a hundred"]);
    assert_eq!(undelivered(&node), ["too_many_copies one more"]);
}

/// Logs in as the user `app`, who may do anything with the names that match.
pub(super) fn log_in_as_app(node: &Node, pattern: &str) -> Client {
    node.call(|broker| {
        let password = Some(Password::Plain("secret".into(), None));
        broker.put_user(&UserSpec { name: "app".into(), password, ..UserSpec::default() }).unwrap();
        broker.put_permission(&Permission::new("/", "app", pattern, pattern, pattern).unwrap()).unwrap();
    });
    node.log_in(Login { user: "app", password: "secret", ..Login::default() }).unwrap()
}

#[test]
fn a_replay_follows_a_publishers_x_death_only_if_it_could_write_there() {
    let (node, client) = start();
    client.declare("payments");
    client.declare("shop.dead");
    declare_exchange(&client, "shop.later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
    client.bind("shop.dead", "shop.later", "");
    let death = arguments(&[("queue", text("payments"))]);
    let deaths = leveret_model::ArrayBuf::from_iter([Value::Table(death.as_table())]);
    let header = ("x-death", deaths.as_value());
    let shop = log_in_as_app(&node, "^shop");
    send_with(&shop, "shop.later", "", "forged", &[header]);
    send_with(&shop, "shop.later", "", "forged, later", &[header, ("x-delay", Value::Integer(10))]);
    send_with(&client, "shop.later", "", "moved", &[header]);
    node.advance(20);
    node.restart();
    let reason = "its x-death header is from a publisher who may not write to amq.default";
    assert_eq!(replay_all(&node, "shop.dead").skipped, [(reason.into(), 2)].into());
    assert_eq!(node.connect().drain("payments"), ["moved"]);
}

#[test]
fn a_letter_with_no_room_for_its_history_does_not_keep_its_publishers() {
    let (node, client) = start();
    client.declare("payments");
    client.declare("failed");
    client.declare_with("shop", &dead_letters_to("failed", &[("x-message-ttl", Value::Integer(0))]));
    let death = arguments(&[("queue", text("payments"))]);
    let deaths = leveret_model::ArrayBuf::from_iter([Value::Table(death.as_table())]);
    let filler = "x".repeat(leveret_amqp091::Settings::default().frame_max as usize - 150);
    send_with(&client, "", "shop", "m", &[("x-death", deaths.as_value()), ("filler", text(&filler))]);
    node.advance(10);
    assert_eq!(replay_all(&node, "failed").skipped, [("it has no x-death header".into(), 1)].into());
}

#[test]
fn an_auto_delete_queue_that_goes_with_a_permission_leaves_its_messages() {
    let (node, client) = start();
    client.call(QueueDeclare { queue: b"jobs", durable: true, auto_delete: true, ..Default::default() });
    let app = log_in_as_app(&node, ".*");
    app.set_prefetch(1);
    app.consume("jobs");
    send(&client, "jobs", "held");
    send(&client, "jobs", "ready");
    node.call(|broker| broker.remove_permission("/", "app")).unwrap();
    assert!(!exists(&node, "jobs"));
    let mut kept = undelivered(&node);
    kept.sort();
    assert_eq!(kept, ["queue_deleted held", "queue_deleted ready"]);
}

#[test]
fn a_deduplicating_dead_letter_queue_loses_no_queues_copy() {
    let (node, client) = start();
    client.declare_with("failed", &[("x-deduplication-window", text("1h"))]);
    for queue in ["ledger", "payout"] {
        client.declare_with(queue, &dead_letters_to("failed", &[("x-message-ttl", Value::Integer(1000))]));
        client.bind(queue, "amq.fanout", "");
    }
    send_with(&client, "amq.fanout", "", "p-1", &[]);
    node.advance(1500);
    assert_eq!([replay_all(&node, "failed").done, replay_all(&node, UNDELIVERED).done], [1, 1]);
    assert_eq!([client.drain("ledger"), client.drain("payout")], [["p-1"], ["p-1"]]);
}

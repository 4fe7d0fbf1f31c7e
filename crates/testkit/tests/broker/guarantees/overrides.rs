//! Settings that an operator gives to one queue.

use leveret_engine::SettingSource;
use leveret_model::{Actor, Arguments};

use super::*;

pub(super) type Entries<'a> = [(&'a str, Value<'a>)];

pub(super) fn table(entries: &Entries<'_>) -> Arguments {
    arguments(entries).as_table().into()
}

pub(super) fn set_overrides(node: &Node, queue: &str, entries: &Entries<'_>) {
    node.call(|broker| broker.set_overrides(Actor::Operator, "/", queue, &table(entries))).unwrap();
}

fn set_operator_policy(node: &Node, entries: &Entries<'_>) {
    let policy = Policy { kind: PolicyKind::Operator, ..policy_for_all(entries) };
    node.call(|broker| broker.put_policy(&policy)).unwrap();
}

/// Of the queue `jobs`.
fn setting(node: &Node, key: &str) -> (Option<i64>, Option<SettingSource>) {
    let settings = node
        .act(|broker| broker.topology().queue_settings(broker.topology().queue_id("/", "jobs")?))
        .unwrap();
    (settings.in_force.table().get(key).and_then(Value::as_integer), settings.source(key))
}

fn jobs(entries: &Entries<'_>) -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", entries);
    (node, client)
}

fn length(limit: i64) -> [(&'static str, Value<'static>); 1] {
    [("max-length", Value::Integer(limit))]
}

#[test]
fn an_override_beats_argument_and_policy_but_not_an_operators_limit() {
    let (node, client) = jobs(&[("x-max-length", Value::Integer(3))]);
    let expect = |limit: Option<u32>, source| {
        client.purge("jobs");
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..10, 4));
        assert_eq!(client.count("jobs"), limit.unwrap_or(10));
        assert_eq!(setting(&node, "max-length"), (limit.map(i64::from), Some(source)));
    };
    expect(Some(3), SettingSource::Argument);
    set_policy(&node, &length(2));
    expect(Some(2), SettingSource::Policy);
    set_overrides(&node, "jobs", &length(6));
    expect(Some(6), SettingSource::Override);
    set_overrides(&node, "jobs", &[("max-length", Value::Void)]);
    expect(None, SettingSource::Override);
    // The argument asks for the same, but has no say.
    set_operator_policy(&node, &length(3));
    expect(Some(3), SettingSource::OperatorPolicy);
    set_overrides(&node, "jobs", &length(6));
    expect(Some(3), SettingSource::OperatorPolicy);
    set_overrides(&node, "jobs", &length(1));
    expect(Some(1), SettingSource::Override);
    set_overrides(&node, "jobs", &[]);
    expect(Some(2), SettingSource::Policy);
}

#[test]
fn what_nobody_sets_comes_from_the_defaults() {
    let (node, _) = jobs(&[("x-queue-type", text("quorum")), ("x-delivery-limit", Value::Integer(20))]);
    assert_eq!(setting(&node, "consumer-timeout"), (Some(1_800_000), Some(SettingSource::Default)));
    assert_eq!(setting(&node, "max-length"), (None, None));
    set_overrides(&node, "jobs", &[("delivery-limit", Value::Void)]);
    assert_eq!(setting(&node, "delivery-limit"), (Some(20), Some(SettingSource::Default)));
}

#[test]
fn limits_and_timeouts_reach_the_messages_that_are_there() {
    let (node, client) = jobs(&[]);
    ["held", "a", "b", "c"].into_iter().for_each(|id| send(&client, "jobs", id));
    let holder = node.connect();
    holder.get("jobs").unwrap();
    set_overrides(&node, "jobs", &length(2));
    assert_eq!(client.count("jobs"), 2);
    node.advance(5000);
    send(&client, "jobs", "young");
    set_overrides(&node, "jobs", &[("message-ttl", Value::Integer(4000))]);
    assert_eq!(client.drain("jobs"), ["young"]);
    set_overrides(&node, "jobs", &[("consumer-timeout", text("6s"))]);
    node.advance(2000);
    assert_eq!(holder.reply().refusal().unwrap().0, 406);
}

#[test]
fn a_queue_in_use_gains_priorities_and_guarantees() {
    let (node, client) = jobs(&[]);
    send(&client, "jobs", "old");
    set_overrides(&node, "jobs", &[("max-priority", Value::Integer(5))]);
    client.publish_all("", "jobs", Properties { priority: Some(9), ..*PERSISTENT }, ["urgent"]);
    assert_eq!(client.drain("jobs"), ["urgent", "old"]);

    let guarantees = [
        ("deduplication-window", text("1h")),
        ("group-by", text("routing-key")),
        ("ledger-ttl", text("1h")),
        ("delayed-retry-intervals", text("1m")),
    ];
    set_overrides(&node, "jobs", &guarantees);
    ["a", "a", "b"].into_iter().for_each(|id| send(&client, "jobs", id));
    assert_eq!((client.count("jobs"), node.statuses("jobs").len()), (2, 2));
    client.requeue(client.get("jobs").unwrap().tag());
    node.power_cut();
    let client = node.connect();
    send(&client, "jobs", "b");
    assert!(client.get("jobs").is_none());
    node.advance(60_000);
    assert_eq!(client.drain("jobs"), ["a", "b"]);
}

#[test]
fn the_overrides_form_of_pauses_holds() {
    let list = ("x-delayed-retry-intervals", text("5s"));
    let formula = ("x-delayed-retry-min", text("5s"));
    for (declared, overriding, pause_ms) in [
        (list, ("delayed-retry-min", text("2s")), 2000),
        (formula, ("delayed-retry-intervals", text("2s")), 2000),
        (formula, ("delayed-retry-max", text("2s")), 2000),
        (list, ("delayed-retry-intervals", Value::Void), 0),
        (formula, ("delayed-retry-type", text("disabled")), 0),
        (list, ("delayed-retry-type", text("disabled")), 0),
    ] {
        let (node, client) = jobs(&[declared]);
        set_overrides(&node, "jobs", &[overriding]);
        send(&client, "jobs", "m");
        client.requeue(client.get("jobs").unwrap().tag());
        assert_eq!(client.count("jobs"), u32::from(pause_ms == 0), "{declared:?} {overriding:?}");
        node.advance(pause_ms);
        assert_eq!(client.count("jobs"), 1, "{declared:?} {overriding:?}");
    }
}

#[test]
fn overrides_outlast_restarts_and_redeclarations_but_not_their_queue() {
    let declared = [("x-max-length", Value::Integer(3))];
    let (node, _) = jobs(&declared);
    let interruptions: [fn(&Node); 3] = [Node::power_cut, Node::restart, |node| {
        node.reclaim();
        node.power_cut();
    }];
    for (limit, interrupt) in (5..).zip(interruptions) {
        set_overrides(&node, "jobs", &length(limit));
        interrupt(&node);
        let client = node.connect();
        client.declare_with("jobs", &declared);
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..10, 4));
        assert_eq!(i64::from(client.count("jobs")), limit);
    }
    let client = node.connect();
    client.delete("jobs");
    client.declare_with("jobs", &declared);
    node.power_cut();
    assert_eq!(setting(&node, "max-length"), (Some(3), Some(SettingSource::Argument)));
}

#[test]
fn overrides_of_a_transient_queue_do_not_trouble_a_start() {
    let node = Node::start();
    node.connect().call(QueueDeclare { queue: b"jobs", exclusive: true, ..Default::default() });
    set_overrides(&node, "jobs", &[("ledger-ttl", text("1h"))]);
    node.power_cut();
    assert!(!exists(&node, "jobs"));
}

#[test]
fn a_dead_queue_takes_overrides_though_no_policy() {
    let (node, client) = jobs(&[("x-delayed-retry-intervals", text("1h"))]);
    send(&client, "jobs", "m");
    client.reject(client.get("jobs").unwrap().tag());
    set_overrides(&node, "jobs.dead", &[("message-ttl", Value::Integer(1000))]);
    node.power_cut();
    assert_eq!(node.connect().count("jobs.dead"), 1);
    node.advance(1000);
    assert_eq!(node.connect().count("jobs.dead"), 0);
}

#[test]
fn a_bad_override_is_named_and_changes_nothing() {
    let (node, _) = jobs(&[]);
    set_overrides(&node, "jobs", &length(1));
    let cases: [&Entries<'_>; 7] = [
        &[("x-max-length", Value::Integer(1))],
        &[("queue-type", text("quorum"))],
        &[("alternate-exchange", text("other"))],
        &[("", Value::Void)],
        &[("max-length", Value::Integer(-1))],
        &[("max-priority", Value::Integer(256))],
        &[("delayed-retry-min", text("1s")), ("delayed-retry-intervals", text("1s"))],
    ];
    for entries in cases {
        let outcome = node.call(|broker| broker.set_overrides(Actor::Operator, "/", "jobs", &table(entries)));
        assert!(outcome.unwrap_err().reason.contains(entries[0].0), "{entries:?}");
        assert_eq!(setting(&node, "max-length").0, Some(1));
    }
}

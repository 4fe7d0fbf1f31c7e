//! Commands that go ahead only if what the operator has seen is still so.

use leveret_model::{Conditions, Error, ErrorKind, Expected, Preconditions, Version, Versioned};

use super::overrides::table;
use super::*;

fn at_most(most: u64, command: &Command) -> Command {
    Command::If(Preconditions { max_messages: Some(most), version: None }.into(), command.clone().into())
}

fn expecting(object: &Versioned, expected: Expected, command: &Command) -> Command {
    let preconditions = Preconditions { version: Some((object.clone(), expected)), max_messages: None };
    Command::If(preconditions.into(), command.clone().into())
}

fn run(node: &Node, command: Command) -> Result<(), Error> {
    node.execute(Actor::Operator, command)
}

fn version(node: &Node, object: &Versioned) -> Option<Version> {
    node.act(|broker| broker.catalog().version(object))
}

#[track_caller]
fn assert_refused(answer: Result<(), Error>, words: &str) {
    let error = answer.unwrap_err();
    assert!(error.kind == ErrorKind::NotAllowed && error.reason.contains(words), "{error:?}");
}

fn put_limit(limit: i64) -> Command {
    Command::PutPolicy { policy: policy_for_all(&[("max-length", Value::Integer(limit))]), is_forced: false }
}

#[test]
fn a_command_that_would_cost_one_message_too_many_changes_nothing() {
    let (vhost, name) = (String::from("/"), String::from("jobs"));
    let overrides = table(&[("max-length", Value::Integer(1))]);
    let conditions = Conditions::default();
    for (command, count) in [
        (Command::DeleteQueue { vhost: vhost.clone(), name: name.clone(), conditions }, 5),
        (Command::PurgeQueue { vhost: vhost.clone(), name: name.clone() }, 4),
        (Command::SetOverrides { vhost: vhost.clone(), queue: name, overrides }, 3),
        (put_limit(2), 2),
        (Command::DeleteVhost(vhost), 6),
    ] {
        let node = Node::start();
        let client = node.connect();
        client.declare("jobs");
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..5, 10));
        client.get("jobs").unwrap();
        send(&client, "nowhere", "undelivered");
        let entries = audited(&node, "").len();
        assert_refused(run(&node, at_most(count - 1, &command)), &format!("at risk is {count},"));
        assert_eq!((client.count("jobs"), audited(&node, "").len()), (4, entries), "{command:?}");
        run(&node, at_most(count, &command)).unwrap();
        assert!(!exists(&node, "jobs") || client.count("jobs") < 4, "{command:?}");
    }
}

#[test]
fn deleting_a_policy_counts_what_the_next_one_would_cost() {
    let node = Node::start();
    let client = node.connect();
    let wide =
        Policy { name: "wide".into(), priority: 1, ..policy_for_all(&[("max-length", Value::Integer(9))]) };
    node.call(|broker| broker.put_policy(&wide)).unwrap();
    run(&node, put_limit(1)).unwrap();
    client.declare("jobs");
    client.publish_all("", "jobs", *PERSISTENT, numbered(0..5, 10));
    let delete = Command::DeletePolicy { kind: PolicyKind::Ordinary, vhost: "/".into(), name: "wide".into() };
    assert_refused(run(&node, at_most(3, &delete)), "at risk is 4,");
    assert_eq!(client.count("jobs"), 5);
    run(&node, at_most(4, &delete)).unwrap();
    assert_eq!(client.count("jobs"), 1);
}

#[test]
fn messages_that_arrive_while_a_policy_is_checked_count() {
    let node = Node::start();
    let client = node.connect();
    let names: Vec<_> = (0..1000).map(|number| format!("q{number}")).collect();
    names.iter().for_each(|name| client.declare(name));
    let job = node.begin(at_most(0, &put_limit(0)));
    client.publish("q0", "late");
    assert_refused(node.finish(job), "at risk is 1,");
    assert_eq!(client.count("q0"), 1);
}

#[test]
fn a_version_outlasts_a_restart_and_only_one_of_two_writers_gets_it() {
    let node = Node::start();
    let object = Versioned::Policy { kind: PolicyKind::Ordinary, vhost: "/".into(), name: "all".into() };
    assert_refused(run(&node, expecting(&object, Expected::Present, &put_limit(1))), "no longer exists");
    run(&node, expecting(&object, Expected::Absent, &put_limit(1))).unwrap();
    assert_refused(run(&node, expecting(&object, Expected::Absent, &put_limit(2))), "exists already");
    let seen = Expected::OneOf(vec![version(&node, &object).unwrap()]);
    node.restart();
    run(&node, expecting(&object, seen.clone(), &put_limit(2))).unwrap();
    let second = version(&node, &object);
    assert_refused(run(&node, expecting(&object, seen, &put_limit(3))), "has changed");
    assert_eq!(version(&node, &object), second);
}

#[test]
fn a_user_who_may_not_purge_is_told_no_count() {
    let node = Node::start();
    add_user(&node, "writer", [".*", ".*", "^$"]).declare("jobs");
    send(&node.connect(), "jobs", "a");
    let purge = at_most(0, &Command::PurgeQueue { vhost: "/".into(), name: "jobs".into() });
    let refusal = node.execute::<()>(Actor::User("writer".into()), purge).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::AccessRefused);
}

//! Importing messages, wholly or not at all.

use leveret_model::{Error, ImportedMessage, QueueId};

use super::*;

const COUNT: u64 = 3000;

fn stage(node: &Node, lines: std::ops::Range<u64>) -> QueueId {
    let begin = Command::BeginMessageImport { vhost: "/".into(), queue: "work".into() };
    let staging = node.execute(Actor::Operator, begin).unwrap();
    let message = |line: u64| {
        let id = line.to_string();
        let properties = Properties { message_id: Some(id.as_bytes()), ..*TRANSIENT }.encode();
        ImportedMessage {
            line,
            exchange: "events".into(),
            routing_key: "paid".into(),
            properties,
            body: id.into(),
        }
    };
    node.execute::<()>(Actor::Operator, Command::StageMessages(staging, lines.map(message).collect()))
        .unwrap();
    staging
}

fn commit(node: &Node, staging: QueueId) -> Result<RepairOutcome, Error> {
    node.execute(Actor::Operator, Command::CommitMessageImport { staging, is_dry_run: false })
}

#[test]
fn a_power_cut_leaves_all_of_an_import_or_none() {
    let mut counts = Vec::new();
    for steps in [None, Some(0), Some(1), Some(2), Some(3), Some(1000)] {
        let node = Node::start();
        let client = node.connect();
        client.declare("work");
        let staging = stage(&node, 0..COUNT);
        assert_eq!(client.count("work"), 0);
        if let Some(steps) = steps {
            node.begin(Command::CommitMessageImport { staging, is_dry_run: false });
            (0..steps).for_each(|_| _ = node.step());
        }
        node.power_cut();
        let found = node.connect().drain("work");
        assert!(found.is_empty() || found.iter().cloned().eq((0..COUNT).map(|it| it.to_string())));
        assert_eq!(audited(&node, "messages.imported").len(), usize::from(!found.is_empty()));
        assert!(commit(&node, staging).is_err());
        counts.push(found.len() as u64);
    }
    assert_eq!((counts[0], counts[4]), (0, COUNT));
}

#[test]
fn an_import_that_does_not_fit_adds_nothing_and_duplicates_are_counted() {
    let node = Node::start();
    let client = node.connect();
    client
        .declare_with("work", &[("x-max-length", Value::Integer(5)), ("x-deduplication-window", text("1h"))]);
    assert_eq!(
        commit(&node, stage(&node, 0..6)).unwrap_err().reason,
        "queue 'work' has no room for 6 more messages"
    );
    assert_eq!(commit(&node, stage(&node, 0..2)).unwrap().done, 2);
    let again = commit(&node, stage(&node, 1..3)).unwrap();
    assert_eq!((again.done, again.duplicates), (1, 1));
    assert_eq!(client.drain("work"), ["0", "1", "2"]);
}

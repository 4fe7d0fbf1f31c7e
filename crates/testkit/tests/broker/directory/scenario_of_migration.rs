//! What migration has added to the scenario: a queue's progress, a moved message, and one that is held back.

use leveret_model::{MigratedMessage, MigrationBatch, MigrationStep};

use super::scenario::{VHOSTS, connect};
use crate::harness::*;

pub fn tell_in(node: &Node, vhost: &str) {
    let client = connect(node, vhost);
    client.declare_with("migrating", &[("x-queue-type", Value::text("quorum"))]);
    let run = MigrationRun::claim(node, vhost, "migrating", 7);
    client.publish("migrating", "held");
    let batch = run.batch([MigratedMessage { delivery_count: 2, ..migrated("moved") }]);
    run.take(MigrationStep::Store(MigrationBatch { possible_duplicates: vec!["moved".into()], ..batch }))
        .unwrap();
}

/// It deletes the queue, so that the rest of the scenario finds only its own.
pub fn expect(node: &Node) {
    for vhost in VHOSTS {
        let (client, run) = (connect(node, vhost), MigrationRun { node, vhost, queue: "migrating", run: 7 });
        let view = run.view();
        assert_eq!(
            (view.held, view.progress.possible_duplicates, &view.progress.position[..]),
            (1, 1, &b"1"[..])
        );
        run.store([migrated("later")]).unwrap();
        run.take(MigrationStep::Finish).unwrap();
        assert_eq!(client.get("migrating").unwrap().header("x-delivery-count"), Some(Value::Integer(2)));
        assert_eq!(client.drain("migrating"), ["later", "held"]);
        client.delete("migrating");
    }
}

//! Each archive in `tests/kept` has the directories of three nodes that an earlier version wrote. It never changes.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::privacy::assert_private;
use crate::support::{Cluster, Run, column, wait_until};

fn started_from(archive: &str) -> Cluster {
    let archive = format!("{}/tests/kept/{archive}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    Cluster::prepared(&[], |index, data| {
        let (name, parent) = (["a", "b", "c"][index], data.parent().unwrap());
        Run::of(Command::new("tar").args(["-xzf", &archive, name]).current_dir(parent), "").succeeds();
        fs::rename(parent.join(name), data).unwrap();
    })
}

/// All nodes were killed while a client held the first of three transient messages. It also had an exclusive queue
/// and an open transaction with a fourth.
#[tokio::test]
async fn the_connections_in_three_directories_of_format_2_are_ended() {
    let cluster = started_from("cluster-format-2");
    let api = cluster[0].api();
    wait_until("the connection has been given up", || api.get("connections") == json!([]));
    assert_eq!(column(&api.get("queues"), "name"), json!(["work"]));
    assert_eq!(cluster[0].connect().await.drain_flags("work").await, [true, false, false]);
}

/// Node c was stopped before the last changes, and a and b were killed after them.
#[tokio::test]
async fn three_directories_of_format_1_form_their_cluster_and_hold_everything() {
    let cluster = started_from("cluster-format-1");
    for leader in 0..3 {
        cluster.lead_from(leader);
        let api = cluster[leader].api();
        assert_eq!(column(&api.get("users"), "name"), json!(["ann", "guest"]));
        assert_eq!(api.get("permissions/%2F/ann")["read"], "^work$");
        assert_eq!(column(&api.get("vhosts"), "name"), json!(["/", "other"]));
        assert_eq!(api.get("queues/%2F/plain")["policy"], "short");
        assert_eq!(
            column(&api.get("exchanges/%2F/amq.topic/bindings/source"), "routing_key"),
            json!(["a.#"])
        );
        let queues = api.get("queues");
        assert_eq!(column(&queues, "name"), json!(["ordered", "plain", "receipts", "work", "work.dead"]));
        assert_eq!(column(&queues, "messages"), json!([2, 20, 1, 2, 1]));
        assert_eq!(api.get("trace/%2F/done")["events"].as_array().unwrap().len(), 3);
    }
    for node in &cluster.nodes {
        assert_eq!(
            fs::read_to_string(node.data_directory().join("format")).unwrap(),
            "Leveret data format 2\n"
        );
        assert!(!node.log().contains("ERROR"));
        assert_private(&node.data_directory());
    }

    let (api, client) = (cluster[0].api(), cluster[0].connect().await);
    assert_eq!(cluster[0].ctl("authenticate_user ann pass").code, 0);
    api.publish("work", "done");
    assert_eq!(client.drain("work").await, ["fresh"]);
    assert_eq!(api.get("queues/%2F/work")["messages_waiting"], 1);
    assert_eq!(client.drain("work.dead").await, ["dead"]);
    assert_eq!(client.drain("plain").await, (0..20).map(|number| number.to_string()).collect::<Vec<_>>());
    assert_eq!(client.take("ordered", 2).await, ["second", "third"]);
    api.wait_for_messages("receipts", 3);
}

//! From one node to five, and back.

use std::fs;

use serde_json::json;

use crate::support::{Broker, Cluster, Run, column, leveret, persistent, wait_until};

#[tokio::test]
async fn a_single_node_becomes_a_cluster_with_its_data() {
    let mut single = Broker::start();
    single.api().declare("q", json!({"x-deduplication-window": "1h"}));
    single.api().publish("q", "old");
    single.kill();

    let mut cluster = Cluster::planned(&[]);
    cluster.nodes.extend([0, 1].map(|index| Broker::configured(&[&cluster.configuration(index, 3)])));
    cluster[0].api().ask("GET", "overview").refuses(503, "once all listed nodes answer, and c does not");
    single.reconfigure(&[&cluster.configuration(2, 3)]);
    single.start_again();
    cluster.nodes.push(single);
    cluster.await_voters(0, 3);

    cluster[2].kill();
    cluster.await_voters(0, 2);
    ["old", "new"].into_iter().for_each(|id| cluster[0].api().publish("q", id));
    assert_eq!(cluster[0].connect().await.drain("q").await, ["old", "new"]);
}

#[tokio::test]
async fn nodes_are_added_and_removed() {
    let mut cluster = Cluster::start(&[]);
    let client = cluster[1].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["on three"]).await;
    cluster[0].ctl("forget_cluster_node c").fails(69, "a cluster needs 3 nodes");
    cluster[0].ctl("forget_cluster_node z").fails(65, "no node named z");

    cluster.grow_to(5);
    cluster.await_voters(0, 5);
    client.publish("q", persistent(), ["on five"]).await;
    cluster[0].kill();
    cluster[1].kill();
    cluster.await_voters(4, 3);
    for name in ["a", "leveret@b"] {
        cluster[4].ctl(&format!("forget_cluster_node {name}")).succeeds();
    }
    let status = cluster[4].cluster_status();
    assert_eq!(status["disk_nodes"], json!([2, 3, 4].map(Cluster::name)));
    assert_eq!(status["spare_voters"], 1);

    cluster[0].start_again();
    wait_until("the old node knows", || {
        cluster[0].cluster_status()["refusal"].to_string().contains("was removed")
    });
    cluster[2].kill();
    cluster.await_voters(3, 2);
    assert_eq!(cluster[3].connect().await.drain("q").await, ["on three", "on five"]);
}

#[tokio::test]
async fn the_last_node_can_be_detached_and_found_a_new_cluster() {
    let mut cluster = Cluster::start(&[]);
    cluster[0].api().declare("q", json!({}));
    cluster[0].api().publish("q", "kept");
    let detach =
        |node: &Broker| Run::of(leveret().args(["detach", "--data-dir"]).arg(node.data_directory()), "");
    detach(&cluster[0]).fails(1, "another process is using it");
    cluster.nodes.iter_mut().for_each(Broker::kill);

    cluster[0].reconfigure(&[]);
    Run::of(&mut cluster[0].command(), "").fails(1, "belongs to a cluster");
    detach(&cluster[0]).succeeds();
    cluster[0].start_again();
    let peeked = json!({"count": 1, "ackmode": "reject_requeue_true"});
    assert_eq!(cluster[0].api().send("POST", "queues/%2F/q/get", peeked).json()[0]["redelivered"], true);
    cluster[0].api().publish("q", "alone");
    assert_eq!(column(&cluster[0].cluster_status()["nodes"], "role"), json!(["leader"]));

    cluster[0].kill();
    cluster[0].reconfigure(&[&cluster.configuration(0, 3)]);
    [1, 2].into_iter().for_each(|index| fs::remove_dir_all(cluster[index].data_directory()).unwrap());
    cluster.nodes.iter_mut().for_each(Broker::start_again);
    cluster.lead_from(1);
    assert_eq!(cluster[1].connect().await.drain("q").await, ["kept", "alone"]);
}

#[tokio::test]
async fn the_backup_of_a_follower_opens_as_a_single_node() {
    let cluster = Cluster::start(&[]);
    cluster[0].api().declare("q", json!({}));
    cluster[0].api().publish("q", "kept");
    wait_until("the follower has it", || cluster[0].view_of(1)["lag_entries"] == 0);
    let restored = Broker::prepared(&[], |target| {
        Run::of(leveret().args(["backup", "--data-dir"]).arg(cluster[1].data_directory()).arg(target), "")
            .succeeds();
    });
    assert_eq!(restored.connect().await.drain("q").await, ["kept"]);
}

#[test]
fn a_node_with_another_secret_stays_outside() {
    let mut cluster = Cluster::start(&[]);
    let configuration = cluster.configuration(3, 4).replace("only for these tests", "a guess at the secret");
    cluster.nodes.push(Broker::configured(&[&configuration]));
    cluster[3].wait_for_log("differ in cluster.secret");
    cluster[0].wait_for_log("a connection to the cluster's port is refused");
    cluster[3].api().ask("GET", "overview").refuses(503, "cluster.secret");
    assert_eq!(cluster[0].view_of(3), json!({}));
}

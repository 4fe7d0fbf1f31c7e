//! Planned work: draining a node, changing the secret, and restoring a backup.

use std::fs;
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Broker, Cluster, Run, Wire, leveret, persistent, wait_until};

/// As in RabbitMQ, a drained node does not listen for AMQP.
fn is_drained(broker: &Broker) -> bool {
    // The port is a new one after each `revive`.
    let log = broker.log();
    let (_, address) = log.rsplit_once("listening for AMQP address=").unwrap();
    let is_refused = TcpStream::connect(address.split_whitespace().next().unwrap()).is_err();
    let status = broker.api().ask("GET", "health/checks/ready-to-serve-clients").status;
    assert_eq!(status, if is_refused { 503 } else { 200 });
    is_refused
}

#[test]
fn a_drained_leader_hands_over_and_sends_away_only_its_own_clients() {
    let cluster = Cluster::start(&["cluster.election_timeout = 60000"]);
    let [mut going, mut staying] = [0, 1].map(|index| Wire::open(&cluster[index], 0));

    cluster[0].ctl("drain").succeeds();
    assert_eq!(going.wait_for_refusal().0, 320);
    staying.catch_up().unwrap();
    assert_ne!(cluster.await_voters(1, 3), 0);
    assert!(is_drained(&cluster[0]) && !is_drained(&cluster[1]));

    cluster[0].ctl("revive").succeeds();
    assert!(!is_drained(&cluster[0]));
}

#[test]
fn commands_tell_the_truth_about_other_nodes() {
    let mut cluster = Cluster::start(&[]);
    cluster[1].ctl("drain").succeeds();
    cluster[0].ctl("transfer_leadership b").fails(69, "drained");
    cluster[1].ctl("revive").succeeds();
    cluster[0].ctl("transfer_leadership b").succeeds();

    cluster[2].ctl("-n leveret@c set_disk_free_limit 9PB").succeeds();
    cluster[2].ctl("-n leveret@b drain").fails(64, "leveret@b");
    crate::support::wait_until("the other follower lists the alarm", || {
        let alarms = cluster[0].says("alarms --formatter json");
        alarms.contains(r#""global":["Free disk space alarm on node leveret@c"]"#)
    });

    cluster[1].ctl("grow b all").succeeds();
    cluster[2].kill();
    crate::support::wait_until("the node is missed", || cluster[1].ctl("grow c all").code == 69);
}

#[test]
fn a_single_node_can_be_drained_too() {
    let broker = Broker::start();
    let mut wire = Wire::open(&broker, 0);
    broker.ctl("drain").succeeds();
    assert_eq!(wire.wait_for_refusal().0, 320);
    assert!(is_drained(&broker));
    broker.ctl("revive").succeeds();
    assert!(!is_drained(&broker));
}

#[tokio::test]
async fn the_secret_is_changed_node_by_node() {
    const OLD: &str = "cluster.secret = only for these tests";
    const NEW: &str = "cluster.secret = another one for these tests";
    let mut cluster = Cluster::start(&[]);
    cluster[0].connect().await.declare("q", &[]).await;
    for lines in [format!("{NEW}\ncluster.previous_secret = only for these tests"), NEW.into()] {
        for index in 0..3 {
            let client = cluster[(index + 1) % 3].connect().await;
            cluster[index].reconfigure(&[&cluster.configuration(index, 3).replace(OLD, &lines)]);
            cluster[index].restart();
            cluster.await_voters(index, 3);
            client.publish("q", persistent(), ["meanwhile"]).await;
        }
    }
    assert_eq!(cluster[0].connect().await.count("q").await, 6);
}

/// The steps are those of "Restore a cluster" in `docs/backup-and-repair.md`.
#[tokio::test]
async fn a_backup_is_restored_into_a_cluster() {
    let mut cluster = Cluster::start(&[]);
    let (api, backup) = (cluster[0].api(), cluster[1].data_directory().with_file_name("backup"));
    api.declare("q", json!({}));
    api.publish("q", "before the backup");
    wait_until("the follower has it", || cluster[0].view_of(1)["lag_entries"] == 0);
    Run::of(leveret().args(["backup", "--data-dir"]).args([&cluster[1].data_directory(), &backup]), "")
        .succeeds();
    api.publish("q", "after it");

    for node in &mut cluster.nodes {
        assert!(node.terminate().success());
        fs::rename(node.data_directory(), node.data_directory().with_extension("old")).unwrap();
    }
    fs::rename(backup, cluster[2].data_directory()).unwrap();
    cluster.nodes.iter_mut().for_each(Broker::start_again);
    cluster[0].ctl("await_online_nodes 3").succeeds();

    cluster.lead_from(0);
    let client = cluster[1].connect().await;
    let got = client.channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap();
    assert_eq!((got.delivery.redelivered, got.message_count), (true, 0));
    assert_eq!(got.delivery.properties.message_id().as_ref().unwrap().as_str(), "before the backup");
}

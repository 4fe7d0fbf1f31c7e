//! Nodes that were away, or whose disk is new or damaged.

use std::fs;
use std::path::PathBuf;

use super::padded;
use crate::support::{Broker, Cluster, leveret, persistent, wait_until};

const MIB: usize = 1 << 20;

/// Returns what the queue `q` then holds. It is enough for a checkpoint.
async fn fill(cluster: &Cluster) -> Vec<String> {
    let (client, (bodies, numbers)) = (cluster[0].connect().await, padded(54, MIB));
    client.declare("q", &[]).await;
    client.publish("q", persistent(), bodies).await;
    numbers
}

pub fn files(broker: &Broker, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(broker.data_directory()).unwrap().map(Result::unwrap);
    let mut paths: Vec<_> = entries
        .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path())
        .collect();
    paths.sort();
    paths
}

pub fn flip_a_bit_in(broker: &Broker, prefix: &str, text: &str) {
    for path in files(broker, prefix) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(offset) = bytes.windows(text.len()).position(|window| window == text.as_bytes()) {
            bytes[offset] ^= 1;
            return fs::write(path, bytes).unwrap();
        }
    }
    panic!("no file holds {text}");
}

#[tokio::test]
async fn the_log_is_not_kept_for_a_dead_node_which_then_takes_a_copy() {
    let mut cluster = Cluster::start(&["cluster.log_retention = 1MiB", "cluster.election_timeout = 1000"]);
    cluster[2].kill();
    let mut held = fill(&cluster).await;
    wait_until("the leader has shortened its log", || cluster[0].view_of(2)["lag_bytes"].is_null());

    cluster[2].start_again();
    held.push("meanwhile".into());
    cluster[0].connect().await.publish("q", persistent(), held.last()).await;
    cluster[2].wait_for_log("taking a copy of the data");
    wait_until("it has caught up", || cluster[0].view_of(2)["lag_entries"] == 0);
    cluster.lead_from(2);
    assert_eq!(cluster[2].connect().await.drain("q").await, held);
}

#[tokio::test]
async fn each_node_in_turn_can_lose_its_disk() {
    let mut cluster = Cluster::start(&[]);
    cluster[0].connect().await.declare("q", &[]).await;
    let (_, held) = padded(3, 0);
    for (index, body) in held.iter().enumerate() {
        cluster[index].connect().await.publish("q", persistent(), [body]).await;
        cluster[index].kill();
        fs::remove_dir_all(cluster[index].data_directory()).unwrap();
        cluster[index].start_again();
        cluster[index].wait_for_log("this node is a voter");
        cluster.await_voters(index, 3);
    }
    assert_eq!(cluster[0].cluster_status()["nodes"].as_array().unwrap().len(), 3);
    assert_eq!(cluster[0].connect().await.drain("q").await, held);
}

#[tokio::test]
async fn a_node_that_starts_with_damage_keeps_its_files_and_fetches_the_data() {
    let mut cluster = Cluster::start(&[]);
    let client = cluster[0].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["precious"]).await;
    for (index, prefix, text) in [(1, "journal", "precious"), (2, "cluster", "affiliation")] {
        wait_until("it has the message", || cluster[0].view_of(index)["lag_entries"] == 0);
        assert!(cluster[index].terminate().success());
        flip_a_bit_in(&cluster[index], prefix, text);
        let check = |flags: &[&str]| {
            let mut command = leveret();
            command.args(["check", "--data-dir"]).arg(cluster[index].data_directory()).args(flags);
            command.output().unwrap().status.code()
        };
        assert_eq!([check(&[]), check(&["--repair"])], [Some(1), Some(2)]);

        cluster[index].start_again();
        cluster[index].wait_for_log("this node is a voter");
        assert!(!files(&cluster[index], "damaged-").is_empty());
        cluster.await_voters(0, 3);
    }
    cluster.lead_from(1);
    assert_eq!(cluster[1].connect().await.drain("q").await, ["precious"]);
}

#[tokio::test]
async fn a_follower_heals_an_old_segment_without_a_whole_copy() {
    let mut cluster = Cluster::start(&[]);
    let held = fill(&cluster).await;
    wait_until("a start would not replay the message", || !files(&cluster[1], "table").is_empty());
    assert!(cluster[1].terminate().success());
    flip_a_bit_in(&cluster[1], "journal", &held[0]);
    cluster[1].start_again();

    assert!(cluster[1].wait_for_log("has been healed").contains("messages=1"));
    cluster.lead_from(1);
    assert_eq!(cluster[1].connect().await.drain("q").await, held);
    assert!(!cluster[1].log().contains("taking a copy of the data"));
}

/// Returns what the queue `q` holds. The first node leads, and cannot read the first message.
async fn damage_the_leader(cluster: &mut Cluster) -> Vec<String> {
    let held = fill(cluster).await;
    wait_until("a start would not replay the message", || {
        let size = |path: &PathBuf| path.metadata().map_or(0, |it| it.len());
        files(&cluster[0], "table").first().map(size) > Some(0)
    });
    assert!(cluster[0].terminate().success());
    flip_a_bit_in(&cluster[0], "journal", &held[0]);
    cluster[0].start_again();
    cluster.lead_from(0);
    held
}

#[tokio::test]
async fn a_leader_that_has_given_way_once_fetches_a_damaged_message() {
    let mut cluster = Cluster::start(&[]);
    let held = damage_the_leader(&mut cluster).await;
    assert!(cluster[2].terminate().success());
    wait_until("no node can be spared", || cluster[0].view_of(2)["running"] == false);
    let client = cluster[1].connect().await;
    client.channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap();
    client.connection.close(200, "".into()).await.unwrap();
    cluster[0].wait_for_log("another node must lead");
    cluster[2].start_again();
    cluster.lead_from(0);

    assert_eq!(cluster[1].connect().await.drain("q").await, held);
    let log = cluster[0].log();
    // On a slow machine, it heals the segment before it leads again.
    assert!(log.contains("fetched=1 lost=0") || log.contains("has been healed"));
}

#[tokio::test]
async fn a_leader_that_cannot_read_a_message_gives_way_and_does_not_drop_it() {
    let mut cluster = Cluster::start(&[]);
    let held = damage_the_leader(&mut cluster).await;

    let client = cluster[1].connect().await;
    let got = client.channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap();
    assert!(got.delivery.data.starts_with(held[0].as_bytes()), "the next leader answers");
    client.connection.close(200, "".into()).await.unwrap();
    assert!(cluster[0].wait_for_log("fetches the data from the others").contains("is damaged"));
    cluster[0].wait_for_log("this node is a voter");
    cluster.lead_from(0);
    assert_eq!(cluster[1].connect().await.drain("q").await, held);
}

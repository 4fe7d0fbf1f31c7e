//! One node of three on a small file system. As in `full_disk`, these tests run only when asked for.

use super::padded;
use crate::full_disk::declare_large_queues;
use crate::support::{Cluster, Volume, persistent, wait_until};

const MIB: usize = 1 << 20;

fn with_small_disk(volume: &Volume, small: usize, lines: &[&str]) -> Cluster {
    let cluster = Cluster::prepared(lines, |index, data| {
        if index == small {
            volume.hold(data);
        }
    });
    cluster.lead_from(0);
    cluster
}

/// The volume is smaller than the default `log_retention`.
async fn fill_and_drain(small: usize) {
    let volume = Volume::of_mib(256);
    let cluster = with_small_disk(&volume, small, &["cluster.election_timeout = 5000"]);
    let (publisher, (bodies, numbers)) = (cluster[0].connect().await, padded(260, MIB));
    publisher.declare("bulk", &[]).await;
    let status = publisher.connection.status().clone();
    let publishing = tokio::spawn(async move {
        for body in bodies {
            publisher.publish("bulk", persistent(), [body]).await;
        }
    });
    wait_until("the publisher is blocked", || status.blocked());
    assert_eq!(cluster[0].connect().await.take("bulk", numbers.len()).await, numbers);
    publishing.await.unwrap();
    cluster[small].wait_for_log("disk alarm cleared");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_leader_with_a_full_disk_unblocks_once_the_backlog_is_drained() {
    fill_and_drain(0).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn so_does_a_follower() {
    fill_and_drain(1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_follower_with_no_byte_free_gets_the_room_of_a_purged_queue() {
    let volume = Volume::of_mib(512);
    let cluster = with_small_disk(&volume, 1, &["cluster.election_timeout = 5000"]);
    let client = cluster[0].connect().await;
    client.declare("bulk", &[]).await;
    for body in padded(260, MIB).0 {
        client.publish("bulk", persistent(), [body]).await;
    }
    // The checkpoint is then larger than all spares together.
    declare_large_queues(&client, 450).await;
    wait_until("the follower has it all", || cluster[0].view_of(1)["lag_entries"] == 0);
    volume.fill();
    cluster[1].wait_for_log("disk alarm set");
    client.channel.queue_purge("bulk".into(), Default::default()).await.unwrap();
    cluster[1].wait_for_log("disk alarm cleared");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_leader_whose_journal_cannot_write_gives_way() {
    let volume = Volume::of_mib(256);
    let mut cluster = with_small_disk(&volume, 0, &[]);
    let client = cluster[0].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["kept"]).await;
    volume.fill();
    // No alarm stops declarations.
    let declaring = tokio::spawn(async move { declare_large_queues(&client, 600).await });
    cluster[0].wait_for_log("journal makes no progress");
    declaring.abort();
    cluster[0].wait_for_log("no room for the journal");
    wait_until("another node leads", || {
        let leader = cluster[1].cluster_status()["leader"].take();
        leader.is_string() && leader != Cluster::name(0)
    });
    assert_eq!(cluster[1].connect().await.drain("q").await, ["kept"]);
    assert!(!cluster[0].terminate().success());
}

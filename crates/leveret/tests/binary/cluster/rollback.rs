//! Nodes that come back with less than they had acknowledged.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::catching_up::{files, flip_a_bit_in};
use super::padded;
use crate::support::{Broker, Cluster, Run, persistent, wait_until};

const ABSTAINS: &str = "b may have lost entries";

fn offset_of(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

pub fn holds(broker: &Broker, prefix: &str, text: &str) -> bool {
    files(broker, prefix).iter().any(|path| offset_of(&fs::read(path).unwrap(), text).is_some())
}

/// Leaves the journal as a kill right after the write of `text` does, when nothing vouches for that write yet.
fn end_journal_with(broker: &Broker, text: &str) {
    for path in files(broker, "journal") {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(offset) = offset_of(&bytes, text) {
            bytes[offset.next_multiple_of(4096)..].fill(0);
            fs::write(path, bytes).unwrap();
            break;
        }
    }
    fs::remove_file(broker.data_directory().join("progress")).unwrap();
}

/// Stops the node for the copy, and starts it again.
fn take_copy(broker: &mut Broker) -> PathBuf {
    assert!(broker.terminate().success());
    let copy = broker.data_directory().with_file_name("copy");
    Run::of(Command::new("cp").arg("-a").args([&broker.data_directory(), &copy]), "").succeeds();
    broker.start_again();
    copy
}

fn start_from(broker: &mut Broker, copy: PathBuf) {
    fs::remove_dir_all(broker.data_directory()).unwrap();
    fs::rename(copy, broker.data_directory()).unwrap();
    broker.start_again();
}

async fn with_queue() -> Cluster {
    let cluster = Cluster::start(&[]);
    cluster[0].connect().await.declare("q", &[]).await;
    wait_until("all have the queue", || [1, 2].iter().all(|&it| cluster[0].view_of(it)["lag_entries"] == 0));
    cluster
}

#[tokio::test]
async fn a_node_that_cut_its_tail_elects_no_leader_without_the_message() {
    let mut cluster = with_queue().await;
    cluster[2].kill();
    cluster[0].connect().await.publish("q", persistent(), ["precious"]).await;
    [1, 0].into_iter().for_each(|index| cluster[index].kill());
    end_journal_with(&cluster[1], "precious");
    flip_a_bit_in(&cluster[1], "journal", "precious");

    // The second start finds no torn tail any more.
    cluster[1].start_again();
    cluster[1].kill();
    [1, 2].into_iter().for_each(|index| cluster[index].start_again());
    cluster[2].ctl("await_startup --timeout 10").fails(75, ABSTAINS);

    cluster[0].start_again();
    cluster[1].wait_for_log("votes again");
    cluster.await_voters(0, 3);
    cluster[0].kill();
    cluster.await_voters(1, 2);
    assert_eq!(cluster[1].connect().await.drain("q").await, ["precious"]);
}

#[tokio::test]
async fn a_running_cluster_notices_an_older_copy_and_heals_it() {
    let (mut cluster, (_, held)) = (with_queue().await, padded(100, 0));
    let copy = take_copy(&mut cluster[1]);
    cluster.await_voters(0, 3);
    cluster[0].connect().await.publish("q", persistent(), &held).await;
    // The answer to the next write tells the leader how far the follower had got.
    for queue in ["one", "two"] {
        cluster[0].connect().await.declare(queue, &[]).await;
        wait_until("the follower has it", || cluster[0].view_of(1)["lag_entries"] == 0);
    }
    cluster[1].kill();

    start_from(&mut cluster[1], copy);
    assert!(cluster[1].wait_for_log("this node has started from an older copy").contains("ERROR"));
    assert!(cluster[0].wait_for_log("a node has started from an older copy").contains("ERROR"));
    cluster[1].wait_for_log("votes again");
    cluster.lead_from(1);
    assert_eq!(cluster[1].connect().await.drain("q").await, held);
}

#[tokio::test]
async fn a_node_that_remembers_more_keeps_an_older_copy_from_voting() {
    let (mut cluster, (_, held)) = (with_queue().await, padded(100, 0));
    let copy = take_copy(&mut cluster[1]);
    cluster.lead_from(1);
    cluster[1].connect().await.declare("later", &[]).await;
    wait_until("the third node has it", || cluster[1].view_of(2)["lag_entries"] == 0);
    assert!(cluster[2].terminate().success());
    cluster[1].connect().await.publish("q", persistent(), &held).await;
    [1, 0].into_iter().for_each(|index| cluster[index].kill());

    start_from(&mut cluster[1], copy);
    cluster[2].start_again();
    cluster[1].wait_for_log("this node has started from an older copy");
    cluster[2].ctl("await_startup --timeout 10").fails(75, ABSTAINS);
    cluster[0].start_again();
    cluster.await_voters(1, 3);
    assert_eq!(cluster[1].connect().await.drain("q").await, held);
}

#[tokio::test]
async fn confirmed_entries_that_a_later_leader_lacks_are_reported_and_kept() {
    let (mut cluster, (_, held)) = (with_queue().await, padded(100, 0));
    cluster[2].kill();
    let copy = take_copy(&mut cluster[1]);
    cluster.await_voters(0, 2);
    cluster[0].connect().await.publish("q", persistent(), &held).await;
    cluster[1].kill();
    assert!(cluster[0].terminate().success());

    // Neither of these two can know of the messages.
    start_from(&mut cluster[1], copy);
    cluster[2].start_again();
    cluster.await_voters(1, 2);
    cluster[1].connect().await.publish("q", persistent(), ["after"]).await;

    cluster[0].start_again();
    assert!(cluster[0].wait_for_log("the leader lacks committed entries").contains("ERROR"));
    cluster[0].wait_for_log("this node is a voter");
    cluster.lead_from(0);
    assert_eq!(cluster[1].connect().await.drain("q").await, ["after"]);

    let rescued = Broker::prepared(&[], |data| {
        fs::create_dir(data).unwrap();
        fs::copy(cluster[0].data_directory().join("format"), data.join("format")).unwrap();
        for path in files(&cluster[0], "damaged-") {
            let name = path.file_name().unwrap().to_str().unwrap().trim_start_matches("damaged-");
            fs::copy(&path, data.join(name)).unwrap();
        }
    });
    assert_eq!(rescued.connect().await.drain("q").await, held);
}

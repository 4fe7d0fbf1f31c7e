//! The loss of a leader, and of a majority.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::rollback::holds;
use crate::api::a_days_work;
use crate::metrics::{self, Page};
use crate::support::{Cluster, Wire, assert_has, column, connect, in_time, persistent, wait_until};

/// For tests that wait until clients are given up.
const QUICK: &str = "cluster.election_timeout = 1000\ncluster.failover_timeout = 5000";

#[test]
fn all_that_is_durable_outlives_the_leader() {
    let mut cluster = Cluster::start(&[]);
    let api = cluster[1].api();
    a_days_work(&api);
    api.add_user("ann", "monitoring", "^work$");
    api.send("PUT", "policies/%2F/short", json!({"pattern": "^none$", "definition": {"max-length": 5}}))
        .json();
    api.declare("receipts", json!({"x-queue-type": "quorum"}));
    api.declare("ordered", json!({"x-group-by": "routing-key"}));
    let owing = json!({"delivery_mode": 2, "headers": {"x-receipt-to": "receipts"}});
    for body in ["first", "second", "third"] {
        assert!(api.route("amq.default", "ordered", body, owing.clone()));
    }
    api.take("ordered", 1, "ack_requeue_false");
    api.wait_for_messages("receipts", 1);
    let kept = ["definitions", "trace/%2F/done", "trace/%2F/late", "cluster-name"];
    api.publish("receipts", "a confirm, which all before it has had too");
    let before = kept.map(|path| api.get(path));
    // A queue with groups would read its messages, and so learn their age.
    let age_ms = || api.get("queues/%2F/work.dead")["oldest_ready_age_ms"].as_u64().unwrap();
    wait_until("the dead letter has aged", || age_ms() >= 1000);
    let age_before_ms = age_ms();

    cluster[0].kill();
    assert_ne!(cluster.await_voters(1, 2), 0);
    cluster.await_voters(2, 2);
    for api in [cluster[1].api(), cluster[2].api()] {
        assert_eq!(kept.map(|path| api.get(path)), before);
    }
    api.publish("work", "done");
    assert_has(&api.get("queues/%2F/work"), json!({"messages": 1, "messages_waiting": 1}));
    api.wait_for_messages("work.dead", 1);
    assert!(age_ms() >= age_before_ms);
    let next =
        api.send("POST", "queues/%2F/ordered/get", json!({"count": 1, "ackmode": "ack_requeue_false"}));
    assert_eq!(column(&next.json(), "payload"), json!(["second"]));
    api.wait_for_messages("receipts", 3);
}

#[tokio::test]
async fn sigterm_hands_over_so_that_no_election_is_waited_for() {
    let mut cluster = Cluster::start(&["cluster.election_timeout = 60000"]);
    cluster[0].connect().await.declare("q", &[]).await;
    let mut sent = Vec::new();
    for _ in 0..3 {
        let leader = cluster.await_voters(0, 3);
        let other = (leader + 1) % 3;
        sent.push(format!("before {leader} stopped"));
        cluster[other].connect().await.publish("q", persistent(), sent.last()).await;
        let [mut going, mut staying] = [leader, other].map(|index| Wire::open(&cluster[index], 0));

        assert!(cluster[leader].terminate().success());
        cluster[leader].wait_for_log("another node has taken over");
        assert_eq!(going.wait_for_refusal().0, 320);
        staying.catch_up().unwrap();
        cluster[leader].start_again();
    }
    cluster.await_voters(0, 3);
    assert_eq!(cluster[0].connect().await.drain("q").await, sent);
}

#[test]
fn a_follower_that_stops_tells_its_clients_and_disturbs_no_others() {
    let mut cluster = Cluster::start(&[]);
    let [mut staying, mut going] = [1, 2].map(|index| Wire::open(&cluster[index], 0));
    assert!(cluster[2].terminate().success());
    assert_eq!(going.wait_for_refusal().0, 320);
    staying.catch_up().unwrap();
}

#[tokio::test]
async fn a_leader_without_followers_confirms_nothing_and_says_why() {
    let cluster = Cluster::start(&[metrics::LISTENER, QUICK]);
    let client = cluster[0].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["safe"]).await;

    let mut idle = Wire::open(&cluster[0], 0);
    let signal_followers = |signal| [1, 2].map(|index| kill_process(cluster[index].pid(), signal).unwrap());
    signal_followers(Signal::STOP);
    let confirm = async { client.send("q", "in doubt", persistent()).await?.await };
    assert!(in_time(confirm).await.is_err());
    assert_eq!(idle.wait_for_refusal().0, 320);

    let reason =
        "no majority: this node reaches 1 of the cluster's 3 nodes, and needs 2; it does not reach b, c";
    wait_until("the node knows why", || cluster[0].cluster_status()["refusal"] == reason);
    let refusal = connect(&cluster[0].amqp_url()).await.err().unwrap().to_string();
    assert!(refusal.contains(reason), "{refusal}");
    cluster[0].api().ask("GET", "health/checks/ready-to-serve-clients").refuses(503, reason);
    cluster[0].ctl("await_startup --timeout 1").fails(75, reason);
    cluster[0].api().ask("GET", "cluster").refuses(503, reason);
    assert_has(&cluster[0].cluster_status(), json!({"leader": null, "spare_voters": -1}));
    assert_eq!(Page::scrape(&cluster[0], "/metrics").value("leveret_cluster_has_leader"), 0.0);

    signal_followers(Signal::CONT);
    cluster.await_voters(0, 3);
    assert_eq!(cluster[0].connect().await.drain("q").await[0], "safe");
}

#[tokio::test]
async fn what_only_a_lost_leader_had_is_dropped_when_it_returns() {
    let mut cluster = Cluster::start(&[QUICK]);
    let client = cluster[0].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["before"]).await;
    [1, 2].into_iter().for_each(|index| cluster[index].kill());
    let confirm = async { client.send("q", "never confirmed", persistent()).await?.await };
    assert!(in_time(confirm).await.is_err());
    cluster[0].kill();

    [1, 2].into_iter().for_each(|index| cluster[index].start_again());
    cluster.await_voters(1, 2);
    cluster[1].connect().await.publish("q", persistent(), ["after"]).await;
    cluster[0].start_again();
    cluster.lead_from(0);
    assert_eq!(cluster[0].connect().await.drain("q").await, ["before", "after"]);
    assert!(holds(&cluster[0], "overwritten-", "never confirmed"));
}

#[tokio::test]
async fn a_leader_whose_lease_has_run_out_sends_nothing_more() {
    let cluster = Cluster::start(&[QUICK]);
    let [publisher, consumer] = [cluster[0].connect().await, cluster[0].connect().await];
    publisher.declare("q", &[]).await;
    publisher.publish("q", Default::default(), ["transient"]).await;

    [1, 2].map(|index| kill_process(cluster[index].pid(), Signal::STOP)).into_iter().for_each(Result::unwrap);
    cluster[0].wait_for_log("lease has run out");
    let confirm = async { publisher.send("q", "transient too", Default::default()).await?.await };
    let delivery = consumer.channel.basic_get("q".into(), Default::default());
    let (confirm, delivery) = in_time(async { tokio::join!(confirm, delivery) }).await;
    assert!(confirm.is_err() && delivery.is_err(), "{confirm:?} {delivery:?}");
}

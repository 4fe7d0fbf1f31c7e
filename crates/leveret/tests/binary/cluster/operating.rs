//! What operators see and do, on any node.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;

use crate::metrics::{self, Page};
use crate::support::{Broker, Cluster, Wire, assert_has, column, over_http, persistent, wait_until};

#[test]
fn roles_and_lag_show_in_ctl_the_api_and_the_metrics() {
    let mut cluster = Cluster::start(&[metrics::LISTENER]);
    cluster[1].ctl("check_if_node_is_quorum_critical").succeeds();
    cluster[2].kill();
    cluster.await_voters(1, 2);
    let api = cluster[1].api();
    api.declare("q", json!({}));

    let status = api.get("cluster");
    assert_has(&status, json!({"leader": "leveret@a", "seen_by": "leveret@a", "spare_voters": 0}));
    assert_eq!(column(&status["nodes"], "role"), json!(["leader", "follower", "follower"]));
    let level = status["nodes"][0]["max_feature_level"].as_u64().unwrap();
    assert_eq!(status["feature_level"], level);
    assert_eq!(column(&status["nodes"], "max_feature_level"), json!([level, level, null]));
    assert!(status["nodes"][2]["lag_entries"].as_u64() > Some(0));
    assert_eq!(column(&api.get("nodes"), "running"), json!([true, true, false]));
    assert!(api.get("nodes/leveret@b")["mem_used"].as_u64() > Some(0));
    assert_has(
        &api.get("attention")[0],
        json!({"kind": "node_down", "name": "leveret@c", "spare_voters": 0}),
    );

    let text = cluster[1].ctl("cluster_status").succeeds();
    assert!(
        text.contains("Running Nodes\n\nleveret@a\nleveret@b\n\n") && text.contains("behind, OUT OF REACH"),
        "{text}"
    );
    assert!(text.contains(&format!("Feature level: {level}\n")), "{text}");
    wait_until("the follower misses the node too", || {
        cluster[1].ctl("check_if_node_is_quorum_critical").code == 69
    });
    cluster[1].ctl("transfer_leadership c").fails(69, "within reach");
    cluster[1].ctl("await_online_nodes 3 --timeout 1").fails(75, "2 nodes online");
    assert_has(&api.get("control/status"), json!({"node": "leveret@b", "cluster_name": status["name"]}));
    assert_eq!(api.get("control/status")["totals"]["queue_count"], 1);

    let [leader, follower] = [0, 1].map(|index| Page::scrape(&cluster[index], "/metrics"));
    assert_eq!([&leader, &follower].map(|page| page.value("leveret_cluster_is_leader")), [1.0, 0.0]);
    assert_eq!(follower.value(r#"leveret_cluster_node_up{node="leveret@c",role="follower"}"#), 0.0);
    assert!(leader.value(r#"leveret_cluster_node_lag_bytes{node="leveret@c",role="follower"}"#) > 0.0);
    assert_eq!([&leader, &follower].map(|page| page.count("rabbitmq_queues ")), [1, 0]);
}

#[tokio::test]
async fn an_alarm_on_a_follower_blocks_publishers_everywhere() {
    let cluster = Cluster::start(&[]);
    let client = cluster[0].connect().await;
    client.declare("q", &[]).await;
    cluster[2].ctl("set_disk_free_limit 900000GB").succeeds();
    cluster[0].wait_for_log("another node is low on disk");
    cluster[1].ctl("check_local_alarms").succeeds();
    cluster[1].api().ask("GET", "health/checks/alarms").refuses(503, "leveret@c");

    let confirm = client.send("q", "held up", persistent()).await.unwrap();
    wait_until("the publisher is blocked", || cluster[1].api().get("connections")[0]["state"] == "blocked");
    cluster[2].ctl("set_disk_free_limit 1MB").succeeds();
    assert!(confirm.await.unwrap().is_ack());
}

/// The rule for `guest` goes by this address.
#[test]
fn the_leader_knows_a_client_by_its_own_address_and_not_the_followers() {
    let cluster = Cluster::start(&[]);
    let wire = Wire::open(&cluster[1], 0);
    let expected = json!({"peer_port": wire.own_address().port(), "port": cluster[1].address("AMQP").port()});
    assert_has(&cluster[0].api().get("connections")[0], expected);

    let mut socket = TcpStream::connect(cluster[1].address("HTTP")).unwrap();
    let login = BASE64_STANDARD.encode("guest:wrong");
    write!(socket, "GET /api/whoami HTTP/1.0\r\nauthorization: Basic {login}\r\n\r\n").unwrap();
    let refusal = cluster[0].wait_for_log("HTTP login refused");
    assert!(refusal.contains(&format!("peer={} ", socket.local_addr().unwrap())), "{refusal}");
}

#[test]
fn a_followers_definitions_are_imported_when_it_starts() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, queue: &str| {
        let definitions =
            json!({"vhosts": [{"name": "/"}], "queues": [{"vhost": "/", "name": queue, "durable": true}]});
        fs::write(folder.path().join(name), definitions.to_string()).unwrap();
    };
    write("1.json", "first");
    let mut cluster = Cluster::start(&[&format!("load_definitions = {}", folder.path().display())]);
    assert_eq!(cluster[1].says("list_queues name"), "first\n");

    write("2.json", "second");
    cluster[1].restart();
    cluster[1].wait_for_log("definitions imported");
    assert_eq!(cluster[0].says("list_queues name"), "first\nsecond\n");
    assert_eq!(cluster[0].says("list_users"), "");
}

#[test]
fn stop_app_takes_one_node_out_and_start_app_brings_it_back() {
    let cluster = Cluster::start(&[]);
    cluster[0].ctl("stop_app").succeeds();
    cluster.await_voters(1, 2);
    cluster[1].api().declare("q", json!({}));
    cluster[0].ctl("start_app").succeeds();
    cluster[0].ctl("await_startup").succeeds();
    assert_eq!(cluster[0].says("list_queues name"), "q\n");
}

#[test]
fn commands_that_wait_do_so_by_url_while_the_cluster_forms() {
    const COMMANDS: [&str; 2] = ["await_online_nodes 3", "await_startup"];
    let mut cluster = Cluster::planned(&[]);
    cluster.nodes.push(Broker::configured(&[&cluster.configuration(0, 3)]));
    let url = cluster[0].http_url();
    COMMANDS.iter().for_each(|command| over_http(&url, &format!("{command} -t 1")).fails(75, "in time"));
    std::thread::scope(|scope| {
        COMMANDS.iter().for_each(|command| drop(scope.spawn(|| over_http(&url, command).succeeds())));
        cluster.grow_to(3);
    });
    assert!(!cluster[0].log().contains("login refused"));
    COMMANDS.iter().for_each(|command| over_http(&cluster[0].url_for("guest:wrong"), command).fails(77, ""));
}

#[test]
fn a_change_of_leader_is_reported_and_nothing_is_claimed_of_the_dead_node() {
    let mut cluster = Cluster::start(&[]);
    cluster[0].kill();
    cluster.await_voters(1, 2);
    let api = cluster[1].api();
    api.declare("q", json!({}));

    let status = api.get("cluster");
    assert_eq!(status["leader_change"]["previous"], "leveret@a");
    assert_has(&status["nodes"][0], json!({"running": false, "lag_entries": null, "lag_bytes": null}));
    let found = api.get("attention");
    assert_eq!(column(&found, "kind"), json!(["node_down", "leader_changed"]));
    assert_has(&found[1], json!({"name": status["leader"], "previous": "leveret@a"}));
    let text = cluster[1].ctl("cluster_status").succeeds();
    assert!(text.contains(", after leveret@a\n") && !text.contains("whole copy"), "{text}");
}

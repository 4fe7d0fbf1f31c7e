//! Queues, connections and definitions.

use super::*;
use crate::support::{persistent, wait_until};

#[tokio::test]
async fn a_name_cannot_forge_a_row_or_an_escape() {
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("=q\t9\u{1b}[2J", &[]).await;
    assert_eq!(broker.says("list_queues"), "=q\\t9\\u{1b}[2J\t0\n");
    assert_eq!(broker.says("list_queues --formatter csv"), "\"'=q\\t9\\u{1b}[2J\",\"0\"\n");
}

#[tokio::test]
async fn an_administrator_needs_no_permission_to_purge_and_delete() {
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["a", "b"]).await;
    broker.says("add_user admin secret");
    broker.says("set_user_tags admin administrator");
    let url = broker.url_for("admin:secret");
    over_http(&url, "delete_queue q --if-empty").fails(69, "not empty");
    over_http(&url, "purge_queue q").succeeds();
    client.publish("q", persistent(), ["c"]).await;
    assert!(over_http(&url, "delete_queue q").succeeds().contains("with 1 ready messages"));
    over_http(&url, "purge_queue q").fails(65, "not found");
}

#[tokio::test]
async fn connections_are_closed_by_pid_by_number_and_by_user() {
    let broker = Broker::start();
    let _clients = [broker.connect().await, broker.connect().await, broker.connect().await];
    let await_count =
        |count| wait_until("one closes", || broker.says("list_connections").lines().count() == count);
    let pids = broker.says("list_connections pid");
    broker.says(&format!("close_connection {} Wartung–ü", pids.split_whitespace().next().unwrap()));
    await_count(2);
    assert_eq!(broker.says("close_all_connections --global --limit 1 bye"), "Closed 1 connections\n");
    await_count(1);
    broker.says("close_all_user_connections guest bye");
    await_count(0);
}

#[test]
fn definitions_move_from_one_broker_to_another() {
    let (old, new) = (Broker::start(), Broker::start());
    old.says(r#"set_policy cap ^q{2} {"max-length":1} --priority -1 --apply-to queues"#);
    new.ctl_with_input("import_definitions", &old.says("export_definitions -")).succeeds();
    assert_eq!(new.says("list_policies"), "/\tcap\t^q{2}\tqueues\t{\"max-length\":1}\t-1\n");

    let shovel = r#"{"parameters": [{"vhost": "/", "component": "shovel", "name": "dig", "value": {}}]}"#;
    let import = new.ctl_with_input("import_definitions -", shovel);
    assert!(import.complaint.contains("dig") && import.complaint.contains("src-uri"), "{import:?}");
    assert_eq!(new.says("list_parameters"), "");
}

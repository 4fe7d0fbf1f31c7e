//! Stopping, starting, and the settings of the running node.

use super::*;
use crate::support::persistent;

#[tokio::test]
async fn stop_app_and_start_app_keep_messages_and_settings() {
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["a", "b"]).await;
    assert_eq!(broker.says("eval application:set_env(rabbit,consumer_timeout,120000)."), "ok\n");
    broker.says("stop_app");
    broker.says("stop_app");
    broker.says("ping");
    broker.ctl("list_queues").fails(69, "stopped");
    assert!(broker.says("status").contains("Is running?: false"));
    broker.says("start_app");
    broker.says("await_startup");
    assert_eq!(broker.says("list_queues"), "q\t2\n");
    assert_eq!(broker.says("get_consumer_timeout"), "120000\n");
}

#[test]
fn only_administrators_control_the_broker_whether_it_runs_or_not() {
    let broker = Broker::start();
    broker.says("add_user watcher secret");
    broker.says("set_user_tags watcher monitoring");
    over_http(&broker.url_for("watcher:secret"), "stop_app").fails(77, "");
    over_http(&broker.http_url(), "stop_app").succeeds();
    for login in ["watcher:secret", "guest:wrong", "nobody:guest"] {
        over_http(&broker.url_for(login), "start_app").fails(77, "");
    }
    over_http(&broker.http_url(), "start_app").succeeds();
    assert!(broker.says("status").contains("Is running?: true"));
}

#[test]
fn shutdown_ends_the_process_with_success() {
    let mut broker = Broker::start();
    broker.says("shutdown");
    assert!(broker.wait_for_exit().success());
}

#[test]
fn limits_raise_and_clear_alarms() {
    let broker = Broker::start();
    broker.says("set_vm_memory_high_watermark absolute 1MB");
    broker.says("set_disk_free_limit 9PB");
    let status = broker.says("status --unit mb");
    for line in ["Memory high watermark: 1 mb", "alarm: memory", "alarm: disk"] {
        assert!(status.contains(line), "{status}");
    }
    broker.says("set_vm_memory_high_watermark 0.9");
    broker.says("set_disk_free_limit mem_relative 0");
    assert!(broker.says("status --formatter json").contains("\"alarms\":[]"));
    broker.ctl("set_vm_memory_high_watermark 60").fails(64, "0 to 1");
}

#[test]
fn the_consumer_timeout_can_be_turned_off_until_a_restart() {
    const GET: &str = "eval application:get_env(rabbit,consumer_timeout).";
    let mut broker = Broker::start();
    broker.ctl("set_consumer_timeout 0").fails(69, "consumer_timeout");
    broker.says("set_consumer_timeout infinity");
    assert_eq!(broker.says(GET), "undefined\n");
    broker.restart();
    assert_eq!(broker.says(GET), "{ok,1800000}\n");
}

//! Alarms that are there from the start.

use crate::metrics::{LISTENER, Page};
use crate::support::{Broker, persistent, wait_until};

// The client must go on reading while this thread waits.
#[tokio::test(flavor = "multi_thread")]
async fn an_alarm_blocks_publishers_and_no_consumer() {
    for (setting, metric) in [
        ("disk_free_limit.absolute = 900PB", "rabbitmq_alarms_free_disk_space_watermark"),
        ("vm_memory_high_watermark.absolute = 1MB", "rabbitmq_alarms_memory_used_watermark"),
    ] {
        let mut broker = Broker::configured(&[LISTENER]);
        let client = broker.connect().await;
        client.declare("q", &[]).await;
        client.publish("q", persistent(), ["before"]).await;
        let file = broker.data_directory().with_file_name("leveret.conf");
        std::fs::write(file, [LISTENER, setting].join("\n")).unwrap();
        broker.restart();

        let publisher = broker.connect().await;
        let _unconfirmed = publisher.send("q", "during", persistent()).await.unwrap();
        wait_until("the publisher is blocked", || publisher.connection.status().blocked());
        assert_eq!(broker.connect().await.drain("q").await, ["before"]);
        assert_eq!(Page::scrape(&broker, "/metrics").value(metric), 1.0);
        assert!(broker.terminate().success());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_memory_alarm_ends_once_the_messages_that_raised_it_are_gone() {
    let broker = Broker::configured(&[LISTENER]);
    let metric = |name| Page::scrape(&broker, "/metrics").value(name);
    let client = broker.connect().await;
    client.declare("q", &[]).await;
    let limit_bytes = metric("rabbitmq_process_resident_memory_bytes") as u64 + 20_000_000;
    client.publish("q", persistent(), vec![[b' '; 4000]; 7500]).await;
    broker.says(&format!("set_vm_memory_high_watermark absolute {limit_bytes}"));
    wait_until("the alarm is raised", || metric("rabbitmq_alarms_memory_used_watermark") == 1.0);
    broker.says("purge_queue q");
    wait_until("the alarm ends", || metric("rabbitmq_alarms_memory_used_watermark") == 0.0);
}

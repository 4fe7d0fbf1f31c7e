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

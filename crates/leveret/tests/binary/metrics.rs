//! What Prometheus is shown.

use std::io::{Read, Write};
use std::net::TcpStream;

use lapin::types::AMQPValue;

use crate::support::{Broker, persistent, wait_until};

pub const LISTENER: &str = "prometheus.tcp.listener = 127.0.0.1:0";

pub struct Page(String);

impl Page {
    pub fn scrape(broker: &Broker, path: &str) -> Self {
        let (mut socket, mut answer) =
            (TcpStream::connect(broker.address("metrics")).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 ") && head.contains("text/plain; version=0.0.4"), "{answer}");
        Self(body.into())
    }

    #[track_caller]
    pub fn value(&self, series: &str) -> f64 {
        let found = self.0.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        found.unwrap_or_else(|| panic!("no {series} in:\n{}", self.0)).parse().unwrap()
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Each series with its value.
    pub fn samples(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '))
    }

    pub fn count(&self, start: &str) -> usize {
        self.0.lines().filter(|line| line.starts_with(start)).count()
    }
}

#[tokio::test]
async fn traffic_is_counted_under_the_names_of_rabbitmq() {
    let broker = Broker::configured(&[LISTENER]);
    let client = broker.connect().await;
    client.declare("short", &[("x-max-length", AMQPValue::LongInt(2))]).await;
    client.declare("other", &[]).await;
    client.publish("short", persistent().with_timestamp(77), ["one", "two", "three"]).await;
    client.publish("other", persistent(), ["four"]).await;
    client.publish("nowhere", persistent(), ["x".repeat(500)]).await;
    client.channel.basic_get("other".into(), Default::default()).await.unwrap().unwrap();

    let page = Page::scrape(&broker, "/metrics");
    for (series, expected) in [
        ("connections", 1),
        ("queues_created_total", 2),
        ("queue_messages", 3),
        ("queue_messages_ready", 2),
        ("queue_messages_unacked", 1),
        ("queue_messages_bytes", 12),
        ("queue_head_message_timestamp", 77),
        ("alarms_free_disk_space_watermark", 0),
        ("channel_messages_unroutable_dropped_total", 1),
        (r#"auth_attempts_failed_total{protocol="amqp091"}"#, 0),
        (r#"global_publishers{protocol="amqp091"}"#, 1),
        (r#"global_messages_received_total{protocol="amqp091"}"#, 5),
        (r#"global_messages_confirmed_total{protocol="amqp091"}"#, 5),
        (r#"global_messages_routed_total{protocol="amqp091"}"#, 4),
        (r#"global_messages_delivered_total{protocol="amqp091",queue_type="rabbit_classic_queue"}"#, 1),
        (r#"global_messages_delivered_total{protocol="amqp091",queue_type="rabbit_quorum_queue"}"#, 0),
        (r#"message_size_bytes_bucket{protocol="amqp091",le="100"}"#, 4),
        (r#"message_size_bytes_bucket{protocol="amqp091",le="+Inf"}"#, 5),
        (
            r#"global_messages_dead_lettered_maxlen_total{queue_type="rabbit_classic_queue",dead_letter_strategy="disabled"}"#,
            1,
        ),
    ] {
        assert_eq!(page.value(&format!("rabbitmq_{series}")), f64::from(expected), "{series}");
    }
    assert!(page.value("leveret_sync_latency_seconds_sum") > 0.0);
    assert!(page.value("leveret_engine_busy_seconds_total") > 0.0);
    assert!(page.value("leveret_confirm_latency_seconds_count") >= 4.0);
    assert!(page.value("rabbitmq_process_resident_memory_bytes") > 1e6);
    assert!(page.0.contains(r#"rabbitmq_endpoint="aggregated"} 1"#));

    let each = || Page::scrape(&broker, "/metrics/per-object");
    assert_eq!(each().value(r#"leveret_queue_dead_lettered_maxlen_total{vhost="/",queue="short"}"#), 1.0);
    assert_eq!(each().value(r#"leveret_queue_oldest_ready_age_seconds{vhost="/",queue="other"}"#), 0.0);
    wait_until("a message has aged", || {
        each().value(r#"leveret_queue_oldest_ready_age_seconds{vhost="/",queue="short"}"#) > 0.0
    });
}

#[tokio::test]
async fn every_queue_is_listed_once_and_its_name_stays_a_label() {
    let broker = Broker::configured(&[LISTENER]);
    let client = broker.connect().await;
    client.declare("a\"} 9\\ü", &[]).await;
    for number in 0..300 {
        client.declare(&number.to_string(), &[]).await;
    }
    let page = Page::scrape(&broker, "/metrics/per-object");
    assert_eq!(page.count("rabbitmq_queue_messages{"), 301);
    assert_eq!(page.value(r#"rabbitmq_queue_messages{vhost="/",queue="a\"} 9\\ü"}"#), 0.0);

    let detailed = |query: &str| Page::scrape(&broker, &format!("/metrics/detailed?{query}"));
    let page = detailed("family=queue_consumer_count&family=unknown&vhost=%2F&vhost=%2F&vhost=none");
    assert_eq!(page.count("rabbitmq_detailed_queue_consumers{"), 301);
    assert_eq!((page.count("rabbitmq_identity_info{"), page.count("rabbitmq_")), (1, 303));
    assert_eq!(detailed("family=queue_coarse_metrics&vhost=none").count("rabbitmq_detailed"), 0);
}

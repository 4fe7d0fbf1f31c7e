//! The workloads of `leveret bench` that need a whole broker.

use serde_json::Value;

use crate::support::{Broker, Run, STREAM_LISTENER, leveret};

#[test]
fn neighbour_times_its_confirms_checks_their_messages_and_leaves_no_queue() {
    let broker = Broker::start();
    let flags = ["bench", "neighbour", "-C", "2000", "-z", "0.05", "--json", "--url", &broker.amqp_url()];
    let report: Value = Run::of(leveret().args(flags), "").succeeds().parse().unwrap();
    for figure in ["rate", "confirm_p50_us", "confirm_p99_us", "fill_rate", "drain_rate", "verified"] {
        assert!(report[figure].as_f64() > Some(0.0), "{figure} in {report}");
    }
    assert!(!broker.says("list_queues name").contains("bench."));
}

fn stream_urls(broker: &Broker) -> [String; 2] {
    [broker.amqp_url(), format!("stream://{}", broker.address("streams"))]
}

fn on_streams(url: &str, flags: &str) -> Value {
    let mut command = leveret();
    command.args(["bench", "--json", "--queue-type", "stream", "--url", url]).args(flags.split(' '));
    Run::of(&mut command, "").succeeds().parse().unwrap()
}

#[test]
fn each_consumer_of_a_stream_gets_every_message_over_both_protocols() {
    let broker = Broker::configured(&[STREAM_LISTENER]);
    for url in stream_urls(&broker) {
        assert_eq!(on_streams(&url, "reliable -C 500 -x 2 -y 6 --queues 3")["verified"], 2000, "{url}");
    }
    assert!(!broker.says("list_queues name").contains("bench."));
}

#[test]
fn a_stream_that_one_protocol_has_filled_is_replayed_and_sought_over_the_other() {
    let broker = Broker::configured(&[STREAM_LISTENER]);
    let [amqp, native] = stream_urls(&broker);
    for (filler, reader) in [(&amqp, &native), (&native, &amqp)] {
        let run =
            |url: &str, workload: &str| on_streams(url, &format!("{workload} -C 1500 -s 100 --run-id a"));
        run(filler, "fill");
        run(reader, "await-fill");
        assert!(run(reader, "replay --filled -y 2 -z 0.05")["verified"].as_u64() > Some(0));
        let seeks = run(reader, "seek --filled");
        assert!(seeks["offset_p99_us"].is_number());
        assert_eq!(seeks["time_p99_us"].is_number(), *reader == native);
        assert_eq!(run(reader, "drain -y 2")["verified"], 3000);
    }
    assert!(!broker.says("list_queues name").contains("bench."));
}

const LISTENERS: [&str; 2] = ["mqtt.listeners.tcp.1 = 127.0.0.1:0", "stomp.listeners.tcp.1 = 127.0.0.1:0"];

fn queue_urls(broker: &Broker) -> [String; 3] {
    [("mqtt", "MQTT"), ("stomp", "STOMP"), ("amqp10", "AMQP")]
        .map(|(scheme, listener)| format!("{scheme}://{}", broker.address(listener)))
}

fn bench(url: &str, flags: &str) -> Run {
    Run::of(leveret().args(["bench", "--json", "--url", url]).args(flags.split(' ')), "")
}

fn report(url: &str, flags: &str) -> Value {
    bench(url, flags).succeeds().parse().unwrap()
}

#[test]
fn mqtt_stomp_and_amqp10_deliver_every_message_and_leave_no_queue() {
    let broker = Broker::configured(&LISTENERS);
    for url in queue_urls(&broker) {
        for (flags, verified) in [
            ("reliable -C 2550", 2550),
            ("reliable -C 200 -c 7 -q 5", 200),
            ("transient -C 3000", 3000),
            ("many-queues -C 50 -x 2 -y 2 --queues 6", 100),
            ("large -C 3", 3),
        ] {
            assert_eq!(report(&url, flags)["verified"], verified, "{flags} on {url}");
        }
        let paced = report(&url, "latency-confirm -C 100");
        assert!(paced["confirm_p99_us"].is_number() && paced["deliver_p99_us"].is_number(), "{paced}");
        assert!(!broker.says("list_queues name").contains("bench."), "{url}");
    }
}

#[test]
fn a_drain_over_each_protocol_fails_unless_it_gets_just_what_was_filled() {
    let broker = Broker::configured(&LISTENERS);
    for url in queue_urls(&broker) {
        let drain = |flags: &str| {
            report(&url, "fill --run-id a -C 300");
            bench(&url, &format!("drain --run-id a {flags}"))
        };
        assert!(drain("-C 300").succeeds().contains(r#""verified":300"#), "{url}");
        drain("-C 301 --patience 2").fails(1, "lost: 1 never arrived");
        drain("-C 299").fails(1, "The broker failed a check");
        assert!(!broker.says("list_queues name").contains("bench."), "{url}");
    }
}

#[test]
fn each_mqtt_subscriber_gets_its_messages_at_either_qos_and_version() {
    let broker = Broker::configured(&LISTENERS);
    let [url, ..] = queue_urls(&broker);
    for flags in ["--mqtt-qos 0", "--mqtt-qos 1", "--mqtt-qos 1 -f persistent --mqtt-version 3.1.1"] {
        let idle = report(&url, &format!("mqtt-idle -y 60 --warmup 0 -z 0.01 {flags}"));
        assert_eq!(idle["verified"], 60, "{flags}");
        let fanout = report(&url, &format!("mqtt-fanout -y 60 --warmup 0 -C 3 {flags}"));
        assert_eq!(fanout["verified"], 4 * 60, "{flags}");
        assert!(fanout["fanout_p50_ms"].as_f64() > Some(0.0), "{fanout}");
    }
    // The packet ids wrap around.
    assert_eq!(report(&url, "reliable -C 66000 -s 16")["verified"], 66_000);
    assert_eq!(report(&url, "reliable -C 300 -y 2 --mqtt-version 3.1.1")["verified"], 600);
    assert!(!broker.says("list_queues name").contains("bench."));
}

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

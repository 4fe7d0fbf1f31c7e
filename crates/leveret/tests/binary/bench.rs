//! The workloads of `leveret bench` that need a whole broker.

use serde_json::Value;

use crate::support::{Broker, Run, leveret};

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

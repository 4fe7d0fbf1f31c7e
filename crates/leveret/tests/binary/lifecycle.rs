//! Starting, stopping and being killed.

use rustix::process::{Signal, kill_process};

use crate::support::*;

#[tokio::test]
async fn sigterm_exits_with_zero_and_keeps_the_messages() {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    client.declare("orders", &[]).await;
    client.publish("orders", persistent(), ["one", "two"]).await;

    assert_eq!(broker.terminate().code(), Some(0));
    broker.wait_for_log("broker forced connection closure");
    broker.start_again();
    assert_eq!(broker.connect().await.drain("orders").await, ["one", "two"]);
}

#[tokio::test]
async fn a_second_broker_on_the_directory_is_refused() {
    let broker = Broker::start();
    let second = broker.command().output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another process is using it"), "{second:?}");
    broker.connect().await.declare("unharmed", &[]).await;
}

#[tokio::test]
async fn the_broker_survives_the_signals_of_terminals_and_log_rotation() {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    for signal in [Signal::TSTP, Signal::USR1, Signal::USR2, Signal::HUP] {
        kill_process(broker.pid(), signal).unwrap();
    }
    broker.wait_for_log("SIGHUP");
    client.declare("unharmed", &[]).await;
    assert!(broker.terminate().success());
}

//! Starting, stopping and being killed.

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

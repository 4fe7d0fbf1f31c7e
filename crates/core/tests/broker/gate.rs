//! No client hears of anything that a power cut could take back.

use crate::harness::*;

#[test]
fn a_confirm_waits_for_its_sync() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.call(ConfirmSelect::default());
    node.set_syncing(false);

    client.publish("orders", "confirmed");
    assert!(client.heard().is_empty());
    node.sync();
    assert_eq!(client.heard(), ["basic.ack"]);

    client.publish("orders", "never confirmed");
    node.power_cut();
    assert!(client.heard().is_empty());
    assert_eq!(node.connect().drain("orders"), ["confirmed"]);
}

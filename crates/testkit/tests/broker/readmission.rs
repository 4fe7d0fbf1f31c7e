//! Letting in again a user who has logged in before.

use crate::harness::*;

#[test]
fn a_loopback_user_is_readmitted_from_where_it_may_log_in() {
    let node = Node::start();
    for (peer, is_local) in
        [("127.0.0.1", true), ("::1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", false)]
    {
        let verdicts = node.act(|broker| {
            let (address, password) =
                (peer.parse().unwrap(), broker.catalog().user("guest").unwrap().password.clone());
            let is_readmitted = broker.catalog().readmit("guest", &password, address).is_some();
            [is_readmitted, broker.catalog().authenticate(b"guest", b"guest", address).is_ok()]
        });
        assert_eq!(verdicts, [is_local; 2], "{peer}");
    }
}

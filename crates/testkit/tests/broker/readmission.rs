//! Letting in again a user who has logged in before.

use leveret_model::{Actor, Command, ConsoleLogin};

use crate::harness::*;

fn log_in(node: &Node, user: &str, cookie: u8, lifetime_ms: u64) {
    node.act(|broker| {
        let (password, ends) =
            (broker.catalog().user(user).unwrap().password.clone(), broker.now().plus_ms(lifetime_ms));
        let login = ConsoleLogin {
            cookie_digest: [cookie][..].into(),
            user: user.into(),
            password,
            ends,
            external: None,
        };
        _ = broker.execute(Actor::Operator, Command::BeginConsoleLogin(login));
    });
}

#[test]
fn a_login_ends_with_its_time_or_when_its_user_has_too_many() {
    let node = Node::start();
    (1..=101).for_each(|cookie| log_in(&node, "guest", cookie, 1000 * u64::from(cookie)));
    let is_open =
        |cookie| node.act(|broker| broker.catalog().readmit(&[cookie], [127, 0, 0, 1].into()).is_some());
    assert_eq!([1, 2, 3].map(is_open), [false, true, true]);
    node.advance(2000);
    assert_eq!([2, 3].map(is_open), [false, true]);
}

#[test]
fn a_loopback_user_is_readmitted_from_where_it_may_log_in() {
    let node = Node::start();
    log_in(&node, "guest", 1, 1000);
    for (peer, is_local) in
        [("127.0.0.1", true), ("::1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", false)]
    {
        let verdicts = node.act(|broker| {
            let address = peer.parse().unwrap();
            let is_readmitted = broker.catalog().readmit(&[1], address).is_some();
            [is_readmitted, broker.catalog().authenticate(b"guest", b"guest", address).is_ok()]
        });
        assert_eq!(verdicts, [is_local; 2], "{peer}");
    }
}

//! Settings of the node that change what clients see.

use leveret_engine::{Interceptors, LoopbackUsers};
use leveret_model::{Password, UserSpec};

use crate::harness::*;

#[test]
fn only_guest_is_let_in_from_its_networks_and_from_no_others() {
    let guest_networks = vec!["172.17.0.0/16".parse().unwrap()];
    let loopback_users = LoopbackUsers {
        names: vec!["guest".into(), "ann".into()],
        guest_networks,
        ..LoopbackUsers::default()
    };
    let node = Node::with(Settings { loopback_users, ..Settings::default() });
    let password = Some(Password::Plain("guest".into(), None));
    node.call(|broker| broker.put_user(&UserSpec { name: "ann".into(), password, ..UserSpec::default() }))
        .unwrap();
    for (user, peer, is_admitted) in [
        ("guest", "172.17.0.1", true),
        ("guest", "::ffff:172.17.9.9", true),
        ("guest", "172.18.0.1", false),
        ("guest", "0.0.0.0", false),
        ("ann", "172.17.0.1", false),
        ("ann", "::1", true),
    ] {
        let outcome = node.act(|broker| {
            broker.catalog().authenticate(user.as_bytes(), b"guest", peer.parse().unwrap()).is_ok()
        });
        assert_eq!(outcome, is_admitted, "{user} from {peer}");
    }
}

#[test]
fn a_user_is_confined_until_it_has_a_password_of_its_own() {
    let node = Node::start();
    for (password, admitted) in [("guest", [true, false]), ("own", [true, true])] {
        let spec = UserSpec {
            name: "ann".into(),
            password: Some(Password::Plain(password.into(), None)),
            ..UserSpec::default()
        };
        node.call(|broker| broker.put_user(&spec)).unwrap();
        let admits = |peer: &str| {
            node.act(|broker| {
                broker.catalog().authenticate(b"ann", password.as_bytes(), peer.parse().unwrap()).is_ok()
            })
        };
        assert_eq!(["127.0.0.1", "192.0.2.1"].map(admits), admitted);
    }
}

#[test]
fn interceptors_overwrite_the_publishers_values_only_if_told_to() {
    for overwrites in [false, true] {
        let interceptors = Interceptors { timestamp: Some(overwrites), routing_node: Some(overwrites) };
        let node = Node::with(Settings { interceptors, ..Settings::default() });
        let client = node.connect();
        client.declare("orders");
        let headers =
            arguments(&[("timestamp_in_ms", Value::Integer(7)), ("x-routed-by", Value::text("me"))]);
        let own = Properties { headers: Some(headers.as_table()), ..*PERSISTENT };
        client.publish_all("", "orders", own, ["own"]);
        client.publish("orders", "bare");

        let added = [Value::Integer(node.now().0.cast_signed()), Value::text("leveret")];
        for expected in [if overwrites { added } else { [Value::Integer(7), Value::text("me")] }, added] {
            let message = client.get("orders").unwrap();
            assert_eq!(
                ["timestamp_in_ms", "x-routed-by"].map(|name| message.header(name).unwrap()),
                expected
            );
        }
    }
}

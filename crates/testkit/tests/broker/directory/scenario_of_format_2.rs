//! What format 2 has added to the scenario: undelivered messages, outcomes that are corrected, moves, pauses and
//! console logins.

use leveret_model::{
    Actor, Command, ConsoleLogin, MessageHolder, MessageState, Repair, RepairAction, Target, Time,
    UNDELIVERED, Undelivered,
};

use super::scenario::{VHOSTS, connect, send};
use crate::harness::*;

/// It leaves nothing in the queues of the first scenario.
pub fn tell_in(node: &Node, vhost: &str) {
    let (client, text) = (connect(node, vhost), Value::text);
    let leased = [
        ("x-ledger-ttl", text("30d")),
        ("x-consumer-timeout", Value::Integer(1)),
        ("x-consumer-timeout-action", text("requeue")),
        ("x-delivery-limit", Value::Integer(0)),
    ];
    client.declare_with("leased", &leased);
    send(&client, "", "typo", "unroutable", &[]);
    send(&client, "", "leased", "finished late", &[]);
    let tag = client.get("leased").unwrap().tag();
    node.advance(1000);
    client.ack(tag);

    send(&client, "", "leased", "set aside", &[]);
    let delivery = client.get("leased").unwrap();
    let properties = Properties::trusted(&delivery.properties);
    let headers = properties.headers.unwrap().to_buf().with("x-exception-message", text("declined"));
    client.write(BasicAck { delivery_tag: delivery.tag(), multiple: false });
    client.publish_all(
        "",
        "no error queue",
        Properties { headers: Some(headers.as_table()), ..properties },
        ["set aside"],
    );
    client.delete("leased");

    client.declare_with("paused", &[("x-ledger-ttl", text("30d"))]);
    send(&client, "", "paused", "moved", &[]);
    let to_the_back = Repair::new(vhost, "paused", RepairAction::Move(Target::queue("paused")));
    let pause = Command::SetPaused { vhost: vhost.into(), queue: "paused".into(), is_paused: true };
    for command in [Command::Repair(to_the_back.into()), pause] {
        node.execute::<()>(Actor::Operator, command).unwrap();
    }
    client.delete("paused");

    let (user, ends) = (vhost.into(), Time(u64::MAX));
    let login = ConsoleLogin {
        cookie_digest: "digest".into(),
        user,
        password: Default::default(),
        ends,
        external: None,
    };
    for command in [Command::BeginConsoleLogin(login), Command::EndConsoleLogin("digest".into())] {
        node.call(|engine| drop(engine.execute(Actor::Operator, command)));
    }
}

pub fn expect(node: &Node) {
    for vhost in VHOSTS {
        let page = node
            .peek(first_page(vhost, MessageHolder::Queue(UNDELIVERED.into()), MessageState::Ready, 9))
            .unwrap();
        let found = page.messages.iter().map(|it| {
            let envelope = it.message.envelope();
            (envelope.body, Undelivered::of(&envelope).unwrap().reason.name(), it.is_finished_late)
        });
        let expected: [(&[u8], _, _); 3] = [
            (b"unroutable", "unroutable", false),
            (b"finished late", "delivery_limit", true),
            (b"set aside", "unroutable", false),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
    assert!(node.act(|broker| broker.status().overview().totals.undelivered.bytes) >= 6 * 256);
}

//! The audit trail.

use leveret_engine::AuditSettings;
use leveret_model::{Parameter, VhostSpec, Via};

use super::*;

fn actions_since(node: &Node, start: usize) -> Vec<String> {
    let describe = |entry: &AuditEntry| format!("{} {}", entry.event.action, entry.event.name);
    audited(node, "")[start..].iter().map(describe).collect()
}

#[test]
fn a_clients_deletion_is_told_with_who_from_where_what_it_was_and_how_many_went() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with(
        "orders",
        &[("padding", Value::Bytes(&[0; 5000])), ("x-max-length", Value::Integer(9))],
    );
    client.publish_all("", "orders", *PERSISTENT, ["a", "b", "c"]);
    client.get("orders");
    client.delete("orders");
    node.power_cut();
    let [AuditEntry { origin, event, .. }] = &audited(&node, "queue.deleted")[..] else { panic!() };
    assert_eq!(
        (origin.who(), origin.via, origin.peer),
        (&b"guest"[..], Via::Amqp091, Some(Login::default().peer))
    );
    assert_eq!(
        (event.vhost.as_deref(), &*event.name, event.messages),
        (Some(&b"/"[..]), &b"orders"[..], Some(3))
    );
    let arguments = event.before.as_ref().unwrap().table().get("arguments").unwrap().as_table().unwrap();
    assert_eq!((arguments.get("x-max-length"), &event.after), (Some(Value::Integer(9)), &None));
    assert_eq!((arguments.get("padding"), arguments.get("(left out)")), (None, Some(Value::Integer(1))));
}

#[test]
fn it_has_each_change_once_and_nothing_of_temporary_queues_or_of_what_stays_the_same() {
    let node = Node::start();
    let (client, start) = (node.connect(), audited(&node, "").len());
    for _ in 0..2 {
        declare_exchange(&client, "events", "topic", &[]);
        client.declare("orders");
        client.bind("orders", "events", "#");
        set_policy(&node, &[("max-length", Value::Integer(5))]);
        for temporary in [
            QueueDeclare { exclusive: true, durable: true, ..Default::default() },
            QueueDeclare { auto_delete: true, durable: true, ..Default::default() },
            QueueDeclare::default(),
        ] {
            client.call(QueueDeclare { queue: b"reply", ..temporary });
            client.bind("reply", "events", "#");
            client.purge("reply");
            client.delete("reply");
        }
    }
    client.purge("orders");
    add_user(&node, "app", [".*"; 3]);
    assert!(node.log_in(Login { user: "app", password: "wrong", ..Login::default() }).is_err());
    node.call(|broker| broker.remove_user("app")).unwrap();
    assert_eq!(
        actions_since(&node, start),
        [
            "exchange.created events",
            "queue.created orders",
            "binding.created orders",
            "policy.set all",
            "queue.purged orders",
            "user.created app",
            "permission.created app",
            "user.authentication.failure app",
            "user.deleted app",
        ]
    );
}

#[test]
fn it_outlasts_the_virtual_host_and_holds_no_secret() {
    let node = Node::start();
    node.call(|broker| broker.put_vhost(&VhostSpec { name: "shop".into(), ..VhostSpec::default() })).unwrap();
    let value =
        r#"{"queue": "paid", "url": "https://u:s3cret@example.com/s3cret", "secret": "whsec_s3cret"}"#.into();
    let webhook = Parameter { vhost: "shop".into(), component: "webhook".into(), name: "hook".into(), value };
    node.call(|broker| broker.put_parameter(&webhook)).unwrap();
    let user = UserSpec {
        name: "app".into(),
        password: Some(Password::Plain("s3cret".into(), None)),
        ..UserSpec::default()
    };
    node.call(|broker| broker.put_user(&user)).unwrap();
    _ = node.log_in(Login { user: "app", password: "s3cret!", ..Login::default() });
    node.call(|broker| broker.remove_vhost("shop")).unwrap();
    node.checkpoint();
    node.reclaim();
    node.restart();
    let hash = node.act(|broker| broker.catalog().user("app").unwrap().password.salted.clone());
    let stored: Vec<u8> =
        audited(&node, "").iter().flat_map(|it| minicbor::to_vec(&it.event).unwrap()).collect();
    let has = |needle: &[u8]| stored.windows(needle.len()).any(|it| it == needle);
    assert!(has(b"example.com") && has(b"vhost.deleted") && !has(b"s3cret") && !has(&hash));
}

#[test]
fn pages_go_through_a_long_trail_in_both_directions() {
    let node = Node::start();
    let client = node.connect();
    (0..2500).for_each(|number| client.declare(&format!("q{number}")));
    node.restart();
    for is_oldest_first in [true, false] {
        let mut query =
            AuditQuery { action: Some("queue".into()), is_oldest_first, limit: 700, ..AuditQuery::default() };
        let mut names = Vec::new();
        while names.is_empty() || query.after.is_some() {
            let page: AuditPage =
                node.execute(Actor::Operator, Command::ReadAudit(query.clone().into())).unwrap();
            names.extend(page.entries.iter().map(|entry| entry.event.name.to_string()));
            query.after = page.next;
        }
        (!is_oldest_first).then(|| names.reverse());
        assert!(names.into_iter().eq((0..2500).map(|number| format!("q{number}"))));
    }
}

#[test]
fn entries_go_at_their_age_and_a_flood_pushes_out_only_its_own() {
    let audit = AuditSettings { is_enabled: true, ttl_ms: 86_400_000, max_bytes: 20_000 };
    let node = Node::with(Settings { audit, ..Settings::default() });
    let client = node.connect();
    client.declare("orders");
    client.delete("orders");
    for number in 0..500 {
        _ = node.log_in(Login { user: &format!("guess{number}"), ..Login::default() });
        node.advance(1000);
    }
    let status = node.act(|broker| broker.status().audit());
    assert!(status.bytes <= 20_000 && status.dropped > 300, "{status:?}");
    assert_eq!(audited(&node, "queue").len(), 2);
    node.restart();
    node.advance(86_400_000);
    assert_eq!(audited(&node, "").len(), 0);
}

#[test]
fn it_can_be_switched_off() {
    let node = Node::with(Settings {
        audit: AuditSettings { is_enabled: false, ..Default::default() },
        ..Settings::default()
    });
    node.connect().declare("orders");
    assert_eq!(audited(&node, "").len(), 0);
}

#[test]
fn a_users_flood_of_empty_queues_does_not_hide_that_it_has_deleted_messages() {
    let audit = AuditSettings { is_enabled: true, ttl_ms: 86_400_000, max_bytes: 20_000 };
    let node = Node::with(Settings { audit, ..Settings::default() });
    let client = node.connect();
    for number in 0..300 {
        let name = format!("queue{number}");
        client.declare(&name);
        if number == 0 {
            send(&client, &name, "m");
        }
        client.delete(&name);
    }
    node.advance(1000);
    assert!(node.act(|broker| broker.status().audit()).dropped > 300);
    assert_eq!(audited(&node, "queue.deleted")[0].event.messages, Some(1));
}

#[test]
fn no_user_can_have_the_name_of_the_broker_or_its_owner() {
    let node = Node::start();
    for name in ["(owner)", "(broker)"] {
        let refusal =
            node.call(|broker| broker.put_user(&UserSpec { name: name.into(), ..UserSpec::default() }));
        assert!(refusal.unwrap_err().reason.contains("reserved"));
    }
}

//! Moving, copying, deleting and editing chosen messages.

use leveret_model::{Edit, ErrorKind, Name, Selection, TargetPlace, VhostSpec};

use super::*;

const DEDUPLICATED: [(&str, Value<'_>); 1] = [("x-deduplication-window", Value::Text(b"1h"))];

fn start(target: &[(&str, Value<'_>)]) -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    client.declare("from");
    client.declare_with("to", target);
    (node, client)
}

fn bodies(node: &Node, queue: &str) -> Vec<String> {
    let body = |peeked: &PeekedMessage| String::from_utf8_lossy(peeked.message.envelope().body).into();
    peek_ready(node, queue).iter().map(body).collect()
}

fn send_numbered(client: &Client, queue: &str, count: usize) -> Vec<String> {
    let ids: Vec<_> = (0..count).map(|number| format!("m{number}")).collect();
    ids.iter().for_each(|id| send(client, queue, id));
    ids
}

#[test]
fn each_condition_chooses_its_messages_and_all_must_hold() {
    let (node, client) = start(&[]);
    client.declare_with("work", &dead_letters_to("from", &[]));
    send_with(&client, "", "from", "old", &[("tenant", text("a"))]);
    node.advance(60_000);
    send_with(&client, "", "from", "number", &[("tenant", Value::Integer(7))]);
    send_with(&client, "", "work", "rejected", &[("tenant", text("a"))]);
    client.reject(client.get("work").unwrap().tag());
    let tenant = |value: &str| vec![("tenant".into(), value.into())];
    let none = Selection::default;
    for (selection, expected) in [
        (none(), &["old", "number", "rejected"][..]),
        (Selection { ids: Some(vec!["rejected".into(), "old".into()]), ..none() }, &["old", "rejected"]),
        (Selection { headers: tenant("7"), ..none() }, &["number"]),
        (Selection { reason: Some("rejected".into()), ..none() }, &["rejected"]),
        (Selection { reason: Some("expired".into()), ..none() }, &[]),
        (Selection { older_than_ms: Some(60_000), ..none() }, &["old"]),
        (Selection { newer_than_ms: Some(60_000), headers: tenant("a"), ..none() }, &["rejected"]),
    ] {
        run_repair(
            &node,
            Repair { selection, ..Repair::new("/", "from", RepairAction::Copy(Target::queue("to"))) },
        );
        assert_eq!(client.drain("to"), expected);
    }
    assert_eq!(client.count("from"), 3);
}

#[test]
fn waiting_messages_move_in_their_place_and_unacked_ones_stay() {
    let (node, client) = start(&[]);
    client.declare_with("work", &[("x-delayed-retry-intervals", text("1h"))]);
    send_numbered(&client, "work", 4);
    let tags = [(); 2].map(|()| client.get("work").unwrap().tag());
    client.requeue(tags[1]);
    let outcome = run_repair(&node, moving("work", "to"));
    assert_eq!((outcome.done, outcome.unacked), (3, 1));
    assert_eq!(client.drain("to"), ["m1", "m2", "m3"]);
}

#[test]
fn a_full_target_stops_the_move_and_nothing_is_lost() {
    for overflow in ["drop-head", "reject-publish"] {
        let (node, client) = start(&[("x-max-length", Value::Integer(2)), ("x-overflow", text(overflow))]);
        send_numbered(&client, "from", 5);
        for is_dry_run in [true, false] {
            let outcome = run_repair(&node, Repair { is_dry_run, ..moving("from", "to") });
            assert_eq!((outcome.done, outcome.stopped.as_deref()), (2, Some("queue 'to' is full")));
        }
        assert_eq!(client.drain("to"), ["m0", "m1"]);
        assert_eq!(client.drain("from"), ["m2", "m3", "m4"]);
    }
}

#[test]
fn a_real_run_leaves_alone_what_has_come_since_its_dry_run() {
    let (node, client) = start(&[]);
    send(&client, "from", "seen");
    let mut deletion = Repair::new("/", "from", RepairAction::Delete);
    let plan = run_repair(&node, Repair { is_dry_run: true, ..deletion.clone() });
    send(&client, "from", "unseen");
    deletion.selection.as_of = Some(plan.as_of);
    assert_eq!((plan.done, run_repair(&node, deletion).done), (1, 1));
    assert_eq!(client.drain("from"), ["unseen"]);
}

#[test]
fn a_power_cut_at_any_moment_leaves_each_message_in_one_queue_and_in_order() {
    for steps in [0, 1, 2, 3, 5, 8, 13, 1000] {
        let (node, client) = start(&DEDUPLICATED);
        let ids = send_numbered(&client, "from", 2500);
        node.restart();
        node.begin(Command::Repair(moving("from", "to").into()));
        (0..steps).for_each(|_| _ = node.step());
        node.power_cut_after(steps % 4);
        let moved = bodies(&node, "to");
        assert_eq!([moved.clone(), bodies(&node, "from")].concat(), ids);
        let has_trace =
            !(audited(&node, "repair.started").is_empty() && audited(&node, "messages.moved").is_empty());
        assert_eq!(has_trace, !moved.is_empty());
    }
}

#[test]
fn a_rate_spreads_the_move_and_a_stop_ends_it() {
    let (node, client) = start(&[]);
    send_numbered(&client, "from", 100);
    let paced = Repair { per_second: Some(10), ..moving("from", "to") };
    let id: Name = node.execute(Actor::Operator, Command::StartRepair(paced.into())).unwrap();
    node.advance(2000);
    let status = || node.act(|broker| broker.status().repairs().next().cloned().unwrap());
    assert_eq!((client.count("to"), status().outcome.done, status().ended), (21, 21, None));
    node.execute::<()>(Actor::User("guest".into()), Command::StopRepair(id)).unwrap();
    node.advance(2000);
    assert_eq!((client.count("to"), status().outcome.stopped.as_deref()), (21, Some("guest has stopped it")));
    assert_eq!(audited(&node, "messages.moved")[0].event.messages, Some(21));
}

#[test]
fn a_message_takes_its_receipt_along_and_a_copy_has_none() {
    let (node, client) = start(&[]);
    client.declare("receipts");
    for id in ["moved", "deleted"] {
        send_with(&client, "", "from", id, &[("x-receipt-to", text("receipts"))]);
    }
    run_repair(&node, Repair::new("/", "from", RepairAction::Copy(Target::queue("to"))));
    run_repair(&node, Repair { limit: Some(1), ..moving("from", "to") });
    run_repair(&node, Repair::new("/", "from", RepairAction::Delete));
    assert_eq!(client.drain("to"), ["moved", "deleted", "moved"]);
    let receipts = client.drain("receipts").into_iter().map(|it| serde_json::from_str(&it).unwrap());
    let told = |it: serde_json::Value| {
        ["message_id", "queue", "outcome"].map(|name| it[name].as_str().unwrap().to_owned())
    };
    assert_eq!(
        receipts.map(told).collect::<Vec<_>>(),
        [["deleted", "from", "purged"], ["moved", "to", "acked"]]
    );
}

#[test]
fn a_duplicate_is_dropped_and_another_body_with_its_key_stays() {
    let (node, client) = start(&DEDUPLICATED);
    ["same", "other"].into_iter().for_each(|id| send(&client, "to", id));
    send(&client, "from", "same");
    client.publish_all("", "from", Properties { message_id: Some(b"other"), ..*PERSISTENT }, ["differs"]);
    let outcome = run_repair(&node, moving("from", "to"));
    assert_eq!((outcome.done, outcome.duplicates, outcome.skipped.values().sum()), (0, 1, 1));
    assert_eq!(client.drain("from"), ["differs"]);
}

#[test]
fn an_exchange_routes_each_message_and_one_without_a_route_stays() {
    let (node, client) = start(&[]);
    client.bind("to", "amq.topic", "paid");
    ["paid", "lost"].into_iter().for_each(|key| client.bind("from", "amq.direct", key));
    ["paid", "lost"].into_iter().for_each(|key| send_with(&client, "amq.direct", key, key, &[]));
    let through = |routing_key: Option<&str>| {
        let place =
            TargetPlace::Exchange { name: "amq.topic".into(), routing_key: routing_key.map(Into::into) };
        run_repair(&node, Repair::new("/", "from", RepairAction::Move(Target { vhost: None, place })))
    };
    assert_eq!(
        Vec::from_iter(through(None).skipped),
        [("exchange 'amq.topic' has no route for 'lost'".into(), 1)]
    );
    assert_eq!(through(Some("paid")).done, 1);
    assert_eq!(client.drain("to"), ["paid", "lost"]);
}

#[test]
fn a_repair_needs_the_permissions_that_a_client_would() {
    let (node, client) = start(&[]);
    send(&client, "from", "m");
    node.call(|broker| broker.put_vhost(&VhostSpec { name: "other".into(), ..VhostSpec::default() }))
        .unwrap();
    let elsewhere = Target { vhost: Some("other".into()), ..Target::queue("to") };
    for (permissions, target) in [
        (["", "", ".*"], Target::queue("to")),
        (["", ".*", "^to$"], Target::queue("to")),
        ([".*"; 3], elsewhere),
    ] {
        add_user(&node, "app", permissions);
        let command = Command::Repair(Repair::new("/", "from", RepairAction::Move(target)).into());
        assert_eq!(
            node.execute::<()>(Actor::User("app".into()), command).unwrap_err().kind,
            ErrorKind::AccessRefused
        );
    }
    assert_eq!(client.count("from"), 1);
}

#[test]
fn an_edited_message_goes_home_or_to_the_back_of_its_own_queue() {
    let (node, client) = start(&[]);
    client.declare_with("work", &dead_letters_to("from", &DEDUPLICATED));
    ["dead", "first", "second"].into_iter().for_each(|id| send(&client, "work", id));
    client.reject(client.get("work").unwrap().tag());
    for (queue, id) in [("work", "first"), ("from", "dead")] {
        let properties = Properties { message_id: Some(id.as_bytes()), ..*PERSISTENT }.encode();
        let edit = Edit { properties, body: Some(format!("{id}, mended").into()) };
        let mut repair = Repair::new("/", queue, RepairAction::Edit(edit, None));
        repair.selection.ids = Some(vec![id.into()]);
        assert_eq!(run_repair(&node, repair).done, 1);
    }
    assert_eq!(client.drain("work"), ["second", "first, mended", "dead, mended"]);
    let entry = audited(&node, "messages.edited").pop().unwrap();
    let changed = entry.event.after.as_ref().unwrap().table().get("changed").unwrap().as_array().unwrap();
    assert_eq!(changed.texts().collect::<Vec<_>>(), [b"body"]);
}

#[test]
fn an_alarm_stops_a_copy_and_not_a_move() {
    let (node, client) = start(&[]);
    send(&client, "from", "m");
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    let copy = run_repair(&node, Repair::new("/", "from", RepairAction::Copy(Target::queue("to"))));
    assert_eq!((copy.done, copy.stopped.as_deref()), (0, Some("the broker is low on disk")));
    assert_eq!(run_repair(&node, moving("from", "to")).done, 1);
}

const GROUPED: [(&str, Value<'_>); 2] =
    [("x-group-by", Value::Text(b"routing-key")), ("x-delayed-retry-intervals", Value::Text(b"1h,2h"))];

#[test]
fn the_first_of_a_group_is_retried_in_its_place_and_none_goes_behind_the_others() {
    let (node, client) = start(&[]);
    client.declare_with("work", &GROUPED);
    send_numbered(&client, "work", 3);
    client.requeue(client.get("work").unwrap().tag());
    let outcome = run_repair(&node, moving("work", "work"));
    assert_eq!(outcome.done, 1);
    assert_eq!(Vec::from_iter(outcome.skipped), [("it would lose its place in its group".into(), 2)]);
    node.power_cut();
    assert_eq!(bodies(&node, "work"), ["m0", "m1", "m2"]);

    let client = node.connect();
    client.requeue(client.get("work").unwrap().tag());
    node.advance(3_600_000);
    assert!(client.get("work").is_none());
    node.advance(3_600_000);
    assert_eq!(client.drain("work"), ["m0", "m1", "m2"]);
}

#[test]
fn a_group_moves_in_its_order_whatever_its_priorities() {
    let (node, client) = start(&[]);
    client.declare_with("work", &[GROUPED[0], ("x-max-priority", Value::Integer(3))]);
    let sent: Vec<_> = (0..1500).map(|number| number.to_string()).collect();
    for (number, body) in sent.iter().enumerate() {
        client.publish_all(
            "",
            "work",
            Properties { priority: Some(number as u8 % 4), ..*PERSISTENT },
            [body],
        );
    }
    run_repair(&node, moving("work", "to"));
    assert_eq!(client.drain("to"), sent);
}

#[test]
fn a_message_stays_rather_than_expire_at_once_and_a_risky_target_is_named() {
    for (target, done, said) in [
        (("x-message-ttl", 0), 0, "it would expire at once in queue 'to'"),
        (("x-message-ttl", 500), 1, "queue 'to' drops a message after 500 ms"),
        (("x-expires", 500), 1, "queue 'to' is temporary, and its messages go with it"),
    ] {
        let (node, client) = start(&[(target.0, Value::Integer(target.1))]);
        send(&client, "from", "m");
        let outcome = run_repair(&node, moving("from", "to"));
        assert_eq!((outcome.done, bodies(&node, "from").len() as u64), (done, 1 - done));
        assert_eq!(Vec::from_iter(outcome.skipped.into_keys().chain(outcome.warnings)), [said]);
    }
}

#[test]
fn an_edit_is_never_dropped_as_a_duplicate() {
    let (node, client) = start(&DEDUPLICATED);
    ["from", "to"].into_iter().for_each(|queue| send(&client, queue, "m"));
    let properties = Properties { message_id: Some(b"m"), priority: Some(1), ..*PERSISTENT }.encode();
    let edit = RepairAction::Edit(Edit { properties, body: None }, Some(Target::queue("to")));
    let outcome = run_repair(&node, Repair::new("/", "from", edit));
    assert_eq!((outcome.duplicates, outcome.skipped.len(), client.count("from")), (0, 1, 1));
}

#[test]
fn the_answer_names_the_ids_that_it_has_not_found_and_the_trail_those_that_it_has() {
    let (node, client) = start(&DEDUPLICATED);
    send_numbered(&client, "from", 4);
    send(&client, "to", "m1");
    let mut repair = moving("from", "to");
    repair.selection.ids = Some(["m1", "typo", "m0"].map(String::from).into());
    assert_eq!(run_repair(&node, repair).not_found, ["typo"]);
    run_repair(&node, Repair { limit: Some(1), ..Repair::new("/", "from", RepairAction::Delete) });
    let [moved, deleted] =
        ["moved", "deleted"].map(|it| audited(&node, &format!("messages.{it}")).remove(0).event);
    for (event, ids, limit) in
        [(&moved, &[b"m0", b"m1"][..], None), (&deleted, &[b"m2"], Some(Value::Integer(1)))]
    {
        let details = event.details.table();
        assert_eq!(details.get("ids").unwrap().as_array().unwrap().texts().collect::<Vec<_>>(), ids);
        assert_eq!(details.get("selection").unwrap().as_table().unwrap().get("limit"), limit);
        assert_eq!(event.messages, Some(1));
    }
}

#[test]
fn a_real_run_takes_no_message_in_the_place_of_one_that_its_dry_run_has_counted() {
    for uses_cursors in [true, false] {
        let (node, client) = start(&[]);
        send_numbered(&client, "from", 5);
        let mut repair = Repair { limit: Some(2), ..moving("from", "to") };
        let plan = run_repair(&node, Repair { is_dry_run: true, ..repair.clone() });
        assert_eq!(plan.ids, ["m0".into(), "m1".into()]);
        client.ack(client.get("from").unwrap().tag());
        match uses_cursors {
            true => repair.selection.cursors = plan.cursors,
            false => repair.selection.as_of = Some(plan.as_of.to_string().parse().unwrap()),
        }
        run_repair(&node, repair);
        assert_eq!(client.drain("to"), ["m1"]);
    }
}

#[test]
fn a_message_stays_rather_than_be_dropped_or_go_where_the_request_does_not_allow() {
    let (node, client) = start(&DEDUPLICATED);
    send_numbered(&client, "from", 3);
    send_numbered(&client, "to", 2);
    let only_to = Some(["other".into()].into());
    let outcome = run_repair(&node, Repair { max_duplicates: Some(1), only_to, ..moving("from", "to") });
    assert_eq!((outcome.done, outcome.duplicates, outcome.skipped.len()), (0, 1, 2));
    assert_eq!(client.drain("from"), ["m1", "m2"]);
}

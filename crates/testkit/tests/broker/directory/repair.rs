//! What a repair makes of particular losses.

use leveret_engine::{LOST_AND_FOUND, LoginRefusal, SalvagedQueue};
use leveret_model::{Actor, Password, Permission, UserSpec};
use leveret_store::SimulatedDisk;

use super::files::{Files, check};
use super::{bindings_from, contents, scenario};
use crate::harness::*;

fn repair(node: &Node) -> Vec<SalvagedQueue> {
    let mut queues = Vec::new();
    node.restart_after(|disk| {
        let checkup = check(disk);
        assert!(!checkup.is_sound());
        queues.clone_from(&checkup.salvaged().queues);
        checkup.repair("report").unwrap();
    });
    queues
}

/// Harms the records of the entry that has this as its last body. They come right after it.
fn lose_records_after(node: &Node, body: &str) {
    let files = Files::on(&node.disk);
    let find = |bytes: &[u8]| bytes.windows(body.len()).position(|window| window == body.as_bytes());
    let (name, at) = files.0.iter().find_map(|(name, bytes)| Some((name, find(bytes)?))).unwrap();
    let path = std::path::Path::new(DATA_DIRECTORY).join(name);
    node.disk.alter(&path, |bytes| bytes[at + body.len()] ^= 4).unwrap();
}

#[test]
fn a_lost_body_is_counted_dated_and_taken_out_of_its_queues() {
    let node = Node::start();
    let (client, began) = (node.connect(), node.now());
    for queue in ["left", "right"] {
        client.declare(queue);
        client.bind(queue, "amq.fanout", "");
    }
    for body in ["early", "unlucky", "late"] {
        client.publish_all("amq.fanout", "", *PERSISTENT, [body]);
        node.advance(1000);
    }
    node.damage(b"unlucky");
    for queue in repair(&node) {
        assert_eq!((queue.kept, queue.lost), (2, 1));
        assert_eq!(queue.lost_between, [Some(began), Some(began.plus_ms(2000))]);
        let view = node.act(|broker| {
            broker.topology().queue_view(broker.topology().queue_id("/", &queue.name.to_string())?)
        });
        assert_eq!(view.unwrap().ready.bytes, 9);
        assert_eq!(node.connect().drain(&queue.name.to_string()), ["early", "late"]);
    }
}

#[test]
fn a_deleted_segment_is_named_if_a_queue_needs_it() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    (0..6).for_each(|number| client.publish("orders", padded(number, 40_000)));
    node.checkpoint();
    let mut files = Files::on(&node.disk);
    let name = files.0.keys().filter(|name| name.starts_with("journal-")).nth(2).unwrap().clone();
    files.0.remove(&name);
    let checkup = check(&files.disk());
    assert!(
        checkup.findings().corruptions[0].to_string().starts_with(&format!("{name}: the file is missing"))
    );
    assert_eq!(checkup.salvaged().queues[0].lost, 2, "a segment takes two of them");
}

#[test]
fn a_message_whose_record_is_lost_goes_where_nobody_has_a_permission() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    ["early", "unlucky", "late"].into_iter().for_each(|body| client.publish("orders", body));
    lose_records_after(&node, "unlucky");
    repair(&node);
    let found = contents(&node);
    assert_eq!(found["//orders"], ["early", "late"]);
    assert_eq!(found["lost+found/unplaced"], ["unlucky"]);
    assert_eq!(node.act(|broker| broker.catalog().permissions(Some(LOST_AND_FOUND)).count()), 0);
    assert!(
        node.connect().get("orders").unwrap().redelivered(),
        "the lost records may have told of a delivery"
    );
}

#[test]
fn a_queue_whose_declaration_is_lost_keeps_its_messages_together() {
    let node = Node::unaudited();
    let client = node.connect();
    client.declare("unlucky");
    let id = node.act(|broker| broker.topology().queue_id("/", "unlucky")).unwrap();
    node.damage(b"unlucky");
    client.bind("unlucky", "amq.fanout", "");
    client.publish_all("amq.fanout", "", *PERSISTENT, ["acked", "one", "two"]);
    client.ack(client.get("unlucky").unwrap().tag());
    node.rest();
    repair(&node);
    assert_eq!(
        contents(&node),
        [(format!("lost+found/queue-{}", id.0), vec!["one".into(), "two".into()])].into()
    );
    assert!(node.act(|broker| bindings_from(broker, "/", "amq.fanout")).is_empty());
}

#[test]
fn a_queue_that_was_declared_again_does_not_get_back_what_a_lost_deletion_took() {
    let node = Node::start();
    let client = node.connect();
    ["orders", "other"].into_iter().for_each(|queue| client.declare(queue));
    client.publish("orders", "deleted");
    node.set_syncing(false);
    node.act(|broker| broker.remove_queue(Actor::Operator, "/", "orders", Default::default())).unwrap();
    client.publish("other", "unlucky");
    node.set_syncing(true);
    client.declare("orders");
    client.publish("orders", "new");
    lose_records_after(&node, "unlucky");
    assert_eq!(repair(&node).iter().filter(|queue| queue.name == "orders".into()).count(), 1);
    assert_eq!(node.connect().drain("orders"), ["new"]);
}

/// Whether the user, whose password is its name, can log in over AMQP and to the API from there.
fn logs_in(node: &Node, user: &str, address: &str) -> bool {
    let peer = std::net::SocketAddr::new(address.parse().unwrap(), 50_000);
    let is_let_in = node.log_in(Login { user, password: user, peer, ..Login::default() }).is_ok();
    let name = user.as_bytes();
    let refusal = node.act(|broker| broker.catalog().authenticate(name, name, peer.ip()).err());
    assert_eq!(refusal, (!is_let_in).then_some(LoginRefusal::Unaccepted));
    is_let_in
}

fn add_user(node: &Node, name: &str) {
    let password = Some(Password::Plain(name.into(), None));
    node.call(|broker| {
        broker.put_user(&UserSpec { name: name.into(), password, ..UserSpec::default() })?;
        broker.put_permission(&Permission::new("/", name, ".*", ".*", ".*")?)
    })
    .unwrap();
}

#[test]
fn after_lost_records_users_log_in_only_from_loopback_until_they_are_accepted() {
    const ELSEWHERE: &str = "192.0.2.1";
    let node = Node::start();
    ["former", "present"].into_iter().for_each(|name| add_user(&node, name));
    let client = node.connect();
    client.declare("orders");
    node.set_syncing(false);
    node.act(|broker| broker.remove_user("former")).unwrap();
    client.publish("orders", "unlucky");
    node.set_syncing(true);
    client.publish("orders", "late");
    lose_records_after(&node, "unlucky");
    node.restart_after(|disk| {
        let checkup = check(disk);
        let listed = checkup.salvaged().unaccepted.iter();
        let listed: Vec<_> = listed.map(|it| (it.user.name.to_string(), it.permissions.len())).collect();
        assert_eq!(listed, ["former", "guest", "present"].map(|name| (name.to_owned(), 1)));
        checkup.repair("report").unwrap();
    });
    node.restart();
    add_user(&node, "present");
    add_user(&node, "new");
    let from_elsewhere = || ["former", "present", "new"].map(|user| logs_in(&node, user, ELSEWHERE));
    assert_eq!(from_elsewhere(), [false, false, true]);
    assert!(logs_in(&node, "former", "127.0.0.1"));

    assert!(node.call(|broker| broker.accept_users(&["former".into(), "typo".into()])).is_err());
    node.call(|broker| broker.accept_users(&["present".into()])).unwrap();
    node.restart();
    assert_eq!(from_elsewhere(), [false, true, true]);
    assert_eq!(node.call(|broker| broker.accept_users(&[])).unwrap(), ["former".into(), "guest".into()]);
    assert_eq!(from_elsewhere(), [true; 3]);
}

#[test]
fn a_repair_that_loses_only_a_body_locks_nobody_out() {
    let node = Node::start();
    add_user(&node, "app");
    let client = node.connect();
    client.declare("orders");
    ["unlucky", "late"].into_iter().for_each(|body| client.publish("orders", body));
    node.damage(b"unlucky");
    repair(&node);
    assert!(logs_in(&node, "app", "192.0.2.1"));
}

#[test]
fn no_id_from_a_lost_end_of_the_journal_is_given_again() {
    let node = Node::start();
    let ids = |queue: &str| {
        let client = node.connect();
        client.declare(queue);
        client.publish(queue, padded(queue, 70_000));
        node.act(|broker| {
            (broker.topology().queue_id("/", queue).unwrap(), broker.disk().snapshot().last_sequence)
        })
    };
    ids("kept");
    node.checkpoint();
    let kept = node.files();
    (0..3).for_each(|_| node.power_cut());
    let lost = ids("lost");
    let is_lost =
        |path: &&std::path::PathBuf| !kept.contains(path) && path.to_str().unwrap().contains("journal-");
    node.files()
        .iter()
        .filter(is_lost)
        .for_each(|path| leveret_store::Disk::remove(&node.disk, path).unwrap());
    repair(&node);
    let new = ids("new");
    assert!(new.0 > lost.0 && new.1 > lost.1, "{new:?} after {lost:?}");
}

#[test]
fn without_any_checkpoint_every_body_is_still_saved() {
    let mut files = scenario::tell();
    files.0.retain(|name, _| !name.starts_with("checkpoint-"));
    let disk = files.disk();
    check(&disk).repair("report").unwrap();
    let found = scenario::found_contents(&Files::on(&disk).start());
    for body in scenario::expected_contents().values().flatten() {
        assert!(found.values().flatten().any(|it| it == body), "{body}");
    }
}

#[test]
fn a_repair_that_is_cut_short_anywhere_saves_as_much_when_it_is_run_again() {
    let node = scenario::tell().start();
    node.damage(b"old 3");
    node.damage(b"nine days");
    node.rest();
    let files = Files::on(&node.disk);
    let mut expected = scenario::expected_contents();
    expected.values_mut().for_each(|bodies| bodies.retain(|body| body != "old 3" && body != "nine days"));
    for operations in 0.. {
        let disk = SimulatedDisk::new(operations);
        files.put_on(&disk);
        let checkup = check(&disk);
        disk.stop_after(operations * 3);
        let is_done = checkup.repair("report").is_ok();
        disk.power_cut();
        let checkup = check(&disk);
        if !checkup.is_sound() {
            assert!(!is_done && !checkup.findings().lacks_records(), "{:?}", checkup.findings());
            checkup.repair("second report").unwrap();
        }
        assert_eq!(scenario::found_contents(&Files::on(&disk).start()), expected, "after {operations}");
        if is_done {
            break;
        }
    }
}

#[test]
fn a_stream_keeps_its_offsets_around_a_lost_chunk() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("log", &[STREAM]);
    client.publish("log", "early");
    client.publish_all("", "log", *PERSISTENT, ["one", "unlucky", "run", "of four"]);
    client.publish("log", "late");
    node.rest();
    node.damage(b"unlucky");
    assert_eq!(repair(&node).iter().map(|it| (it.kept, it.lost)).collect::<Vec<_>>(), [(2, 4)]);
    node.connect().publish("log", "new");
    assert_eq!(
        stream_contents(&node, "/", "log"),
        [(0, "early".into()), (5, "late".into()), (6, "new".into())]
    );
}

#[test]
fn a_stream_uses_no_offset_again_that_lost_records_may_have_confirmed() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("log", &[STREAM]);
    ["early", "unlucky"].into_iter().for_each(|body| client.publish("log", body));
    node.rest();
    lose_records_after(&node, "unlucky");
    repair(&node);
    node.connect().publish("log", "new");
    node.power_cut();
    assert_eq!(stream_contents(&node, "/", "log"), [(0, "early".into()), (1 + (1 << 36), "new".into())]);
    assert_eq!(contents(&node)["lost+found/unplaced"], ["unlucky"]);
}

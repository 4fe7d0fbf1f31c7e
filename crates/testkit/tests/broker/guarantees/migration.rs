//! The engine's side of `leveret migrate`.

use leveret_model::{ArrayBuf, EntryContent, ErrorKind, MigratedMessage, MigrationBatch, MigrationStep};

use super::*;

fn claim_work<'a>(node: &'a Node, arguments: &[(&str, Value<'_>)]) -> (Client, MigrationRun<'a>) {
    let client = node.connect();
    client.declare_with("work", arguments);
    (client, MigrationRun::claim(node, "/", "work", 1))
}

fn last_sequence(node: &Node) -> u64 {
    node.act(|broker| broker.migrations().last_sequence())
}

fn texts(numbers: std::ops::Range<u64>) -> Vec<String> {
    numbers.map(|it| it.to_string()).collect()
}

#[test]
fn new_messages_wait_behind_the_backlog_until_they_are_released() {
    let node = Node::start();
    let (client, run) = claim_work(&node, &[]);
    client.consume("work");
    client.publish_all("", "work", *PERSISTENT, ["a", "b", "c", "d", "e"]);
    let older = last_sequence(&node);
    run.store(["1", "2"].map(migrated)).unwrap();
    client.publish_all("", "work", *TRANSIENT, ["f"]);
    assert_eq!(client.delivered(), ["1", "2"]);

    run.take(MigrationStep::Release(older)).unwrap();
    run.store([migrated(3)]).unwrap();
    assert_eq!(client.delivered(), ["a", "b", "c", "d", "e", "3"]);
    assert_eq!(run.view().held, 1);

    run.take(MigrationStep::Finish).unwrap();
    client.publish("work", "g");
    assert_eq!(client.delivered(), ["f", "g"]);
    assert_eq!(audited(&node, "queue.migration.finished").len(), 1);
}

#[test]
fn a_power_cut_leaves_a_batch_with_its_position_or_neither() {
    let mut outcomes = Vec::new();
    for operations in 0..8 {
        let node = Node::start();
        let (client, run) = claim_work(&node, &[]);
        run.store((0..100).map(migrated)).unwrap();
        client.publish("work", "new");
        if operations % 2 == 1 {
            node.checkpoint();
        }
        let command = run.command(MigrationStep::Store(run.batch((100..200).map(migrated))));
        _ = node.act(|broker| broker.execute(Actor::Operator, command));
        node.power_cut_after(operations);

        let run = MigrationRun::claim(&node, "/", "work", 2);
        let progress = run.view().progress;
        assert_eq!(progress.position, progress.moved.to_string().as_bytes());
        run.store((progress.moved..300).map(migrated)).unwrap();
        run.take(MigrationStep::Finish).unwrap();
        assert_eq!(node.connect().drain("work"), [texts(0..300), vec!["new".into()]].concat());
        outcomes.push(progress.moved);
    }
    assert_eq!((outcomes[0], outcomes[7]), (100, 200));
}

#[test]
fn a_power_cut_during_a_release_loses_and_doubles_nothing() {
    for steps in 0..5 {
        let node = Node::start();
        let (client, run) = claim_work(&node, &[]);
        client.publish_all("", "work", *PERSISTENT, texts(1..9000));
        run.store([migrated(0)]).unwrap();
        // The bodies of the held messages are then only on disk.
        node.restart();
        node.begin(run.command(MigrationStep::Finish));
        (0..steps).for_each(|_| _ = node.step());
        node.power_cut();
        node.connect().publish("work", "9000");
        run.take(MigrationStep::Finish).unwrap();
        assert!(node.connect().drain("work") == texts(0..9001), "after {steps} steps");
    }
}

#[test]
fn only_the_latest_run_stores_and_each_batch_only_once() {
    let node = Node::start();
    let (client, first) = claim_work(&node, &[]);
    let batch = MigrationStep::Store(first.batch([migrated(1)]));
    first.take(batch.clone()).unwrap();
    first.take(batch.clone()).unwrap();
    first.store([migrated(2)]).unwrap();
    assert_eq!(first.take(batch).unwrap_err().kind, ErrorKind::NotAllowed);

    let late = MigrationStep::Store(first.batch([migrated("late")]));
    let second = MigrationRun::claim(&node, "/", "work", 2);
    assert_eq!(first.take(late).unwrap_err().kind, ErrorKind::NotAllowed);
    assert!(second.take(MigrationStep::Claim { source: "another".into(), run: 3 }).is_err());
    second.take(MigrationStep::Finish).unwrap();
    assert_eq!(second.store([migrated(3)]).unwrap_err().kind, ErrorKind::NotAllowed);
    assert_eq!(client.drain("work"), ["1", "2"]);
}

#[test]
fn a_batch_that_would_cost_a_message_is_refused_whole() {
    let node = Node::with(Settings { max_message_size: 100, ..Settings::default() });
    let (client, run) = claim_work(&node, &[("x-max-length", Value::Integer(3))]);
    run.store([migrated(1)]).unwrap();
    assert_eq!(run.view().room.0, 2);
    assert_eq!(run.store((2..5).map(migrated)).unwrap_err().kind, ErrorKind::ResourceExhausted);
    let malformed = MigratedMessage { properties: vec![0xff], ..migrated(3) };
    for bad in [migrated("x".repeat(101)), malformed] {
        assert_eq!(run.store([migrated(2), bad]).unwrap_err().kind, ErrorKind::PreconditionFailed);
    }
    assert_eq!((run.view().progress.moved, client.drain("work")), (1, vec!["1".into()]));
}

#[test]
fn held_messages_come_in_only_as_far_as_they_push_none_out() {
    for limit in ["x-max-length", "x-max-length-bytes"] {
        let node = Node::start();
        let (client, run) = claim_work(&node, &[(limit, Value::Integer(3))]);
        client.publish_all("", "work", *PERSISTENT, texts(2..8));
        run.store([0, 1].map(migrated)).unwrap();
        let release = MigrationStep::Release(last_sequence(&node));
        for (step, expected) in [(release, 0..3), (MigrationStep::Finish, 3..6)] {
            assert_eq!(run.take(step).unwrap_err().kind, ErrorKind::ResourceExhausted);
            assert_eq!(client.drain("work"), texts(expected));
        }
        node.restart();
        run.take(MigrationStep::Finish).unwrap();
        assert_eq!(node.connect().drain("work"), texts(6..8));
    }
}

#[test]
fn a_limit_that_drops_nothing_older_keeps_no_message_held() {
    let node = Node::start();
    let (client, run) =
        claim_work(&node, &[("x-max-length", Value::Integer(1)), ("x-overflow", text("reject-publish"))]);
    client.publish_all("", "work", *PERSISTENT, texts(0..3));
    run.take(MigrationStep::Finish).unwrap();
    assert_eq!(client.drain("work"), texts(0..3));

    client.declare_with("tiny", &[("x-max-length-bytes", Value::Integer(1))]);
    let run = MigrationRun::claim(&node, "/", "tiny", 1);
    client.publish("tiny", "it can never fit");
    run.take(MigrationStep::Finish).unwrap();
}

#[test]
fn the_backlog_is_not_deduplicated_but_a_publishers_second_attempt_is() {
    let node = Node::start();
    let (client, run) = claim_work(&node, &[("x-deduplication-window", text("1h"))]);
    ["paid", "new", "new"].into_iter().for_each(|id| send(&client, "work", id));
    let properties = Properties { message_id: Some(b"paid"), ..*PERSISTENT }.encode();
    run.store(vec![MigratedMessage { properties, ..migrated("paid") }; 2]).unwrap();
    run.take(MigrationStep::Finish).unwrap();
    assert_eq!(client.drain("work"), ["paid", "paid", "new"]);
}

#[test]
fn a_message_keeps_its_route_properties_and_history() {
    let node = Node::start();
    let arguments_of_work = [("x-queue-type", text("quorum")), ("x-delivery-limit", Value::Integer(3))];
    let (client, run) = claim_work(&node, &dead_letters_to("dead", &arguments_of_work));
    client.declare("dead");
    let death = [("queue", text("work")), ("reason", text("delivery_limit")), ("count", Value::Integer(4))];
    let (death, mut deaths, mut keys) = (arguments(&death), ArrayBuf::default(), ArrayBuf::default());
    deaths.push(Value::Table(death.as_table()));
    keys.push(text("dead"));
    let headers = arguments(&[("x-death", deaths.as_value()), ("CC", keys.as_value())]);
    let properties =
        Properties { user_id: Some(b"alice"), headers: Some(headers.as_table()), ..*PERSISTENT }.encode();
    let failed =
        MigratedMessage { exchange: Vec::new(), properties: properties.clone(), ..migrated("failed") };
    run.store([failed.clone(), MigratedMessage { delivery_count: 3, ..failed }, migrated("fresh")]).unwrap();
    assert_eq!(client.count("dead"), 0);

    let [first, second, third] = [(); 3].map(|()| client.get("work").unwrap());
    assert_eq!(first.properties, properties);
    assert_eq!([&first, &second, &third].map(Received::redelivered), [false, true, false]);
    assert_eq!(second.header("x-delivery-count"), Some(Value::Integer(3)));
    let Method::BasicGetOk(route) = third.method() else { panic!() };
    assert_eq!((route.exchange, route.routing_key), (&b"events"[..], &b"paid"[..]));

    client.requeue(second.tag());
    let dead = client.get("dead").unwrap();
    let deaths: Vec<_> = dead.header("x-death").unwrap().as_array().unwrap().values().collect();
    assert_eq!((deaths.len(), deaths[0].as_table().unwrap().get("count")), (1, Some(Value::Integer(5))));
}

#[test]
fn held_messages_keep_their_queue_from_expiring_and_go_with_a_purge_or_a_deletion() {
    let node = Node::start();
    let (client, run) = claim_work(&node, &[("x-expires", Value::Integer(1000))]);
    client.publish("work", "purged");
    node.advance(5000);
    let if_empty = leveret_model::Conditions { if_empty: true, ..Default::default() };
    assert!(node.call(|broker| broker.remove_queue(Actor::Operator, "/", "work", if_empty)).is_err());
    assert_eq!(node.call(|broker| broker.purge(Actor::Operator, "/", "work")), Ok(1));
    client.publish("work", "deleted");
    client.delete("work");
    node.restart();

    let (client, _) = claim_work(&node, &[("x-expires", Value::Integer(1000))]);
    run.take(MigrationStep::Finish).unwrap();
    assert_eq!(client.count("work"), 0);
    node.advance(5000);
    assert!(node.act(|broker| broker.topology().queue_id("/", "work").is_none()));
}

#[test]
fn the_descriptions_of_possible_duplicates_outlast_a_checkpoint() {
    let node = Node::start();
    let (_, run) = claim_work(&node, &[]);
    for name in ["first", "second"] {
        let batch = MigrationBatch { possible_duplicates: vec![name.into()], ..run.batch([migrated(name)]) };
        node.checkpoint();
        run.take(MigrationStep::Store(batch)).unwrap();
    }
    node.power_cut();
    let names = node
        .act(|it| it.migrations().possible_duplicates(it.topology().queue_id("/", "work").unwrap()).to_vec());
    assert_eq!(names, ["first", "second"].map(leveret_model::Name::from));
}

#[test]
fn an_entry_of_the_stream_protocol_takes_an_offset_for_each_of_its_messages() {
    let node = Node::start();
    let (client, run) = claim_work(&node, &[STREAM]);
    let entry = |count| {
        let mut body = Vec::new();
        EntryContent::Batch { compression: 1, count, uncompressed_bytes: 99, data: b"packed" }
            .write(&mut body);
        MigratedMessage { body, is_stream_entry: true, ..migrated("") }
    };
    run.store([migrated("a"), entry(3), migrated("b")]).unwrap();
    for bad in [entry(0), entry(1000), MigratedMessage { body: vec![0x80], ..entry(1) }] {
        assert!(run.store([bad]).is_err());
    }
    assert_eq!(stream_contents(&node, "/", "work"), [(0, "a".into()), (1, "packed".into()), (4, "b".into())]);
    assert_eq!(run.view().progress.moved, 5);
    client.declare("plain");
    assert!(MigrationRun::claim(&node, "/", "plain", 1).store([entry(3)]).is_err());
}

#[test]
fn a_streams_offsets_only_rise_and_never_pass_a_message_that_was_published_here() {
    let node = Node::start();
    let (_, run) = claim_work(&node, &[STREAM]);
    let native = StreamClient::new(&node);
    native.declare_publisher(0, "work", Some("till")).unwrap();
    let track = |count| {
        let (consumed, sequences) = (vec![("reader".into(), count)], vec![("till".into(), 40)]);
        run.take(MigrationStep::Track { consumed, sequences }).unwrap();
        native.stored_offset("work", "reader")
    };
    run.store(["a", "b"].map(migrated)).unwrap();
    assert_eq!([0, 1, 0].map(track), [None, Some(0), Some(0)]);

    native.append(0, chunk_of(&["again", "new"]), &[40, 41]);
    run.store([migrated("c")]).unwrap();
    run.take(MigrationStep::Release(last_sequence(&node))).unwrap();
    run.store([migrated("d")]).unwrap();
    assert_eq!(track(4), Some(2));
    node.power_cut();
    let bodies: Vec<_> = stream_contents(&node, "/", "work").into_iter().map(|it| it.1).collect();
    assert_eq!(bodies, ["a", "b", "c", "new", "d"]);
}

//! The commands of `rabbitmq-streams`, and Leveret's own for streams.

use serde_json::json;

use crate::support::{Broker, STREAM_LISTENER, data_message, string};

/// The stream `log` has three messages from the publisher `writer`.
fn with_stream() -> (Broker, crate::support::StreamClient) {
    let broker = Broker::configured(&[STREAM_LISTENER]);
    let mut client = broker.stream_client();
    client.create("log").unwrap();
    client.declare_publisher("writer", "log");
    client.publish(1, &["one", "two", "three"].map(data_message));
    (broker, client)
}

#[test]
fn super_streams_are_added_and_deleted() {
    let broker = Broker::start();
    broker.says("add_super_stream bills --binding-keys eu,us --max-age PT10M --max-length-bytes 20gb");
    assert_eq!(
        broker.says("list_streams"),
        ["eu", "us"].map(|key| format!("bills-{key}\t0\t0\t\t\t20000000000\t600000\t0\n")).concat()
    );
    broker.ctl("add_super_stream bills").fails(69, "exists already");
    broker.ctl("add_super_stream other --partitions 0").fails(64, "above 0");
    broker.ctl("add_super_stream other --max-age 10m").fails(64, "PT10M");
    broker.says("delete_super_stream bills");
    broker.ctl("delete_super_stream bills").fails(70, "no super stream");
    assert_eq!(broker.says("list_queues"), "");
}

#[test]
fn offsets_are_shown_moved_and_forgotten() {
    let (broker, _client) = with_stream();
    assert!(broker.says("stream_status log").ends_with("\t2\t2\t0\t0\t1\n"));
    assert_eq!(broker.says("set_stream_offset log billing -1"), "It goes on at offset 2\n");
    assert_eq!(broker.says("list_stream_offsets log"), "billing\t2\t1\t0\t0\n");
    assert_eq!(broker.says("list_stream_tracking log"), "writer\twriter\t3\noffset\tbilling\t1\n");
    broker.says("reset_offset --stream log --reference billing");
    assert_eq!(broker.says("list_stream_tracking log --offset"), "offset\tbilling\t0\n");
    broker.ctl("set_stream_offset log billing 9").fails(69, "no offset 9");
    broker.says("forget_stream_offset log billing");
    broker.ctl("reset_offset --stream log --reference billing").fails(69, "no stored offset");
    broker.ctl("stream_status none").fails(65, "does not exist");
    broker.ctl("list_stream_offsets none").fails(65, "none");
}

#[test]
fn clients_and_their_groups_are_listed() {
    let (broker, mut client) = with_stream();
    let properties = ["single-active-consumer", "true", "name", "app"].map(string).concat();
    for number in [4, 5] {
        client
            .call(0x07, &[&[number], &string("log"), &[0, 1], &[0, 1], &[0, 0, 0, 2], &properties])
            .unwrap();
    }
    assert_eq!(broker.says("list_stream_connections user subscriptions"), "guest\t2\n");
    assert_eq!(broker.says("list_stream_publishers"), "1\tlog\twriter\t3\t3\t0\n");
    assert_eq!(broker.says("list_stream_consumer_groups"), "log\tapp\t-1\t2\n");
    broker.ctl("activate_stream_consumer --stream log --reference app").fails(75, "not answered");
    let update = client.receive(0x1a);
    client.send(0x801a, &[&update[..4], &[0, 1], &[0, 1]]);
    client.receive(0x08);
    broker.says("activate_stream_consumer --stream log --reference app");
    assert_eq!(broker.says("list_stream_consumers subscription_id messages_consumed"), "4\t3\n5\t0\n");
    let members = broker.says("list_stream_group_consumers --stream log --reference app state");
    assert_eq!(members, "active (connected)\nwaiting (connected)\n");
    broker.ctl("list_stream_group_consumers --stream log --reference none").fails(69, "does not exist");
    broker.ctl("set_stream_offset log app first").fails(69, "stop it first");
}

#[test]
fn retention_is_set_and_what_cannot_be_done_fails() {
    let (broker, _client) = with_stream();
    broker.says("set_stream_retention_policy log 2h");
    assert_eq!(broker.api().get("queues/%2F/log")["stream"]["max_age_ms"], json!(7_200_000));
    broker.ctl("set_stream_retention_policy log soon").fails(69, "max-age");
    broker.ctl("delete_replica log leveret@b").fails(69, "every node");
    broker.ctl("restart_stream log").fails(69, "transfer_leadership");
    broker.ctl("purge_queue log").fails(69, "stream");
}

#[test]
fn peek_reads_a_stream() {
    let (broker, _client) = with_stream();
    let all = broker.run("peek log", "").succeeds();
    assert!(all.starts_with("3 messages in the stream \"log\"\n\nOFFSET") && all.contains("three"), "{all}");
    let part = broker.run("peek log --from 1 --limit 1", "");
    assert!(part.complaint.contains("--from 2"), "{}", part.complaint);
    assert!(part.output.contains("two") && !part.output.contains("three"), "{}", part.output);
    broker.run("peek log --from soon", "").fails(2, "no place in a stream");
}

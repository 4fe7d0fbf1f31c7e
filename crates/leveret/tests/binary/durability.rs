//! What is left after a restart, and what it costs on disk.

use std::collections::VecDeque;

use lapin::options::ExchangeDeclareOptions;
use lapin::types::FieldTable;
use lapin::{BasicProperties, ExchangeKind};

use crate::support::*;

#[tokio::test]
async fn priorities_hold_after_a_restart() {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    for queue in ["before", "after"] {
        client.declare(queue, &[("x-max-priority", 5.into())]).await;
        client.publish(queue, persistent(), ["none"]).await;
        for (priority, body) in [(3, "3"), (1, "1"), (5, "5a"), (5, "5b"), (10, "10"), (4, "4")] {
            client.publish(queue, persistent().with_priority(priority), [body]).await;
        }
    }
    let expected = ["5a", "5b", "10", "4", "3", "1", "none"];
    assert_eq!(client.drain("before").await, expected);
    broker.restart();
    assert_eq!(broker.connect().await.drain("after").await, expected);
}

#[tokio::test]
async fn sigkill_keeps_the_topology_and_the_unacked_but_nothing_transient() {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    let (channel, none) = (&client.channel, FieldTable::default);
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    channel.exchange_declare("events".into(), ExchangeKind::Topic, durable, none()).await.unwrap();
    client.declare("orders", &[]).await;
    let binding =
        channel.queue_bind("orders".into(), "events".into(), "eu.#".into(), Default::default(), none());
    binding.await.unwrap();
    client.publish("orders", persistent(), ["held"]).await;
    client.publish("orders", BasicProperties::default(), ["transient"]).await;
    let held = channel.basic_get("orders".into(), Default::default()).await.unwrap().unwrap();
    assert!(!held.redelivered);

    broker.kill();
    broker.start_again();
    let client = broker.connect().await;
    let again = client.channel.basic_get("orders".into(), Default::default()).await.unwrap().unwrap();
    assert_eq!((&again.data[..], again.redelivered), (&b"held"[..], true));
    let routed = client.channel.basic_publish(
        "events".into(),
        "eu.fr".into(),
        Default::default(),
        b"new",
        persistent(),
    );
    assert!(in_time(routed.await.unwrap()).await.unwrap().is_ack());
    assert_eq!(client.drain("orders").await, ["new"]);
}

#[tokio::test]
async fn sigkill_amid_publishes_loses_none_that_was_confirmed() {
    const IN_FLIGHT: usize = 200;
    let mut broker = Broker::start();
    for confirmed in [1, 300, 1000] {
        let (client, mut unconfirmed) = (broker.connect().await, VecDeque::new());
        client.declare("q", &[]).await;
        for number in 0..confirmed + IN_FLIGHT {
            unconfirmed.push_back(client.send("q", format!("{number:<1024}"), persistent()).await.unwrap());
            if unconfirmed.len() > IN_FLIGHT {
                assert!(in_time(unconfirmed.pop_front().unwrap()).await.unwrap().is_ack());
            }
        }
        broker.kill();
        broker.start_again();

        let kept = broker.connect().await.drain("q").await;
        assert!(kept.len() >= confirmed, "{} of {confirmed} are left", kept.len());
        assert_eq!(kept, (0..kept.len()).map(|number| number.to_string()).collect::<Vec<_>>());
        // A clean stop, so that none of the drained comes back.
        broker.restart();
    }
}

fn disk_use_mib(broker: &Broker) -> u64 {
    let files = std::fs::read_dir(broker.data_directory()).unwrap();
    // A file may go between the listing and the question.
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>() >> 20
}

#[tokio::test]
async fn disk_use_stays_level_although_old_messages_stay() {
    const ROUNDS: usize = 24;
    const MIB_IN_A_ROUND: usize = 24;
    let mut broker = Broker::start();
    let client = broker.connect().await;
    client.declare("busy", &[("x-max-length", 1.into())]).await;
    client.declare("neglected", &[]).await;
    let mebibyte = vec![b' '; 1 << 20];
    for round in 0..ROUNDS {
        client.publish("neglected", persistent(), [round.to_string()]).await;
        client.publish("busy", persistent(), [&mebibyte; MIB_IN_A_ROUND]).await;
        // The journal back to the older checkpoint, the spares, and the waste that compaction allows.
        wait_until("space is freed", || disk_use_mib(&broker) <= 256);
    }
    broker.kill();
    broker.start_again();
    let expected: Vec<_> = (0..ROUNDS).map(|round| round.to_string()).collect();
    assert_eq!(broker.connect().await.drain("neglected").await, expected);
}

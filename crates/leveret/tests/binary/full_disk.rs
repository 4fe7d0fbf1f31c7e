//! A real file system that runs out of room. These tests mount one, so they run only when asked for:
//! `cargo test --test binary full_disk -- --ignored`.

use std::ops::Range;

use lapin::types::AMQPValue;
use leveret_amqp091::Method;
use leveret_amqp091::method::*;

use crate::support::*;

const MIB: usize = 1 << 20;

fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

fn padded(number: usize, bytes: usize) -> Vec<u8> {
    let mut body = vec![b' '; bytes];
    let digits = number.to_string();
    body[..digits.len()].copy_from_slice(digits.as_bytes());
    body
}

/// A broker whose queue `bulk` holds this many messages of 1 MiB.
async fn with_bulk(volume: &Volume, messages: usize) -> (Broker, Client) {
    let broker = volume.broker();
    let client = broker.connect().await;
    client.declare("bulk", &[]).await;
    client.publish("bulk", persistent(), (0..messages).map(|number| padded(number, MIB))).await;
    (broker, client)
}

/// Each takes 120 kB of the journal, and of every checkpoint.
pub async fn declare_large_queues(client: &Client, count: usize) {
    let arguments = [("padding", AMQPValue::LongString(vec![b' '; 120_000].into()))];
    for queue in numbers(0..count) {
        client.declare(&queue, &arguments).await;
    }
}

fn fill(volume: &Volume, broker: &Broker) {
    volume.fill();
    broker.wait_for_log("disk alarm set");
}

async fn expect_a_message_to_outlast_a_crash(broker: &mut Broker) {
    let client = broker.connect().await;
    client.declare("after", &[]).await;
    client.publish("after", persistent(), ["kept"]).await;
    broker.kill();
    broker.start_again();
    assert_eq!(broker.connect().await.drain("after").await, ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_publisher_that_fills_the_disk_waits_until_consumers_have_drained_it() {
    let volume = Volume::of_mib(256);
    let (broker, publisher) = with_bulk(&volume, 0).await;
    let (status, total) = (publisher.connection.status().clone(), 400);
    let publishing = tokio::spawn(async move {
        for number in 0..total {
            publisher.publish("bulk", persistent(), [padded(number, MIB)]).await;
        }
    });
    wait_until("the publisher is blocked", || status.blocked());
    assert_eq!(broker.connect().await.take("bulk", total).await, numbers(0..total));
    publishing.await.unwrap();
    broker.wait_for_log("disk alarm cleared");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn with_no_byte_free_it_starts_drains_and_recovers() {
    let volume = Volume::of_mib(384);
    let (mut broker, _) = with_bulk(&volume, 220).await;
    fill(&volume, &broker);
    broker.kill();
    volume.fill();
    broker.start_again();

    let publisher = broker.connect().await;
    let confirm = publisher.send("bulk", "late", persistent()).await.unwrap();
    wait_until("the publisher is blocked", || publisher.connection.status().blocked());
    assert_eq!(
        broker.connect().await.take("bulk", 221).await,
        [numbers(0..220), vec!["late".into()]].concat()
    );
    assert!(in_time(confirm).await.unwrap().is_ack());
    expect_a_message_to_outlast_a_crash(&mut broker).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_checkpoint_that_does_not_fit_gets_the_room_of_a_purged_queue() {
    let volume = Volume::of_mib(640);
    let (mut broker, client) = with_bulk(&volume, 300).await;
    declare_large_queues(&client, 450).await;
    fill(&volume, &broker);
    in_time(client.channel.queue_purge("bulk".into(), Default::default())).await.unwrap();
    broker.wait_for_log("disk alarm cleared");
    expect_a_message_to_outlast_a_crash(&mut broker).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_ledger_that_outgrows_the_disk_waits_and_leaves_room_to_drain_other_queues() {
    let volume = Volume::of_mib(384);
    let (mut broker, client) = with_bulk(&volume, 200).await;
    let remembers =
        ["x-ledger-ttl", "x-deduplication-window"].map(|key| (key, AMQPValue::LongString("1d".into())));
    client.declare("audited", &remembers).await;
    let (messages, attempts) = (1500, 90);
    for id in numbers(0..messages) {
        client.publish("audited", persistent().with_message_id(id.as_str().into()), [id]).await;
    }
    fill(&volume, &broker);

    // Each delivery puts this tag in the ledger, which comes to more than the spares hold.
    let mut worker = Wire::open(&broker, 0);
    worker.send(BasicConsume { queue: b"audited", consumer_tag: &[b'w'; 255], ..Default::default() });
    let worker = std::thread::spawn(move || {
        for attempt in 1..=attempts {
            let tag = |method: Method<'_>| match method {
                Method::BasicDeliver(delivery) => Some(delivery.delivery_tag),
                _ => None,
            };
            let delivery_tag = (0..messages).map(|_| worker.wait_for(tag)).last().unwrap();
            if attempt < attempts {
                worker.send(BasicNack { delivery_tag, multiple: true, requeue: true });
            } else {
                worker.send(BasicAck { delivery_tag, multiple: true });
            }
        }
        worker.catch_up().unwrap();
    });
    broker.wait_for_log("no room for ledgers");
    assert_eq!(client.drain("bulk").await, numbers(0..200));
    worker.join().unwrap();
    assert!(!broker.log().contains("no room for the journal"));

    volume.unfill();
    expect_a_message_to_outlast_a_crash(&mut broker).await;
    let events = broker.api().get("trace/%2F/0")["events"].take();
    assert_eq!(events.as_array().unwrap().len(), 1 + 2 * attempts);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "mounts a file system"]
async fn a_journal_without_room_confirms_nothing_until_there_is_some() {
    let volume = Volume::of_mib(640);
    let (mut broker, client) = with_bulk(&volume, 10).await;
    fill(&volume, &broker);
    // No alarm stops declarations.
    let declaring = tokio::spawn(async move { declare_large_queues(&client, 600).await });
    broker.wait_for_log("no room for the journal");
    assert!(!declaring.is_finished());
    volume.unfill();
    declaring.await.unwrap();
    expect_a_message_to_outlast_a_crash(&mut broker).await;
    let client = broker.connect().await;
    assert_eq!((client.count("599").await, client.drain("bulk").await), (0, numbers(0..10)));
}

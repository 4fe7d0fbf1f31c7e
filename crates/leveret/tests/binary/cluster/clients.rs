//! What the clients of other nodes keep when the leader is lost.

use futures_lite::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Consumer};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::padded;
use crate::support::{Cluster, in_time, wait_until};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

async fn consume(channel: &Channel, queue: &str, no_ack: bool) -> Consumer {
    let options = BasicConsumeOptions { no_ack, ..Default::default() };
    channel.basic_consume(queue.into(), "".into(), options, Default::default()).await.unwrap()
}

async fn next(consumer: &mut Consumer) -> Delivery {
    in_time(consumer.next()).await.unwrap().unwrap()
}

/// Every message here is transient.
async fn clients_keep_everything_through(signal: Signal) {
    let cluster = Cluster::start(&["cluster.election_timeout = 1000"]);
    let [one, other] = [cluster[1].connect().await, cluster[2].connect().await];
    for queue in ["jobs", "stream", "booked"] {
        one.declare(queue, &[]).await;
    }
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let own = other.channel.queue_declare("".into(), exclusive, Default::default()).await.unwrap();
    one.publish(own.name().as_str(), Default::default(), ["kept"]).await;

    let mut replies = consume(&one.channel, REPLY_TO, true).await;
    one.publish("jobs", BasicProperties::default().with_reply_to(REPLY_TO.into()), ["request"]).await;
    let mut jobs = consume(&other.channel, "jobs", false).await;
    let request = next(&mut jobs).await;

    let transaction = one.connection.create_channel().await.unwrap();
    transaction.tx_select().await.unwrap();
    let book = |body| {
        transaction.basic_publish("".into(), "booked".into(), Default::default(), body, Default::default())
    };
    book(b"debit").await.unwrap();

    let ((_, numbers), mut confirms) = (padded(600, 0), Vec::new());
    for (index, body) in numbers.iter().enumerate() {
        if index == 300 {
            kill_process(cluster[0].pid(), signal).unwrap();
        }
        confirms.push(one.send("stream", body, Default::default()).await.unwrap());
    }
    for confirm in confirms {
        assert!(in_time(confirm).await.unwrap().is_ack());
    }
    assert_eq!(one.drain("stream").await, numbers);

    book(b"credit").await.unwrap();
    assert_eq!(other.count("booked").await, 0);
    transaction.tx_commit().await.unwrap();
    assert_eq!(other.drain("booked").await, ["debit", "credit"]);
    assert_eq!(other.drain(own.name().as_str()).await, ["kept"]);

    other
        .publish(request.properties.reply_to().as_ref().unwrap().as_str(), Default::default(), ["reply"])
        .await;
    assert_eq!(next(&mut replies).await.data, b"reply");
    request.ack(Default::default()).await.unwrap();
    other.publish("jobs", Default::default(), ["next"]).await;
    let second = next(&mut jobs).await;
    assert_eq!((&second.data[..], second.delivery_tag), (&b"next"[..], request.delivery_tag + 3 + 1));
    cluster[1].api().wait_for_messages("jobs", 1);
}

#[tokio::test]
async fn clients_keep_everything_through_a_kill() {
    clients_keep_everything_through(Signal::KILL).await;
}

#[tokio::test]
async fn clients_keep_everything_through_a_freeze() {
    clients_keep_everything_through(Signal::STOP).await;
}

#[tokio::test]
async fn clients_keep_everything_through_a_stop() {
    clients_keep_everything_through(Signal::TERM).await;
}

#[tokio::test]
async fn what_the_lost_leaders_own_clients_held_is_requeued() {
    let mut cluster = Cluster::start(&["cluster.election_timeout = 1000"]);
    let [lost, staying] = [cluster[0].connect().await, cluster[1].connect().await];
    lost.declare("q", &[]).await;
    lost.publish("q", Default::default(), ["held"]).await;
    next(&mut consume(&lost.channel, "q", false).await).await;
    let mut consumer = consume(&staying.channel, "q", false).await;

    cluster[0].kill();
    let again = next(&mut consumer).await;
    assert_eq!((&again.data[..], again.redelivered), (&b"held"[..], true));
}

#[test]
fn a_console_login_outlasts_the_leader() {
    let mut cluster = Cluster::start(&[]);
    let credentials = json!({"username": "guest", "password": "guest"}).to_string();
    let answer = cluster[1].fetch("POST", "/api/session", &[], &credentials);
    let cookie = answer.header("set-cookie").unwrap().split(';').next().unwrap().to_owned();
    let token = answer.json()["csrf_token"].take();
    let headers = [("cookie", &cookie[..]), ("x-csrf-token", token.as_str().unwrap())];

    cluster[0].kill();
    cluster.await_voters(1, 2);
    assert_eq!(cluster[1].fetch("GET", "/api/whoami", &headers, "").json()["name"], "guest");
}

#[tokio::test]
async fn a_delivery_that_is_on_its_way_outlasts_its_queue_and_the_leader() {
    let mut cluster = Cluster::start(&[]);
    let [consuming, other] = [cluster[1].connect().await, cluster[2].connect().await];
    other.declare("q", &[]).await;
    let mut consumer = consume(&consuming.channel, "q", true).await;

    kill_process(cluster[1].pid(), Signal::STOP).unwrap();
    let (bodies, numbers) = padded(8, 200 << 10);
    other.publish("q", Default::default(), bodies).await;
    other.channel.queue_delete("q".into(), Default::default()).await.unwrap();
    cluster[0].kill();
    kill_process(cluster[1].pid(), Signal::CONT).unwrap();
    for number in numbers {
        assert!(next(&mut consumer).await.data.starts_with(number.as_bytes()));
    }
}

#[tokio::test]
async fn a_late_ack_counts_under_the_next_leader() {
    let cluster = Cluster::start(&[]);
    let (client, api) = (cluster[1].connect().await, cluster[1].api());
    api.declare("q", json!({"x-consumer-timeout": 100, "x-consumer-timeout-action": "requeue"}));
    client.publish("q", Default::default(), ["slow"]).await;
    let got = client.channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap();
    wait_until("it has timed out", || api.get("queues/%2F/q")["messages_ready"] == 1);

    cluster.lead_from(2);
    got.delivery.ack(Default::default()).await.unwrap();
    assert_eq!(client.count("q").await, 0);
}

#[tokio::test]
async fn a_late_ack_to_a_later_leader_marks_the_dead_letter() {
    let cluster = Cluster::start(&[]);
    let (client, api) = (cluster[1].connect().await, cluster[1].api());
    api.declare("errors", json!({}));
    api.declare(
        "q",
        json!({
            "x-consumer-timeout": 100,
            "x-consumer-timeout-action": "requeue",
            "x-delivery-limit": 0,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "errors",
        }),
    );
    client.publish("q", Default::default(), ["slow"]).await;
    let got = client.channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap();
    wait_until("it has died", || api.get("queues/%2F/errors")["messages_ready"] == 1);

    // The second leader has it from the journal, and the third from what the second has restored.
    cluster.lead_from(2);
    cluster.lead_from(0);
    got.delivery.ack(Default::default()).await.unwrap();
    let dead = client.channel.basic_get("errors".into(), Default::default()).await.unwrap().unwrap();
    assert!(dead.delivery.properties.headers().as_ref().unwrap().contains_key("x-finished-late"));
}

#[tokio::test]
async fn the_api_names_the_node_that_a_client_is_connected_to() {
    let cluster = Cluster::start(&[]);
    let (client, api) = (cluster[1].connect().await, cluster[2].api());
    api.declare("q", json!({}));
    let _consumer = consume(&client.channel, "q", false).await;
    let node = &cluster[1].api().get("control/status")["node"];

    assert_ne!(node, &cluster[0].api().get("control/status")["node"]);
    assert_eq!(&api.get("connections")[0]["node"], node);
    assert_eq!(&api.get("channels")[0]["node"], node);
    assert_eq!(&api.get("consumers")[0]["channel_details"]["node"], node);
}

#[tokio::test]
async fn a_transaction_whose_exchange_has_gone_can_still_roll_back() {
    let cluster = Cluster::start(&[]);
    let (client, api) = (cluster[1].connect().await, cluster[1].api());
    api.send("PUT", "exchanges/%2F/x", json!({"type": "fanout"})).json();
    let channel = client.connection.create_channel().await.unwrap();
    channel.tx_select().await.unwrap();
    channel.basic_publish("x".into(), "".into(), Default::default(), b"", Default::default()).await.unwrap();
    channel.basic_qos(1, Default::default()).await.unwrap();
    api.ask("DELETE", "exchanges/%2F/x").json();

    cluster.lead_from(2);
    channel.tx_rollback().await.unwrap();
    channel.tx_commit().await.unwrap();
}

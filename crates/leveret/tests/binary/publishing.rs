//! Confirms, returns and transactions.

use lapin::options::BasicPublishOptions;
use lapin::types::AMQPValue;

use crate::support::*;

#[tokio::test]
async fn a_full_queue_nacks_only_what_it_refuses() {
    let broker = Broker::start();
    let client = broker.connect().await;
    let overflow = AMQPValue::LongString("reject-publish".into());
    client.declare("small", &[("x-max-length", 2.into()), ("x-overflow", overflow)]).await;
    client.declare("large", &[]).await;

    let mut confirms = Vec::new();
    for (queue, body) in [("small", "1"), ("small", "2"), ("small", "3"), ("large", "4")] {
        confirms.push(client.send(queue, body, persistent()).await.unwrap());
    }
    for (confirm, is_taken) in confirms.into_iter().zip([true, true, false, true]) {
        assert_eq!(in_time(confirm).await.unwrap().is_ack(), is_taken);
    }
    assert_eq!(client.drain("small").await, ["1", "2"]);
}

#[tokio::test]
async fn an_unroutable_mandatory_message_comes_back_whole_before_its_confirm() {
    let broker = Broker::start();
    let client = broker.connect().await;
    let (body, properties) = (vec![7; 300_000], persistent().with_message_id("order-1".into()));
    let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
    let sent =
        client.channel.basic_publish("".into(), "nowhere".into(), mandatory, &body, properties.clone());

    let confirm = in_time(sent.await.unwrap()).await.unwrap();
    assert!(confirm.is_ack());
    let returned = confirm.take_message().unwrap();
    assert_eq!((returned.reply_code, returned.reply_text.as_str()), (312, "NO_ROUTE"));
    assert_eq!(returned.delivery.properties, properties);
    assert!(returned.delivery.data == body);
}

#[tokio::test]
async fn bodies_up_to_the_limit_are_kept_and_a_larger_one_closes_its_channel() {
    const LIMIT: usize = 16 << 20;
    let mut broker = Broker::start();
    let client = broker.connect().await;
    let bodies = [String::new(), "0123456789abcdef".repeat(LIMIT / 16)];
    client.declare("q", &[]).await;
    client.publish("q", persistent(), &bodies).await;

    let refusal = async { in_time(client.send("q", vec![0; LIMIT + 1], persistent()).await?).await };
    let refusal = refusal.await.unwrap_err().to_string();
    assert!(refusal.contains("is larger than configured max size 16777216"), "{refusal}");
    broker.kill();
    broker.start_again();
    assert!(broker.connect().await.drain("q").await == bodies);
}

#[tokio::test]
async fn only_a_committed_transaction_counts_and_it_outlives_sigkill() {
    let mut broker = Broker::start();
    let observer = broker.connect().await;
    for queue in ["requests", "debits", "credits"] {
        observer.declare(queue, &[]).await;
    }
    observer.publish("requests", persistent(), ["committed", "open"]).await;
    let Client { connection, .. } = broker.connect().await;
    let client = Client { channel: connection.create_channel().await.unwrap(), connection };
    client.channel.tx_select().await.unwrap();
    let book_next_request = async || {
        let request = in_time(client.channel.basic_get("requests".into(), Default::default())).await;
        let request = request.unwrap().unwrap();
        for queue in ["debits", "credits"] {
            client.send(queue, &request.data, persistent()).await.unwrap();
        }
        request.ack(Default::default()).await.unwrap();
    };

    client.send("debits", "rolled back", persistent()).await.unwrap();
    in_time(client.channel.tx_rollback()).await.unwrap();
    book_next_request().await;
    assert_eq!(client.count("debits").await, 0);
    in_time(client.channel.tx_commit()).await.unwrap();
    book_next_request().await;
    assert_eq!(client.count("debits").await, 1);

    broker.kill();
    broker.start_again();
    let client = broker.connect().await;
    assert_eq!(client.drain("requests").await, ["open"]);
    assert_eq!(client.drain("debits").await, ["committed"]);
    assert_eq!(client.drain("credits").await, ["committed"]);
}

//! Clients that fall silent. The moments at which this happens are tested in the engine's virtual time.

use leveret_amqp091::method::{BasicConsume, BasicGet};
use leveret_amqp091::{Method, frame};

use crate::support::*;

async fn with_a_job(broker: &Broker) -> Client {
    let client = broker.connect().await;
    client.declare("jobs", &[]).await;
    client.publish("jobs", persistent(), ["slow"]).await;
    client
}

async fn expect_the_job_again(client: &Client) {
    let job = in_time(client.channel.basic_get("jobs".into(), Default::default())).await.unwrap().unwrap();
    assert_eq!((&job.data[..], job.redelivered), (&b"slow"[..], true));
}

#[tokio::test]
async fn a_late_ack_closes_the_channel_in_rabbitmqs_words_and_requeues() {
    let broker = Broker::configured(&["consumer_timeout = 200"]);
    let client = with_a_job(&broker).await;
    let mut sluggard = Wire::open(&broker, 0);
    sluggard.send(BasicConsume { queue: b"jobs", ..Default::default() });

    let (ids, text) = sluggard.wait_for(|method| {
        let Method::ChannelClose(close) = method else { return None };
        Some(([close.reply_code, close.class_id, close.method_id], close.reply_text.to_vec()))
    });
    assert_eq!(ids, [406, 0, 0]);
    assert_eq!(
        String::from_utf8(text).unwrap(),
        "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: 200 ms. \
         This timeout value can be configured, see consumers doc guide to learn more"
    );
    broker.wait_for_log("delivery acknowledgement on channel 1 timed out");
    expect_the_job_again(&client).await;
}

#[tokio::test]
async fn a_silent_client_gets_heartbeats_and_then_loses_its_connection_and_its_message() {
    let broker = Broker::start();
    let client = with_a_job(&broker).await;
    let mut silent = Wire::open(&broker, 2);
    silent.send(BasicGet { queue: b"jobs", ..Default::default() });

    assert!(silent.rest().ends_with(frame::HEARTBEAT));
    broker.wait_for_log("missed heartbeats from the client, timeout: 2s");
    expect_the_job_again(&client).await;
}

#[test]
fn a_client_that_never_logs_in_is_dropped() {
    let broker = Broker::configured(&["handshake_timeout = 100"]);
    assert_eq!(Wire::connect(&broker).rest(), b"");
    broker.wait_for_log("the handshake timed out");
}

//! A bad frame ends its own connection, and no other.

use leveret_amqp091::method::{BasicGet, BasicPublish, QueueDeclare};
use leveret_amqp091::{Method, frame};
use leveret_model::{MAX_TABLE_DEPTH, TableBuf, Value};

use crate::support::*;

fn too_deeply_nested() -> Vec<u8> {
    let nest = |inner: TableBuf, _| TableBuf::default().with("inner", Value::Table(inner.as_table()));
    let table = (0..=MAX_TABLE_DEPTH).fold(TableBuf::default(), nest);
    written(QueueDeclare { arguments: table.as_table(), ..Default::default() }, 1)
}

fn half_a_message() -> Vec<u8> {
    let mut bytes = written(BasicPublish { routing_key: b"q", ..Default::default() }, 1);
    frame::write_content_header(&mut bytes, 1, &[0, 0], 8);
    frame::write_body(&mut bytes, 1, b"half", frame::MIN_FRAME_MAX);
    bytes
}

#[tokio::test]
async fn each_is_answered_with_its_code_while_a_bystander_carries_on() {
    let cases = [
        ("a wrong end marker", b"\x08\0\0\0\0\0\0\x00".to_vec(), 501),
        ("a frame of 4 GiB", b"\x01\0\x01\xff\xff\xff\xff".to_vec(), 501),
        ("an unknown type of frame", b"\x09\0\0\0\0\0\0\xce".to_vec(), 501),
        ("a method without its fields", b"\x01\0\x01\0\0\0\x04\0\x32\0\x0a\xce".to_vec(), 501),
        ("tables nested too deeply", too_deeply_nested(), 501),
        ("a channel that is not open", written(BasicGet::default(), 2), 504),
        ("a body without a publish", b"\x03\0\x01\0\0\0\x01x\xce".to_vec(), 505),
        ("a method amid a body", [half_a_message(), written(BasicGet::default(), 1)].concat(), 505),
    ];
    let broker = Broker::start();
    let bystander = broker.connect().await;
    bystander.declare("q", &[]).await;
    for (fault, bytes, expected) in cases {
        let mut culprit = Wire::open(&broker, 0);
        culprit.write(&bytes);
        let code = culprit.wait_for(|method| match method {
            Method::ConnectionClose(close) => Some(close.reply_code),
            _ => None,
        });
        assert_eq!(code, expected, "{fault}");
        bystander.publish("q", persistent(), [fault]).await;
        assert_eq!(bystander.drain("q").await, [fault]);
    }
}

#[tokio::test]
async fn a_message_that_stops_halfway_holds_up_nobody_and_never_arrives() {
    let broker = Broker::start();
    let bystander = broker.connect().await;
    bystander.declare("q", &[]).await;
    let mut stalled = Wire::open(&broker, 0);
    stalled.write(&half_a_message());
    bystander.publish("q", persistent(), ["meanwhile"]).await;
    drop(stalled);
    bystander.publish("q", persistent(), ["afterwards"]).await;
    assert_eq!(bystander.drain("q").await, ["meanwhile", "afterwards"]);
}

#[test]
fn another_protocol_is_told_which_one_is_spoken() {
    let broker = Broker::start();
    let mut browser = Wire::connect(&broker);
    browser.write(b"GET / HT");
    assert_eq!(browser.rest(), frame::PROTOCOL_HEADER);
}

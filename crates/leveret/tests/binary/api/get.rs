//! Taking messages out of a queue.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Broker, persistent, wait_until};

#[test]
fn a_message_that_is_dead_lettered_to_its_own_queue_is_rejected_once() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("loop", json!({"x-dead-letter-exchange": ""}));
    api.publish("loop", "one");
    let taken =
        api.send("POST", "queues/%2F/loop/get", json!({"count": 5, "ackmode": "reject_requeue_false"}));
    assert_eq!(taken.json().as_array().unwrap().len(), 1);
    api.wait_for_messages("loop", 1);
}

#[tokio::test]
async fn no_more_is_taken_once_the_client_has_hung_up() {
    const COUNT: u64 = 20_000;
    let broker = Broker::start();
    let api = broker.api();
    api.declare("work", json!({}));
    let bodies: Vec<_> = (0..COUNT).map(|number| number.to_string()).collect();
    broker.connect().await.publish("work", persistent(), &bodies).await;
    let ready = || api.get("queues/%2F/work")["messages_ready"].as_u64().unwrap();

    let body = json!({"count": COUNT, "ackmode": "ack_requeue_false"}).to_string();
    let (login, length) = (BASE64_STANDARD.encode("guest:guest"), body.len());
    let mut socket = TcpStream::connect(broker.address("HTTP")).unwrap();
    let head =
        format!("POST /api/queues/%2F/work/get HTTP/1.1\r\nhost: localhost\r\nauthorization: Basic {login}");
    write!(socket, "{head}\r\ncontent-length: {length}\r\n\r\n{body}").unwrap();
    wait_until("the first message is taken", || ready() < COUNT);
    socket.shutdown(Shutdown::Both).unwrap();
    wait_until("no more are taken", || ready() == ready());
    assert!(ready() > 0);
}

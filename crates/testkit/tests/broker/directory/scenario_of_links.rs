//! What links and RabbitMQ's further exchange types have added to the scenario: a forwarded id, and a history.

use leveret_amqp091::method::ExchangeDeclare;
use leveret_model::{LinkRequest, Operation, PublishOutcome, SessionRequest};

use super::scenario::{VHOSTS, connect};
use crate::forwarding::{claimed_as, forward, id};
use crate::harness::*;

pub fn tell_in(node: &Node, vhost: &str) {
    let (client, end) = (connect(node, vhost), claimed_as(node, (vhost, "secret"), vhost));
    client.declare("forwarded");
    [1, 2].into_iter().for_each(|number| _ = forward(&end, "forwarded", number));
    end.send(0, Operation::Session(SessionRequest::Link(LinkRequest::Forget(vec![id(1)]).into())));
    client.call(ExchangeDeclare {
        exchange: b"news",
        kind: b"x-recent-history",
        durable: true,
        ..Default::default()
    });
    client.bind("forwarded", "news", "");
    end.send(0, Operation::Publish(stored_publish("news", "", "latest").publish()));
    client.delete("forwarded");
}

/// It deletes its queue, so that the rest of the scenario finds only its own.
pub fn expect(node: &Node) {
    for vhost in VHOSTS {
        let (client, end) = (connect(node, vhost), claimed_as(node, (vhost, "secret"), vhost));
        client.declare("forwarded");
        client.bind("forwarded", "news", "");
        assert_eq!(forward(&end, "forwarded", 1), Some(PublishOutcome::Routed));
        assert!(matches!(forward(&end, "forwarded", 2), Some(PublishOutcome::Duplicate { .. })));
        assert_eq!(client.drain("forwarded"), ["latest", "1"]);
        client.delete("forwarded");
    }
}

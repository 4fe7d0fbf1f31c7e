//! One consuming connection, with a subscription to each of its queues.

use anyhow::{Result, ensure};

use super::frames::Frame;
use super::{Connection, destination};
use crate::checker::{Deliveries, Unacked};
use crate::client::Transport;
use crate::plan::{Acks, Plan};
use crate::protocols::{Subscriber, parse_number};
use crate::session::Session;

pub struct StompSubscriber {
    connection: Connection,
    unacked: Unacked,
    /// What the last message's `ack` header said.
    last_ack_id: Vec<u8>,
}

impl StompSubscriber {
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, subscriptions) = (Connection::open(session)?, plan.subscriptions_of(index));
        let (mode, acks) = match plan.acks {
            Acks::Automatic => ("auto", plan.acks),
            // An ack covers the earlier messages of its subscription, but RabbitMQ's covers those of the others too.
            Acks::Every(2..) if subscriptions.len() == 1 => ("client", plan.acks),
            Acks::Every(_) => ("client-individual", Acks::Every(1)),
        };
        let unacked = Unacked::new(acks, u64::from(plan.prefetch) * subscriptions.len() as u64);
        for (number, queue) in subscriptions {
            let (id, destination, prefetch) =
                (number.to_string(), destination(session, queue), plan.prefetch.to_string());
            let mut headers = vec![("id", &id[..]), ("destination", &destination), ("ack", mode)];
            headers.extend((acks != Acks::Automatic).then_some(("prefetch-count", &prefetch[..])));
            connection.request("SUBSCRIBE", &headers);
            if !has_backlog {
                connection.await_receipt()?;
            }
        }
        Ok(Self { connection, unacked, last_ack_id: Vec::new() })
    }
}

impl Subscriber for StompSubscriber {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()> {
        while let Some(frame) = self.connection.next_event()? {
            let Frame::Message { subscription, ack, body } = frame else {
                ensure!(matches!(frame, Frame::Receipt(_)), frame.unexpected());
                continue;
            };
            deliveries.accept(parse_number(subscription, 10).unwrap_or(u64::MAX) as usize, body)?;
            ack.clone_into(&mut self.last_ack_id);
            if self.unacked.add() {
                self.ack_rest();
            }
        }
        Ok(self.unacked.check_prefetch()?)
    }

    #[inline]
    fn ack_rest(&mut self) {
        if self.unacked.take() > 0 {
            for part in [b"ACK\nid:", &self.last_ack_id[..], b"\n\n\0"] {
                self.connection.transport.out.extend_from_slice(part);
            }
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

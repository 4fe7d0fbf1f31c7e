//! The connection that reads the receipts of a run.

use anyhow::{Result, ensure};
use leveret_amqp091::method::BasicAck;

use crate::checker::Fault;
use crate::plan::{Acks, Plan};
use crate::protocols::amqp091::{Connection, Delivery, Event};
use crate::session::Session;

const ACKED: &str = r#""outcome":"acked""#;

pub struct Receipts {
    pub connection: Connection,
    pub received: u64,
}

impl Receipts {
    pub fn connect(session: &Session, plan: &Plan) -> Result<Self> {
        let mut connection = Connection::open(session)?;
        connection.set_prefetch(plan.prefetch)?;
        connection.consume_and_wait(&session.receipt_queue(), 0, Acks::Every(1))?;
        connection.transport.stop_blocking()?;
        Ok(Self { connection, received: 0 })
    }

    /// Acks all that has come. `delivered` messages can have no more receipts than that.
    pub fn read(&mut self, delivered: u64) -> Result<()> {
        self.connection.transport.fill()?;
        let mut last_tag = None;
        while let Some(event) = self.connection.next_event()? {
            let Event::Message(Delivery { tag, .. }, body) = event else { return Err(event.unexpected()) };
            let body = String::from_utf8_lossy(body);
            ensure!(body.contains(ACKED), Fault(format!("a receipt reports no ack: {body}")));
            (self.received, last_tag) = (self.received + 1, Some(tag));
        }
        ensure!(self.received <= delivered, Fault("more receipts arrived than messages".into()));
        if let Some(delivery_tag) = last_tag {
            self.connection.send(&BasicAck { delivery_tag, multiple: true });
        }
        self.connection.transport.flush()
    }
}

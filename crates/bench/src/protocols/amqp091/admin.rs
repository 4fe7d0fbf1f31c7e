//! A run's queues, with its exchange and its queue of receipts.

use anyhow::Result;
use leveret_amqp091::method::{ExchangeDeclare, ExchangeDelete, QueueBind, QueuePurge};
use leveret_model::Table;

use super::Connection;
use crate::plan::{Plan, Routing};
use crate::protocols::Admin;
use crate::routes::Topics;
use crate::session::Session;

impl Admin for Connection {
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()> {
        let name = session.queue(queue);
        // A stream cannot be purged.
        if plan.has_streams() {
            self.delete_queue(&name)?;
        }
        if self.declare_queue(&name, plan.queue_arguments.table().as_table())? > 0 && !plan.has_streams() {
            self.purge(&name)?;
        }
        Ok(())
    }

    fn remove(&mut self, session: &Session, _: &Plan, queue: usize) -> Result<u64> {
        self.delete_queue(&session.queue(queue))
    }

    fn length(&mut self, session: &Session, queue: usize) -> Result<Option<u64>> {
        self.queue_length(&session.queue(queue)).map(Some)
    }

    fn create_routes(&mut self, session: &Session, plan: &Plan) -> Result<()> {
        if plan.receipts {
            self.declare_queue(&session.receipt_queue(), Table::default())?;
            self.purge(&session.receipt_queue())?;
        }
        let (kind, bindings, pattern): (_, _, fn(usize) -> String) = match plan.routing {
            Routing::Direct | Routing::Priority => return Ok(()),
            Routing::Fanout => ("fanout", plan.queues, |_| String::new()),
            Routing::Topic => ("topic", Topics::new(plan).bindings, Topics::pattern),
        };
        let exchange = session.exchange().as_bytes();
        self.call(&ExchangeDeclare { exchange, kind: kind.as_bytes(), durable: true, ..Default::default() })?;
        (0..bindings).try_for_each(|binding| {
            session.advance("binding queues", binding as u64)?;
            self.call(&QueueBind {
                queue: session.queue(binding % plan.queues).as_bytes(),
                exchange,
                routing_key: pattern(binding).as_bytes(),
                ..Default::default()
            })
        })
    }

    fn remove_routes(&mut self, session: &Session, plan: &Plan) -> Result<()> {
        if matches!(plan.routing, Routing::Fanout | Routing::Topic) {
            self.call(&ExchangeDelete { exchange: session.exchange().as_bytes(), ..Default::default() })?;
        }
        if plan.receipts {
            self.delete_queue(&session.receipt_queue())?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.close()
    }
}

impl Connection {
    fn purge(&mut self, name: &str) -> Result<()> {
        self.call(&QueuePurge { queue: name.as_bytes(), ..Default::default() })
    }
}

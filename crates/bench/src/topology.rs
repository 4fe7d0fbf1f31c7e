//! Declares a run's queues and exchange, and deletes them however the run ends.

use anyhow::{Context, Result};
use leveret_amqp091::method::{ExchangeDeclare, ExchangeDelete, QueueBind, QueuePurge};
use leveret_model::Table;

use crate::address::Protocol;
use crate::checker::Fault;
use crate::client::Connection;
use crate::plan::{Plan, Routing};
use crate::routes::Topics;
use crate::session::Session;

/// What a run that succeeds leaves behind.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Empty queues: a message in one is a fault. Streams keep theirs.
    Drained,
    /// Messages that nobody wants.
    Unread,
    /// Messages for a later run.
    Kept,
}

pub struct Topology<'a> {
    session: &'a Session,
    plan: &'a Plan,
    /// How many queues are ours to delete.
    queues: usize,
    has_exchange: bool,
}

impl<'a> Topology<'a> {
    /// Runs `work` with nothing declared yet, and cleans up after it.
    pub fn scope<T>(
        session: &'a Session,
        plan: &'a Plan,
        ending: Ending,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut topology = Self { session, plan, queues: 0, has_exchange: false };
        let outcome = work(&mut topology);
        if topology.queues == 0 || outcome.is_ok() && (session.keep || ending == Ending::Kept) {
            return outcome;
        }
        let deleted =
            topology.delete().with_context(|| format!("cannot delete the queues {}.*", session.exchange()));
        match (outcome, deleted) {
            (Ok(_), Ok(left @ 1..)) if ending == Ending::Drained && !plan.has_streams() => {
                Err(Fault(format!("{left} messages were still queued after all were consumed")).into())
            }
            (outcome, Ok(_)) => outcome,
            (Ok(_), Err(error)) => Err(error),
            (Err(first), Err(second)) => {
                eprintln!("{second:#}");
                Err(first)
            }
        }
    }

    /// Declares all that the plan needs.
    pub fn declare(&mut self) -> Result<()> {
        let mut connection = Connection::open(self.session)?;
        while self.queues < self.plan.queues {
            self.declare_next_queue(&mut connection)?;
        }
        if self.plan.receipts {
            let queue = self.session.receipt_queue();
            connection.declare_queue(&queue, Table::default())?;
            connection.call(&QueuePurge { queue: queue.as_bytes(), ..Default::default() })?;
        }
        match self.plan.routing {
            Routing::Direct | Routing::Priority => {}
            Routing::Fanout => self.bind(&mut connection, "fanout", self.plan.queues, |_| String::new())?,
            Routing::Topic => {
                self.bind(&mut connection, "topic", Topics::new(self.plan).bindings, Topics::pattern)?
            }
        }
        connection.close()
    }

    pub fn declare_next_queue(&mut self, connection: &mut Connection) -> Result<()> {
        self.session.advance("declaring queues", self.queues as u64)?;
        let name = self.session.queue(self.queues);
        // A stream cannot be purged.
        if self.plan.has_streams() {
            delete_queue(connection, &name)?;
        }
        let length = match self.plan.protocol {
            Protocol::Amqp091 => {
                connection.declare_queue(&name, self.plan.queue_arguments.table().as_table())?
            }
            Protocol::Stream => connection.create_stream(&name, &self.plan.queue_arguments).map(|()| 0)?,
        };
        self.queues += 1;
        // An earlier run with the same id left these.
        if length > 0 && !self.plan.has_streams() {
            connection.call(&QueuePurge { queue: name.as_bytes(), ..Default::default() })?;
        }
        Ok(())
    }

    /// Takes over the queues of an earlier run.
    pub fn adopt(&mut self) {
        self.queues = self.plan.queues;
    }

    fn bind(
        &mut self,
        connection: &mut Connection,
        kind: &str,
        bindings: usize,
        pattern: impl Fn(usize) -> String,
    ) -> Result<()> {
        let exchange = self.session.exchange().as_bytes();
        connection.call(&ExchangeDeclare {
            exchange,
            kind: kind.as_bytes(),
            durable: true,
            ..Default::default()
        })?;
        self.has_exchange = true;
        (0..bindings).try_for_each(|binding| {
            self.session.advance("binding queues", binding as u64)?;
            connection.call(&QueueBind {
                queue: self.session.queue(binding % self.plan.queues).as_bytes(),
                exchange,
                routing_key: pattern(binding).as_bytes(),
                ..Default::default()
            })
        })
    }

    /// Returns how many messages went with the queues.
    fn delete(&self) -> Result<u64> {
        let (mut connection, mut left) = (Connection::open(self.session)?, 0);
        if self.has_exchange {
            connection.call(&ExchangeDelete {
                exchange: self.session.exchange().as_bytes(),
                ..Default::default()
            })?;
        }
        for index in 0..self.queues {
            self.session.show("deleting queues", index as u64);
            left += delete_queue(&mut connection, &self.session.queue(index))?;
        }
        if self.plan.receipts {
            connection.delete_queue(&self.session.receipt_queue())?;
        }
        connection.close().map(|()| left)
    }
}

/// Returns how many messages went with it, if the protocol tells.
fn delete_queue(connection: &mut Connection, name: &str) -> Result<u64> {
    match connection.protocol {
        Protocol::Amqp091 => connection.delete_queue(name),
        Protocol::Stream => connection.delete_stream(name).map(|()| 0),
    }
}

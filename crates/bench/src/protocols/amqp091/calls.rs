//! The requests of AMQP 0-9-1 that more than one workload makes.

use anyhow::{Context, Result};
use leveret_amqp091::Method;
use leveret_amqp091::method::{BasicConsume, BasicQos, ConfirmSelect, QueueDeclare, QueueDelete};
use leveret_model::{STREAM_OFFSET, Table, TableBuf, Value};

use super::Connection;
use crate::plan::Acks;
use crate::protocols::stream::Start;

impl Connection {
    /// Declares a durable queue. Returns how many messages it holds.
    pub fn declare_queue(&mut self, name: &str, arguments: Table<'_>) -> Result<u64> {
        self.declare(&QueueDeclare { queue: name.as_bytes(), durable: true, arguments, ..Default::default() })
            .with_context(|| format!("cannot declare the queue {name}"))
    }

    pub fn queue_length(&mut self, name: &str) -> Result<u64> {
        self.declare(&QueueDeclare { queue: name.as_bytes(), passive: true, ..Default::default() })
    }

    fn declare(&mut self, declare: &QueueDeclare<'_>) -> Result<u64> {
        self.send(declare);
        self.expect(|method| match method {
            Method::QueueDeclareOk(reply) => Some(reply.message_count.into()),
            _ => None,
        })
    }

    /// It need not exist. Returns how many messages it held.
    pub fn delete_queue(&mut self, name: &str) -> Result<u64> {
        self.send(&QueueDelete { queue: name.as_bytes(), ..Default::default() });
        self.expect(|method| match method {
            Method::QueueDeleteOk(reply) => Some(reply.message_count.into()),
            _ => None,
        })
    }

    pub fn select_confirms(&mut self) -> Result<()> {
        self.call(&ConfirmSelect::default())
    }

    pub fn set_prefetch(&mut self, prefetch_count: u16) -> Result<()> {
        self.call(&BasicQos { prefetch_count, ..Default::default() })
    }

    /// Does not wait for the `consume-ok`, since the deliveries of an earlier subscription may precede it.
    pub fn consume(&mut self, queue: &str, subscription: usize, acks: Acks) {
        self.consume_with(queue, subscription, acks, Table::default());
    }

    /// As `consume`.
    pub fn consume_stream(&mut self, stream: &str, subscription: usize, acks: Acks, start: Start) {
        let place = match start {
            Start::First => Value::text("first"),
            Start::Offset(offset) => Value::Integer(offset.cast_signed()),
            Start::TimeMs(time) => Value::Timestamp((time / 1000).cast_unsigned()),
        };
        self.consume_with(stream, subscription, acks, TableBuf::of([(STREAM_OFFSET, place)]).as_table());
    }

    fn consume_with(&mut self, queue: &str, subscription: usize, acks: Acks, arguments: Table<'_>) {
        self.send(&BasicConsume {
            queue: queue.as_bytes(),
            consumer_tag: subscription.to_string().as_bytes(),
            no_ack: acks == Acks::Automatic,
            arguments,
            ..Default::default()
        });
    }

    pub fn await_consumer(&mut self) -> Result<()> {
        self.expect(|method| matches!(method, Method::BasicConsumeOk(_)).then_some(()))
    }

    pub fn consume_and_wait(&mut self, queue: &str, subscription: usize, acks: Acks) -> Result<()> {
        self.consume(queue, subscription, acks);
        self.await_consumer()
    }
}

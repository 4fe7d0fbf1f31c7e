//! What connections and queues cost while nothing happens.

use std::time::Instant;

use anyhow::Result;
use leveret_amqp091::Method;
use leveret_amqp091::method::BasicAck;

use crate::checker::Checker;
use crate::message::{Messages, Stamp};
use crate::plan::{Acks, Plan};
use crate::process::{Counters, Process, increase};
use crate::protocols::amqp091::{Connection, Event};
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

/// The part of its growth by which the broker's memory may still change during a rest that counts as the last.
const SETTLED_CHANGE: f64 = 0.02;

/// Calls `create` with each of `steps`, which makes `count` things in all. Then it rests until the broker's memory has
/// settled, or the patience is over. Reports the rate, the memory for each and the idle CPU.
pub fn cost_of<T>(
    session: &Session,
    noun: &str,
    count: usize,
    mut steps: impl Iterator<Item = T>,
    create: impl FnMut(T) -> Result<()>,
) -> Result<Report> {
    let memory = || session.broker.and_then(Process::resident_kib);
    let cpu = || session.broker.and_then(Process::cpu_seconds);
    let (memory_before, first) = (memory(), Counters::now(session.broker, 0));
    steps.try_for_each(create)?;
    let report = Counters::now(session.broker, count as u64).report_since(&first, noun);
    session.idle(session.warmup)?;
    let (kib_each, began) = (|| increase(memory_before, memory(), count as f64), Instant::now());
    loop {
        let (kib_before, cpu_before) = (kib_each(), cpu());
        session.idle(session.time)?;
        let kib = kib_each();
        let is_settled = kib
            .zip(kib_before)
            .is_none_or(|(now, before)| (now - before).abs() <= SETTLED_CHANGE * now.abs());
        if is_settled || began.elapsed() >= session.stall_timeout {
            let cores = increase(cpu_before, cpu(), session.time.as_secs_f64());
            let report = report.with("kib_each", "KiB of the broker's memory for each", kib);
            return Ok(report.with("idle_cores", "cores used at rest", cores));
        }
    }
}

/// Holds connections that each have a consumer on one queue, then proves that all still work.
pub fn idle_connections(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Unread, |topology| {
        topology.declare()?;
        let (queue, count, mut connections) = (session.queue(0), plan.consumers as u64, Vec::new());
        let report = cost_of(session, "connections", plan.consumers, 0..plan.consumers, |index| {
            session.advance("connecting", index as u64)?;
            let mut connection = Connection::open(session)?;
            // With room for one message and no acks, each consumer must get exactly one.
            connection.set_prefetch(1)?;
            connection.consume_and_wait(&queue, index, Acks::Every(1))?;
            connections.push(connection);
            Ok(())
        })?;
        let (messages, mut checker) = (Messages::new(session, plan)?, Checker::new(plan)?);
        let mut producer = Connection::open(session)?;
        for number in 0..count {
            producer.publish(&messages, Stamp { producer: 0, number });
            producer.transport.flush()?;
        }
        producer.close()?;
        checker.tallies[0].sent = count;
        for connection in &mut connections {
            connection.wait(|event| match event {
                Event::Message(delivery, body) => Ok(checker.check(delivery.subscription, body)?),
                Event::Method(_) => Err(event.unexpected()),
            })?;
        }
        // The acks keep each closing connection from handing its message on to the next.
        for mut connection in connections {
            connection.send(&BasicAck { delivery_tag: 1, multiple: false });
            connection.transport.flush()?;
        }
        Ok(report.with_verified(count))
    })
}

/// Declares durable queues one by one, each with a confirmed message.
pub fn queues(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Unread, |topology| {
        let (messages, mut connection) = (Messages::new(session, plan)?, Connection::open(session)?);
        connection.select_confirms()?;
        let report = cost_of(session, "queues", plan.queues, 0..plan.queues, |index| {
            topology.declare_next_queue(&mut connection)?;
            connection.publish(&messages, Stamp { producer: 0, number: index as u64 });
            connection.expect(|method| matches!(method, Method::BasicAck(_)).then_some(()))
        })?;
        connection.close().map(|()| report)
    })
}

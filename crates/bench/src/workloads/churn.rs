//! Connects, declares a queue that exists, publishes one message and closes, as a web request might.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::flow::{self, Source};
use crate::message::{Messages, Stamp};
use crate::plan::Plan;
use crate::process::Counters;
use crate::protocols::amqp091::Connection;
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

pub fn run(session: &Session, plan: &Plan) -> Result<Report> {
    // The threads draw their numbers from one series, as if they were one producer.
    let series = Plan { producers: 1, ..plan.clone() };
    let (messages, next) = (Messages::new(session, &series)?, AtomicU64::new(0));
    let (queue, arguments) = (session.queue(0), plan.queue_arguments.table());
    let cycle = |start: Instant| -> Result<()> {
        while start.elapsed() < session.time {
            let mut connection = Connection::open(session)?;
            connection.declare_queue(&queue, arguments.as_table())?;
            let number = next.fetch_add(1, Relaxed);
            connection.publish(&messages, Stamp { producer: 0, number });
            connection.close()?;
            session.advance("measuring", next.load(Relaxed))?;
        }
        Ok(())
    };
    Topology::scope(session, plan, Ending::Drained, |topology| {
        topology.declare()?;
        let first = Counters::now(session.broker, 0);
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, || cycle(first.at));
            let threads: Result<Vec<_>, _> = (0..plan.producers).map(spawn).collect();
            let threads = threads.context("cannot start a thread for each producer")?;
            threads.into_iter().try_for_each(|thread| thread.join().expect("a producer panicked"))
        })?;
        let count = next.load(Relaxed);
        let report = Counters::now(session.broker, count).report_since(&first, "connections");
        // AMQP promises no order between connections, so each message is checked as a key of its own.
        let keys = Some(u32::try_from(count.max(1))?);
        let unordered = Plan { count: Some(count), keys, ..series.clone() };
        flow::run(session, &unordered, Source::Backlog)?;
        Ok(report.with_verified(count))
    })
}

//! The three ways to wait for confirms that RabbitMQ's tutorial compares.

use std::time::Duration;

use anyhow::Result;

use crate::flow::{self, Source};
use crate::plan::{Confirms, Plan};
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

const MOST_TRIES: usize = 5;

/// The median time of each style, with no consumer until the clock has stopped.
pub fn run(session: &Session, plan: &Plan) -> Result<Report> {
    let count = plan.count.unwrap_or(0);
    Topology::scope(session, plan, Ending::Drained, |topology| {
        topology.declare()?;
        let (mut report, mut verified) = (Report::default(), 0);
        for (key, label, confirms) in [
            ("one_by_one_ms", "ms, waiting for each confirm", Confirms::Window(1)),
            ("batches_ms", "ms, waiting after each batch of 100", Confirms::Batch(100)),
            ("async_ms", "ms, handling confirms as they come", Confirms::Window(count)),
        ] {
            let (publishing, mut times) = (Plan { confirms, consumers: 0, ..plan.clone() }, Vec::new());
            while times.len() < MOST_TRIES && times.iter().sum::<Duration>() < session.time {
                times.push(flow::run(session, &publishing, Source::Producers)?.time);
                flow::run(session, plan, Source::Backlog)?;
                verified += count * plan.producers as u64;
            }
            times.sort();
            report = report.with(key, label, times[times.len() / 2].as_secs_f64() * 1e3);
        }
        Ok(report.with_verified(verified))
    })
}

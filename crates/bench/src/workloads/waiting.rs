//! Waits for a broker that is starting, so that a script can time the start.

use std::thread;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};

use super::seek::Seeker;
use crate::checker::Fault;
use crate::plan::Plan;
use crate::protocols::stream::Start;
use crate::report::Report;
use crate::session::Session;

pub fn for_login(session: &Session, plan: &Plan) -> Result<Report> {
    retry(session, || plan.protocol.driver().admin(session)?.finish())
}

pub fn for_fill(session: &Session, plan: &Plan) -> Result<Report> {
    let wanted = plan.count.unwrap_or(0) * plan.producers as u64;
    if plan.has_streams() {
        return retry(session, || read_last_messages(session, plan));
    }
    retry(session, || {
        let mut admin = plan.protocol.driver().admin(session)?;
        let lengths = (0..plan.queues).map(|queue| Ok(admin.length(session, queue)?.unwrap_or(0)));
        let found = lengths.sum::<Result<u64>>()?;
        admin.finish()?;
        ensure!(found >= wanted, Fault(format!("lost: the queues hold {found} messages out of {wanted}")));
        Ok(())
    })
}

/// RabbitMQ reports a stream's length seconds late, so this reads the last offset that each stream is sure to have.
fn read_last_messages(session: &Session, plan: &Plan) -> Result<()> {
    let each = plan.count.unwrap_or(0) / plan.queues as u64 * plan.producers as u64;
    let mut seeker = Seeker::connect(session, plan)?;
    if let Some(last) = each.checked_sub(1) {
        (0..plan.queues)
            .try_for_each(|index| seeker.seek(&session.queue(index), Start::Offset(last)).map(drop))?;
    }
    seeker.close()
}

fn retry(session: &Session, attempt: impl Fn() -> Result<()>) -> Result<Report> {
    let start = Instant::now();
    while let Err(error) = attempt() {
        if start.elapsed() >= session.stall_timeout {
            return Err(error);
        }
        session.advance("waiting", 0)?;
        // Polling at this pace makes the measured time at most 1% too long.
        thread::sleep(start.elapsed() / 100);
    }
    Ok(Report::default().with("waited_ms", "ms of waiting", start.elapsed().as_secs_f64() * 1e3).with(
        "at",
        "seconds since 1970, when the wait ended",
        UNIX_EPOCH.elapsed()?.as_secs_f64(),
    ))
}

//! Runs a plan whose queues exist, and decides which part of the run is measured.

mod engine;
mod producer;
mod receipts;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::engine::{Engine, Totals};
pub use self::producer::Producer;
use crate::latency::Schedule;
use crate::plan::Plan;
use crate::process::Counters;
use crate::report::Report;
use crate::session::Session;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Producers,
    /// The plan's messages are in the queues already.
    Backlog,
}

pub struct Measurement {
    pub report: Report,
    pub time: Duration,
}

/// Ends when all that was sent is confirmed and delivered. A message counts once it is both, and has
/// its receipt if it asked for one.
pub fn run(session: &Session, plan: &Plan, source: Source) -> Result<Measurement> {
    // A run of a set number of messages is measured whole.
    let warmup = if plan.count.is_some() { Duration::ZERO } else { session.warmup };
    // A paced run sends all that falls due in its time, however late: to stop on time would hide a stall.
    let count = plan.count.or(plan.rate.map(|rate| Schedule { rate }.count_due_by(warmup + session.time)));
    let mut limit = count.unwrap_or(u64::MAX);
    let mut engine = Engine::connect(session, plan, source, warmup)?;
    let mark = |done| Counters::now(session.broker, done);
    let outset = mark(0);
    let (mut first, mut last) = (warmup.is_zero().then_some(outset), None);
    engine.start = outset.at;
    let mut last_change = (engine.totals(), engine.start);
    loop {
        let (now, totals @ Totals { sent, confirmed, delivered, receipted }) =
            (Instant::now(), engine.totals());
        let done = confirmed.min(delivered).min(receipted);
        let in_flight = sent - done;
        if in_flight == 0 && engine.has_sent(limit) {
            let (first, last) = (first.unwrap_or(outset), last.unwrap_or_else(|| mark(done)));
            let noun = if plan.copies() > 1 { "deliveries" } else { "messages" };
            let report = engine.finish(last.report_since(&first, noun))?;
            return Ok(Measurement { report, time: last.elapsed_since(&first) });
        }
        // A slow broker finishes messages in bursts, so both intervals stretch to outlast what is in flight.
        let is_over =
            |first: Counters| now - first.at >= session.time && done - first.messages >= 3 * in_flight;
        match first {
            None if now - engine.start >= warmup && done >= in_flight => first = Some(mark(done)),
            Some(first) if count.is_none() && last.is_none() && is_over(first) => {
                (last, limit) = (Some(mark(done)), 0);
            }
            _ => {}
        }
        if totals != last_change.0 || (in_flight == 0 && !engine.is_writing()) {
            last_change = (totals, now);
        } else if now - last_change.1 > session.stall_timeout {
            return Err(engine.explain_stall(session.stall_timeout));
        }
        let phase = match (first, last) {
            (None, _) => "warming up",
            (_, Some(_)) => "finishing",
            _ if source == Source::Backlog => "draining",
            _ if plan.consumers == 0 => "filling",
            _ => "measuring",
        };
        session.advance(phase, done)?;
        engine.step(limit)?;
    }
}

/// Reads the plan's stream from its first offset, again and again until the time is up. Connecting is not timed.
pub fn replay(session: &Session, plan: &Plan) -> Result<Report> {
    let (mut first, mut done) = (Counters::now(session.broker, 0), 0);
    let mut last = first;
    while last.elapsed_since(&first) < session.time {
        let mut engine = Engine::connect(session, plan, Source::Backlog, Duration::ZERO)?;
        first.at += last.at.elapsed();
        let (mut totals, mut last_change) = (engine.totals(), Instant::now());
        // It stops only on a delivery, so that a stream which ends too soon shows as a stall.
        while totals.delivered < totals.sent
            && (totals.delivered == 0 || last_change - first.at < session.time)
        {
            session.advance("replaying", done + totals.delivered)?;
            engine.step(0)?;
            if std::mem::replace(&mut totals, engine.totals()) != totals {
                last_change = Instant::now();
            } else if last_change.elapsed() > session.stall_timeout {
                return Err(engine.explain_stall(session.stall_timeout));
            }
        }
        done += totals.delivered;
        last = Counters::now(session.broker, done);
        if totals.delivered < totals.sent {
            engine.abandon()?
        } else {
            drop(engine.finish(Report::default())?)
        }
    }
    Ok(last.report_since(&first, "deliveries").with_verified(done))
}

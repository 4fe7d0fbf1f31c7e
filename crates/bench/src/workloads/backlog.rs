//! Queues that grow long, because nobody reads them for a while.

use anyhow::Result;

use crate::flow::{self, Source};
use crate::plan::{Acks, Plan};
use crate::protocols::amqp091::Connection;
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

pub fn publish_only(session: &Session, plan: &Plan) -> Result<Report> {
    Ok(flow::run(session, &Plan { consumers: 0, ..plan.clone() }, Source::Producers)?.report)
}

pub fn fill_and_drain(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Drained, |topology| {
        topology.declare()?;
        let report = Report::default().with_phase("fill", publish_only(session, plan)?);
        Ok(report.with_phase("drain", flow::run(session, plan, Source::Backlog)?.report))
    })
}

pub fn fill(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Kept, |topology| {
        topology.declare()?;
        publish_only(session, plan)
    })
}

pub fn drain(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Drained, |topology| {
        // Fails if there was no fill, where the protocol can tell.
        let mut admin = plan.protocol.driver().admin(session)?;
        admin.length(session, 0)?;
        admin.finish()?;
        topology.adopt();
        Ok(flow::run(session, plan, Source::Backlog)?.report)
    })
}

/// The consumer has no prefetch limit, so only the broker's own care keeps it from buffering everything.
pub fn stuck_consumer(session: &Session, plan: &Plan) -> Result<Report> {
    Topology::scope(session, plan, Ending::Unread, |topology| {
        topology.declare()?;
        let mut stuck = Connection::open(session)?;
        for queue in 0..plan.queues {
            stuck.consume_and_wait(&session.queue(queue), queue, Acks::Every(1))?;
        }
        publish_only(session, plan)
    })
}

//! A long stream, which is read again from its start.

use anyhow::Result;

use super::backlog::publish_only;
use crate::flow;
use crate::plan::Plan;
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

/// Runs `work` on a stream with the plan's messages. It fills one first, unless an earlier `fill` has left it.
pub fn with_filled_stream(
    session: &Session,
    plan: &Plan,
    work: impl FnOnce() -> Result<Report>,
) -> Result<Report> {
    if plan.is_filled {
        return work();
    }
    Topology::scope(session, plan, Ending::Unread, |topology| {
        topology.declare()?;
        let fill = publish_only(session, plan)?.only("rate");
        Ok(work()?.with_phase("fill", fill))
    })
}

pub fn run(session: &Session, plan: &Plan) -> Result<Report> {
    with_filled_stream(session, plan, || flow::replay(session, plan))
}

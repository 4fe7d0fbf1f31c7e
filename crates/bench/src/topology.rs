//! Declares a run's queues and exchange, and deletes them however the run ends.

use anyhow::{Context, Result};

use crate::checker::Fault;
use crate::plan::Plan;
use crate::protocols::Admin;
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
}

impl<'a> Topology<'a> {
    /// Runs `work` with nothing declared yet, and cleans up after it.
    pub fn scope<T>(
        session: &'a Session,
        plan: &'a Plan,
        ending: Ending,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut topology = Self { session, plan, queues: 0 };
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
        let mut admin = self.plan.protocol.driver().admin(self.session)?;
        while self.queues < self.plan.queues {
            self.declare_next_queue(&mut *admin)?;
        }
        admin.create_routes(self.session, self.plan)?;
        admin.finish()
    }

    pub fn declare_next_queue(&mut self, admin: &mut dyn Admin) -> Result<()> {
        self.session.advance("declaring queues", self.queues as u64)?;
        admin.create(self.session, self.plan, self.queues)?;
        self.queues += 1;
        Ok(())
    }

    /// Takes over queues that it has not declared, such as those of an earlier run.
    pub fn adopt(&mut self) {
        self.queues = self.plan.queues;
    }

    /// Returns how many messages went with the queues.
    fn delete(&self) -> Result<u64> {
        let (mut admin, mut left) = (self.plan.protocol.driver().admin(self.session)?, 0);
        for index in 0..self.queues {
            self.session.show("deleting queues", index as u64);
            left += admin.remove(self.session, self.plan, index)?;
        }
        admin.remove_routes(self.session, self.plan)?;
        admin.finish().map(|()| left)
    }
}

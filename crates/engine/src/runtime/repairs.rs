//! The repairs that run, and the latest that have ended, for operators to watch and to stop.

use std::collections::VecDeque;

use leveret_model::{Error, ErrorKind, RepairOutcome, RepairStatus, Time};

const MAX_RUNNING: usize = 64;
const MAX_ENDED: usize = 100;

#[derive(Debug)]
struct Running {
    status: RepairStatus,
    /// Who has asked for it to stop.
    stopped_by: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Repairs {
    running: Vec<Running>,
    /// The latest first.
    ended: VecDeque<RepairStatus>,
}

impl Repairs {
    pub fn begin(&mut self, status: RepairStatus) -> Result<(), Error> {
        if self.running.len() == MAX_RUNNING {
            return Err(
                ErrorKind::ResourceExhausted.because(format!("{MAX_RUNNING} repairs are running already"))
            );
        }
        self.running.push(Running { status, stopped_by: None });
        Ok(())
    }

    fn position(&self, id: &[u8]) -> Option<usize> {
        self.running.iter().position(|it| *it.status.id == *id)
    }

    pub fn update(&mut self, id: &[u8], outcome: &RepairOutcome) {
        if let Some(index) = self.position(id) {
            self.running[index].status.outcome.clone_from(outcome);
        }
    }

    /// A dry run is forgotten, so that those of a dialogue push out no real one.
    pub fn end(&mut self, id: &[u8], outcome: &RepairOutcome, now: Time) {
        let status = self.position(id).map(|index| self.running.remove(index).status);
        if let Some(status) = status.filter(|status| !status.is_dry_run) {
            self.ended.truncate(MAX_ENDED - 1);
            self.ended.push_front(RepairStatus { ended: Some(now), outcome: outcome.clone(), ..status });
        }
    }

    pub fn ask_to_stop(&mut self, id: &[u8], who: String) {
        if let Some(index) = self.position(id) {
            self.running[index].stopped_by = Some(who);
        }
    }

    pub fn stopped_by(&self, id: &[u8]) -> Option<&str> {
        self.running[self.position(id)?].stopped_by.as_deref()
    }

    /// Those that run and then those that have ended, the latest of each first.
    pub fn all(&self) -> impl Iterator<Item = &RepairStatus> {
        self.running.iter().rev().map(|it| &it.status).chain(&self.ended)
    }
}

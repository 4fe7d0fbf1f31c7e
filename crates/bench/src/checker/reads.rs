//! Where a protocol reports what one read has brought. All of it has the same time.

use std::time::Duration;

use super::{Checker, Fault, Unconfirmed};
use crate::latency::Latency;

pub struct Deliveries<'a> {
    pub checker: &'a mut Checker,
    pub latency: &'a mut Latency,
    /// Since the start of the run.
    pub now: Duration,
}

impl Deliveries<'_> {
    #[inline]
    pub fn accept(&mut self, subscription: usize, body: &[u8]) -> Result<(), Fault> {
        self.latency.record(self.checker.check(subscription, body)?.number, self.now);
        Ok(())
    }
}

pub struct Confirmations<'a> {
    pub unconfirmed: &'a mut Unconfirmed,
    pub latency: &'a mut Latency,
    /// Since the start of the run.
    pub now: Duration,
}

impl Confirmations<'_> {
    #[inline]
    pub fn confirm(&mut self, number: u64) -> Result<(), Fault> {
        self.unconfirmed.confirm(number)?;
        self.latency.record(number, self.now);
        Ok(())
    }

    /// Confirms all up to `last` that still wait.
    #[inline]
    pub fn confirm_through(&mut self, last: u64) -> Result<(), Fault> {
        self.unconfirmed.confirm_through(last, |number| self.latency.record(number, self.now))
    }
}

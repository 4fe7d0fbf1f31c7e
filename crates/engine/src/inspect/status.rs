//! The gauges by which the engine's owner paces its threads, and watches its memory.

use leveret_model::{BatchNumber, RepairStatus};

use super::audit::AuditStatus;
use super::overview::OverviewScan;
use super::views::Overview;
use crate::journal::batches::Urgency;
use crate::runtime::Context;
use crate::runtime::counts::Churn;
use crate::session::clients::Clients;
use crate::session::memory;
use crate::state::State;

/// All but the overview take constant time.
#[derive(Clone, Copy)]
pub struct StatusReader<'a> {
    clients: &'a Clients,
    state: &'a State,
    cx: &'a Context,
}

impl<'a> StatusReader<'a> {
    pub(crate) fn new(clients: &'a Clients, state: &'a State, cx: &'a Context) -> Self {
        Self { clients, state, cx }
    }

    pub fn audit(self) -> AuditStatus {
        AuditStatus::of(self.state, self.cx)
    }

    /// Those that run, and then the latest that have ended.
    pub fn repairs(self) -> impl Iterator<Item = &'a RepairStatus> {
        self.cx.repairs.all()
    }

    /// Whether publishers are blocked.
    pub fn has_alarm(self) -> bool {
        self.cx.alarms.reason.is_some()
    }

    pub fn urgency(self) -> Urgency {
        self.cx.storage.journal.urgency()
    }

    pub fn durable(self) -> BatchNumber {
        self.cx.storage.journal.durable()
    }

    /// As `durable`, or further if other nodes have committed what this one has not synced yet.
    pub fn committed(self) -> BatchNumber {
        self.cx.storage.journal.committed()
    }

    /// Whether some output is held at the gate.
    pub fn awaits_sync(self) -> bool {
        self.clients.awaits_sync()
    }

    /// Whether there is something to read, to spill or to look up.
    pub fn wants_paging(self) -> bool {
        let storage = &self.cx.storage;
        self.cx.scheduler.wants_read() || storage.cache.wants_spill() || storage.lookups.has_questions()
    }

    /// Whether so many index rows are in memory that a checkpoint is due.
    pub fn wants_checkpoint(self) -> bool {
        self.cx.storage.memtable.is_worth_indexing()
    }

    /// A running total of about how many bytes on disk have died.
    pub fn released_disk_bytes(self) -> u64 {
        self.cx.storage.cache.released_disk_bytes()
    }

    /// Why publishers are blocked, if they are.
    pub fn alarm(self) -> Option<&'a str> {
        self.cx.alarms.reason.as_deref()
    }

    /// How much one read of a socket should take at most.
    pub fn read_allowance_bytes(self) -> usize {
        memory::read_bytes(self.clients, &self.cx.settings, self.cx.now)
    }

    /// For how long deliveries have had to wait for other connections to take their output.
    pub fn output_wait_ms(self) -> u64 {
        self.cx.scheduler.output_wait_ms(self.cx.now)
    }

    pub fn message_memory_bytes(self) -> usize {
        self.cx.storage.cache.bytes() + self.cx.storage.chunks.bytes()
    }

    /// Input, waiting requests, open transactions and output.
    pub fn client_memory_bytes(self) -> usize {
        memory::traffic_bytes(self.clients)
    }

    /// As `client_memory_bytes`, with sessions, consumers and the clients' properties.
    pub fn connection_bytes(self) -> usize {
        memory::total_bytes(self.clients)
    }

    pub fn topology_bytes(self) -> u64 {
        self.state.footprint().bytes
    }

    /// All the work that the engine has done, in the unit of `TURN_STEPS`.
    pub fn steps_taken(self) -> u64 {
        self.cx.meter.steps()
    }

    pub fn churn(self) -> Churn {
        self.cx.counts.churn
    }

    pub fn begin_overview(self) -> OverviewScan {
        OverviewScan::begin(self.clients, self.state, self.cx)
    }

    /// Adds up one slice of the queues. Returns whether the scan is complete.
    pub fn continue_overview(self, scan: &mut OverviewScan) -> bool {
        scan.advance(self.state, self.cx)
    }

    /// A whole scan in one call, which takes time in proportion to the queues.
    pub fn overview(self) -> Overview {
        let mut scan = self.begin_overview();
        while !self.continue_overview(&mut scan) {}
        scan.finish()
    }
}

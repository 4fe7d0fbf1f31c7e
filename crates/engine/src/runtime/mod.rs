//! What every part of the engine needs in order to act: the time, the settings, and the places where its
//! effects go. No catalog, queue or client is in here.

pub(crate) mod audit;
pub(crate) mod backend_calls;
pub(crate) mod counts;
pub(crate) mod event_log;
pub(crate) mod federation;
pub(crate) mod log_event;
pub(crate) mod random;
pub(crate) mod repairs;
pub(crate) mod replay_pace;
pub(crate) mod scheduler;
pub(crate) mod timers;

use leveret_model::{MessageId, ReceiptWriter, Time};

use self::audit::Auditing;
use self::backend_calls::BackendCalls;
use self::counts::NodeCounts;
use self::event_log::EventLog;
use self::federation::Federated;
use self::random::{Random, Seed};
use self::repairs::Repairs;
use self::scheduler::Scheduler;
use crate::journal::batches::PendingBatches;
use crate::meter::WorkMeter;
use crate::routing::router::Router;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::storage::index::memtable::Memtable;

#[derive(Debug, Default)]
pub(crate) struct Alarms {
    /// Why publishers are blocked, if they are.
    pub reason: Option<String>,
    /// What is left for the transfers that were on their way when the alarm shut their windows.
    pub allowance_bytes: usize,
    /// The size of the topology when the memory alarm was set, while it is.
    pub topology_bytes_at_alarm: Option<u64>,
}

/// A function gets this beside the parts that it changes. Each field is a part that guards its own state.
pub(crate) struct Context {
    pub now: Time,
    pub started_at: Time,
    pub settings: Settings,
    pub alarms: Alarms,
    pub storage: Storage,
    pub scheduler: Scheduler,
    pub meter: WorkMeter,
    pub router: Router,
    pub random: Random,
    pub receipts: ReceiptWriter,
    pub counts: NodeCounts,
    pub log: EventLog,
    pub audit: Auditing,
    pub repairs: Repairs,
    pub federated: Federated,
    pub backend_calls: BackendCalls,
}

impl Context {
    pub fn new(settings: Settings, now: Time, seed: Seed, memtable: Memtable, newest: MessageId) -> Self {
        let (mut random, journal) = (Random::new(seed), PendingBatches::new(newest, settings.is_clustered));
        Self {
            storage: Storage::new(memtable, journal, settings.message_memory_bytes, random.number()),
            router: Router::new(&settings.quotas, now.0),
            now,
            started_at: now,
            settings,
            random,
            alarms: Alarms::default(),
            scheduler: Scheduler::default(),
            meter: WorkMeter::default(),
            receipts: ReceiptWriter::default(),
            counts: NodeCounts::default(),
            log: EventLog::default(),
            audit: Auditing::default(),
            repairs: Repairs::default(),
            federated: Federated::default(),
            backend_calls: BackendCalls::default(),
        }
    }

    pub fn shift_time(&mut self, ms: i64) {
        self.now = self.now.shifted(ms);
        self.scheduler.shift(ms);
        self.counts.shift(ms);
        self.log.shift(ms);
    }
}

//! What the threads share: the core, and the ways in which they call on one another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::HashMap;
use leveret_engine::{BatchNumber, Broker, ConnectionId, Output, Time, Urgency};
use leveret_persistence::{EngineAccess, Indexer};
use leveret_replication::{Lease, NodeId};
use mio::Waker;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tracing::warn;

use crate::clock::Clock;
use crate::meters::Meters;
use crate::network::Transport;
use crate::{Alarms, Error, notices};

/// The network thread that also keeps the core's time, and accepts connections.
pub(crate) const FIRST_THREAD: usize = 0;

pub(crate) type OnFailure = Arc<dyn Fn(Error) + Send + Sync>;

/// Threads end in this order, because each may still give work to those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Running,
    EndingNetwork,
    EndingUpkeep,
    EndingJournal,
    /// A thread has failed, or the node leads no more. Nothing more becomes durable.
    Failed,
}

#[derive(Debug)]
pub(crate) enum Mail {
    Adopt(Transport),
    Output(Output),
}

#[derive(Debug, Default)]
pub(crate) struct Mailbox {
    pub mail: Vec<(ConnectionId, Mail)>,
    /// Whether its thread is sure to look here before it sleeps, and so needs no waking.
    pub awake: bool,
}

/// Running totals that tell the keeper when it has work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Written {
    pub journal_bytes: u64,
    pub spill_bytes: u64,
    pub wants_spare: bool,
    /// The journal's size at which the next checkpoint is due.
    pub checkpoint_at_bytes: u64,
}

pub(crate) struct Shared {
    pub broker: Broker,
    pub stage: Stage,
    pub mailboxes: Vec<Mailbox>,
    /// The network thread of each connection.
    pub owners: HashMap<ConnectionId, usize>,
    /// For a connection that another node passes on, that node.
    pub relays: HashMap<ConnectionId, NodeId>,
    /// How many connections have been dealt out to the network threads.
    pub accepted: usize,
    /// When the first network thread will next let the core work, at the latest.
    pub planned_work: Option<Time>,
    /// Set while the journal thread sleeps: the urgency for which it wants to be woken.
    pub journal_wakes_for: Option<Urgency>,
    pub written: Written,
}

impl Shared {
    pub fn is_due_for_checkpoint(&self) -> bool {
        self.written.journal_bytes >= self.written.checkpoint_at_bytes || self.broker.wants_checkpoint()
    }
}

pub(crate) struct Node {
    pub clock: Clock,
    pub meters: Arc<Meters>,
    pub indexer: Arc<Indexer>,
    /// What the core was last told.
    pub alarms: Mutex<Alarms>,
    /// In a cluster, output leaves only while this is valid.
    pub lease: Option<Lease>,
    shared: Mutex<Shared>,
    /// How often `shared` has been locked.
    lock_count: AtomicU64,
    wakers: Vec<Waker>,
    pub journal_bell: Condvar,
    /// Whether a sync is waited for, for threads that watch without the lock.
    pub sync_is_wanted: AtomicBool,
    pub pager_bell: Condvar,
    pub keeper_bell: Condvar,
    pub merger_bell: Condvar,
    pub watch_bell: Condvar,
    /// Rings after each sync.
    pub durable_bell: Condvar,
    /// The same news, for tasks.
    pub durable: watch::Sender<BatchNumber>,
    /// Rings when the webhooks have something to look at.
    pub loan_bell: Notify,
    /// Whether the stage is `Running`, for threads that watch without the lock.
    is_running: AtomicBool,
    on_failure: OnFailure,
}

impl Node {
    pub fn new(
        broker: Broker,
        indexer: Arc<Indexer>,
        clock: Clock,
        wakers: Vec<Waker>,
        meters: Arc<Meters>,
        on_failure: OnFailure,
    ) -> Self {
        let shared = Shared {
            broker,
            stage: Stage::Running,
            mailboxes: wakers.iter().map(|_| Mailbox::default()).collect(),
            owners: HashMap::default(),
            relays: HashMap::default(),
            accepted: 0,
            planned_work: None,
            journal_wakes_for: None,
            written: Written::default(),
        };
        Self {
            clock,
            meters,
            indexer,
            loan_bell: Notify::new(),
            is_running: AtomicBool::new(true),
            alarms: Mutex::default(),
            lease: None,
            shared: Mutex::new(shared),
            lock_count: AtomicU64::new(0),
            wakers,
            journal_bell: Condvar::new(),
            sync_is_wanted: AtomicBool::new(false),
            pager_bell: Condvar::new(),
            keeper_bell: Condvar::new(),
            merger_bell: Condvar::new(),
            watch_bell: Condvar::new(),
            durable_bell: Condvar::new(),
            durable: watch::Sender::default(),
            on_failure,
        }
    }

    /// Whoever changes the core must then call `announce`, now or with a later lock.
    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        let reading = self.clock.read();
        let mut shared = self.shared.lock();
        // Only the holder of the lock writes, so no atomic addition is needed.
        self.lock_count.store(self.lock_count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        if let Some(step_ms) = self.clock.follow_system(reading) {
            warn!(step_ms, "the system's clock was set; expiry, delays and retries follow it");
            shared.broker.shift_time(step_ms);
            // It may sleep until a deadline that has come nearer.
            self.wake(FIRST_THREAD);
        }
        shared.broker.set_time(self.clock.to_core_time(reading.monotonic));
        shared
    }

    /// While the core is locked, a number that stays the same for as long as the same work holds it.
    pub fn current_work(&self) -> Option<u64> {
        self.shared.is_locked().then(|| self.lock_count.load(Ordering::Relaxed))
    }

    /// Passes on what the core has produced, lets go of the lock, and wakes the threads that have work.
    pub fn announce(&self, shared: MutexGuard<'_, Shared>) {
        self.announce_and(shared, |_| ());
    }

    /// `look` sees the mailboxes filled, before the lock goes.
    pub fn announce_and<T>(
        &self,
        mut guard: MutexGuard<'_, Shared>,
        look: impl FnOnce(&mut Shared) -> T,
    ) -> T {
        let shared = &mut *guard;
        let (mailboxes, owners) = (&mut shared.mailboxes, &shared.owners);
        shared.broker.take_outputs(|id, output| {
            if let Some(&owner) = owners.get(&id) {
                mailboxes[owner].mail.push((id, Mail::Output(output)));
            }
        });
        let seen = look(shared);

        let is_sooner = |deadline| shared.planned_work.is_none_or(|planned| deadline < planned);
        let must_replan = shared.broker.next_deadline().is_some_and(is_sooner);
        let mut sleepers = 0_u64;
        for (thread, mailbox) in shared.mailboxes.iter_mut().enumerate() {
            if !mailbox.awake && (!mailbox.mail.is_empty() || (must_replan && thread == FIRST_THREAD)) {
                mailbox.awake = true;
                sleepers |= 1 << thread;
            }
        }
        let urgency = shared.broker.urgency();
        let wakes_journal = shared.journal_wakes_for.take_if(|wanted| urgency >= *wanted).is_some();
        let wakes_pager = shared.broker.wants_paging();
        let calls_borrowers = shared.broker.take_loan_call();
        let mut notices = Vec::new();
        shared.broker.take_notices(&mut notices);
        drop(guard);

        self.sync_is_wanted.store(urgency == Urgency::Now, Ordering::Relaxed);
        if wakes_journal {
            self.journal_bell.notify_one();
        }
        if wakes_pager {
            self.pager_bell.notify_one();
        }
        if calls_borrowers {
            self.loan_bell.notify_one();
        }
        (0..self.wakers.len())
            .filter(|thread| sleepers & (1 << thread) != 0)
            .for_each(|thread| self.wake(thread));
        notices.into_iter().for_each(notices::log);
        seen
    }

    fn wake(&self, thread: usize) {
        if let Err(cause) = self.wakers[thread].wake() {
            (self.on_failure)(Error::System { action: "wake a network thread", cause });
        }
    }

    /// Moves on to a later stage, and has every thread notice.
    pub fn enter(&self, stage: Stage) {
        let mut shared = self.lock();
        shared.stage = shared.stage.max(stage);
        drop(shared);
        self.is_running.store(false, Ordering::Relaxed);
        self.loan_bell.notify_one();
        for bell in [
            &self.merger_bell,
            &self.journal_bell,
            &self.pager_bell,
            &self.keeper_bell,
            &self.watch_bell,
            &self.durable_bell,
        ] {
            bell.notify_all();
        }
        (0..self.wakers.len()).for_each(|thread| self.wake(thread));
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    pub fn fail(&self, error: Error) {
        self.enter(Stage::Failed);
        (self.on_failure)(error);
    }
}

impl EngineAccess for Node {
    fn with_engine<T>(&self, act: impl FnOnce(&mut Broker) -> T) -> T {
        let mut shared = self.lock();
        let result = act(&mut shared.broker);
        self.announce(shared);
        result
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        let mut shared = self.lock();
        self.durable_bell.wait_while(&mut shared, |shared| {
            shared.broker.durable() < batch && shared.stage != Stage::Failed
        });
        shared.stage != Stage::Failed
    }
}

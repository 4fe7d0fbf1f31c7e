//! What the threads of one engine share: its lock, and the means to wake one another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::HashMap;
use leveret_engine::{Engine, FinishedJob, Urgency};
use leveret_model::{BatchNumber, ConnectionId, Flow, Input, JobId};
use leveret_persistence::{EngineAccess, Indexer};
use leveret_replication::{Lease, Outputs};
use mio::Waker;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot, watch};
use tracing::warn;

use crate::clock::Clock;
use crate::local::LocalMailbox;
use crate::meters::Meters;
use crate::network::{Arrival, Backend, BackendState, Instructions, Mail, Mailboxes, News, Sleepers};
use crate::timed_mutex::{TimedGuard, TimedMutex};
use crate::{Alarms, Error, Stopped, event_log};

pub(crate) type OnFailure = Arc<dyn Fn(Error) + Send + Sync>;

/// How far a shutdown has got. Threads stop in this order, because each may still give work to those after
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Running,
    StoppingNetwork,
    StoppingMaintenance,
    StoppingJournal,
    /// A thread has failed, or the node leads no more. Nothing more becomes durable.
    Failed,
}

/// What an engine has in a cluster.
pub(crate) struct Leadership {
    /// Operators and local clients are answered only while this is valid.
    pub lease: Lease,
    /// Wakes the task that lets the engine work, and takes its batches and its forwarded outputs.
    pub wakeup: Arc<Notify>,
}

/// Running totals that tell the maintenance thread when it has work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Written {
    pub journal_bytes: u64,
    pub spill_bytes: u64,
    pub wants_spare: bool,
    /// A copy of the scheduler's `checkpoint_at_bytes`, by which the journal thread wakes the maintenance thread.
    pub checkpoint_at_bytes: u64,
}

/// All that the engine's lock guards.
pub(crate) struct Shared {
    pub engine: Engine,
    pub stage: Stage,
    /// A leader has no network threads, since they serve its node's gateway.
    pub mailboxes: Mailboxes,
    pub local_mailboxes: HashMap<ConnectionId, LocalMailbox>,
    /// Who waits for each job. It gets the batch that must be durable before it may pass the answer on.
    pub job_waiters: HashMap<JobId, oneshot::Sender<(FinishedJob, BatchNumber)>>,
    /// The catalog's `parameters_version` when `parameters_wakeup` was last notified.
    parameters_version: u64,
    /// On a leader, the outputs for connections that come through gateways.
    pub forwarded: Outputs,
    /// Set while the journal thread sleeps: the urgency for which it wants to be woken.
    pub journal_wakes_for: Option<Urgency>,
    pub written: Written,
}

impl Shared {
    /// Returns whether the maintenance thread has work.
    pub fn note_written(&mut self, journal_bytes: u64, wants_spare: bool) -> bool {
        (self.written.journal_bytes, self.written.wants_spare) = (journal_bytes, wants_spare);
        wants_spare || self.is_due_for_checkpoint()
    }

    pub fn is_due_for_checkpoint(&self) -> bool {
        self.written.journal_bytes >= self.written.checkpoint_at_bytes
            || self.engine.status().wants_checkpoint()
    }
}

/// One running engine, as its threads share it.
///
/// A thread calls [`Self::lock`], does a batch of work on the engine, and gives the guard to
/// [`Self::flush_outputs`], which wakes whoever now has work. A thread with nothing to do waits on its
/// `*_wakeup`. [`Self::enter`] stops the threads stage by stage.
pub(crate) struct Shard {
    pub clock: Clock,
    pub meters: Arc<Meters>,
    pub indexer: Arc<Indexer>,
    /// The alarms that the engine was last told of.
    pub alarms: Mutex<Alarms>,
    pub leadership: Option<Leadership>,
    shared: TimedMutex<Shared>,
    /// How often `shared` has been locked.
    lock_count: AtomicU64,
    wakers: Vec<Waker>,
    pub journal_wakeup: Condvar,
    /// Whether anyone waits for a sync. The journal thread spins on this without the lock.
    pub sync_is_wanted: AtomicBool,
    pub pager_wakeup: Condvar,
    pub maintenance_wakeup: Condvar,
    pub merger_wakeup: Condvar,
    pub alarms_wakeup: Condvar,
    /// Notified after each sync.
    pub durable_wakeup: Condvar,
    /// The last batch that nothing can undo, for async tasks.
    pub durable: watch::Sender<BatchNumber>,
    /// Notified when a runtime parameter, such as a webhook, may have changed, and at a stop.
    pub parameters_wakeup: watch::Sender<()>,
    /// Notified while the engine has changes for federation's links, and at a stop.
    pub federation_wakeup: Arc<Notify>,
    /// Notified when the engine has calls for the auth backends, and at a stop.
    pub backends_wakeup: Arc<Notify>,
    /// Whether the stage is `Running`, readable without the lock.
    is_running: AtomicBool,
    on_failure: OnFailure,
}

impl Shard {
    pub fn new(
        engine: Engine,
        indexer: Arc<Indexer>,
        clock: Clock,
        wakers: Vec<Waker>,
        meters: Arc<Meters>,
        on_failure: OnFailure,
    ) -> Self {
        let shared = Shared {
            engine,
            stage: Stage::Running,
            mailboxes: Mailboxes::new(wakers.len()),
            local_mailboxes: HashMap::default(),
            job_waiters: HashMap::default(),
            parameters_version: 0,
            forwarded: Outputs::new(),
            journal_wakes_for: None,
            written: Written::default(),
        };
        Self {
            clock,
            shared: TimedMutex::new(shared, Arc::clone(&meters.lock_busy_nanos)),
            meters,
            indexer,
            parameters_wakeup: watch::Sender::new(()),
            federation_wakeup: Arc::default(),
            backends_wakeup: Arc::default(),
            is_running: AtomicBool::new(true),
            alarms: Mutex::default(),
            leadership: None,
            lock_count: AtomicU64::new(0),
            wakers,
            journal_wakeup: Condvar::new(),
            sync_is_wanted: AtomicBool::new(false),
            pager_wakeup: Condvar::new(),
            maintenance_wakeup: Condvar::new(),
            merger_wakeup: Condvar::new(),
            alarms_wakeup: Condvar::new(),
            durable_wakeup: Condvar::new(),
            durable: watch::Sender::default(),
            on_failure,
        }
    }

    /// Locks the engine and updates its time. Whoever changes it must then call `flush_outputs`, now or with
    /// a later lock.
    pub fn lock(&self) -> TimedGuard<'_, Shared> {
        let reading = self.clock.read();
        let mut shared = self.shared.lock();
        // Only the holder of the lock writes, so no atomic addition is needed.
        self.lock_count.store(self.lock_count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        if let Some(step_ms) = self.clock.follow_system(reading) {
            warn!(step_ms, "the system's clock was set; expiry, delays and retries follow it");
            shared.engine.shift_time(step_ms);
            // The first network thread may be asleep until a deadline that has now come nearer.
            self.wake(Sleepers::ALL);
        }
        shared.engine.set_time(self.clock.to_engine_time(reading.monotonic));
        shared
    }

    /// Identifies the current hold of the engine's lock, for the watchdog. `None` if it is not locked.
    pub fn current_work(&self) -> Option<u64> {
        self.shared.is_locked().then(|| self.lock_count.load(Ordering::Relaxed))
    }

    /// Moves the engine's outputs to the mailboxes, releases the lock, and wakes the threads that have work.
    pub fn flush_outputs(&self, shared: TimedGuard<'_, Shared>) {
        self.flush_outputs_and(shared, |_| ());
        self.leadership.iter().for_each(|leadership| leadership.wakeup.notify_one());
    }

    /// As `flush_outputs`, for the thread that lets the engine work. `inspect` runs after the mailboxes are filled, and before the lock is released.
    pub fn flush_outputs_and<T>(
        &self,
        mut guard: TimedGuard<'_, Shared>,
        inspect: impl FnOnce(&mut Shared) -> T,
    ) -> T {
        let shared = &mut *guard;
        let mut local_wakeups = Vec::new();
        shared.engine.take_outputs(|id, output| {
            let Some(output) = shared.mailboxes.push(id, output) else { return };
            match shared.local_mailboxes.get_mut(&id) {
                Some(mailbox) => local_wakeups.extend(mailbox.push(output)),
                None => shared.forwarded.extend(self.leadership.is_some().then_some((id, output))),
            }
        });
        let finished = shared.engine.take_finished().into_iter();
        let finished: Vec<_> = finished
            .map(|job| (shared.job_waiters.remove(&job.id), job, shared.engine.disk().await_all()))
            .collect();
        let seen = inspect(shared);

        let sleepers = shared.mailboxes.take_sleepers(shared.engine.next_deadline());
        let urgency = shared.engine.status().urgency();
        let wakes_journal = shared.journal_wakes_for.take_if(|wanted| urgency >= *wanted).is_some();
        let wakes_pager = shared.engine.status().wants_paging();
        let has_backend_calls = shared.engine.backends().has_calls();
        let version = shared.engine.catalog().parameters_version();
        let parameters_changed = std::mem::replace(&mut shared.parameters_version, version) != version;
        let wakes_federation = shared.engine.federation().has_changes();
        let mut log_events = Vec::new();
        shared.engine.take_log_events(&mut log_events);
        drop(guard);

        self.sync_is_wanted.store(urgency == Urgency::Now, Ordering::Relaxed);
        if wakes_journal {
            self.journal_wakeup.notify_one();
        }
        if wakes_pager {
            self.pager_wakeup.notify_one();
        }
        if has_backend_calls {
            self.backends_wakeup.notify_one();
        }
        if parameters_changed {
            self.parameters_wakeup.send_replace(());
        }
        if wakes_federation {
            self.federation_wakeup.notify_one();
        }
        self.wake(sleepers);
        local_wakeups.into_iter().for_each(|wakeup| wakeup.notify_one());
        for (waiter, job, batch) in finished {
            if let Some(waiter) = waiter {
                _ = waiter.send((job, batch));
            }
        }
        log_events.into_iter().for_each(event_log::log);
        seen
    }

    fn wake(&self, sleepers: Sleepers) {
        sleepers.wake(&self.wakers).unwrap_or_else(|error| (self.on_failure)(error));
    }

    /// Wakes the threads that wait for this node's journal.
    pub fn announce_sync(&self, wakes_maintenance: bool) {
        self.durable_wakeup.notify_all();
        if wakes_maintenance {
            self.maintenance_wakeup.notify_one();
        }
    }

    /// Advances to a later stage, and wakes every thread so that it notices.
    pub fn enter(&self, stage: Stage) {
        let mut shared = self.lock();
        shared.stage = shared.stage.max(stage);
        let waiting = (std::mem::take(&mut shared.local_mailboxes), std::mem::take(&mut shared.job_waiters));
        drop(shared);
        // This wakes them, and they find that the engine has stopped.
        drop(waiting);
        self.is_running.store(false, Ordering::Relaxed);
        self.parameters_wakeup.send_replace(());
        self.backends_wakeup.notify_one();
        self.federation_wakeup.notify_one();
        for wakeup in [
            &self.merger_wakeup,
            &self.journal_wakeup,
            &self.pager_wakeup,
            &self.maintenance_wakeup,
            &self.alarms_wakeup,
            &self.durable_wakeup,
        ] {
            wakeup.notify_all();
        }
        self.wake(Sleepers::ALL);
        self.leadership.iter().for_each(|leadership| leadership.wakeup.notify_one());
    }

    /// As `lock`, for those who bring new work.
    pub fn lock_if_running(&self) -> Result<TimedGuard<'_, Shared>, Stopped> {
        Some(self.lock()).filter(|shared| shared.stage == Stage::Running).ok_or(Stopped)
    }

    /// In a cluster, waits until this node is sure that it still leads, and so may pass outputs on.
    pub async fn confirm_leadership(&self) -> Result<(), Stopped> {
        match &self.leadership {
            Some(Leadership { lease, .. }) if !lease.wait().await => Err(Stopped),
            _ => Ok(()),
        }
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    pub fn fail(&self, error: Error) {
        self.enter(Stage::Failed);
        (self.on_failure)(error);
    }
}

impl Backend for Shard {
    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn admit(&self, arrivals: Vec<Arrival>) {
        if let Ok(mut shared) = self.lock_if_running() {
            let Shared { mailboxes, engine, .. } = &mut *shared;
            mailboxes.admit(arrivals, |peer, local, refusal| engine.accept(peer, local, refusal));
        }
    }

    fn submit(&self, id: ConnectionId, mut inputs: Vec<Input<'_>>, wire_bytes: usize) -> Flow {
        self.lock().engine.submit(id, &mut inputs, wire_bytes)
    }

    fn end_input(&self, id: ConnectionId) -> Flow {
        self.lock().engine.end_input(id)
    }

    fn output_wait_ms(&self) -> u64 {
        self.lock().engine.status().output_wait_ms()
    }

    fn exchange(&self, news: &mut News, mail: &mut Vec<Mail>) -> Instructions {
        let mut shared = self.lock();
        news.held.drain(..).for_each(|(id, bytes)| shared.engine.hold_input(id, bytes));
        news.sent.drain(..).for_each(|(id, bytes, wire_bytes)| shared.engine.sent(id, bytes, wire_bytes));
        news.emptied.drain(..).for_each(|events| shared.engine.recycle(events));
        for (id, cause) in news.gone.drain(..) {
            shared.mailboxes.forget(id);
            shared.engine.disconnect(id, cause);
        }
        shared.engine.work();
        self.flush_outputs_and(shared, |Shared { engine, mailboxes, stage, .. }| Instructions {
            state: match stage {
                Stage::Running => BackendState::Running,
                Stage::Failed => BackendState::Failed,
                _ => BackendState::Stopping,
            },
            read_bytes: engine.status().read_allowance_bytes(),
            awaits_sync: engine.status().awaits_sync(),
            work_at: mailboxes
                .collect(news, mail, engine.next_deadline())
                .map(|at| self.clock.to_monotonic(at)),
        })
    }
}

impl EngineAccess for Shard {
    fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        let mut shared = self.lock();
        let result = act(&mut shared.engine);
        self.flush_outputs(shared);
        result
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        let mut shared = self.lock();
        while shared.engine.status().durable() < batch && shared.stage != Stage::Failed {
            shared.wait(|lock| self.durable_wakeup.wait(lock));
        }
        shared.stage != Stage::Failed
    }
}

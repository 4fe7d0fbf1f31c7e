//! Starts and stops one engine with its threads.

use std::num::NonZero;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use leveret_config::Config;
use leveret_engine::{DurableState, Engine, LoopbackUsers, Seed};
use leveret_model::FeatureLevel;
use leveret_persistence::{Checkpointer, Indexer, Pager, StoreHandles};
use leveret_replication::{LeaderResources, Lease, stall_limit};
use leveret_store::{Options, RealDisk};
use tracing::{error, info, warn};

use crate::alarms::AlarmMonitor;
use crate::clock::Clock;
use crate::cluster::ResyncPolicy;
use crate::journal::CommitLog;
use crate::meters::Meters;
use crate::network::{self, Network, Ports};
use crate::shard::{FIRST_THREAD, Mail, OnFailure, Shard, Stage};
use crate::{Error, journal, maintenance, merger, pager, settings, watchdog};

/// Beyond this the engine's lock is the limit, and more threads only wait for it.
const USUAL_MAX_NETWORK_THREADS: usize = 4;
const MAX_NETWORK_THREADS: usize = u64::BITS as usize;

/// What each start of the broker within one process has in common.
pub(crate) struct ProcessContext {
    pub config: Config,
    pub max_feature_level: FeatureLevel,
    pub loopback_users: LoopbackUsers,
    pub alarm_monitor: Arc<AlarmMonitor>,
    pub meters: Arc<Meters>,
    pub resync_policy: Arc<ResyncPolicy>,
    pub on_failure: OnFailure,
}

/// Owns the threads of one [`Shard`]. [`Self::start`] or [`Self::lead`] starts them,
/// [`Self::open`] lets clients in, and dropping it stops them all.
pub(crate) struct Server {
    shard: Arc<Shard>,
    /// Each thread, with the stage at which it stops.
    threads: Vec<(Stage, JoinHandle<()>)>,
    is_open: bool,
}

impl Server {
    /// Recovers the data directory, and starts the threads.
    pub fn start(context: &ProcessContext) -> Result<Self, Error> {
        let (recovery, StoreHandles { journal, checkpointer, pager, indexer, .. }) =
            recover(&context.config)?;
        Self::run(
            context,
            recovery,
            context.max_feature_level,
            CommitLog::Journal(journal.into()),
            None,
            (checkpointer, pager, indexer),
        )
    }

    /// As `start`, on the leader of a cluster.
    pub fn lead(context: &ProcessContext, resources: LeaderResources) -> Result<Self, Error> {
        let LeaderResources { state, feature_level, replicated_log, lease, checkpointer, pager, indexer } =
            resources;
        Self::run(
            context,
            state,
            feature_level,
            CommitLog::Replicated(replicated_log),
            Some(lease),
            (checkpointer, pager, indexer),
        )
    }

    fn run(
        context: &ProcessContext,
        recovery: DurableState,
        feature_level: FeatureLevel,
        mut journal: CommitLog,
        lease: Option<Lease>,
        (checkpointer, pager, indexer): (Checkpointer, Pager, Arc<Indexer>),
    ) -> Result<Self, Error> {
        let ProcessContext {
            config, loopback_users, alarm_monitor, meters, resync_policy, on_failure, ..
        } = context;
        let mut seed = Seed::default();
        getrandom::fill(&mut seed)
            .map_err(|cause| Error::system("get random bytes")(std::io::Error::other(cause.to_string())))?;
        let clock = Clock::new();
        let settings = settings::from_config(config, loopback_users, feature_level)?;
        let engine = Engine::start(recovery, settings, clock.now(), seed);

        let polls = (0..network_threads(config)).map(|_| network::poll_and_waker());
        let (polls, wakers): (Vec<_>, Vec<_>) = polls.collect::<Result<_, _>>()?;

        let mut shard = Shard::new(engine, indexer, clock, wakers, meters.clone(), on_failure.clone());
        shard.lease = lease;
        let shard = Arc::new(shard);
        if let Some(cluster) = &config.cluster {
            watchdog::start(&shard, stall_limit(cluster))?;
        }
        alarm_monitor.check(Some(&shard));
        if let CommitLog::Journal(journal) = &mut journal {
            journal.on_full_disk(journal::retry_on_full_disk(Arc::clone(&shard)));
        }
        let (alarm_monitor, resync_policy, is_leader) =
            (Arc::clone(alarm_monitor), Arc::clone(resync_policy), config.cluster.is_some());
        let mut server = Self { shard, threads: Vec::new(), is_open: false };

        server.spawn("journal", Stage::StoppingJournal, move |shard| journal::run(shard, journal))?;
        server.spawn("maintenance", Stage::StoppingMaintenance, move |shard| {
            maintenance::run(shard, checkpointer, is_leader)
        })?;
        server.spawn("pager", Stage::StoppingMaintenance, move |shard| {
            pager::run(shard, pager, &resync_policy)
        })?;
        server.spawn("merger", Stage::StoppingNetwork, merger::run)?;
        server.spawn("alarms", Stage::StoppingNetwork, move |shard| {
            alarm_monitor.run(shard);
            Ok(())
        })?;
        let amqp091 = Arc::new(settings::amqp091(config));
        for (index, poll) in polls.into_iter().enumerate() {
            let amqp091 = Arc::clone(&amqp091);
            server.spawn(&format!("network-{index}"), Stage::StoppingNetwork, move |shard| {
                Network::new(shard, index, poll, amqp091).run()
            })?;
        }
        Ok(server)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Has the first network thread accept clients.
    pub fn open(&mut self, ports: Ports) {
        let mut shared = self.shard.lock();
        shared.mailboxes[FIRST_THREAD].mail.push(Mail::Listen(ports));
        self.shard.flush_outputs(shared);
        self.is_open = true;
    }

    pub fn shard(&self) -> Arc<Shard> {
        Arc::clone(&self.shard)
    }

    fn spawn(
        &mut self,
        name: &str,
        ends_at: Stage,
        run: impl FnOnce(&Shard) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let shard = Arc::clone(&self.shard);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            if let Err(error) = run(&shard) {
                shard.fail(error);
            }
        });
        self.threads.push((ends_at, thread.map_err(Error::system("start a thread"))?));
        Ok(())
    }
}

/// Dropping a server stops it: clients are told, all is synced, and a checkpoint is written.
impl Drop for Server {
    fn drop(&mut self) {
        let mut shared = self.shard.lock();
        shared.stage = shared.stage.max(Stage::StoppingNetwork);
        shared.engine.stop();
        self.shard.flush_outputs(shared);
        for stage in [Stage::StoppingNetwork, Stage::StoppingMaintenance, Stage::StoppingJournal] {
            self.shard.enter(stage);
            for (_, thread) in self.threads.extract_if(.., |(ends_at, _)| *ends_at == stage) {
                thread.join().expect("a panic ends the process");
            }
        }
    }
}

fn recover(config: &Config) -> Result<(DurableState, StoreHandles), Error> {
    if leveret_replication::is_member(&config.data_dir) {
        return Err(Error::BelongsToCluster(config.data_dir.clone()));
    }
    let began = Instant::now();
    let (recovery, handles) =
        leveret_persistence::recover(Arc::new(RealDisk), &config.data_dir, Options::default())?;
    let found = &handles.found;
    found.damage.iter().for_each(|damage| error!(damage, "the data directory is damaged"));
    if found.torn_bytes > 0 {
        warn!(
            bytes = found.torn_bytes,
            "the journal ended in a write that was never confirmed; it is kept aside"
        );
    }
    info!(
        path = %std::path::absolute(&config.data_dir).as_ref().unwrap_or(&config.data_dir).display(),
        direct_io = found.direct_io,
        took_ms = began.elapsed().as_millis() as u64,
        "data directory opened",
    );
    Ok((recovery, handles))
}

/// Half of the processors, which leaves the rest to the disk's threads and the kernel.
fn network_threads(config: &Config) -> usize {
    let usual = (thread::available_parallelism().map_or(1, NonZero::get) / 2).min(USUAL_MAX_NETWORK_THREADS);
    config.network_threads.unwrap_or(usual).clamp(1, MAX_NETWORK_THREADS)
}

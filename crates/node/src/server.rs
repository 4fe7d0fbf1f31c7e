//! Starts and stops one engine with its threads.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use leveret_config::Config;
use leveret_engine::{DurableState, Engine, LoopbackUsers, Seed};
use leveret_model::{Actor, Command, FeatureLevel};
use leveret_persistence::{Checkpointer, EngineAccess, Indexer, Pager, StoreHandles};
use leveret_replication::{LeaderResources, stall_limit};
use leveret_store::{Options, RealDisk};
use mio::Waker;
use tracing::{error, info, warn};

use crate::alarms::AlarmMonitor;
use crate::clock::Clock;
use crate::cluster::ResyncPolicy;
use crate::meters::Meters;
use crate::network::{self, Network, Ports};
use crate::shard::{Leadership, OnFailure, Shard, Stage};
use crate::{Error, journal, maintenance, merger, pager, settings, watchdog};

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
/// [`Self::listen`] lets clients in, and dropping it stops them all.
pub(crate) struct Server {
    shard: Arc<Shard>,
    /// Each thread, with the stage at which it stops.
    threads: Vec<(Stage, JoinHandle<()>)>,
}

impl Server {
    /// Recovers the data directory, and starts the threads.
    pub fn start(context: &ProcessContext) -> Result<Self, Error> {
        let (state, StoreHandles { mut journal, checkpointer, pager, indexer, .. }) =
            recover(&context.config)?;
        let (polls, wakers) = network::polls_and_wakers(&context.config)?;
        let shard = start_engine(context, state, context.max_feature_level, indexer, wakers)?;
        let mut server = Self::run(context, shard, checkpointer, pager)?;
        journal.on_full_disk(journal::retry_on_full_disk(server.shard()));
        server.spawn("journal", Stage::StoppingJournal, move |shard| journal::run(shard, journal))?;
        for (index, poll) in polls.into_iter().enumerate() {
            server.spawn(&format!("network-{index}"), Stage::StoppingNetwork, move |shard| {
                Network::new(shard, index, poll).run()
            })?;
        }
        Ok(server)
    }

    /// As `start`, on the leader of a cluster. There it is replication that takes batches and brings clients.
    pub fn lead(context: &ProcessContext, resources: LeaderResources) -> Result<Self, Error> {
        let LeaderResources { state, feature_level, lease, wakeup, checkpointer, pager, indexer } = resources;
        let mut shard = start_engine(context, state, feature_level, indexer, Vec::new())?;
        shard.leadership = Some(Leadership { lease, wakeup });
        let server = Self::run(context, shard, checkpointer, pager)?;
        context.config.cluster.iter().try_for_each(|it| watchdog::start(&server.shard, stall_limit(it)))?;
        Ok(server)
    }

    fn run(
        context: &ProcessContext,
        shard: Shard,
        checkpointer: Checkpointer,
        pager: Pager,
    ) -> Result<Self, Error> {
        let (alarm_monitor, resync_policy) =
            (Arc::clone(&context.alarm_monitor), Arc::clone(&context.resync_policy));
        alarm_monitor.check(Some(&shard));
        let mut server = Self { shard: Arc::new(shard), threads: Vec::new() };
        server.spawn("maintenance", Stage::StoppingMaintenance, move |shard| {
            maintenance::run(shard, checkpointer)
        })?;
        server.spawn("pager", Stage::StoppingMaintenance, move |shard| {
            pager::run(shard, pager, &resync_policy)
        })?;
        server.spawn("merger", Stage::StoppingNetwork, merger::run)?;
        server.spawn("alarms", Stage::StoppingNetwork, move |shard| {
            alarm_monitor.run(shard);
            Ok(())
        })?;
        Ok(server)
    }

    /// Has the first network thread accept clients on these ports, and no others.
    pub fn listen(&self, ports: Ports) {
        let mut shared = self.shard.lock();
        shared.mailboxes.listen(ports);
        self.shard.flush_outputs(shared);
    }

    pub fn close_clients(&self, reason: &str) {
        self.shard.with_engine(|engine| {
            let connections = engine.clients().connection_ids(None);
            _ = engine
                .execute(Actor::Operator, Command::CloseConnections { connections, reason: reason.into() });
        });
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

/// Dropping a server stops it: clients are told, all is synced, and a checkpoint is written. A leader's
/// clients go on with the next leader, so its engine is only abandoned.
impl Drop for Server {
    fn drop(&mut self) {
        let mut shared = self.shard.lock();
        // Without a journal thread, nothing more could become durable.
        if self.threads.iter().all(|(stage, _)| *stage != Stage::StoppingJournal) {
            shared.stage = Stage::Failed;
        } else {
            shared.stage = shared.stage.max(Stage::StoppingNetwork);
            shared.engine.stop();
        }
        self.shard.flush_outputs(shared);
        for stage in [Stage::StoppingNetwork, Stage::StoppingMaintenance, Stage::StoppingJournal] {
            self.shard.enter(stage);
            for (_, thread) in self.threads.extract_if(.., |(ends_at, _)| *ends_at == stage) {
                thread.join().expect("a panic ends the process");
            }
        }
    }
}

fn start_engine(
    context: &ProcessContext,
    state: DurableState,
    level: FeatureLevel,
    indexer: Arc<Indexer>,
    wakers: Vec<Waker>,
) -> Result<Shard, Error> {
    let mut seed = Seed::default();
    getrandom::fill(&mut seed)
        .map_err(|cause| Error::system("get random bytes")(std::io::Error::other(cause.to_string())))?;
    let (clock, settings) =
        (Clock::new(), settings::from_config(&context.config, &context.loopback_users, level)?);
    let engine = Engine::start(state, settings, clock.now(), seed);
    Ok(Shard::new(
        engine,
        indexer,
        clock,
        wakers,
        Arc::clone(&context.meters),
        Arc::clone(&context.on_failure),
    ))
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

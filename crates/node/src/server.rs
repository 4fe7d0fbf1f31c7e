//! Starting and stopping a broker.

use std::num::NonZero;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use leveret_config::Config;
use leveret_engine::{Broker, LoopbackUsers, Recovery, Seed};
use leveret_persistence::{Checkpointer, Indexer, Pager, StoreHandles};
use leveret_replication::{LeaderResources, Lease, stall_limit};
use leveret_store::{Options, RealDisk};
use mio::Poll;
use tracing::{error, info, warn};

use crate::alarms::Watch;
use crate::clock::Clock;
use crate::cluster::Healing;
use crate::journal::Vault;
use crate::meters::Meters;
use crate::network::{self, Network, Ports};
use crate::node::{Node, OnFailure, Stage};
use crate::{Error, journal, keeper, merger, pager, settings, watchdog};

/// Beyond this the core's lock is the limit, and more threads only wait for it.
const USUAL_MAX_NETWORK_THREADS: usize = 4;
const MAX_NETWORK_THREADS: usize = u64::BITS as usize;

/// What each start of the broker within one process has in common.
pub(crate) struct Setting {
    pub config: Config,
    pub loopback_users: LoopbackUsers,
    pub watch: Arc<Watch>,
    pub meters: Arc<Meters>,
    pub healing: Arc<Healing>,
    pub on_failure: OnFailure,
}

pub(crate) struct Server {
    node: Arc<Node>,
    /// Each with the stage at which it ends.
    threads: Vec<(Stage, JoinHandle<()>)>,
    /// For the network threads, until they are started.
    polls: Vec<Poll>,
}

impl Server {
    /// Recovers the data directory, and starts every thread that needs no client.
    pub fn start(setting: &Setting) -> Result<Self, Error> {
        let (recovery, StoreHandles { journal, checkpointer, pager, indexer, .. }) =
            recover(&setting.config)?;
        Self::run(setting, recovery, Vault::Journal(journal.into()), None, (checkpointer, pager, indexer))
    }

    /// As `start`, on the leader of a cluster.
    pub fn lead(setting: &Setting, resources: LeaderResources) -> Result<Self, Error> {
        let LeaderResources { state, replicated_log, lease, checkpointer, pager, indexer } = resources;
        Self::run(
            setting,
            state,
            Vault::Replicated(replicated_log),
            Some(lease),
            (checkpointer, pager, indexer),
        )
    }

    fn run(
        Setting { config, loopback_users, watch, meters, healing, on_failure }: &Setting,
        recovery: Recovery,
        mut journal: Vault,
        lease: Option<Lease>,
        (checkpointer, pager, indexer): (Checkpointer, Pager, Arc<Indexer>),
    ) -> Result<Self, Error> {
        let mut seed = Seed::default();
        getrandom::fill(&mut seed)
            .map_err(|cause| Error::system("get random bytes")(std::io::Error::other(cause.to_string())))?;
        let clock = Clock::new();
        let broker =
            Broker::start(recovery, settings::from_config(config, loopback_users)?, clock.now(), seed);

        let polls = (0..network_threads(config)).map(|_| network::poll_and_waker());
        let (polls, wakers): (Vec<_>, Vec<_>) = polls.collect::<Result<_, _>>()?;

        let mut node = Node::new(broker, indexer, clock, wakers, meters.clone(), on_failure.clone());
        node.lease = lease;
        let node = Arc::new(node);
        if let Some(cluster) = &config.cluster {
            watchdog::start(&node, stall_limit(cluster))?;
        }
        watch.look(Some(&node));
        if let Vault::Journal(journal) = &mut journal {
            journal.wait_for_room_with(journal::patience(Arc::clone(&node)));
        }
        let (watch, healing, is_leader) = (Arc::clone(watch), Arc::clone(healing), config.cluster.is_some());
        let mut server = Self { node, threads: Vec::new(), polls };

        server.spawn("journal", Stage::EndingJournal, move |node| journal::run(node, journal))?;
        server
            .spawn("keeper", Stage::EndingUpkeep, move |node| keeper::run(node, checkpointer, is_leader))?;
        server.spawn("pager", Stage::EndingUpkeep, move |node| pager::run(node, pager, &healing))?;
        server.spawn("merger", Stage::EndingNetwork, merger::run)?;
        server.spawn("alarms", Stage::EndingNetwork, move |node| {
            watch.run(node);
            Ok(())
        })?;
        Ok(server)
    }

    pub fn is_open(&self) -> bool {
        self.polls.is_empty()
    }

    /// Lets clients in.
    pub fn open(&mut self, mut ports: Ports) -> Result<(), Error> {
        for (index, poll) in std::mem::take(&mut self.polls).into_iter().enumerate() {
            let ports = std::mem::take(&mut ports);
            self.spawn(&format!("network-{index}"), Stage::EndingNetwork, move |node| {
                Network::new(node, index, poll, ports)?.run()
            })?;
        }
        Ok(())
    }

    pub fn node(&self) -> Arc<Node> {
        Arc::clone(&self.node)
    }

    fn spawn(
        &mut self,
        name: &str,
        ends_at: Stage,
        run: impl FnOnce(&Node) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let node = Arc::clone(&self.node);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            if let Err(error) = run(&node) {
                node.fail(error);
            }
        });
        self.threads.push((ends_at, thread.map_err(Error::system("start a thread"))?));
        Ok(())
    }
}

/// Dropping a server stops it: clients are told, all is synced, and a checkpoint is written.
impl Drop for Server {
    fn drop(&mut self) {
        let mut shared = self.node.lock();
        shared.stage = shared.stage.max(Stage::EndingNetwork);
        shared.broker.stop();
        self.node.announce(shared);
        for stage in [Stage::EndingNetwork, Stage::EndingUpkeep, Stage::EndingJournal] {
            self.node.enter(stage);
            for (_, thread) in self.threads.extract_if(.., |(ends_at, _)| *ends_at == stage) {
                thread.join().expect("a panic ends the process");
            }
        }
    }
}

fn recover(config: &Config) -> Result<(Recovery, StoreHandles), Error> {
    if leveret_replication::is_member(&config.data_dir) {
        return Err(Error::Member(config.data_dir.clone()));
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

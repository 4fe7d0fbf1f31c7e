//! One simulated node. Its process has a runtime of its own with a paused clock, so it can be frozen or killed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use leveret_gateway::Gateway;
use leveret_model::{FeatureLevel, Time};
use leveret_replication::{ClusterHandle, Error, LeaderRoute, Participant, Storage, Transport};
use leveret_store::{Disk, Options, SimulatedDisk};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio::time::{Instant, advance, sleep_until};

use crate::host::Host;
use crate::machine::SimulatedMachine;
use crate::network::{Network, Port};

pub const DATA: &str = "/data";
pub const FAILOVER_TIMEOUT_MS: u64 = 5000;
pub const EPOCH: Time = Time(1_800_000_000_000);

/// A defect that is put in on purpose, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    None,
    DisksIgnoreSyncs,
    GateSkipsCommits,
    /// They keep their clients after the leader has given those up.
    GatewaysNeverGiveUp,
}

pub fn name(index: usize) -> String {
    format!("node-{index}")
}

pub struct Process {
    pub host: Arc<Host>,
    pub handle: ClusterHandle,
    participant: Participant,
    running: JoinHandle<()>,
    started_ms: u64,
    runtime: Runtime,
}

pub struct Node {
    pub index: usize,
    pub disk: SimulatedDisk,
    pub hangs: Arc<AtomicU8>,
    pub process: Option<Process>,
    /// Counts its starts.
    pub run: u64,
    pub is_frozen: bool,
    /// Its disk has been told to fail, so its process may.
    pub expects_failure: bool,
    /// It stays down for as long as this is set.
    pub is_held_down: bool,
    /// It has been told to stop, and is handing over.
    pub is_stopping: bool,
    sabotage: Sabotage,
}

fn config(index: usize, count: usize) -> leveret_config::Cluster {
    leveret_config::Cluster {
        node: name(index),
        peers: (0..count).map(|index| (name(index), index.to_string())).collect(),
        listener: ([0; 4], 0).into(),
        secret: leveret_config::Secret::new("no transport needs it"),
        previous_secret: None,
        discovery: None,
        tls: None,
        election_timeout: Duration::from_millis(500),
        failover_timeout: Duration::from_millis(FAILOVER_TIMEOUT_MS),
        // So little that a node which was away often needs a whole copy.
        log_retention_bytes: 64 << 10,
    }
}

fn runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    #[cfg(tokio_unstable)]
    builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&fastrand::u64(..).to_le_bytes()));
    builder.enable_time().start_paused(true).build().unwrap()
}

impl Node {
    pub fn new(index: usize, sabotage: Sabotage) -> Self {
        let (hangs, process, run, is_frozen, expects_failure, is_held_down, is_stopping) = Default::default();
        let disk = SimulatedDisk::new(fastrand::u64(..));
        if sabotage == Sabotage::DisksIgnoreSyncs {
            disk.ignore_file_syncs();
        }
        Self {
            index,
            disk,
            hangs,
            process,
            run,
            is_frozen,
            expects_failure,
            is_held_down,
            is_stopping,
            sabotage,
        }
    }

    /// As a supervisor would, it tries again later if the disk is full or fails.
    pub fn start(&mut self, network: &Network, count: usize, now_ms: u64) {
        let runtime = runtime();
        let _entered = runtime.enter();
        // The clocks of machines differ a little.
        let started = (Instant::now(), EPOCH.plus_ms(now_ms + fastrand::u64(..200)));
        let machine = SimulatedMachine { disk: self.disk.clone(), hangs: Arc::clone(&self.hangs), started };
        let failover_timeout_ms =
            if self.sabotage == Sabotage::GatewaysNeverGiveUp { u64::MAX / 2 } else { FAILOVER_TIMEOUT_MS };
        let settings = leveret_gateway::Settings {
            failover_timeout_ms,
            handshake_timeout_ms: 10_000,
            memory_bytes: 1 << 20,
        };
        let host = Arc::new(Host {
            machine: machine.clone(),
            gateway: Gateway::new(settings, Time(0)).into(),
            gateway_wakeup: Default::default(),
            failure: Arc::default(),
            is_drained: false.into(),
            leader: None.into(),
            skips_commits: self.sabotage == Sabotage::GateSkipsCommits,
        });
        let options = Options { segment_bytes: 64 << 10, ..Options::default() };
        let storage = Storage { path: Path::new(DATA), options, max_feature_level: FeatureLevel::HIGHEST };
        let transport = || Ok::<_, Error>(Arc::new(Port(network.clone(), self.index)) as Arc<dyn Transport>);
        match Participant::open(
            config(self.index, count),
            (Arc::new(machine), storage),
            host.clone(),
            transport,
        ) {
            Ok(mut participant) => {
                let (handle, running) = (participant.handle(), runtime.spawn(participant.run()));
                self.process =
                    Some(Process { host, handle, participant, running, started_ms: now_ms, runtime });
                (self.run, self.is_stopping) = (self.run + 1, false);
            }
            Err(error) => self.excuse(&error),
        }
    }

    fn excuse(&self, error: &Error) {
        assert!(self.expects_failure, "{} has failed for no fault: {error}", name(self.index));
    }

    /// Lets the process run until then. Returns whether it has given up its files as damaged.
    pub fn run_until(&mut self, now_ms: u64, tick: Duration) -> bool {
        self.disk.sleep(tick);
        let Some(process) = self.process.as_ref().filter(|_| !self.is_frozen) else { return false };
        let until = process.host.machine.started.0 + Duration::from_millis(now_ms - process.started_ms);
        let _span = tracing::info_span!("node", index = self.index, now_ms).entered();
        process.runtime.block_on(async {
            // After a freeze, all timers are overdue at once.
            if Instant::now() + tick < until {
                advance(until - tick - Instant::now()).await;
            }
            sleep_until(until).await;
        });
        let failure = process.host.failure.lock().take();
        // A node that the majority needs keeps its files, and leaves it to another to lead.
        let can_be_spared = || process.runtime.block_on(async { process.handle.status().spare_voters() > 0 });
        let is_damaged = failure.as_ref().is_some_and(Error::is_damage) && can_be_spared();
        if let Some(error) = &failure {
            tracing::error!(%error, "the process ends");
            self.excuse(error);
        }
        if failure.is_some() || process.running.is_finished() {
            let process = self.process.take().expect("it has just run");
            drop(process.runtime);
            process.participant.close();
            if is_damaged && let Err(error) = process.participant.schedule_resync() {
                self.excuse(&error);
            }
        }
        is_damaged
    }

    pub fn stop(&mut self) {
        self.process.iter().for_each(|process| process.participant.stop());
        self.is_stopping = true;
    }

    /// Nothing that the process does on its way out reaches the disk.
    pub fn kill(&mut self) {
        self.disk.stop_after(0);
        if let Some(Process { runtime, participant, .. }) = self.process.take() {
            drop(runtime);
            participant.close();
        }
        self.disk.resume();
        self.is_frozen = false;
    }

    pub fn replace_disk(&mut self) {
        self.kill();
        self.disk = Self::new(self.index, self.sabotage).disk.clone();
    }

    /// Gives the gateway to the node's clients, unless its process is frozen or gone.
    pub fn with_gateway<T>(&self, act: impl FnOnce(&mut Gateway) -> T) -> Option<T> {
        let Process { host, runtime, .. } = self.process.as_ref().filter(|_| !self.is_frozen)?;
        let (_entered, mut gateway) = (runtime.enter(), host.gateway.lock());
        gateway.set_time(host.gateway_time());
        let result = act(&mut gateway);
        gateway.work();
        if gateway.due_for_leader().is_some() {
            host.gateway_wakeup.notify_one();
        }
        Some(result)
    }

    pub fn leads(&self) -> bool {
        self.process
            .as_ref()
            .is_some_and(|process| !self.is_frozen && process.handle.leader_route() == LeaderRoute::Local)
    }

    /// Runs `act` as an operator's request to this node does.
    pub fn operate<T: Future<Output: Send> + Send + 'static>(&self, act: impl FnOnce(ClusterHandle) -> T) {
        if let Some(process) = &self.process {
            process.runtime.spawn(act(process.handle.clone()));
        }
    }

    /// The voters that this node, as the leader, could count on at once.
    pub fn voters_caught_up(&self) -> usize {
        let Some(Process { handle, runtime, .. }) = self.process.as_ref().filter(|_| self.leads()) else {
            return 0;
        };
        let _entered = runtime.enter();
        handle
            .status()
            .nodes
            .iter()
            .filter(|node| node.has_caught_up() && node.lag_entries.is_none_or(|lag| lag < 20))
            .count()
    }

    pub fn set_drained(&self, is_drained: bool) {
        if let Some(process) = &self.process {
            process.host.is_drained.store(is_drained, Ordering::Relaxed);
            process.handle.set_drained(is_drained);
        }
    }

    pub fn takes_clients(&self) -> bool {
        let is_drained = |process: &Process| process.host.is_drained.load(Ordering::Relaxed);
        !self.is_frozen
            && !self.is_stopping
            && self.process.as_ref().is_some_and(|process| !is_drained(process))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

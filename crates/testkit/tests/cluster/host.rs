//! What stands in for the threads of a real node: it gives replication an engine and a gateway, and takes the
//! steps of the pager and of checkpoints.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leveret_engine::{Engine, Settings, Snapshot};
use leveret_gateway::Gateway;
use leveret_model::{BatchNumber, FeatureLevel, Time};
use leveret_persistence::{Checkpointer, EngineAccess, Pager};
use leveret_replication::{
    ClusterHost, Error, Health, JournalReport, LeaderEngine, LeaderResources, Machine, Outputs, PeerSocket,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::machine::SimulatedMachine;

/// So little that most messages are read back from disk.
const MESSAGE_MEMORY_BYTES: usize = 2 << 10;

pub struct Host {
    pub machine: SimulatedMachine,
    pub gateway: Mutex<Gateway>,
    pub gateway_wakeup: Notify,
    pub failure: Arc<Mutex<Option<Error>>>,
    pub is_drained: AtomicBool,
    pub leader: Mutex<Option<Arc<Leader>>>,
    /// To show that the simulation notices: the engine opens its gate without waiting for a commit.
    pub skips_commits: bool,
}

pub struct Leader {
    machine: SimulatedMachine,
    engine: Mutex<Engine>,
    is_running: AtomicBool,
    wakeup: Arc<Notify>,
    pager_wakeup: Notify,
    handles: Mutex<Option<(Checkpointer, Pager)>>,
    skips_commits: bool,
}

impl Host {
    pub fn gateway_time(&self) -> Time {
        Time(self.machine.started.0.elapsed().as_millis() as u64)
    }
}

impl ClusterHost for Host {
    fn lead(&self, resources: LeaderResources) -> Option<Arc<dyn LeaderEngine>> {
        let LeaderResources { state, wakeup, checkpointer, mut pager, .. } = resources;
        let settings = Settings {
            is_clustered: true,
            message_memory_bytes: MESSAGE_MEMORY_BYTES,
            ..Settings::default()
        };
        let engine = Engine::start(
            state,
            settings,
            self.machine.system_time(),
            std::array::from_fn(|_| fastrand::u8(..)),
        );
        engine.check_invariants();
        pager.fails_on_damage = true;
        let leader = Arc::new(Leader {
            machine: self.machine.clone(),
            engine: engine.into(),
            is_running: true.into(),
            wakeup,
            pager_wakeup: Notify::new(),
            handles: Some((checkpointer, pager)).into(),
            skips_commits: self.skips_commits,
        });
        let (working, failure) = (Arc::clone(&leader), Arc::clone(&self.failure));
        tokio::spawn(async move {
            let failed = tokio::select! { biased; failed = working.page() => failed, failed = working.checkpoint() => failed };
            if let Err(error) = failed {
                working.abandon();
                failure.lock().get_or_insert(error.into());
            }
        });
        *self.leader.lock() = Some(Arc::clone(&leader));
        Some(leader)
    }

    fn with_gateway(&self, act: &mut dyn FnMut(&mut Gateway)) {
        let mut gateway = self.gateway.lock();
        gateway.set_time(self.gateway_time());
        act(&mut gateway);
    }

    fn gateway_wakeup(&self) -> &Notify {
        &self.gateway_wakeup
    }

    fn unreadiness(&self) -> Option<&'static str> {
        None
    }

    fn accept_http(&self, _: Option<SocketAddr>, _: PeerSocket) {
        unreachable!("no simulated client speaks HTTP");
    }

    fn health(&self) -> Health {
        Health { is_drained: self.is_drained.load(Ordering::Relaxed), ..Health::default() }
    }

    fn apply_peer_alarms(&self, _: &[Health]) {}

    fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
    }
}

type Stored<T> = Result<T, leveret_store::Error>;

impl Leader {
    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    /// Waits until the disk has time. `None` once the engine has stopped.
    async fn use_disk<T>(&self, work: impl FnOnce(&mut Checkpointer, &mut Pager) -> T) -> Option<T> {
        self.machine.run_blocking(Box::new(|| ())).await;
        let mut handles = self.handles.lock();
        handles.as_mut().filter(|_| self.is_running()).map(|(checkpointer, pager)| work(checkpointer, pager))
    }

    async fn page(&self) -> Stored<()> {
        loop {
            while self.is_running() && !self.engine.lock().status().wants_paging() {
                self.pager_wakeup.notified().await;
            }
            let Some(paged) = self.use_disk(|_, pager| pager.turn(self)).await else { return Ok(()) };
            paged?;
        }
    }

    async fn checkpoint(&self) -> Stored<()> {
        while self.is_running() {
            sleep(Duration::from_millis(fastrand::u64(100..3000))).await;
            self.engine.lock().check_invariants();
            let snapshot = Checkpointer::take_snapshot(self);
            while self.is_running() && !self.await_durable(snapshot.batch) {
                sleep(Duration::from_millis(10)).await;
            }
            match self.use_disk(|checkpointer, _| self.store(checkpointer, &snapshot)).await {
                Some(Err(error)) if !error.is_disk_full() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn store(&self, checkpointer: &mut Checkpointer, snapshot: &Snapshot) -> Stored<()> {
        checkpointer.checkpoint(self, snapshot, snapshot.encode())?;
        checkpointer.reclaim(&checkpointer.live_set(snapshot, false), || true)?;
        checkpointer.prepare_spares()
    }
}

impl EngineAccess for Leader {
    fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        self.wakeup.notify_one();
        act(&mut self.engine.lock())
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        self.engine.lock().status().durable() >= batch
    }
}

impl LeaderEngine for Leader {
    fn step(&self, outputs: &mut Outputs, act: &mut dyn FnMut(&mut Engine, &mut Outputs)) -> bool {
        let engine = &mut *self.engine.lock();
        if self.is_running() {
            engine.set_time(self.machine.system_time());
            engine.take_outputs(|id, output| outputs.push((id, output)));
            act(engine, outputs);
            if self.skips_commits {
                let newest = engine.disk().await_all();
                engine.disk().committed(newest);
            }
            engine.take_outputs(|id, output| outputs.push((id, output)));
            engine.take_log_events(&mut Vec::new());
            if engine.status().wants_paging() {
                self.pager_wakeup.notify_one();
            }
        }
        self.is_running()
    }

    fn journal_synced(&self, _: JournalReport) {}

    fn raise_feature_level(&self, level: FeatureLevel) {
        self.engine.lock().raise_feature_level(level);
    }

    fn abandon(&self) {
        self.is_running.store(false, Ordering::Relaxed);
        self.wakeup.notify_one();
        self.pager_wakeup.notify_one();
    }

    fn stop(&self) {
        self.abandon();
        *self.handles.lock() = None;
    }
}

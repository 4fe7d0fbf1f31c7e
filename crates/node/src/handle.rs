//! The way into a broker for everything but AMQP.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_config::{Config, Limit, SocketOptions};
use leveret_engine::{Broker, Census, LoopbackUsers, Standing, Trace, TraceEvent};
use leveret_replication::ClusterHandle;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tracing::info;

use crate::alarms::Watch;
use crate::cluster::{Healing, Member, Recollection, RelayedRequests};
use crate::listener::listen;
use crate::network::Ports;
use crate::node::{Node, Stage};
use crate::server::{Server, Setting};
use crate::{Alarms, Error, Listener, Protocol, Resources, Vitals, machine, settings};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the broker is stopped")]
pub struct Stopped;

/// A broker that can be stopped and started again within one process.
#[derive(Clone)]
pub struct Handle(Arc<Host>);

enum Running {
    Alone(Server),
    Together(Member),
}

struct Host {
    setting: Setting,
    node_name: String,
    created: Instant,
    listeners: Mutex<Vec<Listener>>,
    shutdown: Notify,
    definitions_pending: watch::Sender<bool>,
    /// Locked for the whole of a start or a stop.
    running: Mutex<Option<Running>>,
    /// There while this process has a core.
    node: Mutex<Option<Arc<Node>>>,
    cluster: Mutex<Option<ClusterHandle>>,
    relayed_requests: RelayedRequests,
    recollection: Mutex<Recollection>,
    /// As the operator last set it. It outlasts a stop.
    consumer_timeout_ms: Mutex<Option<u64>>,
}

impl Handle {
    /// `on_failure` is called if the machine fails a running broker, which from then on confirms nothing.
    pub fn new(config: Config, on_failure: impl Fn(Error) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Host {
            node_name: machine::node_name(&config),
            created: Instant::now(),
            listeners: Mutex::default(),
            shutdown: Notify::new(),
            definitions_pending: watch::Sender::new(false),
            recollection: Mutex::default(),
            consumer_timeout_ms: Mutex::new(config.consumer_timeout_ms),
            setting: Setting {
                watch: Arc::new(Watch::new(&config)),
                meters: Arc::default(),
                healing: Arc::new(Healing::new(config.cluster.is_some())),
                loopback_users: settings::loopback_users(&config),
                config,
                on_failure: Arc::new(on_failure),
            },
            running: Mutex::new(None),
            node: Mutex::new(None),
            cluster: Mutex::new(None),
            relayed_requests: RelayedRequests::default(),
        }))
    }

    pub fn config(&self) -> &Config {
        &self.0.setting.config
    }

    pub fn loopback_users(&self) -> &LoopbackUsers {
        &self.0.setting.loopback_users
    }

    /// The first half of a start: the core can then be read and changed, but no client can reach it.
    /// In a cluster, the node takes part, and has a core whenever it leads. It blocks, and does nothing if running.
    pub fn recover(&self) -> Result<(), Error> {
        let mut running = self.0.running.lock();
        match (&*running, &self.config().cluster) {
            (Some(_), _) => {}
            (None, None) => {
                let server = Server::start(self.setting())?;
                self.adopt_core(server.node());
                *running = Some(Running::Alone(server));
            }
            (None, Some(cluster)) => {
                // A bad setting must not wait to show until this node leads.
                settings::from_config(self.config(), self.loopback_users())?;
                let member = Member::start(self, cluster)?;
                *self.0.cluster.lock() = Some(member.cluster_handle());
                *running = Some(Running::Together(member));
            }
        }
        Ok(())
    }

    pub(crate) fn setting(&self) -> &Setting {
        &self.0.setting
    }

    pub(crate) fn adopt_core(&self, node: Arc<Node>) {
        let timeout_ms = self.consumer_timeout_ms();
        node.lock().broker.set_consumer_timeout(timeout_ms);
        *self.0.node.lock() = Some(node);
    }

    pub(crate) fn abandon_core(&self) {
        self.recollect();
        *self.0.node.lock() = None;
    }

    pub(crate) fn recollection(&self) -> MutexGuard<'_, Recollection> {
        self.0.recollection.lock()
    }

    /// The second half of a start.
    pub fn open_ports(&self) -> Result<(), Error> {
        match &mut *self.0.running.lock() {
            Some(Running::Alone(server)) if !server.is_open() => server.open(Ports::open(self)?),
            Some(Running::Together(member)) => member.open(self),
            _ => Ok(()),
        }
    }

    pub(crate) fn definitions_pending(&self) -> &watch::Sender<bool> {
        &self.0.definitions_pending
    }

    /// Tells the clients, syncs everything and writes a checkpoint; in a cluster it hands over instead. It blocks.
    pub fn stop(&self) {
        let mut running = self.0.running.lock();
        match *running {
            Some(Running::Alone(_)) => self.abandon_core(),
            _ => self.recollect(),
        }
        self.0.listeners.lock().retain(|it| !it.protocol.is_amqp() && it.protocol != Protocol::Clustering);
        *running = None;
        *self.0.cluster.lock() = None;
    }

    /// `None` on a single node, and while the broker is stopped.
    pub fn cluster(&self) -> Option<ClusterHandle> {
        self.0.cluster.lock().clone()
    }

    pub fn relayed_requests(&self) -> &RelayedRequests {
        &self.0.relayed_requests
    }

    /// Ends the process, as a fault of the machine does.
    pub fn fail(&self, error: Error) {
        (self.0.setting.on_failure)(error);
    }

    /// Asks whoever runs the process to stop the broker and exit.
    pub fn request_shutdown(&self) {
        self.0.shutdown.notify_one();
    }

    pub async fn shutdown_requested(&self) {
        self.0.shutdown.notified().await;
    }

    /// Opens a port that does not block, and lists it among the node's listeners.
    pub fn listen(&self, protocol: Protocol, address: SocketAddr) -> Result<TcpListener, Error> {
        let options =
            if protocol.is_amqp() { self.0.setting.config.socket_options } else { SocketOptions::default() };
        let socket = listen(address, &options)?;
        let address = socket.local_addr().map_err(Error::system("find a listener's address"))?;
        info!(%address, "listening for {}", protocol.purpose());
        self.0.listeners.lock().push(Listener { protocol, address });
        Ok(socket)
    }

    pub fn listeners(&self) -> Vec<Listener> {
        self.0.listeners.lock().clone()
    }

    pub fn amqp_addresses(&self) -> Vec<SocketAddr> {
        let plain = self.listeners().into_iter().filter(|listener| listener.protocol == Protocol::Amqp);
        plain.map(|listener| listener.address).collect()
    }

    /// Whether it has a core, or takes part in a cluster.
    pub fn is_started(&self) -> bool {
        self.node().is_ok() || self.cluster().is_some()
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.0.created.elapsed()
    }

    pub fn node_name(&self) -> &str {
        &self.0.node_name
    }

    /// Measures afresh, and may tell the core of an alarm: never call it inside `read` or `call`.
    pub fn vitals(&self) -> Vitals {
        let (resources, alarms) = self.look();
        let data_dir = &self.0.setting.config.data_dir;
        Vitals {
            node_name: self.0.node_name.clone(),
            pid: std::process::id(),
            uptime: self.0.created.elapsed(),
            is_running: self.is_started(),
            data_dir: std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.clone()),
            listeners: self.listeners(),
            resources,
            alarms,
            open_descriptors: machine::open_descriptors(),
            descriptor_limit: machine::descriptor_limit(),
            journal: *self.0.setting.meters.journal.lock(),
        }
    }

    /// It holds at once, and until the process ends.
    pub fn set_memory_high_watermark(&self, limit: Limit) {
        self.0.setting.watch.limits.lock().memory = limit;
        info!(limit_bytes = self.look().0.memory_limit_bytes, "memory high watermark set");
        self.replan_watch();
    }

    /// It holds at once, and until the process ends.
    pub fn set_disk_free_limit(&self, limit: Limit) {
        self.0.setting.watch.limits.lock().disk = limit;
        info!(limit_bytes = self.look().0.disk_free_limit_bytes, "disk free limit set");
        self.replan_watch();
    }

    pub fn consumer_timeout_ms(&self) -> Option<u64> {
        *self.0.consumer_timeout_ms.lock()
    }

    /// It holds at once, and until the process ends.
    pub async fn set_consumer_timeout(&self, timeout_ms: Option<u64>) {
        *self.0.consumer_timeout_ms.lock() = timeout_ms;
        // A core that starts later is told then.
        _ = self.call(|broker| broker.set_consumer_timeout(timeout_ms)).await;
        info!(timeout_ms, "consumer timeout set");
    }

    pub(crate) fn look(&self) -> (Resources, Alarms) {
        self.0.setting.watch.look(self.node().ok().as_deref())
    }

    pub(crate) fn replan_watch(&self) {
        if let Ok(node) = self.node() {
            node.watch_bell.notify_one();
        }
    }

    /// Looks at the core. All traffic waits meanwhile, so `look` must be brief.
    pub fn read<T>(&self, look: impl FnOnce(&Broker) -> T) -> Result<T, Stopped> {
        let node = self.node()?;
        let shared = node.lock();
        Ok(look(&shared.broker))
    }

    /// Changes the core. The result passes the gate: it comes once all that it could report is durable.
    pub async fn call<T>(&self, change: impl FnOnce(&mut Broker) -> T) -> Result<T, Stopped> {
        let (result, batch, mut durable, lease) = {
            let node = self.node()?;
            let mut shared = node.lock();
            if shared.stage != Stage::Running {
                return Err(Stopped);
            }
            let result = change(&mut shared.broker);
            shared.broker.work();
            let batch = shared.broker.await_all();
            node.announce(shared);
            (result, batch, node.durable.subscribe(), node.lease.clone())
        };
        durable.wait_for(|&durable| durable >= batch).await.map_err(|_| Stopped)?;
        match lease {
            Some(lease) if !lease.wait().await => Err(Stopped),
            _ => Ok(result),
        }
    }

    /// Finishes what `Broker::begin_trace` began. It reads the disk, and blocks.
    pub fn trace(&self, trace: Trace) -> Result<Result<Vec<TraceEvent>, Error>, Stopped> {
        Ok(self.node()?.indexer.trace(trace).map_err(Error::from))
    }

    /// Finishes what `Broker::begin_census` began. It reads the disk, and blocks until `emit` has had
    /// every id or has returned false.
    pub fn census(
        &self,
        census: &Census,
        mut emit: impl FnMut(Standing<'_>) -> bool,
    ) -> Result<Result<(), Error>, Stopped> {
        let node = self.node()?;
        let counted = node.indexer.census(census, |standing| node.is_running() && emit(standing));
        if node.is_running() { Ok(counted.map_err(Error::from)) } else { Err(Stopped) }
    }

    /// What deduplication keys and the ledger take on disk.
    pub fn index_bytes(&self) -> Result<u64, Stopped> {
        Ok(self.node()?.indexer.bytes())
    }

    /// Waits until `Broker::take_loan_call` has said yes, or the broker stops. It is for one task only.
    pub async fn loan_call(&self) -> Result<(), Stopped> {
        self.node()?.loan_bell.notified().await;
        Ok(())
    }

    pub(crate) fn node(&self) -> Result<Arc<Node>, Stopped> {
        self.0.node.lock().clone().ok_or(Stopped)
    }
}

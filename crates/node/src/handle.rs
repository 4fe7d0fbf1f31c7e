//! The interface to a node for everything but AMQP: the API, webhooks and the binary.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use leveret_config::{Config, EnabledPlugins, Limit, SocketOptions, Tls};
use leveret_engine::{Engine, LedgerScan, LoopbackUsers, MessageStatus, Trace, Traced};
use leveret_model::{Actor, Command, FeatureLevel, FromAnswer, LocalClient, Requester};
use leveret_persistence::EngineAccess;
use leveret_replication::ClusterHandle;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tracing::info;

use crate::alarms::AlarmMonitor;
use crate::cluster::{CachedMetadata, ClusterMember, ProxiedRequests, ResyncPolicy};
use crate::listener::listen;
use crate::logins::AuthBackends;
use crate::network::Ports;
use crate::server::{ProcessContext, Server};
use crate::shard::Shard;
use crate::{
    Alarms, Certificates, Error, FederationWatch, Listener, LocalConnection, NodeStats, Protocol, Resources,
    Served, SessionError, commands, lone_pod, machine, settings,
};

/// RabbitMQ's words.
const DRAINED: &str = "Node was put into maintenance mode";

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the broker is stopped")]
pub struct Stopped;

/// A node, whose broker can be stopped and started again within one process. Clones share it.
///
/// To start it, call [`Self::recover`], import any definitions, and call [`Self::open_ports`]. Then
/// [`Self::read`] inspects the engine, [`Self::execute`] gives it a command, and [`Self::connect`] opens a
/// session. All fail with [`Stopped`] while there is no engine, as on a follower.
/// [`Self::stop`] undoes the start.
#[derive(Clone)]
pub struct Handle(Arc<NodeInner>);

enum Running {
    Standalone(Server),
    Clustered(ClusterMember),
}

impl Running {
    fn listen(&self, ports: Ports) {
        match self {
            Self::Standalone(server) => server.listen(ports),
            Self::Clustered(member) => member.listen(ports),
        }
    }
}

struct NodeInner {
    context: ProcessContext,
    node_name: String,
    created: Instant,
    listeners: Mutex<Vec<Listener>>,
    certificates: Mutex<Vec<(Tls, Arc<Certificates>)>>,
    shutdown: Notify,
    definitions_pending: watch::Sender<bool>,
    /// Locked for the whole of a start or a stop.
    running: Mutex<Option<Running>>,
    /// Set while the messaging ports are open. It ends when they have closed.
    ports_closed: Mutex<Option<mpsc::Receiver<()>>>,
    is_drained: AtomicBool,
    /// The configuration with the listeners of the plugins that are enabled now.
    served_config: Mutex<Arc<Config>>,
    /// Set while this process runs an engine.
    shard: Mutex<Option<Arc<Shard>>>,
    cluster: Mutex<Option<ClusterHandle>>,
    proxied_requests: ProxiedRequests,
    /// Set by the first start, if the configuration names any.
    auth_backends: OnceLock<AuthBackends>,
    cached_metadata: Mutex<CachedMetadata>,
    /// The timeout as the operator last set it. It outlasts a stop.
    consumer_timeout_ms: Mutex<Option<u64>>,
}

impl Handle {
    /// `max_feature_level` is the highest level that the node supports, as a rule [`FeatureLevel::HIGHEST`]. A
    /// single node runs at that level, and a cluster at the lowest of its members'.
    ///
    /// `on_failure` is called on a fault of the machine, such as a failed write. From then on the broker
    /// confirms nothing.
    pub fn new(
        config: Config,
        max_feature_level: FeatureLevel,
        on_failure: impl Fn(Error) + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(NodeInner {
            node_name: machine::node_name(&config),
            served_config: Mutex::new(Arc::new(config.clone())),
            created: Instant::now(),
            listeners: Mutex::default(),
            certificates: Mutex::default(),
            shutdown: Notify::new(),
            definitions_pending: watch::Sender::new(false),
            cached_metadata: Mutex::default(),
            consumer_timeout_ms: Mutex::new(config.consumer_timeout_ms),
            context: ProcessContext {
                alarm_monitor: Arc::new(AlarmMonitor::new(&config)),
                meters: Arc::default(),
                resync_policy: Arc::new(ResyncPolicy::new(config.cluster.is_some())),
                loopback_users: settings::loopback_users(&config),
                config,
                max_feature_level,
                on_failure: Arc::new(on_failure),
            },
            running: Mutex::new(None),
            ports_closed: Mutex::new(None),
            is_drained: false.into(),
            shard: Mutex::new(None),
            cluster: Mutex::new(None),
            proxied_requests: ProxiedRequests::default(),
            auth_backends: OnceLock::new(),
        }))
    }

    pub fn config(&self) -> &Config {
        &self.0.context.config
    }

    pub fn loopback_users(&self) -> &LoopbackUsers {
        &self.0.context.loopback_users
    }

    /// The first half of a start: the engine can then be read and changed, but no client can reach it. In a
    /// cluster, the node joins Raft, and has an engine whenever it leads. It blocks, and does nothing if
    /// already running.
    pub fn recover(&self) -> Result<(), Error> {
        let mut running = self.0.running.lock();
        if self.auth_backends().is_none()
            && let Some(backends) = AuthBackends::new(self.config())?
        {
            self.0.auth_backends.get_or_init(|| backends);
        }
        match (&*running, &self.config().cluster) {
            (Some(_), _) => {}
            (None, None) => {
                lone_pod::check(self.config())?;
                let server = Server::start(self.context())?;
                self.attach_shard(server.shard());
                *running = Some(Running::Standalone(server));
            }
            (None, Some(cluster)) => {
                // Checks the settings now, so that a bad one does not show only when this node becomes the
                // leader.
                settings::from_config(
                    self.config(),
                    self.loopback_users(),
                    self.context().max_feature_level,
                )?;
                let member = ClusterMember::start(self, cluster)?;
                *self.0.cluster.lock() = Some(member.cluster_handle());
                *running = Some(Running::Clustered(member));
            }
        }
        Ok(())
    }

    pub(crate) fn context(&self) -> &ProcessContext {
        &self.0.context
    }

    pub(crate) fn auth_backends(&self) -> Option<&AuthBackends> {
        self.0.auth_backends.get()
    }

    pub(crate) fn attach_shard(&self, shard: Arc<Shard>) {
        self.auth_backends().inspect(|backends| backends.serve(&shard, &self.config().auth.chain));
        let timeout_ms = self.consumer_timeout_ms();
        _ = shard
            .with_engine(|engine| engine.execute(Actor::Operator, Command::SetConsumerTimeout(timeout_ms)));
        *self.0.shard.lock() = Some(shard);
    }

    pub(crate) fn detach_shard(&self, shard: &Arc<Shard>) {
        self.refresh_cached_metadata();
        self.0.shard.lock().take_if(|attached| Arc::ptr_eq(attached, shard));
    }

    pub(crate) fn cached_metadata(&self) -> MutexGuard<'_, CachedMetadata> {
        self.0.cached_metadata.lock()
    }

    /// The second half of a start: accepts AMQP clients. It also ends a drain.
    pub fn open_ports(&self) -> Result<(), Error> {
        let (running, mut ports_closed) = (self.0.running.lock(), self.0.ports_closed.lock());
        if let Some(running) = running.as_ref().filter(|_| ports_closed.is_none()) {
            let (ports, on_close) = Ports::open(self, &self.served_config())
                .inspect_err(|_| self.unlist_messaging_listeners())?;
            running.listen(ports);
            *ports_closed = Some(on_close);
            self.set_drained(false);
        }
        Ok(())
    }

    fn served_config(&self) -> Arc<Config> {
        Arc::clone(&self.0.served_config.lock())
    }

    /// Opens the usual ports of these plugins, and closes those of others. No other port or client is touched, and
    /// after an error nothing has changed. It blocks.
    pub fn apply_plugins(&self, enabled: &EnabledPlugins) -> Result<(), Error> {
        let (running, mut ports_closed) = (self.0.running.lock(), self.0.ports_closed.lock());
        let mut config = self.config().clone();
        config.apply_plugins(enabled);
        if let Some(running) = running.as_ref().filter(|_| ports_closed.is_some()) {
            let before = self.listeners();
            let (ports, on_close) =
                Ports::open(self, &config).inspect_err(|_| *self.0.listeners.lock() = before)?;
            self.0.listeners.lock().retain(|it| !it.protocol.is_messaging() || ports.has(it.protocol));
            running.listen(ports);
            ports_closed.replace(on_close).into_iter().for_each(|on_close| _ = on_close.recv());
        }
        *self.0.served_config.lock() = Arc::new(config);
        Ok(())
    }

    /// Closes the messaging ports and this node's clients, and in a cluster has another node lead. It blocks.
    pub fn drain(&self) -> Result<(), Stopped> {
        let running = self.0.running.lock();
        let running = running.as_ref().ok_or(Stopped)?;
        self.set_drained(true);
        running.listen(Ports::default());
        self.0.ports_closed.lock().take().into_iter().for_each(|on_close| _ = on_close.recv());
        self.unlist_messaging_listeners();
        match running {
            Running::Standalone(server) => server.close_clients(DRAINED),
            Running::Clustered(member) => member.close_clients(DRAINED),
        }
        Ok(())
    }

    fn unlist_messaging_listeners(&self) {
        self.0.listeners.lock().retain(|listener| !listener.protocol.is_messaging());
    }

    fn set_drained(&self, is_drained: bool) {
        self.0.is_drained.store(is_drained, Ordering::Relaxed);
        self.cluster().inspect(|cluster| cluster.set_drained(is_drained));
    }

    pub fn is_drained(&self) -> bool {
        self.0.is_drained.load(Ordering::Relaxed)
    }

    pub(crate) fn definitions_pending(&self) -> &watch::Sender<bool> {
        &self.0.definitions_pending
    }

    /// Closes the connections, syncs everything and writes a checkpoint; a leader hands over in place of the
    /// checkpoint. It blocks.
    pub fn stop(&self) {
        let mut running = self.0.running.lock();
        match &*running {
            Some(Running::Standalone(server)) => self.detach_shard(&server.shard()),
            _ => self.refresh_cached_metadata(),
        }
        self.0
            .listeners
            .lock()
            .retain(|it| !it.protocol.is_messaging() && it.protocol != Protocol::Clustering);
        *running = None;
        *self.0.ports_closed.lock() = None;
        self.set_drained(false);
        *self.0.cluster.lock() = None;
    }

    /// `None` on a single node, and while the broker is stopped.
    pub fn cluster(&self) -> Option<ClusterHandle> {
        self.0.cluster.lock().clone()
    }

    pub fn proxied_requests(&self) -> &ProxiedRequests {
        &self.0.proxied_requests
    }

    /// Ends the process, as a fault of the machine does.
    pub fn fail(&self, error: Error) {
        (self.0.context.on_failure)(error);
    }

    /// Asks whoever runs the process to stop the broker and exit.
    pub fn request_shutdown(&self) {
        self.0.shutdown.notify_one();
    }

    pub async fn shutdown_requested(&self) {
        self.0.shutdown.notified().await;
    }

    /// Opens a non-blocking listener, and lists it among the node's listeners.
    pub fn listen(&self, protocol: Protocol, address: SocketAddr) -> Result<TcpListener, Error> {
        self.listen_with(protocol, address, &SocketOptions::default())
    }

    pub(crate) fn listen_with(
        &self,
        protocol: Protocol,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> Result<TcpListener, Error> {
        let socket = listen(address, options)?;
        let address = socket.local_addr().map_err(Error::system("find a listener's address"))?;
        info!(%address, "listening for {}", protocol.purpose());
        self.0.listeners.lock().push(Listener { protocol, address });
        Ok(socket)
    }

    /// Reads the files of `tls`, and goes on watching them. They outlast their listener, or a drain would discard the
    /// revocation lists in force.
    pub fn load_certificates(&self, tls: &Tls) -> Result<Arc<Certificates>, Error> {
        if let Some((_, loaded)) = self.0.certificates.lock().iter().find(|(known, _)| known == tls) {
            return Ok(Arc::clone(loaded));
        }
        let loaded = Certificates::load(tls)?;
        self.0.certificates.lock().push((tls.clone(), Arc::clone(&loaded)));
        Ok(loaded)
    }

    /// The certificates and revocation lists of all listeners.
    pub fn served(&self) -> Served {
        let all = self.0.certificates.lock();
        all.iter().map(|(_, it)| it.served()).fold(Served::default(), Served::join)
    }

    pub fn listeners(&self) -> Vec<Listener> {
        self.0.listeners.lock().clone()
    }

    pub fn amqp_addresses(&self) -> Vec<SocketAddr> {
        let plain = self.listeners().into_iter().filter(|listener| listener.protocol == Protocol::Amqp);
        plain.map(|listener| listener.address).collect()
    }

    /// Whether it has an engine, or takes part in a cluster.
    pub fn is_started(&self) -> bool {
        self.shard().is_ok() || self.cluster().is_some()
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.0.created.elapsed()
    }

    pub fn node_name(&self) -> &str {
        &self.0.node_name
    }

    /// Measures afresh, and may tell the engine of an alarm: never call it inside `read`.
    pub fn node_stats(&self) -> NodeStats {
        let (resources, alarms) = self.check_alarms();
        let data_dir = &self.0.context.config.data_dir;
        NodeStats {
            node_name: self.0.node_name.clone(),
            pid: std::process::id(),
            uptime: self.0.created.elapsed(),
            is_running: self.is_started(),
            is_drained: self.is_drained(),
            expired_revocation_list: self.served().expired_list().map(String::from),
            data_dir: std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.clone()),
            listeners: self.listeners(),
            plugins: self.served_config().protocol_plugins(),
            resources,
            alarms,
            open_descriptors: machine::open_descriptors(),
            descriptor_limit: machine::descriptor_limit(),
            journal: *self.0.context.meters.journal.lock(),
            lock_busy: self.0.context.meters.lock_busy(),
        }
    }

    /// Takes effect at once, and lasts until the process ends.
    pub fn set_memory_high_watermark(&self, limit: Limit) {
        self.0.context.alarm_monitor.limits.lock().memory = limit;
        info!(limit_bytes = self.check_alarms().0.memory_limit_bytes, "memory high watermark set");
        self.wake_alarm_monitor();
    }

    /// Takes effect at once, and lasts until the process ends.
    pub fn set_disk_free_limit(&self, limit: Limit) {
        self.0.context.alarm_monitor.limits.lock().disk = limit;
        info!(limit_bytes = self.check_alarms().0.disk_free_limit_bytes, "disk free limit set");
        self.wake_alarm_monitor();
    }

    pub fn consumer_timeout_ms(&self) -> Option<u64> {
        *self.0.consumer_timeout_ms.lock()
    }

    /// Takes effect at once, and lasts until the process ends.
    pub async fn set_consumer_timeout(&self, timeout_ms: Option<u64>) {
        *self.0.consumer_timeout_ms.lock() = timeout_ms;
        // If there is no engine now, `attach_shard` tells the next one.
        _ = self.execute::<()>(Actor::Operator, Command::SetConsumerTimeout(timeout_ms)).await;
        info!(timeout_ms, "consumer timeout set");
    }

    pub(crate) fn check_alarms(&self) -> (Resources, Alarms) {
        self.0.context.alarm_monitor.check(self.shard().ok().as_deref())
    }

    pub(crate) fn wake_alarm_monitor(&self) {
        if let Ok(shard) = self.shard() {
            shard.alarms_wakeup.notify_one();
        }
    }

    /// Runs `inspect` under the engine's lock. All traffic waits meanwhile, so it must be brief.
    pub fn read<T>(&self, inspect: impl FnOnce(&Engine) -> T) -> Result<T, Stopped> {
        let shard = self.shard()?;
        let shared = shard.lock();
        let found = inspect(&shared.engine);
        // A listing reads slice after slice, and would take the lock again before a waiting thread had woken.
        shared.unlock_fair();
        Ok(found)
    }

    /// Has the engine carry out a command, in slices if it is long. The answer passes the gate: it comes once
    /// all that it could report is durable. `T` is the type of answer that the command has.
    pub async fn execute<T: FromAnswer>(
        &self,
        by: impl Into<Requester>,
        command: Command,
    ) -> Result<Result<T, leveret_model::Error>, Stopped> {
        Ok(commands::execute(self.shard()?, by.into(), command).await?.map(T::from_answer))
    }

    /// As `execute`, for a login to the console or its end. Only a cluster waits for the disk, so that an operator
    /// can log in to a single node whose disk is full.
    pub async fn change_console_logins(&self, by: Requester, command: Command) -> Result<(), Stopped> {
        let shard = self.shard()?;
        if shard.leadership.is_some() {
            return commands::execute(shard, by, command).await.map(drop);
        }
        self.execute_unawaited(by, command);
        Ok(())
    }

    /// For a command whose answer nobody needs. Without an engine, it does nothing.
    pub fn execute_unawaited(&self, by: Requester, command: Command) {
        _ = self.shard().map(|shard| shard.with_engine(|engine| engine.execute(by, command)));
    }

    pub fn watch_federation(&self) -> Result<FederationWatch, Stopped> {
        Ok(FederationWatch::new(&self.shard()?))
    }

    pub fn connect(&self, client: &LocalClient) -> Result<LocalConnection, SessionError> {
        LocalConnection::open(&self.shard()?, client)
    }

    /// Finishes what `LedgerReader::begin_trace` began. It reads the disk, and blocks.
    pub fn trace(&self, trace: Trace) -> Result<Result<Traced, Error>, Stopped> {
        Ok(self.shard()?.indexer.trace(trace).map_err(Error::from))
    }

    /// Finishes what `LedgerReader::begin_scan` began. It reads the disk, and blocks until `emit` has had
    /// every id or has returned false.
    pub fn scan(
        &self,
        scan: &LedgerScan,
        mut emit: impl FnMut(MessageStatus<'_>) -> bool,
    ) -> Result<Result<(), Error>, Stopped> {
        let shard = self.shard()?;
        let counted = shard.indexer.scan(scan, |status| shard.is_running() && emit(status));
        if shard.is_running() { Ok(counted.map_err(Error::from)) } else { Err(Stopped) }
    }

    /// What deduplication keys and the ledger take on disk.
    pub fn index_bytes(&self) -> Result<u64, Stopped> {
        Ok(self.shard()?.indexer.bytes())
    }

    /// Waits until a runtime parameter may have changed since this call, or the engine stops. So call it before reading them.
    pub fn parameters_changed(&self) -> impl Future<Output = Result<(), Stopped>> + use<> {
        let changes = self.shard().map(|shard| shard.parameters_wakeup.subscribe());
        async { changes?.changed().await.map_err(|_| Stopped) }
    }

    pub(crate) fn shard(&self) -> Result<Arc<Shard>, Stopped> {
        self.0.shard.lock().clone().ok_or(Stopped)
    }
}

//! The way into a broker for everything but AMQP.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Instant;

use leveret_config::{Config, Limit, SocketOptions};
use leveret_core::{Administrators, Broker, Census, LoginRefusal, Standing, Time, Trace, TraceEvent, User};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::info;

use crate::alarms::Watch;
use crate::listener::listen;
use crate::meters::Meters;
use crate::network::Ports;
use crate::node::{Node, OnFailure, Stage};
use crate::server::Server;
use crate::{Alarms, Error, Listener, Protocol, Resources, Vitals, machine};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the broker is stopped")]
pub struct Stopped;

/// A broker that can be stopped and started again within one process.
#[derive(Clone)]
pub struct Handle(Arc<Host>);

struct Host {
    config: Config,
    node_name: String,
    created: Instant,
    watch: Arc<Watch>,
    meters: Arc<Meters>,
    listeners: Mutex<Vec<Listener>>,
    shutdown: Notify,
    on_failure: OnFailure,
    /// Locked for the whole of a start or a stop.
    server: Mutex<Option<Server>>,
    node: Mutex<Option<Arc<Node>>>,
    /// As they were at the last stop.
    administrators: Mutex<Administrators>,
    /// As the operator last set it. It outlasts a stop.
    consumer_timeout_ms: Mutex<Option<u64>>,
}

impl Handle {
    /// `on_failure` is called if the machine fails a running broker, which from then on confirms nothing.
    pub fn new(config: Config, on_failure: impl Fn(Error) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Host {
            node_name: machine::node_name(),
            created: Instant::now(),
            watch: Arc::new(Watch::new(&config)),
            meters: Arc::default(),
            listeners: Mutex::default(),
            shutdown: Notify::new(),
            administrators: Mutex::default(),
            consumer_timeout_ms: Mutex::new(config.consumer_timeout_ms),
            config,
            on_failure: Arc::new(on_failure),
            server: Mutex::new(None),
            node: Mutex::new(None),
        }))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The first half of a start: the core can then be read and changed, but no client can reach it.
    /// It blocks, and does nothing if running.
    pub fn recover(&self) -> Result<(), Error> {
        let Host { config, watch, meters, on_failure, .. } = &*self.0;
        let mut server = self.0.server.lock();
        if server.is_none() {
            let started =
                Server::start(config, Arc::clone(watch), Arc::clone(meters), Arc::clone(on_failure))?;
            let (node, timeout_ms) = (server.insert(started).node(), self.consumer_timeout_ms());
            node.lock().broker.set_consumer_timeout(timeout_ms);
            *self.0.node.lock() = Some(node);
        }
        Ok(())
    }

    /// The second half of a start.
    pub fn open_ports(&self) -> Result<(), Error> {
        let mut server = self.0.server.lock();
        let Some(server) = server.as_mut().filter(|server| !server.is_open()) else { return Ok(()) };
        server.open(Ports::open(self)?)
    }

    /// Tells the clients, syncs everything and writes a checkpoint. It blocks.
    pub fn stop(&self) {
        let mut server = self.0.server.lock();
        if let Ok(administrators) = self.read(Broker::administrators) {
            *self.0.administrators.lock() = administrators;
        }
        *self.0.node.lock() = None;
        self.0.listeners.lock().retain(|listener| !listener.protocol.is_amqp());
        *server = None;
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
            if protocol.is_amqp() { self.0.config.socket_options } else { SocketOptions::default() };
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

    pub fn node_name(&self) -> &str {
        &self.0.node_name
    }

    /// Measures afresh, and may tell the core of an alarm: never call it inside `read` or `call`.
    pub fn vitals(&self) -> Vitals {
        let (resources, alarms) = self.look();
        let data_dir = &self.0.config.data_dir;
        Vitals {
            node_name: self.0.node_name.clone(),
            pid: std::process::id(),
            uptime: self.0.created.elapsed(),
            is_running: self.node().is_ok(),
            data_dir: std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.clone()),
            listeners: self.listeners(),
            resources,
            alarms,
            open_descriptors: machine::open_descriptors(),
            descriptor_limit: machine::descriptor_limit(),
            journal: *self.0.meters.journal.lock(),
        }
    }

    /// It holds at once, and until the process ends.
    pub fn set_memory_high_watermark(&self, limit: Limit) {
        self.0.watch.limits.lock().memory = limit;
        info!(limit_bytes = self.look().0.memory_limit_bytes, "memory high watermark set");
        self.replan_watch();
    }

    /// It holds at once, and until the process ends.
    pub fn set_disk_free_limit(&self, limit: Limit) {
        self.0.watch.limits.lock().disk = limit;
        info!(limit_bytes = self.look().0.disk_free_limit_bytes, "disk free limit set");
        self.replan_watch();
    }

    pub fn consumer_timeout_ms(&self) -> Option<u64> {
        *self.0.consumer_timeout_ms.lock()
    }

    /// It holds at once, and until the process ends.
    pub async fn set_consumer_timeout(&self, timeout_ms: Option<u64>) -> Result<(), Stopped> {
        self.call(|broker| {
            *self.0.consumer_timeout_ms.lock() = timeout_ms;
            broker.set_consumer_timeout(timeout_ms);
        })
        .await?;
        info!(timeout_ms, "consumer timeout set");
        Ok(())
    }

    /// Checks a login to the management API. A stopped broker knows only its administrators.
    pub fn authenticate(&self, user: &[u8], password: &[u8], peer: IpAddr) -> Result<User, LoginRefusal> {
        self.read(|broker| broker.authenticate(user, password, peer).cloned()).unwrap_or_else(|Stopped| {
            let now = Time(self.0.created.elapsed().as_millis() as u64);
            self.0.administrators.lock().authenticate(user, password, peer, now).cloned()
        })
    }

    fn look(&self) -> (Resources, Alarms) {
        self.0.watch.look(self.node().ok().as_deref())
    }

    fn replan_watch(&self) {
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
        let (result, batch, mut durable) = {
            let node = self.node()?;
            let mut shared = node.lock();
            if shared.stage != Stage::Running {
                return Err(Stopped);
            }
            let result = change(&mut shared.broker);
            shared.broker.work();
            let batch = shared.broker.await_all();
            node.announce(shared);
            (result, batch, node.durable.subscribe())
        };
        durable.wait_for(|&durable| durable >= batch).await.map_err(|_| Stopped)?;
        Ok(result)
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

    fn node(&self) -> Result<Arc<Node>, Stopped> {
        self.0.node.lock().clone().ok_or(Stopped)
    }
}

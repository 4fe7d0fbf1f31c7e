//! The way into a broker for everything but AMQP.

use std::net::SocketAddr;
use std::sync::Arc;

use leveret_config::Config;
use leveret_core::Broker;
use parking_lot::Mutex;

use crate::Error;
use crate::node::{Node, OnFailure, Stage};
use crate::server::Server;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the broker is stopped")]
pub struct Stopped;

/// A broker that can be stopped and started again within one process.
#[derive(Clone)]
pub struct Handle(Arc<Host>);

struct Host {
    config: Config,
    on_failure: OnFailure,
    /// Locked for the whole of a start or a stop.
    server: Mutex<Option<Server>>,
    node: Mutex<Option<Arc<Node>>>,
}

impl Handle {
    /// `on_failure` is called if the machine fails a running broker, which from then on confirms nothing.
    pub fn new(config: Config, on_failure: impl Fn(Error) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Host {
            config,
            on_failure: Arc::new(on_failure),
            server: Mutex::new(None),
            node: Mutex::new(None),
        }))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Recovers the data directory, then opens the AMQP ports. It blocks, and does nothing if running.
    pub fn start(&self) -> Result<(), Error> {
        let mut server = self.0.server.lock();
        if server.is_none() {
            let started = server.insert(Server::start(&self.0.config, Arc::clone(&self.0.on_failure))?);
            *self.0.node.lock() = Some(started.node());
        }
        Ok(())
    }

    /// Tells the clients, syncs everything and writes a checkpoint. It blocks.
    pub fn stop(&self) {
        let mut server = self.0.server.lock();
        *self.0.node.lock() = None;
        *server = None;
    }

    pub fn amqp_addresses(&self) -> Vec<SocketAddr> {
        self.0.server.lock().as_ref().map(|server| server.amqp_addresses().to_vec()).unwrap_or_default()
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

    fn node(&self) -> Result<Arc<Node>, Stopped> {
        self.0.node.lock().clone().ok_or(Stopped)
    }
}

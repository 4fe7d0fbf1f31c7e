//! The connections to the servers, and the order in which the servers are tried.
//!
//! A job owns its connection, and gives it back only when it is done. So a job that is dropped closes its connection,
//! and no later job can read its answer. A connection is opened only when none is idle, so the bound on the jobs that
//! run is also one on the connections.

use std::sync::{Arc, Weak};
use std::time::Duration;

use leveret_config::ClientTls;
use leveret_config::ldap::{Ldap, Security};
use leveret_tls::{Connector, FileError};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{info, warn};

use super::connection::{Connection, Failure, Settings};
use crate::Throttle;

/// For so long, a server that has failed is tried after the others.
const PENALTY: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Server {
    host: String,
    failed_at: Mutex<Option<Instant>>,
}

struct Idle {
    /// Its place in `Pool::servers`.
    server: usize,
    connection: Connection,
    since: Instant,
}

pub struct Pool {
    servers: Vec<Server>,
    settings: Settings,
    throttle: Throttle,
    timeout: Duration,
    keeps_connections: bool,
    /// Newest last.
    idle: Arc<Mutex<Vec<Idle>>>,
}

impl Pool {
    pub fn new(config: &Ldap, tls: &ClientTls) -> Result<Self, FileError> {
        let tls = (config.security != Security::Plain).then(|| Connector::new(tls)).transpose()?;
        let (timeout, idle) = (Duration::from_millis(config.timeout_ms), Arc::default());
        if let Some(idle_timeout_ms @ 1..) = config.idle_timeout_ms {
            tokio::spawn(close_unused(Arc::downgrade(&idle), Duration::from_millis(idle_timeout_ms)));
        }
        let server = |host: &String| Server { host: host.clone(), failed_at: Mutex::default() };
        Ok(Self {
            servers: config.servers.iter().map(server).collect(),
            settings: Settings {
                port: config.port,
                security: config.security,
                tls,
                is_logged: config.logs_decisions,
            },
            throttle: Throttle::new(config.pool_size, timeout),
            timeout,
            keeps_connections: config.idle_timeout_ms != Some(0),
            idle,
        })
    }

    /// Runs `job` on one connection after another, until a server sees it through. An error is the cause, for the log.
    pub async fn run<T, Job>(&self, job: impl Fn(Connection) -> Job) -> Result<T, String>
    where
        Job: Future<Output = (Connection, Result<T, Failure>)>,
    {
        let mut failures = Vec::new();
        let cause = match self.throttle.run(self.run_in_turn(job, &mut failures)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(cause)) => cause,
            Err(cause) => Some(cause),
        };
        failures.extend(cause);
        Err(failures.join("; "))
    }

    async fn run_in_turn<T, Job>(
        &self,
        job: impl Fn(Connection) -> Job,
        failures: &mut Vec<String>,
    ) -> Result<T, Option<String>>
    where
        Job: Future<Output = (Connection, Result<T, Failure>)>,
    {
        // A server that hangs must leave time for the others. An idle connection counts as one more.
        let share = self.timeout / (self.servers.len() as u32 + 1);
        let idle = self.idle.lock().pop();
        if let Some(Idle { server, mut connection, .. }) = idle {
            connection.time_limit = share;
            match self.finish(server, job(connection).await) {
                Ok(result) => return Ok(result),
                Err(Failure::Request(cause)) => return Err(Some(cause)),
                // A restart or a firewall has ended this connection, and probably its fellows.
                Err(Failure::Server(_)) => self.idle.lock().retain(|idle| idle.server != server),
            }
        }
        let order = self.order();
        for &index in &order {
            let server = &self.servers[index];
            let time_limit = if order.last() == Some(&index) { self.timeout } else { share };
            let result = match Connection::open(&server.host, &self.settings, time_limit).await {
                Ok(connection) => self.finish(index, job(connection).await),
                Err(failure) => Err(failure),
            };
            match result {
                Ok(result) => return Ok(result),
                Err(Failure::Request(cause)) => return Err(Some(cause)),
                Err(Failure::Server(cause)) => {
                    server.has_failed(&cause);
                    failures.push(format!("{}, port {}: {cause}", server.host, self.settings.port));
                }
            }
        }
        Err(None)
    }

    /// Keeps the connection of a job that has ended, unless its server has failed.
    fn finish<T>(
        &self,
        server: usize,
        (connection, result): (Connection, Result<T, Failure>),
    ) -> Result<T, Failure> {
        if !matches!(result, Err(Failure::Server(_))) {
            self.servers[server].has_answered();
            if self.keeps_connections {
                self.idle.lock().push(Idle { server, connection, since: Instant::now() });
            }
        }
        result
    }

    /// As configured, but with those that have failed lately at the end, and the latest of them last.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.servers.len()).collect();
        order.sort_by_cached_key(|server| {
            self.servers[*server].failed_at.lock().filter(|at| at.elapsed() < PENALTY)
        });
        order
    }
}

impl Server {
    fn has_failed(&self, cause: &str) {
        if self.failed_at.lock().replace(Instant::now()).is_none() {
            warn!(server = self.host, cause, "an LDAP server has failed");
        }
    }

    fn has_answered(&self) {
        if self.failed_at.lock().take().is_some() {
            info!(server = self.host, "an LDAP server answers again");
        }
    }
}

async fn close_unused(idle: Weak<Mutex<Vec<Idle>>>, idle_timeout: Duration) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(idle) = idle.upgrade() else { return };
        idle.lock().retain(|idle| idle.since.elapsed() < idle_timeout);
    }
}

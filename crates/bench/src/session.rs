//! What every part of a run shares: the broker, the names, the time limits and the progress line.

use std::io::{self, IsTerminal};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::ClientConfig;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::address::Address;
use crate::arguments::Arguments;
use crate::process::{self, Process};
use crate::progress::Progress;
use crate::protocols::mqtt;

const DEFAULT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Session {
    pub address: Address,
    pub tls: Option<Arc<ClientConfig>>,
    pub mqtt_version: mqtt::Version,
    pub broker: Option<Process>,
    pub time: Duration,
    pub warmup: Duration,
    pub stall_timeout: Duration,
    pub keep: bool,
    prefix: String,
    /// Remembered, so that opening many connections measures the broker and not the resolver.
    reached_at: OnceLock<SocketAddr>,
    interrupted: Arc<AtomicBool>,
    progress: Option<Arc<Progress>>,
}

impl Session {
    pub fn begin(arguments: &Arguments) -> Result<Self> {
        process::prepare();
        let interrupted = Arc::new(AtomicBool::new(false));
        // A signal leaves time to delete the queues; a second Ctrl-C does not. `timeout` sends SIGTERM twice.
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        let address = Address::parse(&arguments.url)?;
        let [_, tls_scheme] = address.protocol.schemes();
        ensure!(
            address.uses_tls || !arguments.tls.are_given(),
            "the flags for TLS need {tls_scheme}:// in the URL"
        );
        Ok(Self {
            tls: address.uses_tls.then(|| arguments.tls.load()).transpose()?,
            address,
            mqtt_version: arguments.mqtt_version.unwrap_or_default(),
            broker: arguments.pid.map(Process::find).transpose()?,
            time: arguments.time.unwrap_or(DEFAULT_TIME),
            warmup: arguments.warmup,
            stall_timeout: arguments.patience,
            keep: arguments.keep,
            prefix: match &arguments.run_id {
                Some(id) => format!("bench.{id}"),
                None => format!("bench.{:08x}", getrandom::u32()?),
            },
            reached_at: OnceLock::new(),
            interrupted,
            progress: io::stderr().is_terminal().then(|| Progress::new().into()),
        })
    }

    /// For a part of the run that has queues of its own, and never keeps them.
    pub fn part(&self, name: &str) -> Self {
        Self { prefix: format!("{}.{name}", self.prefix), keep: false, ..self.clone() }
    }

    pub fn queue(&self, index: usize) -> String {
        format!("{}.{index}", self.prefix)
    }

    pub fn receipt_queue(&self) -> String {
        format!("{}.receipts", self.exchange())
    }

    pub fn exchange(&self) -> &str {
        &self.prefix
    }

    pub fn connect(&self) -> Result<TcpStream> {
        let failed = || format!("cannot connect to {}", self.address);
        let candidates = match self.reached_at.get() {
            Some(&known) => vec![known],
            None => self.address.to_string().to_socket_addrs().with_context(failed)?.collect(),
        };
        let mut failure = anyhow!("the host has no address");
        for candidate in candidates {
            match TcpStream::connect_timeout(&candidate, self.stall_timeout) {
                Ok(socket) => {
                    self.reached_at.get_or_init(|| candidate);
                    return Ok(socket);
                }
                Err(error) => failure = error.into(),
            }
        }
        Err(failure.context(failed()))
    }

    /// Every long loop calls this: it shows progress, and fails once the user has interrupted.
    pub fn advance(&self, phase: &'static str, done: u64) -> Result<()> {
        self.show(phase, done);
        ensure!(!self.interrupted.load(Relaxed), "interrupted");
        Ok(())
    }

    pub fn show(&self, phase: &'static str, done: u64) {
        if let Some(progress) = &self.progress {
            progress.show(phase, done);
        }
    }

    pub fn idle(&self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.advance("resting", 0)?;
            thread::sleep(left.min(Duration::from_millis(100)));
        }
        Ok(())
    }
}

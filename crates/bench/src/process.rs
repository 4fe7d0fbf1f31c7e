//! What processes use, from Linux's `/proc`. Elsewhere those figures are left out of the report.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::report::Report;

/// CPU time comes in ticks of 10 ms, which say little about a shorter interval than this.
const SHORTEST_CPU_SECONDS: f64 = 0.1;

/// Allows as many sockets as the system does, and makes timed waits precise. A run works without either.
pub fn prepare() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(Some(std::num::NonZeroU64::MIN));
}

/// How many connections the machine allows between this process and a broker that has the same limit of descriptors.
pub fn most_connections() -> usize {
    /// For the broker's files and listeners.
    const OTHER_DESCRIPTORS: u64 = 500;
    /// Linux has some 28,000 ports for the connections from one address to another.
    const PORTS: u64 = 27_000;
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    (limit - OTHER_DESCRIPTORS.min(limit / 2)).min(PORTS) as usize
}

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn find(pid: u32) -> Result<Self> {
        Self(pid)
            .cpu_seconds()
            .map(|_| Self(pid))
            .with_context(|| format!("--pid: /proc has no process {pid}"))
    }

    /// User and system time, of all threads.
    pub fn cpu_seconds(self) -> Option<f64> {
        let text = fs::read_to_string(format!("/proc/{}/stat", self.0)).ok()?;
        let times = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: f64 = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
        Some(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn resident_kib(self) -> Option<f64> {
        self.field("status", "VmRSS:")
    }

    pub fn peak_resident_kib(self) -> Option<f64> {
        self.field("status", "VmHWM:")
    }

    fn field(self, file: &str, name: &str) -> Option<f64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    }
}

pub fn increase(before: Option<f64>, after: Option<f64>, per: f64) -> Option<f64> {
    Some((after? - before?) / per)
}

/// The counters at one end of a measured interval.
#[derive(Clone, Copy)]
pub struct Counters {
    pub at: Instant,
    pub messages: u64,
    broker_cpu_seconds: Option<f64>,
    broker_written_bytes: Option<f64>,
    client_cpu_seconds: Option<f64>,
}

impl Counters {
    pub fn now(broker: Option<Process>, messages: u64) -> Self {
        Self {
            broker_cpu_seconds: broker.and_then(Process::cpu_seconds),
            broker_written_bytes: broker.and_then(|broker| broker.field("io", "write_bytes:")),
            client_cpu_seconds: Process(std::process::id()).cpu_seconds(),
            at: Instant::now(),
            messages,
        }
    }

    pub fn elapsed_since(&self, first: &Self) -> Duration {
        self.at - first.at
    }

    /// `noun` says what was counted.
    pub fn report_since(&self, first: &Self, noun: &str) -> Report {
        let (seconds, count) =
            (self.elapsed_since(first).as_secs_f64(), (self.messages - first.messages) as f64);
        let cpu =
            |before, after, per| increase(before, after, per).filter(|_| seconds >= SHORTEST_CPU_SECONDS);
        let broker_cpu = |per| cpu(first.broker_cpu_seconds, self.broker_cpu_seconds, per);
        let client_cores = cpu(first.client_cpu_seconds, self.client_cpu_seconds, seconds);
        let written = increase(first.broker_written_bytes, self.broker_written_bytes, count);
        Report::default()
            .with("rate", &format!("{noun} a second"), count / seconds)
            .with("messages", &format!("{noun} measured"), count)
            .with("seconds", "seconds measured", seconds)
            .with("client_cores", "cores used by this generator", client_cores)
            .with("broker_cores", "cores used by the broker", broker_cpu(seconds))
            .with("broker_cpu_us", "µs of the broker's CPU for each", broker_cpu(count / 1e6))
            .with("disk_bytes_per_message", "bytes written to disk for each", written)
    }
}

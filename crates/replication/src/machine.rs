//! All that replication asks of the machine that it runs on, so that a simulation can stand in for it.
//!
//! Time is Tokio's, which a simulation pauses and advances. Other nodes are reached through a
//! [`Transport`](crate::Transport).

use std::any::Any;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use leveret_model::Time;
use leveret_store::{Disk, RealDisk};
use tokio::runtime::Builder;

use crate::Error;

/// An `async fn` is compiled again in each crate that awaits it, with all that it calls. A boxed future is not.
pub type Task<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub trait Machine: Send + Sync + 'static {
    fn disk(&self) -> Arc<dyn Disk>;

    /// Runs work that uses the disk, without holding up the caller's thread. Once begun it goes on, even if the
    /// task is dropped.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) -> Task<'static>;

    /// Runs the task, and those that it spawns, where they cannot hold up Raft's heartbeats.
    fn run_apart(&self, name: &str, task: Task<'static>) -> io::Result<()>;

    fn system_time(&self) -> Time;
}

impl dyn Machine {
    pub(crate) async fn block<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (done, result) = tokio::sync::oneshot::channel::<Box<dyn Any + Send>>();
        self.run_blocking(Box::new(move || drop(done.send(Box::new(work()))))).await;
        *result.await.map_err(Error::raft)?.downcast().expect("it is what `work` returned")
    }
}

/// Runs the task on a new thread, with a runtime of its own.
pub(crate) fn spawn_thread(name: &str, task: Task<'static>) -> io::Result<thread::JoinHandle<()>> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name(name.into()).spawn(move || drop(runtime.block_on(runtime.spawn(task))))
}

pub(crate) struct RealMachine;

impl Machine for RealMachine {
    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(RealDisk)
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) -> Task<'static> {
        let running = tokio::task::spawn_blocking(work);
        Box::pin(async { drop(running.await) })
    }

    fn run_apart(&self, name: &str, task: Task<'static>) -> io::Result<()> {
        spawn_thread(name, task).map(drop)
    }

    fn system_time(&self) -> Time {
        Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
    }
}

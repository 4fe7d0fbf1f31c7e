//! A simulated machine: its disk, and how long work on that takes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use leveret_model::Time;
use leveret_replication::{Machine, Task};
use leveret_store::{Disk, SimulatedDisk};
use tokio::time::{Instant, sleep};

const HANG_STEP: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct SimulatedMachine {
    pub disk: SimulatedDisk,
    /// How many faults hang the disk.
    pub hangs: Arc<AtomicU8>,
    /// When the process started, by its runtime's clock and by the system's.
    pub started: (Instant, Time),
}

impl Machine for SimulatedMachine {
    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    /// The work is done in one go, at some moment of the time that it takes. Its waits for room come after it.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) -> Task<'static> {
        let Self { disk, hangs, .. } = self.clone();
        let running = tokio::spawn(async move {
            sleep(Duration::from_millis(fastrand::u64(..4))).await;
            while hangs.load(Ordering::Relaxed) > 0 {
                sleep(HANG_STEP).await;
            }
            let before = disk.now();
            work();
            sleep(disk.now() - before + Duration::from_millis(fastrand::u64(..2))).await;
        });
        Box::pin(async { drop(running.await) })
    }

    fn run_apart(&self, _: &str, task: Task<'static>) -> io::Result<()> {
        tokio::spawn(task);
        Ok(())
    }

    fn system_time(&self) -> Time {
        self.started.1.plus_ms(self.started.0.elapsed().as_millis() as u64)
    }
}

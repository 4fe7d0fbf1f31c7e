//! The bounds on the calls to one server: how many run, how many wait, and how long each may take.

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

const MAX_WAITING: usize = 4096;

#[derive(Debug)]
pub struct Throttle {
    running: Semaphore,
    /// Those that run or wait.
    admitted: Semaphore,
    time_limit: Duration,
}

impl Throttle {
    pub fn new(max_running: usize, time_limit: Duration) -> Self {
        let (running, admitted) = (Semaphore::new(max_running), Semaphore::new(max_running + MAX_WAITING));
        Self { running, admitted, time_limit }
    }

    /// Runs `call` in its turn. The wait for that counts towards the time limit. An error is the cause, for the log.
    pub async fn run<T>(&self, call: impl Future<Output = T>) -> Result<T, String> {
        let _admitted =
            self.admitted.try_acquire().map_err(|_| format!("{MAX_WAITING} calls are waiting already"))?;
        let in_turn = async {
            let _running = self.running.acquire().await;
            call.await
        };
        let late = |_| format!("no answer within {} ms", self.time_limit.as_millis());
        timeout(self.time_limit, in_turn).await.map_err(late)
    }
}

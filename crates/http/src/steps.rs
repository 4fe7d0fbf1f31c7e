//! Work that the engine does a step at a time, with traffic and reads from disk in between.

use std::time::Duration;

use leveret_amqp091::Exception;
use leveret_engine::{Actor, Broker, Progress};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::request::Request;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

impl Request {
    /// Repeats a step until the work is done, however long it takes. It ends early only if the client
    /// disconnects, which drops the future.
    pub async fn finish(
        &self,
        mut step: impl FnMut(&mut Broker, Actor<'_>) -> Result<Progress, Exception>,
    ) -> Result<(), Error> {
        while self.act(&mut step).await? == Progress::TryAgain {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Repeats a step while the engine waits for its disk, for up to `RETRY_TIMEOUT`.
    pub async fn retry<T>(
        &self,
        mut step: impl FnMut(&mut Broker, Actor<'_>) -> Result<Option<T>, Exception>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        while began.elapsed() < RETRY_TIMEOUT {
            match self.act(&mut step).await? {
                Some(result) => return Ok(result),
                None => sleep(POLL_INTERVAL).await,
            }
        }
        Err(Error::unavailable(format_args!(
            "the disk kept the broker waiting for {} seconds",
            RETRY_TIMEOUT.as_secs()
        )))
    }
}

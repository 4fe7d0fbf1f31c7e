//! Work that the core does a step at a time, with traffic and reads from disk in between.

use std::time::Duration;

use leveret_amqp091::Exception;
use leveret_engine::{Actor, Broker, Progress};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::request::Request;

const PAUSE: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(30);

impl Request {
    /// For work of any length. It ends early only if the client goes, which drops the future.
    pub async fn finish(
        &self,
        mut step: impl FnMut(&mut Broker, Actor<'_>) -> Result<Progress, Exception>,
    ) -> Result<(), Error> {
        while self.act(&mut step).await? == Progress::TryAgain {
            sleep(PAUSE).await;
        }
        Ok(())
    }

    /// For brief work: repeats a step for as long as the core waits for its disk, within reason.
    pub async fn persist<T>(
        &self,
        mut step: impl FnMut(&mut Broker, Actor<'_>) -> Result<Option<T>, Exception>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            match self.act(&mut step).await? {
                Some(result) => return Ok(result),
                None => sleep(PAUSE).await,
            }
        }
        Err(Error::unavailable(format_args!(
            "the disk kept the broker waiting for {} seconds",
            PATIENCE.as_secs()
        )))
    }
}

//! Giving the engine an operator's command, and waiting for its answer.

use std::sync::{Arc, Weak};

use leveret_engine::Execution;
use leveret_model::{Answer, Command, Error, JobId, Requester};
use tokio::sync::oneshot;

use crate::Stopped;
use crate::shard::Shard;

/// Cancels the job if its caller goes away first, as when an HTTP client hangs up.
struct CancelOnDrop(Weak<Shard>, JobId);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(shard) = self.0.upgrade() {
            let mut shared = shard.lock();
            if shared.job_waiters.remove(&self.1).is_some() {
                shared.engine.cancel(self.1);
                shard.flush_outputs(shared);
            }
        }
    }
}

pub(crate) async fn execute(
    shard: Arc<Shard>,
    by: Requester,
    command: Command,
) -> Result<Result<Answer, Error>, Stopped> {
    let (waiter, finished) = oneshot::channel();
    let (execution, batch) = {
        let mut shared = shard.lock_if_running()?;
        let execution = shared.engine.execute(by, command);
        if let Execution::Started(id) = execution {
            shared.job_waiters.insert(id, waiter);
        }
        shared.engine.work();
        let batch = shared.engine.disk().await_all();
        shard.flush_outputs(shared);
        (execution, batch)
    };
    // A stop must be able to drop the shard meanwhile, which is what ends the wait for a sync.
    let (mut durable, weak) = (shard.durable.subscribe(), Arc::downgrade(&shard));
    let lease = shard.leadership.as_ref().map(|leadership| leadership.lease.clone());
    drop(shard);
    let (answer, batch) = match execution {
        Execution::Done(answer) => (answer, batch),
        Execution::Started(id) => {
            let _guard = CancelOnDrop(weak, id);
            let (job, batch) = finished.await.map_err(|_| Stopped)?;
            (job.answer, batch)
        }
    };
    durable.wait_for(|&durable| durable >= batch).await.map_err(|_| Stopped)?;
    match lease {
        Some(lease) if !lease.wait().await => Err(Stopped),
        _ => Ok(answer),
    }
}

//! The thread that merges the index. A merge can take long, and checkpoints must not wait for it.

use std::time::Duration;

use tracing::warn;

use crate::Error;
use crate::shard::{Shard, Stage};

const TICK: Duration = Duration::from_secs(1);

pub(crate) fn run(shard: &Shard) -> Result<(), Error> {
    let (mut disk_is_full, mut has_merged) = (false, false);
    loop {
        let mut shared = shard.lock();
        if shared.stage == Stage::Running && !has_merged {
            shared.wait(|lock| shard.merger_wakeup.wait_for(lock, TICK));
        }
        if shared.stage != Stage::Running {
            return Ok(());
        }
        let now = shared.engine.now();
        drop(shared);
        (disk_is_full, has_merged) = match shard.indexer.merge(now, || shard.is_running()) {
            Ok(has_merged) => (false, has_merged),
            Err(error) if error.is_disk_full() => {
                if !disk_is_full {
                    warn!(%error, "no room to merge the index; trying again");
                }
                (true, false)
            }
            Err(error) => return Err(error.into()),
        };
    }
}

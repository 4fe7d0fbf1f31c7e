//! The pager's thread: it takes a turn whenever the engine has bodies to spill or read, or keys to look up.

use std::time::Duration;

use leveret_persistence::{Paged, Pager};
use tracing::warn;

use crate::Error;
use crate::cluster::ResyncPolicy;
use crate::shard::{Shard, Stage};

const FULL_DISK_RETRY_DELAY: Duration = Duration::from_millis(100);

pub(crate) fn run(shard: &Shard, mut pager: Pager, resync_policy: &ResyncPolicy) -> Result<(), Error> {
    let (mut disk_is_full, mut uncounted_bytes) = (false, 0);
    loop {
        let mut shared = shard.lock();
        shared.written.spill_bytes += uncounted_bytes;
        while shared.stage < Stage::StoppingMaintenance && !shared.engine.status().wants_paging() {
            shared.wait(|lock| shard.pager_wakeup.wait(lock));
        }
        if shared.stage >= Stage::StoppingMaintenance {
            return Ok(());
        }
        drop(shared);

        pager.fails_on_damage = resync_policy.is_allowed();
        let Paged { has_answered, spilled_bytes, disk_full } = pager.turn(shard)?;
        if let Some(error) = disk_full.as_ref().filter(|_| !disk_is_full) {
            warn!(%error, "transient messages cannot be written; their publishers wait");
        }
        (disk_is_full, uncounted_bytes) = (disk_full.is_some(), spilled_bytes);
        if disk_is_full && !has_answered {
            std::thread::sleep(FULL_DISK_RETRY_DELAY);
        }
    }
}

//! Verifies a data directory that is not in use, and repairs it. The store says which bytes are damaged,
//! and the engine what that costs the queues.

use std::path::Path;
use std::sync::Arc;

use leveret_engine::{Row, Salvage, Salvaged};
use leveret_store::{Disk, Error, Findings, Inspection, Progress, Recovered, Repaired};

/// A check of a data directory. [`Self::run`] reads all of it and changes nothing, [`Self::is_sound`] says
/// whether all is well, and [`Self::repair`] saves what can be saved. The directory stays locked until this
/// is dropped.
pub struct Checkup {
    inspection: Inspection,
    salvaged: Salvaged,
}

impl Checkup {
    pub fn run(disk: Arc<dyn Disk>, path: &Path, progress: Progress<'_>) -> Result<Self, Error> {
        let mut salvage = Salvage::default();
        let mut apply = |found: Recovered<'_>| match found {
            Recovered::Checkpoint(checkpoint) => salvage.restore(checkpoint),
            Recovered::Records(records) => salvage.replay(records),
        };
        let mut inspection = Inspection::run(disk, path, &mut apply, progress)?;
        let lacks_records = inspection.findings.lacks_records();
        let salvaged = salvage
            .finish(&inspection.bodies(), lacks_records, |keys, visit| inspection.read_bodies(keys, visit))?;
        inspection.account_for(salvaged.lost_bodies.clone());
        Ok(Self { inspection, salvaged })
    }

    pub fn findings(&self) -> &Findings {
        &self.inspection.findings
    }

    /// What a repair would leave.
    pub fn salvaged(&self) -> &Salvaged {
        &self.salvaged
    }

    pub fn is_sound(&self) -> bool {
        let Salvaged { skipped_records, queues, .. } = &self.salvaged;
        self.findings().corruptions.is_empty()
            && *skipped_records == 0
            && queues.iter().all(|queue| queue.lost == 0)
    }

    /// Repairs the directory, and stores `report` in it.
    pub fn repair(self, report: &str) -> Result<Repaired, Error> {
        let snapshot = &self.salvaged.snapshot;
        let rows = snapshot.rows().map(|Row { key, scope, owner, until, value }| leveret_store::Row {
            key,
            scope,
            owner,
            until,
            value,
        });
        self.inspection.repair(report, &snapshot.encode(), &snapshot.live_in_journal(), rows)
    }
}

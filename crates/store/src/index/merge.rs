//! Merges runs, to keep them few and to free the space of garbage.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::garbage::Garbage;
use super::run::Run;
use super::versions::RowVersions;
use super::writer::Writer;
use super::{Index, cursor, tiers};
use crate::disk::Access;
use crate::error::Error;
use crate::name::{Name, RunName};
use crate::shared::Shared;

const ROWS_PER_POLL: u64 = 1024;
/// A merge gives way to the journal after reading and writing this much, while the runs are this few.
const PACING_BYTES: u64 = 256 << 10;
const MAX_RUNS_WHILE_PACED: usize = 10;
/// About what a row takes in a run beside its value.
const ROW_BYTES: u64 = 16;

struct Plan<'a> {
    /// Positions among the runs. Adds do not move them, as they only append.
    inputs: Range<usize>,
    garbage: Garbage<'a>,
    /// An estimate of the output.
    kept_bytes: u64,
}

impl<'a> Plan<'a> {
    fn new(runs: &[Arc<Run>], inputs: Range<usize>, mut garbage: Garbage<'a>) -> Self {
        // The closing row of a dead owner may lie in any run, so only a merge of all runs may drop open rows.
        garbage.last_owner = garbage.last_owner.filter(|_| inputs.len() == runs.len());
        let kept = runs[inputs.clone()].iter().map(|run| garbage.kept_bytes(&run.footer.sample, run.bytes));
        Self { kept_bytes: kept.sum(), inputs, garbage }
    }
}

impl Index {
    /// Does one merge if one is worth it and fits on the disk, and returns whether it did. It gives up, leaving
    /// no trace, as soon as `should_continue` returns false.
    ///
    /// A merge drops the closed rows whose `until` is at most `now_ms`. A merge of all runs also drops the
    /// open rows of dead owners: those up to `last_owner` that are not in `live`. Their closing rows must
    /// have been added before this call.
    pub fn merge(
        &self,
        now_ms: u64,
        live: &RoaringTreemap,
        last_owner: u64,
        should_continue: impl Fn() -> bool,
    ) -> Result<bool, Error> {
        let Shared { directory, spares, .. } = &*self.0.shared;
        let mut replaced = self.0.merging.lock();
        self.delete_leftovers(&mut replaced)?;
        let Some(plan) = self.plan(Garbage { now_ms, live, last_owner: Some(last_owner) })? else {
            return Ok(false);
        };
        directory.check_usable()?;
        let mut attempt = || self.carry_out(&plan, &mut replaced, &should_continue);
        // The journal's reserve is given up only for a merge that frees all that it reads.
        let merged =
            if plan.kept_bytes == 0 { spares.retry_freeing_spares(directory, attempt) } else { attempt() }?;
        self.delete_leftovers(&mut replaced)?;
        Ok(merged)
    }

    fn plan<'a>(&self, garbage: Garbage<'a>) -> Result<Option<Plan<'a>>, Error> {
        let runs = self.runs();
        let sizes: Vec<_> = runs.iter().map(|run| run.bytes).collect();
        let full = Some(Plan::new(&runs, 0..runs.len(), garbage))
            .filter(|plan| !runs.is_empty() && plan.kept_bytes <= sizes.iter().sum::<u64>() / 2);
        let tiered = tiers::choose(&sizes).map(|inputs| Plan::new(&runs, inputs, garbage));
        for plan in full.into_iter().chain(tiered) {
            // A merge that ran out of space would take the journal's room each time that it was tried.
            if plan.kept_bytes + plan.kept_bytes / 4 <= self.0.shared.directory.free_bytes()? {
                return Ok(Some(plan));
            }
        }
        Ok(None)
    }

    fn carry_out(
        &self,
        plan: &Plan,
        replaced: &mut Vec<Name>,
        should_continue: &impl Fn() -> bool,
    ) -> Result<bool, Error> {
        if !should_continue() {
            return Ok(false);
        }
        let directory = &self.0.shared.directory;
        let inputs = self.runs()[plan.inputs.clone()].to_vec();
        let (first, last) = (inputs[0].name.first, inputs[inputs.len() - 1].name.last);
        let name = RunName { sequence: directory.next_sequence(), first, last };
        let partial = Name::Partial(name.sequence);
        directory.write(partial, Access::Buffered, |file| {
            let most_keys = inputs.iter().map(|run| run.footer.keys).sum();
            let (mut versions, mut count) =
                (RowVersions::new(Writer::new(file, most_keys), Some(plan.garbage)), 0);
            let mut unpaced_bytes = 0;
            let finished = cursor::walk(inputs.iter().map(Arc::as_ref), None, |row| {
                versions.push(row)?;
                count += 1;
                unpaced_bytes += 2 * (ROW_BYTES + row.value.len() as u64);
                if unpaced_bytes >= PACING_BYTES {
                    self.pace(std::mem::take(&mut unpaced_bytes));
                }
                Ok(count % ROWS_PER_POLL != 0 || should_continue())
            })?;
            if !finished {
                return directory.remove(partial).map(|()| false);
            }
            let file = versions.finish(name)?;

            // Only now are the new filters in memory beside the old ones, and no add has its rows there too.
            let _changing = self.0.changing.lock();
            let mut runs = self.runs().to_vec();
            runs.splice(plan.inputs.clone(), [self.name_run(file, name)?]);
            self.set_runs(runs);
            replaced.extend(inputs.into_iter().map(|run| Name::Run(run.name)));
            Ok(true)
        })
    }

    fn pace(&self, bytes: u64) {
        if self.runs().len() <= MAX_RUNS_WHILE_PACED {
            self.0.shared.directory.yield_to_journal(bytes);
        }
    }

    /// Deletes replaced runs, and then the only run if it is empty, after which adds count from 1 again.
    fn delete_leftovers(&self, replaced: &mut Vec<Name>) -> Result<(), Error> {
        let directory = &self.0.shared.directory;
        while let Some(name) = replaced.last() {
            directory.remove(name)?;
            replaced.pop();
        }
        let lone_empty_run = || match &*self.runs() {
            [run] if run.is_empty() => Some(Name::Run(run.name)),
            _ => None,
        };
        if lone_empty_run().is_none() {
            return Ok(());
        }
        // Without the empty run, any replaced one that a power cut brought back would count again.
        directory.sync()?;
        let mut high_water = self.0.changing.lock();
        if let Some(name) = lone_empty_run() {
            high_water.clear(directory)?;
            directory.remove(name)?;
            self.set_runs([]);
            // If a power cut brought the empty run back, it would seem to replace the next adds.
            directory.sync()?;
        }
        Ok(())
    }
}

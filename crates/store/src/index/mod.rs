//! The index: rows by key, on disk, in sorted runs that never change.
//!
//! A run is used only once its name is durable, and the runs that it replaces are deleted only after that.

mod chain;
mod cursor;
mod filter;
mod footer;
mod garbage;
mod merge;
mod part;
mod row;
mod run;
mod salvage;
mod sorter;
mod tiers;
mod versions;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::chain::{Chain, RunSlot};
use self::filter::Block;
pub use self::row::Row;
use self::run::Run;
use self::sorter::Sorter;
use self::versions::RowVersions;
use self::writer::Writer;
use crate::directory::File;
use crate::disk::Access;
use crate::error::Error;
use crate::high_water::HighWaterFile;
use crate::name::{Name, RunName};
use crate::shared::Shared;

/// Keys are tested in groups this small, so that their filter blocks stay in the processor's first-level
/// cache.
const KEYS_PER_FETCH: usize = 32;

/// A multimap on disk, for deduplication keys and message history. Clones share one index.
///
/// Rows with the same key, scope and owner are *versions* of one row. Whenever versions meet, in
/// [`Index::add`] or in a merge, the open ones take the latest `until` of the closed ones, and identical ones
/// become one. Until then a reader may see both forms, and repeats. It may also see expired rows, and open
/// ones whose owner is dead. Readers never wait for a writer's I/O.
#[derive(Clone)]
pub struct Index(Arc<State>);

struct State {
    shared: Arc<Shared>,
    /// Oldest first. Locked only to take or swap the pointer.
    runs: Mutex<Arc<[Arc<Run>]>>,
    /// Held by whoever changes `runs`, and throughout an add.
    changing: Mutex<HighWaterFile>,
    /// Held throughout a merge. The files that merges have replaced and not yet deleted.
    merging: Mutex<Vec<Name>>,
}

impl Index {
    pub(crate) fn new(shared: Arc<Shared>, chain: Chain, high_water: HighWaterFile) -> Self {
        let runs = Mutex::new(chain.0.into());
        Self(Arc::new(State { shared, runs, changing: Mutex::new(high_water), merging: Mutex::default() }))
    }

    /// Durably adds all of the rows or none. They may come in any order. A call that failed for a full disk may
    /// be repeated.
    pub fn add<'a>(&self, rows: impl Iterator<Item = Row<'a>>) -> Result<(), Error> {
        let mut high_water = self.0.changing.lock();
        let rows = Sorter::new(rows);
        if rows.count == 0 {
            return Ok(());
        }
        let Shared { directory, spares, .. } = &*self.0.shared;
        directory.check_usable()?;
        let runs = self.runs();
        let number = runs.last().map_or(0, |run| run.name.last) + 1;
        let name = RunName { sequence: directory.next_sequence(), first: number, last: number };
        let run = spares.retry_freeing_spares(directory, || {
            directory.write(Name::Partial(name.sequence), Access::Buffered, |file| {
                let mut versions = RowVersions::new(Writer::new(file, rows.count), None);
                rows.walk(|row| versions.push(row))?;
                self.name_run(versions.finish(name)?, name)
            })
        })?;
        self.set_runs(runs.iter().cloned().chain([run]));
        high_water.raise(directory, number)
    }

    /// Visits every row that has one of these keys, in any order. A key that is given twice counts once.
    pub fn find(&self, keys: &[u64], mut visit: impl FnMut(Row<'_>)) -> Result<(), Error> {
        let runs = self.runs();
        if runs.is_empty() {
            return Ok(());
        }
        let (mut candidates, mut blocks) = (Vec::new(), Vec::new());
        for keys in keys.chunks(KEYS_PER_FETCH) {
            blocks.clear();
            for key in keys {
                blocks.extend(runs.iter().map(|run| run.filter_block(*key)));
            }
            Block::fetch(&blocks);
            for (key, blocks) in keys.iter().zip(blocks.chunks(runs.len())) {
                let bits = Block::of(*key);
                for (number, block) in blocks.iter().enumerate() {
                    if block.contains(&bits) {
                        candidates.push((number, *key));
                    }
                }
            }
        }
        candidates.sort_unstable();
        candidates.chunk_by(|left, right| left.0 == right.0).try_for_each(|group| {
            let keys: Vec<_> = group.iter().map(|(_, key)| *key).collect();
            runs[group[0].0].find(&keys, &mut visit)
        })
    }

    /// Visits the rows of a scope by rising key and owner, until `visit` returns false. Later adds and merges do
    /// not change what it sees. It reads the whole of each run that has the scope.
    pub fn scan(&self, scope: u64, mut visit: impl FnMut(Row<'_>) -> bool) -> Result<(), Error> {
        let runs = self.runs();
        let with_scope = runs.iter().map(Arc::as_ref).filter(|run| run.footer.scopes.may_hold(scope));
        cursor::walk(with_scope, Some(scope), |row| Ok(visit(row))).map(drop)
    }

    /// The size of the index on disk.
    pub fn bytes(&self) -> u64 {
        self.runs().iter().map(|run| run.bytes).sum()
    }

    fn runs(&self) -> Arc<[Arc<Run>]> {
        self.0.runs.lock().clone()
    }

    fn set_runs(&self, runs: impl IntoIterator<Item = Arc<Run>>) {
        let runs = runs.into_iter().collect();
        let replaced = std::mem::replace(&mut *self.0.runs.lock(), runs);
        // Closing their files must not hold up readers.
        drop(replaced);
    }

    /// Durably turns a synced partial file into a run.
    fn name_run(&self, file: File, name: RunName) -> Result<Arc<Run>, Error> {
        let directory = &self.0.shared.directory;
        let mut run = Run::load(file, name)?;
        directory.check_usable()?;
        directory.rename(Name::Partial(name.sequence), Name::Run(name))?;
        directory.sync()?;
        run.file.path = directory.path_of(Name::Run(name));
        Ok(Arc::new(run))
    }
}

//! Finds the files of keys that may lie in stream files, whose ranges overlap.

use std::collections::BTreeMap;

use super::{Fault, ROWS_AT_ONCE, body_bytes};
use crate::catalogue::{Segment, SegmentSet, SharedTable};
use crate::error::Error;
use crate::name::Name;
use crate::shared::Shared;
use crate::streams::is_shared_group;
use crate::table::Row;

const SET: SegmentSet = SegmentSet::Journal;
const MAX_HINTS: usize = 4096;

/// Where some keys are, from the first on.
#[derive(Default)]
pub struct Plan {
    /// Each file with its rows, in the order of the keys asked for.
    pub files: Vec<(Name, Vec<Row>)>,
    /// For each key, the position of its file.
    pub order: Vec<usize>,
    /// A damaged file that may have had the first key, if no other has it.
    pub suspect: Option<(Name, Fault)>,
}

enum Located {
    In(Segment, SharedTable),
    Nowhere { suspect: Option<(Name, Fault)> },
}

#[derive(Default)]
pub struct Locator {
    /// The key that follows an earlier read in its file, with that file's group. A replay asks for it next, and so
    /// need not load the tables of other groups.
    hints: BTreeMap<u64, u64>,
}

impl Locator {
    /// Locates keys until their bodies add up to `max_bytes`, or one is in no file outside `excluded`.
    pub fn plan(
        &mut self,
        shared: &Shared,
        keys: &[u64],
        excluded: &[Name],
        mut max_bytes: usize,
    ) -> Result<Plan, Error> {
        let keys = &keys[..keys.len().min(ROWS_AT_ONCE)];
        let (mut plan, mut tables, mut places) = (Plan::default(), Vec::new(), vec![None; keys.len()]);
        for (position, key) in keys.iter().enumerate() {
            if places[position].is_none() {
                let (segment, table) = match self.locate(shared, *key, excluded)? {
                    Located::In(segment, table) => (segment, table),
                    Located::Nowhere { suspect } => {
                        plan.suspect = suspect;
                        break;
                    }
                };
                let rows = table.read();
                let (mut cursor, range) = (rows.cursor(), segment.keys.start..segment.keys.end);
                for (key, place) in keys.iter().zip(&mut places).skip(position) {
                    if place.is_none() && range.contains(key) {
                        *place = cursor.find(*key).map(|row| (plan.files.len(), row));
                    }
                }
                plan.files.push((segment.name, Vec::new()));
                tables.push(table.clone());
            }
            let Some((file, row)) = places[position] else { break };
            plan.files[file].1.push(row);
            plan.order.push(file);
            max_bytes = max_bytes.saturating_sub(body_bytes(&row));
            if max_bytes == 0 {
                break;
            }
        }
        for ((name, rows), table) in plan.files.iter().zip(tables) {
            self.add_hint(*name, rows, &table);
        }
        Ok(plan)
    }

    fn add_hint(&mut self, name: Name, rows: &[Row], table: &SharedTable) {
        let (Some(file), Some(last)) = (name.stream(), rows.last()) else { return };
        if self.hints.len() == MAX_HINTS {
            self.hints.clear();
        }
        self.hints.extend(table.read().rows_from(last.key + 1).next().map(|next| (next.key, file.group)));
    }

    fn locate(&self, shared: &Shared, key: u64, excluded: &[Name]) -> Result<Located, Error> {
        'again: loop {
            let mut suspect = None;
            for file in self.candidates(shared, key).into_iter().filter(|it| !excluded.contains(&it.name)) {
                let fault = match shared.table(SET, &file) {
                    Ok(table) if table.read().cursor().find(key).is_some() => {
                        return Ok(Located::In(file, table));
                    }
                    Ok(table) if table.read().count() >= file.keys.count => continue,
                    Ok(_) => Fault::NoRow,
                    Err(error) if error.is_not_found() => Fault::NoFile,
                    Err(error) => return Err(error),
                };
                if !shared.catalogue_of(SET, file.name).contains(file.name) {
                    continue 'again;
                }
                suspect.get_or_insert((file.name, fault));
            }
            return Ok(Located::Nowhere { suspect });
        }
    }

    /// The files whose range has the key, the likeliest first.
    fn candidates(&self, shared: &Shared, key: u64) -> Vec<Segment> {
        // A body enters a stream file before it leaves its segment, so in this order it cannot be missed.
        let segment = shared.catalogue(SET).find(key);
        let mut files = shared.stream_files().overlapping(key..key.saturating_add(1));
        files.extend(segment);
        let hint = self.hints.get(&key);
        files.sort_by_key(|file| match file.name.stream() {
            Some(file) if file.keys.start == key || hint == Some(&file.group) => 0,
            None => 1,
            Some(file) if is_shared_group(file.group) => 2,
            Some(_) => 3,
        });
        files
    }
}

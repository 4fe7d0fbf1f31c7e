//! Sorts ids by what became of them. The ledger streams past; only the list and the unexpected ids are held.

use foldhash::{HashMap, HashMapExt};
use time::OffsetDateTime;

use crate::period::shown;
use crate::{List, ListError, Period, lookalike};

/// Where the ledger says that a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Done,
    Pending,
    Dead,
}

/// An id of the list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub id: String,
    pub line: usize,
    /// How a dead message left its queue.
    pub outcome: Option<String>,
}

/// Findings are in the order of the list, and unexpected ids are sorted.
#[derive(Debug, Default)]
pub struct Report {
    pub done: Vec<Finding>,
    pub pending: Vec<Finding>,
    pub dead: Vec<Finding>,
    pub missing: Vec<Finding>,
    pub unexpected: Vec<String>,
    /// How many more were unexpected, beyond `Comparison::keeping`.
    pub unexpected_left_out: u64,
    /// Why ids may be missing though their messages arrived.
    pub notes: Vec<String>,
}

impl Report {
    pub fn is_all_done(&self) -> bool {
        self.pending.is_empty()
            && self.dead.is_empty()
            && self.missing.is_empty()
            && self.unexpected.is_empty()
    }
}

pub struct Comparison {
    list: List,
    period: Period,
    /// By the id's line in the list.
    found: HashMap<usize, (State, Option<String>)>,
    unexpected: Vec<String>,
    most_unexpected: usize,
    unexpected_left_out: u64,
}

impl Comparison {
    pub fn new(list: List, period: Period) -> Self {
        let found = HashMap::with_capacity(list.lines.len());
        Self {
            found,
            list,
            period,
            unexpected: Vec::new(),
            most_unexpected: usize::MAX,
            unexpected_left_out: 0,
        }
    }

    /// Further unexpected ids are only counted, so that a long ledger takes no memory.
    pub fn keeping(self, most_unexpected: usize) -> Self {
        Self { most_unexpected, ..self }
    }

    /// Takes one entry of the ledger. An id of the list counts whenever it arrived.
    pub fn add(&mut self, id: &str, state: State, outcome: Option<&str>, published_at: OffsetDateTime) {
        if let Some(&line) = self.list.lines.get(id) {
            self.found.insert(line, (state, outcome.filter(|_| state == State::Dead).map(str::to_owned)));
        } else if self.period.contains(published_at) {
            if self.unexpected.len() < self.most_unexpected {
                self.unexpected.push(id.to_owned());
            } else {
                self.unexpected_left_out += 1;
            }
        }
    }

    /// Call it only after the whole ledger, which is complete from `kept_since` on.
    pub fn finish(self, kept_since: OffsetDateTime) -> Result<Report, ListError> {
        let Self {
            list: List { lines, doubts, .. },
            period,
            mut found,
            mut unexpected,
            unexpected_left_out,
            ..
        } = self;
        let is_known = |text| lines.get(text).is_some_and(|line| found.contains_key(line));
        if let Some((_, error)) = doubts.iter().find(|(text, _)| !is_known(text)) {
            return Err(error.clone());
        }
        unexpected.sort_unstable();
        unexpected.dedup();
        let mut report = Report { unexpected, unexpected_left_out, ..Report::default() };
        let mut ids: Vec<_> = lines.into_iter().collect();
        ids.sort_unstable_by_key(|(_, line)| *line);
        for (id, line) in ids {
            let (findings, outcome) = match found.remove(&line) {
                Some((State::Done, outcome)) => (&mut report.done, outcome),
                Some((State::Pending, outcome)) => (&mut report.pending, outcome),
                Some((State::Dead, outcome)) => (&mut report.dead, outcome),
                None => (&mut report.missing, None),
            };
            findings.push(Finding { id, line, outcome });
        }
        if period.since.map_or(!report.missing.is_empty(), |since| since < kept_since) {
            report.notes.push(format!(
                "the period reaches back past what the ledger has kept, which starts at {}. A message that \
                 left the queue before then counts as missing",
                shown(kept_since)
            ));
        }
        report.notes.extend(lookalike::note(&report.missing, &report.unexpected));
        Ok(report)
    }
}

//! Saying where a repair's messages went, and why any stayed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::wording::{counted, number};
use super::{Options, Verdict, note, print, print_json, shaped, tell};
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Replay,
    Move,
    Copy,
    Delete,
    Edit,
    Import,
}

impl Action {
    pub fn verb(self) -> &'static str {
        ["replay", "move", "copy", "delete", "edit", "import"][self as usize]
    }

    pub fn past(self) -> &'static str {
        ["Replayed", "Moved", "Copied", "Deleted", "Edited", "Imported"][self as usize]
    }
}

#[derive(Deserialize)]
pub(super) struct Tally {
    dry_run: bool,
    messages: u64,
    duplicates: u64,
    skipped: u64,
    by_queue: BTreeMap<String, u64>,
    skipped_reasons: BTreeMap<String, u64>,
    not_found: Vec<String>,
    warnings: Vec<String>,
    stopped: Option<String>,
    unacked: u64,
    as_of: String,
}

impl Tally {
    /// `place` is the queue or the exchange that the command has named.
    pub fn report(answer: &Value, action: Action, place: &str, options: &Options) -> Result<Self, Failure> {
        let tally: Self = shaped(answer)?;
        if options.json { print_json(answer) } else { print(&tally.lines(action, place)) }?;
        if tally.unacked > 0 && action != Action::Edit {
            note(&format!("consumers hold {}, and what is unacked stays", counted(tally.unacked, "message")));
        }
        tally.warnings.iter().for_each(|warning| note(warning));
        for id in &tally.not_found {
            tell("leveret", &format!("no ready or waiting message in \"{place}\" matches the id \"{id}\""));
        }
        if !tally.not_found.is_empty() && !tally.has_matched() {
            note("if the id is in a header, as Celery's is, choose by that: --header id=ID");
        }
        if tally.dry_run && tally.messages > 0 && !matches!(action, Action::Edit | Action::Import) {
            note(&format!(
                "add --as-of {} to the real run, to leave alone what comes meanwhile",
                tally.as_of
            ));
        }
        Ok(tally)
    }

    pub fn has_matched(&self) -> bool {
        self.messages + self.duplicates + self.skipped > 0 || self.stopped.is_some()
    }

    pub fn verdict(&self) -> Verdict {
        if self.skipped == 0 && self.stopped.is_none() && self.not_found.is_empty() {
            Verdict::Yes
        } else {
            Verdict::No
        }
    }

    fn lines(&self, action: Action, place: &str) -> Vec<String> {
        let would = format!("Would {}", action.verb());
        let [done, dropped, skipped, stopped] = match self.dry_run {
            true => [&would, "Would drop", "Would skip", "Would stop"],
            false => [action.past(), "Dropped", "Skipped", "Stopped"],
        };
        let width = number(self.messages.max(self.skipped)).len();
        let share = |count: &u64, what: String| format!("  {:>width$}  {what}", number(*count));
        let preposition = if action == Action::Import { "into" } else { "from" };
        let mut lines =
            vec![format!("{done} {} {preposition} \"{place}\"", counted(self.messages, "message"))];
        lines.extend(self.by_queue.iter().map(|(name, count)| share(count, format!("to {name}"))));
        if self.duplicates > 0 {
            lines.push(format!("{dropped} {}", counted(self.duplicates, "duplicate")));
        }
        if self.skipped > 0 {
            lines.push(format!("{skipped} {}", counted(self.skipped, "message")));
            lines.extend(self.skipped_reasons.iter().map(|(reason, count)| share(count, reason.clone())));
        }
        lines.extend(
            self.stopped.iter().map(|reason| format!("{stopped}: {reason}. The rest stay where they are")),
        );
        if self.dry_run {
            lines.push("This was a dry run: nothing has changed".into());
        }
        lines
    }
}

//! `leveret reconcile`: a producer's list against a queue's ledger.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::PathBuf;

use leveret_reconcile::{Comparison, Finding, List, ListOptions, Period, Report};
use serde_json::Value;
use time::OffsetDateTime;

use super::columns::aligned;
use super::progress::Progress;
use super::wording::{counted, number};
use super::{Options, Verdict, ledger, note, print, print_json};
use crate::Route;
use crate::failure::{Exit, Failure, IfMissing};

/// How many ids of each kind are shown without `--json`.
const MAX_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if all are done, 1 if not, and 2 on an error.")]
pub struct Arguments {
    /// One id a line, or CSV. `-` is standard input
    file: PathBuf,
    /// The queue that the messages were sent to. It needs x-ledger-ttl
    #[arg(short, long)]
    queue: String,
    /// The column of ids, by name or by number from 1 [default: message_id, or id]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// The first line is an id, whatever it looks like
    #[arg(long)]
    no_header: bool,
    /// Earlier arrivals are not unexpected. As 2026-01-31, "2026-01-31 14:30" (UTC), RFC 3339, or 2h (ago)
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Later arrivals are not unexpected. A date includes that day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(arguments: &Arguments) -> Result<Verdict, Failure> {
    let Arguments { queue, since, until, options, .. } = arguments;
    let period = Period::parse(since.as_deref(), until.as_deref(), OffsetDateTime::now_utc());
    let period = period.map_err(Failure::usage)?;
    let client = options.client(None)?;
    let list = arguments.read_list()?;
    list.notes().iter().chain(&period.note()).for_each(|sentence| note(sentence));

    let mut progress = Progress::new("reading the ledger");
    let mut comparison = Comparison::new(list, period);
    let stream = client.stream(&Route::new(["queues", &options.vhost, queue, "ledger"]));
    let stream = stream.if_missing(Exit::Data, options.no_such("queue", queue))?;
    let kept_since = ledger::read(stream, &mut comparison, &mut progress)?;
    let report = comparison.finish(kept_since).map_err(|cause| arguments.unusable(cause))?;
    drop(progress);

    report.notes.iter().for_each(|sentence| note(sentence));
    let verdict = if report.is_all_done() { Verdict::Yes } else { Verdict::No };
    if options.json { print_json(&json(report)) } else { print(&lines(&report, queue)) }?;
    Ok(verdict)
}

impl Arguments {
    fn is_piped(&self) -> bool {
        self.file.as_os_str() == "-"
    }

    fn read_list(&self) -> Result<List, Failure> {
        let bytes = if self.is_piped() { standard_input() } else { std::fs::read(&self.file) };
        let bytes = bytes.map_err(|cause| self.unusable(cause))?;
        let _progress = Progress::new("reading the list");
        let options = ListOptions { column: self.column.clone(), no_header: self.no_header };
        List::read(&bytes, &options).map_err(|cause| self.unusable(cause))
    }

    fn unusable(&self, cause: impl Display) -> Failure {
        let name = if self.is_piped() { "standard input".into() } else { self.file.to_string_lossy() };
        Failure::new(Exit::Data, format!("{name}: {cause}"))
    }
}

fn standard_input() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

fn json(report: Report) -> Value {
    let ids = |findings: Vec<Finding>| findings.into_iter().map(|finding| finding.id).collect();
    Value::from_iter([
        ("done", ids(report.done)),
        ("pending", ids(report.pending)),
        ("dead", ids(report.dead)),
        ("missing", ids(report.missing)),
        ("unexpected", Value::from(report.unexpected)),
    ])
}

fn lines(report: &Report, queue: &str) -> Vec<String> {
    let Report { done, pending, dead, missing, unexpected, .. } = report;
    let listed = (done.len() + pending.len() + dead.len() + missing.len()) as u64;
    let row = |Finding { id, line, outcome }: &Finding| {
        [id.clone(), format!("line {line}"), outcome.clone().unwrap_or_default()]
    };
    let rows = |findings: &[Finding]| findings.iter().take(MAX_SHOWN).map(row).collect::<Vec<_>>();
    let strangers = unexpected.iter().take(MAX_SHOWN).map(|id| [id.clone(), String::new(), String::new()]);
    let kinds = [
        ("done", done.len(), "acked by a consumer", Vec::new()),
        ("pending", pending.len(), "still in the queue", rows(pending)),
        ("dead", dead.len(), "left the queue without an ack", rows(dead)),
        ("missing", missing.len(), "in the list, but not in the ledger", rows(missing)),
        ("unexpected", unexpected.len(), "arrived, but not in the list", strangers.collect()),
    ];

    let verdict = if report.is_all_done() { ": all done" } else { "" };
    let mut lines =
        vec![format!("{} against the queue \"{queue}\"{verdict}", counted(listed, "id")), String::new()];
    let width = number(listed.max(unexpected.len() as u64)).len();
    for (name, count, meaning, _) in &kinds {
        lines.push(format!("  {name:10}  {:>width$}  {meaning}", number(*count as u64)));
    }
    for (name, count, _, rows) in kinds.iter().filter(|kind| !kind.3.is_empty()) {
        lines.extend([String::new(), format!("{name}:")]);
        lines.extend(aligned(rows).iter().map(|line| format!("  {line}")));
        if *count > rows.len() {
            lines.push(format!("  … and {} more; --json lists all", number((count - rows.len()) as u64)));
        }
    }
    lines
}

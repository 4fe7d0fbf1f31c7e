//! `leveret replay`: moves dead letters back, and says where they went and why any stayed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::progress::Progress;
use super::wording::{counted, number};
use super::{Options, Verdict, print, print_json, shaped, tell};
use crate::failure::{Exit, Failure, IfMissing};
use crate::{Method, Route};

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if any message was skipped or --id matched nothing, and 2 on an error.")]
pub struct Arguments {
    /// The queue that holds the dead letters, such as orders.dead, or amq.leveret.undelivered
    queue: String,
    /// Only the messages with this message_id
    #[arg(long, allow_negative_numbers = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// How many at most [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Say what would happen, and move nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Deserialize)]
struct Tally {
    dry_run: bool,
    replayed: u64,
    duplicates: u64,
    skipped: u64,
    by_queue: BTreeMap<String, u64>,
    skipped_reasons: BTreeMap<String, u64>,
}

pub(super) fn run(Arguments { queue, id, limit, dry_run, options }: &Arguments) -> Result<Verdict, Failure> {
    let mut request = json!({"dry_run": dry_run});
    if let Some(id) = id {
        request["id"] = json!(id);
    }
    if let Some(limit) = limit {
        request["limit"] = json!(limit);
    }
    let route = Route::new(["queues", &options.vhost, queue, "replay"]);
    let progress = Progress::new("waiting for the broker");
    let answer = options.client(None)?.send(Method::POST, &route, &request);
    drop(progress);
    let answer = answer.if_missing(Exit::Data, options.no_such("queue", queue))?;
    let tally: Tally = shaped(&answer)?;
    if options.json { print_json(&answer) } else { print(&lines(&tally, queue)) }?;
    if let (Some(id), 0, 0, 0) = (id, tally.replayed, tally.duplicates, tally.skipped) {
        tell("leveret", &format!("no message in \"{queue}\" has the id \"{id}\""));
        return Ok(Verdict::No);
    }
    Ok(if tally.skipped == 0 { Verdict::Yes } else { Verdict::No })
}

fn lines(tally: &Tally, queue: &str) -> Vec<String> {
    let [replayed, dropped, skipped] = match tally.dry_run {
        true => ["Would replay", "Would drop", "Would skip"],
        false => ["Replayed", "Dropped", "Skipped"],
    };
    let width = number(tally.replayed.max(tally.skipped)).len();
    let share = |count: &u64, what: String| format!("  {:>width$}  {what}", number(*count));
    let mut lines = vec![format!("{replayed} {} from \"{queue}\"", counted(tally.replayed, "message"))];
    lines.extend(tally.by_queue.iter().map(|(name, count)| share(count, format!("to {name}"))));
    if tally.duplicates > 0 {
        lines.push(format!("{dropped} {}", counted(tally.duplicates, "duplicate")));
    }
    if tally.skipped > 0 {
        lines.push(format!("{skipped} {}", counted(tally.skipped, "message")));
        lines.extend(tally.skipped_reasons.iter().map(|(reason, count)| share(count, reason.clone())));
    }
    if tally.dry_run {
        lines.push("This was a dry run: nothing has changed".into());
    }
    lines
}

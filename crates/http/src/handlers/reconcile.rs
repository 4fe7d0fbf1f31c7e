//! An uploaded list of ids against a queue's ledger. The list is in memory meanwhile, hence its limit.

use axum::body::Bytes;
use axum::http::StatusCode;
use leveret_engine::{LedgerScan, StatusKind};
use leveret_model::{Outcome, Time};
use leveret_node::Handle;
use leveret_reconcile::{Comparison, Finding, List, ListOptions, Period, Report, State};
use schemars::JsonSchema;
use serde::Serialize;
use time::{Duration, OffsetDateTime};

use super::ledger::begin_scan;
use crate::Error;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;

const MOST_LINES: usize = 1_100_000;
const USUAL_LIMIT: usize = 10_000;

const COLUMN: Parameter = Parameter::text("column", "The column of ids, by name or by number from 1.");
const NO_HEADER: Parameter = Parameter::flag("no-header", "The first line is an id, whatever it looks like.");
const SINCE: Parameter = Parameter::text("since", "Earlier arrivals are not unexpected.");
const UNTIL: Parameter = Parameter::text("until", "Later arrivals are not unexpected.");
const LIMIT: Parameter = Parameter::number(
    "limit",
    "How many ids of each kind are named: 10,000 unless given, 1,100,000 at most.",
);
pub(crate) const PARAMETERS: &[Parameter] = &[COLUMN, NO_HEADER, SINCE, UNTIL, LIMIT];

#[derive(Serialize, JsonSchema)]
pub(crate) struct Reconciliation {
    /// How many were acked by a consumer.
    done: u64,
    /// Up to `limit` of those.
    done_ids: Vec<Id>,
    /// Still in the queue.
    pending: Ids,
    /// They left the queue without an ack.
    dead: Ids,
    /// In the list, but not in the ledger.
    missing: Ids,
    /// They arrived, but are not in the list.
    unexpected: Ids,
    /// How the list was read, and why an id may be missing.
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ReconciledIds")]
struct Ids {
    count: u64,
    /// Up to `limit` of them.
    ids: Vec<Id>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Id {
    id: String,
    /// Of the list.
    line: Option<usize>,
    outcome: Option<String>,
}

impl Ids {
    fn new(findings: Vec<Finding>, limit: usize) -> Self {
        let named = |Finding { id, line, outcome }| Id { id, line: Some(line), outcome };
        Self { count: findings.len() as u64, ids: findings.into_iter().take(limit).map(named).collect() }
    }
}

impl Reconciliation {
    fn new(report: Report, notes: Vec<String>, limit: usize) -> Self {
        let Ids { count: done, ids: done_ids } = Ids::new(report.done, limit);
        Self {
            done,
            done_ids,
            pending: Ids::new(report.pending, limit),
            dead: Ids::new(report.dead, limit),
            missing: Ids::new(report.missing, limit),
            unexpected: Ids {
                count: report.unexpected.len() as u64 + report.unexpected_left_out,
                ids: report.unexpected.into_iter().map(|id| Id { id, line: None, outcome: None }).collect(),
            },
            notes: [notes, report.notes].concat(),
        }
    }
}

pub(crate) async fn compare(request: Request, file: Bytes) -> Result<Whole<Reconciliation>, Error> {
    let query = &request.query;
    let period = Period::parse(query.text(SINCE), query.text(UNTIL), OffsetDateTime::now_utc());
    let period = period.map_err(Error::bad_request)?;
    let options =
        ListOptions { column: query.text(COLUMN).map(String::from), no_header: query.flag(NO_HEADER)? };
    let limit = query.number(LIMIT)?.map_or(USUAL_LIMIT, |limit| limit as usize);
    if !(1..=MOST_LINES).contains(&limit) {
        return Err(Error::bad_request(format_args!("limit must be from 1 to {MOST_LINES}")));
    }
    let (handle, (scan, turn)) = (request.api.handle().clone(), begin_scan(&request).await?);
    run_blocking(move || {
        let _turn = turn;
        let list = read_list(file, &options)?;
        let notes = list.notes().iter().cloned().chain(period.note()).collect();
        let report = run(&handle, &scan, Comparison::new(list, period).keeping(limit))?;
        Ok(Whole(Reconciliation::new(report, notes, limit)))
    })
    .await
}

fn read_list(file: Bytes, options: &ListOptions) -> Result<List, Error> {
    if b"\n\r".iter().any(|end| file.iter().filter(|&byte| byte == end).count() > MOST_LINES) {
        let reason =
            format_args!("the list has over {MOST_LINES} lines; `leveret reconcile` takes any number");
        return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason));
    }
    List::read(&file, options).map_err(Error::bad_request)
}

fn run(handle: &Handle, scan: &LedgerScan, mut comparison: Comparison) -> Result<Report, Error> {
    let moment =
        |time: Time| OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::milliseconds(time.0.cast_signed()));
    let scanned = handle.scan(scan, |status| {
        let state = match status.kind {
            StatusKind::Done => State::Done,
            StatusKind::Pending => State::Pending,
            StatusKind::Dead => State::Dead,
        };
        let id = String::from_utf8_lossy(status.message_id);
        comparison.add(&id, state, status.outcome.map(Outcome::name), moment(status.published_at));
        true
    });
    scanned?.map_err(Error::unavailable)?;
    comparison.finish(moment(scan.kept_since)).map_err(Error::bad_request)
}

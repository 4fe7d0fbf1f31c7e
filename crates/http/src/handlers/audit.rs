//! Searching and exporting the audit trail.

use leveret_model::{AuditEvent, AuditPage, AuditQuery, Command, TableBuf, Time, Value};
use leveret_reconcile::Period;
use schemars::JsonSchema;
use serde::Serialize;
use time::OffsetDateTime;

use crate::Error;
use crate::body::JSON_LINES;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::streamed::{Download, Part, Parts};
use crate::views::audit::{COLUMNS, Entry};

const USUAL_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;

const USER: Parameter = Parameter::text("user", "Who did it.");
const VHOST: Parameter = Parameter::text("vhost", "The virtual host of the object.");
const NAME: Parameter = Parameter::text("name", "A part of the object's name.");
const ACTION: Parameter = Parameter::text(
    "action",
    "A whole action, or its first or last words: `queue.deleted`, `queue` or `deleted`.",
);
const ADDRESS: Parameter = Parameter::text("address", "The IP address that the request came from.");
const SINCE: Parameter = Parameter::text("since", "A date, a time, or an age such as `2h`.");
const UNTIL: Parameter = Parameter::text("until", "As `since`. A date stands for the end of that day.");
pub(crate) const FILTERS: &[Parameter] = &[USER, VHOST, NAME, ACTION, ADDRESS, SINCE, UNTIL];
const AFTER: Parameter = Parameter::text("after", "The `next` of the page before.");
const LIMIT: Parameter = Parameter::number("limit", "From 1 to 1000, by default 100.");
pub(crate) const PAGING: &[Parameter] = &[AFTER, LIMIT];
pub(crate) const FORMAT: Parameter = Parameter::text("format", "`jsonl` (the default) or `csv`.");

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditPage")]
pub(crate) struct Page {
    entries: Vec<Entry>,
    /// The `after` of the next page, while there is more to search. A page may be short, or even empty, before that.
    next: Option<String>,
    trail: Trail,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Trail {
    enabled: bool,
    retention_days: u64,
    max_bytes: u64,
    entries: u64,
    bytes: u64,
    /// The entries that have gone before their time, for room, since the broker started.
    dropped: u64,
}

fn query_of(request: &Request, more: &[Parameter]) -> Result<AuditQuery, Error> {
    let query = &request.query;
    // A mistyped filter would show entries as if they matched it.
    query.allow_only(&[FILTERS, more].concat())?;
    let period = Period::parse(query.text(SINCE), query.text(UNTIL), OffsetDateTime::now_utc())
        .map_err(Error::bad_request)?;
    let time = |moment: OffsetDateTime| Time((moment.unix_timestamp_nanos() / 1_000_000).max(0) as u64);
    let text = |parameter| query.text(parameter).map(String::from);
    Ok(AuditQuery {
        user: text(USER),
        vhost: text(VHOST),
        name: text(NAME),
        action: query.text(ACTION).map(|action| action.trim().to_ascii_lowercase()),
        address: query.parsed(ADDRESS, "an IP address, without a port")?,
        since: period.since.map(time),
        until: period.until.map(|until| time(until).plus_ms(1)),
        is_oldest_first: false,
        after: query.parsed(AFTER, "the next of an earlier answer")?,
        limit: MAX_LIMIT as usize,
    })
}

pub(crate) async fn page(request: Request) -> Result<Whole<Page>, Error> {
    let limit = request.query.number(LIMIT)?.unwrap_or(USUAL_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Error::bad_request(format_args!("limit must be from 1 to {MAX_LIMIT}")));
    }
    let query = AuditQuery { limit: limit as usize, ..query_of(&request, PAGING)? };
    let AuditPage { entries, next } = request.change(Command::ReadAudit(query.into())).await?;
    let status = request.read(|engine| engine.status().audit())?;
    let trail = Trail {
        enabled: status.settings.is_enabled,
        retention_days: status.settings.ttl_ms / 86_400_000,
        max_bytes: status.settings.max_bytes,
        entries: status.entries,
        bytes: status.bytes,
        dropped: status.dropped,
    };
    let entries = entries.into_iter().map(Entry::from).collect();
    Ok(Whole(Page { entries, next: next.map(|id| id.to_string()), trail }))
}

struct TrailParts {
    query: AuditQuery,
    is_csv: bool,
}

impl Parts for TrailParts {
    async fn next(&mut self, request: &Request) -> Result<Part, Error> {
        let (is_first, is_csv) = (self.query.after.is_none(), self.is_csv);
        let AuditPage { entries, next } =
            request.change(Command::ReadAudit(self.query.clone().into())).await?;
        self.query.after = next;
        let (count, entries) = (entries.len() as u64, entries.into_iter().map(Entry::from));
        let bytes =
            run_blocking(move || Ok(if is_csv { rows(entries, is_first) } else { lines(entries) })).await?;
        Ok(Part { bytes, count, is_last: next.is_none() })
    }

    fn describe(&self, request: &Request, count: u64) -> AuditEvent {
        let filters =
            FILTERS.iter().map(|filter| (filter.name, request.query.text(*filter).map(Value::text)));
        let details = TableBuf::of_present(filters).with("entries", Value::Integer(count.cast_signed()));
        AuditEvent::new("audit.exported", "audit", b"").with_details(&details)
    }
}

fn lines(entries: impl Iterator<Item = Entry>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, &entry).expect("an entry has only text and numbers");
        bytes.push(b'\n');
    }
    bytes
}

/// Excel takes a file for UTF-8 only if it begins with a byte-order mark.
fn rows(entries: impl Iterator<Item = Entry>, is_first: bool) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::from(if is_first { "\u{feff}" } else { "" }));
    let header = is_first.then(|| COLUMNS.map(String::from));
    for row in header.into_iter().chain(entries.map(|entry| entry.cells())) {
        writer.write_record(row).expect("a vector takes any number of bytes");
    }
    writer.into_inner().expect("a vector takes any number of bytes")
}

pub(crate) async fn export(request: Request) -> Result<Download, Error> {
    let query = AuditQuery { is_oldest_first: true, ..query_of(&request, &[FORMAT])? };
    let (is_csv, media_type) = match request.query.text(FORMAT).map(str::to_ascii_lowercase).as_deref() {
        None | Some("jsonl") => (false, JSON_LINES),
        Some("csv") => (true, "text/csv; charset=utf-8"),
        Some(_) => return Err(Error::bad_request("format must be jsonl or csv")),
    };
    Download::begin(request, TrailParts { query, is_csv }, media_type).await
}

//! A queue's ledger as lines of JSON, read from disk no faster than the client takes them.
//!
//! The status is sent before the scan, so only the last line tells a whole answer from a broken one.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_lite::stream;
use leveret_engine::{LedgerScan, MessageStatus};
use leveret_model::{Outcome, Time};
use leveret_node::Handle;
use schemars::SchemaGenerator;
use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::timeout;
use tracing::warn;

use crate::Error;
use crate::query::Query;
use crate::reply::{self, Reply};
use crate::request::Request;

/// Each takes a thread, and keeps files of the index from being deleted. Further requests wait their turn.
pub(crate) const SCANS_AT_ONCE: usize = 4;
const TURN_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 16;
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Serialize)]
#[serde(untagged)]
enum Line<'a> {
    First { queue: &'a str, kept_since: Time, entries_estimate: u64 },
    Entry { message_id: Cow<'a, str>, state: &'static str, outcome: Option<&'static str>, published_at: Time },
    Last { end: bool, count: u64 },
}

impl<'a> From<MessageStatus<'a>> for Line<'a> {
    fn from(status: MessageStatus<'a>) -> Self {
        Self::Entry {
            message_id: String::from_utf8_lossy(status.message_id),
            state: status.kind.name(),
            outcome: status.outcome.map(Outcome::name),
            published_at: status.published_at,
        }
    }
}

impl Line<'_> {
    fn append_to(&self, chunk: &mut Vec<u8>) {
        serde_json::to_writer(&mut *chunk, self).expect("a line has only text and numbers");
        chunk.push(b'\n');
    }
}

pub(crate) struct Lines(Receiver<Vec<u8>>);

impl Reply for Lines {
    fn outcomes(_: &mut SchemaGenerator) -> Vec<reply::Outcome> {
        let meaning = "Lines of JSON: `{queue, kept_since, entries_estimate}`, then `{message_id, state, outcome, \
                       published_at}` for each id, then `{end, count}`, without which the list is incomplete.";
        vec![(StatusCode::OK, meaning, None)]
    }

    fn render(mut self, _: &Query) -> Result<Response, Error> {
        let chunks =
            stream::poll_fn(move |task| self.0.poll_recv(task).map(|it| it.map(Ok::<_, Infallible>)));
        Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks)).into_response())
    }
}

/// The scan may run for as long as the permit is held.
pub(super) async fn begin_scan(request: &Request) -> Result<(LedgerScan, OwnedSemaphorePermit), Error> {
    let turn = timeout(TURN_TIMEOUT, request.api.ledger_scans.clone().acquire_owned()).await;
    let turn = turn.ok().and_then(Result::ok);
    let turn = turn.ok_or_else(|| Error::unavailable("other ledgers are being read; try again later"))?;
    let (vhost, queue) = (request.vhost(), request.segment("queue"));
    Ok((request.read_as_caller(|engine, actor| engine.ledger().begin_scan(actor, vhost, queue)).await?, turn))
}

pub(crate) async fn list(request: Request) -> Result<Lines, Error> {
    let (queue, (scan, turn)) = (request.segment("queue").to_owned(), begin_scan(&request).await?);
    let (chunks, receiver) = channel(CHUNKS_AHEAD);
    let writer = Writer { handle: request.api.handle().clone(), chunks, chunk: Vec::new() };
    tokio::task::spawn_blocking(move || {
        writer.write_all(&queue, &scan);
        drop(turn);
    });
    Ok(Lines(receiver))
}

/// Its methods give `None` once there is no point in going on.
struct Writer {
    handle: Handle,
    chunks: Sender<Vec<u8>>,
    chunk: Vec<u8>,
}

impl Writer {
    fn write_all(mut self, queue: &str, scan: &LedgerScan) -> Option<()> {
        // The first line waits for the first chunk, whose share of the whole gives the estimate.
        let mut opening =
            Some(|entries_estimate| Line::First { queue, kept_since: scan.kept_since, entries_estimate });
        let (mut count, mut written) = (0, Some(()));
        let scanned = self.handle.clone().scan(scan, |status| {
            count += 1;
            Line::from(status).append_to(&mut self.chunk);
            if self.chunk.len() >= CHUNK_BYTES {
                self.begin_with(opening.take().map(|line| line((count as f64 / status.progress) as u64)));
                written = self.flush();
            }
            written.is_some()
        });
        scanned
            .ok()?
            .inspect_err(|error| warn!(queue, %error, "cannot read the ledger"))
            .ok()
            .and(written)?;
        self.begin_with(opening.map(|line| line(count)));
        Line::Last { end: true, count }.append_to(&mut self.chunk);
        self.flush()
    }

    fn begin_with(&mut self, opening: Option<Line<'_>>) {
        if let Some(line) = opening {
            let entries = std::mem::take(&mut self.chunk);
            line.append_to(&mut self.chunk);
            self.chunk.extend(entries);
        }
    }

    /// It polls, since a thread that blocked on the client would notice neither a stall nor a stop.
    fn flush(&mut self) -> Option<()> {
        let began = Instant::now();
        loop {
            match self.chunks.try_reserve() {
                Ok(place) => {
                    place.send(std::mem::take(&mut self.chunk));
                    return Some(());
                }
                Err(TrySendError::Full(())) if began.elapsed() < STALL_TIMEOUT => std::thread::sleep(PAUSE),
                Err(_) => return None,
            }
            self.handle.read(|_| ()).ok()?;
        }
    }
}

//! The metrics of each stream, beside those that it has as a queue.

use std::fmt;

use leveret_engine::{Engine, StreamView};
use leveret_model::{Name, QueueId};
use leveret_node::Stopped;

use super::Endpoint;
use super::page::Kind::{self, Fraction, Gauge};
use super::page::{Labels, Page};
use crate::Api;

const FAMILY: &[&str] = &["stream_metrics"];
/// Clients choose the names, and a stream may have 65,536. The first in the order of names get a series.
const MOST_NAMES: usize = 100;

#[derive(Debug)]
pub(super) struct StreamSample {
    vhost: String,
    name: String,
    view: StreamView,
    consumer_lag: u64,
    offset_lags: Vec<(String, u64)>,
}

type Read = fn(&StreamSample) -> Option<u64>;
/// How `/metrics` makes one value of all, if it does.
type Merge = Option<fn(u64, u64) -> u64>;

const SUM: Merge = Some(u64::saturating_add);
const COLUMNS: [(Kind, &str, &str, Read, Merge); 6] = [
    (Gauge, "leveret_stream_messages", "Messages that a stream keeps", |it| Some(it.view.messages), SUM),
    (Gauge, "leveret_stream_bytes", "Their size", |it| Some(it.view.bytes), SUM),
    (Gauge, "leveret_stream_first_offset", "The oldest offset kept", |it| Some(it.view.range?.first), None),
    (
        Gauge,
        "leveret_stream_next_offset",
        "The offset of the next message",
        |it| Some(it.view.next_offset),
        None,
    ),
    (
        Fraction,
        "leveret_stream_first_timestamp_seconds",
        "When the oldest message kept arrived",
        |it| Some(it.view.times?.0.0),
        None,
    ),
    (
        Gauge,
        "leveret_stream_consumer_lag",
        "Messages that the consumer furthest behind has not had",
        |it| Some(it.consumer_lag),
        Some(u64::max),
    ),
];

impl StreamSample {
    fn labels(&self) -> Labels<'_, 2> {
        [("vhost", &self.vhost), ("queue", &self.name)]
    }
}

pub(super) async fn sample(
    api: &Api,
    ids: Vec<QueueId>,
    endpoint: &Endpoint,
) -> Result<Vec<StreamSample>, Stopped> {
    let most_names = if matches!(endpoint, Endpoint::Aggregated) { 0 } else { MOST_NAMES };
    let look_up = |engine: &Engine, id| {
        let queue = engine.topology().queue_view(id)?;
        let placed = engine.clients().cursors_of(id).filter(|(_, cursor)| cursor.has_position());
        // Two names that are not UTF-8 could give the same label, for which Prometheus would refuse the page.
        let label = |name: &Name| str::from_utf8(name).ok().map(String::from);
        let offsets = engine.topology().stored_offsets(id).take(most_names);
        Some(StreamSample {
            vhost: queue.vhost.to_string(),
            name: queue.definition.name.to_string(),
            view: queue.stream?,
            consumer_lag: placed.map(|(_, cursor)| cursor.lag.messages).max().unwrap_or(0),
            offset_lags: offsets.filter_map(|it| Some((label(&it.name)?, it.lag.messages))).collect(),
        })
    };
    api.gather(|_| ids, look_up).await
}

pub(super) fn each(page: &mut Page, streams: &[StreamSample]) -> fmt::Result {
    page.begin(FAMILY);
    for (kind, name, help, read, _) in COLUMNS {
        page.series(
            kind,
            name,
            help,
            streams.iter().filter_map(|stream| Some((stream.labels(), read(stream)?))),
        )?;
    }
    let lags = streams.iter().flat_map(|stream| {
        let [vhost, queue] = stream.labels();
        stream.offset_lags.iter().map(move |(name, lag)| ([vhost, queue, ("name", name.as_str())], *lag))
    });
    page.series(Gauge, "leveret_stream_stored_offset_lag", "Messages after a stored offset", lags)
}

pub(super) fn aggregated(page: &mut Page, streams: &[StreamSample]) -> fmt::Result {
    COLUMNS.into_iter().try_for_each(|(kind, name, help, read, merge)| {
        let Some(merge) = merge else { return Ok(()) };
        page.single(kind, name, help, streams.iter().filter_map(read).reduce(merge).unwrap_or(0))
    })
}

//! The metrics of each exchange.

use std::fmt;

use leveret_engine::{Engine, ExchangeView};
use leveret_model::ExchangeKind;
use leveret_node::Stopped;

use super::page::Kind::{self, Counter, Gauge};
use super::page::Page;
use crate::Api;

type Read = fn(&ExchangeView) -> Option<u64>;

const COLUMNS: [(Kind, &str, &str, Read); 3] = [
    (Counter, "leveret_exchange_unroutable", "Messages that no queue took", |it| Some(it.unroutable.count)),
    (Gauge, "leveret_exchange_messages_delayed", "Messages that wait for their delay", |it| {
        delays(it).then_some(it.delayed.count)
    }),
    (Counter, "leveret_exchange_delays_dropped", "Delayed messages that found no route", |it| {
        delays(it).then_some(it.delays_dropped)
    }),
];

fn delays(exchange: &ExchangeView) -> bool {
    exchange.definition.kind == ExchangeKind::Delayed
}

/// To Prometheus an empty label is no label.
pub(super) fn label(exchange: &str) -> String {
    if exchange.is_empty() { "amq.default" } else { exchange }.into()
}

#[derive(Debug)]
pub(super) struct ExchangeSample {
    vhost: String,
    name: String,
    values: [Option<u64>; COLUMNS.len()],
}

/// The exchanges of the given virtual hosts, or of all if none is given.
pub(super) async fn sample(api: &Api, vhosts: &[String]) -> Result<Vec<ExchangeSample>, Stopped> {
    let ids = |engine: &Engine| match vhosts {
        [] => engine.topology().exchange_ids(None),
        _ => vhosts.iter().flat_map(|vhost| engine.topology().exchange_ids(Some(vhost))).collect(),
    };
    let sample = |view: ExchangeView| ExchangeSample {
        vhost: view.vhost.to_string(),
        name: label(&view.definition.name.to_string()),
        values: COLUMNS.map(|(.., read)| read(&view)),
    };
    api.gather(ids, |engine, id| engine.topology().exchange_view(id).map(sample)).await
}

pub(super) fn each(page: &mut Page, exchanges: &[ExchangeSample]) -> fmt::Result {
    page.begin(&["exchange_metrics"]);
    COLUMNS.iter().enumerate().try_for_each(|(index, &(kind, name, help, _))| {
        let series = exchanges.iter().filter_map(|exchange| {
            Some((
                [("vhost", exchange.vhost.as_str()), ("exchange", &exchange.name)],
                exchange.values[index]?,
            ))
        });
        page.series(kind, name, help, series)
    })
}

//! The metrics of each queue.

use std::fmt;

use leveret_engine::{GuaranteeCounts, QueueView};
use leveret_model::{DeathReason, QueueId};
use leveret_node::{Handle, Stopped};

use super::page::Kind::{self, Counter, Fraction, Gauge};
use super::page::{Labels, Page};
use crate::views::guarantees::COUNTS;

/// Traffic waits for no more than this many to be read.
const QUEUES_PER_SLICE: usize = 256;

const COARSE: &[&str] = &["queue_coarse_metrics"];
const FINE: &[&str] = &["queue_metrics"];

struct Column {
    kind: Kind,
    name: &'static str,
    help: &'static str,
    families: &'static [&'static str],
    read: fn(&QueueView) -> Option<u64>,
    /// How `/metrics` makes one value of all. A sum of counters would fall when a queue is deleted.
    merge: Option<fn(u64, u64) -> u64>,
}

const fn summed(
    name: &'static str,
    help: &'static str,
    families: &'static [&'static str],
    read: fn(&QueueView) -> Option<u64>,
) -> Column {
    Column { kind: Gauge, name, help, families, read, merge: Some(u64::saturating_add) }
}

const fn age(name: &'static str, help: &'static str, read: fn(&QueueView) -> Option<u64>) -> Column {
    Column { kind: Fraction, name, help, families: FINE, read, merge: Some(u64::max) }
}

const fn moment(name: &'static str, help: &'static str, read: fn(&QueueView) -> Option<u64>) -> Column {
    Column { merge: None, ..age(name, help, read) }
}

const fn dead_letters(name: &'static str, read: fn(&QueueView) -> Option<u64>) -> Column {
    Column {
        kind: Counter,
        name,
        help: "Messages that died for this reason",
        families: FINE,
        read,
        merge: None,
    }
}

fn died(queue: &QueueView, reason: DeathReason) -> Option<u64> {
    Some(queue.counts.dead_letters.iter().map(|by_reason| by_reason[reason as usize]).sum())
}

const COLUMNS: [Column; 19] = [
    summed("rabbitmq_queue_messages", "Ready, unacked and waiting messages", COARSE, |it| {
        Some(it.ready.count + it.unacked.count + it.waiting.count)
    }),
    summed("rabbitmq_queue_messages_ready", "Ready messages", COARSE, |it| Some(it.ready.count)),
    summed("rabbitmq_queue_messages_unacked", "Unacked messages", COARSE, |it| Some(it.unacked.count)),
    summed("rabbitmq_queue_messages_bytes", "Bytes of their bodies", FINE, |it| {
        Some(it.ready.bytes + it.unacked.bytes + it.waiting.bytes)
    }),
    summed("rabbitmq_queue_consumers", "Consumers", &["queue_consumer_count", "queue_metrics"], |it| {
        Some(it.consumers as u64)
    }),
    Column {
        kind: Fraction,
        ..summed(
            "rabbitmq_queue_consumer_utilisation",
            "Share of the time that a consumer had room",
            FINE,
            |it| Some((it.consumer_utilisation * 1000.0).round() as u64),
        )
    },
    Column {
        merge: Some(u64::min),
        ..summed(
            "rabbitmq_queue_head_message_timestamp",
            "The next message's timestamp property",
            FINE,
            |it| it.head_timestamp,
        )
    },
    age("leveret_queue_oldest_ready_age_seconds", "Age of the oldest ready message", |it| {
        it.oldest_ready_age_ms.or(Some(0))
    }),
    age("leveret_queue_oldest_unacked_age_seconds", "Age of the oldest unacked message", |it| {
        it.oldest_unacked_age_ms.or(Some(0))
    }),
    summed("leveret_queue_messages_waiting", "Messages that wait for a retry", COARSE, |it| {
        Some(it.waiting.count)
    }),
    summed("leveret_queue_paused", "1 for each queue whose deliveries are paused", COARSE, |it| {
        Some(it.definition.is_paused.into())
    }),
    summed("leveret_queue_groups", "Groups that have a message", FINE, |it| Some(it.groups?.count)),
    summed("leveret_queue_messages_blocked", "Messages behind another of their group", FINE, |it| {
        Some(it.groups?.blocked_messages)
    }),
    moment("leveret_queue_next_retry_timestamp_seconds", "When the next retry is due", |it| {
        Some(it.next_retry_at?.0)
    }),
    moment("leveret_queue_ledger_kept_since_timestamp_seconds", "How far back the ledger is whole", |it| {
        Some(it.ledger_kept_since?.0)
    }),
    dead_letters("leveret_queue_dead_lettered_rejected", |it| died(it, DeathReason::Rejected)),
    dead_letters("leveret_queue_dead_lettered_expired", |it| died(it, DeathReason::Expired)),
    dead_letters("leveret_queue_dead_lettered_maxlen", |it| died(it, DeathReason::MaxLength)),
    dead_letters("leveret_queue_dead_lettered_delivery_limit", |it| died(it, DeathReason::DeliveryLimit)),
];

#[derive(Debug)]
pub(super) struct QueueSample {
    vhost: String,
    name: String,
    values: [Option<u64>; COLUMNS.len()],
    guarantees: GuaranteeCounts,
    /// Its id, if it is a stream.
    pub stream: Option<QueueId>,
}

impl QueueSample {
    fn labels(&self) -> Labels<'_, 2> {
        [("vhost", &self.vhost), ("queue", &self.name)]
    }
}

/// The queues of the given virtual hosts, or of all if none is given.
pub(super) async fn sample(handle: &Handle, vhosts: &[String]) -> Result<Vec<QueueSample>, Stopped> {
    let ids = handle.read(|engine| match vhosts {
        [] => engine.topology().queue_ids(None),
        _ => vhosts.iter().flat_map(|vhost| engine.topology().queue_ids(Some(vhost))).collect(),
    })?;
    let mut samples = Vec::with_capacity(ids.len());
    for slice in ids.chunks(QUEUES_PER_SLICE) {
        let views: Vec<_> = handle
            .read(|engine| slice.iter().filter_map(|&id| engine.topology().queue_view(id)).collect())?;
        samples.extend(views.iter().map(|view| QueueSample {
            vhost: view.vhost.to_string(),
            name: view.definition.name.to_string(),
            values: COLUMNS.each_ref().map(|column| (column.read)(view)),
            guarantees: view.counts.guarantees,
            stream: view.stream.is_some().then_some(view.definition.id),
        }));
        tokio::task::yield_now().await;
    }
    Ok(samples)
}

pub(super) fn each(page: &mut Page, queues: &[QueueSample]) -> fmt::Result {
    COLUMNS.iter().enumerate().try_for_each(|(index, column)| {
        let series = queues.iter().filter_map(|queue| Some((queue.labels(), queue.values[index]?)));
        page.begin(column.families);
        page.series(column.kind, column.name, column.help, series)
    })?;
    page.begin(FINE);
    COUNTS.iter().try_for_each(|count| {
        let series = queues.iter().map(|queue| (queue.labels(), (count.read)(&queue.guarantees)));
        page.series(Counter, &format!("leveret_queue_{}", count.name), count.meaning, series)
    })
}

pub(super) fn aggregated(page: &mut Page, queues: &[QueueSample]) -> fmt::Result {
    COLUMNS.iter().enumerate().try_for_each(|(index, column)| {
        let Some(merge) = column.merge else { return Ok(()) };
        let merged = queues.iter().filter_map(|queue| queue.values[index]).reduce(merge);
        page.single(column.kind, column.name, column.help, merged.unwrap_or(0))
    })
}

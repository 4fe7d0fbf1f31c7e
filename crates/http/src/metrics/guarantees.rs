//! The node's totals of retries, duplicates, receipts, leases, delays and webhooks.

use std::fmt;

use leveret_engine::UndeliveredTotals;

use super::EngineSample;
use super::page::Kind::{Counter, Gauge};
use super::page::Page;
use crate::views::guarantees::COUNTS;

pub(super) fn totals(page: &mut Page, engine: &EngineSample) -> fmt::Result {
    let totals = &engine.overview.totals;
    let counts = totals.traffic.of_all_types().guarantees;

    page.begin(&["node_persister_metrics"]);
    page.single(Gauge, "leveret_index_bytes", "Disk taken by keys and ledgers", engine.index_bytes)?;

    page.begin(&[]);
    for count in COUNTS {
        page.single(Counter, &format!("leveret_{}", count.name), count.meaning, (count.read)(&counts))?;
    }
    page.single(Gauge, "leveret_messages_delayed", "Messages that wait in exchanges", totals.delayed.count)?;
    let help = "Delayed messages that found no route, or whose exchange was deleted";
    page.single(Counter, "leveret_delays_dropped", help, counts.delays_dropped)?;
    let UndeliveredTotals { messages, bytes, kept, dropped } = totals.undelivered;
    page.single(Gauge, "leveret_undelivered_messages", "Messages in amq.leveret.undelivered", messages)?;
    page.single(Gauge, "leveret_undelivered_bytes", "What they count towards its size limit", bytes)?;
    page.single(Counter, "leveret_undelivered_kept", "Messages that came to amq.leveret.undelivered", kept)?;
    page.single(Counter, "leveret_undelivered_dropped", "Those dropped for their age or for room", dropped)?;
    let attempts = engine.webhook_attempts.by_result().map(|(result, count)| ([("result", result)], count));
    page.series(Counter, "leveret_webhook_attempts", "Posts that webhooks have made", attempts)?;
    let help = "Publishes refused, since the queue for their receipt does not exist";
    let refused = totals.traffic.publishes().without_receipt_queue;
    page.single(Counter, "leveret_publishes_without_receipt_queue", help, refused)
}

//! The totals of the node: its objects, and the messages that have passed.

use std::fmt;

use leveret_engine::{DeadLetterStrategy, DeliveryCounts, Histogram, Overview, PublishCounts};
use leveret_model::{DeathReason, Protocol, QueueType};

use super::page::Kind::{Counter, Gauge};
use super::page::{Buckets, Page};
use crate::views::mqtt::MqttTotals;

const PROTOCOL: (&str, &str) = ("protocol", "amqp091");
/// In the order of `Protocol`.
const PROTOCOLS: [[(&str, &str); 1]; Protocol::ALL.len()] = [
    [PROTOCOL],
    [("protocol", "stream")],
    [("protocol", "amqp10")],
    [("protocol", "mqtt310")],
    [("protocol", "mqtt311")],
    [("protocol", "mqtt50")],
    [("protocol", "stomp")],
];
const QUEUE_TYPES: [(QueueType, &str); 3] = [
    (QueueType::Classic, "rabbit_classic_queue"),
    (QueueType::Quorum, "rabbit_quorum_queue"),
    (QueueType::Stream, "rabbit_stream_queue"),
];

type Count<T> = fn(&T) -> u64;

const PUBLISHES: [(&str, &str, Count<PublishCounts>); 6] = [
    ("received", "Messages published", |it| it.received),
    ("received_confirm", "Messages published in confirm mode", |it| it.received_for_confirm),
    ("routed", "Messages routed, once for each queue", |it| it.routed),
    ("confirmed", "Messages confirmed to publishers", |it| it.confirmed),
    ("unroutable_dropped", "Messages that no queue took, dropped", |it| it.unroutable_dropped),
    ("unroutable_returned", "Messages that no queue took, returned", |it| it.unroutable_returned),
];

const DELIVERIES: [(&str, &str, Count<DeliveryCounts>); 8] = [
    ("delivered", "Deliveries of any kind", DeliveryCounts::total),
    ("delivered_consume_manual_ack", "Deliveries to consumers that ack", |it| it.consumed_manual_ack),
    ("delivered_consume_auto_ack", "Deliveries to consumers that do not ack", |it| it.consumed_auto_ack),
    ("delivered_get_manual_ack", "Gets that need an ack", |it| it.got_manual_ack),
    ("delivered_get_auto_ack", "Gets that need no ack", |it| it.got_auto_ack),
    ("get_empty", "Gets that found no message", |it| it.got_empty),
    ("redelivered", "Deliveries that were not the first", |it| it.redelivered),
    ("acknowledged", "Messages acked by consumers", |it| it.acknowledged),
];

pub(super) fn objects(page: &mut Page, overview: &Overview) -> fmt::Result {
    let Overview { totals, churn, .. } = overview;
    page.begin(&["connection_churn_metrics"]);
    for (name, help, value) in [
        ("rabbitmq_connections_opened", "Connections opened", churn.connections_opened),
        ("rabbitmq_connections_closed", "Connections closed", churn.connections_closed),
        ("rabbitmq_channels_opened", "Channels opened", churn.channels_opened),
        ("rabbitmq_channels_closed", "Channels closed", churn.channels_closed),
        ("rabbitmq_queues_declared", "Declarations of queues, new or not", churn.queues_declared),
        ("rabbitmq_queues_created", "Queues created", churn.queues_created),
        ("rabbitmq_queues_deleted", "Queues deleted", churn.queues_deleted),
    ] {
        page.single(Counter, name, help, value)?;
    }

    page.begin(&["auth_attempt_metrics"]);
    let logins = [([PROTOCOL], overview.amqp_logins), ([("protocol", "http")], overview.http_logins)];
    page.series(Counter, "rabbitmq_auth_attempts", "Logins tried", logins.map(|(at, it)| (at, it.attempts)))?;
    page.series(
        Counter,
        "rabbitmq_auth_attempts_failed",
        "Logins refused",
        logins.map(|(at, it)| (at, it.failed)),
    )?;

    page.begin(&[]);
    page.single(Gauge, "rabbitmq_connections", "Open connections", totals.connections)?;
    page.single(Gauge, "rabbitmq_channels", "Open channels", totals.channels)?;
    page.single(Gauge, "rabbitmq_queues", "Queues", totals.queues)?;
    page.single(Gauge, "rabbitmq_consumers", "Consumers", totals.consumers)?;
    let connections = PROTOCOLS.into_iter().zip(totals.connections_by_protocol);
    page.series(Gauge, "leveret_protocol_connections", "Open connections", connections)?;
    let consumers = totals.consumers_by_protocol;
    page.series(Gauge, "rabbitmq_global_consumers", "Consumers", PROTOCOLS.into_iter().zip(consumers))?;
    let help = "Channels, sessions and connections that have published";
    page.series(Gauge, "rabbitmq_global_publishers", help, PROTOCOLS.into_iter().zip(totals.publishers))
}

pub(super) fn mqtt(page: &mut Page, totals: &MqttTotals) -> fmt::Result {
    page.begin(&[]);
    for (name, help, value) in [
        ("leveret_mqtt_sessions", "MQTT sessions, with or without a connection", totals.sessions),
        ("leveret_mqtt_retained_messages", "Retained messages", totals.retained_messages),
        ("leveret_mqtt_retained_bytes", "What retained messages count for", totals.retained_bytes),
        ("leveret_mqtt_retained_limit_bytes", "What they may count for", totals.retained_max_bytes),
    ] {
        page.single(Gauge, name, help, value as u64)?;
    }
    Ok(())
}

pub(super) fn messages(page: &mut Page, overview: &Overview) -> fmt::Result {
    page.begin(&[]);
    let (traffic, global) =
        (&overview.totals.traffic, |name: &str| format!("rabbitmq_global_messages_{name}"));
    for (name, help, count) in PUBLISHES {
        let counts = traffic.by_protocol.iter().map(count);
        page.series(Counter, &global(name), help, PROTOCOLS.into_iter().zip(counts))?;
        // Older alerts know these by another name.
        if name.starts_with("unroutable") {
            page.single(
                Counter,
                &format!("rabbitmq_channel_messages_{name}"),
                help,
                count(&traffic.publishes()),
            )?;
        }
    }

    let by_type =
        QUEUE_TYPES.map(|(kind, name)| (("queue_type", name), &traffic.by_queue_type[kind as usize]));
    for (name, help, count) in DELIVERIES {
        let series = PROTOCOLS.into_iter().zip(&overview.deliveries).flat_map(|([protocol], counts)| {
            QUEUE_TYPES.map(|(kind, name)| ([protocol, ("queue_type", name)], count(&counts[kind as usize])))
        });
        page.series(Counter, &global(name), help, series)?;
    }
    for reason in DeathReason::ALL {
        let series = by_type.into_iter().flat_map(|(label, counts)| {
            DeadLetterStrategy::ALL.map(|strategy| {
                let labels = [label, ("dead_letter_strategy", strategy.name())];
                (labels, counts.dead_letters[strategy as usize][reason as usize])
            })
        });
        let name = global(&format!("dead_lettered_{}", reason.name()));
        page.series(Counter, &name, "Messages that died for this reason", series)?;
    }

    let sizes = buckets(&overview.message_size_bytes, 1.0);
    page.histogram("rabbitmq_message_size_bytes", "Sizes of published bodies", [PROTOCOL], sizes)?;
    let help = "Time from a persistent publish to the sync that lets its confirm out";
    page.histogram("leveret_confirm_latency_seconds", help, [], buckets(&overview.confirm_latency_ms, 1e3))
}

fn buckets(histogram: &Histogram, per_unit: f64) -> Buckets<'_> {
    Buckets { bounds: histogram.bounds, counts: &histogram.counts, sum: histogram.sum, per_unit }
}

//! The facts that tell why a queue does not move.

use leveret_engine::{GroupHead, QueueDiagnostics, UnackedSummary};
use leveret_model::{MessageState, Name};

use super::*;

fn diagnostics(node: &Node, queue: &str) -> QueueDiagnostics {
    node.act(|broker| broker.topology().diagnostics(broker.topology().queue_id("/", queue)?)).unwrap()
}

/// There must be just one.
fn unacked_summary(node: &Node) -> UnackedSummary {
    let mut all: Vec<_> = node.act(|broker| {
        let channels =
            broker.clients().connection_ids(None).into_iter().flat_map(|id| broker.clients().session_ids(id));
        channels.flat_map(|at| broker.clients().unacked_summaries(at)).collect()
    });
    assert_eq!(all.len(), 1);
    all.remove(0)
}

fn names(head: Option<GroupHead>) -> Option<[Option<Name>; 2]> {
    head.map(|head| [head.key, head.message_id])
}

#[test]
fn an_unacked_summary_tells_how_long_a_consumer_has_been_full_and_what_time_it_has_left() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[("x-consumer-timeout", text("40s"))]);
    client.set_prefetch(2);
    client.consume("jobs");
    send(&client, "jobs", "a");
    assert!(!unacked_summary(&node).is_full);
    node.advance(5000);
    send(&client, "jobs", "b");
    node.advance(24_999);
    let held = unacked_summary(&node);
    assert_eq!((held.is_full, held.count, held.since_last_delivery_ms), (true, 2, 24_999));
    assert_eq!(held.longest_hold_ms, 29_999);
    assert_eq!((held.consumer_tag, held.near_timeout), (Some("jobs".into()), 0));
    for (step_ms, expected) in [(1, (1, 10_000)), (5000, (2, 5000))] {
        node.advance(step_ms);
        assert_eq!((unacked_summary(&node).near_timeout, unacked_summary(&node).time_left_ms), expected);
    }
}

#[test]
fn a_group_is_blocked_by_a_long_hold_or_a_retry_only_if_others_follow() {
    let node = Node::start();
    let client = node.connect();
    let entries = [("x-group-by", text("routing-key")), ("x-delayed-retry-intervals", text("1h"))];
    client.declare_with("jobs", &entries);
    let first = Some(["jobs", "first"].map(|name| Some(name.into())));
    ["first", "second"].into_iter().for_each(|id| send(&client, "jobs", id));
    let tag = client.get("jobs").unwrap().tag();
    node.advance(29_999);
    assert_eq!(names(unacked_summary(&node).blocking_head), None);
    node.advance(1);
    assert_eq!(names(unacked_summary(&node).blocking_head), first);
    client.requeue(tag);
    assert_eq!(names(diagnostics(&node, "jobs").waiting_head), first);

    node.advance(3_600_000);
    client.ack(client.get("jobs").unwrap().tag());
    let tag = client.get("jobs").unwrap().tag();
    node.advance(30_000);
    assert_eq!(names(unacked_summary(&node).blocking_head), None);
    client.requeue(tag);
    assert_eq!(names(diagnostics(&node, "jobs").waiting_head), None);
}

#[test]
fn the_most_redelivered_is_the_message_with_most_failures_for_as_long_as_it_stays() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[("x-delivery-limit", Value::Integer(9))]);
    let most_redelivered =
        || diagnostics(&node, "jobs").most_redelivered.map(|it| (it.message_id, it.failures, it.state));
    let held = [("mild", 1), ("poison", 3)].map(|(id, failures)| {
        send(&client, "jobs", id);
        (0..failures).for_each(|_| client.requeue(client.get("jobs").unwrap().tag()));
        client.get("jobs").unwrap().tag()
    });
    assert_eq!(most_redelivered(), Some((Some("poison".into()), 3, MessageState::Unacked)));
    client.ack(held[1]);
    client.requeue(held[0]);
    assert_eq!(most_redelivered(), Some((Some("mild".into()), 2, MessageState::Ready)));
    client.purge("jobs");
    assert_eq!(most_redelivered(), None);
}

#[test]
fn a_delay_line_and_a_queue_of_dead_letters_are_known_by_their_use() {
    let node = Node::start();
    let client = node.connect();
    client.declare("dead");
    client.declare_with("pause", &dead_letters_to("dead", &[("x-message-ttl", Value::Integer(1000))]));
    let kinds = || (diagnostics(&node, "pause").is_delay_line, diagnostics(&node, "dead").holds_dead_letters);
    send(&client, "pause", "m");
    assert_eq!(kinds(), (false, false));
    node.advance(1000);
    assert_eq!(kinds(), (true, true));
    let counts = node
        .act(|broker| broker.topology().queue_view(broker.topology().queue_id("/", "dead")?))
        .unwrap()
        .counts;
    assert_eq!((counts.published, counts.guarantees.dead_letters_received), (1, 1));
}

#[test]
fn the_age_of_a_backlog_outlasts_crashes_restarts_and_compaction() {
    const MINUTE_MS: u64 = 60_000;
    let node = Node::start();
    let client = node.connect();
    ["old", "young"].into_iter().for_each(|queue| client.declare(queue));
    node.advance(60 * MINUTE_MS);
    send(&client, "old", "m");
    node.advance(20 * MINUTE_MS);
    send(&client, "young", "m");
    // The broker takes no step after the last message, as if it had crashed at once.
    node.leap(5 * MINUTE_MS);
    let minutes = |queue| {
        let view = node.act(|broker| broker.topology().queue_view(broker.topology().queue_id("/", queue)?));
        view.unwrap().oldest_ready_age_ms.unwrap() / MINUTE_MS
    };
    let compact = |node: &Node| {
        node.reclaim();
        node.power_cut();
    };
    for (round, interrupt) in (0..).zip([Node::power_cut, Node::restart, compact]) {
        interrupt(&node);
        assert_eq!((minutes("old"), minutes("young")), (25 + round, 5 + round));
        node.advance(MINUTE_MS);
    }

    let chosen = |older_than_ms, newer_than_ms| {
        let selection = leveret_model::Selection { older_than_ms, newer_than_ms, ..Default::default() };
        run_repair(&node, Repair { selection, is_dry_run: true, ..moving("old", "young") }).done
    };
    let limits = [27, 29].map(|minutes| Some(minutes * MINUTE_MS));
    assert_eq!(limits.map(|limit| (chosen(limit, None), chosen(None, limit))), [(1, 0), (0, 1)]);
}

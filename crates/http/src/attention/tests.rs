//! The rules whose thresholds take too long to wait for.

use leveret_engine::{GroupHead, GroupsView, MostRedelivered, QueueDiagnostics, QueueView, UnackedSummary};
use leveret_model::{
    ConnectionId, ConnectionIdentity, MessageState, QueueDefinition, QueueId, QueueType, Role, SessionId,
    VhostId,
};
use serde_json::{Value, json};

use super::queues::QueueUnderCheck;
use super::trend::Trend;
use super::*;
use crate::Caller;
use crate::rates::{DeadLetters, Delivered, Enqueued, History, INTERVAL_SECONDS, Lengths, Subject};

struct Case {
    queue: QueueView,
    diagnostics: QueueDiagnostics,
    unacked_summaries: Vec<UnackedSummary>,
    history: History,
    may_read: bool,
}

fn empty_queue() -> QueueView {
    let definition = QueueDefinition {
        is_replicated: false,
        owner: None,
        is_paused: false,
        id: QueueId(1),
        vhost: VhostId(0),
        name: "jobs".into(),
        kind: QueueType::Classic,
        durable: true,
        auto_delete: false,
        exclusive: false,
        arguments: Default::default(),
        role: Role::Ordinary,
        overrides: Default::default(),
    };
    QueueView {
        vhost: "/".into(),
        definition,
        policies: None,
        owner: None,
        delivery_limit: None,
        ready: Default::default(),
        unacked: Default::default(),
        waiting: Default::default(),
        held: 0,
        oldest_held_age_ms: None,
        next_retry_at: None,
        groups: None,
        ledger_kept_since: None,
        consumers: 0,
        exclusive_consumer_tag: None,
        single_active_consumer_tag: None,
        consumer_utilisation: 0.0,
        oldest_ready_age_ms: None,
        oldest_unacked_age_ms: None,
        head_timestamp: None,
        stream: None,
        counts: Default::default(),
    }
}

fn full_consumer() -> UnackedSummary {
    let address = ([127, 0, 0, 1], 5672).into();
    let connection = ConnectionIdentity {
        id: ConnectionId(1),
        protocol: Default::default(),
        peer: address,
        local: address,
        user: "worker".into(),
        backend: None,
        vhost: "/".into(),
        client_name: Some("billing".into()),
        node: None,
    };
    UnackedSummary {
        queue: QueueId(1),
        connection,
        channel: 1,
        consumer_tag: Some("tag".into()),
        count: 10,
        is_full: true,
        since_last_delivery_ms: 20,
        longest_hold_ms: 200,
        channel_acks: 0,
        near_timeout: 0,
        time_left_ms: u64::MAX,
        blocking_head: None,
    }
}

fn work(queue: &mut QueueView, arrived: u64, acked: u64) {
    queue.counts.published += arrived;
    queue.counts.deliveries.acknowledged += acked;
    queue.ready.count = queue.ready.count + arrived - acked;
}

impl Case {
    fn idle() -> Self {
        let diagnostics = QueueDiagnostics {
            counts_failures: false,
            most_redelivered: None,
            waiting_head: None,
            refuses_publishes: false,
            holds_dead_letters: false,
            is_delay_line: false,
            has_webhook: false,
        };
        let mut history = History::default();
        history.end_round(Time(1_000_000));
        Self { queue: empty_queue(), diagnostics, unacked_summaries: Vec::new(), history, may_read: true }
    }

    /// Its one consumer keeps up with a short backlog.
    fn busy() -> Self {
        let mut case = Self { unacked_summaries: vec![full_consumer()], ..Self::idle() };
        (case.queue.consumers, case.queue.oldest_ready_age_ms) = (1, Some(200));
        (case.queue.ready.count, case.queue.unacked.count) = (40, 10);
        case.pass(120, |queue| work(queue, 1000, 1000));
        case
    }

    fn pass(&mut self, seconds: u32, each_round: impl Fn(&mut QueueView)) {
        let (queue, history, subject) = (&mut self.queue, &mut self.history, Subject::Queue(QueueId(1)));
        for _ in 0..seconds / INTERVAL_SECONDS {
            each_round(queue);
            let now = history.latest.plus_ms(u64::from(INTERVAL_SECONDS) * 1000);
            history.record(now, subject, Lengths::from([queue.ready, queue.unacked, queue.waiting]));
            history.record(now, subject, Enqueued::from(queue.counts));
            history.record(now, subject, Delivered::from(queue.counts.deliveries));
            history.record(now, subject, DeadLetters::from(queue.counts));
            history.thin(now);
            history.end_round(now);
        }
    }

    /// Each of `expected` has some of the fields of one finding.
    #[track_caller]
    fn expect(&self, expected: &[Value]) {
        let (queue, diagnostics, unacked_summaries) =
            (&self.queue, &self.diagnostics, &self.unacked_summaries);
        let (trend, caller) = (Trend::new(&self.history, queue), &Caller::nobody());
        let checked = QueueUnderCheck {
            queue,
            diagnostics,
            unacked_summaries,
            trend,
            history: &self.history,
            caller,
            may_read: self.may_read,
        };
        let found: Vec<_> = checked.findings().map(|finding| json!(finding)).collect();
        assert_eq!(found.len(), expected.len(), "{found:?}");
        for (finding, expected) in found.iter().zip(expected) {
            for (name, value) in expected.as_object().unwrap() {
                assert_eq!(finding.get(name), Some(value), "{name} of {finding}");
            }
        }
    }
}

#[test]
fn a_busy_queue_is_healthy_through_a_burst_and_a_consumers_restart() {
    let mut case = Case::busy();
    case.expect(&[]);
    case.pass(10, |queue| work(queue, 3000, 1000));
    case.pass(5, |queue| queue.counts.deliveries.redelivered += 10);
    case.expect(&[]);
}

#[test]
fn a_backlog_without_a_consumer_is_a_warning_for_ten_minutes() {
    let mut case = Case::idle();
    case.pass(5, |queue| work(queue, 7, 0));
    case.pass(595, |_| ());
    case.expect(&[json!({"kind": "no_consumer", "severity": "warning", "ready": 7, "arrived": 7})]);
    case.pass(5, |_| ());
    case.expect(&[json!({"kind": "no_consumer", "severity": "notice", "arrived": 0})]);
    case.diagnostics.has_webhook = true;
    case.expect(&[]);
}

#[test]
fn a_polled_queue_needs_no_consumer_while_it_keeps_up() {
    let mut case = Case::idle();
    case.pass(120, |queue| {
        work(queue, 5, 5);
        queue.counts.deliveries.got_manual_ack += 5;
    });
    work(&mut case.queue, 2, 0);
    case.queue.oldest_ready_age_ms = Some(500);
    case.expect(&[]);
    case.queue.oldest_ready_age_ms = Some(30_000);
    case.expect(&[json!({"kind": "no_consumer"})]);
}

#[test]
fn dead_letters_need_attention_unless_they_only_wait_out_a_delay() {
    let mut case = Case::idle();
    case.diagnostics.holds_dead_letters = true;
    case.pass(5, |queue| {
        work(queue, 3, 0);
        queue.counts.guarantees.dead_letters_received += 3;
    });
    case.expect(&[json!({"kind": "dead_letters", "severity": "warning", "ready": 3, "arrived": 3})]);
    case.pass(600, |_| ());
    case.expect(&[json!({"kind": "dead_letters", "severity": "notice", "arrived": 0})]);
    case.diagnostics.is_delay_line = true;
    case.expect(&[]);
}

#[test]
fn losses_are_news_for_ten_minutes() {
    let mut case = Case::idle();
    case.pass(5, |queue| queue.counts.guarantees.dead_letters_dropped += 2);
    case.expect(&[json!({"kind": "dead_letters_dropped", "severity": "critical", "count": 2})]);
    case.pass(600, |_| ());
    case.expect(&[]);

    let publishes = Unroutable { count: 9, latest: vec![("new".into(), Time(1)), ("old".into(), Time(0))] };
    assert_eq!(json!(unroutable(&publishes, true, Time(600_000)))["routing_keys"], json!(["new"]));
    assert_eq!(unroutable(&publishes, true, Time(600_001)), None);
}

#[test]
fn a_stall_takes_five_seconds_in_which_no_active_consumer_has_room() {
    let (mut case, stall) =
        (Case::busy(), [json!({"kind": "prefetch_full", "held": 10, "stalled_ms": 5000})]);
    case.unacked_summaries[0].since_last_delivery_ms = 4999;
    case.expect(&[]);
    case.unacked_summaries[0].since_last_delivery_ms = 5000;
    case.expect(&stall);
    // The second one needs no acks, and so holds nothing.
    case.queue.consumers = 2;
    case.expect(&[]);
    case.queue.single_active_consumer_tag = Some("tag".into());
    case.expect(&stall);
    case.queue.ready.count = 0;
    case.expect(&[]);
}

#[test]
fn a_consumer_without_a_prefetch_limit_is_stuck_once_it_has_not_acked_for_a_minute() {
    let mut case = Case::idle();
    (case.queue.consumers, case.queue.unacked.count) = (1, 3000);
    case.unacked_summaries =
        vec![UnackedSummary { count: 3000, is_full: false, longest_hold_ms: 59_999, ..full_consumer() }];
    case.pass(60, |_| ());
    case.expect(&[]);
    case.unacked_summaries[0].longest_hold_ms = 60_000;
    let stuck = [json!({"kind": "not_acking", "severity": "warning", "held": 3000, "held_ms": 60_000})];
    case.expect(&stuck);

    // Its channel acks the messages of another queue.
    case.unacked_summaries[0].channel_acks = 5;
    case.expect(&stuck);
    case.queue.counts.deliveries.acknowledged = 5;
    case.expect(&[]);
}

#[test]
fn a_stuck_consumer_is_found_beside_a_healthy_one() {
    let (mut case, channel) = (Case::busy(), SessionId { connection: ConnectionId(1), number: 2 });
    let other = UnackedSummary {
        channel: 2,
        is_full: false,
        longest_hold_ms: 90_000,
        channel_acks: 7,
        ..full_consumer()
    };
    case.unacked_summaries.push(other);
    case.queue.consumers = 2;
    case.expect(&[]);

    let mut counts = case.queue.counts.deliveries;
    counts.acknowledged = 7;
    case.history.record(case.history.latest, Subject::Channel(channel), Delivered::from(counts));
    case.pass(60, |queue| work(queue, 1000, 1000));
    let stuck = [json!({"kind": "not_acking", "clients": 1, "held": 10, "held_ms": 90_000})];
    case.expect(&stuck);

    // It shares its channel with the healthy one.
    case.unacked_summaries[1].channel_acks = 1000;
    case.expect(&[]);
    (case.unacked_summaries[1].is_full, case.unacked_summaries[1].since_last_delivery_ms) = (true, 60_000);
    case.expect(&stuck);
}

#[test]
fn falling_behind_takes_growth_and_age() {
    let mut case = Case::busy();
    case.queue.oldest_ready_age_ms = Some(30_000);
    case.expect(&[]);
    case.pass(60, |queue| work(queue, 100, 60));
    case.expect(&[json!({"kind": "falling_behind", "ready": 520, "arrived": 1200, "settled": 720})]);
    case.queue.oldest_ready_age_ms = Some(29_999);
    case.expect(&[]);
}

#[test]
fn a_pause_explains_a_backlog_but_not_a_consumer_that_has_stopped_acking() {
    let (mut case, paused) =
        (Case::busy(), json!({"kind": "paused", "severity": "warning", "messages": 160}));
    case.queue.definition.is_paused = true;
    case.queue.oldest_ready_age_ms = Some(60_000);
    case.pass(60, |queue| work(queue, 10, 0));
    case.expect(std::slice::from_ref(&paused));
    case.unacked_summaries[0].since_last_delivery_ms = 60_000;
    case.expect(std::slice::from_ref(&paused));
    case.unacked_summaries[0].longest_hold_ms = 60_000;
    case.expect(&[paused.clone(), json!({"kind": "not_acking"})]);

    (case.queue.consumers, case.unacked_summaries) = (0, Vec::new());
    case.expect(&[paused]);
    case.queue.ready.count = 0;
    case.expect(&[]);
}

#[test]
fn steady_redeliveries_stand_in_for_failures_that_are_not_counted() {
    let mut case = Case::busy();
    case.pass(15, |queue| queue.counts.deliveries.redelivered += 4);
    case.expect(&[json!({"kind": "redelivering", "count": 12})]);
    case.diagnostics.counts_failures = true;
    let most_redelivered =
        |failures| MostRedelivered { failures, state: MessageState::Ready, message_id: None };
    case.diagnostics.most_redelivered = Some(most_redelivered(2));
    case.expect(&[]);
    case.diagnostics.most_redelivered = Some(most_redelivered(3));
    case.expect(&[json!({"kind": "failing", "failures": 3})]);
}

#[test]
fn a_held_group_is_named_only_to_one_who_may_read_it() {
    let mut case = Case::busy();
    case.queue.groups = Some(GroupsView { count: 1, blocked_messages: 40 });
    case.expect(&[]);
    case.unacked_summaries[0].since_last_delivery_ms = 30_000;
    case.unacked_summaries[0].blocking_head =
        Some(GroupHead { key: Some("k".into()), message_id: Some("m".into()) });
    case.expect(&[json!({"kind": "blocked_group", "blocked": 40, "group": "k", "message_id": "m"})]);
    case.may_read = false;
    let connection = "127.0.0.1:5672 -> 127.0.0.1:5672";
    let client = json!({
        "connection": connection, "channel": format!("{connection} (1)"),
        "user_provided_name": null, "consumer_tag": "tag",
    });
    case.expect(&[json!({"group": null, "message_id": null, "client": client})]);
}

#[test]
fn descriptors_are_short_from_nine_tenths_of_the_limit() {
    let found = [(899, 1000), (900, 1000), (900, u64::MAX)].map(|(used, limit)| descriptors(used, limit));
    assert_eq!(found, [None, Some(Trouble::Descriptors { used: 900, limit: 1000 }), None]);
}

//! The end-to-end guarantees, one at a time. The model tests try them together.

mod audit;
mod clock;
mod copies;
mod deduplication;
mod diagnostics;
mod error_queues;
mod events;
mod failed_copies;
mod groups;
mod leases;
mod ledger;
mod message_imports;
mod migration;
mod moves;
mod overrides;
mod pauses;
mod preconditions;
mod previews;
mod receipts;
mod repair;
mod retry;
mod returning_letters;
mod time;
mod undelivered;
mod unroutable;

use leveret_model::{
    Actor, ApplyTo, AuditEntry, AuditPage, AuditQuery, Command, MessageHolder, MessageState, Password,
    Pattern, PeekedMessage, Permission, Policy, PolicyKind, Repair, RepairAction, RepairOutcome, Target,
    UNDELIVERED, Undelivered, UserSpec,
};

use crate::harness::*;

fn text(text: &str) -> Value<'_> {
    Value::text(text)
}

/// A persistent message whose body is its id.
fn send_with(client: &Client, exchange: &str, key: &str, id: &str, headers: &[(&str, Value<'_>)]) {
    let headers = arguments(headers);
    let headers = Some(headers.as_table()).filter(|headers| !headers.is_empty());
    client.publish_all(
        exchange,
        key,
        Properties { message_id: Some(id.as_bytes()), headers, ..*PERSISTENT },
        [id],
    );
}

fn send(client: &Client, queue: &str, id: &str) {
    send_with(client, "", queue, id, &[]);
}

/// Publishes a delivered message again with all its properties, as a framework does, and `more` headers.
fn republish(client: &Client, delivery: &Received, queue: &str, more: &[(&str, Value<'_>)]) {
    let properties = Properties::trusted(&delivery.properties);
    let kept = properties.headers.unwrap_or_default().entries();
    let kept: TableBuf = kept.filter(|entry| more.iter().all(|it| it.0.as_bytes() != entry.name)).collect();
    let headers = more.iter().fold(kept, |headers, (name, value)| headers.with(name, *value));
    client.publish_all(
        "",
        queue,
        Properties { headers: Some(headers.as_table()), ..properties },
        [&delivery.body],
    );
}

fn peek_ready(node: &Node, queue: &str) -> Vec<PeekedMessage> {
    node.peek(first_page("/", MessageHolder::Queue(queue.into()), MessageState::Ready, usize::MAX))
        .unwrap()
        .messages
}

/// The reason and the body of each.
fn undelivered(node: &Node) -> Vec<String> {
    let describe = |peeked: &PeekedMessage| {
        let envelope = peeked.message.envelope();
        let body = String::from_utf8_lossy(envelope.body.trim_ascii_end());
        format!("{} {body}", Undelivered::of(&envelope).unwrap().reason.name())
    };
    peek_ready(node, UNDELIVERED).iter().map(describe).collect()
}

fn run_repair(node: &Node, repair: Repair) -> RepairOutcome {
    node.execute(Actor::Operator, Command::Repair(repair.into())).unwrap()
}

fn moving(from: &str, to: &str) -> Repair {
    Repair::new("/", from, RepairAction::Move(Target::queue(to)))
}

/// The entries of the audit trail with this action, oldest first.
fn audited(node: &Node, action: &str) -> Vec<AuditEntry> {
    let action = Some(action.into()).filter(|action: &String| !action.is_empty());
    let query = AuditQuery { action, is_oldest_first: true, limit: usize::MAX, ..AuditQuery::default() };
    node.execute::<AuditPage>(Actor::Operator, Command::ReadAudit(query.into())).unwrap().entries
}

/// A user whose password is its name.
fn add_user(node: &Node, name: &str, [configure, write, read]: [&str; 3]) -> Client {
    let password = Some(Password::Plain(name.into(), None));
    node.call(|broker| broker.put_user(&UserSpec { name: name.into(), password, ..UserSpec::default() }))
        .unwrap();
    node.call(|broker| broker.put_permission(&Permission::new("/", name, configure, write, read)?)).unwrap();
    node.log_in(Login { user: name, password: name, ..Login::default() }).unwrap()
}

fn replay_all(node: &Node, queue: &str) -> RepairOutcome {
    run_repair(node, replay_of(queue))
}

fn declare_exchange(client: &Client, name: &str, kind: &str, entries: &[(&str, Value<'_>)]) {
    let (exchange, kind, table) = (name.as_bytes(), kind.as_bytes(), arguments(entries));
    client.call(ExchangeDeclare {
        exchange,
        kind,
        durable: true,
        arguments: table.as_table(),
        ..Default::default()
    });
}

/// For every queue and exchange.
fn policy_for_all(entries: &[(&str, Value<'_>)]) -> Policy {
    Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: "all".into(),
        pattern: Pattern::everything(),
        apply_to: ApplyTo::All,
        priority: 0,
        definition: arguments(entries).as_table().into(),
    }
}

fn set_policy(node: &Node, entries: &[(&str, Value<'_>)]) {
    node.call(|broker| broker.put_policy(&policy_for_all(entries))).unwrap();
}

fn exists(node: &Node, queue: &str) -> bool {
    node.act(|broker| broker.topology().queue_id("/", queue)).is_some()
}

/// Makes all earlier bodies leave a small memory.
fn crowd_memory(client: &Client) {
    client.declare("crowd");
    client.publish_all("", "crowd", *PERSISTENT, numbered(0..100, 4000));
}

#[test]
fn a_bad_value_is_refused_with_its_name_and_what_is_accepted() {
    let cases: [(&[(&str, Value<'_>)], &str); 9] = [
        (&[("x-delayed-retry-intervals", text("1m,soon"))], "500ms, 30s"),
        (&[("x-delayed-retry-min", Value::Integer(-1))], "500ms, 30s"),
        (&[("x-delayed-retry-multiplier", Value::Float(0.5))], "1 or more"),
        (&[("x-delayed-retry-min", text("1s")), ("x-delayed-retry-intervals", text("1s"))], "not both"),
        (&[("x-delayed-retry-max", text("1s")), ("x-delayed-retry-min", text("2s"))], "at least"),
        (&[("x-deduplication-window", Value::Bool(true))], "500ms, 30s"),
        (&[("x-group-by", text("header:"))], "routing-key or header:NAME"),
        (&[("x-consumer-timeout-action", Value::Integer(1))], "close or requeue"),
        (&[("x-ledger-ttl", text("a week"))], "500ms, 30s"),
    ];
    let node = Node::start();
    for (entries, accepted) in cases {
        let table = arguments(entries);
        let declare = QueueDeclare { queue: b"orders", arguments: table.as_table(), ..Default::default() };
        let (code, reason) = node.connect().try_call(declare).unwrap_err();
        assert!(code == 406 && reason.contains(entries[0].0) && reason.contains(accepted), "{code} {reason}");
    }
}

#[test]
fn a_misspelt_argument_is_logged_with_the_right_name() {
    let node = Node::start();
    let (client, one) = (node.connect(), Value::Integer(1));
    let misspelt = ["x-deduplication-windw", "X_Message_TTL", "ledger-ttl"];
    let foreign = ["x-queue-mode", "x-max-age", "x-queue-master-locator", "x-cache-size", "owner"];
    client.declare_with(
        "orders",
        &misspelt.iter().chain(&foreign).map(|name| (*name, one)).collect::<Vec<_>>(),
    );
    declare_exchange(&client, "events", "topic", &[("x-alternate-exchange", text("rest"))]);
    let meant = node.log_events().into_iter().filter_map(|event| match event {
        leveret_engine::LogEvent::MisspeltArgument { misspelling, .. } => Some(misspelling.meant),
        _ => None,
    });
    assert_eq!(
        meant.collect::<Vec<_>>(),
        ["x-deduplication-window", "x-message-ttl", "x-ledger-ttl", "alternate-exchange"]
    );
}

#[test]
fn a_redeclaration_may_spell_a_duration_otherwise() {
    let client = Node::start().connect();
    client.declare_with("orders", &[("x-ledger-ttl", text("1m"))]);
    client.declare_with("orders", &[("x-ledger-ttl", Value::Integer(60_000))]);
    let other = arguments(&[("x-ledger-ttl", text("2m"))]);
    let declare =
        QueueDeclare { queue: b"orders", durable: true, arguments: other.as_table(), ..Default::default() };
    assert_eq!(client.try_call(declare).unwrap_err().0, 406);
}

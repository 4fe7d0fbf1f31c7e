//! Which policy a queue gets, and which of policy and argument holds.

use leveret_model::{Actor, ApplyTo, Command, Definitions, Pattern, Policy, PolicyKind, QueueSpec};

use crate::harness::*;

type Entries<'a> = [(&'a str, Value<'a>)];

const QUORUM: (&str, Value<'_>) = ("x-queue-type", Value::Text(b"quorum"));
const DEAD_LETTERS: [(&str, Value<'_>); 2] =
    [("dead-letter-exchange", Value::Text(b"")), ("dead-letter-routing-key", Value::Text(b"failed"))];

fn policy(name: &str, pattern: &str, priority: i64, entries: &Entries<'_>) -> Policy {
    Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: name.into(),
        pattern: Pattern::new(pattern).unwrap(),
        apply_to: ApplyTo::All,
        priority,
        definition: arguments(entries).as_table().into(),
    }
}

fn set(node: &Node, policy: &Policy) {
    node.call(|broker| broker.put_policy(policy)).unwrap();
}

/// Why the command is refused. If it is not, its policies are taken away again.
fn refusal_of(node: &Node, command: Command, policies: &[Policy]) -> Option<String> {
    if let Err(error) = node.execute::<()>(Actor::Operator, command) {
        return Some(error.reason);
    }
    for policy in policies {
        node.call(|broker| broker.remove_policy(policy.kind, "/", &policy.name.to_string())).unwrap();
    }
    None
}

fn policy_of(node: &Node, queue: &str) -> Option<String> {
    let view = node
        .act(|broker| broker.topology().queue_view(broker.topology().queue_id("/", queue).unwrap()))
        .unwrap();
    Some(view.policies?.policy?.to_string())
}

#[test]
fn a_policy_for_streams_drops_nothing_from_a_queue() {
    let node = Node::start();
    let client = node.connect();
    let retention = [("max-age", Value::text("7D")), ("max-length-bytes", Value::Integer(1000))];
    set(&node, &policy("retention", ".*", 0, &retention));
    set(&node, &Policy { kind: PolicyKind::Operator, ..policy("cap", ".*", 0, &retention) });
    for (queue, entries) in [("classic", &[][..]), ("quorum", &[QUORUM])] {
        client.declare_with(queue, entries);
        client.publish_all("", queue, *PERSISTENT, numbered(0..100, 100));
        assert_eq!(client.count(queue), 100);
    }
}

#[test]
fn a_key_for_another_type_lets_the_next_policy_apply() {
    let node = Node::start();
    let client = node.connect();
    client.declare("classic");
    client.declare_with("quorum", &[QUORUM]);
    set(&node, &policy("low", ".*", 0, &DEAD_LETTERS));
    let (word, number) = (Value::text("at-most-once"), Value::Integer(3));
    for (key, value, expected) in [
        ("queue-mode", word, ["high", "low"]),
        ("ha-mode", word, ["high", "low"]),
        ("queue-master-locator", word, ["high", "low"]),
        ("max-in-memory-length", number, ["low", "high"]),
        ("target-group-size", number, ["low", "high"]),
        ("stream-max-segment-size-bytes", number, ["low", "low"]),
        ("initial-cluster-size", number, ["low", "low"]),
        ("queue-version", number, ["high", "high"]),
        ("delivery-limit", number, ["high", "high"]),
        ("dead-letter-strategy", word, ["high", "high"]),
        ("max-priority", number, ["high", "high"]),
    ] {
        set(&node, &policy("high", ".*", 1, &[(key, value)]));
        assert_eq!(["classic", "quorum"].map(|queue| policy_of(&node, queue).unwrap()), expected, "{key}");
    }
    set(&node, &policy("high", ".*", 1, &[("queue-mode", Value::text("lazy"))]));
    client.declare("failed");
    client.publish("quorum", "rejected");
    client.reject(client.get("quorum").unwrap().tag());
    assert_eq!(client.drain("failed"), ["rejected"]);
}

#[test]
fn the_policy_decides_the_overflow_of_a_quorum_queue_and_the_argument_that_of_a_classic_one() {
    let node = Node::start();
    let client = node.connect();
    set(&node, &policy("strict", ".*", 0, &[("overflow", Value::text("reject-publish"))]));
    for (kind, kept) in [("quorum", 0..2), ("classic", 8..10)] {
        let limit = ("x-max-length", Value::Integer(2));
        client.declare_with(
            kind,
            &[("x-queue-type", Value::text(kind)), ("x-overflow", Value::text("drop-head")), limit],
        );
        client.publish_all("", kind, *PERSISTENT, numbers(0..10));
        assert_eq!(client.drain(kind), numbers(kept));
    }
}

#[test]
fn an_import_names_each_queue_whose_policy_is_not_rabbitmqs() {
    let queue = |name: &str, entries: &Entries<'_>| QueueSpec {
        vhost: "/".into(),
        name: name.into(),
        durable: true,
        arguments: arguments(entries).as_table().into(),
        ..Default::default()
    };
    let definitions = Definitions {
        policies: vec![
            policy("limit", ".*", 1, &[("delivery-limit", Value::Integer(5))]),
            policy("letters", "^orders", 0, &DEAD_LETTERS),
        ],
        queues: vec![queue("orders", &[]), queue("mail", &[]), queue("payments", &[QUORUM])],
        ..Default::default()
    };
    let why = "there, a policy with 'delivery-limit' does not match a classic queue";
    assert_eq!(
        Node::start().call(|broker| broker.import(&definitions)).unwrap().remarks,
        [
            format!("queue 'mail' in vhost '/' has the policy 'limit', where RabbitMQ gives it none: {why}"),
            format!(
                "queue 'orders' in vhost '/' has the policy 'limit', where RabbitMQ gives it 'letters': {why}"
            ),
        ]
    );
}

#[test]
fn only_a_policy_with_leverets_keys_is_kept_from_taking_a_route_away() {
    let node = Node::start();
    let client = node.connect();
    client.declare("transfers");
    client.declare_with("own", &dead_letters_to("failed", &[]));
    set(&node, &policy("letters", ".*", 0, &[DEAD_LETTERS[0], ("alternate-exchange", Value::text("spare"))]));
    let refusal = |policy: Policy| {
        refusal_of(&node, Command::PutPolicy { policy: policy.clone(), is_forced: false }, &[policy])
    };
    let ledger = ("ledger-ttl", Value::text("7d"));
    for (name, pattern, words) in [
        ("safe", "^transfers$", "dead-letter-exchange away from queue 'transfers', because"),
        ("letters", "^other$", "dead-letter-exchange away from queue 'transfers', because"),
        ("safe", "^amq.topic$", "alternate-exchange away from exchange 'amq.topic', because"),
    ] {
        let reason = refusal(policy(name, pattern, 1, &[ledger])).unwrap();
        assert!(reason.contains(words), "{reason}");
    }
    assert_eq!(refusal(policy("safe", "^own$", 1, &[ledger])), None);
    assert_eq!(refusal(policy("safe", "^transfers$", 1, &[ledger, DEAD_LETTERS[0]])), None);
    assert_eq!(refusal(policy("short", "^transfers$", 1, &[("max-length", Value::Integer(5))])), None);

    let definitions =
        Definitions { policies: vec![policy("safe", "^transfers$", 1, &[ledger])], ..Default::default() };
    let remark = "queue 'transfers' in vhost '/' has lost its dead-letter exchange to an imported policy";
    assert_eq!(node.call(|broker| broker.import(&definitions)).unwrap().remarks, [remark]);
}

#[test]
fn with_a_policy_for_each_queue_a_change_and_a_start_cost_no_more_than_the_queues() {
    let [usual, tenfold] = [150, 1500].map(|count| {
        let (node, limit) = (Node::start(), [("max-length", Value::Integer(5))]);
        let names: Vec<_> = (0..count).map(|number| format!("tenant-{number:04}")).collect();
        let policies = names.iter().map(|name| policy(name, &format!("^{name}$"), 1, &limit)).collect();
        let queue = |name: &String| QueueSpec {
            vhost: "/".into(),
            name: name.clone(),
            durable: true,
            ..Default::default()
        };
        let definitions =
            Definitions { policies, queues: names.iter().map(queue).collect(), ..Default::default() };
        node.call(|broker| broker.import(&definitions)).unwrap();
        node.restart();
        set(&node, &policy("all", ".*", 2, &limit));
        assert_eq!(policy_of(&node, "tenant-0077").unwrap(), "all");
        node.call(|broker| broker.remove_policy(PolicyKind::Ordinary, "/", "all")).unwrap();
        assert_eq!(policy_of(&node, "tenant-0077").unwrap(), "tenant-0077");
        node.act(|broker| broker.status().steps_taken())
    });
    assert!(tenfold < 11 * usual, "{usual} and {tenfold}");
}

#[test]
fn a_new_queue_gets_each_policy_whose_pattern_matches_it() {
    let patterns = [
        "^ab?c", "(?i)^ABC", "x|bc$", "^(?!b)a", "a(bb)*c", "(ab|cd)+", r"^\w+$", "ж", "a{0}c", "b|",
        "(?<=a)c",
    ];
    let names = ["ac", "abc", "ABC", "abbc", "cd", "x", "жx", "-"];
    for source in patterns {
        let (node, only) = (Node::start(), policy("only", source, 0, &DEAD_LETTERS));
        let client = node.connect();
        set(&node, &only);
        for name in names {
            client.declare(name);
            assert_eq!(
                policy_of(&node, name).is_some(),
                only.pattern.matches(name.as_bytes()),
                "{source} on {name}"
            );
        }
    }
}

#[test]
fn a_guarantee_does_not_turn_a_full_queues_refusals_into_drops() {
    let node = Node::start();
    node.connect().declare("transfers");
    let (ledger, refuses) = (("ledger-ttl", Value::text("7d")), ("overflow", Value::text("reject-publish")));
    let refusal = |policies: &[Policy]| {
        let definitions = Definitions { policies: policies.into(), ..Default::default() };
        refusal_of(&node, Command::Import(definitions.into()), policies)
    };
    set(&node, &policy("full", ".*", 0, &[("overflow", Value::text("drop-head"))]));
    assert_eq!(refusal(&[policy("safe", ".*", 1, &[ledger])]), None);
    set(&node, &policy("full", ".*", 0, &[refuses]));
    let reason = refusal(&[policy("safe", ".*", 1, &[ledger])]).unwrap();
    assert!(reason.contains("'safe' would take the overflow away from queue 'transfers'"), "{reason}");
    assert_eq!(
        refusal(&[policy("safe", ".*", 1, &[ledger]), policy("both", ".*", 2, &[ledger, refuses])]),
        None
    );
}

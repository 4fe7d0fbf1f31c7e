//! Operators' commands that take many slices: clients are served meanwhile, and a power cut leaves all or nothing.

use leveret_model::{
    ApplyTo, BindingSpec, Command, Definitions, ExchangeSpec, ImportOutcome, Limits, Parameter, Password,
    Pattern, Permission, Policy, PolicyKind, Put, QueueSpec, TopicPermission, UserSpec, VhostSpec,
};

use crate::harness::*;

const VHOST: &str = "large";
const QUEUES: usize = 300;

fn limit_of(deliveries: i64) -> Policy {
    Policy {
        vhost: VHOST.into(),
        kind: PolicyKind::Ordinary,
        name: "limit".into(),
        pattern: Pattern::new(".").unwrap(),
        apply_to: ApplyTo::All,
        priority: 0,
        definition: arguments(&[("delivery-limit", Value::Integer(deliveries))]).as_table().into(),
    }
}

/// They have each kind of definition.
fn definitions() -> Definitions {
    let (vhost, names) = (|| VHOST.to_owned(), || (0..QUEUES).map(|number| format!("q{number}")));
    let queue = |name| QueueSpec { vhost: vhost(), name, durable: true, ..QueueSpec::default() };
    let binding = |name: String| BindingSpec {
        vhost: vhost(),
        source: "all".into(),
        destination: name,
        ..BindingSpec::default()
    };
    let (name, kind) = ("all".into(), "fanout".into());
    let password = Some(Password::Plain("top secret".into(), None));
    Definitions {
        cluster_name: Some("imported".into()),
        vhosts: vec![VhostSpec { name: vhost(), ..VhostSpec::default() }],
        vhost_limits: vec![(vhost(), Limits::default())],
        users: vec![UserSpec { name: "app".into(), password, ..UserSpec::default() }],
        permissions: vec![Permission::new(VHOST, "app", ".*", ".*", ".*").unwrap()],
        topic_permissions: vec![TopicPermission::new(VHOST, "app", "amq.topic", "a", "b").unwrap()],
        global_parameters: vec![("global".into(), "1".into())],
        parameters: vec![Parameter {
            vhost: VHOST.into(),
            component: "notes".into(),
            name: "n".into(),
            value: "2".into(),
        }],
        policies: vec![limit_of(7)],
        exchanges: vec![ExchangeSpec {
            vhost: vhost(),
            name,
            kind,
            durable: true,
            ..ExchangeSpec::default()
        }],
        queues: names().map(queue).collect(),
        bindings: names().map(binding).collect(),
        files: Some(("node".into(), ["digest".into()].into())),
        ..Definitions::default()
    }
}

pub fn import() -> Command {
    Command::Import(definitions().into())
}

pub fn delivery_limits(node: &Node) -> Vec<Option<u64>> {
    node.act(|broker| {
        let ids = broker.topology().queue_ids(Some(VHOST));
        ids.into_iter().map(|id| broker.topology().queue_view(id).unwrap().delivery_limit).collect()
    })
}

fn log_in(node: &Node) -> Result<Client, (u16, String)> {
    node.log_in(Login { user: "app", password: "top secret", vhost: VHOST, ..Login::default() })
}

#[track_caller]
pub fn expect_imported(node: &Node) {
    assert_eq!(delivery_limits(node), [Some(7); QUEUES]);
    let client = log_in(node).unwrap();
    client.publish_all("all", "", *PERSISTENT, ["m"]);
    assert!((0..QUEUES).all(|number| client.count(&format!("q{number}")) == 1));
    node.act(|broker| {
        let catalog = broker.catalog();
        assert_eq!(catalog.cluster_name(), "imported");
        assert_eq!((catalog.parameters(None).count(), catalog.global_parameters().count()), (1, 1));
        assert_eq!(catalog.topic_permissions(None).count(), 1);
        assert!(!catalog.imported_files().is_new("node", "digest"));
    });
}

fn has_vhost(node: &Node) -> bool {
    node.act(|broker| broker.catalog().vhosts().any(|vhost| *vhost.name == *VHOST.as_bytes()))
}

fn imported() -> Node {
    let node = Node::start();
    node.finish::<ImportOutcome>(node.begin(import())).unwrap();
    node
}

/// Cuts the power after one step of the command, then on another node after two, and so on to its end.
fn cut_at_each_step(start: fn() -> Node, command: fn() -> Command, mut check: impl FnMut(&Node)) {
    for steps in 0.. {
        let node = start();
        node.begin(command());
        let is_over = (0..steps).any(|_| !node.step());
        // A checkpoint must hold a job's progress as well as the journal does.
        if steps % 2 == 1 {
            node.checkpoint_only();
        }
        node.power_cut();
        check(&node);
        if is_over {
            break;
        }
    }
}

#[test]
fn clients_are_served_between_the_slices_of_an_import() {
    let node = Node::start();
    let client = node.connect();
    client.declare("work");
    client.consume("work");
    let job = node.begin(import());
    while delivery_limits(&node).is_empty() {
        node.step();
    }
    client.write_message(
        BasicPublish { routing_key: b"work", ..Default::default() },
        &TRANSIENT.encode(),
        b"m",
    );
    node.step();
    assert!(delivery_limits(&node).len() < QUEUES);
    assert_eq!(node.act(|broker| broker.status().overview().totals.unacked.count), 1);
    node.finish::<ImportOutcome>(job).unwrap();
    expect_imported(&node);
}

#[test]
fn a_power_cut_leaves_all_of_an_import_or_nothing() {
    let mut outcomes = Vec::new();
    cut_at_each_step(Node::start, import, |node| {
        outcomes.push(has_vhost(node));
        if has_vhost(node) {
            expect_imported(node);
        } else {
            assert_eq!(node.act(|broker| broker.catalog().users().count()), 1);
            node.finish::<ImportOutcome>(node.begin(import())).unwrap();
            expect_imported(node);
        }
    });
    assert!(outcomes.is_sorted() && !outcomes[0] && outcomes[outcomes.len() - 1], "{outcomes:?}");
}

#[test]
fn an_error_in_the_last_step_of_a_large_import_changes_nothing() {
    let (node, mut definitions) = (Node::start(), definitions());
    definitions.bindings[QUEUES - 1].vhost = "missing".into();
    let error = node.finish::<ImportOutcome>(node.begin(Command::Import(definitions.into()))).unwrap_err();
    assert!(error.reason.contains("missing"), "{error}");
    assert!(!has_vhost(&node));
}

#[test]
fn a_staged_import_holds_no_plain_password() {
    let node = imported();
    for file in node.files() {
        let look = |bytes: &mut Vec<u8>| assert!(!bytes.windows(10).any(|it| it == b"top secret"));
        node.disk.alter(&file, look).unwrap();
    }
}

#[test]
fn a_power_cut_leaves_all_of_a_deleted_virtual_host_or_nothing() {
    let mut outcomes = Vec::new();
    cut_at_each_step(
        imported,
        || Command::DeleteVhost(VHOST.into()),
        |node| {
            outcomes.push(!has_vhost(node));
            if has_vhost(node) {
                expect_imported(node);
            } else {
                assert_eq!(node.act(|broker| broker.topology().queue_ids(None)), []);
            }
        },
    );
    assert!(outcomes.len() > 3 && outcomes.is_sorted() && outcomes[outcomes.len() - 1], "{outcomes:?}");
}

#[test]
fn nobody_gets_into_a_virtual_host_that_is_being_deleted() {
    let node = imported();
    let client = log_in(&node).unwrap();
    let job = node.begin(Command::DeleteVhost(VHOST.into()));
    assert!(!has_vhost(&node));
    node.finish::<()>(job).unwrap();
    assert_eq!(client.on(0).heard(), ["connection.close"]);
}

#[test]
fn a_policy_reaches_every_queue_although_the_power_is_cut() {
    let put = || Command::PutPolicy { policy: limit_of(9), is_forced: true };
    cut_at_each_step(imported, put, |node| {
        let limits = delivery_limits(node);
        assert!(limits == [Some(7); QUEUES] || limits == [Some(9); QUEUES]);
    });
    let node = imported();
    let job = node.begin(put());
    assert!(delivery_limits(&node).contains(&Some(7)));
    node.finish::<Put>(job).unwrap();
    assert_eq!(delivery_limits(&node), [Some(9); QUEUES]);
}

//! A history that writes every type of record and every kind of file, and what it leaves.
//!
//! It is told twice: in the virtual host `before`, which a checkpoint covers, and in `after`, which only the
//! journal has.

use leveret_engine::{Engine, StatusKind};
use leveret_model::{
    Actor, ApplyTo, BindingSpec, Error, ExchangeSpec, Parameter, Password, Pattern, Permission, Policy,
    PolicyKind, TopicPermission, UserSpec, VhostSpec,
};

use super::files::Files;
use super::{Contents, bindings_from, contents};
use crate::harness::*;

pub const VHOSTS: [&str; 2] = ["before", "after"];
const DAY_MS: u64 = 86_400_000;

pub fn tell() -> Files {
    tell_and(|_, _| ())
}

/// `more` is told in each virtual host too.
pub fn tell_and(more: fn(&Node, &str)) -> Files {
    let node = Node::start();
    let client = node.connect();
    client.declare("old");
    client.declare("passing");
    for number in 0..6 {
        client.publish("old", format!("old {number}"));
        client.publish_all("", "passing", *PERSISTENT, numbered(0..10, 5000));
    }
    client.delete("passing");
    tell_in(&node, VHOSTS[0]);
    more(&node, VHOSTS[0]);
    node.reclaim();
    node.power_cut();
    tell_in(&node, VHOSTS[1]);
    more(&node, VHOSTS[1]);
    node.rest();
    let mut files = Files::on(&node.disk);
    files.0.retain(|name, _| !name.starts_with("spare-"));
    files
}

fn tell_in(node: &Node, vhost: &str) {
    node.call(|broker| administer(broker, vhost)).unwrap();
    let client = connect(node, vhost);
    let text = Value::text;
    let work = [
        ("x-deduplication-window", text("30d")),
        ("x-ledger-ttl", text("30d")),
        ("x-group-by", text("header:group")),
        ("x-delayed-retry-intervals", text("1s,1d,1d")),
    ];
    let full = [("x-max-length", Value::Integer(1)), ("x-overflow", text("reject-publish-dlx"))];
    client.declare_with("work", &work);
    client.declare_with("full", &dead_letters_to("dead", &full));
    client.declare_with("ranked", &[("x-max-priority", Value::Integer(5))]);
    client.declare_with("deleted", &work[1..2]);
    ["plain", "dead", "expiring", "receipts"].into_iter().for_each(|queue| client.declare(queue));
    node.call(|broker| wire(broker, vhost)).unwrap();

    client.publish("plain", "purged");
    client.purge("plain");
    client.publish_all("events", "order.new", *PERSISTENT, ["acked", "held", "fresh"]);
    client.ack(client.get("plain").unwrap().tag());
    client.get("plain");
    client.publish_all("", "full", *PERSISTENT, ["first", "refused"]);
    client.publish("ranked", "low");
    client.publish_all("", "ranked", Properties { priority: Some(4), ..*PERSISTENT }, ["high"]);
    for (days, body) in [(9, "nine days"), (3, "three days")] {
        let expiration = (days * DAY_MS).to_string();
        let properties = Properties { expiration: Some(expiration.as_bytes()), ..*PERSISTENT };
        client.publish_all("", "expiring", properties, [body]);
    }
    send(&client, "delays", "", "delayed", &[("x-delay", Value::Integer(2 * DAY_MS as i64))]);
    send(&client, "", "deleted", "deleted", &[]);
    client.delete("deleted");

    send(&client, "", "work", "done", &[("x-receipt-to", text("receipts"))]);
    client.ack(client.get("work").unwrap().tag());
    ["failing", "blocked"].into_iter().for_each(|id| send(&client, "", "work", id, &[("group", text("a"))]));
    client.requeue(client.get("work").unwrap().tag());
    node.advance(1000);
    client.requeue(client.get("work").unwrap().tag());
    send(&client, "", "work", "dropped", &[]);
    client.get("work");
    client.vanish();
}

pub fn connect(node: &Node, vhost: &str) -> Client {
    node.log_in(Login { user: vhost, password: "secret", vhost, ..Login::default() }).unwrap()
}

pub fn send(client: &Client, exchange: &str, key: &str, id: &str, headers: &[(&str, Value<'_>)]) {
    let headers = arguments(headers);
    let properties =
        Properties { message_id: Some(id.as_bytes()), headers: Some(headers.as_table()), ..*PERSISTENT };
    client.publish_all(exchange, key, properties, [id]);
}

/// Sets two of each thing, and takes away the one called `gone`.
fn administer(broker: &mut Engine, vhost: &str) -> Result<(), Error> {
    for name in [vhost, "gone"] {
        broker.put_vhost(&VhostSpec { name: name.into(), ..VhostSpec::default() })?;
        let password = Some(Password::Plain("secret".into(), None));
        broker.put_user(&UserSpec { name: name.into(), password, ..UserSpec::default() })?;
        broker.put_permission(&Permission::new(vhost, name, ".*", ".*", ".*")?)?;
        broker.put_topic_permission(&TopicPermission::new(vhost, name, "events", "^order", ".*")?)?;
        broker.put_global_parameter(name, "1")?;
        let (component, value) = ("notes".into(), "2".into());
        broker.put_parameter(&Parameter { vhost: vhost.into(), component, name: name.into(), value })?;
        broker.put_policy(&Policy {
            vhost: vhost.into(),
            kind: PolicyKind::Ordinary,
            name: name.into(),
            pattern: Pattern::new("^plain$")?,
            apply_to: ApplyTo::All,
            priority: 3,
            definition: arguments(&[("delivery-limit", Value::Integer(7))]).as_table().into(),
        })?;
    }
    broker.remove_policy(PolicyKind::Ordinary, vhost, "gone")?;
    broker.remove_parameter(vhost, "notes", "gone")?;
    broker.remove_global_parameter("gone")?;
    broker.remove_topic_permissions(vhost, "gone", None)?;
    broker.remove_permission(vhost, "gone")?;
    broker.remove_user("gone")?;
    broker.remove_vhost("gone")
}

fn wire(broker: &mut Engine, vhost: &str) -> Result<(), Error> {
    let table = |name, value| arguments(&[(name, value)]).as_table().into();
    let exchange = |name: &str, kind: &str| {
        let (vhost, name, kind) = (vhost.into(), name.into(), kind.into());
        ExchangeSpec { vhost, name, kind, durable: true, ..ExchangeSpec::default() }
    };
    let binding = |source: &str, key: &str| {
        let (vhost, source, routing_key) = (vhost.into(), source.into(), key.into());
        BindingSpec { vhost, source, destination: "plain".into(), routing_key, ..BindingSpec::default() }
    };
    let arguments = table("x-delayed-type", Value::text("fanout"));
    let delays = ExchangeSpec { arguments, ..exchange("delays", "x-delayed-message") };
    for spec in [exchange("events", "topic"), exchange("gone", "direct"), delays] {
        broker.put_exchange(Actor::Operator, &spec)?;
    }
    for spec in [binding("events", "order.*"), binding("events", "gone"), binding("delays", "")] {
        broker.put_binding(Actor::Operator, &spec)?;
    }
    broker.remove_binding(Actor::Operator, &binding("events", "gone"))?;
    broker.remove_exchange(Actor::Operator, vhost, "gone", Default::default())?;
    broker.set_overrides(Actor::Operator, vhost, "ranked", &table("delivery-limit", Value::Integer(9)))
}

pub fn expected_contents() -> Contents {
    let queues: [(&str, &[&str]); 8] = [
        ("plain", &["held", "fresh"]),
        ("full", &["first"]),
        ("dead", &["refused"]),
        ("ranked", &["high", "low"]),
        ("expiring", &["nine days", "three days"]),
        ("delays", &["delayed"]),
        ("work", &["blocked", "dropped", "failing"]),
        ("receipts", &["receipt for done"]),
    ];
    let owned = |bodies: &[&str]| bodies.iter().map(|body| body.to_string()).collect();
    let all = VHOSTS
        .iter()
        .flat_map(|vhost| queues.map(|(name, bodies)| (format!("{vhost}/{name}"), owned(bodies))));
    all.chain([("//old".into(), (0..6).map(|number| format!("old {number}")).collect())]).collect()
}

/// As `contents`, with each receipt in short.
pub fn found_contents(node: &Node) -> Contents {
    let mut contents = contents(node);
    for body in contents.values_mut().flatten() {
        if let Ok(receipt @ serde_json::Value::Object(_)) = serde_json::from_str(body) {
            *body = format!("receipt for {}", receipt["message_id"].as_str().unwrap());
        }
    }
    contents
}

pub fn expect_definitions(node: &Node) {
    node.act(|broker| {
        assert_eq!(
            broker.catalog().vhosts().map(|it| it.name.to_string()).collect::<Vec<_>>(),
            ["/", "after", "before"]
        );
        assert_eq!(
            broker.catalog().users().map(|it| it.name.to_string()).collect::<Vec<_>>(),
            ["after", "before", "guest"]
        );
        assert_eq!(
            broker.catalog().global_parameters().collect::<Vec<_>>(),
            [("after", "1"), ("before", "1")]
        );
        for vhost in VHOSTS {
            let permission = Permission::new(vhost, vhost, ".*", ".*", ".*").unwrap();
            assert_eq!(broker.catalog().permissions(Some(vhost)).collect::<Vec<_>>(), [&permission]);
            let topics = TopicPermission::new(vhost, vhost, "events", "^order", ".*").unwrap();
            assert_eq!(broker.catalog().topic_permissions(Some(vhost)).collect::<Vec<_>>(), [&topics]);
            let parameters =
                broker.catalog().parameters(Some(vhost)).map(|it| (it.name.as_str(), it.value.as_str()));
            assert_eq!(parameters.collect::<Vec<_>>(), [(vhost, "2")]);
            assert_eq!(broker.catalog().policies(PolicyKind::Ordinary, Some(vhost)).count(), 1);
            assert_eq!(broker.topology().exchange_id(vhost, "gone"), None);
            let bindings = bindings_from(broker, vhost, "events");
            assert_eq!(bindings.iter().map(|it| it.routing_key.to_string()).collect::<Vec<_>>(), ["order.*"]);
            let limit = |queue| {
                broker
                    .topology()
                    .queue_view(broker.topology().queue_id(vhost, queue).unwrap())
                    .unwrap()
                    .delivery_limit
            };
            assert_eq!((limit("plain"), limit("ranked")), (Some(7), Some(9)));
        }
    });
}

pub fn expect_keys_and_ledger(node: &Node) {
    for vhost in VHOSTS {
        let statuses = node.statuses_in(vhost, "work");
        let pending = statuses.iter().filter(|(_, kind)| **kind == StatusKind::Pending).map(|(id, _)| id);
        assert_eq!(pending.collect::<Vec<_>>(), ["blocked", "dropped", "failing"]);
        assert_eq!((statuses["done"], statuses.len()), (StatusKind::Done, 4));
        let client = connect(node, vhost);
        let before = client.count("work");
        statuses.keys().for_each(|id| send(&client, "", "work", id, &[]));
        assert_eq!(client.count("work"), before, "a duplicate has passed");
    }
}

/// What only shows when messages are taken, and time passes.
pub fn expect_sequel(node: &Node) {
    let clients = VHOSTS.map(|vhost| connect(node, vhost));
    for client in &clients {
        assert!(client.get("plain").unwrap().redelivered());
        client.ack_all();
        assert_eq!(client.drain("work"), ["dropped"]);
    }
    node.advance(4 * DAY_MS);
    for client in &clients {
        let retried = client.get("work").unwrap();
        assert_eq!(retried.text(), "failing");
        assert_eq!(retried.header("x-delivery-count").and_then(Value::as_integer), Some(2));
        client.ack_all();
        assert_eq!(client.drain("work"), ["blocked"]);
        assert_eq!(client.drain("plain"), ["fresh", "delayed"]);
        assert_eq!(client.count("expiring"), 1);
    }
}

//! Short runs of a real broker, for the checkpoints, records and messages that they leave.

use leveret_amqp091::{Properties, TableBuf, Value};
use leveret_engine::{
    Actor, ApplyTo, Arguments, BindingSpec, Broker, Conditions, ExchangeSpec, Fetch, FetchMode, Pattern,
    Permission, Policy, PolicyKind, Publication, QueueSpec, Recovery, Settings, UserSpec, VhostSpec,
};

use super::{NOW, SEPARATOR};

/// The arguments of the queue that a run is about.
pub type Story = &'static [(&'static str, Value<'static>)];

pub const STORIES: [Story; 5] = [
    &[],
    &[("x-max-priority", Value::Integer(3)), ("x-message-ttl", Value::Integer(9000))],
    &[("x-delayed-retry-intervals", Value::Text(b"1s,1m")), ("x-delivery-limit", Value::Integer(2))],
    &[("x-group-by", Value::Text(b"header:account")), ("x-dead-letter-exchange", Value::Text(b"later"))],
    &[("x-deduplication-window", Value::Text(b"1h")), ("x-ledger-ttl", Value::Text(b"1d"))],
];

const OPERATOR: Actor<'_> = Actor::Operator;

/// After each step, the checkpoint before it with its records. Then all records, and a message.
pub fn inputs(story: Story) -> Vec<Vec<u8>> {
    let mut broker = Broker::start(Recovery::default(), Settings::default(), NOW, [0; 32]);
    let (mut inputs, mut checkpoint, mut all, mut message) =
        (Vec::new(), Vec::new(), SEPARATOR.to_vec(), None);
    for step in [declare, publish, consume, wait, delete] {
        step(&mut broker, story);
        broker.work();
        let (snapshot, mut batches) = (broker.snapshot(), Vec::new());
        broker.take_batches(&mut batches);
        let records: Vec<u8> = batches.iter().flat_map(|batch| batch.records.iter().copied()).collect();
        let stored = batches.iter().flat_map(|batch| &batch.messages).next();
        message = stored.map(|(_, message)| message.parts().concat()).or(message);
        broker.synced(&mut batches);
        inputs.push([&checkpoint, SEPARATOR, &records].concat());
        all.extend(records);
        checkpoint = snapshot.encode();
    }
    inputs.extend([all, message.expect("a message was stored")]);
    inputs
}

fn arguments(entries: &[(&str, Value<'_>)]) -> Arguments {
    entries
        .iter()
        .fold(TableBuf::default(), |table, (name, value)| table.with(name, *value))
        .as_table()
        .into()
}

fn binding() -> BindingSpec {
    BindingSpec {
        vhost: "/".into(),
        source: "later".into(),
        destination: "q".into(),
        ..BindingSpec::default()
    }
}

fn declare(broker: &mut Broker, story: Story) {
    let queue = QueueSpec { vhost: "/".into(), name: "q".into(), durable: true, ..QueueSpec::default() };
    broker.put_queue(OPERATOR, &QueueSpec { arguments: arguments(story), ..queue }).unwrap();
    let exchange = ExchangeSpec {
        vhost: "/".into(),
        name: "later".into(),
        kind: "x-delayed-message".into(),
        durable: true,
        arguments: arguments(&[("x-delayed-type", Value::text("topic"))]),
        ..ExchangeSpec::default()
    };
    broker.put_exchange(OPERATOR, &exchange).unwrap();
    broker.put_binding(OPERATOR, &binding()).unwrap();
    let policy = Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: "p".into(),
        pattern: Pattern::new("q").unwrap(),
        apply_to: ApplyTo::Queues,
        priority: 0,
        definition: arguments(&[("max-length", Value::Integer(5))]),
    };
    broker.put_policy(&policy).unwrap();
}

fn publish(broker: &mut Broker, _: Story) {
    for number in 0..7_u8 {
        let headers = TableBuf::default().with("account", Value::Integer((number % 3).into()));
        let headers = headers.with("x-delay", Value::Integer(5000));
        let properties = Properties {
            delivery_mode: Some(Properties::PERSISTENT),
            priority: Some(number % 2),
            message_id: Some(&[b'0' + number]),
            expiration: (number == 5).then_some(b"1000"),
            headers: Some(headers.as_table()),
            ..Properties::default()
        };
        let (exchange, routing_key) = if number == 0 { ("later", "") } else { ("", "q") };
        let publication = Publication { vhost: "/", exchange, routing_key, properties, body: b"body" };
        _ = broker.publish_as(OPERATOR, &publication).unwrap();
        broker.work();
    }
}

fn consume(broker: &mut Broker, _: Story) {
    for mode in [FetchMode::Ack, FetchMode::Reject, FetchMode::Requeue] {
        _ = broker.fetch(OPERATOR, &mut Fetch::new("/", "q", mode, 1)).unwrap();
    }
}

fn wait(broker: &mut Broker, _: Story) {
    broker.set_time(NOW.plus_ms(6000));
}

fn delete(broker: &mut Broker, _: Story) {
    broker.put_vhost(&VhostSpec { name: "v".into(), ..VhostSpec::default() }).unwrap();
    broker.put_user(&UserSpec { name: "u".into(), ..UserSpec::default() }).unwrap();
    let granted = broker.permission("/", "guest").unwrap().clone();
    broker.put_permission(&Permission { user: "u".into(), ..granted }).unwrap();
    broker.remove_permission("/", "u").unwrap();
    broker.remove_user("u").unwrap();
    broker.remove_vhost("v").unwrap();
    broker.remove_policy(PolicyKind::Ordinary, "/", "p").unwrap();
    broker.remove_binding(OPERATOR, &binding()).unwrap();
    broker.purge(OPERATOR, "/", "q").unwrap();
    broker.remove_queue(OPERATOR, "/", "q", Conditions::default()).unwrap();
    broker.remove_exchange(OPERATOR, "/", "later", Conditions::default()).unwrap();
}

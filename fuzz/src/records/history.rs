//! Short runs of a real broker, for the checkpoints, records and messages that they leave.

use leveret_engine::{DurableState, Engine, Settings};
use leveret_model::{
    Actor, ApplyTo, Arguments, BindingSpec, ChunkBuilder, Conditions, Disposition, EntryContent,
    ExchangeSpec, LocalKind, Name, Operation, Pattern, Permission, Policy, PolicyKind, Properties, Publish,
    QueueRef, QueueSpec, SessionRequest, StreamRequest, TableBuf, TagRange, UserSpec, Value, VhostSpec,
};
use leveret_testkit::{LocalSession, Operator};

use super::{NOW, SEPARATOR};

/// The arguments of the queue that a run is about.
pub type Scenario = &'static [(&'static str, Value<'static>)];

pub const SCENARIOS: [Scenario; 6] = [
    &[],
    &[("x-max-priority", Value::Integer(3)), ("x-message-ttl", Value::Integer(9000))],
    &[("x-delayed-retry-intervals", Value::Text(b"1s,1m")), ("x-delivery-limit", Value::Integer(2))],
    &[("x-group-by", Value::Text(b"header:account")), ("x-dead-letter-exchange", Value::Text(b"later"))],
    &[("x-deduplication-window", Value::Text(b"1h")), ("x-ledger-ttl", Value::Text(b"1d"))],
    &[
        ("x-queue-type", Value::Text(b"stream")),
        ("x-max-length-bytes", Value::Integer(300)),
        ("x-stream-max-segment-size-bytes", Value::Integer(200)),
    ],
];

const OPERATOR: Actor = Actor::Operator;

/// After each step, the checkpoint before it with its records. Then all records, and a message.
pub fn inputs(scenario: Scenario) -> Vec<Vec<u8>> {
    let mut engine = Engine::start(DurableState::default(), Settings::default(), NOW, [0; 32]);
    let (mut inputs, mut checkpoint, mut all, mut message) =
        (Vec::new(), Vec::new(), SEPARATOR.to_vec(), None);
    for step in [declare, publish, consume, wait, delete] {
        step(&mut engine, scenario);
        engine.work();
        let (snapshot, mut batches) = (engine.disk().snapshot(), Vec::new());
        engine.disk().take_batches(&mut batches);
        let records: Vec<u8> = batches.iter().flat_map(|batch| batch.records.iter().copied()).collect();
        let stored = batches.iter().flat_map(|batch| &batch.messages).next();
        message = stored.map(|(_, message)| message.parts().concat()).or(message);
        engine.disk().synced(&mut batches);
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

fn declare(engine: &mut Engine, scenario: Scenario) {
    let queue = QueueSpec { vhost: "/".into(), name: "q".into(), durable: true, ..QueueSpec::default() };
    engine.put_queue(OPERATOR, &QueueSpec { arguments: arguments(scenario), ..queue }).unwrap();
    let exchange = ExchangeSpec {
        vhost: "/".into(),
        name: "later".into(),
        kind: "x-delayed-message".into(),
        durable: true,
        arguments: arguments(&[("x-delayed-type", Value::text("topic"))]),
        ..ExchangeSpec::default()
    };
    engine.put_exchange(OPERATOR, &exchange).unwrap();
    engine.put_binding(OPERATOR, &binding()).unwrap();
    let policy = Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: "p".into(),
        pattern: Pattern::new("q").unwrap(),
        apply_to: ApplyTo::Queues,
        priority: 0,
        definition: arguments(&[("max-length", Value::Integer(5))]),
    };
    engine.put_policy(&policy).unwrap();
}

fn publish(engine: &mut Engine, _: Scenario) {
    let session = LocalSession::open(engine, LocalKind::Http, OPERATOR, "/").unwrap();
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
        let properties = properties.encode();
        let publish = Publish::new(exchange.as_bytes(), routing_key.as_bytes(), &properties, b"body");
        session.send(engine, Operation::Publish(publish));
        engine.disk().take_lookup().into_iter().for_each(|lookup| engine.disk().looked_up(lookup));
        engine.work();
    }
}

fn consume(engine: &mut Engine, _: Scenario) {
    let session = LocalSession::open(engine, LocalKind::Http, OPERATOR, "/").unwrap();
    let (reference, stream) = (Name::from("name"), Name::from("q"));
    let mut chunk = ChunkBuilder::default();
    chunk.push(EntryContent::Amqp10(b"entry"), Some(b"filter"));
    // A queue refuses these, and a stream the gets.
    for request in [
        StreamRequest::StoreOffset { reference: reference.clone(), stream: stream.clone(), offset: 3 },
        StreamRequest::DeclarePublisher { publisher: 0, reference: Some(reference), stream },
        StreamRequest::Append { publisher: 0, chunk: chunk.finish(b"", b"", NOW), sequences: vec![7] },
    ] {
        session.ask(engine, SessionRequest::Stream(request.into()));
    }
    for disposition in [Disposition::Accepted, Disposition::Rejected, Disposition::Failed] {
        session.ask(engine, SessionRequest::Get { queue: QueueRef::Named("q".into()), no_ack: false });
        session.send(engine, Operation::Session(SessionRequest::Settle(TagRange::All, disposition)));
    }
}

fn wait(engine: &mut Engine, _: Scenario) {
    engine.set_time(NOW.plus_ms(6000));
}

fn delete(engine: &mut Engine, _: Scenario) {
    engine.put_vhost(&VhostSpec { name: "v".into(), ..VhostSpec::default() }).unwrap();
    engine.put_user(&UserSpec { name: "u".into(), ..UserSpec::default() }).unwrap();
    let granted = engine.catalog().permission("/", "guest").unwrap().clone();
    engine.put_permission(&Permission { user: "u".into(), ..granted }).unwrap();
    engine.remove_permission("/", "u").unwrap();
    engine.remove_user("u").unwrap();
    engine.remove_vhost("v").unwrap();
    engine.remove_policy(PolicyKind::Ordinary, "/", "p").unwrap();
    engine.remove_binding(OPERATOR, &binding()).unwrap();
    // A stream cannot be purged.
    _ = engine.purge(OPERATOR, "/", "q");
    engine.remove_queue(OPERATOR, "/", "q", Conditions::default()).unwrap();
    engine.remove_exchange(OPERATOR, "/", "later", Conditions::default()).unwrap();
}

//! Clients that would take more than the machine has, beside one that behaves.
//!
//! Each broker is told that it has `MEMORY_MIB`, and the kernel refuses it more, which would end it.

use lapin::BasicProperties;
use leveret_amqp091::frame;
use leveret_amqp091::method::*;
use leveret_model::{TableBuf, Value};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::json;

use crate::metrics::{LISTENER, Page};
use crate::support::*;

const MIB: usize = 1 << 20;
const MEMORY_MIB: usize = 256;
const OVER_BUDGET: &str = "RESOURCE_ERROR - connections hold more than client_memory (80530636 bytes)";

struct Trial {
    broker: Broker,
    bystander: Client,
}

impl Trial {
    async fn begin() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        assert!(maximum.is_none_or(|limit| limit >= 16_000), "these tests need `ulimit -Hn` of 16,000");
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        let memory = format!("total_memory_available_override_value = {MEMORY_MIB}MiB");
        let broker = Broker::configured(&[&memory, LISTENER, STREAM_LISTENER, "handshake_timeout = 600000"]);
        let cap = Some((MEMORY_MIB * MIB) as u64);
        prlimit(Some(broker.pid()), Resource::Data, Rlimit { current: cap, maximum: cap }).unwrap();
        let bystander = broker.connect().await;
        bystander.declare("usual", &[]).await;
        Self { broker, bystander }
    }

    fn open(&self) -> Wire {
        Wire::open(&self.broker, 0)
    }

    /// `RssAnon` leaves out the pages of the binary itself, which grow with its code.
    fn memory_mib(&self, field: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.broker.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() >> 10
    }

    /// The bystander still gets a message of this size through, and the broker has kept to its memory.
    async fn expect_service(&self, body_bytes: usize) {
        let mut body = b"as ever".to_vec();
        body.resize(body_bytes, b' ');
        self.bystander.publish("usual", persistent(), [body]).await;
        assert_eq!(self.bystander.drain("usual").await, ["as ever"]);
        let peak_mib = self.memory_mib("VmHWM");
        println!("peak memory: {peak_mib} MiB");
        assert!(peak_mib < MEMORY_MIB);
    }
}

fn to(queue: &str) -> BasicPublish<'_> {
    BasicPublish { routing_key: queue.as_bytes(), ..Default::default() }
}

#[track_caller]
fn expect_shed((code, text): (u16, String)) {
    assert!(code == 506 && text.starts_with(OVER_BUDGET), "{code} {text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_connections_each_get_their_message() {
    let trial = Trial::begin().await;
    let subscription = [
        written(QueueDeclare { exclusive: true, no_wait: true, ..Default::default() }, 1),
        written(QueueBind { exchange: b"amq.fanout", no_wait: true, ..Default::default() }, 1),
        written(BasicConsume { no_ack: true, ..Default::default() }, 1),
    ];
    let mut crowd: Vec<_> = (0..10_000).map(|_| trial.open()).collect();
    crowd.iter_mut().for_each(|wire| wire.write(&subscription.concat()));
    crowd.iter_mut().for_each(|wire| wire.expect("basic.consume-ok").unwrap());
    crowd[0].write(&message(BasicPublish { exchange: b"amq.fanout", ..Default::default() }, 1000));
    crowd.iter_mut().for_each(|wire| wire.expect("basic.deliver").unwrap());
    trial.expect_service(1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_descriptors_new_clients_are_refused_and_the_store_goes_on() {
    let trial = Trial::begin().await;
    let (broker, limit) = (&trial.broker, Some(600));
    prlimit(Some(broker.pid()), Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();
    let mut inside = Vec::new();
    let (code, text) = loop {
        match Wire::try_open(broker, 0) {
            Ok(wire) => inside.push(wire),
            Err(refusal) => break refusal,
        }
    };
    assert!(code == 530 && text.contains("out of file descriptors; raise its limit of 600"), "{text}");
    assert!(inside.len() > 300);

    inside.extend((0..400).map(|_| Wire::connect(broker)));
    assert_eq!(Wire::connect(broker).rest(), b"");
    broker.wait_for_log("new connections are closed");
    assert_eq!(Page::scrape(broker, "/metrics").value("rabbitmq_alarms_file_descriptor_limit"), 1.0);
    let http = || std::net::TcpStream::connect(broker.address("HTTP")).unwrap();
    let browsers: Vec<_> = (0..300).map(|_| http()).collect();
    broker.wait_for_log("lacks_descriptors=true");

    // Enough for new segments, a checkpoint, and reading back from disk.
    trial.bystander.publish("usual", persistent(), [&vec![b' '; MIB]; 80]).await;
    assert_eq!(trial.bystander.drain("usual").await.len(), 80);
    drop((inside, browsers));
    wait_until("descriptors are free", || {
        std::fs::read_dir(format!("/proc/{}/fd", broker.pid())).unwrap().count() < 100
    });
    trial.open();
    trial.expect_service(1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_stall_in_the_handshake_keep_nobody_out() {
    let trial = Trial::begin().await;
    let mut most_of_a_frame = frame::PROTOCOL_HEADER.to_vec();
    let response = leveret_amqp091::LongString(&[0; 120_000]);
    most_of_a_frame.extend(written(ConnectionStartOk { response, ..Default::default() }, 0));
    most_of_a_frame.pop();
    let stall = |_| {
        let mut wire = Wire::connect(&trial.broker);
        wire.write(&most_of_a_frame);
        wire.expect("connection.start").unwrap();
        wire
    };
    let mut stalled: Vec<_> = (0..2500).map(stall).collect();
    expect_shed(stalled[0].wait_for_refusal());
    trial.open();
    trial.expect_service(16 * MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn half_sent_messages_give_way_to_a_whole_one() {
    let trial = Trial::begin().await;
    let whole = message(to("usual"), 15 * MIB);
    let mut stalled: Vec<_> = (0..30).map(|_| trial.open()).collect();
    stalled.iter_mut().for_each(|wire| wire.write(&whole[..14 * MIB]));
    expect_shed(stalled[0].wait_for_refusal());
    trial.expect_service(8 * MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn huge_transactions_are_refused_and_a_large_one_commits() {
    let trial = Trial::begin().await;
    trial.bystander.declare("batch", &[]).await;
    let mebibyte = message(to("batch"), 4000).repeat(250);
    let stage = |mib| {
        let mut wire = trial.open();
        wire.send(TxSelect {});
        (0..mib).for_each(|_| wire.write(&mebibyte));
        wire.catch_up().map(|()| wire)
    };
    let (code, text) = stage(50).err().unwrap();
    assert!(code == 406 && text.contains("the transaction is larger than 40265318 bytes"), "{text}");

    let mut left_open: Vec<_> = (0..16).map(|_| stage(16)).filter_map(Result::ok).collect();
    expect_shed(left_open[0].wait_for_refusal());
    trial.expect_service(MIB).await;
    drop(left_open);

    let mut large = stage(36).unwrap();
    large.send(TxCommit {});
    large.expect("tx.commit-ok").unwrap();
    assert_eq!(trial.bystander.count("batch").await, 36 * 250);
    trial.expect_service(MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_that_never_read_are_closed_and_lose_no_message() {
    const QUEUES: usize = 24;
    let trial = Trial::begin().await;
    let (body, mut deaf) = (vec![b' '; 12 * MIB], Vec::new());
    for queue in (0..QUEUES).map(|number| number.to_string()) {
        trial.bystander.declare(&queue, &[]).await;
        trial.bystander.publish(&queue, BasicProperties::default(), [&body]).await;
        deaf.push(trial.open());
        deaf.last_mut().unwrap().send(BasicConsume { queue: queue.as_bytes(), ..Default::default() });
    }
    trial.expect_service(100_000).await;
    trial.broker.wait_for_log("the client has not read for 5 s, and client_memory is short");
    drop(deaf);
    let ready = || trial.broker.api().get("overview")["queue_totals"]["messages_ready"].clone();
    wait_until("all messages are back", || ready() == json!(QUEUES));
    wait_until("what the consumers held is given back", || trial.memory_mib("RssAnon") < 68);
    trial.expect_service(16 * MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn publishers_that_never_read_their_returns_are_closed() {
    let trial = Trial::begin().await;
    let returned = message(BasicPublish { mandatory: true, ..to("nowhere") }, MIB);
    let mut deaf: Vec<_> = (0..12).map(|_| trial.open()).collect();
    // A write fails once the broker has closed that socket.
    (0..30).for_each(|_| deaf.retain_mut(|wire| wire.try_write(&returned).is_ok()));
    trial.broker.wait_for_log(OVER_BUDGET);
    trial.expect_service(1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_of_blocked_publishers_waits_and_none_is_closed() {
    let trial = Trial::begin().await;
    let set_limit = |limit| {
        let mut command = leveret();
        command.args(["ctl", "--url", &trial.broker.http_url(), "set_disk_free_limit", limit]);
        assert!(command.output().unwrap().status.success());
    };
    set_limit("900000GB");
    let burst = message(to("nowhere"), 8000).repeat(32);
    let mut blocked: Vec<_> = (0..1200).map(|_| trial.open()).collect();
    blocked.iter_mut().for_each(|wire| wire.write(&burst));
    set_limit("50MB");
    blocked.iter_mut().for_each(|wire| wire.catch_up().unwrap());
    trial.expect_service(1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn declaring_and_deleting_leaves_nothing_behind() {
    let trial = Trial::begin().await;
    let (mut wire, padding) = (trial.open(), TableBuf::default().with("padding", Value::Bytes(&[0; 16_000])));
    let (arguments, durable, no_wait) = (padding.as_table(), true, true);
    for number in 0..6000 {
        let name = format!("churned-{number}");
        let (queue, exchange) = (name.as_bytes(), name.as_bytes());
        let cycle = [
            written(QueueDeclare { queue, durable, no_wait, arguments, ..Default::default() }, 1),
            written(
                ExchangeDeclare {
                    exchange,
                    kind: b"topic",
                    durable,
                    no_wait,
                    arguments,
                    ..Default::default()
                },
                1,
            ),
            written(QueueBind { queue, exchange, routing_key: queue, no_wait, arguments, ticket: 0 }, 1),
            written(QueueDelete { queue, no_wait, ..Default::default() }, 1),
            written(ExchangeDelete { exchange, no_wait, ..Default::default() }, 1),
        ];
        wire.write(&cycle.concat());
    }
    wire.catch_up().unwrap();
    trial.expect_service(1000).await;
    assert!(trial.memory_mib("RssAnon") < 48, "the arguments of one kind of object alone come to 91 MiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn topic_bindings_of_dots_are_cheap_and_endless_ones_are_refused() {
    let trial = Trial::begin().await;
    let mut wire = trial.open();
    let mut bind = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let key = format!("{number:.<255}");
            let (exchange, routing_key) = (b"amq.topic", key.as_bytes());
            let bind =
                QueueBind { queue: b"usual", exchange, routing_key, no_wait: true, ..Default::default() };
            wire.write(&written(bind, 1));
        }
        wire.catch_up()
    };
    bind(0..6000).unwrap();
    assert!(trial.memory_mib("RssAnon") < 38);
    let (code, text) = bind(6000..100_000).unwrap_err();
    assert!(code == 406 && text.contains("topology_memory (80530636 bytes) is used up"), "{text}");
    trial.expect_service(MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn long_arguments_cannot_fill_the_memory() {
    let trial = Trial::begin().await;
    let padding = TableBuf::default().with("padding", Value::Bytes(&[0; 120_000]));
    let (arguments, durable, no_wait) = (padding.as_table(), true, true);
    let mut wire = trial.open();
    for name in (0..3000).map(|number| number.to_string()) {
        let exchange = name.as_bytes();
        let declare =
            ExchangeDeclare { exchange, kind: b"direct", durable, no_wait, arguments, ..Default::default() };
        wire.write(&written(declare, 1));
    }
    assert_eq!(wire.catch_up().unwrap_err().0, 406);
    let (mut wire, consume) =
        (trial.open(), BasicConsume { queue: b"usual", no_wait, arguments, ..Default::default() });
    // A write fails once the broker has closed that socket.
    _ = (0..3000).try_for_each(|_| wire.try_write(&written(consume, 1)));
    trial.broker.wait_for_log(OVER_BUDGET);
    trial.expect_service(MIB).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn stream_clients_with_half_sent_frames_are_closed() {
    let trial = Trial::begin().await;
    let half = [&(16 * MIB as u32).to_be_bytes()[..], &[0, 2, 0, 1], &vec![0; 8 * MIB]].concat();
    let mut clients: Vec<_> = (0..40).map(|_| trial.broker.stream_client()).collect();
    clients.iter_mut().for_each(|client| drop(client.try_write(&half)));
    trial.broker.wait_for_log(OVER_BUDGET);
    trial.expect_service(100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_publisher_that_never_reads_is_closed() {
    let trial = Trial::begin().await;
    let mut client = trial.broker.stream_client();
    // Empty messages for a publisher that does not exist. Each has an error of 10 bytes.
    let entries = vec![0; 12 * 80_000];
    let frame = [
        &(entries.len() as u32 + 9).to_be_bytes()[..],
        &[0, 2, 0, 1, 1],
        &80_000_u32.to_be_bytes(),
        &entries,
    ]
    .concat();
    assert!((0..400).any(|_| client.try_write(&frame).is_err()));
    trial.broker.wait_for_log(OVER_BUDGET);
    trial.expect_service(100).await;
}

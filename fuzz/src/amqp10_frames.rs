//! The bytes of a socket of AMQP 1.0 at a real engine, from its start and once a session has begun. The client must get
//! whole frames in an order that the protocol allows, and the engine must keep its invariants.
//!
//! An input is the sizes of four reads, which repeat, and then the bytes.

use std::collections::BTreeMap;

use leveret_amqp10::{Connection, Settings};
use leveret_convert::amqp10::Value;
use leveret_model::ProtocolConnection;
use leveret_testkit::OneConnection;
use leveret_testkit::amqp10::*;

const FRAME_MAX: u32 = 512;
/// Longer than the usual timeouts.
const HOUR_MS: u64 = 3_600_000;

pub fn check(input: &[u8]) {
    let Some((read_sizes, bytes)) = input.split_first_chunk::<4>() else { return };
    for opening in [Vec::new(), handshake()] {
        let broker = serve(&opening, bytes, read_sizes.map(|size| usize::from(size) + 1));
        check_output(&frames(&broker.output), !opening.is_empty());
        finish(broker);
    }
}

fn serve(opening: &[u8], mut bytes: &[u8], read_sizes: [usize; 4]) -> OneConnection<Connection> {
    let settings = Settings { max_message_size: 2000, link_max_per_session: 8, ..Settings::default() };
    let mut broker = OneConnection::start(Connection::new(settings.into(), false), Default::default());
    broker.send(opening, true);
    for size in read_sizes.into_iter().cycle() {
        let Some(read) = bytes.split_off(..size.min(bytes.len())).filter(|it| !it.is_empty()) else { break };
        // Without a sync, the next frames run ahead of the answers.
        broker.send(read, size % 2 == 1);
    }
    broker.advance(1);
    broker
}

fn finish(mut broker: OneConnection<Connection>) {
    broker.advance(HOUR_MS);
    assert!(!broker.protocol.has_follow_ups() || broker.id.is_none());
    broker.close();
    broker.advance(1);
    assert_eq!(broker.engine.status().client_memory_bytes(), 0, "a closed connection holds memory");
}

/// Every frame is on a session that has begun, and on a link that is attached. Delivery ids have no gaps.
fn check_output(frames: &[Frame], has_small_frames: bool) {
    #[derive(Default)]
    struct Session {
        /// With whether each is in the middle of a delivery.
        links: BTreeMap<String, bool>,
        deliveries: u32,
    }
    let mut sessions = BTreeMap::<u16, Session>::new();
    for (index, Frame { channel, performative: frame, bytes, .. }) in frames.iter().enumerate() {
        match (frame.name(), sessions.get_mut(channel)) {
            ("sasl-mechanisms" | "sasl-outcome" | "open", _) => assert!(index < 3),
            ("close", _) => assert_eq!(index + 1, frames.len()),
            ("begin", None) => _ = sessions.insert(*channel, Session::default()),
            ("end", Some(_)) => _ = sessions.remove(channel),
            ("attach", Some(session)) => assert!(session.links.insert(frame.at(1).text(), false).is_none()),
            ("detach", Some(session)) => assert!(session.links.remove(&frame.at(0).text()).is_some()),
            ("flow", Some(session)) => {
                assert!(*frame.at(4) == Data::Null || session.links.contains_key(&frame.at(4).text()));
            }
            ("transfer", Some(session)) => {
                let has_more = *frame.at(5) == true.into();
                let continues = session.links.insert(frame.at(0).text(), has_more).expect("an attached link");
                session.deliveries += u32::from(!continues);
                assert_eq!(*frame.at(1), (session.deliveries - 1).into());
                assert!(!has_small_frames || *bytes <= FRAME_MAX as usize);
            }
            ("disposition", Some(_)) => {}
            _ => panic!("{frame:?} is out of place on channel {channel}"),
        }
    }
}

fn handshake() -> Vec<u8> {
    [login(), open().with(2, FRAME_MAX).frame(0, &[]), begin(5).frame(0, &[])].concat()
}

fn text(body: &str) -> Vec<u8> {
    message(Data::composite("properties").with(2, "/queues/q").with(3, "q"), body)
}

fn dynamic(capability: &str) -> Data {
    Data::composite("source").with(4, true).with(10, Data::symbol(capability))
}

fn from_stream() -> Data {
    let subject = Data::map(Data::Symbol, [("subject", "q".into())]);
    let filters = [
        ("rabbitmq:stream-offset-spec", "first".into()),
        ("subject", Data::described(Data::symbol("amqp:properties-filter"), subject)),
    ];
    source("/queues/s").with(7, Data::map(Data::Symbol, filters))
}

fn declare_stream() -> Vec<u8> {
    let arguments = Data::map(Data::String, [("x-queue-type", "stream".into())]);
    management_request("PUT", "/queues/s", Data::map(Data::String, [("arguments", arguments)]))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let bare = |performative: Data| performative.frame(0, &[]);
    let annotations = Data::map(Data::Symbol, [("x-why", "busy".into())]);
    let queue = [
        bare(attach_sender(0, target("q"))),
        transfer(0, 0).with(5, true).frame(0, &text("a")[..9]),
        transfer(0, 0).frame(0, &text("a")[9..]),
        transfer(0, 1).with(4, true).frame(0, &text(&"b".repeat(600))),
        bare(attach_receiver(1, source("/queues/q"))),
        bare(flow(1, 0, 5).with(1, 2).with(8, true)),
        bare(session_flow(0, 9).with(9, true)),
        bare(disposition(0, 1, Data::composite("modified").with(0, true).with(2, annotations))),
        bare(detach(1)),
        bare(Data::composite("end")),
        bare(Data::composite("close")),
    ];
    let transaction = [
        bare(attach_sender(0, Data::composite("coordinator"))),
        bare(attach_sender(1, Data::composite("target"))),
        bare(attach_receiver(2, dynamic("rabbitmq:volatile-queue")).with(3, Value::UByte(1))),
        bare(attach_receiver(3, source("/topic/#"))),
        transfer(0, 0).frame(0, &declare()),
        transfer(1, 1).with(7, in_transaction(1)).frame(0, &text("a")),
        bare(disposition(0, 0, in_transaction(1).with(1, Data::composite("accepted")))),
        transfer(0, 2).frame(0, &discharge(1, false)),
    ];
    let stream = [
        attach_management(0).map(bare).concat(),
        bare(flow(1, 0, 9)),
        transfer(0, 0).frame(0, &declare_stream()),
        transfer(0, 1)
            .frame(0, &management_request("GET", "/bindings?src=amq.topic&dstq=s&key=a+b", Data::Null)),
        transfer(0, 2)
            .frame(0, &management_request("DELETE", "/bindings/src=x;dste=y;key=%41;args=a", Data::Null)),
        bare(attach_sender(2, target("/queues/s"))),
        transfer(2, 3).frame(0, &text("a")),
        bare(attach_receiver(3, from_stream())),
        bare(flow(3, 0, 2).with(8, true)),
    ];
    let all = [handshake(), queue.concat(), transaction.concat(), stream.concat()];
    all.map(|bytes| [&[0, 9, 2, 40], &bytes[..]].concat()).into()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use leveret_testkit::for_each_seed;

    use super::*;

    /// Each handle keeps to one kind of link, so that most frames meet a link that they suit.
    fn attach(handle: u32, random: &mut Rng) -> Data {
        let sources =
            [source("q"), source("q"), from_stream(), source("/topic/q"), dynamic("temporary-queue")];
        let targets = ["q", "q", "/queues/s", "/topic/q", "/exchanges/none"];
        match handle {
            0 | 1 => attach_management(0)[handle as usize].clone(),
            2 => attach_sender(2, Data::composite("coordinator")),
            3 => attach_sender(3, Data::composite("target")),
            4 => attach_sender(4, target(random.choice(targets).unwrap())),
            5 if random.bool() => {
                attach_receiver(5, dynamic("rabbitmq:volatile-queue")).with(3, Value::UByte(1))
            }
            _ => {
                attach_receiver(handle, random.choice(sources).unwrap()).with(3, Value::UByte(random.u8(..2)))
            }
        }
    }

    fn any_frames(channel: u16, random: &mut Rng) -> Vec<u8> {
        let (transaction, id) = (random.u64(1..4), random.u32(..12));
        let outcome =
            Data::composite(random.choice(["accepted", "rejected", "released", "modified"]).unwrap());
        let state = if random.u8(..6) == 0 { in_transaction(transaction) } else { Data::Null };
        let performatives = match random.u8(..100) {
            0..30 => {
                let body = "x".repeat(if random.u8(..5) == 0 { 900 } else { 1 });
                let transfer = transfer(random.u32(3..5), id).with(4, random.u8(..4) == 0).with(7, state);
                return transfer.with(5, random.u8(..40) == 0).frame(channel, &text(&body));
            }
            30..34 => return transfer(2, id).frame(channel, &declare()),
            34..37 => return transfer(2, id).frame(channel, &discharge(transaction, random.bool())),
            37..41 => return transfer(0, id).frame(channel, &declare_stream()),
            41 => {
                return transfer(0, id)
                    .frame(channel, &management_request("DELETE", "/queues/q", Data::Null));
            }
            42..62 => {
                let flow = flow(random.choice([1, 5, 6, 7]).unwrap(), random.u32(..9), random.u32(..9));
                vec![flow.with(1, random.u32(..30)).with(8, random.u8(..4) == 0).with(9, random.u8(..4) == 0)]
            }
            62..84 => {
                let state = if state == Data::Null { outcome } else { state.with(1, outcome) };
                vec![disposition(id, id + random.u32(..3), state).with(3, random.u8(..4) > 0)]
            }
            84..97 => {
                let handle = random.u32(..8);
                vec![detach(handle), attach(handle, random)]
            }
            _ => return new_session(channel, random),
        };
        performatives.iter().flat_map(|it| it.frame(channel, &[])).collect()
    }

    fn new_session(channel: u16, random: &mut Rng) -> Vec<u8> {
        let attaches = (0..8).map(|handle| attach(handle, random));
        [Data::composite("end"), begin(5)]
            .into_iter()
            .chain(attaches)
            .flat_map(|it| it.frame(channel, &[]))
            .collect()
    }

    #[test]
    fn no_order_of_frames_breaks_the_protocol_or_leaves_a_delivery_behind() {
        for_each_seed(0..100, |seed| {
            let mut random = Rng::with_seed(seed);
            let mut bytes: Vec<_> = (0..2).flat_map(|channel| new_session(channel, &mut random)).collect();
            (0..150).for_each(|_| bytes.extend(any_frames(random.u16(..2), &mut random)));
            let mut broker = serve(&handshake(), &bytes, [(); 4].map(|()| random.usize(20..600)));
            let detaches = (0..2).flat_map(|channel| (0..8).map(move |it| detach(it).frame(channel, &[])));
            broker.send(&detaches.collect::<Vec<_>>().concat(), true);
            check_output(&frames(&broker.output), true);
            assert!(broker.id.is_some());
            let topology = broker.engine.topology();
            for queue in topology.queue_ids(None).into_iter().filter_map(|id| topology.queue_view(id)) {
                assert_eq!((queue.unacked.count, queue.consumers, queue.definition.exclusive), (0, 0, false));
            }
            broker.send(&[0, 1].map(|channel| Data::composite("end").frame(channel, &[])).concat(), true);
            assert_eq!(broker.protocol.held_bytes(), 0);
            finish(broker);
        });
    }
}

//! A connection in front of the real engine. Most tests compare one line for each frame that the client gets.

mod handshake;
mod links;
mod management;
mod publishing;
mod receiving;
mod streams;
mod transactions;

use leveret_amqp10::{Connection, Settings};
use leveret_convert::amqp10::Value;
use leveret_model::{Actor, QueueSpec, TableBuf, UNDELIVERED};
use leveret_testkit::amqp10::*;
use leveret_testkit::{OneConnection, Operator};

const NOTHING: [&str; 0] = [];
/// The handle of the link on which `Client::fill` sends.
const FILLER: u32 = 99;

struct Client {
    broker: OneConnection<Connection>,
    /// Those that the last call has described.
    frames: Vec<Frame>,
    next_delivery_id: u32,
}

impl Client {
    fn connect(settings: Settings) -> Self {
        let broker = OneConnection::start(Connection::new(settings.into(), false), Default::default());
        Self { broker, frames: Vec::new(), next_delivery_id: 0 }
    }

    /// It has a session on channel 0, and the broker has the queue `q`.
    fn with(settings: Settings, open: Data, window: u32) -> Self {
        let mut client = Self::connect(settings);
        let lines = client.send_bytes(&[login(), open.frame(0, &[]), begin(window).frame(0, &[])].concat());
        assert_eq!(lines, ["sasl-mechanisms", "sasl-outcome 0", "open", "begin"]);
        client.declare("q", &[]);
        client
    }

    fn new() -> Self {
        Self::with(Settings::default(), open(), 1 << 30)
    }

    fn declare(&mut self, queue: &str, arguments: &[(&str, leveret_model::Value<'_>)]) {
        let arguments = TableBuf::of(arguments.iter().copied()).as_table().into();
        let spec = QueueSpec {
            vhost: "/".into(),
            name: queue.into(),
            durable: true,
            arguments,
            ..Default::default()
        };
        self.broker.engine.put_queue(Actor::Operator, &spec).unwrap();
    }

    /// The ready and the unacked messages, if the queue exists.
    fn counts(&self, queue: &str) -> Option<(u64, u64)> {
        let topology = self.broker.engine.topology();
        let id = if queue == UNDELIVERED {
            topology.undelivered_ids(None).pop()
        } else {
            topology.queue_id("/", queue)
        };
        topology.queue_view(id?).map(|view| (view.ready.count, view.unacked.count))
    }

    fn send_bytes(&mut self, bytes: &[u8]) -> Vec<String> {
        self.broker.send(bytes, true);
        self.take()
    }

    fn take(&mut self) -> Vec<String> {
        self.frames = frames(&std::mem::take(&mut self.broker.output));
        self.frames.iter().map(describe).collect()
    }

    /// In one read, on channel 0.
    fn send(&mut self, performatives: impl IntoIterator<Item = Data>) -> Vec<String> {
        self.send_bytes(&performatives.into_iter().flat_map(|it| it.frame(0, &[])).collect::<Vec<_>>())
    }

    /// For a frame whose answer the test does not look at, beyond that it is no error.
    fn attach(&mut self, attach: Data) -> Data {
        let lines = self.send([attach]);
        assert!(
            lines[0].starts_with("attach") && lines.iter().all(|it| !it.starts_with("detach")),
            "{lines:?}"
        );
        self.frames[0].performative.clone()
    }

    fn transfer(&mut self, handle: u32) -> Data {
        self.next_delivery_id += 1;
        transfer(handle, self.next_delivery_id - 1)
    }

    fn publish(&mut self, handle: u32, message: &[u8]) -> Vec<String> {
        let transfer = self.transfer(handle);
        self.send_bytes(&transfer.frame(0, message))
    }

    /// Returns the deliveries that this has led to.
    fn fill_with(&mut self, queue: &str, messages: impl IntoIterator<Item = Vec<u8>>) -> Vec<String> {
        self.attach(attach_sender(FILLER, target(&format!("/queues/{queue}"))));
        let mut bytes: Vec<_> =
            messages.into_iter().flat_map(|it| self.transfer(FILLER).frame(0, &it)).collect();
        bytes.extend(detach(FILLER).frame(0, &[]));
        self.send_bytes(&bytes).into_iter().filter(|line| line.starts_with("transfer")).collect()
    }

    fn fill(&mut self, queue: &str, bodies: &[&str]) -> Vec<String> {
        self.fill_with(queue, bodies.iter().map(|body| text(body)))
    }

    /// A section of the message in one of the last frames.
    fn section(&self, frame: usize, code: u64) -> Data {
        let is_it = |it: &Data| matches!(it, Data::Described(descriptor, _) if **descriptor == Value::ULong(code).into());
        sections(&self.frames[frame].payload).into_iter().find(is_it).unwrap_or_default()
    }
}

fn properties() -> Data {
    Data::composite("properties")
}

fn text(body: &str) -> Vec<u8> {
    message(properties(), body)
}

fn outcome(name: &str) -> Data {
    Data::composite(name)
}

fn settled(attach: Data) -> Data {
    attach.with(3, Value::UByte(1))
}

fn describe(Frame { performative: it, payload, .. }: &Frame) -> String {
    let field = |index| it.at(index).text();
    let flag = |index, word: &str| if field(index) == "true" { word.into() } else { String::new() };
    let words = match it.name() {
        "sasl-outcome" => vec![field(0)],
        "attach" => vec![field(1)],
        "flow" if field(4).is_empty() => vec![],
        "flow" => vec![field(4), format!("count={} credit={}", field(5), field(6)), flag(8, "drained")],
        "transfer" => {
            let is_whole = field(5) != "true" && payload.starts_with(&[0, 0x53, 0x70]);
            let body =
                if is_whole { sections(payload).pop().unwrap().undescribed().text() } else { "…".into() };
            vec![field(0), format!("id={}", field(1)), flag(4, "settled"), body]
        }
        "disposition" => {
            let range = if field(2).is_empty() { field(1) } else { format!("{}-{}", field(1), field(2)) };
            let (state, unsettled) = (it.at(4), if field(3) == "true" { "" } else { "unsettled" });
            let detail = if state.name() == "rejected" { state.at(0).at(0) } else { state.at(1) };
            vec![range, state.text(), detail.text(), unsettled.into()]
        }
        "detach" => vec![field(0), it.at(2).at(0).text()],
        "end" | "close" => vec![it.at(0).at(0).text()],
        _ => vec![],
    };
    words.iter().filter(|word| !word.is_empty()).fold(it.name().into(), |line, word| format!("{line} {word}"))
}

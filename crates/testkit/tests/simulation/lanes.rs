//! The queues and exchanges. A lane is a queue with its own mix of features, and the one for its dead letters.

use leveret_engine::Engine;
use leveret_model::{
    Actor, BindingSpec, Command, DestinationKind, ExchangeSpec, QueueSpec, Repair, RepairAction, TableBuf,
    UNDELIVERED, Value,
};
use leveret_testkit::Operator;

pub const VHOST: &str = "/";
pub const RECEIPTS: &str = "receipts";
pub const DELAYS: &str = "delays";
/// The operator takes away, and puts back, the bindings of these two, and the second itself.
pub const FLAKY: &str = "flaky";
pub const LETTERS: &str = "letters";
/// The broker declares it when it is first needed.
const FALLBACK: &str = "work.dead";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Plain,
    Ranked,
    /// Every guarantee at once.
    Work,
    /// A quorum queue with a delivery limit, whose messages the operator replays and moves.
    Jobs,
    /// Its messages soon expire, or are pushed out.
    Brief,
    /// It refuses what it has no room for.
    Small,
    /// Behind a delayed exchange.
    Later,
    /// It is purged and deleted.
    Scratch,
    /// A webhook consumes its messages.
    Hooks,
    /// Its consumers do not ack, so they may lose what they are sent.
    Careless,
    /// Its route comes and goes, so its messages are often unroutable.
    Stray,
    /// The route of its dead letters comes and goes.
    Broken,
    /// It deduplicates, and its workers retry by publishing a copy and then acking.
    Retried,
    /// What workers publish in the transaction that acks its cause.
    Results,
}

impl Lane {
    pub const ALL: [Self; 14] = [
        Self::Plain,
        Self::Ranked,
        Self::Work,
        Self::Jobs,
        Self::Brief,
        Self::Small,
        Self::Later,
        Self::Scratch,
        Self::Hooks,
        Self::Careless,
        Self::Stray,
        Self::Broken,
        Self::Retried,
        Self::Results,
    ];

    /// Its own queue, and then those that its messages may go to instead of being acked.
    pub fn queues(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["plain"],
            Self::Ranked => &["ranked"],
            Self::Work => &["work", FALLBACK],
            Self::Jobs => &["jobs", "jobs.failed"],
            Self::Brief => &["brief", "brief.gone"],
            Self::Small => &["small"],
            Self::Later => &["later"],
            Self::Scratch => &["scratch"],
            Self::Hooks => &["hooks", "hooks.dead"],
            Self::Careless => &["careless"],
            Self::Stray => &["stray", UNDELIVERED],
            Self::Broken => &["broken", "broken.letters", UNDELIVERED],
            Self::Retried => &["retried"],
            Self::Results => &["results"],
        }
    }

    fn arguments(self) -> TableBuf {
        let (number, text) = (Value::Integer, Value::text);
        let table = TableBuf::default();
        let with_dead_letters = || {
            table
                .clone()
                .with("x-dead-letter-exchange", text(""))
                .with("x-dead-letter-routing-key", text(self.queues()[1]))
        };
        match self {
            Self::Ranked => {
                table.with("x-max-priority", number(2)).with("x-single-active-consumer", Value::Bool(true))
            }
            // The windows outlast any jump of the clock.
            Self::Work => table
                .with("x-deduplication-window", text("30d"))
                .with("x-ledger-ttl", text("30d"))
                .with("x-group-by", text("header:group"))
                .with("x-max-priority", number(2))
                .with("x-delayed-retry-intervals", text("0ms,300ms"))
                .with("x-delivery-limit", number(-1))
                .with("x-consumer-timeout", text("1s"))
                .with("x-consumer-timeout-action", text("requeue")),
            // Its rows soon expire, which gives the index something to drop.
            Self::Jobs => with_dead_letters()
                .with("x-queue-type", text("quorum"))
                .with("x-delivery-limit", number(1))
                .with("x-ledger-ttl", text("2s")),
            Self::Brief => {
                with_dead_letters().with("x-message-ttl", number(1500)).with("x-max-length", number(3))
            }
            Self::Small => table.with("x-max-length", number(3)).with("x-overflow", text("reject-publish")),
            Self::Hooks => table.with("x-deduplication-window", text("1s")),
            Self::Broken => {
                table.with("x-dead-letter-exchange", text(LETTERS)).with("x-delivery-limit", number(1))
            }
            Self::Retried => {
                table.with("x-deduplication-window", text("30d")).with("x-ledger-ttl", text("30d"))
            }
            Self::Plain | Self::Stray | Self::Later | Self::Scratch | Self::Careless | Self::Results => table,
        }
    }
}

/// A queue of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub lane: Lane,
    pub stage: usize,
}

impl Place {
    pub fn home(lane: Lane) -> Self {
        Self { lane, stage: 0 }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Lane::ALL.into_iter().flat_map(|lane| (0..lane.queues().len()).map(move |stage| Self { lane, stage }))
    }

    pub fn queue(self) -> &'static str {
        self.lane.queues()[self.stage]
    }

    /// Where its dead letters go. Any but those of `Lane::Broken` are sure to get there.
    pub fn next(self) -> Option<Self> {
        let next = Self { stage: self.stage + 1, ..self };
        self.lane.queues().get(next.stage).is_some_and(|&queue| queue != UNDELIVERED).then_some(next)
    }
}

/// A way to publish, and the lanes that it leads to.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub exchange: &'static str,
    pub key: &'static str,
    pub lanes: &'static [Lane],
}

impl Route {
    pub const FANOUT: Self =
        Self { exchange: "events", key: "order.placed", lanes: &[Lane::Plain, Lane::Ranked, Lane::Jobs] };
    pub const ALTERNATE: Self =
        Self { exchange: "events", key: "unheard.of", lanes: &[Lane::Ranked, Lane::Jobs] };
    pub const DELAYED: Self = Self { exchange: DELAYS, key: "", lanes: &[Lane::Later] };

    pub const FLAKY: Self = Self { exchange: FLAKY, key: "", lanes: &[Lane::Stray] };

    pub fn straight_to(lane: Lane) -> Self {
        let at = lane as usize;
        Self { exchange: "", key: lane.queues()[0], lanes: &Lane::ALL[at..=at] }
    }
}

fn flaky_bindings() -> [BindingSpec; 2] {
    [(FLAKY, Lane::Stray.queues()[0]), (LETTERS, Lane::Broken.queues()[1])].map(|(source, destination)| {
        let [vhost, source, destination] = [VHOST, source, destination].map(String::from);
        BindingSpec { vhost, source, destination, ..BindingSpec::default() }
    })
}

pub fn restore_routes(engine: &mut Engine) {
    let [vhost, name, kind] = [VHOST, LETTERS, "fanout"].map(String::from);
    let letters = ExchangeSpec { vhost, name, kind, durable: true, ..ExchangeSpec::default() };
    engine.put_exchange(Actor::Operator, &letters).unwrap();
    flaky_bindings().iter().for_each(|binding| _ = engine.put_binding(Actor::Operator, binding).unwrap());
}

/// The route may be broken already.
pub fn break_a_route(engine: &mut Engine, random: &mut fastrand::Rng) {
    _ = match flaky_bindings().get(random.usize(..3)) {
        Some(binding) => engine.remove_binding(Actor::Operator, binding),
        None => engine.remove_exchange(Actor::Operator, VHOST, LETTERS, Default::default()),
    };
}

pub fn replay(queue: &str) -> Command {
    Command::Repair(Repair::new(VHOST, queue, RepairAction::Replay(None)).into())
}

/// Does nothing to a queue that is not there.
pub fn set_paused(engine: &mut Engine, lane: Lane, is_paused: bool) {
    let command = Command::SetPaused { vhost: VHOST.into(), queue: lane.queues()[0].into(), is_paused };
    _ = engine.execute(Actor::Operator, command);
}

/// Declares all that the lanes need, in one batch.
pub fn declare_all(engine: &mut Engine) {
    let declared =
        Place::all().filter(|place| !place.queue().ends_with(".dead") && place.queue() != UNDELIVERED);
    let queues = declared.map(|place| match place.stage {
        0 => (place.queue(), place.lane.arguments()),
        _ => (place.queue(), TableBuf::default()),
    });
    for (name, arguments) in queues.chain([(RECEIPTS, TableBuf::default())]) {
        let (vhost, name, arguments) = (VHOST.into(), name.into(), arguments.as_table().into());
        let spec = QueueSpec { vhost, name, durable: true, arguments, ..QueueSpec::default() };
        engine.put_queue(Actor::Operator, &spec).unwrap();
    }

    let one = |name, value| TableBuf::default().with(name, Value::text(value));
    for (name, kind, arguments) in [
        ("events", "topic", one("alternate-exchange", "copies")),
        ("copies", "fanout", TableBuf::default()),
        (FLAKY, "fanout", TableBuf::default()),
        (DELAYS, "x-delayed-message", one("x-delayed-type", "fanout")),
    ] {
        let (vhost, name, kind, arguments) =
            (VHOST.into(), name.into(), kind.into(), arguments.as_table().into());
        let spec = ExchangeSpec { vhost, name, kind, durable: true, arguments, ..ExchangeSpec::default() };
        engine.put_exchange(Actor::Operator, &spec).unwrap();
    }

    for (source, key, destination_kind, destination) in [
        ("events", "order.*", DestinationKind::Queue, "plain"),
        ("events", "#.placed", DestinationKind::Exchange, "copies"),
        ("copies", "", DestinationKind::Queue, "ranked"),
        ("copies", "", DestinationKind::Queue, "jobs"),
        (DELAYS, "", DestinationKind::Queue, "later"),
    ] {
        let [vhost, source, destination, routing_key] = [VHOST, source, destination, key].map(String::from);
        let spec = BindingSpec {
            vhost,
            source,
            destination,
            destination_kind,
            routing_key,
            ..BindingSpec::default()
        };
        engine.put_binding(Actor::Operator, &spec).unwrap();
    }
}

//! The command line, and how its flags change a workload's plan.

mod refusals;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};

use crate::address::Address;
use crate::message::STAMP_SIZE;
use crate::plan::{Acks, Confirms, Plan, Routing};
use crate::protocols::{Protocol, mqtt};
use crate::queue_arguments::QueueArguments;
use crate::tls::TlsFiles;
use crate::workloads::Workload;

const LOAD: &str = "Load (each flag overrides the workload's own value)";
const LARGEST_BODY: i64 = 512 << 20;
/// The bodies that one producer may have on their way, unless `--in-flight` says otherwise.
const IN_FLIGHT_BYTES: u64 = 256 << 20;

#[derive(Args, Clone)]
pub struct Arguments {
    /// What to measure
    #[arg(value_enum, default_value = "reliable")]
    pub(crate) workload: Workload,
    /// The broker: amqp://, amqp10://, mqtt://, stomp:// or stream://. With TLS: amqps://, amqp10+tls://,
    /// mqtts://, stomp+tls:// or stream+tls://.
    /// Percent-encode the user, the password and the virtual host
    #[arg(long, visible_alias = "uri", default_value = "amqp://guest:guest@localhost:5672/%2F")]
    pub(crate) url: String,
    /// The version of MQTT [default: 5]
    #[arg(long, value_enum, value_name = "VERSION")]
    pub(crate) mqtt_version: Option<mqtt::Version>,
    /// How long to measure [default: 5]
    #[arg(short = 'z', long, value_name = "SECONDS", value_parser = positive_seconds)]
    pub(crate) time: Option<Duration>,
    /// How long to run before measuring
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub(crate) warmup: Duration,
    /// Fail after this long without progress
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = positive_seconds)]
    pub(crate) patience: Duration,
    /// The broker's process on this Linux machine, to report its CPU time, memory and disk writes
    #[arg(long)]
    pub(crate) pid: Option<u32>,
    /// Name the queues bench.ID.0 and so on, so that `drain` finds those of `fill` [default: random]
    #[arg(long, value_name = "ID", value_parser = run_id)]
    pub(crate) run_id: Option<String>,
    /// Leave the queues in place after a run that succeeds
    #[arg(long)]
    pub(crate) keep: bool,
    /// For replay and seek: use the stream that a `fill` with the same flags has left, and leave it
    #[arg(long, requires = "run_id")]
    filled: bool,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    /// Publishing connections
    #[arg(short = 'x', long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    producers: Option<u16>,
    /// Consuming connections; they compete if there are more than queues, but not on streams or with MQTT
    #[arg(short = 'y', long, help_heading = LOAD, value_name = "N")]
    consumers: Option<u16>,
    /// The size of a body, from 16
    #[arg(short, long, help_heading = LOAD, value_name = "BYTES")]
    #[arg(value_parser = value_parser!(u32).range(STAMP_SIZE as i64..=LARGEST_BODY))]
    size: Option<u32>,
    /// Messages a second from each producer; latency is then reported
    #[arg(short, long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// The most unconfirmed messages of each producer; 0 turns confirms off
    #[arg(short, long, help_heading = LOAD, value_name = "N")]
    confirm: Option<u32>,
    /// Prefetch; 0 is no limit
    #[arg(short, long, help_heading = LOAD, value_name = "N")]
    qos: Option<u16>,
    /// Ack this many deliveries at once
    #[arg(short = 'A', long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    multi_ack_every: Option<u16>,
    /// Consume without acks
    #[arg(short, long, help_heading = LOAD, conflicts_with_all = ["qos", "multi_ack_every"])]
    autoack: bool,
    /// The chunks that a subscription of the stream protocol may have on their way [default: 10]
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    initial_credits: Option<u16>,
    /// For mqtt-idle and mqtt-fanout: the QoS of the subscriptions and the messages [default: 0]
    #[arg(long, help_heading = LOAD, value_name = "0|1", value_parser = value_parser!(u8).range(..=1))]
    mqtt_qos: Option<u8>,
    /// The delivery mode; with MQTT, whether the consumers' sessions are durable
    #[arg(short, long, help_heading = LOAD, value_enum, value_name = "MODE")]
    flag: Option<DeliveryMode>,
    /// Send this many messages from each producer, in place of a timed run
    #[arg(short = 'C', long, help_heading = LOAD, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pmessages: Option<u32>,
    /// The most that each producer may be ahead of the consumers
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    in_flight: Option<u32>,
    /// How many queues
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    queues: Option<u32>,
    /// The queues' x-queue-type, such as classic, quorum or stream [default: the broker's]
    #[arg(long, help_heading = LOAD, value_name = "TYPE")]
    queue_type: Option<String>,
    /// More arguments for the queues
    #[arg(long, help_heading = LOAD, value_name = "NAME=VALUE,...")]
    queue_args: Option<QueueArguments>,
    /// Give each message a unique message_id
    #[arg(long, help_heading = LOAD)]
    message_ids: bool,
    /// Ask for a receipt of each message, and count it only when that has come
    #[arg(long, help_heading = LOAD)]
    receipts: bool,
    /// Spread the messages over this many values of the header `key`
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    keys: Option<u32>,

    #[command(flatten)]
    pub(crate) tls: TlsFiles,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DeliveryMode {
    Persistent,
    Transient,
}

impl Arguments {
    pub(crate) fn plan(&self) -> Result<Plan> {
        self.check_flags_apply()?;
        let (mut base, protocol) = (self.workload.plan(), Address::parse(&self.url)?.protocol);
        self.check_protocol(protocol)?;
        if self.mqtt_qos == Some(1) {
            let Plan { confirms, acks, .. } = Workload::Reliable.plan();
            base = Plan { confirms, acks, ..base };
        }
        let prefetch = self.qos.unwrap_or(base.prefetch);
        let mut plan = Plan {
            protocol,
            queues: self.queues.map_or(base.queues, |queues| queues as usize),
            queue_arguments: self.queue_arguments(base.routing, protocol),
            producers: self.producers.map_or(base.producers, usize::from),
            consumers: self.consumers.map_or(base.consumers, usize::from),
            size: self.size.map_or(base.size, |size| size as usize),
            persistent: self.flag.map_or(base.persistent, |mode| mode == DeliveryMode::Persistent),
            message_ids: self.message_ids,
            receipts: self.receipts,
            keys: self.keys,
            confirms: match self.confirm {
                None => base.confirms,
                Some(0) => Confirms::Off,
                Some(window) => Confirms::Window(window.into()),
            },
            prefetch,
            acks: self.acks(base.acks, prefetch)?,
            credit: self.initial_credits.unwrap_or(base.credit),
            is_filled: self.filled,
            count: self.pmessages.map(u64::from).or(base.count),
            rate: self.rate.map(u64::from).or(base.rate),
            ..base
        };
        // The limit is there to keep queues short, not to undercut a window or a rate that was asked for.
        let wanted = plan.in_flight.max(4 * u64::from(self.confirm.unwrap_or(0))).max(plan.rate.unwrap_or(0));
        plan.in_flight =
            self.in_flight.map_or(wanted.min(IN_FLIGHT_BYTES / plan.size as u64).max(1), u64::from);
        if self.workload == Workload::MqttIdle {
            plan.queues = plan.consumers;
        }
        protocol.driver().check(&plan)?;
        self.check_queues(&plan)?;
        Ok(plan)
    }

    fn acks(&self, base: Acks, prefetch: u16) -> Result<Acks> {
        let room = if prefetch == 0 { u16::MAX } else { prefetch };
        Ok(match (self.multi_ack_every, base) {
            _ if self.autoack => Acks::Automatic,
            (Some(every), _) => {
                ensure!(
                    every <= room,
                    "--multi-ack-every {every} would stall behind a prefetch of {prefetch}"
                );
                Acks::Every(every)
            }
            (None, Acks::Every(every)) => Acks::Every(every.min(room.div_ceil(2))),
            // A prefetch limit means nothing without acks.
            (None, Acks::Automatic) if prefetch > 0 => Acks::Every(1),
            (None, Acks::Automatic) => Acks::Automatic,
        })
    }

    fn queue_arguments(&self, routing: Routing, protocol: Protocol) -> QueueArguments {
        let mut arguments = self.queue_args.clone().unwrap_or_default();
        if let Some(kind) = &self.queue_type {
            arguments.set("x-queue-type", kind);
        }
        if (protocol == Protocol::Stream || self.workload.needs_stream())
            && arguments.get("x-queue-type").is_none()
        {
            arguments.set("x-queue-type", "stream");
        }
        // RabbitMQ 4.2's quorum queues always have two priorities, and refuse an argument for them.
        let chosen =
            arguments.get("x-max-priority").is_some() || arguments.get("x-queue-type") == Some("quorum");
        if routing == Routing::Priority && !chosen {
            arguments.set("x-max-priority", Routing::HIGHEST_PRIORITY);
        }
        arguments
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let seconds = text.parse().ok().filter(|seconds| (0.0..=YEAR).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, such as 10 or 0.5, up to a year")
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|time| !time.is_zero()).ok_or("expected more than zero seconds")
}

fn run_id(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (plain && (1..=64).contains(&text.len()))
        .then(|| text.into())
        .ok_or("use 1 to 64 letters, digits, - or _")
}

#[cfg(test)]
pub mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    pub fn plan(line: &str) -> Result<Plan> {
        let command = Arguments::augment_args(Command::new("bench").no_binary_name(true));
        Arguments::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)?.plan()
    }

    #[test]
    fn flags_override_the_workload_and_leave_the_rest() {
        let plan = plan("transient -x 2 -y 3 -s 64 -r 500 -c 7 -q 20 -A 5 -f persistent -C 9").unwrap();
        assert_eq!((plan.producers, plan.consumers, plan.size, plan.persistent), (2, 3, 64, true));
        assert_eq!((plan.confirms, plan.prefetch, plan.acks), (Confirms::Window(7), 20, Acks::Every(5)));
        assert_eq!((plan.rate, plan.count, plan.queues), (Some(500), Some(9), 1));
    }

    #[test]
    fn acks_follow_the_prefetch() {
        assert_eq!(plan("reliable -q 10").unwrap().acks, Acks::Every(5));
        assert_eq!(plan("reliable -q 1").unwrap().acks, Acks::Every(1));
        assert_eq!(plan("transient -q 10").unwrap().acks, Acks::Every(1));
        assert_eq!(plan("reliable -a").unwrap().acks, Acks::Automatic);
    }

    #[test]
    fn the_in_flight_limit_makes_room_for_the_window_but_not_for_gigabytes() {
        assert_eq!(plan("reliable -c 5000").unwrap().in_flight, 20_000);
        assert_eq!(plan("transient -s 1048576").unwrap().in_flight, 256);
    }

    #[test]
    fn only_queues_that_take_it_get_a_maximum_priority() {
        let maximum = |line| plan(line).unwrap().queue_arguments.get("x-max-priority").map(String::from);
        assert_eq!(maximum("priority").as_deref(), Some("10"));
        assert_eq!(maximum("priority --queue-args x-max-priority=3").as_deref(), Some("3"));
        assert_eq!(maximum("priority --queue-type quorum"), None);
    }

    #[test]
    fn bad_flags_are_named() {
        for (line, complaint) in [
            ("-s 15", "--size"),
            ("-x 0", "--producers"),
            ("-z 0", "--time"),
            ("-z nan", "--time"),
            ("-z 1e30", "--time"),
            ("-z 1 -C 5", "--pmessages"),
            ("-a -q 5", "--autoack"),
            ("-q 5 -A 6", "would stall"),
            ("churn -c 5", "--confirm does not apply"),
            ("backlog -y 0", "needs a consumer"),
            ("drain", "--run-id"),
            ("replay --queue-type quorum", "needs a stream"),
            ("reliable --filled --run-id a", "--filled does not apply"),
            ("transient --queue-type stream", "needs a prefetch"),
            ("priority --queue-type stream", "does not apply to streams"),
            ("--queue-type stream --queues 2 -y 3", "multiple of --queues"),
            ("--initial-credits 5", "--initial-credits does not apply to AMQP 0-9-1"),
            ("--url stream://broker --queue-type classic", "only streams"),
            ("--url stream://broker -q 5", "--qos does not apply to the stream protocol"),
            ("--url stream://broker --queues 257", "at most 256"),
            ("fanout --url stream://broker", "does not apply to the stream protocol"),
            ("topic --url stomp://broker", "the workload topic does not apply to STOMP: it needs amqp://"),
            ("mqtt-idle", "it needs mqtt://"),
            ("--mqtt-version 3.1.1", "--mqtt-version does not apply to AMQP 0-9-1"),
            ("--url mqtt://broker --mqtt-qos 1", "--mqtt-qos does not apply to the workload reliable"),
            ("--url mqtt://broker --mqtt-version 3.1.1 -q 5", "--qos does not apply to MQTT 3.1.1"),
            ("--url mqtt://broker --queue-type quorum", "--queue-type does not apply to MQTT"),
            ("--url mqtt://broker -c 0", "confirms and acks go together"),
            ("--url mqtt://broker -y 0", "kept only for a consumer"),
            ("--url mqtt://broker --queues 2 -y 3", "multiple of --queues"),
            ("backlog --url mqtt://broker -f transient", "QoS 1 and durable sessions"),
            ("--url amqp10://broker --receipts", "--receipts does not apply to AMQP 1.0"),
            ("--url stomp://broker --queue-type stream", "streams need"),
            ("--run-id a.b", "--run-id"),
        ] {
            assert!(plan(line).is_err_and(|error| error.to_string().contains(complaint)), "{line}");
        }
    }
}

//! The named workloads: the plan that each starts from, and what it does with it.

mod backlog;
mod churn;
mod confirm_styles;
mod footprint;
mod mqtt_subscribers;
mod neighbour;
mod replay;
mod seek;
mod waiting;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use crate::flow::{self, Source};
use crate::plan::{Acks, Confirms, Plan, Routing};
use crate::process::{self, Process};
use crate::protocols::Protocol;
use crate::queue_arguments::QueueArguments;
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Workload {
    /// 16 bytes, no confirms, auto-ack
    Transient,
    /// 1 KiB, persistent, 1000 unconfirmed, acks in batches; the next six vary this
    Reliable,
    /// 100 queues, 10 producers, 10 consumers, single acks
    ManyQueues,
    /// 64 producers that each wait for every confirm
    SyncConfirm,
    /// One producer that waits for every confirm
    #[value(name = "sync-confirm-1")]
    SyncConfirmOne,
    /// Random priorities from 0 to 10
    Priority,
    /// 10 copies; the rate counts deliveries
    Fanout,
    /// 1 MiB
    Large,
    /// As transient, through 1000 wildcard bindings
    Topic,
    /// As transient, at 10,000 a second
    Latency,
    /// As reliable, at 10,000 a second
    LatencyConfirm,
    /// Connect, declare, publish, close; the rate counts connections
    Churn,
    /// 1000 confirmed messages: one by one, in batches of 100, asynchronously
    ConfirmStyles,
    /// Fill a queue with a million persistent messages of 256 bytes, then drain it
    Backlog,
    /// The first half of backlog; leaves the queue
    Fill,
    /// Wait until the messages of a fill are all there, as after a restart
    AwaitFill,
    /// The second half of backlog; give it the flags of the fill
    Drain,
    /// Fill a stream with a million messages of 100 bytes, then read it from the start, again and again
    Replay,
    /// Fill a stream as replay does, then time subscriptions at random offsets and times
    Seek,
    /// One publisher waits for each confirm, while one backlog fills and another drains
    Neighbour,
    /// 300,000 messages of 1 KiB, while the consumer never reads its socket
    StuckConsumer,
    /// 5000 connections with a consumer each, at rest
    Idle,
    /// 1000 durable queues with one message each, at rest
    Queues,
    /// As many MQTT connections as the machine allows, each subscribed to its own topic, at rest
    MqttIdle,
    /// The time from one MQTT publish until each of 10,000 subscribers has it
    MqttFanout,
    /// Wait until the broker accepts a login
    Ready,
}

impl Workload {
    pub fn plan(self) -> Plan {
        let reliable = Plan {
            protocol: Protocol::Amqp091,
            routing: Routing::Direct,
            queues: 1,
            queue_arguments: QueueArguments::default(),
            producers: 1,
            consumers: 1,
            size: 1024,
            persistent: true,
            message_ids: false,
            receipts: false,
            keys: None,
            confirms: Confirms::Window(1000),
            prefetch: 1000,
            acks: Acks::Every(100),
            credit: 10,
            in_flight: 4000,
            count: None,
            rate: None,
            is_filled: false,
        };
        let small = Plan { size: 16, persistent: false, ..reliable.clone() };
        let transient = Plan {
            confirms: Confirms::Off,
            prefetch: 0,
            acks: Acks::Automatic,
            in_flight: 10_000,
            ..small.clone()
        };
        let wide = Plan { confirms: Confirms::Window(10_000), ..reliable.clone() };
        let (one_by_one, single_acks) = (Confirms::Window(1), Acks::Every(1));
        match self {
            Self::Transient => transient,
            Self::Reliable | Self::Ready => reliable,
            Self::ManyQueues => Plan {
                queues: 100,
                producers: 10,
                consumers: 10,
                acks: single_acks,
                in_flight: 2000,
                ..reliable
            },
            Self::SyncConfirm => Plan { producers: 64, confirms: one_by_one, in_flight: 100, ..reliable },
            Self::SyncConfirmOne => Plan { confirms: one_by_one, ..reliable },
            Self::Priority => Plan { routing: Routing::Priority, ..reliable },
            Self::Fanout => {
                Plan { routing: Routing::Fanout, queues: 10, consumers: 10, in_flight: 2000, ..reliable }
            }
            Self::Large => {
                let confirms = Confirms::Window(16);
                Plan { size: 1 << 20, confirms, prefetch: 16, acks: single_acks, in_flight: 32, ..reliable }
            }
            Self::Topic => Plan { routing: Routing::Topic, queues: 10, ..transient },
            Self::Latency => Plan { rate: Some(10_000), ..transient },
            Self::LatencyConfirm => Plan { rate: Some(10_000), ..wide },
            Self::Churn => Plan { producers: 8, ..transient },
            Self::ConfirmStyles => Plan { count: Some(1000), ..small },
            Self::Backlog | Self::Fill | Self::AwaitFill | Self::Drain | Self::Neighbour => {
                Plan { size: 256, count: Some(1_000_000), ..wide }
            }
            Self::Replay | Self::Seek => Plan { size: 100, count: Some(1_000_000), ..wide },
            Self::StuckConsumer => Plan { count: Some(300_000), ..wide },
            Self::Idle => Plan { consumers: 5000, ..transient },
            Self::MqttIdle => Plan { consumers: process::most_connections(), ..transient },
            Self::MqttFanout => Plan { consumers: 10_000, count: Some(9), ..transient },
            Self::Queues => Plan { queues: 1000, size: 256, ..reliable },
        }
    }

    pub fn needs_stream(self) -> bool {
        matches!(self, Self::Replay | Self::Seek)
    }

    /// The others lack something that it needs, such as exchanges or the length of a queue.
    pub fn protocols(self) -> &'static [Protocol] {
        use Protocol::{Amqp10, Amqp091, Mqtt, Stomp, Stream};
        match self {
            Self::Reliable
            | Self::ManyQueues
            | Self::SyncConfirm
            | Self::SyncConfirmOne
            | Self::Large
            | Self::LatencyConfirm
            | Self::Backlog
            | Self::Fill
            | Self::Drain
            | Self::Ready => &Protocol::ALL,
            Self::Transient | Self::Latency => &[Amqp091, Amqp10, Mqtt, Stomp],
            Self::ConfirmStyles => &[Amqp091, Amqp10, Stomp],
            Self::AwaitFill => &[Amqp091, Amqp10, Stream],
            Self::Replay | Self::Seek => &[Amqp091, Stream],
            Self::MqttIdle | Self::MqttFanout => &[Mqtt],
            Self::Priority
            | Self::Fanout
            | Self::Topic
            | Self::Churn
            | Self::Neighbour
            | Self::StuckConsumer
            | Self::Idle
            | Self::Queues => &[Amqp091],
        }
    }

    /// The others need what streams lack, such as priorities or consumers that compete.
    pub fn works_on_streams(self) -> bool {
        !matches!(self, Self::Priority | Self::Churn | Self::ConfirmStyles | Self::StuckConsumer | Self::Idle)
    }

    pub fn run(self, session: &Session, plan: &Plan) -> Result<Report> {
        let run = match self {
            Self::Churn => churn::run,
            Self::ConfirmStyles => confirm_styles::run,
            Self::Backlog => backlog::fill_and_drain,
            Self::Fill => backlog::fill,
            Self::Drain => backlog::drain,
            Self::Replay => replay::run,
            Self::Seek => seek::run,
            Self::Neighbour => neighbour::run,
            Self::StuckConsumer => backlog::stuck_consumer,
            Self::Idle => footprint::idle_connections,
            Self::Queues => footprint::queues,
            Self::MqttIdle => mqtt_subscribers::idle,
            Self::MqttFanout => mqtt_subscribers::fanout,
            Self::AwaitFill => waiting::for_fill,
            Self::Ready => waiting::for_login,
            _ => steady,
        };
        let report = run(session, plan)?;
        let peak_mib = session.broker.and_then(Process::peak_resident_kib).map(|kib| kib / 1024.0);
        Ok(report.with("peak_rss_mib", "MiB of memory at the broker's peak", peak_mib))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().expect("no workload is hidden").get_name())
    }
}

fn steady(session: &Session, plan: &Plan) -> Result<Report> {
    let ending = if plan.consumers == 0 { Ending::Unread } else { Ending::Drained };
    Topology::scope(session, plan, ending, |topology| {
        topology.declare()?;
        Ok(flow::run(session, plan, Source::Producers)?.report)
    })
}

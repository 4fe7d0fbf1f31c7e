//! One publisher waits for each confirm, while a second queue takes a backlog and a third is drained from disk.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use leveret_amqp091::Method;

use super::backlog::publish_only;
use crate::flow::{self, Source};
use crate::latency::Percentiles;
use crate::message::{Messages, Stamp};
use crate::plan::Plan;
use crate::protocols::amqp091::Connection;
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

/// The plan is that of each backlog. Confirms count only while both are busy, so a quick broker gets several rounds.
pub fn run(session: &Session, plan: &Plan) -> Result<Report> {
    let (filled, drained) = (session.part("filled"), session.part("drained"));
    let quiet_plan =
        Plan { queues: 1, producers: 1, consumers: 1, persistent: true, rate: None, ..plan.clone() };
    Topology::scope(session, &quiet_plan, Ending::Drained, |topology| {
        topology.declare()?;
        let mut publisher = QuietPublisher::connect(session, &quiet_plan)?;
        let mut neighbours = Report::default();
        while publisher.time < session.time {
            neighbours = Topology::scope(&filled, plan, Ending::Unread, |topology| {
                topology.declare()?;
                Topology::scope(&drained, plan, Ending::Drained, |topology| {
                    topology.declare()?;
                    publish_only(&drained, plan)?;
                    round(&filled, &drained, plan, &mut publisher)
                })
            })?;
        }
        let QuietPublisher { connection, sent, time, latency, .. } = publisher;
        connection.close()?;
        flow::run(session, &Plan { count: Some(sent), ..quiet_plan.clone() }, Source::Backlog)?;
        let report = Report::default().with("rate", "confirms a second", sent as f64 / time.as_secs_f64());
        Ok(latency.add_to(report, "confirm", "sent to confirmed").with_all(neighbours).with_verified(sent))
    })
}

/// Returns the rates of the two backlogs.
fn round(filled: &Session, drained: &Session, plan: &Plan, publisher: &mut QuietPublisher) -> Result<Report> {
    thread::scope(|scope| {
        let fill = scope.spawn(|| publish_only(filled, plan));
        let drain = scope.spawn(|| Ok(flow::run(drained, plan, Source::Backlog)?.report));
        publisher.publish()?;
        while !fill.is_finished() && !drain.is_finished() {
            publisher.publish()?;
        }
        [("fill", fill), ("drain", drain)].into_iter().try_fold(
            Report::default(),
            |report, (phase, thread)| {
                Ok(report
                    .with_phase(phase, thread.join().expect("a backlog's thread panicked")?.only("rate")))
            },
        )
    })
}

struct QuietPublisher {
    connection: Connection,
    messages: Messages,
    sent: u64,
    /// All its waits together.
    time: Duration,
    latency: Percentiles,
}

impl QuietPublisher {
    fn connect(session: &Session, plan: &Plan) -> Result<Self> {
        let (mut connection, messages) = (Connection::open(session)?, Messages::new(session, plan)?);
        connection.select_confirms()?;
        Ok(Self { connection, messages, sent: 0, time: Duration::ZERO, latency: Percentiles::new() })
    }

    fn publish(&mut self) -> Result<()> {
        let began = Instant::now();
        self.connection.publish(&self.messages, Stamp { producer: 0, number: self.sent });
        self.sent += 1;
        let tag = self.sent;
        self.connection.expect(|method| {
            matches!(method, Method::BasicAck(ack) if ack.delivery_tag == tag).then_some(())
        })?;
        let waited = began.elapsed();
        self.latency.record(waited);
        self.time += waited;
        Ok(())
    }
}

//! Thousands of MQTT subscribers: what they cost at rest, and how long one publish takes to reach them all.

use std::io::ErrorKind::Interrupted;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::footprint::cost_of;
use crate::checker::{Checker, Deliveries};
use crate::flow::Producer;
use crate::latency::Latency;
use crate::message::Messages;
use crate::plan::Plan;
use crate::protocols::Subscriber;
use crate::protocols::mqtt::{Connection, MqttSubscriber};
use crate::report::Report;
use crate::session::Session;
use crate::topology::{Ending, Topology};

/// They fit the listen backlog of any broker.
const LOGINS_AT_ONCE: usize = 50;
/// Lets the broker finish with the acks of one publish before the next.
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// Holds connections that each have a topic of their own, then proves that all still work.
pub fn idle(session: &Session, plan: &Plan) -> Result<Report> {
    Subscribers::scope(session, plan, |subscribers| {
        let report = cost_of(session, "connections", plan.consumers, batches(plan), |batch| {
            subscribers.connect(batch)
        })?;
        let mut producer = Producer::connect(session, plan, 0)?;
        subscribers.deliver(&mut producer, plan.queues as u64)?;
        subscribers.ack()?;
        producer.publisher.finish().map(|()| report)
    })
}

/// Publishes to one topic, one message at a time. The first is not timed, since it may wake or load something.
pub fn fanout(session: &Session, plan: &Plan) -> Result<Report> {
    Subscribers::scope(session, plan, |subscribers| {
        batches(plan).try_for_each(|batch| subscribers.connect(batch))?;
        let (mut producer, mut times) = (Producer::connect(session, plan, 0)?, Vec::new());
        session.idle(session.warmup)?;
        for number in 0..=plan.count.unwrap_or(1) {
            let time = subscribers.deliver(&mut producer, number + 1)?;
            times.extend((number > 0).then_some(time.as_secs_f64() * 1e3));
            subscribers.ack()?;
            session.idle(PAUSE.min(session.warmup))?;
        }
        producer.publisher.finish()?;
        times.sort_by(f64::total_cmp);
        let figures = [("p50", times.len() / 2), ("min", 0), ("max", times.len() - 1)];
        let report = Report::default().with("subscribers", "subscribers", plan.consumers as f64);
        Ok(figures.into_iter().fold(report, |report, (name, index)| {
            let label = format!("ms from a publish until all have it, {name}");
            report.with(&format!("fanout_{name}_ms"), &label, times[index])
        }))
    })
}

fn batches(plan: &Plan) -> impl Iterator<Item = Range<usize>> {
    (0..plan.consumers).step_by(LOGINS_AT_ONCE).map(|first| first..plan.consumers.min(first + LOGINS_AT_ONCE))
}

/// The engine of `flow` looks at every socket in each step, which for so many would take longer than the broker does.
struct Subscribers<'a> {
    session: &'a Session,
    plan: &'a Plan,
    connections: Vec<MqttSubscriber>,
    /// A connection's token is its index, and the producer's comes after theirs.
    poll: Poll,
    messages: Messages,
    checker: Checker,
}

impl<'a> Subscribers<'a> {
    /// Runs `work`, and adds the verdict to its report.
    fn scope(
        session: &'a Session,
        plan: &'a Plan,
        work: impl FnOnce(&mut Self) -> Result<Report>,
    ) -> Result<Report> {
        Topology::scope(session, plan, Ending::Drained, |topology| {
            let (messages, checker) = (Messages::new(session, plan)?, Checker::new(plan)?);
            let mut subscribers =
                Self { session, plan, connections: Vec::new(), poll: Poll::new()?, messages, checker };
            // The others end with their connections.
            if plan.persistent {
                topology.adopt();
            }
            let report = work(&mut subscribers)?;
            let verified = subscribers.checker.tallies[0].delivered;
            subscribers.close()?;
            Ok(report.with_verified(verified))
        })
    }

    fn connect(&mut self, batch: Range<usize>) -> Result<()> {
        self.session.advance("connecting", batch.start as u64)?;
        let failed = || format!("stopped after {} connections", batch.start);
        for index in batch.clone() {
            self.connections
                .push(MqttSubscriber::request(self.session, self.plan, index).with_context(failed)?);
        }
        for index in batch.clone() {
            self.connections[index].await_subscriptions(self.session).with_context(failed)?;
            let transport = self.connections[index].transport();
            transport.stop_blocking()?;
            self.poll.registry().register(
                &mut SourceFd(&transport.as_raw_fd()),
                Token(index),
                Interest::READABLE,
            )?;
        }
        Ok(())
    }

    /// Publishes up to a total of `limit`, and returns the time until the last delivery. The acks are held back, since
    /// subscribers on other machines would not spend this one's processors on them.
    fn deliver(&mut self, producer: &mut Producer, limit: u64) -> Result<Duration> {
        let (mut events, mut latency) = (Events::with_capacity(1024), Latency::new(None, Duration::ZERO));
        let (socket, token) = (producer.publisher.transport().as_raw_fd(), Token(self.connections.len()));
        self.poll.registry().register(&mut SourceFd(&socket), token, Interest::READABLE)?;
        let (wanted, start) = (limit * self.plan.copies() as u64, Instant::now());
        let (mut delivered, mut last_delivery) = (self.checker.tallies[0].delivered, Duration::ZERO);
        while delivered < wanted || producer.unconfirmed.count() > 0 {
            let has_more = producer.send(&self.messages, limit)?;
            self.checker.tallies[0].sent = producer.sent;
            match self.poll.poll(&mut events, Some(if has_more { Duration::ZERO } else { LONGEST_WAIT })) {
                Err(error) if error.kind() == Interrupted => continue,
                outcome => outcome.context("cannot wait for the sockets")?,
            }
            for event in &events {
                let Some(connection) = self.connections.get_mut(event.token().0) else {
                    while producer.read_confirms(&mut latency, start)? {}
                    continue;
                };
                // An event tells only of new bytes, so a large message is read until it is whole or nothing is left.
                let before = self.checker.tallies[0].delivered;
                while self.checker.tallies[0].delivered == before && connection.transport().fill()? {
                    let (checker, now) = (&mut self.checker, Duration::ZERO);
                    connection.read(&mut Deliveries { checker, latency: &mut latency, now })?;
                }
            }
            if std::mem::replace(&mut delivered, self.checker.tallies[0].delivered) != delivered {
                last_delivery = start.elapsed();
            } else if start.elapsed() - last_delivery > self.session.stall_timeout {
                let cause = match self.checker.check_complete() {
                    Err(loss) if producer.unconfirmed.count() == 0 => loss.into(),
                    _ => anyhow!("{} publishes are unconfirmed", producer.unconfirmed.count()),
                };
                return Err(cause.context(format!("nothing moved for {:?}", self.session.stall_timeout)));
            }
            self.session.advance("publishing", delivered)?;
        }
        self.poll.registry().deregister(&mut SourceFd(&socket))?;
        Ok(last_delivery)
    }

    fn ack(&mut self) -> Result<()> {
        self.connections.iter_mut().try_for_each(|connection| connection.transport().flush())
    }

    /// The pings find a duplicate that trails the last message.
    fn close(self) -> Result<()> {
        let mut connections: Vec<_> =
            self.connections.into_iter().map(|subscriber| subscriber.connection).collect();
        connections.iter_mut().try_for_each(Connection::ping)?;
        connections.iter_mut().try_for_each(Connection::await_ping)?;
        // RabbitMQ takes minutes to end so many sessions, and a run that leaves its queues need not wait for that.
        if self.session.keep {
            connections.into_iter().for_each(|connection| connection.transport.reset());
            return Ok(());
        }
        for batch in batches(self.plan) {
            self.session.advance("disconnecting", batch.start as u64)?;
            let mut batch = connections.split_off(connections.len() - batch.len());
            batch.iter_mut().try_for_each(Connection::disconnect)?;
            batch.into_iter().for_each(Connection::await_hang_up);
        }
        Ok(())
    }
}

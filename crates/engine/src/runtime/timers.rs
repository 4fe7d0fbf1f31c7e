//! What is to be looked at, and when. A timer only prompts a look: its owner decides what is due.

use std::collections::BTreeSet;

use leveret_model::{ConnectionId, ConsumerId, Map, QueueId, SessionId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Timer {
    /// A connection takes too long to open or to close.
    Handshake(ConnectionId),
    LoginExpiry(ConnectionId),
    /// What a backend has answered a connection is too old.
    Answers(ConnectionId),
    AckTimeout(SessionId),
    /// A subscription to a stream has been asked to become active or inactive.
    ConsumerUpdate(ConsumerId),
    /// A message expires or has waited long enough, or a stream's block is too old.
    Messages(QueueId),
    QueueExpiry(QueueId),
    /// An MQTT client's will is due, or its session or a retained message expires.
    Mqtt,
    /// A repair with a rate may go on.
    Jobs,
    /// Streams may be read from disk again.
    ReplayPause,
}

#[derive(Debug, Default)]
pub(crate) struct Timers {
    by_time: BTreeSet<(Time, Timer)>,
    times: Map<Timer, Time>,
}

impl Timers {
    /// Makes the timer fire at `time`, unless it is set to fire earlier.
    pub fn fire_by(&mut self, timer: Timer, time: Time) {
        if time < self.times.get(&timer).copied().unwrap_or(Time::NEVER) {
            self.cancel(timer);
            self.times.insert(timer, time);
            self.by_time.insert((time, timer));
        }
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(time) = self.times.remove(&timer) {
            self.by_time.remove(&(time, timer));
        }
    }

    /// The clock has been set. Timeouts keep the time that they have left; messages and tokens end by the clock.
    pub fn shift(&mut self, ms: i64) {
        for (timer, time) in &mut self.times {
            if !matches!(timer, Timer::Messages(_) | Timer::Mqtt | Timer::LoginExpiry(_)) {
                *time = time.shifted(ms);
            }
        }
        self.by_time = self.times.iter().map(|(&timer, &time)| (time, timer)).collect();
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|&(time, _)| time)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let &(_, timer) = self.by_time.first().filter(|(time, _)| *time <= now)?;
        self.cancel(timer);
        Some(timer)
    }
}

//! The rules by which a stream's retention is said to threaten a reader, or to have overtaken it.
//!
//! Nothing tells whether the consumer of a stored offset will come back. So each rule holds only around the time at
//! which retention passes the offset, and an abandoned one falls silent by itself.

use std::collections::HashSet;

use leveret_engine::{Engine, Lag, StreamView};
use leveret_model::{ConsumerId, QueueId, Time};

use super::trend::{MINUTE, Trend};
use super::{RECENT_SECONDS, Reader, Trouble};
use crate::Caller;
use crate::rates::{History, Position, StreamStart, Subject};
use crate::views::text;

/// A reader is near the end of retention in the last of so many parts of it,
const PARTS: u64 = 5;
/// and with at most this much time left, which covers a weekend.
const HORIZON_MS: u64 = 3 * 86_400_000;
/// How long a loss is reported, which is as far as the history of an object goes.
const LOSS_SECONDS: u64 = 3600;

struct Behind {
    reader: Reader,
    /// `None` for a stored offset.
    consumer: Option<ConsumerId>,
    lag: Lag,
}

/// Those of a stream's readers that have missed messages, or are in the last part of its retention.
pub(super) struct Readers {
    now: Time,
    behind: Vec<Behind>,
}

impl Readers {
    /// A connected consumer stands for the offset that is stored under its name.
    pub fn behind(engine: &Engine, caller: &Caller, id: QueueId, stream: &StreamView) -> Self {
        let (now, mut behind, mut names) = (engine.now(), Vec::new(), HashSet::new());
        let is_behind = |lag: &Lag| {
            lag.missed > 0 || ms_left(stream, lag, now).is_some() || bytes_left(stream, lag).is_some()
        };
        for (consumer, cursor) in engine.clients().cursors_of(id).filter(|(_, cursor)| cursor.is_active) {
            names.extend(cursor.name.clone());
            if let Some(view) =
                is_behind(&cursor.lag).then(|| engine.clients().consumer_view(consumer)).flatten()
            {
                let reader = Reader {
                    name: text(cursor.name),
                    connection: Some(view.connection.name()),
                    user_provided_name: caller.client_name(&view.connection),
                };
                behind.push(Behind { reader, consumer: Some(consumer), lag: cursor.lag });
            }
        }
        for stored in
            engine.topology().stored_offsets(id).filter(|it| is_behind(&it.lag) && !names.contains(&it.name))
        {
            let reader = Reader { name: text(Some(stored.name)), connection: None, user_provided_name: None };
            behind.push(Behind { reader, consumer: None, lag: stored.lag });
        }
        Self { now, behind }
    }
}

/// Until age takes the reader's next message. A stream keeps its newest messages beyond their time, which is no risk
/// while nothing arrives.
fn ms_left(stream: &StreamView, lag: &Lag, now: Time) -> Option<u64> {
    let (max_age_ms, (_, last_arrival)) = stream.max_age_ms.zip(stream.times)?;
    let left = lag.since?.plus_ms(max_age_ms).0.saturating_sub(now.0);
    (left <= max_age_ms / PARTS && last_arrival.plus_ms(max_age_ms) > now).then_some(left)
}

/// How much more may arrive until size takes the reader's next message.
fn bytes_left(stream: &StreamView, lag: &Lag) -> Option<u64> {
    let max_bytes = stream.max_bytes.filter(|_| lag.messages > 0)?;
    Some(max_bytes.saturating_sub(lag.bytes)).filter(|&left| left <= max_bytes / PARTS)
}

pub(super) struct StreamUnderCheck<'a> {
    pub id: QueueId,
    pub stream: &'a StreamView,
    pub readers: &'a Readers,
    pub trend: Trend,
    pub history: &'a History,
}

impl StreamUnderCheck<'_> {
    pub fn troubles(&self) -> impl Iterator<Item = Trouble> {
        let (overtaken, others): (Vec<_>, Vec<_>) =
            self.readers.behind.iter().partition(|it| self.has_lost_lately(it));
        let worst = overtaken.iter().max_by_key(|it| it.lag.missed);
        let loss = worst.map(|it| Trouble::Overtaken {
            readers: overtaken.len(),
            reader: it.reader.clone(),
            missed: it.lag.missed,
        });
        let loss = loss.or_else(|| self.loss_of_ended_consumers());
        let near: Vec<_> = others.into_iter().filter_map(|it| Some((self.time_left_ms(it)?, it))).collect();
        let risk =
            near.iter().min_by_key(|(left, _)| left).map(|&(time_left_ms, it)| Trouble::NearRetention {
                readers: near.len(),
                reader: it.reader.clone(),
                lag: it.lag.messages,
                time_left_ms,
            });
        loss.into_iter().chain(risk)
    }

    /// A consumer that has caught up and gone has left no lag to tell by.
    fn loss_of_ended_consumers(&self) -> Option<Trouble> {
        let misses =
            self.stream.misses.as_ref().filter(|it| it.at.plus_ms(LOSS_SECONDS * 1000) > self.readers.now)?;
        let reader = Reader { name: text(misses.name.clone()), connection: None, user_provided_name: None };
        Some(Trouble::Overtaken { readers: 1, reader, missed: misses.messages })
    }

    fn has_lost_lately(&self, Behind { consumer, lag, .. }: &Behind) -> bool {
        if let Some(id) = consumer {
            return lag.missed > self.history.ago::<Position>(Subject::Consumer(*id), LOSS_SECONDS).missed;
        }
        // Without a sample, the stream would seem to have begun at 0 a moment ago.
        let is_known = self.history.first != Time::default();
        let then: StreamStart = self.history.ago(Subject::Queue(self.id), LOSS_SECONDS);
        is_known && lag.missed > 0 && lag.next_offset >= then.first_offset
    }

    fn time_left_ms(&self, Behind { consumer, lag, .. }: &Behind) -> Option<u64> {
        let is_safe_or_lost = match *consumer {
            // A replay from the first offset begins at the very edge, and is safe if it outruns the publishers.
            Some(id) => {
                let before: Position = self.history.ago(Subject::Consumer(id), MINUTE);
                lag.next_offset.saturating_sub(before.next_offset) > self.trend.last_minute.arrived
            }
            None => lag.missed > 0,
        };
        let recent_bytes = u128::from(self.trend.recent.arrived)
            * u128::from(self.stream.bytes / self.stream.messages.max(1));
        let by_size = bytes_left(self.stream, lag).and_then(|left| {
            (u128::from(left) * u128::from(RECENT_SECONDS * 1000)).checked_div(recent_bytes)?.try_into().ok()
        });
        let left = ms_left(self.stream, lag, self.readers.now).into_iter().chain(by_size).min();
        left.filter(|&left| left <= HORIZON_MS && !is_safe_or_lost)
    }
}

#[cfg(test)]
mod tests {
    use leveret_model::OffsetRange;

    use super::*;

    const HOUR: u64 = 3_600_000;
    const NOW: Time = Time(10_000 * HOUR);
    const CONSUMER: Option<ConsumerId> = Some(ConsumerId(1));

    /// It has the offsets 1000 to 1999, of ten bytes each, and has been sampled for two hours.
    struct Case {
        stream: StreamView,
        trend: Trend,
        history: History,
    }

    impl Case {
        fn new(max_bytes: Option<u64>, max_age_ms: Option<u64>) -> Self {
            let stream = StreamView {
                range: Some(OffsetRange { first: 1000, last_chunk: 1999, last: 1999 }),
                next_offset: 2000,
                messages: 1000,
                bytes: 10_000,
                blocks: 10,
                times: Some((Time(0), NOW)),
                max_bytes,
                max_age_ms,
                misses: None,
            };
            let mut history = History::default();
            [Time(NOW.0 - 2 * HOUR), NOW].into_iter().for_each(|time| history.end_round(time));
            Self { stream, trend: Trend::default(), history }
        }

        fn troubles(
            &self,
            consumer: Option<ConsumerId>,
            next_offset: u64,
            age_ms: u64,
        ) -> Vec<(&'static str, u64)> {
            let (messages, missed) = (2000 - next_offset.max(1000), 1000_u64.saturating_sub(next_offset));
            let lag = Lag {
                next_offset,
                messages,
                bytes: 10 * messages,
                since: Some(Time(NOW.0 - age_ms)),
                missed,
            };
            let reader = Reader { name: None, connection: None, user_provided_name: None };
            let readers = &Readers { now: NOW, behind: vec![Behind { reader, consumer, lag }] };
            let Self { stream, trend, history } = self;
            let check = StreamUnderCheck { id: QueueId(1), stream, readers, trend: *trend, history };
            let brief = |trouble| match trouble {
                Trouble::NearRetention { time_left_ms, .. } => ("near", time_left_ms),
                other => ("overtaken", other.messages()),
            };
            check.troubles().map(brief).collect()
        }
    }

    #[test]
    fn age_threatens_in_the_last_fifth_but_not_months_ahead_nor_in_a_stream_that_has_ended() {
        let mut case = Case::new(None, Some(10 * HOUR));
        assert_eq!(
            [7, 9].map(|hours| case.troubles(None, 1100, hours * HOUR)),
            [vec![], vec![("near", HOUR)]]
        );
        assert_eq!(Case::new(None, Some(9000 * HOUR)).troubles(None, 1100, 8000 * HOUR), []);
        case.stream.times = Some((Time(0), Time(NOW.0 - 11 * HOUR)));
        assert_eq!(case.troubles(None, 1999, 11 * HOUR), []);
    }

    #[test]
    fn size_threatens_only_while_messages_arrive() {
        let mut case = Case::new(Some(10_000), None);
        assert_eq!(case.troubles(None, 1100, 0), []);
        case.trend.recent.arrived = 200;
        assert_eq!(
            [1100, 1300].map(|offset| case.troubles(None, offset, 0)),
            [vec![("near", 300_000)], vec![]]
        );
    }

    #[test]
    fn a_replay_that_outruns_the_publishers_is_safe() {
        let mut case = Case::new(None, Some(10 * HOUR));
        case.trend.last_minute.arrived = 20;
        let position = Position { next_offset: 1000, missed: 0 };
        case.history.record(Time(NOW.0 - HOUR), Subject::Consumer(ConsumerId(1)), position);
        assert_eq!([1010, 1030].map(|offset| case.troubles(CONSUMER, offset, 9 * HOUR).len()), [1, 0]);
    }

    #[test]
    fn what_a_consumer_has_missed_is_reported_for_an_hour_after_it_has_gone() {
        let mut case = Case::new(None, None);
        for (age_ms, expected) in [(HOUR - 1, vec![("overtaken", 25)]), (HOUR, vec![])] {
            case.stream.misses =
                Some(leveret_engine::Misses { messages: 25, name: None, at: Time(NOW.0 - age_ms) });
            assert_eq!(case.troubles(None, 2000, 0), expected);
        }
    }

    #[test]
    fn an_abandoned_offset_is_reported_for_an_hour_after_retention_has_passed_it() {
        let mut case = Case::new(Some(10_000), None);
        case.trend.recent.arrived = 200;
        case.history.record(
            Time(NOW.0 - 2 * HOUR),
            Subject::Queue(QueueId(1)),
            StreamStart { first_offset: 800 },
        );
        assert_eq!(
            [900, 700].map(|offset| case.troubles(None, offset, 0)),
            [vec![("overtaken", 100)], vec![]]
        );
        assert_eq!(case.troubles(CONSUMER, 700, 0), [("overtaken", 300)]);
        case.history = History::default();
        assert_eq!(case.troubles(None, 900, 0), []);
    }
}

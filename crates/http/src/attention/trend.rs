//! What has lately happened to a queue: its exact counts now, less those in the history.

use leveret_engine::{QueueView, UnackedSummary};
use leveret_model::SessionId;

use super::RECENT_SECONDS;
use crate::rates::{
    DeadLetters, Delivered, Enqueued, History, INTERVAL_SECONDS, Lengths, Measure, Subject, Unnamed,
};

pub(super) const MINUTE: u64 = 60;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Trend {
    pub recent: Activity,
    pub last_minute: Activity,
    /// Messages were redelivered in each of the last three intervals between samples.
    pub redelivers_steadily: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    pub arrived: u64,
    pub growth: u64,
    pub got: u64,
    pub settled: u64,
    pub redelivered: u64,
    pub letters_received: u64,
    pub letters_dropped: u64,
    pub without_key: u64,
    pub without_id: u64,
}

struct Window<'a> {
    history: &'a History,
    subject: Subject,
    seconds: u64,
}

impl Window<'_> {
    fn rise<M: Measure>(&self, now: M, count: impl Fn(M) -> u64) -> u64 {
        count(now).saturating_sub(count(self.history.ago(self.subject, self.seconds)))
    }

    fn activity(&self, queue: &QueueView) -> Activity {
        let (delivered, letters) =
            (Delivered::from(queue.counts.deliveries), DeadLetters::from(queue.counts));
        Activity {
            arrived: self.rise(Enqueued::from(queue.counts), |it| it.publish),
            growth: self.rise(Lengths::from([queue.ready, queue.unacked, queue.waiting]), |it| it.messages),
            got: self.rise(delivered, |it| it.get + it.get_no_ack),
            settled: self.rise(delivered, |it| it.ack + it.deliver_no_ack + it.get_no_ack),
            redelivered: self.rise(delivered, |it| it.redeliver),
            letters_received: self.rise(letters, |it| it.received),
            letters_dropped: self.rise(letters, |it| it.dropped),
            without_key: self.rise(Unnamed::from(queue.counts), |it| it.without_key),
            without_id: self.rise(Unnamed::from(queue.counts), |it| it.without_id),
        }
    }
}

impl Trend {
    pub fn new(history: &History, queue: &QueueView) -> Self {
        let subject = Subject::Queue(queue.definition.id);
        let [recent, last_minute] =
            [RECENT_SECONDS, MINUTE].map(|seconds| Window { history, subject, seconds }.activity(queue));
        let redelivered =
            |rounds: u64| history.ago::<Delivered>(subject, rounds * u64::from(INTERVAL_SECONDS)).redeliver;
        Self {
            recent,
            last_minute,
            redelivers_steadily: (0..3).all(|ago| redelivered(ago) > redelivered(ago + 1)),
        }
    }
}

/// Whether the channel that holds these deliveries has acked anything in the last minute.
pub(super) fn has_acked_lately(history: &History, summary: &UnackedSummary) -> bool {
    let channel = SessionId { connection: summary.connection.id, number: summary.channel };
    summary.channel_acks > history.ago::<Delivered>(Subject::Channel(channel), MINUTE).ack
}

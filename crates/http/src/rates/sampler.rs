//! The task that fills the history.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leveret_engine::{Churn, CursorView, Totals};
use leveret_model::{SessionId, Time};
use leveret_node::Stopped;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{
    Churned, DeadLetters, Delivered, DiskTraffic, Enqueued, History, INTERVAL_SECONDS, Lengths, Octets,
    Position, Published, Routed, StreamStart, Subject, Unnamed, Used,
};
use crate::Api;

const INTERVAL_MS: u64 = INTERVAL_SECONDS as u64 * 1000;
const THINNING_INTERVAL_MS: u64 = 60_000;

struct Sampler {
    api: Api,
    /// What the last round found: the broker's start, and totals that any traffic changes.
    last: Option<(Time, Totals, Churn)>,
}

pub(crate) async fn sample(api: Api) {
    let mut sampler = Sampler { api, last: None };
    let mut ticks = interval(Duration::from_millis(INTERVAL_MS));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    // The wall clock is read once, so that setting it cannot bend a rate.
    let (began, epoch_ms) =
        (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis());
    loop {
        ticks.tick().await;
        let now_ms = (epoch_ms / u128::from(INTERVAL_MS)
            + began.elapsed().as_millis() / u128::from(INTERVAL_MS)) as u64;
        if sampler.round(Time(now_ms * INTERVAL_MS)).await.is_err() {
            *sampler.api.history() = History::default();
        }
    }
}

impl Sampler {
    async fn round(&mut self, now: Time) -> Result<(), Stopped> {
        let overview = self.api.overview().await?;
        let found = Some((overview.started_at, overview.totals, overview.churn));
        let last = std::mem::replace(&mut self.last, found);
        if last.is_some_and(|(started_at, ..)| started_at != overview.started_at) {
            *self.api.history() = History::default();
        }
        let is_busy = last != found;
        if is_busy {
            self.sample_objects(now).await?;
        }

        let node_stats = self.api.handle().node_stats();
        let mut history = self.api.history();
        history.record(now, Subject::Broker, Used::from(&node_stats));
        history.record(now, Subject::Broker, Churned::from(overview.churn));
        history.record(now, Subject::Broker, DiskTraffic::from(overview.disk));
        let vhosts = overview.by_vhost.iter().map(|(id, _, totals)| (Subject::Vhost(*id), totals));
        for (subject, totals) in vhosts.chain([(Subject::Broker, &overview.totals)]) {
            history.record(now, subject, Lengths::from([totals.ready, totals.unacked, totals.waiting]));
            history.record(now, subject, Published::from(totals.traffic.publishes()));
            history.record(now, subject, Delivered::from(totals.traffic.deliveries()));
        }
        if is_busy {
            history.forget_unseen(now);
        }
        if now.0.is_multiple_of(THINNING_INTERVAL_MS) || (is_busy && history.is_over_budget()) {
            history.thin(now);
        }
        history.end_round(now);
        Ok(())
    }

    async fn sample_objects(&self, now: Time) -> Result<(), Stopped> {
        let api = &self.api;
        api.visit(
            |engine| engine.topology().queue_ids(None),
            |engine, id| {
                let queue = engine.topology().queue_view(id)?;
                let lengths = Lengths::from([queue.ready, queue.unacked, queue.waiting]);
                let stream = queue.stream.as_ref().map(|stream| {
                    let position = |(id, cursor): (_, CursorView)| (id, Position::from(cursor.lag));
                    (
                        StreamStart::from(stream),
                        engine.clients().cursors_of(id).map(position).collect::<Vec<_>>(),
                    )
                });
                Some((Subject::Queue(id), lengths, queue.counts, stream))
            },
            |(subject, lengths, counts, stream)| {
                let mut history = api.history();
                history.record(now, subject, lengths);
                history.record(now, subject, Enqueued::from(counts));
                history.record(now, subject, Delivered::from(counts.deliveries));
                history.record(now, subject, DeadLetters::from(counts));
                history.record(now, subject, Unnamed::from(counts));
                if let Some((start, positions)) = stream {
                    history.record(now, subject, start);
                    positions.into_iter().for_each(|(id, it)| history.record(now, Subject::Consumer(id), it));
                }
            },
        )
        .await?;

        let exchanges = api.gather(
            |engine| engine.topology().exchange_ids(None),
            |engine, id| Some((id, engine.topology().exchange_view(id)?.counts)),
        );
        for (id, counts) in exchanges.await? {
            api.history().record(now, Subject::Exchange(id), Routed::from(counts));
        }

        let mut channels: Vec<SessionId> = Vec::new();
        api.visit(
            |engine| engine.clients().connection_ids(None),
            |engine, id| {
                Some((
                    id,
                    Octets::from(&engine.clients().connection_view(id)?),
                    engine.clients().session_ids(id),
                ))
            },
            |(id, octets, its_channels)| {
                api.history().record(now, Subject::Connection(id), octets);
                channels.extend(its_channels);
            },
        )
        .await?;

        api.visit(
            |_| channels,
            |engine, id| {
                engine
                    .clients()
                    .session_view(id)
                    .map(|it| (Subject::Channel(id), it.publishes, it.deliveries))
            },
            |(subject, publishes, deliveries)| {
                let mut history = api.history();
                history.record(now, subject, Published::from(publishes));
                history.record(now, subject, Delivered::from(deliveries));
            },
        )
        .await
    }
}

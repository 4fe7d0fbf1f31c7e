//! The rules by which a queue is said to be in trouble.

use leveret_engine::{GroupHead, Misspelling, QueueDiagnostics, QueueView, UnackedSummary};
use leveret_model::Name;
use leveret_model::federation::INTERNAL_PURPOSE;

use super::trend::{Trend, has_acked_lately};
use super::{Client, Finding, Trouble};
use crate::Caller;
use crate::rates::History;
use crate::views::clients::channel_name;
use crate::views::text;

const STALL_MS: u64 = 5000;
const LAG_MS: u64 = 30_000;
const HOLD_MS: u64 = 60_000;
const FAILURES: u32 = 3;
const REDELIVERIES: u64 = 10;

pub(crate) struct QueueUnderCheck<'a> {
    pub queue: &'a QueueView,
    pub diagnostics: &'a QueueDiagnostics,
    pub unacked_summaries: &'a [UnackedSummary],
    pub trend: Trend,
    pub history: &'a History,
    pub caller: &'a Caller,
    pub may_read: bool,
}

impl QueueUnderCheck<'_> {
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let (messages, dropped) = (self.length(), self.trend.recent.letters_dropped);
        let stall = self.prefetch_full();
        let is_stalled = stall.is_some() && !self.is_stream();
        let of_any_type = [self.not_acking().filter(|_| !is_stalled), self.near_timeout()];
        let of_backlog = [
            self.diagnostics.refuses_publishes.then_some(Trouble::Full { messages }),
            (dropped > 0).then_some(Trouble::DeadLettersDropped { count: dropped }),
            self.unattended(),
            stall.or_else(|| self.falling_behind()),
            self.failing().or_else(|| self.redelivering()),
            self.blocked_group(),
            self.missing_ids(),
        ];
        let misspelt =
            Misspelling::in_queue(self.queue.definition.kind, self.queue.definition.arguments.table());
        // A stream keeps its messages on purpose, so they are no backlog.
        let of_backlog = of_backlog.into_iter().filter(|_| !self.is_stream());
        [self.paused(), self.held_by_migration()]
            .into_iter()
            .chain(of_backlog)
            .chain(of_any_type)
            .flatten()
            .chain(misspelt.into_iter().map(|it| Trouble::misspelt("queue", it)))
            .map(|trouble| trouble.at(&self.queue.vhost, &self.queue.definition.name))
            .map(|finding| Finding { exclusive: self.queue.owner.is_some(), ..finding })
    }

    fn is_stream(&self) -> bool {
        self.queue.stream.is_some()
    }

    fn length(&self) -> u64 {
        self.queue.ready.count + self.queue.unacked.count + self.queue.waiting.count
    }

    fn blocked(&self) -> u64 {
        self.queue.groups.map_or(0, |groups| groups.blocked_messages)
    }

    fn is_consumed(&self) -> bool {
        self.queue.consumers > 0 || self.diagnostics.has_webhook
    }

    fn is_old(&self) -> bool {
        self.queue.oldest_ready_age_ms >= Some(LAG_MS)
    }

    fn client(&self, summary: &UnackedSummary) -> Client {
        Client {
            connection: summary.connection.name(),
            channel: channel_name(&summary.connection.name(), summary.channel),
            user_provided_name: self.caller.client_name(&summary.connection),
            consumer_tag: text(summary.consumer_tag.clone()),
        }
    }

    fn content(&self, name: &Option<Name>) -> Option<String> {
        text(name.clone()).filter(|_| self.may_read)
    }

    fn is_paused(&self) -> bool {
        self.queue.definition.is_paused
    }

    /// It stands for the findings that would blame the backlog on the consumers.
    fn paused(&self) -> Option<Trouble> {
        let messages = self.queue.ready.count + self.queue.waiting.count;
        (self.is_paused() && messages > 0).then_some(Trouble::Paused { messages })
    }

    fn held_by_migration(&self) -> Option<Trouble> {
        (self.queue.oldest_held_age_ms >= Some(LAG_MS))
            .then_some(Trouble::HeldByMigration { messages: self.queue.held })
    }

    fn unattended(&self) -> Option<Trouble> {
        let (ready, recent) = (self.queue.ready.count, self.trend.recent);
        if ready == 0 || self.is_consumed() || self.diagnostics.is_delay_line {
            return None;
        }
        if self.queue.definition.arguments.table().get(INTERNAL_PURPOSE).is_some() {
            return Some(Trouble::DownstreamAway { ready, arrived: recent.arrived });
        }
        if self.diagnostics.holds_dead_letters && recent.arrived <= recent.letters_received {
            return Some(Trouble::DeadLetters { ready, arrived: recent.letters_received });
        }
        let minute = self.trend.last_minute;
        let keeps_up = minute.growth == 0 || (minute.settled > 0 && !self.is_old());
        let is_polled = minute.got > 0 && keeps_up;
        (!is_polled && !self.is_paused()).then_some(Trouble::NoConsumer { ready, arrived: recent.arrived })
    }

    /// Busy consumers are full all the time, so this takes a pause in their deliveries too.
    fn prefetch_full(&self) -> Option<Trouble> {
        let ready = self.queue.ready.count;
        let of_consumers = self.unacked_summaries.iter().filter(|summary| summary.consumer_tag.is_some());
        let stalled_ms = of_consumers.map(|summary| summary.since_last_delivery_ms).min()?;
        let full = || self.unacked_summaries.iter().filter(|summary| summary.is_full);
        let slowest = full().max_by_key(|summary| summary.since_last_delivery_ms)?;
        // A consumer without acks holds nothing, and is never full.
        let active = if self.queue.single_active_consumer_tag.is_some() { 1 } else { self.queue.consumers };
        let is_stalled = stalled_ms >= STALL_MS && full().count() >= active;
        (is_stalled && ready > self.blocked() && !self.is_paused()).then(|| Trouble::PrefetchFull {
            ready,
            consumers: full().count(),
            held: full().map(|summary| summary.count).sum(),
            stalled_ms,
            client: self.client(slowest),
        })
    }

    /// One that works through a large prefetch holds messages for long too, but acks meanwhile. Acks are counted
    /// by channel and by queue, and a consumer that stays full shows that none of those were its own.
    fn not_acking(&self) -> Option<Trouble> {
        let is_stuck = |summary: &&UnackedSummary| {
            let stays_full = summary.is_full && summary.since_last_delivery_ms >= HOLD_MS;
            summary.longest_hold_ms >= HOLD_MS
                && (stays_full
                    || self.trend.last_minute.settled == 0
                    || !has_acked_lately(self.history, summary))
        };
        let stuck: Vec<_> = self.unacked_summaries.iter().filter(is_stuck).collect();
        let worst = stuck.iter().max_by_key(|summary| summary.count)?;
        Some(Trouble::NotAcking {
            clients: stuck.len(),
            held: stuck.iter().map(|summary| summary.count).sum(),
            held_ms: worst.longest_hold_ms,
            client: self.client(worst),
        })
    }

    fn falling_behind(&self) -> Option<Trouble> {
        let (ready, minute) = (self.queue.ready.count, self.trend.last_minute);
        let is_lagging = self.is_consumed() && !self.is_paused() && self.is_old() && ready > self.blocked();
        let (arrived, settled) = (minute.arrived, minute.settled);
        (is_lagging && minute.growth > 0 && arrived > settled).then_some(Trouble::FallingBehind {
            ready,
            arrived,
            settled,
        })
    }

    fn near_timeout(&self) -> Option<Trouble> {
        let near = || self.unacked_summaries.iter().filter(|summary| summary.near_timeout > 0);
        let nearest = near().min_by_key(|summary| summary.time_left_ms)?;
        Some(Trouble::NearTimeout {
            count: near().map(|summary| summary.near_timeout).sum(),
            time_left_ms: nearest.time_left_ms,
            client: self.client(nearest),
        })
    }

    fn failing(&self) -> Option<Trouble> {
        let worst = self.diagnostics.most_redelivered.as_ref().filter(|it| it.failures >= FAILURES)?;
        let message_id = self.content(&worst.message_id);
        Some(Trouble::Failing { failures: worst.failures, state: worst.state.name(), message_id })
    }

    /// A consumer that restarts gives back each message once, and only at one moment.
    fn redelivering(&self) -> Option<Trouble> {
        let (minute, length) = (self.trend.last_minute, self.length());
        let is_each_repeated = minute.redelivered >= u64::from(FAILURES) * (length + minute.settled);
        let is_looping =
            minute.redelivered >= REDELIVERIES && (is_each_repeated || self.trend.redelivers_steadily);
        (is_looping && length > 0 && !self.diagnostics.counts_failures)
            .then_some(Trouble::Redelivering { count: minute.redelivered })
    }

    fn missing_ids(&self) -> Option<Trouble> {
        let (without_key, without_id) = (self.trend.recent.without_key, self.trend.recent.without_id);
        (without_key + without_id > 0).then_some(Trouble::MissingIds { without_key, without_id })
    }

    fn blocked_group(&self) -> Option<Trouble> {
        let held = self
            .unacked_summaries
            .iter()
            .find_map(|it| Some((it.blocking_head.as_ref()?, Some(self.client(it)))));
        let (GroupHead { key, message_id }, client) =
            held.or(self.diagnostics.waiting_head.as_ref().zip(Some(None)))?;
        let (blocked, group, message_id) = (self.blocked(), self.content(key), self.content(message_id));
        (blocked > 0).then_some(Trouble::BlockedGroup { blocked, group, message_id, client })
    }
}

//! The totals of the node and of its virtual hosts.

use std::cmp::Reverse;

use leveret_model::{Map, Protocol, QueueId, Role, VhostId};

use super::views::{Overview, Totals, UndeliveredTotals};
use crate::catalog::SYSTEM_VHOST;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::listing::ClientsReader;
use crate::state::State;

const QUEUES_PER_SLICE: usize = 1024;

pub(super) fn undelivered_totals(queue: &Queue) -> UndeliveredTotals {
    UndeliveredTotals {
        messages: queue.contents().count(),
        bytes: queue.contents().sources().map_or(0, |sources| sources.bytes()),
        kept: queue.counts().published,
        dropped: queue.deaths(),
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.connections += other.connections;
        self.channels += other.channels;
        for protocol in 0..Protocol::ALL.len() {
            self.publishers[protocol] += other.publishers[protocol];
            self.consumers_by_protocol[protocol] += other.consumers_by_protocol[protocol];
            self.connections_by_protocol[protocol] += other.connections_by_protocol[protocol];
        }
        self.consumers += other.consumers;
        self.exchanges += other.exchanges;
        self.queues += other.queues;
        self.ready += other.ready;
        self.in_streams += other.in_streams;
        self.unacked += other.unacked;
        self.waiting += other.waiting;
        self.delayed += other.delayed;
        self.undelivered.messages += other.undelivered.messages;
        self.undelivered.bytes += other.undelivered.bytes;
        self.undelivered.kept += other.undelivered.kept;
        self.undelivered.dropped += other.undelivered.dropped;
        self.traffic += other.traffic;
    }
}

/// An [`Overview`] whose queues are still being added up, a slice at a time.
///
/// Call `StatusReader::continue_overview` until that returns true, and then [`Self::finish`]. Only one can be under
/// way. Its totals of traffic never fall from one to the next, even if queues are deleted meanwhile.
pub struct OverviewScan {
    /// Its totals lack the virtual hosts, and those lack `sums`.
    overview: Overview,
    sums: Map<VhostId, Totals>,
    /// Highest first.
    pending: Vec<QueueId>,
}

impl OverviewScan {
    pub(super) fn begin(clients: &Clients, state: &State, cx: &Context) -> Self {
        let mut sums = Map::<VhostId, Totals>::default();
        for (vhost, protocol, sessions) in ClientsReader::new(clients, state, cx).session_counts() {
            let sum = sums.entry(vhost).or_default();
            sum.connections += 1;
            sum.connections_by_protocol[protocol as usize] += 1;
            for (publishes, consumers) in sessions {
                sum.channels += u64::from(protocol.has_channels());
                sum.publishers[protocol as usize] += u64::from(publishes.received > 0);
                sum.consumers_by_protocol[protocol as usize] += consumers as u64;
                sum.traffic.by_protocol[protocol as usize] += publishes;
            }
        }
        let by_vhost = state.catalog.vhosts_within(None).map(|vhost| {
            let (exchanges, queues) = (vhost.exchanges().len() as u64, vhost.queues().len() as u64);
            let traffic = cx.counts.past_traffic(vhost.id());
            (vhost.id(), vhost.name().clone(), Totals { exchanges, queues, traffic, ..Totals::default() })
        });
        let mut traffic = cx.counts.deleted_vhosts();
        state.catalog.deleted_vhosts().for_each(|vhost| traffic += cx.counts.past_traffic(vhost));
        let logins = clients.logins();
        let overview = Overview {
            now: cx.now,
            started_at: cx.started_at,
            alarm: cx.alarms.reason.clone(),
            totals: Totals { traffic, ..Totals::default() },
            by_vhost: by_vhost.collect(),
            churn: cx.counts.churn,
            disk: cx.counts.disk,
            deliveries: cx.counts.deliveries,
            amqp_logins: logins.amqp,
            http_logins: logins.http,
            message_size_bytes: cx.counts.message_size_bytes.clone(),
            confirm_latency_ms: cx.counts.confirm_latency_ms.clone(),
        };
        let mut pending = state.queues.live_ids();
        pending.sort_unstable_by_key(|&id| Reverse(id));
        cx.counts.scan_moves_to(Some(QueueId(0)));
        Self { overview, sums, pending }
    }

    /// Adds one slice of the queues. Returns whether it has all of them.
    pub(super) fn advance(&mut self, state: &State, cx: &Context) -> bool {
        let slice = self.pending.split_off(self.pending.len().saturating_sub(QUEUES_PER_SLICE));
        slice.into_iter().filter_map(|id| state.queues.get(id)).for_each(|queue| self.add(queue));
        for (vhost, traffic) in cx.counts.scan_moves_to(self.pending.last().copied()) {
            self.sums.entry(vhost).or_default().traffic += traffic;
        }
        self.pending.is_empty()
    }

    fn add(&mut self, queue: &Queue) {
        if queue.vhost() == SYSTEM_VHOST {
            return;
        }
        let (sum, contents, definition) =
            (self.sums.entry(queue.vhost()).or_default(), queue.contents(), queue.definition());
        sum.consumers += queue.consumers().count() as u64;
        if definition.role == Role::Undelivered {
            sum.undelivered = undelivered_totals(queue);
            return;
        }
        sum.ready += queue.ready();
        if queue.is_stream() {
            sum.in_streams += queue.ready();
        }
        sum.unacked += contents.unacked();
        *(if definition.holds_delays() { &mut sum.delayed } else { &mut sum.waiting }) += contents.waiting();
        sum.traffic.by_queue_type[definition.kind as usize] += queue.counts();
    }

    pub fn finish(mut self) -> Overview {
        let Overview { totals, by_vhost, .. } = &mut self.overview;
        for (id, _, sum) in by_vhost {
            *sum += self.sums.remove(id).unwrap_or_default();
            *totals += *sum;
        }
        // What is left belongs to virtual hosts that are being deleted. Their traffic must not drop out meanwhile.
        self.sums.values().for_each(|sum| totals.traffic += sum.traffic);
        self.overview
    }
}

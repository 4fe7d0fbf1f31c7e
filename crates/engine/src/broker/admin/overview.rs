//! The totals of the node and of its virtual hosts.

use crate::broker::Broker;
use crate::connection::Phase;
use crate::definitions::Role;
use crate::ids::{Map, QueueId, Time, VhostId};
use crate::name::Name;
use crate::queue::Queue;
use crate::views::{Overview, Totals, UndeliveredTotals};

fn undelivered_totals(queue: &Queue) -> UndeliveredTotals {
    UndeliveredTotals {
        messages: queue.contents.count(),
        bytes: queue.contents.sources().map_or(0, |sources| sources.bytes()),
        kept: queue.counts.published,
        dropped: queue.counts.deaths(),
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.connections += other.connections;
        self.channels += other.channels;
        self.publishers += other.publishers;
        self.consumers += other.consumers;
        self.exchanges += other.exchanges;
        self.queues += other.queues;
        self.ready += other.ready;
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

impl Broker {
    pub fn now(&self) -> Time {
        self.now
    }

    /// The `amq.leveret.undelivered` of one virtual host, or of all. `may_read` says who may be shown it.
    pub fn undelivered_ids(&self, vhost: Option<&str>) -> Vec<QueueId> {
        self.vhosts_within(vhost).filter_map(|vhost| vhost.undelivered).collect()
    }

    /// With the name of its virtual host.
    pub fn undelivered_totals(&self, id: QueueId) -> Option<(Name, UndeliveredTotals)> {
        let queue = self.state.queues.get(&id)?;
        Some((self.state.vhosts[&queue.definition.vhost].definition.name.clone(), undelivered_totals(queue)))
    }

    /// It adds up a few numbers from every queue and channel.
    pub fn overview(&self) -> Overview {
        let mut sums = Map::<VhostId, Totals>::default();
        for queue in self.state.queues.values() {
            let sum = sums.entry(queue.definition.vhost).or_default();
            sum.consumers += queue.rota.members().len() as u64;
            if queue.definition.role == Role::Undelivered {
                sum.undelivered = undelivered_totals(queue);
                continue;
            }
            sum.ready += queue.contents.ready();
            sum.unacked += queue.contents.unacked();
            *(if queue.holds_delays() { &mut sum.delayed } else { &mut sum.waiting }) +=
                queue.contents.waiting();
            sum.traffic.by_queue_type[queue.definition.kind as usize] += queue.counts;
        }
        for connection in self.clients.connections.values().filter(|it| it.phase == Phase::Running) {
            let sum = sums.entry(connection.vhost).or_default();
            sum.connections += 1;
            for channel in connection.channels.values() {
                sum.channels += 1;
                sum.publishers += u64::from(channel.publishes.received > 0);
                sum.traffic.publishes += channel.publishes;
            }
        }
        let mut totals = Totals { traffic: self.counts.deleted_vhosts, ..Totals::default() };
        let by_vhost = self.vhosts_within(None).map(|vhost| {
            let mut sum = sums.remove(&vhost.definition.id).unwrap_or_default();
            (sum.exchanges, sum.queues) = (vhost.exchanges.len() as u64, vhost.queues.len() as u64);
            sum.traffic += vhost.past_traffic;
            totals += sum;
            (vhost.definition.id, vhost.definition.name.clone(), sum)
        });
        let (by_vhost, logins) = (by_vhost.collect(), self.logins.borrow());
        Overview {
            now: self.now,
            started_at: self.started_at,
            alarm: self.alarm.clone(),
            totals,
            by_vhost,
            churn: self.counts.churn,
            disk: self.counts.disk,
            amqp_logins: logins.amqp,
            http_logins: logins.http,
            message_size_bytes: self.counts.message_size_bytes.clone(),
            confirm_latency_ms: self.counts.confirm_latency_ms.clone(),
        }
    }
}

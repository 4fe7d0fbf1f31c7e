//! Seeing exchanges, queues and bindings.

use std::ops::Bound;

use leveret_model::{
    Arguments, Binding, ConsumerId, Destination, DestinationKind, ExchangeId, MessageId, MessageState, Name,
    Properties, QueueId,
};

use super::diagnostics::QueueDiagnostics;
use super::overview;
use super::queue_settings::QueueSettings;
use super::views::{BindingView, ExchangeView, GroupsView, LevelView, QueueView, UndeliveredTotals};
use crate::catalog::vhost::Vhost;
use crate::queue::Queue;
use crate::queue::level::PriorityLevel;
use crate::runtime::Context;
use crate::session::listing::ClientsReader;
use crate::state::State;
use crate::stream::views::{StoredOffsetView, StreamView};

/// A position among an exchange's bindings. The default is before the first.
#[derive(Debug, Default)]
pub struct BindingCursor(Option<Binding>);

/// Lists come as ids, which are quick to copy, to be looked up a slice at a time. What has gone meanwhile gives
/// `None`.
#[derive(Clone, Copy)]
pub struct TopologyReader<'a> {
    clients: ClientsReader<'a>,
    state: &'a State,
    cx: &'a Context,
}

impl<'a> TopologyReader<'a> {
    pub(crate) fn new(clients: ClientsReader<'a>, state: &'a State, cx: &'a Context) -> Self {
        Self { clients, state, cx }
    }

    /// In one virtual host, or in all; in no order.
    pub fn exchange_ids(self, vhost: Option<&str>) -> Vec<ExchangeId> {
        self.state
            .catalog
            .vhosts_within(vhost)
            .flat_map(|vhost| vhost.exchanges().values())
            .copied()
            .collect()
    }

    /// The default exchange has the empty name.
    pub fn exchange_id(self, vhost: &str, name: &str) -> Option<ExchangeId> {
        self.state.catalog.vhost_named(vhost.as_bytes())?.exchange(name.as_bytes())
    }

    pub fn exchange_view(self, id: ExchangeId) -> Option<ExchangeView> {
        let exchange = self.state.exchanges.get(id)?;
        let holder = exchange.delay_queue().map(|holder| &self.state.queues[holder]);
        Some(ExchangeView {
            vhost: self.state.catalog[exchange.definition().vhost].name().clone(),
            definition: exchange.definition().clone(),
            policy: exchange.policy().cloned(),
            alternate: exchange.alternate().cloned(),
            counts: exchange.counts(),
            unroutable: exchange.unroutable().clone(),
            delayed: holder.map(|holder| holder.contents().waiting()).unwrap_or_default(),
            delays_dropped: holder.map_or(0, |holder| holder.counts().guarantees.delays_dropped),
        })
    }

    /// In one virtual host, or in all; in no order.
    pub fn queue_ids(self, vhost: Option<&str>) -> Vec<QueueId> {
        self.state.catalog.vhosts_within(vhost).flat_map(|vhost| vhost.queues().values()).copied().collect()
    }

    pub fn queue_id(self, vhost: &str, name: &str) -> Option<QueueId> {
        self.state.catalog.vhost_named(vhost.as_bytes())?.queue(name.as_bytes())
    }

    pub fn queue_view(self, id: QueueId) -> Option<QueueView> {
        let queue = self.state.queues.get(id)?;
        let (contents, members) = (queue.contents(), queue.consumers().members());
        let tag = |consumer: ConsumerId| self.clients.consumer_tag(consumer);
        let head = contents.head().and_then(|head| self.cx.storage.cache.get(head.id));
        Some(QueueView {
            vhost: self.state.catalog[queue.definition().vhost].name().clone(),
            definition: queue.definition().clone(),
            policies: queue.policies().cloned(),
            owner: queue.owner().and_then(|owner| self.clients.connection_identity(owner)),
            delivery_limit: queue.rules().delivery_limit,
            ready: queue.ready(),
            unacked: contents.unacked(),
            waiting: contents.waiting(),
            held: self.state.queues.held_for(id),
            oldest_held_age_ms: (queue.holding_queue())
                .and_then(|holding| self.state.queues[holding].contents().oldest(MessageState::Ready))
                .map(|id| self.age_ms(id)),
            next_retry_at: contents.dues().first().filter(|_| contents.waiting().count > 0).map(|due| due.at),
            groups: queue.groups().map(|groups| GroupsView {
                count: groups.count() as u64,
                blocked_messages: contents.ready().count - groups.free_count(),
            }),
            ledger_kept_since: queue
                .ledger()
                .filter(|it| !it.is_switched_off())
                .map(|it| it.kept_since(self.cx.now)),
            consumers: queue.consumers().count(),
            exclusive_consumer_tag: members
                .first()
                .copied()
                .filter(|_| queue.consumers().has_exclusive())
                .and_then(tag),
            single_active_consumer_tag: queue.consumers().active().and_then(tag),
            consumer_utilisation: if queue.consumers().count() == 0 {
                0.0
            } else {
                queue.consumers().utilisation(self.cx.now)
            },
            oldest_ready_age_ms: contents.oldest(MessageState::Ready).map(|id| self.age_ms(id)),
            oldest_unacked_age_ms: contents.oldest(MessageState::Unacked).map(|id| self.age_ms(id)),
            head_timestamp: head.and_then(|head| Properties::trusted(head.envelope().properties).timestamp),
            counts: queue.counts(),
            stream: queue
                .stream()
                .zip(queue.rules().retention.as_ref())
                .map(|(it, kept)| StreamView::of(it, kept)),
        })
    }

    /// A stream's stored offsets, by name.
    pub fn stored_offsets(self, id: QueueId) -> impl Iterator<Item = StoredOffsetView> + use<'a> {
        self.state.queues.get(id).and_then(Queue::stream).into_iter().flat_map(StoredOffsetView::all_of)
    }

    /// The highest publishing id that a stream has for each name.
    pub fn stored_sequences(self, id: QueueId) -> impl Iterator<Item = (&'a Name, u64)> + use<'a> {
        let stream = self.state.queues.get(id).and_then(Queue::stream);
        stream.into_iter().flat_map(|stream| stream.log.references().sequences())
    }

    /// Highest first, and only the priorities that have a message.
    pub fn priority_levels(self, id: QueueId) -> Vec<LevelView> {
        let levels = self.state.queues.get(id).into_iter().flat_map(|queue| queue.contents().levels());
        let view = |level: &PriorityLevel| {
            let [ready, waiting, unacked] = MessageState::ALL.map(|state| level.set(state).len() as u64);
            (ready + waiting + unacked > 0).then_some(LevelView {
                priority: level.priority,
                ready,
                waiting,
                unacked,
            })
        };
        levels.filter_map(view).collect()
    }

    fn age_ms(self, id: MessageId) -> u64 {
        let exact = self.cx.storage.cache.get(id).map(|message| message.arrival());
        exact
            .or_else(|| self.state.arrivals.time_of(id))
            .map_or(0, |arrival| self.cx.now.0.saturating_sub(arrival.0))
    }

    /// The first is the one from the default exchange.
    pub fn bindings_to_queue(self, id: QueueId) -> Vec<BindingView> {
        let declared =
            self.state.exchanges.bindings_to(Destination::Queue(id)).map(|it| self.binding_view(it));
        self.default_binding(id).into_iter().chain(declared).collect()
    }

    pub fn bindings_to_exchange(self, id: ExchangeId) -> Vec<BindingView> {
        self.state.exchanges.bindings_to(Destination::Exchange(id)).map(|it| self.binding_view(it)).collect()
    }

    /// The declared bindings that come after `after`, which is moved on. The default exchange has none.
    pub fn bindings_from_exchange(
        self,
        id: ExchangeId,
        after: &mut BindingCursor,
        limit: usize,
    ) -> Vec<BindingView> {
        let Some(exchange) = self.state.exchanges.get(id) else { return Vec::new() };
        let start = after.0.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let page: Vec<_> = exchange.bindings().range((start, Bound::Unbounded)).take(limit).collect();
        after.0 = page.last().map(|&last| last.clone()).or(after.0.take());
        page.into_iter().map(|binding| self.binding_view(binding)).collect()
    }

    /// The `amq.leveret.undelivered` of one virtual host, or of all. `may_read` says who may be shown it.
    pub fn undelivered_ids(self, vhost: Option<&str>) -> Vec<QueueId> {
        self.state.catalog.vhosts_within(vhost).filter_map(Vhost::undelivered).collect()
    }

    /// With the name of its virtual host.
    pub fn undelivered_totals(self, id: QueueId) -> Option<(Name, UndeliveredTotals)> {
        let queue = self.state.queues.get(id)?;
        Some((self.state.vhost_of(id).name().clone(), overview::undelivered_totals(queue)))
    }

    pub fn queue_settings(self, id: QueueId) -> Option<QueueSettings> {
        Some(QueueSettings::of(self.state.queues.get(id)?, &self.state.catalog, &self.cx.settings))
    }

    pub fn diagnostics(self, id: QueueId) -> Option<QueueDiagnostics> {
        let queue = self.state.queues.get(id)?;
        let has_webhook = queue.consumers().has_webhook()
            && queue.consumers().members().iter().any(|&id| self.clients.is_running_webhook(id));
        Some(QueueDiagnostics::of(queue, &self.cx.storage.cache, has_webhook))
    }

    /// The binding from the default exchange, which every queue has.
    pub fn default_binding(self, id: QueueId) -> Option<BindingView> {
        let queue = self.state.queues.get(id)?;
        Some(BindingView {
            vhost: self.state.vhost_of(id).name().clone(),
            source: Name::default(),
            destination: queue.name().clone(),
            destination_kind: DestinationKind::Queue,
            routing_key: queue.name().clone(),
            arguments: Arguments::default(),
        })
    }

    fn binding_view(self, binding: &Binding) -> BindingView {
        let source = self.state.exchanges[binding.source].definition();
        BindingView {
            vhost: self.state.catalog[source.vhost].name().clone(),
            source: source.name.clone(),
            destination: self
                .state
                .name_of(binding.destination)
                .expect("a binding ends with its destination")
                .clone(),
            destination_kind: binding.destination.kind(),
            routing_key: binding.routing_key.clone(),
            arguments: binding.arguments.clone(),
        }
    }
}

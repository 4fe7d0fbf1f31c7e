//! Seeing exchanges, queues and bindings.

use leveret_amqp091::Properties;

use crate::broker::Broker;
use crate::definitions::Binding;
use crate::ids::{ConsumerId, ExchangeId, MessageId, QueueId};
use crate::name::{Arguments, Name};
use crate::queue::level::{Level, MessageState};
use crate::specs::DestinationKind;
use crate::views::{BindingView, ExchangeView, GroupsView, LevelView, QueueView};

impl Broker {
    /// In one virtual host, or in all; in no order.
    pub fn exchange_ids(&self, vhost: Option<&str>) -> Vec<ExchangeId> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.exchanges.values()).copied().collect()
    }

    /// The default exchange has the empty name.
    pub fn exchange_id(&self, vhost: &str, name: &str) -> Option<ExchangeId> {
        self.state.vhost_named(vhost.as_bytes())?.exchanges.get(name.as_bytes()).copied()
    }

    pub fn exchange_view(&self, id: ExchangeId) -> Option<ExchangeView> {
        let exchange = self.state.exchanges.get(&id)?;
        let holder = exchange.holder.map(|holder| &self.state.queues[&holder]);
        Some(ExchangeView {
            vhost: self.state.vhosts[&exchange.definition.vhost].definition.name.clone(),
            definition: exchange.definition.clone(),
            policy: exchange.policy.clone(),
            alternate: exchange.alternate.clone(),
            counts: exchange.counts,
            unroutable: exchange.unroutable.clone(),
            delayed: holder.map(|holder| holder.contents.waiting()).unwrap_or_default(),
            delays_dropped: holder.map_or(0, |holder| holder.counts.guarantees.delays_dropped),
        })
    }

    /// In one virtual host, or in all; in no order.
    pub fn queue_ids(&self, vhost: Option<&str>) -> Vec<QueueId> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.queues.values()).copied().collect()
    }

    pub fn queue_id(&self, vhost: &str, name: &str) -> Option<QueueId> {
        self.state.vhost_named(vhost.as_bytes())?.queues.get(name.as_bytes()).copied()
    }

    pub fn queue_view(&self, id: QueueId) -> Option<QueueView> {
        let queue = self.state.queues.get(&id)?;
        let (contents, members) = (&queue.contents, queue.rota.members());
        let tag = |consumer: ConsumerId| self.clients.consumers[&consumer].tag.clone();
        let head = contents.head().and_then(|head| self.storage.bodies.get(head.id));
        Some(QueueView {
            vhost: self.state.vhosts[&queue.definition.vhost].definition.name.clone(),
            definition: queue.definition.clone(),
            policies: queue.policies.as_deref().cloned(),
            owner: queue.owner.and_then(|owner| self.connection_identity(owner)),
            delivery_limit: queue.rules.delivery_limit,
            ready: contents.ready(),
            unacked: contents.unacked(),
            waiting: contents.waiting(),
            next_retry_at: contents.dues.first().filter(|_| contents.waiting().count > 0).map(|due| due.at),
            groups: queue.groups.as_ref().map(|groups| GroupsView {
                count: groups.count() as u64,
                blocked_messages: contents.ready().count - groups.free_count(),
            }),
            ledger_kept_since: queue
                .ledger
                .as_ref()
                .filter(|it| it.last_sequence.is_none())
                .map(|it| it.kept_since(self.now)),
            consumers: members.len(),
            exclusive_consumer_tag: members.first().copied().filter(|_| queue.rota.has_exclusive).map(tag),
            single_active_consumer_tag: queue.rota.active.map(tag),
            consumer_utilisation: if members.is_empty() { 0.0 } else { queue.utilisation.share(self.now) },
            oldest_ready_age_ms: contents.oldest(MessageState::Ready).map(|id| self.age_ms(id)),
            oldest_unacked_age_ms: contents.oldest(MessageState::Unacked).map(|id| self.age_ms(id)),
            head_timestamp: head.and_then(|head| Properties::trusted(head.envelope().properties).timestamp),
            counts: queue.counts,
        })
    }

    /// Highest first, and only the priorities that have a message.
    pub fn priority_levels(&self, id: QueueId) -> Vec<LevelView> {
        let levels = self.state.queues.get(&id).into_iter().flat_map(|queue| queue.contents.levels());
        let view = |level: &Level| {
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

    fn age_ms(&self, id: MessageId) -> u64 {
        let exact = self.storage.bodies.get(id).map(|message| message.arrival());
        exact
            .or_else(|| self.arrivals.arrived_by(id))
            .map_or(0, |arrival| self.now.0.saturating_sub(arrival.0))
    }

    /// The first is the one from the default exchange.
    pub fn bindings_to_queue(&self, id: QueueId) -> Vec<BindingView> {
        let Some(queue) = self.state.queues.get(&id) else { return Vec::new() };
        let declared = queue.bound_by.iter().map(|binding| self.binding_view(binding));
        std::iter::once(self.default_binding(id)).chain(declared).collect()
    }

    pub fn bindings_to_exchange(&self, id: ExchangeId) -> Vec<BindingView> {
        let bindings = self.state.exchanges.get(&id).into_iter().flat_map(|exchange| &exchange.bound_by);
        bindings.map(|binding| self.binding_view(binding)).collect()
    }

    pub fn bindings_from_exchange(&self, id: ExchangeId) -> Vec<BindingView> {
        let Some(exchange) = self.state.exchanges.get(&id) else { return Vec::new() };
        if exchange.definition.name.is_empty() {
            let queues = self.state.vhosts[&exchange.definition.vhost].queues.values();
            return queues.map(|&queue| self.default_binding(queue)).collect();
        }
        exchange.bindings().iter().map(|binding| self.binding_view(binding)).collect()
    }

    fn default_binding(&self, id: QueueId) -> BindingView {
        let queue = &self.state.queues[&id].definition;
        BindingView {
            vhost: self.state.vhosts[&queue.vhost].definition.name.clone(),
            source: Name::default(),
            destination: queue.name.clone(),
            destination_kind: DestinationKind::Queue,
            routing_key: queue.name.clone(),
            arguments: Arguments::default(),
        }
    }

    fn binding_view(&self, binding: &Binding) -> BindingView {
        let source = &self.state.exchanges[&binding.source].definition;
        BindingView {
            vhost: self.state.vhosts[&source.vhost].definition.name.clone(),
            source: source.name.clone(),
            destination: self
                .state
                .name_of(binding.destination)
                .expect("a binding ends with its destination"),
            destination_kind: binding.destination.kind(),
            routing_key: binding.routing_key.clone(),
            arguments: binding.arguments.clone(),
        }
    }
}

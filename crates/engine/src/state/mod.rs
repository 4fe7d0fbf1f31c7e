//! All that survives a restart: the catalog, the exchanges, the queues, and MQTT's sessions and retained messages.
//! The live engine and replay change it through the same `apply`, and a checkpoint is a copy of it.

pub(crate) mod arrivals;
pub(crate) mod checkpoint;
pub(crate) mod connections;
pub(crate) mod contradictions;
mod federation;
pub(crate) mod forwarded_ids;
pub(crate) mod histories;
pub(crate) mod mqtt_sessions;
pub(crate) mod retained;
pub(crate) mod salvage;
pub(crate) mod snapshot;
pub(crate) mod staged_import;

use leveret_model::{
    AuditEvent, Binding, Destination, ExchangeDefinition, ExchangeId, Name, QueueId, Role, VhostDefinition,
    VhostId,
};

use self::arrivals::Arrivals;
use self::forwarded_ids::ForwardedIds;
use self::histories::Histories;
use self::mqtt_sessions::{MqttClient, MqttSessions};
use self::retained::Retained;
use self::staged_import::StagedImport;
use crate::audit::changes::Before;
use crate::audit::trail;
use crate::catalog::Catalog;
use crate::catalog::footprint::Footprint;
use crate::catalog::vhost::Vhost;
use crate::journal::features::EnabledSince;
use crate::journal::id_set::IdSet;
use crate::journal::mqtt_session::MqttSessionChange;
use crate::journal::record::{Change, KeptByPurge};
use crate::meter::MESSAGE_STEPS;
use crate::queue::table::Queues;
use crate::queue::{features, order};
use crate::routing::built_in::EVENT_EXCHANGE;
use crate::routing::exchanges::Exchanges;
use crate::routing::router::Topology;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::settings::Settings;

#[derive(Debug, Default)]
pub(crate) struct State {
    pub catalog: Catalog,
    pub exchanges: Exchanges,
    pub queues: Queues,
    pub arrivals: Arrivals,
    pub mqtt_sessions: MqttSessions,
    pub retained: Retained,
    pub forwarded_ids: ForwardedIds,
    pub histories: Histories,
    /// The highest id of any virtual host, exchange or queue.
    last_object: u64,
    import: StagedImport,
}

impl State {
    pub fn next_object(&self) -> u64 {
        self.last_object + 1
    }

    pub fn import(&self) -> &StagedImport {
        &self.import
    }

    /// Of all exchanges, queues, bindings and MQTT sessions.
    pub fn footprint(&self) -> Footprint {
        let mut footprint = self.exchanges.footprint();
        footprint += self.queues.footprint();
        footprint.bytes += self.mqtt_sessions.bytes() as u64;
        footprint
    }

    /// Has the timer fire for the first will, session or retained message that is due.
    pub fn set_mqtt_timer(&self, cx: &mut Context) {
        let firsts = [self.mqtt_sessions.first_due(), self.retained.first_expiry()];
        firsts.into_iter().flatten().for_each(|(at, _)| cx.scheduler.timers.fire_by(Timer::Mqtt, *at));
    }

    /// The virtual host of a queue, which may have been deleted.
    pub fn vhost_of(&self, queue: QueueId) -> &Vhost {
        &self.catalog[self.queues[queue].vhost()]
    }

    pub fn name_of(&self, destination: Destination) -> Option<&Name> {
        Some(match destination {
            Destination::Queue(id) => self.queues.get(id)?.name(),
            Destination::Exchange(id) => &self.exchanges.get(id)?.definition().name,
        })
    }

    /// Gives `route` what routing reads.
    #[inline]
    pub fn with_topology<T>(&self, route: impl FnOnce(&Topology<'_>) -> T) -> T {
        let reads_headers = &|id| self.queues[id].rules().reads_headers();
        route(&Topology { catalog: &self.catalog, exchanges: &self.exchanges, reads_headers })
    }

    /// Journals the change unless it is transient, and makes it. The caller has checked that it can be made.
    pub fn commit(&mut self, cx: &mut Context, change: Change) {
        self.audit(cx, self.before().is_lasting(&change), |before| before.describe(&change));
        if self.is_journalled(&change) {
            cx.storage.journal.write_change(&change);
        }
        let removed_bytes = match change {
            Change::QueueDeleted(id) if self.queues[id].is_stream() => self.queues[id].ready().bytes,
            Change::QueueDeleted(id) | Change::Purged(id, KeptByPurge { is_reported: false, .. }) => {
                self.queues[id].contents().idle().bytes
            }
            _ => 0,
        };
        if !cx.federated.is_empty() {
            federation::note(&mut cx.federated, &self.catalog, &self.exchanges, &change);
        }
        let bindings_before = self.exchanges.footprint().bindings;
        let removed = self.apply(change).expect("a change is checked before it is made");
        let changed_bindings = bindings_before.abs_diff(self.exchanges.footprint().bindings);
        cx.meter.add(MESSAGE_STEPS * (1 + changed_bindings));
        cx.storage.cache.release_all(&removed, removed_bytes);
        if changed_bindings > 0 {
            self.note_subscribers(cx);
        }
    }

    /// As `commit`, for a change that comes with each message, and concerns no definition.
    pub fn commit_unaudited(&mut self, cx: &mut Context, change: Change) {
        cx.storage.journal.write_change(&change);
        self.apply(change).expect("it names nothing that could be unknown");
    }

    pub fn commit_mqtt(
        &mut self,
        cx: &mut Context,
        (vhost, client_id): &MqttClient,
        change: MqttSessionChange,
    ) {
        self.commit(cx, Change::MqttSession(*vhost, client_id.clone(), change));
    }

    /// Dates the messages that come next. The journal gets the time only together with the first that it stores, so
    /// that this costs no sync of its own, and no crash leaves a message without it.
    pub fn sample_arrivals(&mut self, cx: &mut Context) {
        self.arrivals.sample(self.queues.last_sequence() + 1, cx.now);
        cx.storage.journal.date_next_message(cx.now);
    }

    fn before(&self) -> Before<'_> {
        Before { catalog: &self.catalog, exchanges: &self.exchanges, queues: &self.queues }
    }

    /// Adds the events to the audit trail, in the open batch, and sends them to `amq.rabbitmq.event`. Of things
    /// that are not lasting, the trail has only what operators do.
    pub fn audit<Events: IntoIterator<Item = AuditEvent>>(
        &mut self,
        cx: &mut Context,
        is_lasting: bool,
        describe: impl FnOnce(Before<'_>) -> Events,
    ) {
        let is_kept = (is_lasting || cx.audit.origin.via.is_operator()) && cx.settings.audit.is_enabled;
        if !is_kept && !cx.audit.has_subscribers {
            return;
        }
        for event in describe(self.before()) {
            if let Some(queue) = trail::queue(&self.catalog).filter(|_| is_kept) {
                trail::append(&mut self.queues, cx, queue, &event);
            }
            cx.audit.publish(|origin| (origin.clone(), event));
        }
    }

    /// As `audit`, for an event that the trail always has.
    pub fn audit_event(&mut self, cx: &mut Context, event: AuditEvent) {
        self.audit(cx, true, |_| [event]);
    }

    /// Sends `amq.rabbitmq.event` the end of bindings that go with a queue or an exchange. The trail has only the
    /// deletion of that.
    pub fn publish_unbound<'a>(&self, cx: &mut Context, bindings: impl Iterator<Item = &'a Binding>) {
        for binding in bindings.take(if cx.audit.has_subscribers { usize::MAX } else { 0 }) {
            cx.audit.publish(|origin| (origin.clone(), self.before().of_binding(binding, false)));
        }
    }

    pub fn event_exchange(&self, settings: &Settings) -> Option<ExchangeId> {
        self.catalog
            .vhost_named(settings.event_exchange.vhost.as_bytes())?
            .exchange(EVENT_EXCHANGE.as_bytes())
    }

    pub fn note_subscribers(&self, cx: &mut Context) {
        let exchange = self.event_exchange(&cx.settings);
        cx.audit.has_subscribers = exchange.is_some_and(|id| !self.exchanges[id].bindings().is_empty());
    }

    /// Journals which of the queue's features are on, if its rules have changed that, and sets them up.
    pub fn update_features(&mut self, cx: &mut Context, id: QueueId) {
        let now = EnabledSince { after_sequence: self.queues.last_sequence(), since: cx.now };
        let due = self.queues.get(id).map(|queue| features::features_due(queue, now));
        if let Some(due) = due.filter(|due| due != self.queues[id].contents().features()) {
            self.commit(cx, Change::FeaturesSet(id, due));
        }
        features::init_features(&mut self.queues[id], cx.storage.salt);
        if order::is_sorting_groups(&self.queues[id]) {
            cx.scheduler.schedule(id);
        }
    }

    /// Whether the change concerns only things that the journal has.
    fn is_journalled(&self, change: &Change) -> bool {
        match change {
            Change::ExchangeDeclared(definition) => definition.is_journalled(),
            Change::ExchangeDeleted(id) | Change::HistoryAdvanced(id, ..) => {
                self.exchanges[*id].definition().is_journalled()
            }
            Change::QueueDeclared(definition) => definition.is_journalled(),
            Change::QueueDeleted(id)
            | Change::Purged(id, _)
            | Change::Abandoned(id, _)
            | Change::FeaturesSet(id, _)
            | Change::PauseSet(id, _)
            | Change::ArgumentsSet(id, _)
            | Change::Migrated(id, ..)
            | Change::OverridesSet(id, _) => self.queues[*id].definition().is_journalled(),
            Change::Annotated(queue, id, _) => {
                id.is_stored() && self.queues[*queue].definition().is_journalled()
            }
            Change::Bound(binding) | Change::Unbound(binding) => self.has_journalled_ends(binding),
            _ => true,
        }
    }

    fn has_journalled_ends(&self, binding: &Binding) -> bool {
        self.exchanges[binding.source].definition().is_journalled()
            && match binding.destination {
                Destination::Queue(id) => self.queues[id].definition().is_journalled(),
                Destination::Exchange(id) => self.exchanges[id].definition().is_journalled(),
            }
    }

    /// Returns the ids that the change took out of a queue, or `None` if it names something unknown.
    #[must_use]
    pub fn apply(&mut self, change: Change) -> Option<Vec<IdSet>> {
        match change {
            Change::SequenceReserved(sequence) => self.queues.reserve_sequence(sequence),
            Change::ArrivalSampled(sequence, time) => self.arrivals.sample(sequence, time),
            Change::VhostSet(VhostDefinition { id, .. }) => {
                self.last_object = self.last_object.max(id.0);
                self.catalog.apply(change)?;
            }
            Change::VhostDeleted(id) => return self.delete_vhost(id),
            Change::ExchangeDeclared(definition) => {
                self.last_object = self.last_object.max(definition.id.0);
                self.catalog.vhost_mut(definition.vhost)?.add_exchange(&definition);
                self.exchanges.declare(definition);
            }
            Change::ExchangeDeleted(id) => {
                let exchange = self.exchanges.delete(id)?;
                self.histories.forget(id);
                let ExchangeDefinition { vhost, name, .. } = exchange.definition();
                self.catalog.vhost_mut(*vhost)?.remove_exchange(name);
            }
            Change::QueueDeclared(definition) => {
                self.last_object = self.last_object.max(definition.id.0);
                if let Role::Delays(exchange) = definition.role {
                    self.exchanges.get_mut(exchange)?.set_delay_queue(Some(definition.id));
                }
                self.catalog.vhost_mut(definition.vhost)?.add_queue(&definition);
                self.queues.declare(definition);
            }
            Change::QueueDeleted(id) => {
                let definition = self.queues.get(id)?.definition();
                if let Role::Delays(exchange) = definition.role {
                    self.exchanges.get_mut(exchange)?.set_delay_queue(None);
                }
                self.catalog.vhost_mut(definition.vhost)?.remove_queue(definition);
                self.exchanges.unbind_all(Destination::Queue(id));
                return self.queues.delete(id);
            }
            Change::Bound(binding) => {
                let destination = self.name_of(binding.destination)?.clone();
                self.exchanges.bind(binding, &destination)?;
            }
            Change::Unbound(binding) => {
                self.name_of(binding.destination)?;
                self.exchanges.unbind(&binding)?;
            }
            Change::Purged(id, _)
            | Change::Abandoned(id, _)
            | Change::FeaturesSet(id, _)
            | Change::PauseSet(id, _)
            | Change::OverridesSet(id, _)
            | Change::Annotated(id, ..)
            | Change::Migrated(id, ..)
            | Change::Stream(id, _) => return self.queues.get_mut(id)?.apply(change),
            Change::ArgumentsSet(id, arguments) => self.queues.set_arguments(id, arguments)?,
            Change::MqttSession(vhost, client_id, change) => {
                self.catalog.vhost(vhost)?;
                self.mqtt_sessions.apply((vhost, client_id), change)?;
            }
            Change::Retained(vhost, topic, message) => {
                self.catalog.vhost(vhost)?;
                self.retained.set((vhost, topic), message);
            }
            Change::LinkForwarded(link, ids) => self.forwarded_ids.add(link, ids),
            Change::LinkForgot(link, ids) => self.forwarded_ids.remove(link, &ids),
            Change::HistoryAdvanced(exchange, displaced, message) => {
                self.exchanges.get(exchange)?;
                self.histories.advance(exchange, displaced as usize, message);
            }
            Change::ImportStaged(steps) => self.import.stage(steps),
            Change::ImportAdvanced(count) => self.import.advance(count)?,
            _ => self.catalog.apply(change)?,
        }
        Some(Vec::new())
    }

    fn delete_vhost(&mut self, id: VhostId) -> Option<Vec<IdSet>> {
        self.catalog.vhost(id).filter(|vhost| vhost.queues().is_empty())?;
        let vhost = self.catalog.remove_vhost(id)?;
        self.mqtt_sessions.forget_vhost(id);
        self.retained.forget_vhost(id);
        for &exchange in vhost.exchanges().values() {
            self.exchanges.delete(exchange);
            self.histories.forget(exchange);
        }
        let mut removed = vhost.undelivered().and_then(|queue| self.queues.delete(queue)).unwrap_or_default();
        removed.extend(self.queues.forget_deleted_in(id));
        Some(removed)
    }
}

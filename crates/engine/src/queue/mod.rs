//! Queues. A queue is made of parts that own their state, and each step in a message's life is a module:
//! `arrival`, `checkout`, `settlement`, `removal`, `expiry` and `reporting`. None of them sees another queue.

pub(crate) mod added_headers;
pub(crate) mod arrival;
pub(crate) mod checkout;
pub(crate) mod consumers;
pub(crate) mod contents;
pub(crate) mod dead_letters;
pub(crate) mod deduplication;
pub(crate) mod deduplication_rule;
pub(crate) mod expiry;
pub(crate) mod expiry_state;
pub(crate) mod failures;
pub(crate) mod features;
pub(crate) mod finalizing;
pub(crate) mod groups;
pub(crate) mod identity;
pub(crate) mod image;
pub(crate) mod ledger;
pub(crate) mod length_limits;
pub(crate) mod level;
pub(crate) mod migration;
pub(crate) mod occurrences;
pub(crate) mod order;
pub(crate) mod outstanding;
pub(crate) mod paging;
pub(crate) mod read_state;
pub(crate) mod rebuild;
pub(crate) mod removal;
pub(crate) mod reporting;
pub(crate) mod retry;
pub(crate) mod rules;
pub(crate) mod schedule;
pub(crate) mod settlement;
pub(crate) mod sources;
pub(crate) mod stamp;
pub(crate) mod stream_paging;
pub(crate) mod table;
pub(crate) mod tally;
pub(crate) mod timed_out;
pub(crate) mod two_priorities;
pub(crate) mod utilisation;

use std::sync::Arc;

use leveret_model::{
    BatchNumber, ConnectionId, Envelope, MessageId, Name, QueueDefinition, QueueId, QueueType, Role, VhostId,
};

use self::consumers::Consumers;
use self::contents::Contents;
use self::dead_letters::DeadLetters;
use self::deduplication::Deduplicator;
use self::expiry_state::Expiry;
use self::groups::Groups;
use self::groups::image::GroupsImage;
use self::identity::Identities;
use self::ledger::Ledger;
use self::length_limits::LengthLimits;
use self::migration::Migration;
use self::outstanding::Outstanding;
use self::read_state::Paging;
use self::rules::Rules;
use self::tally::Tally;
use self::timed_out::TimedOutDeliveries;
use self::two_priorities::Round;
use crate::catalog::policy::PoliciesInForce;
use crate::journal::batches::PendingBatches;
use crate::journal::id_set::IdSet;
use crate::journal::record::{Change, MessageFlags, QueueEvent};
use crate::runtime::counts::{QueueCounts, RunningCounts};
use crate::runtime::scheduler::Scheduler;
use crate::stream::Stream;
use crate::stream::log::Log;

/// Whatever must outlive a restart goes through `record`, which journals an event and applies it. After any
/// change that may have made something due, the queue must be given to `Scheduler::schedule`.
#[derive(Debug)]
pub(crate) struct Queue {
    definition: QueueDefinition,
    /// Queues that are declared alike share them.
    rules: Arc<Rules>,
    policies: Option<Box<PoliciesInForce>>,
    contents: Contents,
    imaged_in_round: u32,
    consumers: Consumers,
    counts: RunningCounts,
    paging: Paging,
    expiry: Expiry,
    dead_letters: DeadLetters,
    timed_out: TimedOutDeliveries,
    groups: Option<Box<Groups>>,
    /// From the checkpoint, until the policies are known.
    groups_image: Option<Box<GroupsImage>>,
    ledger: Option<Box<Ledger>>,
    outstanding: Option<Box<Outstanding>>,
    /// Set if its type is `Stream`. Its `contents` then stay empty.
    stream: Option<Box<Stream>>,
    migration: Option<Box<Migration>>,
    /// The batch with the latest delivery mark.
    mark_batch: BatchNumber,
    round: Round,
}

impl Queue {
    fn new(definition: QueueDefinition) -> Self {
        Self {
            rules: Rules::new(&definition, definition.arguments.table()).into(),
            stream: (definition.kind == QueueType::Stream)
                .then(|| Stream::new(Log::new(definition.id)).into()),
            definition,
            policies: None,
            contents: Contents::default(),
            consumers: Consumers::default(),
            counts: RunningCounts::default(),
            paging: Paging::default(),
            expiry: Expiry::default(),
            dead_letters: DeadLetters::default(),
            timed_out: TimedOutDeliveries::default(),
            groups: None,
            groups_image: None,
            imaged_in_round: 0,
            ledger: None,
            outstanding: None,
            migration: None,
            mark_batch: BatchNumber::default(),
            round: Round::default(),
        }
    }

    #[inline]
    pub fn definition(&self) -> &QueueDefinition {
        &self.definition
    }

    #[inline]
    pub fn id(&self) -> QueueId {
        self.definition.id
    }

    pub fn name(&self) -> &Name {
        &self.definition.name
    }

    pub fn vhost(&self) -> VhostId {
        self.definition.vhost
    }

    #[inline]
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn policies(&self) -> Option<&PoliciesInForce> {
        self.policies.as_deref()
    }

    #[inline]
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    #[inline]
    pub fn consumers(&self) -> &Consumers {
        &self.consumers
    }

    #[inline]
    pub fn consumers_mut(&mut self) -> &mut Consumers {
        &mut self.consumers
    }

    pub fn counts(&self) -> QueueCounts {
        self.counts.all()
    }

    /// The messages that have expired or overflowed.
    pub fn deaths(&self) -> u64 {
        self.counts.deaths()
    }

    pub fn counts_mut(&mut self) -> &mut RunningCounts {
        &mut self.counts
    }

    #[inline]
    pub fn is_stream(&self) -> bool {
        self.definition.kind == QueueType::Stream
    }

    pub fn stream(&self) -> Option<&Stream> {
        self.stream.as_deref()
    }

    pub fn stream_mut(&mut self) -> Option<&mut Stream> {
        self.stream.as_deref_mut()
    }

    /// For a stream, all that it keeps.
    pub fn ready(&self) -> Tally {
        let extent = self.stream().map(|stream| stream.log.index().extent());
        extent.map_or_else(|| self.contents.ready(), |it| Tally::all_stored(it.messages, it.bytes))
    }

    /// The messages that its deletion would take.
    pub fn message_count(&self) -> u64 {
        if self.is_stream() { self.ready().count } else { self.contents.count() }
    }

    pub fn migration(&self) -> Option<&Migration> {
        self.migration.as_deref()
    }

    /// Where its arrivals go instead, while older messages are migrated into it.
    #[inline]
    pub fn holding_queue(&self) -> Option<QueueId> {
        self.migration.as_ref()?.holding_queue
    }

    pub fn set_holding_queue(&mut self, id: Option<QueueId>) {
        self.migration.get_or_insert_default().holding_queue = id;
    }

    pub fn groups(&self) -> Option<&Groups> {
        self.groups.as_deref()
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_deref()
    }

    pub fn outstanding(&self) -> Option<&Outstanding> {
        self.outstanding.as_deref()
    }

    pub fn outstanding_mut(&mut self) -> &mut Outstanding {
        self.outstanding.get_or_insert_default()
    }

    pub fn dead_letters_mut(&mut self) -> &mut DeadLetters {
        &mut self.dead_letters
    }

    pub fn owner(&self) -> Option<ConnectionId> {
        self.definition.owner
    }

    #[inline]
    pub fn length_limits(&self) -> LengthLimits<'_> {
        LengthLimits::new(&self.rules, &self.contents)
    }

    #[inline]
    pub fn identities(&self) -> Identities<'_> {
        Identities::new(&self.definition, &self.rules)
    }

    #[inline]
    pub fn deduplicator(&self) -> Deduplicator<'_> {
        Deduplicator::new(&self.definition, &self.rules, &self.contents)
    }

    /// Whether it can end without anyone deleting it.
    pub fn is_temporary(&self) -> bool {
        !self.definition.survives_restart() || self.definition.auto_delete || self.rules.expires_ms.is_some()
    }

    /// Whether this queue needs the message to be in the journal.
    #[inline]
    pub fn stores(&self, journal: &PendingBatches, envelope: &Envelope<'_>) -> bool {
        let stores_all = || {
            self.definition.kind != QueueType::Classic
                || self.rules.deduplication.is_some()
                || matches!(self.definition.role, Role::Delays(_) | Role::Staging(_))
        };
        journal.takes_transient()
            || (self.definition.survives_restart() && (envelope.persistent || stores_all()))
    }

    /// Whether a receipt, the ledger or a deduplication key may have to say how a message left.
    #[inline]
    pub fn reports_outcomes(&self) -> bool {
        self.ledger.is_some()
            || self.contents.flags().has(MessageFlags::OWES_RECEIPT | MessageFlags::IS_RETRY)
    }

    /// Inlined, so that each caller has only the code for its own event.
    #[inline(always)]
    pub fn record(&mut self, journal: &mut PendingBatches, id: MessageId, event: QueueEvent) {
        let is_journalled = id.is_stored() && self.definition.is_journalled();
        if is_journalled {
            journal.write_event(self.definition.id, id, event);
        }
        assert!(self.contents.apply(id, event), "{event:?} cannot happen to {id:?}");
        if matches!(event, QueueEvent::Left { .. } | QueueEvent::LeftWithAction { .. }) {
            self.expiry.forget(id);
        }
        if let Some(groups) = &mut self.groups {
            groups.follow(&self.contents, is_journalled.then_some(journal), id, event);
        }
    }

    /// Returns the messages that need nothing more, or `None` for a change that is not about one queue.
    pub fn apply(&mut self, change: Change) -> Option<Vec<IdSet>> {
        match change {
            Change::Purged(_, survivors) => {
                let removed = self.contents.purge(survivors);
                self.groups.iter_mut().for_each(|groups| groups.purged(&self.contents));
                return Some(removed);
            }
            Change::Abandoned(_, are_kept) => self.contents.abandon(are_kept),
            Change::FeaturesSet(_, features) => self.contents.features = features,
            Change::PauseSet(_, is_paused) => self.definition.is_paused = is_paused,
            Change::OverridesSet(_, overrides) => self.definition.overrides = overrides,
            Change::Annotated(_, id, headers) => self.contents.annotate(id, headers),
            Change::Migrated(_, progress, possible_duplicates) => {
                self.migration.get_or_insert_default().advance(progress, possible_duplicates);
            }
            Change::Stream(_, change) => self.stream_mut()?.log.apply(change),
            _ => return None,
        }
        Some(Vec::new())
    }

    /// For replay and repair, which journal nothing.
    pub fn contents_mut(&mut self) -> &mut Contents {
        &mut self.contents
    }

    pub fn restore(
        &mut self,
        contents: Contents,
        groups: Option<Box<GroupsImage>>,
        log: Option<Box<Log>>,
        migration: Option<Box<Migration>>,
    ) {
        (self.contents, self.groups_image, self.migration) = (contents, groups, migration);
        self.stream = log.map(|log| Stream::new(*log).into());
    }

    /// The system's clock has been set, which changes no wait that is measured within this run.
    pub fn shift_time(&mut self, scheduler: &mut Scheduler, ms: i64) {
        self.expiry.shift(ms);
        self.consumers.shift(ms);
        // Its timer goes by the clock, so a dead letter that waits for room is tried again at once.
        if self.dead_letters.cancel_retry_delay() {
            scheduler.schedule(self.definition.id);
        }
    }
}

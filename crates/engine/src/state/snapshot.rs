//! Taking a copy of the state for a checkpoint, without holding up the engine.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use leveret_model::{BatchNumber, Binding, Destination, QueueId, Set};
use minicbor::{Decode, Encode};
use roaring::{MultiOps, RoaringTreemap};

use super::State;
use super::connections::event_log::SentEvent;
use super::connections::image::ConnectionImage;
use super::staged_import::StagedImport;
use crate::journal::record::Change;
use crate::journal::row::Row;
use crate::queue::contents::Contents;
use crate::queue::image::QueueImage;

/// A snapshot whose queues are still being copied. It shows the moment of `DiskPort::begin_snapshot`.
///
/// Call `DiskPort::continue_snapshot` until that returns true, and then [`Self::finish`] outside the engine's lock.
/// Only one can be under way.
pub struct PendingSnapshot {
    snapshot: Snapshot,
    import: StagedImport,
    /// They rebuild the MQTT sessions and the retained messages.
    mqtt_changes: Box<dyn Iterator<Item = Change> + Send>,
    /// Those of each durable exchange, shared with it until it changes them.
    bindings: Vec<Arc<BTreeSet<Binding>>>,
}

impl PendingSnapshot {
    pub(crate) fn begin(
        state: &mut State,
        connections: Vec<ConnectionImage>,
        batch: BatchNumber,
        rows: Vec<Bytes>,
    ) -> Self {
        let last_sequence = state.queues.last_sequence();
        let mut changes = vec![Change::SequenceReserved(last_sequence)];
        changes.extend(state.arrivals.as_changes());
        changes.extend(state.catalog.as_changes());
        changes.extend(state.forwarded_ids.as_changes());
        let mut bindings = Vec::new();
        for exchange in state.exchanges.iter().filter(|exchange| exchange.definition().is_journalled()) {
            changes.push(Change::ExchangeDeclared(exchange.definition().clone()));
            changes.extend(state.histories.as_changes(exchange.definition().id));
            bindings.push(exchange.shared_bindings());
        }
        state.queues.begin_images();
        let connections = Some(connections).filter(|all| !all.is_empty());
        let checkpoint = Checkpoint {
            last_object: state.last_object,
            changes,
            queues: Vec::new(),
            bindings: Vec::new(),
            connections,
        };
        let snapshot = Snapshot { batch, last_sequence, checkpoint, transient_queues: Vec::new(), rows };
        let mqtt_changes = Box::new(state.mqtt_sessions.as_changes().chain(state.retained.as_changes()));
        Self { snapshot, mqtt_changes, import: state.import.clone(), bindings }
    }

    /// Copies one slice of the queues. Returns whether it has all of them.
    pub(crate) fn advance(&mut self, state: &mut State) -> bool {
        state.queues.continue_images().map(|images| self.snapshot.checkpoint.queues = images).is_some()
    }

    /// Leaves out what no restart may find.
    pub fn finish(mut self) -> Snapshot {
        let Checkpoint { changes, queues, bindings, .. } = &mut self.snapshot.checkpoint;
        let transient = queues.extract_if(.., |queue| !queue.definition.is_journalled());
        self.snapshot.transient_queues = transient.map(|queue| queue.contents).collect();
        queues.sort_unstable_by_key(|queue| queue.definition.id);
        let exchanges = changes.iter().filter_map(|change| match change {
            Change::ExchangeDeclared(exchange) => Some(exchange.id),
            _ => None,
        });
        let exchanges: Set<_> = exchanges.collect();
        let survives = |binding: &&Binding| match binding.destination {
            Destination::Queue(id) => queues.binary_search_by_key(&id, |queue| queue.definition.id).is_ok(),
            Destination::Exchange(id) => exchanges.contains(&id),
        };
        bindings.extend(self.bindings.iter().flat_map(|of_one| of_one.iter()).filter(survives).cloned());
        changes.extend(self.mqtt_changes);
        changes.extend(self.import.as_changes());
        self.snapshot
    }
}

#[derive(Debug, Encode, Decode)]
pub(super) struct Checkpoint {
    #[n(0)]
    pub last_object: u64,
    /// What rebuilds everything but the queues and the bindings.
    #[n(1)]
    pub changes: Vec<Change>,
    #[n(2)]
    pub queues: Vec<QueueImage>,
    #[n(3)]
    pub bindings: Vec<Binding>,
    /// Only in a cluster.
    #[n(4)]
    pub connections: Option<Vec<ConnectionImage>>,
}

struct Length(usize);

impl minicbor::encode::Write for Length {
    type Error = Infallible;

    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.0 += bytes.len();
        Ok(())
    }
}

/// A copy of the state. The slow work on it is for another thread.
#[derive(Debug)]
pub struct Snapshot {
    /// It may be written, and may decide what is dead, once this batch is durable.
    pub batch: BatchNumber,
    /// The newest message that it knows of.
    pub last_sequence: u64,
    checkpoint: Checkpoint,
    /// The queues that no restart finds. Until then their messages must stay readable.
    transient_queues: Vec<Contents>,
    rows: Vec<Bytes>,
}

impl Snapshot {
    /// In one call, which takes time in proportion to the queues.
    pub(crate) fn new(
        state: &mut State,
        connections: Vec<ConnectionImage>,
        batch: BatchNumber,
        rows: Vec<Bytes>,
    ) -> Self {
        let mut pending = PendingSnapshot::begin(state, connections, batch, rows);
        while !pending.advance(state) {}
        pending.finish()
    }

    /// The index must have these before the checkpoint is written. `DiskPort::indexed` says that it has.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().flat_map(|chunk| Row::all_in(chunk))
    }

    pub fn encode(&self) -> Vec<u8> {
        // It can have tens of megabytes, and growing would leave the allocator with as many again.
        let mut length = Length(0);
        minicbor::encode(&self.checkpoint, &mut length).expect("counting cannot fail");
        let mut bytes = Vec::with_capacity(length.0);
        minicbor::encode(&self.checkpoint, &mut bytes).expect("a vector takes any number of bytes");
        bytes
    }

    /// The sequence numbers of the messages in the journal that some queue still holds, or some gateway lacks.
    pub fn live_in_journal(&self) -> RoaringTreemap {
        self.live(true)
    }

    /// The part of `live_in_journal` that each stream holds, and whether it has lost its first messages.
    pub fn live_in_streams(&self) -> Vec<(QueueId, RoaringTreemap, bool)> {
        let logs = self.checkpoint.queues.iter().filter_map(|queue| queue.stream.as_ref());
        logs.map(|log| (log.id(), log.index().sequences(), log.index().first_offset() > 0)).collect()
    }

    pub fn live_in_spill(&self) -> RoaringTreemap {
        self.live(false)
    }

    fn live(&self, stored: bool) -> RoaringTreemap {
        let contents =
            self.checkpoint.queues.iter().map(|queue| &queue.contents).chain(&self.transient_queues);
        let sets = contents.flat_map(Contents::id_sets).filter(|ids| !ids.is_empty());
        // In groups, because sparse sets take far more room apart than together.
        let logs = self.checkpoint.queues.iter().filter_map(|queue| queue.stream.as_ref().filter(|_| stored));
        let mut sets =
            sets.map(|ids| ids.sequences(stored)).chain(logs.map(|log| log.index().sequences())).peekable();
        let events = self.checkpoint.connections.iter().flatten().flat_map(|it| it.events.events());
        let unreceived = events.filter_map(SentEvent::body);
        let mut live: RoaringTreemap =
            unreceived.filter(|id| id.is_stored() == stored).map(|id| id.sequence()).collect();
        while sets.peek().is_some() {
            live |= sets.by_ref().take(64).union();
        }
        live
    }
}

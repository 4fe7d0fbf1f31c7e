//! The way back from a checkpoint to the present.
//!
//! A checkpoint is a `Checkpoint` in CBOR. It holds the durable state at the end of one batch, without
//! bodies.

use leveret_model::{BatchNumber, MessageId, QueueType, User};
use minicbor::Decoder;

use super::connections::ConnectionImages;
use super::snapshot::{Checkpoint, Snapshot};
use super::{State, contradictions};
use crate::journal::record::{Change, MAX_COUNTER, QueueEvent, Record, TOO_LARGE};
use crate::queue::Queue;
use crate::queue::image::QueueImage;
use crate::storage::index::memtable::Memtable;

/// The state while it is being rebuilt: from the newest checkpoint, if any, then from each later entry.
/// A follower in a cluster stays in it.
#[derive(Debug, Default)]
pub struct DurableState {
    pub(super) state: State,
    pub(super) memtable: Memtable,
    connections: ConnectionImages,
    /// What the checkpoint had after its state.
    pub raft_metadata: Vec<u8>,
}

impl DurableState {
    pub(crate) fn into_parts(self) -> (State, Memtable, ConnectionImages) {
        (self.state, self.memtable, self.connections)
    }

    pub fn restore(&mut self, checkpoint: &[u8]) -> Result<(), String> {
        let mut decoder = Decoder::new(checkpoint);
        let Checkpoint { last_object, changes, queues, bindings, connections } =
            decoder.decode().map_err(|error| format!("the checkpoint is malformed: {error}"))?;
        self.raft_metadata = checkpoint[decoder.position()..].to_vec();
        self.state = State { last_object, ..State::default() };
        self.connections = connections.into_iter().flatten().collect();
        changes.into_iter().try_for_each(|change| self.apply(change))?;
        for QueueImage { definition, mut contents, deleted, groups, stream, migration } in queues {
            let id = definition.id;
            contents.check()?;
            if stream.as_ref().map(|log| log.id()) != (definition.kind == QueueType::Stream).then_some(id)
                || stream
                    .as_ref()
                    .is_some_and(|it| it.index().last_sequence() > self.state.queues.last_sequence())
            {
                return Err(format!("the offsets of {id:?} contradict the rest of the checkpoint"));
            }
            if !deleted {
                self.apply(Change::QueueDeclared(definition))?;
            } else if contradictions::has_room_for(&self.state, &definition) {
                self.state.queues.restore_deleted(definition);
            } else {
                return Err(format!("the deleted {id:?} contradicts the rest of the checkpoint"));
            }
            contents.restore();
            self.state.queues[id].restore(contents, groups, stream, migration);
        }
        bindings.into_iter().try_for_each(|binding| self.apply(Change::Bound(binding)))?;
        self.check_counters()
    }

    pub fn replay(&mut self, mut records: &[u8]) -> Result<(), String> {
        while !records.is_empty() {
            match Record::read(&mut records)? {
                Record::Change(change) => self.apply(change)?,
                Record::Connection(change) => self.connections.replay(change)?,
                Record::OfCluster => {}
                Record::Row(row) => _ = self.memtable.add(row),
                Record::Append(stream, append) => {
                    let found = self.state.queues.get_mut(stream).and_then(Queue::stream_mut);
                    let index = found.map(|stream| stream.log.index_mut());
                    if !index.is_some_and(|it| it.end_offset() == append.first_offset && it.append(append)) {
                        return Err(format!("{append:?} to {stream:?} contradicts the records before it"));
                    }
                    self.state.queues.reserve_sequence(append.id.sequence());
                }
                Record::Message { queue, id, event } => {
                    let found = self.state.queues.live_or_deleted(queue).filter(|queue| !queue.is_stream());
                    let contents = found.map(|queue| queue.contents_mut());
                    if !contents.is_some_and(|it| it.can_count(id, event) && it.apply(id, event)) {
                        return Err(format!(
                            "{event:?} of {id:?} in {queue:?} contradicts the records before it"
                        ));
                    }
                    if !matches!(event, QueueEvent::Marked { .. }) {
                        self.state.queues.reserve_sequence(id.sequence());
                    }
                }
            }
        }
        self.check_counters()
    }

    /// Has each queued message come as `redelivered`. Only a checkpoint makes that durable.
    pub fn mark_all_delivered(&mut self) {
        // They were another cluster's, and none will be resumed here.
        self.connections = ConnectionImages::default();
        let newest = MessageId::new(self.state.queues.last_sequence(), true);
        self.state.queues.all_mut().for_each(|queue| queue.contents_mut().mark_restored(newest));
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.memtable.is_worth_indexing()
    }

    /// As `DiskPort::snapshot`. All that it holds is durable already.
    pub fn snapshot(&mut self) -> Snapshot {
        self.state.queues.forget_finalized();
        Snapshot::new(&mut self.state, self.connections.to_vec(), BatchNumber(0), self.memtable.freeze())
    }

    /// As `DiskPort::indexed`.
    pub fn indexed(&mut self) -> impl Sized + use<> {
        self.memtable.release()
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.state.catalog.users().values()
    }

    pub fn cluster_name(&self) -> &str {
        self.state.catalog.cluster().name.as_deref().unwrap_or_default()
    }

    pub fn cluster_id(&self) -> &str {
        &self.state.catalog.cluster().id
    }

    fn apply(&mut self, change: Change) -> Result<(), String> {
        if contradictions::is_transient(&change) || contradictions::contradicts(&self.state, &change) {
            return Err("a declaration contradicts the records before it".into());
        }
        let purged = if let Change::Purged(id, _) = change { Some(id) } else { None };
        self.state.apply(change).ok_or("a record names something that does not exist")?;
        purged.map_or(Ok(()), |id| self.state.queues[id].contents().check())
    }

    fn check_counters(&self) -> Result<(), String> {
        let highest = self.state.queues.last_sequence().max(self.state.last_object);
        if highest < MAX_COUNTER { Ok(()) } else { Err(TOO_LARGE.into()) }
    }
}

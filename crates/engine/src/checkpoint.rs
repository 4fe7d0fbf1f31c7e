//! Checkpoints, and the way back from one to the present.
//!
//! A checkpoint is a `Checkpoint` in CBOR. It holds the durable state at the end of one batch, without
//! bodies.

use std::convert::Infallible;

use bytes::Bytes;
use minicbor::{Decode, Decoder, Encode};
use roaring::{MultiOps, RoaringTreemap};

use crate::accounts::User;
use crate::contradictions::{MAX_COUNTER, TOO_LARGE};
use crate::definitions::{Binding, QueueDefinition};
use crate::ids::{BatchNumber, MessageId};
use crate::queue::contents::Contents;
use crate::queue::{Queue, groups};
use crate::record::{Change, Event, Record};
use crate::rows::{Row, Rows};
use crate::state::State;

#[derive(Debug, Encode, Decode)]
struct Checkpoint {
    #[n(0)]
    last_object: u64,
    /// What rebuilds everything but the queues and the bindings.
    #[n(1)]
    changes: Vec<Change>,
    #[n(2)]
    queues: Vec<QueueImage>,
    #[n(3)]
    bindings: Vec<Binding>,
}

#[derive(Debug, Encode, Decode)]
struct QueueImage {
    #[n(0)]
    definition: QueueDefinition,
    #[n(1)]
    contents: Contents,
    #[n(2)]
    deleted: bool,
    #[n(3)]
    groups: Option<Box<groups::Image>>,
}

struct Length(usize);

impl minicbor::encode::Write for Length {
    type Error = Infallible;

    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.0 += bytes.len();
        Ok(())
    }
}

/// A copy of the state that is quick to take. The slow work on it is for another thread.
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
    pub(crate) fn new(state: &State, batch: BatchNumber, rows: Vec<Bytes>) -> Self {
        let mut changes = state.foundation();
        let mut bindings = Vec::new();
        for exchange in state.exchanges.values().filter(|exchange| exchange.definition.durable) {
            changes.push(Change::ExchangeDeclared(exchange.definition.clone()));
            bindings.extend(
                exchange.bindings().iter().filter(|binding| state.survives_restart(binding)).cloned(),
            );
        }
        let (mut queues, mut transient_queues) = (Vec::with_capacity(state.queues.len()), Vec::new());
        let newest = MessageId::new(state.last_sequence, true);
        for (holders, deleted) in [(&state.queues, false), (&state.remains, true)] {
            for Queue { definition, contents, groups, .. } in holders.values().map(Box::as_ref) {
                if definition.survives_restart() {
                    queues.push(QueueImage {
                        definition: definition.clone(),
                        contents: contents.clone(),
                        deleted,
                        groups: groups.as_ref().map(|groups| groups.image(contents, newest).into()),
                    });
                } else {
                    transient_queues.push(contents.clone());
                }
            }
        }
        let checkpoint = Checkpoint { last_object: state.last_object, changes, queues, bindings };
        Self { batch, last_sequence: state.last_sequence, checkpoint, transient_queues, rows }
    }

    /// The index must have these before the checkpoint is written. `Broker::indexed` says that it has.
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

    /// The sequence numbers of the messages in the journal that some queue still holds.
    pub fn live_in_journal(&self) -> RoaringTreemap {
        self.live(true)
    }

    pub fn live_in_spill(&self) -> RoaringTreemap {
        self.live(false)
    }

    fn live(&self, stored: bool) -> RoaringTreemap {
        let contents =
            self.checkpoint.queues.iter().map(|queue| &queue.contents).chain(&self.transient_queues);
        let sets = contents.flat_map(Contents::id_sets).filter(|ids| !ids.is_empty());
        // In groups, because sparse sets take far more room apart than together.
        let mut sets = sets.map(|ids| ids.sequences(stored)).peekable();
        let mut live = RoaringTreemap::new();
        while sets.peek().is_some() {
            live |= sets.by_ref().take(64).union();
        }
        live
    }
}

/// The state while it is being rebuilt: from the newest checkpoint, if any, then from each later entry.
/// A follower in a cluster stays in it.
#[derive(Debug, Default)]
pub struct Recovery {
    pub(crate) state: State,
    pub(crate) rows: Rows,
    /// What the checkpoint had after its state.
    pub postscript: Vec<u8>,
}

impl Recovery {
    pub fn restore(&mut self, checkpoint: &[u8]) -> Result<(), String> {
        let mut decoder = Decoder::new(checkpoint);
        let Checkpoint { last_object, changes, queues, bindings } =
            decoder.decode().map_err(|error| format!("the checkpoint is malformed: {error}"))?;
        self.postscript = checkpoint[decoder.position()..].to_vec();
        self.state = State { last_object, ..State::default() };
        changes.into_iter().try_for_each(|change| self.apply(change))?;
        for QueueImage { definition, mut contents, deleted, groups } in queues {
            let id = definition.id;
            contents.check()?;
            if !deleted {
                self.apply(Change::QueueDeclared(definition))?;
            } else if self.state.has_room_for(&definition) {
                self.state.remains.insert(id, Box::new(Queue::new(definition)));
            } else {
                return Err(format!("the deleted {id:?} contradicts the rest of the checkpoint"));
            }
            contents.restore();
            let queue = self.state.holder(id).expect("it has just been added");
            (queue.contents, queue.groups_image) = (contents, groups);
        }
        bindings.into_iter().try_for_each(|binding| self.apply(Change::Bound(binding)))?;
        self.check_counters()
    }

    pub fn replay(&mut self, mut records: &[u8]) -> Result<(), String> {
        while !records.is_empty() {
            match Record::read(&mut records)? {
                Record::Change(change) => self.apply(change)?,
                Record::OfCluster => {}
                Record::Row(row) => _ = self.rows.add(row),
                Record::Message { queue, id, event } => {
                    let contents = self.state.holder(queue).map(|queue| &mut queue.contents);
                    if !contents.is_some_and(|it| it.can_count(id, event) && it.apply(id, event)) {
                        return Err(format!(
                            "{event:?} of {id:?} in {queue:?} contradicts the records before it"
                        ));
                    }
                    if !matches!(event, Event::Marked { .. }) {
                        self.state.last_sequence = self.state.last_sequence.max(id.sequence());
                    }
                }
            }
        }
        self.check_counters()
    }

    /// Has each queued message come as `redelivered`. Only a checkpoint makes that durable.
    pub fn mark_all_delivered(&mut self) {
        let newest = MessageId::new(self.state.last_sequence, true);
        self.state.queues.values_mut().for_each(|queue| queue.contents.restored_through = Some(newest));
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.rows.is_worth_indexing()
    }

    /// As `Broker::snapshot`. All that it holds is durable already.
    pub fn snapshot(&mut self) -> Snapshot {
        self.state.forget_empty_remains();
        Snapshot::new(&self.state, BatchNumber(0), self.rows.freeze())
    }

    /// As `Broker::indexed`.
    pub fn indexed(&mut self) -> impl Sized + use<> {
        self.rows.release()
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.state.users.values()
    }

    pub fn cluster_name(&self) -> &str {
        self.state.cluster.name.as_deref().unwrap_or_default()
    }

    pub fn cluster_id(&self) -> &str {
        &self.state.cluster.id
    }

    fn apply(&mut self, change: Change) -> Result<(), String> {
        if change.is_transient() || self.state.is_contradicted_by(&change) {
            return Err("a declaration contradicts the records before it".into());
        }
        let purged = if let Change::Purged(id, _) = change { Some(id) } else { None };
        self.state.apply(change).ok_or("a record names something that does not exist")?;
        purged.map_or(Ok(()), |id| self.state.queues[&id].contents.check())
    }

    fn check_counters(&self) -> Result<(), String> {
        let highest = self.state.last_sequence.max(self.state.last_object);
        if highest < MAX_COUNTER { Ok(()) } else { Err(TOO_LARGE.into()) }
    }
}

//! Recovery for a repair: it goes on past lost entries and bodies, and ends in a state that any start takes.

pub(crate) mod accounts;
pub(crate) mod lost_and_found;
pub(crate) mod replay;

use std::collections::BTreeMap;

use bytes::Bytes;
use leveret_model::{BatchNumber, Message, MessageId, Name, QueueId, QueueType, Role, Set, Time};
use roaring::{MultiOps, RoaringTreemap};

use self::accounts::Account;
use super::checkpoint::DurableState;
use super::snapshot::Snapshot;
use super::staged_import::StagedImport;
use crate::audit::trail;
use crate::journal::record::{Change, MessageFlags, QueueEvent};
use crate::queue::Queue;

/// More than lost entries can have used, even if they span a hundred starts.
const SEQUENCES_SKIPPED: u64 = 1 << 43;
const OBJECTS_SKIPPED: u64 = 1 << 32;
const OFFSETS_SKIPPED: u64 = 1 << 36;

/// As `DurableState`, for a journal with holes.
#[derive(Debug, Default)]
pub struct Salvage {
    recovered: DurableState,
    /// The checkpoint knows what became of each message up to this one.
    checkpoint_sequence: u64,
    /// The later messages that some record has put in a queue.
    placed: RoaringTreemap,
    skipped_records: u64,
    has_skipped_objects: bool,
    /// The queues that were made for messages whose own queue is unknown.
    placeholders: Set<QueueId>,
}

/// What a repair would leave.
#[derive(Debug)]
pub struct Salvaged {
    pub snapshot: Snapshot,
    /// The records that were passed over, because they build on something that is not there.
    pub skipped_records: u64,
    /// The sequences of the messages that some queue held, and that have no body.
    pub lost_bodies: RoaringTreemap,
    /// In the order of their virtual hosts and names.
    pub queues: Vec<SalvagedQueue>,
    pub vhosts: usize,
    pub users: usize,
    /// The users who can log in only from the broker's machine, until the operator accepts them.
    pub unaccepted: Vec<Account>,
}

#[derive(Clone, Debug, Default)]
pub struct SalvagedQueue {
    pub vhost: Name,
    pub name: Name,
    /// Whether the name is that of a delayed exchange.
    pub holds_delays: bool,
    /// Whether the salvage has made it, in `LOST_AND_FOUND`.
    pub is_placeholder: bool,
    /// Whether it has deduplication keys or a ledger.
    pub has_rows: bool,
    pub kept: u64,
    pub lost: u64,
    /// The arrivals of the readable messages, of any queue, that came just before and after the lost ones.
    pub lost_between: [Option<Time>; 2],
}

/// What must be read of a body to count it.
#[derive(Clone, Copy)]
struct Measure {
    sequence: u64,
    arrival: Time,
    size: u32,
    flags: MessageFlags,
    is_audit_entry: bool,
}

/// In the order of their sequences.
struct Measures(Vec<Measure>);

impl Measures {
    fn of(&self, sequence: u64) -> Option<Measure> {
        self.0.binary_search_by_key(&sequence, |it| it.sequence).ok().map(|position| self.0[position])
    }
}

fn held_by(queue: &Queue) -> RoaringTreemap {
    let chunks = queue.stream().map(|stream| stream.log.index().sequences());
    chunks.unwrap_or_else(|| queue.contents().id_sets().map(|ids| ids.sequences(true)).union())
}

/// The bodies just before and after all the lost ones.
fn neighbours(lost: &RoaringTreemap, intact: &RoaringTreemap) -> [Option<u64>; 2] {
    let before = lost.min().and_then(|first| intact.select(intact.rank(first).checked_sub(1)?));
    [before, lost.max().and_then(|last| intact.select(intact.rank(last)))]
}

impl Salvage {
    pub fn restore(&mut self, checkpoint: &[u8]) -> Result<(), String> {
        self.recovered.restore(checkpoint)?;
        self.checkpoint_sequence = self.recovered.state.queues.last_sequence();
        Ok(())
    }

    /// `intact` has the sequences of the undamaged bodies, and `read` must visit those that it is asked for.
    /// Nothing is read unless something is lost.
    pub fn finish<E>(
        mut self,
        intact: &RoaringTreemap,
        lacks_records: bool,
        read: impl FnOnce(&RoaringTreemap, &mut dyn FnMut(u64, &[u8])) -> Result<(), E>,
    ) -> Result<Salvaged, E> {
        let has_holes = lacks_records || self.skipped_records > 0;
        let (mut wanted, mut lost_bodies) = (RoaringTreemap::new(), RoaringTreemap::new());
        let mut suspects = BTreeMap::new();
        for queue in self.recovered.state.queues.all() {
            let held = held_by(queue);
            let lost = &held - intact;
            if has_holes || !lost.is_empty() {
                let around = neighbours(&lost, intact);
                wanted.extend(around.into_iter().flatten());
                wanted |= &held;
                lost_bodies |= lost;
                self.placed |= held;
                suspects.insert(queue.definition().id, around);
            }
        }
        let mut unplaced = if has_holes { intact - &self.placed } else { RoaringTreemap::new() };
        unplaced.remove_range(..=self.checkpoint_sequence);
        let measures = measure(&(wanted | &unplaced), read)?;

        let state = &mut self.recovered.state;
        state.queues.reserve_sequence(intact.max().unwrap_or(0));
        if has_holes {
            state.queues.reserve_sequence(state.queues.last_sequence() + SEQUENCES_SKIPPED);
            // Some steps of an import may be lost, and the rest must not be taken without them.
            state.import = StagedImport::default();
            accounts::require_acceptance(state);
            self.skip_objects();
            for id in self.placeholders.clone() {
                let held: Vec<_> = held_by(&self.recovered.state.queues[id])
                    .iter()
                    .filter_map(|it| measures.of(it))
                    .collect();
                if held.iter().any(|it| it.is_audit_entry) {
                    self.recovered.state.apply(Change::QueueDeleted(id)).expect("it has been declared");
                    suspects.remove(&id);
                    self.keep_in_audit_trail(&held);
                }
            }
            self.keep_unplaced(unplaced.iter().filter_map(|sequence| measures.of(sequence)));
            self.complete_vhosts();
        }
        let mut losses = BTreeMap::new();
        for (id, around) in suspects {
            let queue = &mut self.recovered.state.queues[id];
            let mut lost = queue.contents_mut().rebuild(|id| Some(measures.of(id.sequence())?.size));
            if let Some(index) = queue.stream_mut().map(|stream| stream.log.index_mut()) {
                lost = index.rebuild(|id| measures.of(id.sequence()).map(|it| (it.size.into(), it.arrival)));
                // The lost entries may have confirmed later offsets.
                index.skip_offsets(if has_holes { OFFSETS_SKIPPED } else { 0 });
            }
            losses.insert(id, (lost, around.map(|sequence| Some(measures.of(sequence?)?.arrival))));
        }

        // The record of a delivery may be among what is lost.
        self.recovered.mark_all_delivered();

        let snapshot = Snapshot::new(
            &mut self.recovered.state,
            Vec::new(),
            BatchNumber(0),
            self.recovered.memtable.chunks(),
        );
        let state = &self.recovered.state;
        let is_listed = |queue: &&Queue| {
            let has_losses = losses.get(&queue.definition().id).is_some_and(|(lost, _)| *lost > 0);
            has_losses
                || match queue.definition().role {
                    Role::Undelivered | Role::Holding(_) => queue.contents().count() > 0,
                    Role::AuditTrail | Role::Staging(_) => false,
                    _ => true,
                }
        };
        let mut queues: Vec<_> =
            state.queues.all().filter(is_listed).map(|queue| self.describe(queue, &losses)).collect();
        queues.sort_by(|one, other| (&one.vhost, &one.name).cmp(&(&other.vhost, &other.name)));
        Ok(Salvaged {
            snapshot,
            skipped_records: self.skipped_records,
            lost_bodies,
            queues,
            vhosts: state.catalog.vhost_count(),
            users: state.catalog.users().len(),
            unaccepted: accounts::unaccepted(state),
        })
    }

    fn keep_unplaced(&mut self, unplaced: impl Iterator<Item = Measure>) {
        let (entries, unplaced): (Vec<_>, Vec<_>) = unplaced.partition(|it| it.is_audit_entry);
        self.keep_in_audit_trail(&entries);
        if !unplaced.is_empty() {
            let contents = self.placeholder(None, QueueType::Classic).contents_mut();
            for Measure { sequence, size, flags, .. } in unplaced {
                let arrival = QueueEvent::Arrived { level: 0, size, flags };
                assert!(contents.apply(MessageId::new(sequence, true), arrival), "the queue is new");
            }
        }
    }

    /// For entries whose arrival, or the declaration of whose queue, is lost.
    fn keep_in_audit_trail(&mut self, entries: &[Measure]) {
        let state = &mut self.recovered.state;
        for &Measure { sequence, size, flags, .. } in entries {
            if trail::queue(&state.catalog).is_none() {
                state
                    .apply(trail::declaration(QueueId(state.next_object())))
                    .expect("its virtual host exists");
            }
            let contents = state.queues[trail::queue(&state.catalog).expect("it is declared")].contents_mut();
            for event in [QueueEvent::Arrived { level: 0, size, flags }, trail::charge(0, size)] {
                assert!(contents.apply(MessageId::new(sequence, true), event), "no queue has it");
            }
        }
    }

    fn describe(&self, queue: &Queue, losses: &BTreeMap<QueueId, (u64, [Option<Time>; 2])>) -> SalvagedQueue {
        let (definition, contents) = (queue.definition(), queue.contents());
        let (lost, lost_between) = losses.get(&definition.id).copied().unwrap_or_default();
        SalvagedQueue {
            vhost: self.recovered.state.catalog[definition.vhost].name().clone(),
            name: definition.name.clone(),
            holds_delays: matches!(definition.role, Role::Delays(_)),
            is_placeholder: self.placeholders.contains(&definition.id),
            has_rows: contents.features().deduplication.or(contents.features().ledger).is_some(),
            kept: match queue.stream() {
                Some(stream) => stream.log.index().extent().messages,
                None => contents.id_sets().map(|ids| ids.len() as u64).sum(),
            },
            lost,
            lost_between,
        }
    }

    /// A lost entry may have declared things, and the index still has rows under their ids.
    fn skip_objects(&mut self) {
        if !std::mem::replace(&mut self.has_skipped_objects, true) {
            self.recovered.state.last_object += OBJECTS_SKIPPED;
        }
    }
}

fn measure<E>(
    wanted: &RoaringTreemap,
    read: impl FnOnce(&RoaringTreemap, &mut dyn FnMut(u64, &[u8])) -> Result<(), E>,
) -> Result<Measures, E> {
    let mut measures = Vec::new();
    read(wanted, &mut |sequence, bytes| {
        if let Some(message) = Message::decode(Bytes::copy_from_slice(bytes)) {
            let (envelope, arrival) = (message.envelope(), message.arrival());
            let (size, flags) = (envelope.body.len() as u32, MessageFlags::of(&envelope));
            measures.push(Measure {
                sequence,
                arrival,
                size,
                flags,
                is_audit_entry: trail::is_entry(&envelope),
            });
        }
    })?;
    measures.sort_unstable_by_key(|measure| measure.sequence);
    Ok(Measures(measures))
}

//! Recovery for a repair: it goes on past lost entries and bodies, and ends in a state that any start takes.

mod accounts;
mod replay;
mod shelter;

use std::collections::BTreeMap;

use bytes::Bytes;
use roaring::{MultiOps, RoaringTreemap};

pub use self::accounts::Account;
pub use self::shelter::SHELTER;
use crate::checkpoint::{Recovery, Snapshot};
use crate::definitions::Role;
use crate::ids::{BatchNumber, MessageId, QueueId, Set, Time};
use crate::message::Message;
use crate::name::Name;
use crate::queue::Queue;
use crate::record::{Event, Traits};
use crate::state::State;

/// More than lost entries can have used, even if they span a hundred starts.
const SEQUENCES_SKIPPED: u64 = 1 << 43;
const OBJECTS_SKIPPED: u64 = 1 << 32;

/// As `Recovery`, for a journal with holes.
#[derive(Debug, Default)]
pub struct Salvage {
    recovery: Recovery,
    /// The checkpoint knows what became of each message up to this one.
    checkpoint_sequence: u64,
    /// The later messages that some record has put in a queue.
    placed: RoaringTreemap,
    misfits: u64,
    has_skipped_objects: bool,
    /// The queues that were made for messages whose own queue is unknown.
    stand_ins: Set<QueueId>,
}

/// What a repair would leave.
#[derive(Debug)]
pub struct Salvaged {
    pub snapshot: Snapshot,
    /// The records that were passed over, because they build on something that is not there.
    pub misfits: u64,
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
    /// Whether the salvage has made it, in `SHELTER`.
    pub is_stand_in: bool,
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
    traits: Traits,
}

/// In the order of their sequences.
struct Measures(Vec<Measure>);

impl Measures {
    fn of(&self, sequence: u64) -> Option<Measure> {
        self.0.binary_search_by_key(&sequence, |it| it.sequence).ok().map(|position| self.0[position])
    }
}

fn held_by(queue: &Queue) -> RoaringTreemap {
    queue.contents.id_sets().map(|ids| ids.sequences(true)).union()
}

fn holders(state: &State) -> impl Iterator<Item = &Queue> {
    state.queues.values().chain(state.remains.values()).map(Box::as_ref)
}

/// The bodies just before and after all the lost ones.
fn neighbours(lost: &RoaringTreemap, intact: &RoaringTreemap) -> [Option<u64>; 2] {
    let before = lost.min().and_then(|first| intact.select(intact.rank(first).checked_sub(1)?));
    [before, lost.max().and_then(|last| intact.select(intact.rank(last)))]
}

impl Salvage {
    pub fn restore(&mut self, checkpoint: &[u8]) -> Result<(), String> {
        self.recovery.restore(checkpoint)?;
        self.checkpoint_sequence = self.recovery.state.last_sequence;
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
        let has_holes = lacks_records || self.misfits > 0;
        let (mut wanted, mut lost_bodies) = (RoaringTreemap::new(), RoaringTreemap::new());
        let mut suspects = BTreeMap::new();
        for queue in holders(&self.recovery.state) {
            let held = held_by(queue);
            let lost = &held - intact;
            if has_holes || !lost.is_empty() {
                let around = neighbours(&lost, intact);
                wanted.extend(around.into_iter().flatten());
                wanted |= &held;
                lost_bodies |= lost;
                self.placed |= held;
                suspects.insert(queue.definition.id, around);
            }
        }
        let mut unplaced = if has_holes { intact - &self.placed } else { RoaringTreemap::new() };
        unplaced.remove_range(..=self.checkpoint_sequence);
        let measures = measure(&(wanted | &unplaced), read)?;

        let state = &mut self.recovery.state;
        state.last_sequence = state.last_sequence.max(intact.max().unwrap_or(0));
        if has_holes {
            state.last_sequence += SEQUENCES_SKIPPED;
            accounts::require_acceptance(state);
            self.skip_objects();
            self.shelter_unplaced(unplaced.iter().filter_map(|sequence| measures.of(sequence)));
            self.complete_vhosts();
        }
        let mut losses = BTreeMap::new();
        for (id, around) in suspects {
            let contents = &mut self.recovery.state.holder(id).expect("no queue has gone").contents;
            let lost = contents.rebuild(|id| Some(measures.of(id.sequence())?.size));
            losses.insert(id, (lost, around.map(|sequence| Some(measures.of(sequence?)?.arrival))));
        }

        // The record of a delivery may be among what is lost.
        self.recovery.mark_all_delivered();

        let Recovery { state, rows, .. } = &self.recovery;
        let is_listed = |queue: &&Queue| {
            let has_losses = losses.get(&queue.definition.id).is_some_and(|(lost, _)| *lost > 0);
            queue.definition.role != Role::Undelivered || queue.contents.count() > 0 || has_losses
        };
        let mut queues: Vec<_> =
            holders(state).filter(is_listed).map(|queue| self.describe(queue, &losses)).collect();
        queues.sort_by(|one, other| (&one.vhost, &one.name).cmp(&(&other.vhost, &other.name)));
        Ok(Salvaged {
            snapshot: Snapshot::new(state, BatchNumber(0), rows.chunks()),
            misfits: self.misfits,
            lost_bodies,
            queues,
            vhosts: state.vhosts.len(),
            users: state.users.len(),
            unaccepted: accounts::unaccepted(state),
        })
    }

    fn shelter_unplaced(&mut self, unplaced: impl Iterator<Item = Measure>) {
        let mut unplaced = unplaced.peekable();
        if unplaced.peek().is_some() {
            let contents = &mut self.stand_in(None).contents;
            for Measure { sequence, size, traits, .. } in unplaced {
                let arrival = Event::Arrived { level: 0, size, traits };
                assert!(contents.apply(MessageId::new(sequence, true), arrival), "the queue is new");
            }
        }
    }

    fn describe(&self, queue: &Queue, losses: &BTreeMap<QueueId, (u64, [Option<Time>; 2])>) -> SalvagedQueue {
        let Queue { definition, contents, .. } = queue;
        let (lost, lost_between) = losses.get(&definition.id).copied().unwrap_or_default();
        SalvagedQueue {
            vhost: self.recovery.state.vhosts[&definition.vhost].definition.name.clone(),
            name: definition.name.clone(),
            holds_delays: matches!(definition.role, Role::Delays(_)),
            is_stand_in: self.stand_ins.contains(&definition.id),
            has_rows: contents.eras.deduplication.or(contents.eras.ledger).is_some(),
            kept: contents.id_sets().map(|ids| ids.len() as u64).sum(),
            lost,
            lost_between,
        }
    }

    /// A lost entry may have declared things, and the index still has rows under their ids.
    fn skip_objects(&mut self) {
        if !std::mem::replace(&mut self.has_skipped_objects, true) {
            self.recovery.state.last_object += OBJECTS_SKIPPED;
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
            let (size, traits) = (envelope.body.len() as u32, envelope.traits());
            measures.push(Measure { sequence, arrival, size, traits });
        }
    })?;
    measures.sort_unstable_by_key(|measure| measure.sequence);
    Ok(Measures(measures))
}

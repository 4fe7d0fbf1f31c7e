//! All queues, and the sequence numbers that their messages share.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use leveret_model::{Arguments, ConnectionId, IdMap, Map, MessageId, QueueDefinition, QueueId, Set, VhostId};

use super::Queue;
use super::image::{Imaging, QueueImage};
use super::rules::Rules;
use crate::catalog::footprint::Footprint;
use crate::journal::id_set::IdSet;
use crate::runtime::counts::{GuaranteeCounts, NodeCounts};
use crate::stream::Stream;

/// How many messages with too many copies are remembered, so that each is kept once and not for each queue.
const MAX_KEPT_FOR_COPIES: usize = 1 << 16;
const IMAGES_PER_SLICE: usize = 256;

/// Indexing finds a queue that exists, and also a deleted one that still has messages to finalize. `get`
/// finds only the first kind.
#[derive(Debug, Default)]
pub(crate) struct Queues {
    live: IdMap<QueueId, Box<Queue>>,
    deleted: Map<QueueId, Box<Queue>>,
    /// The exclusive queues.
    by_owner: BTreeSet<(ConnectionId, QueueId)>,
    last_sequence: u64,
    /// Whatever gives out a live queue to be changed must let this copy it first.
    imaging: Imaging,
    footprint: Footprint,
    kept_for_copies: Set<MessageId>,
    /// The last few distinct rules of new queues, for the next ones to share.
    recent_rules: VecDeque<Arc<Rules>>,
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        self.live.get(&id).or_else(|| self.deleted.get(&id)).expect("the queue has been found before")
    }
}

impl IndexMut<QueueId> for Queues {
    #[inline]
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        self.live_or_deleted(id).expect("the queue has been found before")
    }
}

impl Queues {
    #[inline]
    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.live.get(&id).map(Box::as_ref)
    }

    #[inline]
    pub fn get_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        let queue = self.live.get_mut(&id)?;
        self.imaging.copy_once(queue);
        Some(queue)
    }

    #[inline]
    pub fn live_or_deleted(&mut self, id: QueueId) -> Option<&mut Queue> {
        let Some(queue) = self.live.get_mut(&id) else { return self.deleted.get_mut(&id).map(Box::as_mut) };
        self.imaging.copy_once(queue);
        Some(queue)
    }

    /// For a queue that has been found to be a stream.
    pub fn stream_mut(&mut self, id: QueueId) -> &mut Stream {
        self[id].stream_mut().expect("it has been found to be a stream")
    }

    /// How many messages a migration holds back from this queue.
    pub fn held_for(&self, id: QueueId) -> u64 {
        self[id].holding_queue().map_or(0, |holding| self[holding].contents.count())
    }

    pub fn is_live(&self, id: QueueId) -> bool {
        self.live.contains_key(&id)
    }

    pub fn is_live_or_deleted(&self, id: QueueId) -> bool {
        self.is_live(id) || self.deleted.contains_key(&id)
    }

    pub fn live(&self) -> impl ExactSizeIterator<Item = &Queue> {
        self.live.values().map(Box::as_ref)
    }

    /// Quick, as it touches no queue.
    pub fn live_ids(&self) -> Vec<QueueId> {
        self.live.keys().copied().collect()
    }

    pub fn deleted(&self) -> impl Iterator<Item = &Queue> {
        self.deleted.values().map(Box::as_ref)
    }

    /// The live and the deleted ones.
    pub fn all(&self) -> impl Iterator<Item = &Queue> {
        self.live().chain(self.deleted())
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.live.values_mut().for_each(|queue| self.imaging.copy_once(queue));
        self.live.values_mut().chain(self.deleted.values_mut()).map(Box::as_mut)
    }

    /// Begins to copy all queues as they are now. The deleted ones are few, and are copied at once.
    pub fn begin_images(&mut self) {
        self.imaging.begin(self.live_ids(), MessageId::new(self.last_sequence, true));
        self.deleted.values_mut().for_each(|queue| self.imaging.copy(queue, true));
    }

    /// Copies one slice of the queues. Returns all copies once none is missing.
    pub fn continue_images(&mut self) -> Option<Vec<QueueImage>> {
        for _ in 0..IMAGES_PER_SLICE {
            let Some(id) = self.imaging.next_pending() else { return Some(self.imaging.finish()) };
            self.live.get_mut(&id).into_iter().for_each(|queue| self.imaging.copy_once(queue));
        }
        None
    }

    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// That of the newest message in any queue.
    #[inline]
    pub fn last_sequence(&self) -> u64 {
        self.last_sequence
    }

    /// No later message will get a sequence number up to this one.
    #[inline]
    pub fn reserve_sequence(&mut self, sequence: u64) {
        self.last_sequence = self.last_sequence.max(sequence);
    }

    pub fn declare(&mut self, definition: QueueDefinition) {
        self.footprint += Footprint::of_queue(&definition);
        self.by_owner.extend(definition.owner.map(|owner| (owner, definition.id)));
        let mut queue = Box::new(Queue::new(definition));
        self.imaging.leave_out(&mut queue);
        self.share_rules(&mut queue.rules);
        self.live.insert(queue.id(), queue);
    }

    fn share_rules(&mut self, rules: &mut Arc<Rules>) {
        const REMEMBERED: usize = 4;
        if let Some(same) = self.recent_rules.iter().find(|it| *it == rules) {
            *rules = Arc::clone(same);
        } else {
            self.recent_rules.truncate(REMEMBERED - 1);
            self.recent_rules.push_front(Arc::clone(rules));
        }
    }

    /// The new arguments ask for no other features than the old.
    pub fn set_arguments(&mut self, id: QueueId, arguments: Arguments) -> Option<()> {
        let queue = self.live.get_mut(&id)?;
        self.imaging.copy_once(queue);
        self.footprint -= Footprint::of_queue(&queue.definition);
        queue.definition.arguments = arguments;
        queue.rules = Rules::under(&queue.definition, queue.policies.as_deref()).into();
        self.footprint += Footprint::of_queue(&queue.definition);
        Some(())
    }

    /// For a deleted queue in a checkpoint.
    pub fn restore_deleted(&mut self, definition: QueueDefinition) {
        self.deleted.insert(definition.id, Box::new(Queue::new(definition)));
    }

    /// Returns the messages that need nothing more.
    pub fn delete(&mut self, id: QueueId) -> Option<Vec<IdSet>> {
        let mut queue = self.live.remove(&id)?;
        self.imaging.copy_once(&mut queue);
        self.footprint -= Footprint::of_queue(&queue.definition);
        if let Some(owner) = queue.owner() {
            self.by_owner.remove(&(owner, id));
        }
        queue.groups = None;
        let removed = queue.contents.clear();
        if !queue.contents.finalizing().is_empty() {
            self.deleted.insert(id, queue);
        }
        Some(removed)
    }

    /// Does nothing to a live queue.
    pub fn forget_deleted(&mut self, id: QueueId) {
        self.deleted.remove(&id);
    }

    /// No record says that the last message has left a deleted queue, so a replay keeps such queues.
    pub fn forget_finalized(&mut self) {
        self.deleted.retain(|_, queue| !queue.contents.finalizing().is_empty());
    }

    /// Returns the messages that they had.
    pub fn forget_deleted_in(&mut self, vhost: VhostId) -> Vec<IdSet> {
        let forgotten = self.deleted.extract_if(|_, queue| queue.vhost() == vhost);
        forgotten.flat_map(|(_, queue)| queue.contents.id_sets().cloned().collect::<Vec<_>>()).collect()
    }

    /// What a deleted queue still does is counted for its virtual host.
    pub fn guarantee_counts<'a>(
        &'a mut self,
        id: QueueId,
        node: &'a mut NodeCounts,
    ) -> &'a mut GuaranteeCounts {
        if let Some(deleted) = self.deleted.get(&id) {
            let by_type = &mut node.past_traffic_mut(deleted.vhost()).by_queue_type;
            return &mut by_type[deleted.definition.kind as usize].guarantees;
        }
        self[id].counts.guarantees()
    }

    pub fn first_owned_by(&self, owner: ConnectionId) -> Option<QueueId> {
        self.by_owner.range((owner, QueueId(0))..=(owner, QueueId(u64::MAX))).next().map(|&(_, id)| id)
    }

    /// Returns false if the message has lately been kept as undelivered for having too many copies.
    pub fn keep_once_for_copies(&mut self, id: MessageId) -> bool {
        if self.kept_for_copies.len() >= MAX_KEPT_FOR_COPIES {
            self.kept_for_copies.clear();
        }
        self.kept_for_copies.insert(id)
    }
}

//! Copies of all queues as they were at one moment, taken in slices while the queues go on changing.
//!
//! A queue is copied when its slice comes, or just before its next change if that is sooner.

use leveret_model::{MessageId, QueueDefinition, QueueId};
use minicbor::{Decode, Encode};

use super::Queue;
use super::contents::Contents;
use super::groups::image::GroupsImage;
use super::migration::Migration;
use crate::stream::log::Log;

/// A queue in a checkpoint.
#[derive(Debug, Encode, Decode)]
pub(crate) struct QueueImage {
    #[n(0)]
    pub definition: QueueDefinition,
    #[n(1)]
    pub contents: Contents,
    #[n(2)]
    pub deleted: bool,
    #[n(3)]
    pub groups: Option<Box<GroupsImage>>,
    #[n(4)]
    pub stream: Option<Box<Log>>,
    #[n(5)]
    pub migration: Option<Box<Migration>>,
}

#[derive(Debug, Default)]
pub(super) struct Imaging {
    /// Counts the rounds. A queue with another number has not been copied in this one.
    round: u32,
    /// The newest message when the round began.
    newest: MessageId,
    pending: Vec<QueueId>,
    images: Vec<QueueImage>,
}

impl Imaging {
    /// Gives up any earlier round.
    pub fn begin(&mut self, live: Vec<QueueId>, newest: MessageId) {
        let (round, images) = (self.round.wrapping_add(1), Vec::with_capacity(live.len()));
        *self = Self { round, newest, pending: live, images };
    }

    /// For a queue that did not exist when the round began.
    pub fn leave_out(&self, queue: &mut Queue) {
        queue.imaged_in_round = self.round;
    }

    #[inline(always)]
    pub fn copy_once(&mut self, queue: &mut Queue) {
        if queue.imaged_in_round != self.round {
            self.copy(queue, false);
        }
    }

    #[cold]
    pub fn copy(&mut self, queue: &mut Queue, deleted: bool) {
        self.leave_out(queue);
        let (definition, contents) = (queue.definition.clone(), queue.contents.clone());
        let lasting_groups = queue.groups().filter(|_| definition.is_journalled());
        let groups = lasting_groups.map(|groups| groups.image(&contents, self.newest).into());
        let stream = queue.stream().map(|stream| stream.log.clone().into());
        let migration = queue.migration.clone();
        self.images.push(QueueImage { definition, contents, deleted, groups, stream, migration });
    }

    pub fn next_pending(&mut self) -> Option<QueueId> {
        self.pending.pop()
    }

    pub fn finish(&mut self) -> Vec<QueueImage> {
        self.pending = Vec::new();
        std::mem::take(&mut self.images)
    }
}

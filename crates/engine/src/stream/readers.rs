//! A stream's consumers: where each is, what each waits for, and which of a name is the active one.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::{ConsumerId, Map, MessageId, Name, OffsetSpec, StreamSlice};

use super::cursor::{Activity, Cursor};
use super::log::Log;
use super::progress::Progress;
use super::scan::{Found, Place, Scan, Wanted};
use crate::journal::batches::PendingBatches;
use crate::runtime::Context;

/// The consumers that have one name, and of which one is served.
#[derive(Debug, Default)]
struct Group {
    members: BTreeSet<ConsumerId>,
    /// The member that is not on standby.
    current: Option<ConsumerId>,
    progress: Option<Progress>,
}

impl Group {
    fn holds_any(&self) -> bool {
        self.progress.as_ref().is_some_and(Progress::holds_any)
    }

    fn store_offset(&self, name: &Name, log: &mut Log, journal: &mut PendingBatches) {
        if let Some(offset) = self.progress.as_ref().and_then(Progress::first_open) {
            log.set_next_offset(journal, name, Some(offset));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Readers {
    cursors: BTreeMap<ConsumerId, Cursor>,
    groups: BTreeMap<Name, Group>,
    /// The name of each tracked consumer that has unsettled deliveries, and their number. It may have ended.
    holders: Map<ConsumerId, (Name, u32)>,
    /// Those that have read all up to `end_offset`.
    at_end: BTreeSet<ConsumerId>,
    end_offset: u64,
    awaiting_read: BTreeSet<ConsumerId>,
    woken: Vec<ConsumerId>,
}

impl Readers {
    pub fn ids(&self) -> impl Iterator<Item = &ConsumerId> {
        self.cursors.keys()
    }

    pub fn cursor(&self, id: ConsumerId) -> &Cursor {
        &self.cursors[&id]
    }

    fn cursor_mut(&mut self, id: ConsumerId) -> &mut Cursor {
        self.cursors.get_mut(&id).expect("each consumer of a stream has a cursor")
    }

    /// The scan that serves the consumer, or would if it were the active one.
    pub fn scan(&self, id: ConsumerId) -> &Scan {
        let cursor = self.cursor(id);
        let group = cursor.tracked_name().map(|name| &self.groups[name]);
        group.and_then(|it| it.progress.as_ref()).map_or(&cursor.scan, Progress::scan)
    }

    pub fn is_in_use(&self, name: &[u8]) -> bool {
        self.groups.contains_key(name)
    }

    /// If it has a group, `elect` must follow.
    pub fn add(&mut self, id: ConsumerId, cursor: Cursor) {
        if let Some(name) = cursor.options.group() {
            let group = self.groups.entry(name.clone()).or_default();
            group.members.insert(id);
            group.current = group.current.or((cursor.activity != Activity::Standby).then_some(id));
        }
        self.cursors.insert(id, cursor);
    }

    /// Returns the name of its group, for which `elect` must follow.
    pub fn remove(&mut self, id: ConsumerId) -> Option<Name> {
        self.at_end.remove(&id);
        self.awaiting_read.remove(&id);
        let name = self.cursors.remove(&id)?.options.group()?.clone();
        let group = self.groups.get_mut(&name)?;
        group.members.remove(&id);
        group.current = group.current.filter(|&current| current != id);
        self.forget_if_unused(&name);
        Some(name)
    }

    fn forget_if_unused(&mut self, name: &Name) {
        if self.groups.get(name).is_some_and(|group| group.members.is_empty() && !group.holds_any()) {
            self.groups.remove(name);
        }
    }

    /// Takes one step towards serving the right member of the group, and returns the one whose activity that has
    /// changed. The oldest member is right, except that a super stream's partitions are shared out among them.
    pub fn elect(&mut self, name: &Name, log: &mut Log, journal: &mut PendingBatches) -> Option<ConsumerId> {
        let group = self.groups.get_mut(name)?;
        let oldest = *group.members.first()?;
        let right = match self.cursors[&oldest].partition {
            Some(partition) => *group.members.iter().nth(partition % group.members.len())?,
            None => group.current.unwrap_or(oldest),
        };
        let id = group.current.unwrap_or(right);
        let cursor = self.cursors.get_mut(&id)?;
        cursor.activity = match (cursor.activity, cursor.is_subscription()) {
            (Activity::Standby, true) => Activity::Activating,
            (Activity::Standby, false) => Activity::Active,
            (Activity::Active, true) if id != right => Activity::Deactivating,
            (Activity::Active, false) if id != right => Activity::Standby,
            _ => return None,
        };
        group.current = (cursor.activity != Activity::Standby).then_some(id);
        if cursor.is_subscription() {
            // It stores offsets itself, and late acks of those before it must not undo that.
            group.progress = None;
            self.holders.retain(|_, (other, _)| other != name);
        } else if cursor.activity == Activity::Active && group.progress.is_none() {
            group.progress.insert(Progress::default()).start_at(resuming(log, name, cursor.scan.place));
            group.store_offset(name, log, journal);
        }
        self.wake(id);
        Some(id)
    }

    /// The subscription has answered. Returns the name of its group, for which `elect` must follow, unless it had
    /// not been asked.
    pub fn take_answer(&mut self, id: ConsumerId, log: &Log, start: Option<OffsetSpec>) -> Option<Name> {
        let cursor = self.cursor_mut(id);
        let name = cursor.options.group()?.clone();
        match cursor.activity {
            Activity::Activating => {
                cursor.activity = Activity::Active;
                cursor.scan.place = Place::of(start.unwrap_or(cursor.start), log.index());
                self.wake(id);
            }
            Activity::Deactivating => {
                cursor.activity = Activity::Standby;
                self.groups.get_mut(&name)?.current = None;
            }
            Activity::Active | Activity::Standby => return None,
        }
        Some(name)
    }

    pub fn add_credit(&mut self, id: ConsumerId, more: u32) {
        let cursor = self.cursor_mut(id);
        let before = cursor.credit;
        cursor.credit = before.map(|credit| credit.saturating_add(more));
        if before == Some(0) {
            self.wake(id);
        }
    }

    /// The consumer's next slice, and whether it has been delivered before. Unless the answer is a slice,
    /// `Nothing` or `TooLarge`, the consumer now waits to be woken.
    pub fn next(
        &mut self,
        id: ConsumerId,
        log: &mut Log,
        cx: &mut Context,
        room: Wanted<'_>,
    ) -> (Found, bool) {
        let cursor = self.cursors.get_mut(&id).expect("each consumer of a stream has a cursor");
        if cursor.activity != Activity::Active || cursor.credit == Some(0) {
            cursor.is_waiting = true;
            return (Found::End, false);
        }
        let wanted = Wanted { filter: cursor.options.filter.as_ref(), ..room };
        let (found, is_redelivery) = match cursor.tracked_name() {
            None => (cursor.scan.next(log, cx, wanted), false),
            Some(name) => {
                let group = self.groups.get_mut(name).expect("a group lasts while it has members");
                let progress =
                    group.progress.as_mut().expect("a tracked consumer gets it when it is elected");
                let next = progress.next(log, cx, wanted);
                if let (Found::Slice(_, slice), _) = &next {
                    progress.hold(slice.first_offset, slice.count);
                    self.holders.entry(id).or_insert_with(|| (name.clone(), 0)).1 += slice.count;
                }
                group.store_offset(name, log, &mut cx.storage.journal);
                next
            }
        };
        match &found {
            Found::Slice(_, slice) => {
                cursor.credit = cursor.credit.map(|credit| credit - 1);
                cursor.delivered += u64::from(slice.count);
            }
            Found::Reading => cursor.is_waiting = self.awaiting_read.insert(id),
            Found::End => cursor.is_waiting = self.at_end.insert(id),
            Found::Nothing | Found::TooLarge => {}
        }
        (found, is_redelivery)
    }

    /// Whether the consumer has nothing to get for now.
    pub fn is_at_end(&self, id: ConsumerId, log: &Log) -> bool {
        let is_caught_up =
            self.at_end.contains(&id) && self.scan(id).place.offset >= log.index().end_offset();
        is_caught_up || self.cursor(id).activity != Activity::Active
    }

    /// As `Scan::following`, for a subscription that `next` has just given `first`.
    pub fn following(
        &mut self,
        id: ConsumerId,
        first: &StreamSlice,
        log: &Log,
        cx: &mut Context,
    ) -> Vec<(MessageId, StreamSlice)> {
        let Cursor { options, scan, delivered, .. } = self.cursor_mut(id);
        let slices =
            scan.following(first, log, cx, Wanted { filter: options.filter.as_ref(), ..Wanted::ALL });
        *delivered += slices.iter().map(|(_, slice)| u64::from(slice.count)).sum::<u64>();
        slices
    }

    /// Only a tracked consumer's settlements matter. To any other they are credit.
    pub fn settle(
        &mut self,
        id: ConsumerId,
        log: &mut Log,
        journal: &mut PendingBatches,
        offsets: impl ExactSizeIterator<Item = u64>,
        is_requeued: bool,
    ) -> Option<()> {
        let (name, count) = self.holders.get_mut(&id)?;
        *count = count.saturating_sub(offsets.len() as u32);
        let name = if *count == 0 { self.holders.remove(&id)?.0 } else { name.clone() };
        let group = self.groups.get_mut(&name)?;
        let progress = group.progress.as_mut()?;
        offsets.for_each(|offset| progress.settle(offset, is_requeued));
        group.store_offset(&name, log, journal);
        if let Some(current) = group.current.filter(|_| is_requeued) {
            self.wake(current);
        }
        self.forget_if_unused(&name);
        Some(())
    }

    fn wake(&mut self, id: ConsumerId) {
        self.at_end.remove(&id);
        self.awaiting_read.remove(&id);
        if std::mem::take(&mut self.cursor_mut(id).is_waiting) {
            self.woken.push(id);
        }
    }

    pub fn read_finished(&mut self) {
        std::mem::take(&mut self.awaiting_read).into_iter().for_each(|id| self.wake(id));
    }

    /// The consumers that no longer wait. Some may have ended.
    pub fn take_woken(&mut self, log: &Log) -> impl Iterator<Item = ConsumerId> {
        let end_offset = log.index().end_offset();
        if std::mem::replace(&mut self.end_offset, end_offset) < end_offset {
            std::mem::take(&mut self.at_end).into_iter().for_each(|id| self.wake(id));
        }
        self.woken.drain(..)
    }

    /// The name under which the consumer's unsettled deliveries count. It may have ended.
    pub fn tracked_name(&self, id: ConsumerId) -> Option<&Name> {
        self.holders.get(&id).map(|(name, _)| name)
    }

    /// For a new leader: the consumer holds a delivery, and has `ended_name` if it has ended. `resume` must follow
    /// the last.
    pub fn hold_again(
        &mut self,
        id: ConsumerId,
        ended_name: Option<Name>,
        log: &Log,
        offset: u64,
    ) -> Option<()> {
        let own = self.cursors.get(&id).and_then(Cursor::tracked_name).cloned();
        // An offset that a subscription has stored since then stands.
        let name = own.or(ended_name).filter(|name| log.references().next_offset(name) <= Some(offset))?;
        self.groups.entry(name.clone()).or_default().progress.get_or_insert_default().hold(offset, 1);
        self.holders.entry(id).or_insert((name, 0)).1 += 1;
        Some(())
    }

    /// For a new leader: the tracked consumers go on from their stored offsets.
    pub fn resume(&mut self, log: &Log) {
        for (name, group) in &mut self.groups {
            let current = group.current.map(|id| &self.cursors[&id]);
            if current.is_some_and(Cursor::is_subscription) {
                group.progress = None;
                self.holders.retain(|_, (other, _)| other != name);
            } else if current.is_some() || group.progress.is_some() {
                let start = current.map(|cursor| cursor.scan.place).unwrap_or_default();
                group.progress.get_or_insert_default().start_at(resuming(log, name, start));
            }
        }
    }
}

/// Where the consumers of this name go on. `start` is for a name that has no offset yet.
fn resuming(log: &Log, name: &Name, start: Place) -> Place {
    // The offset is not raised to the stream's first, so that the scan counts what retention has taken.
    let stored = log.references().next_offset(name).map(|offset| offset.min(log.index().end_offset()));
    stored.map_or(start, Place::at)
}

//! What a repair has done so far, and what the audit trail and the log say of it.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::{
    AUDITED_IDS, ArrayBuf, AuditEvent, Name, QueueId, Repair, RepairOutcome, Selection, TableBuf,
    TargetPlace, Value,
};

use crate::admin::walk::cursor;
use crate::enqueue::targets::Targets;
use crate::queue::Queue;
use crate::queue::level::Position;
use crate::queue::table::Queues;

/// `x-death` is a header like any other, so its queues are not few. Further reasons share a line.
const MAX_REASONS: usize = 100;
const MAX_AUDITED_QUEUES: usize = 100;
const MAX_CURSORS: u64 = 1000;

#[derive(Default)]
pub(super) struct Report {
    pub outcome: RepairOutcome,
    /// What a dry run would have put into each queue so far: messages and bytes.
    planned: BTreeMap<QueueId, (u64, u64)>,
    /// These take no later message either, which would overtake the one that has stayed.
    full: BTreeSet<QueueId>,
    /// Those of the first messages, for the audit trail.
    ids: Vec<Name>,
    positions: Vec<Position>,
    /// For an edit: what the message had, and what it has got.
    edit: Option<(TableBuf, TableBuf)>,
}

impl Report {
    /// The messages that count towards the limit and the rate.
    pub fn affected(&self) -> u64 {
        self.outcome.done + self.outcome.duplicates
    }

    pub fn count_skipped(&mut self, reason: String) {
        let skipped = &mut self.outcome.skipped;
        let has_line = skipped.len() < MAX_REASONS || skipped.contains_key(&reason);
        *skipped.entry(if has_line { reason } else { "other reasons".into() }).or_default() += 1;
    }

    pub fn count_sent(&mut self, queues: &Queues, targets: &Targets, planned_bytes: Option<u64>) {
        self.outcome.done += u64::from(!targets.queues.is_empty());
        self.outcome.duplicates += u64::from(targets.queues.is_empty());
        for &id in &targets.queues {
            match self.outcome.by_queue.get_mut(queues[id].name()) {
                Some(count) => *count += 1,
                None => {
                    self.outcome.by_queue.insert(queues[id].name().clone(), 1);
                    let has_room = self.outcome.warnings.len() < MAX_REASONS;
                    self.outcome.warnings.extend(warning_about(&queues[id]).filter(|_| has_room));
                }
            }
            if let Some(size) = planned_bytes {
                let (messages, bytes) = self.planned.entry(id).or_default();
                (*messages, *bytes) = (*messages + 1, *bytes + size);
            }
        }
    }

    /// The first of the targets that would refuse the message, or push another out for it. The queue that it
    /// `leaves` has room for it.
    pub fn full_among<'q>(
        &mut self,
        queues: &'q Queues,
        targets: &Targets,
        leaves: Option<QueueId>,
        size: u64,
    ) -> Option<&'q Name> {
        let is_full = |id: &QueueId| {
            let (messages, bytes) = self.planned.get(id).copied().unwrap_or_default();
            self.full.contains(id) || !queues[*id].length_limits().have_room_for(messages + 1, bytes + size)
        };
        let id = targets.queues.iter().copied().filter(|&id| Some(id) != leaves).find(is_full)?;
        self.full.insert(id);
        Some(queues[id].name())
    }

    /// The list of repairs does without the ids and the cursors.
    pub fn answer(&self, is_dry_run: bool) -> RepairOutcome {
        let has_all = is_dry_run && self.affected() <= MAX_CURSORS;
        let cursors = has_all.then(|| self.positions.iter().copied().map(cursor).collect());
        RepairOutcome { ids: self.ids.clone(), cursors, ..self.outcome.clone() }
    }

    /// The message has just been counted.
    pub fn note_message(&mut self, position: Position, id: impl FnOnce() -> Option<Name>) {
        if self.affected() <= MAX_CURSORS {
            self.positions.push(position);
        }
        if self.affected() <= AUDITED_IDS as u64 {
            self.ids.extend(id().map(|id| Name::from(&id[..id.len().min(u8::MAX.into())])));
        }
    }

    pub fn note_edit(&mut self, before: TableBuf, after: TableBuf) {
        self.edit = Some((before, after));
    }

    /// For a repair that goes on in later batches, so that a crash leaves none without a trace.
    pub fn event_of_start(&self, id: &Name, repair: &Repair, selection: &Selection) -> AuditEvent {
        let details =
            self.details(id, repair, selection).with("repair", Value::text(repair.action.words().0));
        about("repair.started", repair).with_details(&details)
    }

    pub fn event_of_end(&self, id: &Name, repair: &Repair, selection: &Selection) -> AuditEvent {
        let RepairOutcome { by_queue, duplicates, skipped, stopped, .. } = &self.outcome;
        let number = |count: u64| Value::Integer(count.cast_signed());
        let queues = by_queue.iter().take(MAX_AUDITED_QUEUES);
        let queues =
            queues.fold(TableBuf::default(), |table, (name, &count)| table.with(&**name, number(count)));
        let mut details = self.details(id, repair, selection);
        let counts = TableBuf::of_present([
            ("queues", (!by_queue.is_empty()).then_some(Value::Table(queues.as_table()))),
            ("duplicates", (*duplicates > 0).then_some(number(*duplicates))),
            ("skipped", (!skipped.is_empty()).then(|| number(skipped.values().sum()))),
            ("stopped", stopped.as_deref().map(Value::text)),
        ]);
        counts.as_table().entries().for_each(|entry| details.push_entry(entry));
        let (before, after) = self.edit.clone().unzip();
        about(&format!("messages.{}", repair.action.words().1), repair)
            .with_values(before, after)
            .with_messages(self.outcome.done)
            .with_details(&details)
    }

    fn details(&self, id: &Name, repair: &Repair, selection: &Selection) -> TableBuf {
        let (target, selection) = (repair.action.target(), selection.describe(repair.limit));
        let (queue, exchange, routing_key) = match target.map(|target| &target.place) {
            Some(TargetPlace::Queue(name)) => (Some(name), None, None),
            Some(TargetPlace::Exchange { name, routing_key }) => (None, Some(name), routing_key.as_ref()),
            None => (None, None, None),
        };
        let texts = [
            ("to_vhost", target.and_then(|target| target.vhost.as_ref())),
            ("to_queue", queue),
            ("to_exchange", exchange),
            ("to_routing_key", routing_key),
        ];
        TableBuf::of_present(texts.map(|(name, text)| (name, text.map(|text| Value::text(text)))))
            .with("selection", Value::Table(selection.as_table()))
            .with("ids", self.ids.iter().map(|id| Value::Text(id)).collect::<ArrayBuf>().as_value())
            .with("repair_id", Value::Text(id))
    }
}

fn about(action: &str, Repair { vhost, holder, .. }: &Repair) -> AuditEvent {
    AuditEvent::new(action, holder.kind(), holder.name().as_bytes()).within(vhost.as_bytes())
}

/// How a target may lose what it has been given.
pub(in crate::admin) fn warning_about(target: &Queue) -> Option<String> {
    let (name, rules) = (target.name(), target.rules());
    match rules.message_ttl_ms.filter(|_| rules.dead_letters.is_none()) {
        Some(ttl_ms) => Some(format!("queue '{name}' drops a message after {ttl_ms} ms")),
        None => {
            target.is_temporary().then(|| format!("queue '{name}' is temporary, and its messages go with it"))
        }
    }
}

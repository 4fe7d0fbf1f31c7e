//! What a repair has done so far, and what the audit trail and the log say of it.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::{
    AuditEvent, Name, QueueId, Repair, RepairOutcome, Selection, TableBuf, TargetPlace, Value,
};

use crate::enqueue::targets::Targets;
use crate::queue::table::Queues;

/// `x-death` is a header like any other, so its queues are not few. Further reasons share a line.
const MAX_REASONS: usize = 100;
const MAX_AUDITED_QUEUES: usize = 100;

#[derive(Default)]
pub(super) struct Report {
    pub outcome: RepairOutcome,
    /// What a dry run would have put into each queue so far: messages and bytes.
    planned: BTreeMap<QueueId, (u64, u64)>,
    /// These take no later message either, which would overtake the one that has stayed.
    full: BTreeSet<QueueId>,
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
                None => _ = self.outcome.by_queue.insert(queues[id].name().clone(), 1),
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

    pub fn note_edit(&mut self, before: TableBuf, after: TableBuf) {
        self.edit = Some((before, after));
    }

    /// For a repair that goes on in later batches, so that a crash leaves none without a trace.
    pub fn event_of_start(&self, id: &Name, repair: &Repair, selection: &Selection) -> AuditEvent {
        let details = details(id, repair, selection).with("repair", Value::text(repair.action.words().0));
        about("repair.started", repair).with_details(&details)
    }

    pub fn event_of_end(&self, id: &Name, repair: &Repair, selection: &Selection) -> AuditEvent {
        let RepairOutcome { by_queue, duplicates, skipped, stopped, .. } = &self.outcome;
        let number = |count: u64| Value::Integer(count.cast_signed());
        let queues = by_queue.iter().take(MAX_AUDITED_QUEUES);
        let queues =
            queues.fold(TableBuf::default(), |table, (name, &count)| table.with(&**name, number(count)));
        let mut details = details(id, repair, selection);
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
            .with_messages(self.affected())
            .with_details(&details)
    }
}

fn about(action: &str, Repair { vhost, holder, .. }: &Repair) -> AuditEvent {
    AuditEvent::new(action, holder.kind(), holder.name().as_bytes()).within(vhost.as_bytes())
}

fn details(id: &Name, repair: &Repair, selection: &Selection) -> TableBuf {
    let (target, selection) = (repair.action.target(), selection.describe());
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
        .with("repair_id", Value::Text(id))
}

//! What the ledger should say.

use std::collections::BTreeMap;

use leveret_engine::StandingKind;

#[derive(Debug)]
struct Story {
    id: String,
    queue: &'static str,
    events: Vec<(u64, &'static str)>,
    /// `None` for a duplicate, which counts only if its id has no other story.
    standing: Option<StandingKind>,
    kept_until: u64,
}

/// By the serial of a stay, or of a duplicate.
#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<u64, Story>);

impl Ledger {
    pub fn begin(&mut self, serial: u64, id: &str, queue: &'static str) {
        let standing = Some(StandingKind::Pending);
        self.0.insert(serial, Story { id: id.into(), queue, events: vec![], standing, kept_until: u64::MAX });
    }

    pub fn note(&mut self, serial: u64, now: u64, event: &'static str) {
        self.0.entry(serial).and_modify(|story| story.events.push((now, event)));
    }

    pub fn end(&mut self, serial: u64, standing: Option<StandingKind>, kept_until: u64) {
        self.0.entry(serial).and_modify(|it| (it.standing, it.kept_until) = (standing, kept_until));
    }

    /// A late ack has come. Returns the id if its story had expired, and so may or may not be back.
    pub fn correct(&mut self, serial: u64, now: u64, kept_until: u64) -> Option<String> {
        let expired = self.0.get(&serial).filter(|it| it.kept_until <= now).map(|it| it.id.clone());
        self.note(serial, now, "acked");
        self.end(serial, Some(StandingKind::Done), kept_until);
        expired
    }

    /// The sorted events of every id that has ever been in the ledger.
    pub fn traces(&self, now: u64) -> BTreeMap<&str, Vec<(u64, String, &'static str)>> {
        let mut traces = BTreeMap::<_, Vec<_>>::new();
        for story in self.0.values() {
            let kept = story.events.iter().filter(|_| story.kept_until > now);
            let trace = traces.entry(story.id.as_str()).or_default();
            trace.extend(kept.map(|&(at, event)| (at, story.queue.to_string(), event)));
            trace.sort();
        }
        traces
    }

    pub fn census(&self, queue: &str, now: u64) -> BTreeMap<String, StandingKind> {
        let mut best = BTreeMap::<String, Option<StandingKind>>::new();
        for story in self.0.values().filter(|story| story.queue == queue && story.kept_until > now) {
            let standing = best.entry(story.id.clone()).or_default();
            *standing = story.standing.max(*standing);
        }
        best.into_iter().map(|(id, standing)| (id, standing.unwrap_or(StandingKind::Dead))).collect()
    }
}

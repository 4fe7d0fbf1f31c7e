//! What the ledger should say.

use std::collections::BTreeMap;

use leveret_engine::StatusKind;

#[derive(Debug)]
struct Scenario {
    id: String,
    queue: &'static str,
    events: Vec<(u64, &'static str)>,
    /// `None` for a duplicate, which counts only if its id has no other scenario.
    status: Option<StatusKind>,
    kept_until: u64,
}

/// By the serial of a stay, or of a duplicate.
#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<u64, Scenario>);

impl Ledger {
    pub fn begin(&mut self, serial: u64, id: &str, queue: &'static str) {
        let status = Some(StatusKind::Pending);
        self.0
            .insert(serial, Scenario { id: id.into(), queue, events: vec![], status, kept_until: u64::MAX });
    }

    pub fn note(&mut self, serial: u64, now: u64, event: &'static str) {
        self.0.entry(serial).and_modify(|scenario| scenario.events.push((now, event)));
    }

    pub fn end(&mut self, serial: u64, status: Option<StatusKind>, kept_until: u64) {
        self.0.entry(serial).and_modify(|it| (it.status, it.kept_until) = (status, kept_until));
    }

    /// A late ack has come. Returns the id if its scenario had expired, and so may or may not be back.
    pub fn correct(&mut self, serial: u64, now: u64, kept_until: u64) -> Option<String> {
        let expired = self.0.get(&serial).filter(|it| it.kept_until <= now).map(|it| it.id.clone());
        self.note(serial, now, "acked");
        self.end(serial, Some(StatusKind::Done), kept_until);
        expired
    }

    /// The sorted events of every id that has ever been in the ledger.
    pub fn traces(&self, now: u64) -> BTreeMap<&str, Vec<(u64, String, &'static str)>> {
        let mut traces = BTreeMap::<_, Vec<_>>::new();
        for scenario in self.0.values() {
            let kept = scenario.events.iter().filter(|_| scenario.kept_until > now);
            let trace = traces.entry(scenario.id.as_str()).or_default();
            trace.extend(kept.map(|&(at, event)| (at, scenario.queue.to_string(), event)));
            trace.sort();
        }
        traces
    }

    pub fn statuses(&self, queue: &str, now: u64) -> BTreeMap<String, StatusKind> {
        let mut best = BTreeMap::<String, Option<StatusKind>>::new();
        for scenario in
            self.0.values().filter(|scenario| scenario.queue == queue && scenario.kept_until > now)
        {
            let status = best.entry(scenario.id.clone()).or_default();
            *status = scenario.status.max(*status);
        }
        best.into_iter().map(|(id, status)| (id, status.unwrap_or(StatusKind::Dead))).collect()
    }
}

//! The events on their way to the operator's log. Drops are summed, so that no message costs a line.

use leveret_model::{Name, Time};

use super::log_event::{Dropped, LogEvent};
use crate::catalog::arguments::misspelling::Misspelling;

const DROP_INTERVAL_MS: u64 = 1000;
/// Beyond this many lines at a time, drops are added to a line of their kind.
const MAX_DROP_LINES: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct EventLog {
    events: Vec<LogEvent>,
    /// Each with its virtual host, the name of its queue or exchange, and a count.
    drops: Vec<(Name, Dropped, Name, u64)>,
    quiet_until: Time,
}

impl EventLog {
    pub fn push(&mut self, event: LogEvent) {
        self.events.push(event);
    }

    pub fn take(&mut self, events: &mut Vec<LogEvent>) {
        events.append(&mut self.events);
    }

    pub fn count_drops(&mut self, vhost: &Name, what: Dropped, name: &[u8], count: u64, now: Time) {
        let is_full = self.drops.len() >= MAX_DROP_LINES;
        match self
            .drops
            .iter_mut()
            .rfind(|it| it.1 == what && (is_full || (it.0 == *vhost && *it.2 == *name)))
        {
            Some((.., earlier)) => *earlier += count,
            None => self.drops.push((vhost.clone(), what, name.into(), count)),
        }
        if now >= self.quiet_until {
            self.flush_drops(now);
        }
    }

    /// When `flush_drops` is due.
    pub fn next_flush(&self) -> Option<Time> {
        (!self.drops.is_empty()).then_some(self.quiet_until)
    }

    pub fn flush_drops(&mut self, now: Time) {
        self.quiet_until = now.plus_ms(DROP_INTERVAL_MS);
        let line = |(vhost, what, name, count)| LogEvent::Dropped { vhost, what, name, count };
        self.events.extend(self.drops.drain(..).map(line));
    }

    pub fn report_misspellings(&mut self, vhost: &Name, name: &Name, found: Vec<Misspelling>) {
        let line = |misspelling| LogEvent::MisspeltArgument {
            vhost: vhost.clone(),
            name: name.clone(),
            misspelling,
        };
        self.events.extend(found.into_iter().map(line));
    }

    pub fn shift(&mut self, ms: i64) {
        self.quiet_until = self.quiet_until.shifted(ms);
    }
}

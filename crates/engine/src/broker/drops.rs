//! Telling the operator what the broker has had to drop, without a line for each message.

use super::Broker;
use crate::ids::{Time, VhostId};
use crate::misspelling::Misspelling;
use crate::name::Name;
use crate::notice::{Dropped, Notice};
use crate::timers::Timer;

const INTERVAL_MS: u64 = 1000;
/// Beyond this many lines at a time, drops are added to a line of their kind.
const MAX_LINES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Drops {
    unlogged: Vec<(Name, Dropped, Name, u64)>,
    quiet_until: Time,
}

impl Drops {
    pub fn shift(&mut self, ms: i64) {
        self.quiet_until = self.quiet_until.shifted(ms);
    }
}

impl Broker {
    pub(super) fn note_drop(&mut self, vhost: VhostId, what: Dropped, name: &[u8], count: u64) {
        let (vhost, unlogged) = (&self.state.vhosts[&vhost].definition.name, &mut self.drops.unlogged);
        let is_full = unlogged.len() >= MAX_LINES;
        match unlogged.iter_mut().rfind(|it| it.1 == what && (is_full || (it.0 == *vhost && *it.2 == *name)))
        {
            Some((.., earlier)) => *earlier += count,
            None => unlogged.push((vhost.clone(), what, name.into(), count)),
        }
        if self.now >= self.drops.quiet_until {
            self.log_drops();
        } else {
            self.timers.fire_by(Timer::Drops, self.drops.quiet_until);
        }
    }

    pub(super) fn note_misspellings(&mut self, vhost: VhostId, name: Name, found: Vec<Misspelling>) {
        let vhost = &self.state.vhosts[&vhost].definition.name;
        let notice =
            |misspelling| Notice::MisspeltArgument { vhost: vhost.clone(), name: name.clone(), misspelling };
        self.notices.extend(found.into_iter().map(notice));
    }

    pub(super) fn log_drops(&mut self) {
        self.drops.quiet_until = self.now.plus_ms(INTERVAL_MS);
        let lines = self.drops.unlogged.drain(..);
        self.notices.extend(lines.map(|(vhost, what, name, count)| Notice::Dropped {
            vhost,
            what,
            name,
            count,
        }));
    }
}

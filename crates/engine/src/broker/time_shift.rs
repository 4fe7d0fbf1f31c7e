//! What happens when the system's clock is set while the broker runs.
//!
//! Times that are stored (arrivals, expiries, delays, retries, deduplication windows, the ledger) mean the same
//! after a restart and on another node, so they go by the clock. Times that only measure a wait in this run
//! are moved along with it, so that no timeout fires early or late. A new one of those belongs here.

use super::Broker;

impl Broker {
    /// The clock has been set forwards by `ms`, or back if that is negative. No time has passed.
    pub fn shift_time(&mut self, ms: i64) {
        self.arrivals.sample(self.state.last_sequence, self.now);
        self.now = self.now.shifted(ms);
        self.timers.shift(ms);
        self.counts.shift(ms);
        self.drops.shift(ms);
        self.logins.get_mut().shift(ms);
        self.agenda.crowded_since = self.agenda.crowded_since.map(|since| since.shifted(ms));
        for connection in self.clients.connections.values_mut() {
            connection.clock.shift(ms);
            connection.last_heard = connection.last_heard.shifted(ms);
        }
        for queue in self.state.queues.values_mut().chain(self.state.remains.values_mut()) {
            queue.last_used = queue.last_used.shifted(ms);
            queue.utilisation.shift(ms);
            // Its timer goes by the clock, so a dead letter that waits for room is tried again at once.
            if std::mem::take(&mut queue.retries_letter_at).0 > 0 {
                self.agenda.add(queue);
            }
        }
    }
}

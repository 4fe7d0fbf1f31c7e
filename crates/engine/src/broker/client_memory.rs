//! One budget for what the node holds on behalf of connections: input that is not yet a command or has to
//! wait, open transactions, output that no socket has taken, and their channels and consumers.
//!
//! The memory alarm cannot bound these. It stops a connection only at a whole publish, and would leave an
//! open transaction waiting for the memory that it holds itself. So deliveries wait at a part of the budget,
//! and beyond all of it the connections that hold the most, for the longest, are closed.

use std::cmp::Reverse;

use leveret_amqp091::ReplyCode;

use super::Broker;
use crate::connection::{Connection, Phase, Wait};
use crate::gate::Output;
use crate::ids::{ConnectionId, Time};
use crate::notice::Ending;
use crate::settings::Settings;

/// A larger delivery waits sooner, so that small ones go on while large ones are stuck.
const SMALL_DELIVERY_BYTES: usize = 128 << 10;
/// A byte counts once more for each such time that its client has been silent.
const SILENCE_MS: u64 = 1000;
/// One read may be this share of the budget, divided by the number of connections that wait with theirs.
const READ_SHARE: usize = 16;

/// Whether so much output is unsent that a delivery of this size must wait.
#[inline]
pub(super) fn crowds_out(settings: &Settings, unsent_bytes: usize, message_bytes: usize) -> bool {
    unsent_bytes >= settings.client_memory_bytes / 4
        && (message_bytes > SMALL_DELIVERY_BYTES || unsent_bytes >= settings.client_memory_bytes / 2)
}

struct Holding {
    id: ConnectionId,
    bytes: usize,
    /// Those that are shed already go first, then those that have not logged in or are closing.
    rank: (bool, bool, u64),
}

fn holding(id: ConnectionId, connection: &Connection, now: Time) -> Holding {
    let from_client = connection.input_bytes + connection.staged_bytes();
    let bytes = from_client + connection.outbox.unsent_bytes() + connection.object_bytes;
    // A client cannot be heard while the broker does not read it.
    let is_read = connection.waits_for.is_none_or(|wait| wait == Wait::Reader);
    let silent_ms = if is_read { now.0.saturating_sub(connection.last_heard.0) } else { 0 };
    let weight = (from_client as u64).saturating_mul(silent_ms).saturating_add(bytes as u64 * SILENCE_MS);
    Holding { id, bytes, rank: (connection.is_shed, connection.phase != Phase::Running, weight) }
}

impl Broker {
    /// The client has been read, or has gone on after a wait. Its socket's owner now holds this much of its input.
    pub fn hold_input(&mut self, id: ConnectionId, bytes: usize) {
        let connection = self.clients.connection(id);
        connection.last_heard = self.now;
        let before = std::mem::replace(&mut connection.input_bytes, bytes);
        self.clients.held_bytes = self.clients.held_bytes - before + bytes;
    }

    /// How much one read should take at most. All of it stays in memory if its first command has to wait.
    pub fn read_allowance_bytes(&self) -> usize {
        self.settings.client_memory_bytes / READ_SHARE / (self.clients.parked.len() + 1)
    }

    /// For how long deliveries have had to wait for other connections to take their output.
    pub fn crowded_out_ms(&self) -> u64 {
        self.agenda.crowded_since.map_or(0, |since| self.now.0.saturating_sub(since.0))
    }

    pub(super) fn is_short_of_output_memory(&self) -> bool {
        crowds_out(&self.settings, self.clients.gate.unsent_bytes(), usize::MAX)
    }

    pub fn client_memory_bytes(&self) -> usize {
        self.clients.held_bytes + self.clients.gate.unsent_bytes()
    }

    /// As `client_memory_bytes`, with channels, consumers and the clients' properties.
    pub fn connection_bytes(&self) -> usize {
        self.client_memory_bytes() + self.clients.object_bytes
    }

    /// Output has gone, of which there was `unsent_before`. Whatever that crowded out tries again.
    #[inline]
    pub(super) fn output_released(&mut self, unsent_before: usize) {
        let crowding = |unsent| [0, usize::MAX].map(|size| crowds_out(&self.settings, unsent, size));
        if crowding(unsent_before) == crowding(self.clients.gate.unsent_bytes()) {
            return;
        }
        if !self.is_short_of_output_memory() {
            self.agenda.crowded_since = None;
        }
        self.clients.resume(|_, wait| wait == Wait::Capacity);
        for id in std::mem::take(&mut self.agenda.crowded_out) {
            if let Some(queue) = self.state.queues.get_mut(&id) {
                queue.is_crowded_out = false;
                self.agenda.add(queue);
            }
        }
    }

    /// Closes connections until an eighth of the budget is free, so that one search serves for many.
    #[cold]
    pub(super) fn shed_connections(&mut self) {
        let budget = self.settings.client_memory_bytes;
        let all = self.clients.connections.iter().map(|(&id, connection)| holding(id, connection, self.now));
        let mut holdings: Vec<_> = all.filter(|holding| holding.bytes > 0).collect();
        holdings.sort_unstable_by_key(|holding| (Reverse(holding.rank), holding.id));
        let mut total = self.connection_bytes();
        for Holding { id, bytes, .. } in holdings {
            if total <= budget - budget / 8 {
                break;
            }
            total -= bytes;
            if !std::mem::replace(&mut self.clients.connection(id).is_shed, true) {
                let reason = format!(
                    "connections hold more than client_memory ({budget} bytes) in half-sent messages, open \
                     transactions, unread output, channels and consumers; this one holds {bytes}"
                );
                self.clients.signals.push((id, Output::Shed));
                match self.clients.connection(id).phase {
                    Phase::Greeting => self.drop_connection(id, Ending::Dropped(reason)),
                    _ => self.abort_connection(id, ReplyCode::ResourceError.because(reason)),
                }
            }
        }
    }
}

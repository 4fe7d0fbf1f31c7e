//! One budget for what the node holds on behalf of connections: input that is not yet parsed, requests that
//! wait, open transactions, output that no socket has taken, and their sessions and consumers.
//!
//! The memory alarm cannot bound these. It stops a connection only at a whole publish, and would leave an
//! open transaction waiting for the memory that it holds itself. So deliveries wait at a part of the budget,
//! and beyond all of it the connections that hold the most, for the longest, are closed.

use std::cmp::Reverse;

use leveret_model::{ConnectionId, ErrorKind, Output, Time, Token};

use super::backlog::Wait;
use super::clients::Clients;
use super::close;
use super::connection::Connection;
use crate::runtime::Context;
use crate::settings::Settings;
use crate::state::State;
use crate::state::connections::image::Phase;

/// A byte counts once more for each such time that its client has been silent.
const SILENCE_MS: u64 = 1000;
/// One read may be this share of the budget, divided by the number of connections that have requests waiting.
const READ_SHARE: usize = 16;

/// The client has been read. Its socket's owner now holds this much of its input.
pub(crate) fn hold_input(clients: &mut Clients, now: Time, id: ConnectionId, bytes: usize) {
    let connection = clients.connection(id);
    connection.last_heard = now;
    let before = std::mem::replace(&mut connection.input_bytes, bytes);
    clients.held_bytes = clients.held_bytes - before + bytes;
}

/// How much one read should take at most. All of it stays in memory if its first request has to wait.
pub(crate) fn read_allowance_bytes(clients: &Clients, settings: &Settings) -> usize {
    settings.client_memory_bytes / READ_SHARE / (clients.waitlist.len() + 1)
}

/// As `read_allowance_bytes`, and no more than a bulk publisher's share of the journal.
pub(crate) fn read_bytes(clients: &Clients, settings: &Settings, now: Time) -> usize {
    read_allowance_bytes(clients, settings).min(clients.journal_share.read_bytes(clients.waitlist.len(), now))
}

/// Requests, open transactions and output.
pub(crate) fn traffic_bytes(clients: &Clients) -> usize {
    clients.held_bytes + clients.gate.unsent_bytes()
}

/// As `traffic_bytes`, with sessions, consumers and the clients' properties.
pub(crate) fn total_bytes(clients: &Clients) -> usize {
    traffic_bytes(clients) + clients.object_bytes
}

/// The connection's bytes, and how soon it is closed for them. Those that are shed already go first, then those
/// that have not logged in or are closing.
fn rank(connection: &Connection, now: Time) -> (usize, (bool, bool, u64)) {
    let from_client = connection.held_bytes();
    let bytes = from_client + connection.outbox.unsent_bytes() + connection.object_bytes;
    // A client is not to blame for its silence while the broker keeps it waiting.
    let is_kept_waiting = connection.backlog.is_some() && !connection.waits_for(Wait::Reader);
    let silent_ms = if is_kept_waiting { 0 } else { now.0.saturating_sub(connection.last_heard.0) };
    let weight = (from_client as u64).saturating_mul(silent_ms).saturating_add(bytes as u64 * SILENCE_MS);
    (bytes, (connection.is_shed, connection.phase != Phase::Open, weight))
}

/// Closes connections until an eighth of the budget is free, so that one search serves for many.
#[cold]
pub(crate) fn shed(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let (budget, mut total) = (cx.settings.client_memory_bytes, total_bytes(clients));
    let all = clients.connections.values().map(|connection| (connection.id, rank(connection, cx.now)));
    let mut ranked: Vec<_> = all.filter(|(_, (bytes, _))| *bytes > 0).collect();
    ranked.sort_unstable_by_key(|&(id, (_, rank))| (Reverse(rank), id));
    for (id, (bytes, _)) in ranked {
        if total <= budget - budget / 8 {
            break;
        }
        total -= bytes;
        if !std::mem::replace(&mut clients.connection(id).is_shed, true) {
            let reason = format!(
                "connections hold more than client_memory ({budget} bytes) in half-sent messages, open \
                 transactions, unread output, channels and consumers; this one holds {bytes}"
            );
            clients.signals.push((id, Output::Shed));
            close::abort(
                clients,
                state,
                cx,
                id,
                Token::default(),
                ErrorKind::ResourceExhausted.because(reason),
            );
        }
    }
}

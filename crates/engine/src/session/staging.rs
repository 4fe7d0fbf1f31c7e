//! What an open transaction holds until its commit.

use bytes::BytesMut;
use leveret_model::{Envelope, Error, Message, SessionId};

use super::clients::Clients;
use super::session_state::{PublishMode, Transaction};
use crate::runtime::Context;
use crate::state::connections::SessionChange;

/// A transaction may hold this much, and no more than half of the clients' memory, since a commit copies it. A
/// single message is always allowed.
const MAX_TRANSACTION_BYTES: usize = 256 << 20;
const OVERHEAD_PER_MESSAGE: usize = 128;

pub(super) fn stage(
    clients: &mut Clients,
    cx: &Context,
    at: SessionId,
    envelope: &Envelope<'_>,
    mandatory: bool,
) -> Result<(), Error> {
    let message = Message::new(envelope, cx.now, &mut BytesMut::new());
    let bytes = message.encoded_len() + OVERHEAD_PER_MESSAGE;
    let max_bytes = MAX_TRANSACTION_BYTES.min(cx.settings.client_memory_bytes / 2);
    let transaction = clients.session(at).transaction_mut()?;
    if transaction.bytes + bytes > max_bytes && !transaction.publishes.is_empty() {
        return Err(Error::invalid(format!(
            "the transaction is larger than {max_bytes} bytes; commit more often"
        )));
    }
    transaction.bytes += bytes;
    transaction.publishes.push((message, mandatory));
    clients.held_bytes += bytes;
    Ok(())
}

/// Drops the publishes. The deliveries that the transaction would have settled are held again, under their tags.
pub(super) fn undo(clients: &mut Clients, cx: &mut Context, at: SessionId) {
    let session = clients.session(at);
    let PublishMode::Transacted(transaction) = &mut session.mode else { return };
    let Transaction { settlements, bytes, .. } = std::mem::take(&mut **transaction);
    if !settlements.is_empty() {
        session.unacked.restore(settlements.into_iter().map(|(delivery, _)| delivery));
        cx.meter.add_each(session.unacked.len());
        clients.record_in(cx, at, [SessionChange::RolledBack]);
    }
    clients.held_bytes -= bytes;
}

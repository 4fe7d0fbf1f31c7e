//! Committing a transaction. It makes all its publishes and settlements in one batch, or none.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use leveret_model::{
    Error, ExchangeId, Map, Message, QueueId, SessionId, Set, VhostId, receipt_queue_of, text,
};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::publish::RoutedPublish;
use super::session_state::Transaction;
use super::unacked::Held;
use super::{leases, publish, reply_to, settle, staging};
use crate::catalog::resource::Resource;
use crate::enqueue::insert::IfFull;
use crate::enqueue::{copies, duplicates, receipts, targets};
use crate::queue::settlement;
use crate::queue::settlement::Settlement;
use crate::routing::unroutable::OnUnroutable;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::exchanges::publishable_exchange;

/// A commit cannot be sliced, so its routing may take only this many times the steps of one message.
const MAX_TRANSACTION_ROUTINGS: u64 = 5;

fn failed(resource: Resource<'_>, condition: &str) -> Error {
    resource.unmet(&format!("{condition}, so nothing of the transaction was committed"))
}

/// A failed check closes the session, which undoes the transaction.
pub(super) fn commit(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
) -> Result<(), Refusal> {
    let connection = clients.connection(at.connection);
    let (vhost, session) = (connection.vhost, connection.session(at.number));
    // Random exchanges must choose alike in the check, in its repetitions and in the commit.
    let seed = FixedState::default().hash_one((at, session.publishes.received));
    let (transaction, storage) = (session.transaction_mut()?, &cx.storage);
    transaction.error.take().map_or(Ok(()), Err)?;
    if !transaction.publishes.is_empty()
        && (storage.is_behind(true) || storage.is_behind(false) || storage.is_far_behind())
    {
        return Err(Refusal::Wait(Wait::Capacity));
    }
    let exchanges =
        check_publishes(state, cx, vhost, &transaction.publishes, seed)?.ok_or(Refusal::Wait(Wait::Key))?;
    check_acks(state, at, &transaction.settlements)?;

    let Transaction { publishes, settlements, bytes, .. } = std::mem::take(transaction);
    clients.held_bytes -= bytes;
    for (index, ((message, mandatory), exchange)) in (0..).zip(publishes.into_iter().zip(exchanges)) {
        let envelope = &message.envelope();
        cx.router.reseed(seed.wrapping_add(index));
        let mut targets = targets::route(state, cx, exchange, envelope).unwrap_or_default();
        // The check has looked the keys up. If an earlier copy in this commit has ended a key's window, the index
        // may be asked anew. A commit cannot wait for that, so the key then counts as free.
        _ = duplicates::filter(state, cx, &mut targets, envelope);
        let (stored, targets, if_full) =
            (targets.any_stores(&state.queues, cx, envelope), &targets, IfFull::Accept);
        let routed = RoutedPublish {
            exchange,
            envelope,
            targets,
            stored,
            if_full,
            mandatory,
            nacks_unroutable: false,
        };
        publish::place(clients, state, cx, at, &routed);
    }
    for (delivery, settlement) in settlements {
        settle::settle(clients, state, cx, at, &[delivery], settlement);
    }
    Ok(())
}

/// Returns each message's exchange, if all would be confirmed together. `None` while the index is being asked
/// for their keys.
fn check_publishes(
    state: &State,
    cx: &mut Context,
    vhost: VhostId,
    publishes: &[(Message, bool)],
    seed: u64,
) -> Result<Option<Vec<ExchangeId>>, Error> {
    let (vhost, mut exchanges) = (&state.catalog[vhost], Vec::with_capacity(publishes.len()));
    let (mut arriving, mut are_keys_known) = (Map::<QueueId, (u64, u64)>::default(), true);
    let (mut keys, steps_before) = (Set::default(), cx.meter.steps());
    let max_steps = MAX_TRANSACTION_ROUTINGS * u64::from(cx.settings.quotas.max_routing_steps);
    for (index, (message, _)) in (0..).zip(publishes) {
        let envelope = message.envelope();
        let exchange = publishable_exchange(state, vhost.id(), envelope.exchange)?;
        exchanges.push(exchange);
        if receipts::lacks_queue(vhost, &envelope) {
            return Err(failed(
                vhost.queue_resource(receipt_queue_of(&envelope)),
                "is named for a receipt and does not exist",
            ));
        }
        cx.router.reseed(seed.wrapping_add(index));
        let mut targets = targets::route(state, cx, exchange, &envelope)?;
        if envelope.is_stamped {
            // The commit will make this search, so its steps count too.
            copies::delay_queue_among(state, cx, &targets.queues, &envelope);
        }
        if cx.meter.steps() - steps_before > max_steps {
            return Err(Error::invalid(format!(
                "the transaction takes more than {max_steps} routing steps; commit more often"
            )));
        }
        if targets.is_unroutable()
            && targets::on_unroutable(&state.exchanges, cx, exchange) == OnUnroutable::Nack
            && !reply_to::is_reply(&envelope)
        {
            let condition = format!("has no route for '{}'", text(envelope.routing_key));
            return Err(failed(vhost.exchange_resource(envelope.exchange), &condition));
        }
        are_keys_known &= duplicates::filter(state, cx, &mut targets, &envelope).is_ok();
        for &id in targets.queues.iter().filter(|_| are_keys_known) {
            let (queue, (count, bytes)) = (&state.queues[id], arriving.entry(id).or_default());
            // The duplicate of an earlier publish in this transaction takes no room.
            if queue.deduplicator().key_of(&cx.storage, &envelope).is_some_and(|key| !keys.insert(key)) {
                continue;
            }
            (*count, *bytes) = (*count + 1, *bytes + envelope.body.len() as u64);
            if queue.length_limits().refuse(*count, *bytes) {
                return Err(failed(vhost.queue_resource(queue.name()), "is full"));
            }
        }
    }
    Ok(are_keys_known.then_some(exchanges))
}

/// Whoever has been given a timed-out message since may do its work too, so this transaction must not.
fn check_acks(state: &State, at: SessionId, settlements: &[(Held, Settlement)]) -> Result<(), Error> {
    for (late, _) in settlements.iter().filter(|(delivery, how)| delivery.is_late && *how == Settlement::Ack)
    {
        if let Some(queue) =
            state.queues.get(late.queue).filter(|it| !settlement::accepts_late(it, late.in_queue(at)))
        {
            let condition = format!("has taken back the message of delivery {}, which timed out", late.tag.0);
            return Err(failed(state.vhost_of(late.queue).queue_resource(queue.name()), &condition));
        }
    }
    Ok(())
}

/// It may close the session, if a delivery that is held again has timed out meanwhile.
pub(super) fn roll_back(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
) -> Result<(), Error> {
    let has_settled = !clients.session(at).transaction_mut()?.settlements.is_empty();
    staging::undo(clients, cx, at);
    if has_settled {
        leases::check_timeouts(clients, state, cx, at);
    }
    Ok(())
}
